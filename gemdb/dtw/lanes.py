"""Vectors for kernels, with one candidate in each lane.

LLVM splits a wide vector into the registers that the CPU has, so one kernel serves them all.
Integer lanes are unsigned and saturate: `+` stops at the type's maximum, and `-` at zero.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from gemdb.dtw.jit import intrinsic
from gemdb.dtw.metric import BYTE_LANES

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN
# Four registers of float64 hide the latency of a row's chain of cells. More would be spilled.
FLOAT_LANES = 32 if "+avx512f" in _FEATURES else 16
FEW_LANES = 8  # For work that has no such chain, and often no more cells than this.
TILE = 8  # The side of the squares in which rows are transposed.

Emit = Callable[..., ir.Value]  # Takes an `ir.IRBuilder`, and then the operands.


class Lanes(types.Type):
    """numba's type for a vector, by default of `FLOAT_LANES` floats or `BYTE_LANES` integers."""

    def __init__(self, dtype: types.Type, count: int | None = None):
        self.dtype = dtype
        self.floating = isinstance(dtype, types.Float)
        self.count = count or (FLOAT_LANES if self.floating else BYTE_LANES)
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes):
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _pointer(context: Any, builder: Any, memory: Any, lanes: Lanes, value: Any, offset: Any) -> Any:
    if isinstance(memory, types.Array):
        value = context.make_array(memory)(context, builder, value).data
    return builder.bitcast(builder.gep(value, [offset]), context.get_value_type(lanes).as_pointer())


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    blank = ir.VectorType(value.type, count)(ir.Undefined)
    first = builder.insert_element(blank, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), count)(None))


def _loader(count: int | None) -> Any:
    @intrinsic
    def load(typing: Any, memory: Any, offset: Any) -> Any:
        lanes = Lanes(memory.dtype, count)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_pointer(context, builder, memory, lanes, *args), align=1)

        return lanes(memory, types.int64), emit

    return load


#: The lanes from `offset` elements into a pointer or a contiguous array, or `FEW_LANES` of them.
load, load_few = _loader(None), _loader(FEW_LANES)


@intrinsic
def store(typing: Any, memory: Any, offset: Any, lanes: Any) -> Any:
    """Write `lanes` to where `load` would read them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, memory, lanes, *args[:2]), align=1)

    return types.none(memory, types.int64, Lanes(memory.dtype, lanes.count)), emit


@intrinsic
def transpose(typing: Any, rows: Any, members: Any, lane: Any, column: Any, tile: Any) -> Any:
    """Copy the square at `rows[members[lane:], column]` to `tile[0, lane]`: rows become lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def item(argument: int, *position: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, args[argument])
            return cgutils.get_item_pointer(context, builder, kind, array, position)

        def vector(first: Any) -> Any:
            element = context.get_value_type(rows.dtype)
            return builder.bitcast(first, ir.VectorType(element, TILE).as_pointer())

        whole = ir.IntType(64)
        numbers = [builder.load(item(1, builder.add(args[2], whole(i)))) for i in range(TILE)]
        square = [builder.load(vector(item(0, row, args[3])), align=1) for row in numbers]
        # Swap the corners of squares of side 2, then 4, then 8.
        for half in (1, 2, 4):
            firsts = [j if not j & half else TILE + j - half for j in range(TILE)]
            picks = [
                ir.VectorType(ir.IntType(32), TILE)([j + shift for j in firsts])
                for shift in (0, half)
            ]
            square = [
                builder.shuffle_vector(square[i & ~half], square[i | half], picks[bool(i & half)])
                for i in range(TILE)
            ]
        for i, values in enumerate(square):
            builder.store(values, vector(item(4, whole(i), args[2])), align=1)

    return types.none(rows, members, types.int64, types.int64, tile), emit


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, args[0], signature.return_type.count)

    return Lanes(value)(value), emit


