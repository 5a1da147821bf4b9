"""RRT-Connect, with steps that back the hand out of tight places. Every edge that it keeps has been proved free."""

from math import acos, sqrt
from typing import Any

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import inlined, kernel, pasted
from forehand.geometry.vectors import add, dot, frame, scale, subtract, turn
from forehand.planning.proof import allow_slack, check_each, is_open, prove_edge
from forehand.planning.shortening import shorten
from forehand.planning.trees import CAPACITY, add_node, blend, copy, distance, join, nearest_node, uniform
from forehand.robots.kinematics import locate_tool, solve_step

STEP = 1.15  # radians: the longest edge towards a sample
RETREAT = 0.3  # metres: the longest step backwards
ITERATIONS = 3000  # of the first attempt
ROOMY = 0.002  # metres; with this much to spare at both ends, near misses are not worth telling from collisions
BAD_ENDS = -1


@inlined
def _take_step(t: Any, q: Array) -> None:
    for joint in range(len(q)):
        q[joint] = min(max(q[joint] + t.chain.step[joint], t.chain.lower[joint]), t.chain.upper[joint])


@pasted
def _retreat(t: Any, q: Array) -> None:
    """Move the hand backwards and towards the shoulder, without turning it. That is how it leaves a shelf or a bin."""
    tool = locate_tool(t.chain, q)
    inwards = subtract(frame(t.chain.poses[t.shoulder])[3], tool[3])
    way = scale(inwards, 1.4 * uniform(t) / (sqrt(dot(inwards, inwards)) + 1e-9))
    way = add(way, scale(turn(frame(t.chain.poses[t.chain.tool_frame]), t.forwards), -2 * uniform(t)))
    way = add(way, (2 * uniform(t) - 1, 2 * uniform(t) - 1, 2 * uniform(t) - 1))
    x, y, z = scale(way, RETREAT * (0.2 + 0.8 * uniform(t)) / (sqrt(dot(way, way)) + 1e-9))
    solve_step(t.chain, (x, y, z, 0.0, 0.0, 0.0), 0.012)
    _take_step(t, q)


@pasted
def _set_upright(c: Any, t: Any, q: Array) -> None:
    """Turn the tool back to well within its tilt, wherever that takes it."""
    for _ in range(6):
        locate_tool(t.chain, q)
        x, y, z = turn(frame(t.chain.poses[c.upright_frame]), c.upright_axis)
        excess = acos(min(max(z, -1.0), 1.0)) - 0.4 * acos(c.least_upness)
        if excess < 0.002:
            break
        for joint in range(len(q)):
            for row in (0, 1, 2, 5):
                t.chain.jacobian[joint, row] = 0
        excess /= sqrt(x * x + y * y) + 1e-9
        solve_step(t.chain, (0.0, 0.0, 0.0, y * excess, -x * excess, 0.0), 0.01)
        _take_step(t, q)


@pasted
def _extend(c: Any, w: Any, t: Any, side: int, node: int, target: Array, retreats: bool) -> int:
    """Step from a node, towards `target` or else backwards. Return the new node, or -1 if the way is blocked."""
    here, there = t.nodes[side, node], t.scratch[1]
    if retreats:
        copy(here, there)
        _retreat(t, there)
    else:
        blend(here, target, STEP * (0.45 + 0.55 * uniform(t)) / max(distance(here, target), STEP), there)
    if c.least_upness > -1:
        _set_upright(c, t, there)
    return add_node(t, side, there, node) if t.sizes[side] < CAPACITY and prove_edge(c, w, here, there) else -1


@pasted
def _connect(c: Any, w: Any, t: Any, attempt: int) -> int:
    sample = t.scratch[0]
    for iteration in range(ITERATIONS * min(1 + attempt, 4)):
        side = int(t.sizes[1] <= 1.3 * t.sizes[0])  # the smaller tree is the one in the tighter spot
        # Samples near the ends give short paths, so the box around them widens only as the search drags on.
        wider = min(1.1 + iteration / 200, 3.2) * min(1 + attempt / 2, 4)
        for joint in range(len(sample)):
            low = max(t.bounds[0, joint] - wider, t.chain.lower[joint])
            sample[joint] = low + (min(t.bounds[1, joint] + wider, t.chain.upper[joint]) - low) * uniform(t)
        retreats = uniform(t) < 0.05 + 25 / (100 + iteration)
        node = t.sizes[side] - 1 if retreats and uniform(t) < 0.4 else nearest_node(t, side, sample)
        node = _extend(c, w, t, side, node, sample, retreats)
        if node < 0:
            continue
        new = t.nodes[side, node]
        other = nearest_node(t, 1 - side, new)
        while other >= 0:
            if is_open(c, w, new, t.nodes[1 - side, other]):
                return join(t, other if side else node, node if side else other)
            if c.least_upness <= -1:
                break
            gap = distance(new, t.nodes[1 - side, other])  # a long line seldom stays upright, so close in by steps
            other = _extend(c, w, t, 1 - side, other, new, False)
            if other >= 0 and distance(new, t.nodes[1 - side, other]) > gap - 0.1:
                break
    return 0


@inlined
def _plant(t: Any, ends: Array) -> bool:
    """Root the trees. Return whether the ends are within the limits, which NaN is not."""
    t.sizes[0] = t.sizes[1] = 0
    copy(ends[0], t.bounds[0])
    copy(ends[0], t.bounds[1])
    for end in range(len(ends)):
        add_node(t, min(end, 1), ends[end], -1)
        for joint in range(ends.shape[1]):
            position = ends[end, joint]
            if not (t.chain.lower[joint] <= position <= t.chain.upper[joint] and abs(position) < 1e6):
                return False
            t.bounds[0, joint], t.bounds[1, joint] = (
                min(t.bounds[0, joint], position),
                max(t.bounds[1, joint], position),
            )
    return True


@kernel
def search(c: Any, w: Any, t: Any, ends: Array, seed: int, attempt: int) -> int:
    """Search from `ends[0]` to any other of them. Leave the path in `t.path`, and return its length, 0 or BAD_ENDS."""
    if not _plant(t, ends):
        return BAD_ENDS
    t.random[0] = (seed ^ seed >> 17) * 0x2545F4914F6CDD1D + attempt * 0x1B03738712FAD5C9
    allow_slack(c.body, w, ends, 0, 0)
    spare = c.body.rounding / 2  # so that the path is sure to pass a later proof that cuts it up differently
    w.hasty, w.spare = False, spare
    if is_open(c, w, ends[1], ends[0]):
        return join(t, 0, 0)
    w.hasty, w.spare = attempt % 2 == 0, ROOMY
    if check_each(c, w, ends, 0):
        w.hasty, w.spare = False, spare
        if check_each(c, w, ends, 0) & 3:
            return BAD_ENDS
    w.spare = spare
    count = _connect(c, w, t, attempt)
    return shorten(c, w, t, count) if count else 0


@kernel
def search_each(c: Any, w: Any, t: Any, problems: Array, seed: int, paths: Array, counts: Array) -> None:
    """A first attempt at each of the problems (n, 2, joints). A path too long for its row of `paths` counts as none."""
    for i in range(len(problems)):
        count = search(c, w, t, problems[i], seed, 0)
        counts[i] = count if count <= paths.shape[1] else 0
        for row in range(counts[i]):
            copy(t.path[row], paths[i, row])
