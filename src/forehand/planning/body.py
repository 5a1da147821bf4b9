"""An arm and what it carries, packed for the collision kernels.

Pieces that share a frame form a group. A watch is one group seen from another, or from the scene.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.pieces import Pieces, bounding_sphere, concatenated, joined
from forehand.planning.indexes import solid_blocks
from forehand.robots.robot import Robot
from forehand.robots.structure import lineage

SCENE = -1
CELLS = 32  # along each axis of a table
ROUNDING = 1e-5  # added to every distance, for each metre of the arm, for single precision and the polynomial sine

GROUP = np.dtype([("bound", "f4", 4), *((name, "u4") for name in ("frame", "first_piece", "pieces", "first_block"))])
WATCH = np.dtype([("observer", "i4"), ("table", "i4"), ("group", "u4"), ("first_step", "u4"), ("steps", "u4")])
# A joint on the way from observer to group. No point of the group moves faster than `lever` times the joint does.
STEP = np.dtype([("frame", "u4"), ("turns", "f4"), ("lever", "f4")])
# For two groups at most three joints apart: summed counts of the cells of those joints where they might touch.
TABLE = np.dtype([("frames", "u4", 3), ("sums", "u2", (CELLS + 1,) * 3)], align=True)


class Group(NamedTuple):
    frame: int
    packed: Pieces  # each piece's `link` is set
    bound: Array
    reach: tuple[float, float]  # the farthest point from the frame's origin, and from its z axis
    blocks: Array


class Body(NamedTuple):
    frames: Array
    origins: Array  # (frames, 3, 4) in single precision
    ranges: Array  # (frames, 2): the middle of each frame's range, and the tables' cells to a radian or metre
    geometry: Pieces
    blocks: Array
    groups: Array
    watches: Array  # those from the scene first, and the hand's first of all, as it is the likeliest to touch
    steps: Array
    tables: Array
    rounding: float


def make_group(frame: int, links: Mapping[int, Pieces]) -> Group:
    """`links` are pieces in the frame, by the number of their link."""
    packed = joined(list(links.values()))
    pieces, solids = (concatenated([each]) for each in packed[:2])
    pieces["link"] = np.repeat(list(links), [len(each.pieces) for each in links.values()])
    balls = np.concatenate([pieces["bound"], packed.spheres[:, :4] * np.array([1, 1, 1, 0], np.float32)])
    far, radial = (float((np.linalg.norm(balls[:, :axes], axis=1) + balls[:, 3]).max()) for axes in (3, 2))
    bound = min(bounding_sphere(pieces["bound"]), bounding_sphere(packed.spheres), key=lambda sphere: sphere[3])
    reach = max(far, float(np.linalg.norm(bound[:3]))), max(radial, float(np.linalg.norm(bound[:2])))
    return Group(frame, packed._replace(pieces=pieces, solids=solids), bound, reach, solid_blocks(solids))


@lru_cache(16)
def arm_groups(robot: Robot) -> list[Group]:
    """Links are numbered in the order of `robot.pieces`."""
    by_frame: dict[int, dict[int, Pieces]] = {}
    for number, (name, pieces) in enumerate(robot.pieces.items()):
        by_frame.setdefault(robot.links[name].frame, {})[number] = pieces
    return [make_group(frame, by_frame[frame]) for frame in sorted(by_frame)]


@lru_cache(16)
def frame_ranges(robot: Robot) -> Array:
    """The least and greatest position (2, frames) of each frame, within one turn where it has no limit."""
    frames, unlimited = robot.frames, np.isinf(robot.upper - robot.lower)
    limits = np.where(unlimited, [[-np.pi], [np.pi]], [robot.lower, robot.upper])
    return np.sort(limits[:, frames["joint"]] * frames["multiplier"] + frames["offset"], axis=0)


@lru_cache(16)
def table_ranges(robot: Robot) -> Array:
    """`Body.ranges`. A table spans one turn at most, and a little past the limits, for the slack of a timed path."""
    low, high = frame_ranges(robot)
    size = high - low + 0.004
    unlimited = np.isinf(robot.upper - robot.lower)[robot.frames["joint"]]
    size = np.where(robot.frames["slides"], size, np.where(unlimited, 2 * np.pi, np.minimum(size, 2 * np.pi)))
    return np.column_stack([(low + high) / 2, CELLS / size])


@lru_cache(8192)
def route(robot: Robot, observer: int, frame: int) -> list[tuple[int, bool, float]]:
    """The moving frames from one to another: each one's number, whether it turns, and its longest lever."""
    up, down = lineage(robot.frames, observer), lineage(robot.frames, frame)
    shared = len(set(up) & set(down))
    up, down = up[shared:], down[shared:]
    slides = robot.frames["slides"] > 0
    lengths = np.linalg.norm(robot.frames["origin"][:, :, 3], axis=1) + slides * np.abs(frame_ranges(robot)).max(axis=0)
    spans = [(k, lengths[up[: i + 1] + down].sum()) for i, k in enumerate(up)][::-1]
    spans += [(k, lengths[down[i + 1 :]].sum()) for i, k in enumerate(down)]
    return [(k, not slides[k], float(span)) for k, span in spans]


def pack(robot: Robot, groups: Sequence[Group], watches: Sequence[tuple[int, int, int]], tables: Array) -> Body:
    """A watch is its observer's group or SCENE, its group, and its table or -1."""
    steps: list[tuple[int, bool, float]] = []
    watch_rows, group_rows, pieces, blocks = [], [], 0, 0
    for observer, number, table in watches:
        group = groups[number]
        way = route(robot, 0 if observer == SCENE else groups[observer].frame, group.frame)
        watch_rows.append((observer, table, number, len(steps), len(way)))
        steps += [(k, turns, (span + group.reach[k == group.frame]) if turns else 1) for k, turns, span in way]
    for group in groups:
        group_rows.append((group.bound, group.frame, pieces, len(group.packed.pieces), blocks))
        pieces, blocks = pieces + len(group.packed.pieces), blocks + len(group.blocks)
    size = max(sum(span for _, _, span in way[:1]) for way in (route(robot, 0, group.frame) for group in groups))
    return Body(
        robot.frames,
        robot.frames["origin"].astype(np.float32),
        table_ranges(robot),
        joined([group.packed for group in groups]),
        np.concatenate([group.blocks for group in groups]),
        np.array(group_rows, GROUP),
        np.array(watch_rows, WATCH),
        np.array(steps, STEP),
        tables,
        ROUNDING * max(1.0, size + float(np.abs(robot.frames["origin"][1:2, :, 3]).max())),
    )
