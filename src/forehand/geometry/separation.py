"""Whether two convex hulls are apart, by GJK. The only way to a yes is a plane found to lie between them."""

from typing import Any

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import inlined, kernel
from forehand.geometry.lanes import choose, first_bit, highest, lane, load, maximum, splat
from forehand.geometry.vectors import Frame, Vector, add, cross, dot, place, scale, subtract, turn_back, vector

ITERATIONS = 32
Simplex = tuple[Vector, int, Vector, Vector, Vector]  # its point nearest the origin, then how many corners, and those


@inlined
def _farthest(vertices: Array, hull: Any, direction: Vector) -> Vector:
    """The point of a hull, before its rounding, that lies farthest in a direction."""
    best, best_row = splat(-np.inf), splat(0)
    for r in range(hull.first_row, hull.first_row + hull.rows):
        along = dot((load(vertices, 3 * r), load(vertices, 3 * r + 1), load(vertices, 3 * r + 2)), direction)
        best, best_row = maximum(along, best), choose(best < along, np.float32(r), best_row)
    column = first_bit(~(best < highest(best))) & 15
    row = np.uint32(lane(best_row, column))
    point = (
        np.float64(vertices[row, 0, column]),
        np.float64(vertices[row, 1, column]),
        np.float64(vertices[row, 2, column]),
    )
    if hull.disc > 0:
        axis = vector(hull.axis)
        across = cross(cross(axis, direction), axis)
        point = add(point, scale(across, hull.disc / (dot(across, across) + 1e-40) ** 0.5))
    return point


@inlined
def _segment(a: Vector, b: Vector) -> Simplex:
    edge = subtract(b, a)
    share = -dot(a, edge) / (dot(edge, edge) + 1e-40)
    return add(a, scale(edge, min(max(share, 0.0), 1.0))), 2 if share > 0 else 1, a, b, b


@inlined
def _nearer(first: Simplex, second: Simplex) -> Simplex:
    return first if dot(first[0], first[0]) <= dot(second[0], second[0]) else second


@inlined
def _triangle(a: Vector, b: Vector, c: Vector) -> Simplex:
    normal = cross(subtract(b, a), subtract(c, a))
    if dot(normal, cross(a, b)) > 0 and dot(normal, cross(c, a)) > 0 and dot(normal, cross(b, c)) > 0:
        return scale(normal, dot(normal, a) / dot(normal, normal)), 3, a, b, c
    return _nearer(_segment(a, b), _segment(a, c))


@inlined
def _with_corner(simplex: Simplex, a: Vector) -> Simplex:
    """The least simplex, of the old corners and the new one, that holds their point nearest the origin."""
    _, count, b, c, d = simplex
    if count == 0:
        return a, 1, a, a, a
    if count == 1:
        return _segment(a, b)
    nearest = _triangle(a, b, c)
    if count == 2:
        return nearest
    side = dot(b, cross(c, d))
    if side * dot(a, cross(c, d)) < 0 and side * dot(a, cross(d, b)) < 0 and side * dot(a, cross(b, c)) < 0:
        return (0.0, 0.0, 0.0), 3, a, b, c
    return _nearer(nearest, _nearer(_triangle(a, c, d), _triangle(a, d, b)))


@inlined
def _convex_apart(work: Any, moving: Array, a: Any, begin: Frame, end: Frame, still: Array, b: Any, gap: float) -> bool:
    gap += a.rounding + b.rounding
    normal = work.normal  # the last plane is often good again
    simplex = (normal, 0, normal, normal, normal)
    for _ in range(ITERATIONS):
        inwards = scale(normal, -1.0)
        first = place(begin, _farthest(moving, a, turn_back(begin, inwards)))
        last = place(end, _farthest(moving, a, turn_back(end, inwards)))
        corner = subtract(first if dot(first, normal) < dot(last, normal) else last, _farthest(still, b, normal))
        height, squared = dot(normal, corner), dot(normal, normal)
        if height > 0 and height * height > gap * gap * squared:
            work.normal = normal
            return True
        simplex = _with_corner(simplex, corner)
        normal = simplex[0]
        if not dot(normal, normal) > gap * gap:
            break
    return False


@kernel
def apart(work: Any, moving: Any, a: int, begin: Frame, end: Frame, still: Any, b: int, gap: float) -> bool:
    """Whether hull `a`, at both poses and everywhere between them, is over `gap` from hull `b`.

    Where a hull comes too close, its parts are tried in its place, unless the work is hasty.
    """
    stack, size = work.hull_pairs, 1
    stack[0, 0], stack[0, 1] = a, b
    while size:
        size -= 1
        a, b = stack[size, 0], stack[size, 1]
        first, second = moving.nodes[a], still.nodes[b]
        if _convex_apart(work, moving.vertices, first, begin, end, still.vertices, second, gap):
            continue
        split_first = first.parts > 0 and (second.parts == 0 or first.excess >= second.excess)
        parts = first.parts if split_first else second.parts
        if parts == 0 or work.hasty or size + parts > len(stack):
            return False
        for part in range(parts):
            stack[size, 0] = a + first.first_part + part if split_first else a
            stack[size, 1] = b if split_first else b + second.first_part + part
            size += 1
    return True
