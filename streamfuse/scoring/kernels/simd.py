"""Vector instructions for the row scan.

numba will not vectorize a maximum that has to skip NaN, so these loops are written as LLVM vectors, which
LLVM maps onto whatever the processor has. Each lane adds up its own scores in order: a row gives the same
bits in any batch.
"""

from functools import partial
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
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class _Row:
    """Emits vector code over one contiguous array of float32 or float64."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self.context, self.builder, self.dtype = context, builder, kind.dtype
        self.data = context.make_array(kind)(context, builder, array).data
        self.vector = ir.VectorType(context.get_value_type(kind.dtype), LANES)
        self.suffix = f"v{LANES}f{kind.dtype.bitwidth}"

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

    def load_rest(self, start: Any, stop: Any) -> Any:
        """The scores up to `stop`, then NaN. Nothing past `stop` is touched."""
        left = self.spread(self.builder.trunc(self.builder.sub(stop, start), _INDEX))
        inside = self.builder.icmp_signed("<", ir.Constant(_COUNTS, list(range(LANES))), left)
        nothing = ir.Constant(self.vector, float("nan"))
        name = f"llvm.masked.load.{self.suffix}.p0"
        return self.call(name, self.vector, self.pointer(start), _INDEX(1), inside, nothing)

    def fold(self, vector: Any, combine: Any) -> Any:
        """Combine the lanes pairwise, in a fixed order."""
        width = LANES
        while width > 1:
            width //= 2
            halves = [
                self.builder.shuffle_vector(
                    vector,
                    vector,
                    ir.Constant(ir.VectorType(_INDEX, width), list(range(first, first + width))),
                )
                for first in (0, width)
            ]
            vector = combine(*halves)
        return self.builder.extract_element(vector, _INDEX(0))

    def greater(self, new: Any, old: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", new, old), new, old)

    def lesser(self, new: Any, old: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", new, old), new, old)


class _Tally:
    """Each lane's count, sums and extremes, kept in registers. Sums are taken from `origin`."""

    def __init__(self, row: _Row, origin: Any, missing: Any, limit: Any) -> None:
        self.row, self.builder = row, row.builder
        self.origin, self.stand_in = row.spread(origin), row.spread_score(origin)
        self.missing, self.limit = row.spread_score(missing), row.spread_score(limit)
        self.count, self.total, self.squares, self.low, self.high = (
            cgutils.alloca_once_value(row.builder, ir.Constant(kind, first))
            for kind, first in [
                (_COUNTS, 0),
                (_DOUBLES, 0.0),
                (_DOUBLES, 0.0),
                (row.vector, float("inf")),
                (row.vector, float("-inf")),
            ]
        )

    def add_all(self, stored: Any) -> None:
        self._update(self.count, self.builder.add, ir.Constant(_COUNTS, 1))
        self._add(stored, stored)

    def add_valid(self, stored: Any) -> None:
        builder, row = self.builder, self.row
        size = row.call(f"llvm.fabs.{row.suffix}", row.vector, stored)
        valid = builder.and_(
            builder.fcmp_ordered("<", size, self.limit), builder.fcmp_unordered("!=", stored, self.missing)
        )
        self._update(self.count, builder.add, builder.zext(valid, _COUNTS))
        nothing = ir.Constant(row.vector, float("nan"))
        self._add(builder.select(valid, stored, self.stand_in), builder.select(valid, stored, nothing))

    def _add(self, for_sums: Any, for_extremes: Any) -> None:
        builder = self.builder
        rise = builder.fsub(
            for_sums if for_sums.type == _DOUBLES else builder.fpext(for_sums, _DOUBLES), self.origin
        )
        self._update(self.total, builder.fadd, rise)
        self._update(self.squares, partial(self.row.call, f"llvm.fmuladd.v{LANES}f64", _DOUBLES, rise), rise)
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
            builder.zext(row.fold(builder.load(tally.count), builder.add), stop.type),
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
        stop = context.make_array(signature.args[0])(context, builder, array).nitems
        raw = cgutils.alloca_once(builder, row.vector)
        whole = builder.icmp_signed("<=", builder.add(start, start.type(LANES)), stop)
        with builder.if_else(whole, likely=True) as (inside, at_end):
            with inside:
                builder.store(row.load(start), raw)
            with at_end:
                builder.store(row.load_rest(start, stop), raw)
        scores = builder.fmul(builder.load(raw), row.spread_score(sign))
        bits = builder.bitcast(builder.fcmp_ordered(">=", scores, row.spread_score(floor)), ir.IntType(LANES))
        return builder.zext(bits, start.type)

    return types.int64(row, types.int64, types.float64, types.float64), emit


@intrinsic
def prefetch(_: Any, row: Any, column: Any) -> Any:
    """Starts to load a score that will be wanted soon. A column outside the row is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = _Row(context, builder, signature.args[0], arguments[0])
        row.hint(row.pointer(arguments[1]))

    return types.void(row, types.int64), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])
