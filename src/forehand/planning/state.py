"""What a check reads, which never changes, and the memory that it works in, of which each thread has its own."""

import threading
from typing import Any, NamedTuple

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import Resident, inlined
from forehand.geometry.lanes import ALL, WIDTH, Lanes, absolute, following, load, maximum, rows, store
from forehand.geometry.pieces import HULL, MOST_SPHERES, Hulls
from forehand.geometry.vectors import Frame, Vector, add, dot, relative, scale, subtract
from forehand.planning.body import SCENE, Body
from forehand.planning.scene import Obstacles
from forehand.robots.structure import MAX_FRAMES

TILT = -1  # the culprit when the tool is not upright
# A frame's position changes by at most `step` from one lane to the next, and may stray `slack` from the straight line
# between them. Over the whole batch it stays within a run of the tables' cells.
SPAN = np.dtype([(name, "f4") for name in ("step", "slack")] + [("first_cell", "u2"), ("end_cell", "u2")])
# A piece and a solid that the spheres could not tell apart, in some lanes.
DOUBT = np.dtype([("watch", "u4"), ("piece", "u4"), ("solid", "u4"), ("lanes", "u4"), ("pad", "f4")])


class Checker(NamedTuple):
    body: Body
    obstacles: Obstacles
    allowed: Array  # (links, links + shapes): which may touch
    margin: float
    upright_frame: int = 0
    upright_axis: Vector = (0.0, 0.0, 1.0)  # in that frame
    least_upness: float = -1.0  # the cosine of the greatest tilt


class Work(NamedTuple):
    positions: Array  # lanes: a row for each frame
    spans: Array
    frames: Array  # lanes: twelve rows for each frame, and last for the group that is in doubt
    centres: Array  # lanes: eight rows for each group, of which seven hold its bound's chord and radius
    doubts: Array
    balls: Array  # lanes: six rows for each sphere of a piece
    branches: Array  # (depth, 3): a node, with the lanes and the spheres that reached its parent
    target: Hulls  # one obstacle, or part of one
    hull_pairs: Array
    stretches: Array  # (n, 2): the start and length of the parts of an edge that await proof
    culprit: Array  # the last touch: a link, and a column of `allowed`
    where: Array  # and the point, if it is of a cloud or mesh
    normal: Vector = (0.0, 0.0, 1.0)
    swept: bool = False  # whether each lane runs on to the next, or stands alone
    glance: bool = False  # whether to look only for certain collisions
    spare: float = 0.0  # extra clearance
    hasty: bool = False  # whether to call a near miss a collision, which is quicker and never unsafe
    live: int = 0  # lanes that are still to be decided
    blocked: int = 0
    undecided: int = 0
    doubt_count: int = 0


class _Threads(threading.local):
    def __init__(self) -> None:
        target = Hulls(np.array([(0, 1, 0, 0, 0, 0, 0, (0, 0, 0))], HULL), rows(1, 3))
        lanes = (
            rows(MAX_FRAMES),
            np.zeros(MAX_FRAMES, SPAN),
            rows(MAX_FRAMES + 1, 4, 3),
            rows(2 * MAX_FRAMES + 1, 8),
            np.empty(1 << 17, DOUBT),
        )
        stacks = np.empty((64, 3), np.int64), target, np.empty((256, 2), np.int64), np.empty((8 * WIDTH, 2))
        work = Work(*lanes, rows(MOST_SPHERES, 6), *stacks, np.zeros(2, np.int64), np.zeros(3))
        work.frames[0, :3] = np.eye(3)[:, :, None]
        self.work = Resident(work)


this_thread = _Threads()


@inlined
def load_vector(array: Array, row: int) -> Vector:
    return load(array, row), load(array, row + 1), load(array, row + 2)


@inlined
def store_vector(array: Array, row: int, v: Vector) -> None:
    store(array, row, v[0])
    store(array, row + 1, v[1])
    store(array, row + 2, v[2])


@inlined
def load_frame(frames: Array, number: int) -> Frame:
    row = 12 * number
    return (
        load_vector(frames, row),
        load_vector(frames, row + 3),
        load_vector(frames, row + 6),
        load_vector(frames, row + 9),
    )


@inlined
def store_frame(frames: Array, number: int, f: Frame) -> None:
    store_vector(frames, 12 * number, f[0])
    store_vector(frames, 12 * number + 3, f[1])
    store_vector(frames, 12 * number + 6, f[2])
    store_vector(frames, 12 * number + 9, f[3])


@inlined
def watched_frame(c: Any, w: Any, watch: Any) -> Frame:
    """The pose of a watch's group as its observer sees it."""
    f = load_frame(w.frames, c.body.groups[watch.group].frame)
    if watch.observer != SCENE:
        f = relative(load_frame(w.frames, c.body.groups[np.uint32(watch.observer)].frame), f)
    return f


@inlined
def chord(w: Any, p: Vector) -> tuple[Vector, Vector]:
    """The middle of the line from each lane's point to the next lane's, and half of that line."""
    half = scale(subtract((following(p[0]), following(p[1]), following(p[2])), p), np.float32(0.5 * w.swept))
    return add(p, half), half


@inlined
def block(w: Any, lanes: int, link: int, other: int) -> None:
    """Note lanes that certainly collide. One such lane settles a swept batch."""
    w.blocked |= lanes
    w.live &= ~(lanes | ALL * (w.swept | w.glance))
    w.culprit[0], w.culprit[1] = link, other


@inlined
def clear_of(away: Vector, half: Vector, radius: Lanes) -> int:
    """The lanes in which a sphere, all along its chord, stays beyond the plane that touches a convex obstacle.

    `away` runs from the obstacle's nearest point to the middle of the chord, and is the plane's normal.
    """
    squared = dot(away, away)
    height = maximum(squared - absolute(dot(away, half)), 0)
    return radius * radius * squared < height * height
