"""A vector of float32 lanes for Numba kernels, in portable LLVM instructions.

Numba's vectoriser cannot keep a tile of sums in registers, or find an arg-max. With this type a
kernel says what it means, and LLVM picks the instructions for the processor at hand. A vector is
several registers wide, which unrolls every loop over vectors far enough to hide the latency of
a multiply-add. Scalars are broadcast wherever a vector is expected. Nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_jitable, register_model

from spkdask.arrays import Floats

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]  # also part of the cache's key

WIDTH = 64 if "+avx512f" in _FEATURES else 16
"""Lanes in a vector: four registers of AVX-512 or NEON, or two of AVX2, which has half as many."""

CACHE_LINE = 64

inlined = register_jitable(forceinline=True, _nrt=False, error_model="numpy")
"""Marks a part of a kernel. It is compiled into its caller, so vectors stay in registers, and it
only borrows arrays: counting references to them would take most of a solver's time."""

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as a caller's argument

Vector = Any
"""How annotations name a vector. It exists only in compiled code."""

_LANES = ir.VectorType(ir.FloatType(), WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{WIDTH}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LANES)


_VECTOR = _VectorType()


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _VECTOR:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_LANES(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _operation(emit: Callable[..., Any], result: Any, *kinds: Any) -> Any:
    """The signature and code of an intrinsic that calls `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return result(*kinds), generate


def _llvm(name: str, returns: Any = _LANES, flags: tuple[str, ...] = ()) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(returns, [_LANES] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, vectors, fastmath=flags)

    return emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (array_type, index_type), (array, index) = signature.args[:2], values[:2]
    pairs = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    indexes = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    view = context.make_array(array_type)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, array_type, view, indexes)
    return builder.bitcast(first, _LANES.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The `WIDTH` values of a contiguous float32 array that start at an index tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _VECTOR(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _as_lanes(context, builder, vector, values[2])
        builder.store(lanes, _address(context, builder, signature, values), align=4)

    return types.void(array, index, vector), generate


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """`scalar` in every lane."""
    return _operation(lambda builder, lanes: lanes, _VECTOR, scalar)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _operation(lambda builder: _LANES([float(lane) for lane in range(WIDTH)]), _VECTOR)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return _operation(_llvm("fmuladd"), _VECTOR, a, b, c)


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    """Each lane's absolute value."""
    return _operation(_llvm("fabs"), _VECTOR, vector)


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest, those with a NaN included."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _operation(emit, _VECTOR, a, b, then, otherwise)


@intrinsic
def count_greater(_: Any, a: Any, b: Any) -> Any:
    """The number of lanes where a > b."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH))
        return builder.zext(builder.ctpop(bits), ir.IntType(64))

    return _operation(emit, types.int64, a, b)


@intrinsic
def first_equal(_: Any, a: Any, b: Any) -> Any:
    """The first lane where a is b, or the last lane if there is none."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(WIDTH))
        bits = builder.or_(bits, bits.type(1 << (WIDTH - 1)))
        return builder.zext(builder.cttz(bits, cgutils.true_bit), ir.IntType(64))

    return _operation(emit, types.uint64, a, b)


@intrinsic
def lane_value(_: Any, vector: Any, lane: Any) -> Any:
    """One lane of a vector."""
    return types.float32(vector, lane), lambda _, builder, __, pair: builder.extract_element(*pair)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest lane of a vector that holds no NaN."""
    emit = _llvm("vector.reduce.fmax", ir.FloatType(), ("nnan", "nsz"))
    return _operation(emit, types.float32, vector)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, added by halves."""

    def emit(builder: Any, lanes: Any) -> Any:
        while (half := lanes.type.count // 2) > 0:
            picks = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(lanes, lanes, picks(list(range(half))))
            high = builder.shuffle_vector(lanes, lanes, picks(list(range(half, 2 * half))))
            lanes = builder.fadd(low, high)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return _operation(emit, types.float32, vector)


def _define_operator(symbol: Any, instruction: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _operation(instruction, _VECTOR, a, b)

    @overload(symbol)
    def choose(a, b):  # type: ignore[no-untyped-def]  # must match the lambda's signature
        return (lambda a, b: apply(a, b)) if _VECTOR in (a, b) else None


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


@inlined
def vectors_for(lanes: int) -> int:
    """How many vectors hold this many values."""
    return (lanes + WIDTH - 1) // WIDTH


@register_jitable
def aligned(shape: tuple[int, ...]) -> Floats:
    """An empty array that starts on a cache line, so that no load straddles two."""
    size = 1
    for length in shape:
        size *= length
    memory = np.empty(size + CACHE_LINE // 4, np.float32)
    skip = (CACHE_LINE - np.int64(memory.ctypes.data) % CACHE_LINE) // 4
    return memory[skip : skip + size].reshape(shape)
