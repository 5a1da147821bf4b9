"""How far each part of an arm is from its nearest obstacle, which way that lies, and how the joints change it.

These are the network's link-to-obstacle features and the gradient of its collision loss. They are read from the
planner's own indexes, so they work alike on solids, meshes and bare clouds.
"""

from math import copysign, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import Resident, inlined, kernel
from forehand.geometry.lanes import WIDTH, absolute, first_bit, load, lowest, maximum
from forehand.geometry.lanes import sqrt as roots
from forehand.geometry.pieces import CLOUD, CYLINDER
from forehand.geometry.vectors import (
    Vector,
    add,
    cross,
    dot,
    frame,
    place,
    place_back,
    scale,
    subtract,
    turn,
    turn_back,
    vector,
)
from forehand.networks.motion.arm import ArmModel
from forehand.planning.indexes import BLOCK_ROWS, TRIANGLES
from forehand.robots.kinematics import place_one

if TYPE_CHECKING:
    from forehand.planning.scene import Obstacles

# The columns of a reading. Its vectors are in the first moving frame, so turning the whole cell changes none of them.
DISTANCE, AWAY, PLACE, GRADIENT = 0, slice(1, 4), slice(4, 7), slice(7, None)
OWN_ROOM = 0.015  # added to the arm's distance from itself, which needs less margin
NOWHERE = (0.0, 0.0, 0.0)


class _Senses(NamedTuple):
    arm: ArmModel
    obstacles: "Obstacles"
    poses: Array
    centres: Array
    stack: Array


class Clearance:
    """For one arm in one scene, and one thread."""

    def __init__(self, arm: ArmModel, obstacles: "Obstacles") -> None:
        room = np.tile(np.eye(4), (len(arm.frames), 1, 1)), np.empty((len(arm.spheres), 3)), np.empty(64, np.int64)
        self.arm, self._senses = arm, Resident(_Senses(arm, obstacles, *room))

    def read(self, configurations: Array, cap: float) -> Array:
        """Readings (..., parts + 1, 7 + joints), of distances up to `cap`. The last is of the arm from itself."""
        joints = configurations.shape[-1]
        flat = np.ascontiguousarray(configurations.reshape(-1, joints), np.float64)
        readings = np.zeros((len(flat), len(self.arm.part_frames) + 1, 7 + joints), np.float32)
        _read(self._senses, flat, cap, readings)
        return readings.reshape(*configurations.shape[:-1], *readings.shape[1:])

    def surface_near(self, points: Array, cap: float) -> Array:
        """The nearest place on an obstacle to each of the points that has one within `cap`."""
        found = np.zeros((len(points), 4))
        _project(self._senses, points, cap, found)
        return found[found[:, 3] < cap, :3]


@inlined
def _length(v: Vector) -> tuple[float, Vector]:
    length = sqrt(dot(v, v))
    return length, scale(v, 1 / (length + 1e-12))


@inlined
def _from_solid(solid: Any, p: Vector) -> tuple[float, Vector]:
    """The signed distance of a point, and the way in which that grows."""
    f = frame(solid.pose)
    x, y, z = place_back(f, p)
    first, second, third = (copysign(1.0, x), 0.0, 0.0), (0.0, copysign(1.0, y), 0.0), (0.0, 0.0, copysign(1.0, z))
    a, b, c = abs(x) - solid.half[0], abs(y) - solid.half[1], abs(z) - solid.half[2]
    if solid.kind == CYLINDER:
        radial, first = _length((x, y, 0.0))
        a, b = radial - solid.half[0], -1e9
    distance = max(a, b, c)
    way = first if a == distance else second if b == distance else third
    if distance > 0:
        outside = add(add(scale(first, max(a, 0.0)), scale(second, max(b, 0.0))), scale(third, max(c, 0.0)))
        distance, way = _length(outside)
    return distance - solid.rounding, turn(f, way)


