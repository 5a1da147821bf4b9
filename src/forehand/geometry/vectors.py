"""Vectors and poses as tuples, for kernels. The same code serves plain numbers and lanes."""

from typing import Any

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import inlined

Vector = tuple[Any, Any, Any]
Frame = tuple[Vector, Vector, Vector, Vector]  # the x, y and z axes, then the origin


@inlined
def vector(values: Array) -> Vector:
    return values[0], values[1], values[2]


@inlined
def frame(matrix: Array) -> Frame:
    """The columns of a 3×4 or 4×4 pose."""
    return (
        (matrix[0, 0], matrix[1, 0], matrix[2, 0]),
        (matrix[0, 1], matrix[1, 1], matrix[2, 1]),
        (matrix[0, 2], matrix[1, 2], matrix[2, 2]),
        (matrix[0, 3], matrix[1, 3], matrix[2, 3]),
    )


@inlined
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def scale(a: Vector, factor: Any) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def turn(f: Frame, v: Vector) -> Vector:
    return add(add(scale(f[0], v[0]), scale(f[1], v[1])), scale(f[2], v[2]))


@inlined
def turn_back(f: Frame, v: Vector) -> Vector:
    return dot(f[0], v), dot(f[1], v), dot(f[2], v)


@inlined
def place(f: Frame, p: Vector) -> Vector:
    return add(add(add(f[3], scale(f[0], p[0])), scale(f[1], p[1])), scale(f[2], p[2]))


@inlined
def place_back(f: Frame, p: Vector) -> Vector:
    return turn_back(f, subtract(p, f[3]))


@inlined
def compose(a_from_b: Frame, b_from_c: Frame) -> Frame:
    x, y, z, origin = b_from_c
    return turn(a_from_b, x), turn(a_from_b, y), turn(a_from_b, z), place(a_from_b, origin)


@inlined
def relative(a_from_b: Frame, a_from_c: Frame) -> Frame:
    """b_from_c."""
    x, y, z, origin = a_from_c
    return turn_back(a_from_b, x), turn_back(a_from_b, y), turn_back(a_from_b, z), place_back(a_from_b, origin)


@inlined
def spun(f: Frame, sine: Any, cosine: Any) -> Frame:
    """A frame turned about its own z axis."""
    x, y, z, origin = f
    return add(scale(x, cosine), scale(y, sine)), subtract(scale(y, cosine), scale(x, sine)), z, origin


@inlined
def slid(f: Frame, distance: Any) -> Frame:
    """A frame moved along its own z axis."""
    return f[0], f[1], f[2], add(f[3], scale(f[2], distance))
