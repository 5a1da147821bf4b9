"""The two trees of a search, and the little arithmetic on configurations that it needs."""

import threading
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from forehand.geometry.arrays import Array, unit
from forehand.geometry.kernels import Resident, inlined
from forehand.geometry.lanes import WIDTH, choose, first_bit, lane, load, lowest, minimum, rows, splat, store
from forehand.geometry.vectors import Vector
from forehand.planning.body import arm_groups, route
from forehand.robots.kinematics import Chain
from forehand.robots.robot import Robot
from forehand.robots.structure import lineage

CAPACITY = 4096  # nodes in each tree
MOST_ADDED = 64  # waypoints, by shortening


class Trees(NamedTuple):
    """Tree 0 grows from the start and tree 1 from the goals."""

    nodes: Array  # (2, CAPACITY, joints)
    blocks: Array  # lanes: the same nodes, weighted, for the nearest-neighbour scan
    parents: Array  # (2, CAPACITY)
    sizes: Array  # (2,)
    weights: Array  # (joints,): a joint that swings much of the arm counts for more
    bounds: Array  # (2, joints): the box around the start and the goals
    scratch: Array  # (4, joints)
    path: Array  # (2 * CAPACITY + MOST_ADDED, joints)
    random: Array  # (1,) the generator's state
    chain: Chain
    shoulder: int  # a frame near the root of the tool's arm
    forwards: Vector  # the way that the hand points, in the tool's moving frame


class _Threads(threading.local):
    def __init__(self) -> None:
        self.trees: WeakKeyDictionary[Robot, Resident] = WeakKeyDictionary()


_this_thread = _Threads()


def trees_for(robot: Robot) -> Resident:
    """This thread's own."""
    if (trees := _this_thread.trees.get(robot)) is None:
        trees = _this_thread.trees[robot] = Resident(_make_trees(robot))
    return trees


def _make_trees(robot: Robot) -> Trees:
    joints, hand = len(robot.joint_names), robot.links[robot.tool].frame
    levers, forwards = np.full(joints, 0.02), np.zeros(3)
    for group in arm_groups(robot):
        forwards = unit(group.bound[:3]) if group.frame == hand else forwards
        for k, turns, span in route(robot, 0, group.frame):
            lever = span + group.reach[k == group.frame] if turns else 1
            levers[robot.frames["joint"][k]] = max(levers[robot.frames["joint"][k]], lever)
    x, y, z = forwards.tolist()
    return Trees(
        np.empty((2, CAPACITY, joints)),
        rows(2, CAPACITY // WIDTH * joints),
        np.empty((2, CAPACITY), np.int64),
        np.zeros(2, np.int64),
        levers**0.8,
        np.empty((2, joints)),
        np.empty((4, joints)),
        np.empty((2 * CAPACITY + MOST_ADDED, joints)),
        np.zeros(1, np.int64),
        robot.chain(),
        [0, *lineage(robot.frames, hand)][:3][-1],
        (x, y, z),
    )


@inlined
def uniform(t: Any) -> float:
    t.random[0] = t.random[0] * 6364136223846793005 + 1442695040888963407  # Knuth's linear congruential generator
    return (t.random[0] >> 32 & 0xFFFFFFFF) / 2**32


@inlined
def blend(a: Array, b: Array, share: float, out: Array) -> None:
    for joint in range(len(out)):
        out[joint] = a[joint] + (b[joint] - a[joint]) * share


@inlined
def copy(source: Array, out: Array) -> None:
    for joint in range(len(out)):
        out[joint] = source[joint]


@inlined
def distance(a: Array, b: Array) -> float:
    total = 0.0
    for joint in range(len(a)):
        total += (a[joint] - b[joint]) ** 2
    return np.sqrt(total)


@inlined
def add_node(t: Any, side: int, q: Array, parent: int) -> int:
    node = t.sizes[side]
    for joint in range(len(q)):
        row = node // WIDTH * len(q) + joint
        if node % WIDTH == 0:
            store(t.blocks[side], row, splat(1e12))
        t.nodes[side, node, joint], t.blocks[side, row, node % WIDTH] = q[joint], q[joint] * t.weights[joint]
    t.parents[side, node], t.sizes[side] = parent, node + 1
    return node


@inlined
def nearest_node(t: Any, side: int, q: Array) -> int:
    least, where, blocks = splat(np.inf), splat(0), t.blocks[side]
    for block in range((t.sizes[side] + WIDTH - 1) // WIDTH):
        total = splat(0)
        for joint in range(len(q)):
            difference = load(blocks, block * len(q) + joint) - q[joint] * t.weights[joint]
            total = total + difference * difference
        least, where = minimum(total, least), choose(total < least, block, where)
    best = first_bit(~(lowest(least) < least))
    return min(int(lane(where, best)) * WIDTH + best, t.sizes[side] - 1)


@inlined
def join(t: Any, from_start: int, from_goal: int) -> int:
    """Write the path through an edge between the two trees; return its length."""
    count, node = 0, from_start
    while node >= 0:
        count, node = count + 1, t.parents[0, node]
    node = from_start
    for row in range(count - 1, -1, -1):
        copy(t.nodes[0, node], t.path[row])
        node = t.parents[0, node]
    node = from_goal
    while node >= 0:
        copy(t.nodes[1, node], t.path[count])
        count, node = count + 1, t.parents[1, node]
    return count