@inlined
def _off_segment(a: Vector, b: Vector) -> Vector:
    """From the nearest point between two to the origin."""
    edge = subtract(b, a)
    return scale(add(a, scale(edge, min(max(-dot(a, edge) / (dot(edge, edge) + 1e-18), 0.0), 1.0))), -1.0)


@inlined
def _off_triangle(a: Vector, b: Vector, c: Vector) -> Vector:
    normal = cross(subtract(b, a), subtract(c, a))
    if min(dot(cross(a, b), normal), dot(cross(b, c), normal), dot(cross(c, a), normal)) > 0:
        return scale(normal, -dot(a, normal) / dot(normal, normal))
    best = _off_segment(a, b)
    for other in (_off_segment(b, c), _off_segment(c, a)):
        best = other if dot(other, other) < dot(best, best) else best
    return best


@inlined
def _corner(leaves: Array, leaf: int, lane: int, p: Vector) -> Vector:
    return leaves[leaf, 0, lane] - p[0], leaves[leaf, 1, lane] - p[1], leaves[leaf, 2, lane] - p[2]


@inlined
def _from_box(boxes: Array, node: int, p: Vector) -> float:
    x = max(boxes[node, 0, 0] - p[0], p[0] - boxes[node, 1, 0], 0.0)
    y = max(boxes[node, 0, 1] - p[1], p[1] - boxes[node, 1, 1], 0.0)
    z = max(boxes[node, 0, 2] - p[2], p[2] - boxes[node, 1, 2], 0.0)
    return x * x + y * y + z * z


@kernel
def _from_shape(s: Any, index: int, p: Vector, best: float) -> tuple[float, Vector]:
    """As `_from_solid`, for any shape. It need not be exact past `best`."""
    solid = s.obstacles.solids[index]
    tree = s.obstacles.trees[index]
    boxes = s.obstacles.boxes
    leaves = s.obstacles.leaves
    if solid.kind < CLOUD:
        return _from_solid(solid, p)
    way, waiting, first, width = NOWHERE, 1, np.int64(tree.first_node), np.int64(tree.width)
    s.stack[0] = 1
    while waiting:
        waiting -= 1
        node = s.stack[waiting]
        if _from_box(boxes, first + node, p) >= max(best, 1e-6) ** 2:
            continue
        if node < width:
            nearer = _from_box(boxes, first + 2 * node + 1, p) < _from_box(boxes, first + 2 * node, p)
            s.stack[waiting], s.stack[waiting + 1] = 2 * node + 1 - nearer, 2 * node + nearer
            waiting += 2
            continue
        leaf = tree.first_leaf + node - width
        if solid.kind == CLOUD:
            offsets = (
                p[0] - load(leaves, 4 * leaf),
                p[1] - load(leaves, 4 * leaf + 1),
                p[2] - load(leaves, 4 * leaf + 2),
            )
            gaps = roots(dot(offsets, offsets)) - load(leaves, 4 * leaf + 3)
            least = lowest(gaps)
            if least < best:
                best, way = least, scale(_length(_corner(leaves, leaf, first_bit(gaps < least + 1e-6), p))[1], -1.0)
            continue
        for k in range(0, 3 * TRIANGLES, 3):
            off = _off_triangle(
                _corner(leaves, leaf, k, p), _corner(leaves, leaf, k + 1, p), _corner(leaves, leaf, k + 2, p)
            )
            if dot(off, off) < best * best:
                best, way = _length(off)
    return best, way


@inlined
def _nearby(s: Any, block: int, p: Vector, within: float) -> int:
    """A bit for each of sixteen shapes whose box is within a distance."""
    blocks, row, total = s.obstacles.blocks, block * BLOCK_ROWS, load(s.obstacles.blocks, 0) * 0
    offset = p[0] - load(blocks, row + 9), p[1] - load(blocks, row + 10), p[2] - load(blocks, row + 11)
    for axis in range(3):
        along = load(blocks, row + 3 * axis), load(blocks, row + 3 * axis + 1), load(blocks, row + 3 * axis + 2)
        gap = maximum(absolute(dot(along, offset)) - load(blocks, row + 12 + axis), 0)
        total = total + gap * gap
    return (total < max(within, 1e-3) ** 2) & ((1 << min(len(s.obstacles.solids) - block * WIDTH, WIDTH)) - 1)


