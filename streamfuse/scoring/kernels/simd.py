"""Vector instructions for passes over rows.

numba will not vectorize a maximum that has to skip NaN, so these loops are written as LLVM vectors, which
LLVM maps onto whatever the processor has. Each lane adds up its own scores in order: a row gives the same
bits in any batch.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamfuse.scoring.kernels.compiled import intrinsic

LANES = 32

CACHE_LINE = 64
PREFETCH_BYTES = 4096

_INDEX = ir.IntType(32)
_COUNTS = ir.VectorType(_INDEX, LANES)
# Sums have fewer lanes, so that they fit beside the extremes in the 16 registers of AVX2.
_SUMS = ir.VectorType(ir.DoubleType(), 8)


class _Row:
    """Emits vector code over one contiguous array of numbers."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self.context, self.builder, self.dtype = context, builder, kind.dtype
        whole = context.make_array(kind)(context, builder, array)
        self.data, self.size = whole.data, whole.nitems
        self.vector = ir.VectorType(context.get_value_type(kind.dtype), LANES)
        self.suffix = f"v{LANES}{self.vector.element.intrinsic_name}"

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )

    def spread(self, value: Any) -> Any:
        empty = ir.Constant(ir.VectorType(value.type, LANES), None)
        first = self.builder.insert_element(empty, value, _INDEX(0))
        return self.builder.shuffle_vector(first, empty, ir.Constant(_COUNTS, None))

    def spread_score(self, value: Any) -> Any:
        return self.spread(self.context.cast(self.builder, value, types.float64, self.dtype))

    def pointer(self, start: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(self.data, [start]), self.vector.as_pointer())

    def load(self, start: Any) -> Any:
        return self.builder.load(self.pointer(start), align=1)

    def prefetch(self, start: Any) -> None:
        """The processor's own prefetcher stops at each page. A hint past the array's end is harmless."""
        here = self.builder.bitcast(self.pointer(start), cgutils.voidptr_t)
        for ahead in range(PREFETCH_BYTES, PREFETCH_BYTES + LANES * self.dtype.bitwidth // 8, CACHE_LINE):
            self.hint(self.builder.gep(here, [_INDEX(ahead)]))

    def hint(self, address: Any) -> None:
        line = self.builder.bitcast(address, cgutils.voidptr_t)
        self.call("llvm.prefetch.p0", ir.VoidType(), line, _INDEX(0), _INDEX(3), _INDEX(1))

    def load_rest(self, start: Any, stop: Any, padding: float = float("nan")) -> Any:
        """The scores up to `stop`, then `padding`. Nothing past `stop` is touched."""
        left = self.spread(self.builder.trunc(self.builder.sub(stop, start), _INDEX))
        inside = self.builder.icmp_signed("<", ir.Constant(_COUNTS, list(range(LANES))), left)
        nothing = ir.Constant(self.vector, padding)
        name = f"llvm.masked.load.{self.suffix}.p0"
        return self.call(name, self.vector, self.pointer(start), _INDEX(1), inside, nothing)

    def load_next(self, start: Any, padding: float = float("nan")) -> Any:
        """The same up to the array's end, which is seldom near."""
        builder = self.builder
        loaded = cgutils.alloca_once(builder, self.vector)
        whole = builder.icmp_signed("<=", builder.add(start, start.type(LANES)), self.size)
        with builder.if_else(whole, likely=True) as (inside, at_end):
            with inside:
                builder.store(self.load(start), loaded)
            with at_end:
                builder.store(self.load_rest(start, self.size, padding), loaded)
        return builder.load(loaded)

    def split(self, vector: Any, width: int) -> list[Any]:
        kind = ir.VectorType(_INDEX, width)
        return [
            self.builder.shuffle_vector(vector, vector, ir.Constant(kind, list(range(first, first + width))))
            for first in range(0, vector.type.count, width)
        ]

    def fold(self, vector: Any, combine: Any) -> Any:
        """Combine the lanes pairwise, in a fixed order."""
        while vector.type.count > 1:
            vector = combine(*self.split(vector, vector.type.count // 2))
        return self.builder.extract_element(vector, _INDEX(0))

    def greater(self, new: Any, old: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", new, old), new, old)

    def lesser(self, new: Any, old: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", new, old), new, old)


class _Tally:
    """Each lane's count, sums and extremes, kept in registers. Sums are taken from `origin`."""

    def __init__(self, row: _Row, origin: Any, missing: Any, limit: Any) -> None:
        self.row, self.builder = row, row.builder
        self.origin, self.stand_in = row.split(row.spread(origin), _SUMS.count)[0], row.spread_score(origin)
        self.missing, self.limit = row.spread_score(missing), row.spread_score(limit)
        self.count, self.total, self.squares, self.low, self.high = (
            cgutils.alloca_once_value(row.builder, ir.Constant(kind, first))
            for kind, first in [
                (_INDEX, 0),
                (_SUMS, 0.0),
                (_SUMS, 0.0),
                (row.vector, float("inf")),
                (row.vector, float("-inf")),
            ]
        )

    def add_all(self, stored: Any) -> None:
        self._update(self.count, self.builder.add, _INDEX(LANES))
        self._add(stored, stored)

    def add_valid(self, stored: Any) -> None:
        builder, row = self.builder, self.row
        size = row.call(f"llvm.fabs.{row.suffix}", row.vector, stored)
        valid = builder.and_(
            builder.fcmp_ordered("<", size, self.limit), builder.fcmp_unordered("!=", stored, self.missing)
        )
        self._update(self.count, builder.add, builder.ctpop(builder.bitcast(valid, _INDEX)))
        nothing = ir.Constant(row.vector, float("nan"))
        self._add(builder.select(valid, stored, self.stand_in), builder.select(valid, stored, nothing))

    def _add(self, for_sums: Any, for_extremes: Any) -> None:
        builder = self.builder
        first, *others = (
            builder.fsub(own if own.type == _SUMS else builder.fpext(own, _SUMS), self.origin)
            for own in self.row.split(for_sums, _SUMS.count)
        )
        total, squares = first, builder.fmul(first, first)
        for rise in others:
            total = builder.fadd(total, rise)
            squares = self.row.call(f"llvm.fmuladd.v{_SUMS.count}f64", _SUMS, rise, rise, squares)
        self._update(self.total, builder.fadd, total)
        self._update(self.squares, builder.fadd, squares)
        self._update(self.low, self.row.lesser, for_extremes)
        self._update(self.high, self.row.greater, for_extremes)

    def _update(self, place: Any, combine: Any, value: Any) -> None:
        self.builder.store(combine(value, self.builder.load(place)), place)


@intrinsic
def sweep(
    _: Any, row: Any, start: Any, stop: Any, reading: Any, origin: Any, careful: Any, peaks: Any
) -> Any:
    """(count, sum, sum of squares, min, max) of `row[start:stop]` as stored, with sums taken from `origin`.

    `reading` is (sign, missing, limit). Unless `careful`, every score is taken to be valid, which is twice as
    fast and gives the same bits where it is true. Each lane's highest `sign * score` is left in `peaks`.
    """
    returns = types.Tuple([types.int64, *[types.float64] * 4])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, stop, reading, origin, careful, peaks = arguments
        row = _Row(context, builder, signature.args[0], array)
        sign, missing, limit = cgutils.unpack_tuple(builder, reading)
        tally = _Tally(row, origin, missing, limit)
        rest = builder.sub(stop, builder.srem(builder.sub(stop, start), stop.type(LANES)))
        with builder.if_else(careful) as branches:
            for branch, add in zip(branches, (tally.add_valid, tally.add_all), strict=True):
                with branch, cgutils.for_range_slice(builder, start, rest, stop.type(LANES)) as (position, _):
                    row.prefetch(position)
                    add(row.load(position))
        with builder.if_then(builder.icmp_signed("<", rest, stop)):
            tally.add_valid(row.load_rest(rest, stop))

        low, high = builder.load(tally.low), builder.load(tally.high)
        best = builder.select(builder.fcmp_ordered(">", sign, sign.type(0)), high, builder.fneg(low))
        builder.store(best, _Row(context, builder, signature.args[6], peaks).pointer(stop.type(0)), align=1)
        results = [
            builder.zext(builder.load(tally.count), stop.type),
            row.fold(builder.load(tally.total), builder.fadd),
            row.fold(builder.load(tally.squares), builder.fadd),
            context.cast(builder, row.fold(low, row.lesser), row.dtype, types.float64),
            context.cast(builder, row.fold(high, row.greater), row.dtype, types.float64),
        ]
        return context.make_tuple(builder, returns, results)

    return returns(row, types.int64, types.int64, reading, types.float64, types.boolean, peaks), emit


@intrinsic
def at_least(_: Any, row: Any, start: Any, sign: Any, floor: Any) -> Any:
    """A bit for each of the next 32 scores of the row where `sign * score >= floor`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, sign, floor = arguments
        row = _Row(context, builder, signature.args[0], array)
        scores = builder.fmul(row.load_next(start), row.spread_score(sign))
        bits = builder.bitcast(builder.fcmp_ordered(">=", scores, row.spread_score(floor)), ir.IntType(LANES))
        return builder.zext(bits, start.type)

    return types.int64(row, types.int64, types.float64, types.float64), emit


@intrinsic
def count_above(_: Any, row: Any, size: Any, start: Any, counts: Any) -> Any:
    """For the 32 scores from `start` on, how many of the first `size` are higher. Both arrays have room."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, size, start, _ = arguments
        row, counts = (_Row(context, builder, signature.args[at], arguments[at]) for at in (0, 3))
        scores, above = row.load(start), cgutils.alloca_once_value(builder, ir.Constant(_COUNTS, 0))
        with cgutils.for_range(builder, size) as loop:
            other = row.spread(builder.load(builder.gep(row.data, [loop.index])))
            higher = builder.zext(builder.fcmp_ordered(">", other, scores), _COUNTS)
            builder.store(builder.add(builder.load(above), higher), above)
        builder.store(builder.load(above), counts.pointer(start), align=1)

    return types.void(row, types.int64, types.int64, counts), emit


@intrinsic
def passing(_: Any, row: Any, start: Any, level: Any) -> Any:
    """A bit for each of the next 32 integers of the row that is above `level`, which is 0 or more."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, level = arguments
        row = _Row(context, builder, signature.args[0], array)
        above = builder.icmp_signed(">", row.load_next(start, 0), row.spread(level))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), start.type)

    return types.int64(row, types.int64, row.dtype), emit


@intrinsic
def look_up(_: Any, row: Any, start: Any, sign: Any, cut: Any, pace: Any, table: Any, found: Any) -> Any:
    """For the next 32 scores, writes entry `(cut - sign * score) * pace` of a table of 32, or the nearest.

    `found` must have room for all 32. Halving the table by each bit of the step is faster than 32 loads.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, start, sign, cut, pace, _, _ = arguments
        row, table, found = (_Row(context, builder, signature.args[at], arguments[at]) for at in (0, 5, 6))
        row.prefetch(start)
        scores = builder.fmul(row.load_next(start), row.spread_score(sign))
        steps = builder.fmul(builder.fsub(row.spread_score(cut), scores), row.spread_score(pace))
        steps = row.lesser(steps, ir.Constant(row.vector, LANES - 1.0))
        steps = builder.fptosi(row.greater(steps, ir.Constant(row.vector, 0.0)), table.vector)
        entries = [table.spread(builder.load(builder.gep(table.data, [_INDEX(at)]))) for at in range(LANES)]
        while half := len(entries) // 2:
            bit = ir.Constant(table.vector, half)
            upper = builder.icmp_signed("==", builder.and_(steps, bit), bit)
            entries = [builder.select(upper, entries[half + at], entries[at]) for at in range(half)]
        builder.store(entries[0], found.pointer(start), align=1)

    return types.void(row, types.int64, types.float64, types.float64, types.float64, table, found), emit


@intrinsic
def prefetch(_: Any, row: Any, column: Any) -> Any:
    """Starts to load a score that will be wanted soon. A column outside the row is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = _Row(context, builder, signature.args[0], arguments[0])
        row.hint(row.pointer(arguments[1]))

    return types.void(row, types.int64), emit
