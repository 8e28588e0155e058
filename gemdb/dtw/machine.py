"""Instructions for kernels that numba has no name for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gemdb.dtw.jit import helper, intrinsic
from gemdb.dtw.metric import Metric, OneChannelMetric

CACHE_LINE = 64


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def channels_of(typing: Any, metric: Any) -> Any:
    """`metric.channels`, which for a `OneChannelMetric` the compiler sees as the constant 1."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if metric.instance_class is OneChannelMetric:
            return context.get_constant(types.int64, 1)
        return builder.extract_value(args[0], Metric._fields.index("channels"))

    return types.int64(metric), emit


@intrinsic
def pointer(typing: Any, address: Any, kind: Any) -> Any:
    """An `address` as a pointer to the numpy type `kind`, to read mapped pages with no copy."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(kind.dtype)(types.int64, kind), emit


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start to load a cache line."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        read, keep, data = map(ir.IntType(32), (0, 3, 1))
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep, data)

    return types.none(types.int64), emit


@intrinsic
def ticks(typing: Any) -> Any:
    """The CPU's clock, in units of its own."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "llvm.readcyclecounter", ir.IntType(64))

    return types.int64(), emit


@helper
def first_bits(count: int) -> np.uint64:
    """A mask of the lowest `count` bits, which are from 1 to 64."""
    return ~np.uint64(0) >> np.uint64(64 - count)


@intrinsic
def count_bits(typing: Any, mask: Any) -> Any:
    """How many bits of a uint64 are set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit


@intrinsic
def take_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest bit that is set, and the mask without it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        position = builder.cttz(args[0], cgutils.false_bit)
        rest = builder.and_(args[0], builder.sub(args[0], args[0].type(1)))
        return context.make_tuple(builder, signature.return_type, [position, rest])

    return types.Tuple([types.int64, types.uint64])(types.uint64), emit