@inlined
def _add_gradient(s: Any, k: int, p: Vector, way: Vector, reading: Array) -> None:
    """How fast each joint takes a point of the frame `k` along a way."""
    while k:
        joint, (_, _, axis, origin) = s.arm.frames[k], frame(s.poses[k])
        velocity = axis if joint.slides else cross(axis, subtract(p, origin))
        reading[7 + joint.joint] += joint.multiplier * dot(velocity, way)
        k = joint.parent


@inlined
def _note(s: Any, reading: Array, distance: float, way: Vector, p: Vector) -> None:
    first = frame(s.poses[1])
    reading[0] = distance
    reading[1], reading[2], reading[3] = turn_back(first, way)
    reading[4], reading[5], reading[6] = place_back(first, p)


@kernel
def _read(s: Any, configurations: Array, cap: float, readings: Array) -> None:
    arm, centres = s.arm, s.centres
    for i in range(len(configurations)):
        place_one(arm.frames, configurations[i], s.poses)
        for part in range(len(arm.part_frames)):
            k, spheres = arm.part_frames[part], range(arm.firsts[part], arm.firsts[part + 1])
            f = frame(s.poses[k])
            for n in spheres:
                centres[n, 0], centres[n, 1], centres[n, 2] = place(f, vector(arm.spheres[n]))
            middle, best, way, nearest = place(f, vector(arm.bounds[part])), cap, NOWHERE, 0
            for block in range(len(s.obstacles.blocks) if k else 0):  # what is bolted down may touch the scene
                candidates = _nearby(s, block, middle, best + arm.bounds[part, 3])
                while candidates:
                    index, candidates = block * WIDTH + first_bit(candidates), candidates & (candidates - 1)
                    for n in spheres:
                        distance, away = _from_shape(s, index, vector(centres[n]), best + arm.spheres[n, 3])
                        if distance < best + arm.spheres[n, 3]:
                            best, way, nearest = distance - arm.spheres[n, 3], away, n
            _note(s, readings[i, part], best, way, middle)
            _add_gradient(s, k, vector(centres[nearest]), way, readings[i, part])
        best, closest = cap - OWN_ROOM, -1
        for pair in range(len(arm.pairs)):
            a, b = arm.pairs[pair, 0], arm.pairs[pair, 1]
            between, radii = subtract(vector(centres[a]), vector(centres[b])), arm.spheres[a, 4] + arm.spheres[b, 4]
            if dot(between, between) < max(best + radii, 0.0) ** 2:
                best, closest = sqrt(dot(between, between)) - radii, pair
        readings[i, -1, 0] = best + OWN_ROOM
        if closest >= 0:
            here, there = vector(centres[arm.pairs[closest, 0]]), vector(centres[arm.pairs[closest, 1]])
            way = _length(subtract(here, there))[1]
            _add_gradient(s, arm.pairs[closest, 2], here, way, readings[i, -1])
            _add_gradient(s, arm.pairs[closest, 3], there, scale(way, -1.0), readings[i, -1])


@kernel
def _project(s: Any, points: Array, cap: float, found: Array) -> None:
    for i in range(len(points)):
        p, best, way = vector(points[i]), cap, NOWHERE
        for block in range(len(s.obstacles.blocks)):
            candidates = _nearby(s, block, p, best)
            while candidates:
                index, candidates = block * WIDTH + first_bit(candidates), candidates & (candidates - 1)
                distance, away = _from_shape(s, index, p, best)
                if distance < best:
                    best, way = distance, away
        found[i, 0], found[i, 1], found[i, 2] = subtract(p, scale(way, best))
        found[i, 3] = best
