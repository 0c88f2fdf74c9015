"""Searches a short list in a few vector instructions, where a loop would mispredict its exit."""

from typing import Any

from llvmlite import ir
from numba import types

from streamfuse.scoring.kernels.compiled import intrinsic


def searcher(length: int) -> Any:
    """Makes `search(ids, start, key)`: a bit for each of `length` ids from `start` on that equals the key.

    The ids must be contiguous, and that many.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, key = arguments
        data = context.make_array(signature.args[0])(context, builder, array).data
        vector, first = ir.VectorType(key.type, length), ir.IntType(32)(0)
        ids = builder.load(builder.bitcast(builder.gep(data, [start]), vector.as_pointer()), align=1)
        alone = builder.insert_element(ir.Constant(vector, None), key, first)
        keys = builder.shuffle_vector(alone, alone, ir.Constant(ir.VectorType(first.type, length), None))
        bits = builder.bitcast(builder.icmp_unsigned("==", ids, keys), ir.IntType(length))
        return builder.zext(bits, start.type)

    @intrinsic
    def search(_: Any, ids: Any, start: Any, key: Any) -> Any:
        return (types.int64(ids, types.int64, ids.dtype), emit) if ids.layout == "C" else None

    return search
