"""Sixteen float32 values that numba keeps in vector registers.

LLVM vectorises plain loops only in part. `Lanes` is its `<16 x float>`, which it splits to fit any processor.
Arithmetic mixes lanes and scalars; `a < b` gives an integer with one bit for each lane.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import inlined

WIDTH = 16
ALL = (1 << WIDTH) - 1
Lanes = Any  # to a type checker; numba knows them as `LanesType`

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FLAGS = ("contract",)  # fused multiply-add, and no other liberty with rounding


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _as_lanes(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _lanes:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _unary(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def function(typing: Any, a: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, _as_lanes(context, builder, values[0], a))

        return _lanes(a), generate

    return function


def _binary(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def function(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, _as_lanes(context, builder, values[0], a), _as_lanes(context, builder, values[1], b))

        return _lanes(a, b), generate

    return function


def _builtin(name: str) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR])
    return _unary(lambda b, x: b.call(cgutils.get_or_insert_function(b.module, signature, f"llvm.{name}.v16f32"), [x]))


def _operator(python_operator: Any, emit: Callable[..., Any], result: Any = _lanes) -> None:
    type_callable(python_operator)(lambda context: lambda a, b: result if _lanes in (a, b) else None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_lanes(context, builder, *each) for each in zip(values, signature.args, strict=True)))

    for operands in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(python_operator, *operands)(generate)


def _bits(builder: Any, x: Any, y: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(WIDTH)), ir.IntType(64))


def _shuffle(order: list[int]) -> Any:
    return _unary(lambda builder, x: builder.shuffle_vector(x, x, ir.VectorType(ir.IntType(32), WIDTH)(order)))


splat = _unary(lambda builder, x: x)
absolute, sqrt, nearest_integer = _builtin("fabs"), _builtin("sqrt"), _builtin("rint")
maximum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
minimum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
_operator(operator.add, lambda builder, x, y: builder.fadd(x, y, flags=_FLAGS))
_operator(operator.sub, lambda builder, x, y: builder.fsub(x, y, flags=_FLAGS))
_operator(operator.mul, lambda builder, x, y: builder.fmul(x, y, flags=_FLAGS))
_operator(operator.truediv, lambda builder, x, y: builder.fdiv(x, y))
_operator(operator.lt, _bits, types.int64)


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


def _holds_rows(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def _load(typing: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, values), align=4)

    return (_lanes(array, row), generate) if _holds_rows(array) else None


@intrinsic
def _store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _row_pointer(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return (types.void(array, row, _lanes), generate) if _holds_rows(array) else None


load: Any = _load  # load(array, row) reads one row of a C-ordered float32 array (..., 16), counting straight through
store: Any = _store  # store(array, row, lanes) writes one


def rows(*shape: int) -> Array:
    """A zeroed array (*shape, 16) whose rows do not straddle cache lines."""
    count = math.prod(shape) * WIDTH
    memory = np.zeros(count + WIDTH, np.float32)
    first = -memory.ctypes.data % (4 * WIDTH) // 4
    return memory[first : first + count].reshape(*shape, WIDTH)


@intrinsic
def _ramp(typing: Any) -> Any:
    return _lanes(), lambda *_: _VECTOR([float(lane) for lane in range(WIDTH)])


@intrinsic
def _lane(typing: Any, lanes: Any, index: Any) -> Any:
    return types.float32(_lanes, types.int64), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def _choose(typing: Any, bits: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(builder.trunc(values[0], ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(
            mask, _as_lanes(context, builder, values[1], a), _as_lanes(context, builder, values[2], b)
        )

    return _lanes(types.int64, a, b), generate


ramp: Any = _ramp  # ramp() is 0, 1, ... 15
lane: Any = _lane  # lane(lanes, index) is one of the values
choose: Any = _choose  # choose(bits, a, b) is a in the lanes whose bit is set, and b in the rest
first_bit: Any = trailing_zeros
following = _shuffle([*range(1, WIDTH), WIDTH - 1])  # each lane takes the next one's value, and the last keeps its own
_by_8, _by_4, _by_2, _by_1 = (_shuffle([index ^ step for index in range(WIDTH)]) for step in (8, 4, 2, 1))


@inlined
def highest(x: Lanes) -> float:
    x = maximum(x, _by_8(x))
    x = maximum(x, _by_4(x))
    x = maximum(x, _by_2(x))
    return lane(maximum(x, _by_1(x)), 0)


@inlined
def lowest(x: Lanes) -> float:
    return -highest(0 - x)


@inlined
def sin(angle: Lanes) -> Lanes:
    """Sine to within 2e-6 over two turns either way."""
    x = angle - nearest_integer(angle * 0.15915494309189535) * 6.283185307179586
    x = maximum(minimum(x, 3.141592653589793 - x), -3.141592653589793 - x)
    s = x * x
    series = 1 / 120 + s * (-1 / 5040 + s * (1 / 362880 - s * (1 / 39916800)))
    return x + x * s * (-1 / 6 + s * series)


@inlined
def cos(angle: Lanes) -> Lanes:
    return sin(angle + 1.5707963267948966)