@intrinsic
def lane_count(typing: Any, memory: Any) -> Any:
    """How many lanes `load` reads from `memory`, which the compiler sees as a constant."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.int64, Lanes(memory.dtype).count)

    return types.int64(memory), emit


def _constant(of_floats: float, of_integers: int) -> Any:
    @intrinsic
    def constant(typing: Any, memory: Any) -> Any:
        lanes = memory if isinstance(memory, Lanes) else Lanes(memory.dtype)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = of_floats if lanes.floating else of_integers
            return context.get_value_type(lanes)([value] * lanes.count)

        return lanes(memory), emit

    return constant


#: Lanes like others, or like those in some memory: zero, and infinity or else the highest integer.
zero_like, highest_like = _constant(0.0, 0), _constant(math.inf, -1)


@intrinsic
def widen(typing: Any, lanes: Any) -> Any:
    """Bytes as uint16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(args[0], context.get_value_type(signature.return_type))

    return Lanes(types.uint16)(lanes), emit


@intrinsic
def at_most(typing: Any, lanes: Any, limit: Any) -> Any:
    """A uint64 with a bit for each lane that does not exceed `limit`, a scalar or lanes."""
    for_each = isinstance(limit, Lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limits = args[1] if for_each else _broadcast(builder, args[1], lanes.count)
        compare = builder.fcmp_ordered if lanes.floating else builder.icmp_unsigned
        bits = builder.bitcast(compare("<=", args[0], limits), ir.IntType(lanes.count))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(lanes, lanes if for_each else lanes.dtype), emit


@intrinsic
def add_square(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + (a - b) ** 2`. Floats are rounded alike wherever this is used.

    For uint16, the difference wraps around to an int16, and its square loses its low 16 bits.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if total.floating:
            step = builder.fsub(*args[1:])
            return _llvm("fmuladd")(builder, step, step, args[0])
        wide = ir.VectorType(ir.IntType(32), total.count)
        step = builder.sext(builder.sub(*args[1:]), wide)
        top = builder.lshr(builder.mul(step, step), wide([16] * total.count))
        return _llvm("uadd.sat")(builder, args[0], builder.trunc(top, args[0].type))

    return total(total, total, total), emit


@intrinsic
def add_absolute(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + abs(a - b)`. For uint16, the difference wraps around to an int16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if total.floating:
            return builder.fadd(args[0], _llvm("fabs")(builder, builder.fsub(*args[1:])))
        step = builder.sub(*args[1:])
        return _llvm("uadd.sat")(builder, args[0], _llvm("umin")(builder, step, builder.neg(step)))

    return total(total, total, total), emit


def _llvm(name: str) -> Emit:
    def emit(builder: Any, *operands: Any) -> Any:
        of = operands[0].type
        suffix = f"v{of.count}{of.element.intrinsic_name}"
        kind = ir.FunctionType(of, [of] * len(operands))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
        return builder.call(function, operands)

    return emit


def _binary(floats: Emit, integers: Emit) -> Any:
    @intrinsic
    def operation(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return (floats if a.floating else integers)(builder, *args)

        return a(a, a), emit

    return operation


def _operator(symbol: Any, floats: Emit, integers: Emit) -> None:
    @lower_builtin(symbol, Lanes, Lanes)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return (floats if signature.return_type.floating else integers)(builder, *args)

    @type_callable(symbol)
    def typing(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Lanes) and a == b else None


def _pick(comparison: str) -> Emit:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


minimum = _binary(_pick("<"), _llvm("umin"))
maximum = _binary(_pick(">"), _llvm("umax"))
_operator(operator.add, ir.IRBuilder.fadd, _llvm("uadd.sat"))
_operator(operator.sub, ir.IRBuilder.fsub, _llvm("usub.sat"))
_operator(operator.mul, ir.IRBuilder.fmul, ir.IRBuilder.mul)
_operator(operator.rshift, ir.IRBuilder.lshr, ir.IRBuilder.lshr)  # Only for integers.
