"""The proof that a path is free along its whole length, and not only at samples."""

from math import ceil, pi
from typing import Any

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import inlined, kernel, pasted
from forehand.geometry.lanes import ALL, WIDTH, absolute, first_bit, following, highest, load, lowest, ramp, store
from forehand.planning.body import CELLS
from forehand.planning.collision import check

STRETCHES = WIDTH - 1  # between the lanes of one batch
LONGEST = 0.25  # radians, summed over the joints, in one stretch
FINEST = 1e-5  # a stretch this short that is still undecided grazes something, and is not accepted


@inlined
def _position(body: Any, k: int, q: Array) -> float:
    return q[body.frames[k].joint] * body.frames[k].multiplier + body.frames[k].offset


@inlined
def _whole_turns(body: Any, k: int, position: float) -> float:
    """What to take off an angle before it loses precision."""
    return 0.0 if body.frames[k].slides else 2 * pi * np.rint((position - body.ranges[k, 0]) * (0.5 / pi))


@inlined
def _find_cells(body: Any, k: int, span: Any, low: float, high: float) -> None:
    middle, per_cell = body.ranges[k, 0], body.ranges[k, 1]
    first = (low - span.slack - middle) * per_cell + CELLS / 2
    last = (high + span.slack - middle) * per_cell + CELLS / 2
    within = first >= 0 and last < CELLS
    span.first_cell, span.end_cell = (int(first), int(last) + 1) if within else (0, CELLS)


@inlined
def _length(body: Any, a: Array, b: Array) -> float:
    total = 0.0
    for k in range(1, len(body.frames)):
        total += abs(_position(body, k, b) - _position(body, k, a))
    return total


@inlined
def _spread(body: Any, w: Any, a: Array, b: Array, start: float, share: float) -> None:
    """Lay the lanes evenly along part of the line from a to b."""
    for k in range(1, len(body.frames)):
        origin, span = _position(body, k, a), w.spans[k]
        whole = _position(body, k, b) - origin
        first, change = origin + whole * start, whole * share
        first -= _whole_turns(body, k, first + change / 2)
        store(w.positions, k, ramp() * (change / STRETCHES) + first)
        _find_cells(body, k, span, first + min(change, 0), first + max(change, 0))
        span.step = abs(change) / STRETCHES * w.swept
    w.live = ALL >> w.swept


@inlined
def _gather(body: Any, w: Any, configurations: Array, first: int, count: int) -> None:
    """Give each lane a configuration. The last one fills the lanes left over."""
    for k in range(1, len(body.frames)):
        turns, span = _whole_turns(body, k, _position(body, k, configurations[first])), w.spans[k]
        for lane in range(WIDTH):
            position = _position(body, k, configurations[first + min(lane, count - 1)])
            w.positions[k, lane] = position - (turns if w.swept else _whole_turns(body, k, position))
        lanes = load(w.positions, k)
        _find_cells(body, k, span, lowest(lanes), highest(lanes))
        span.step = highest(absolute(following(lanes) - lanes)) * w.swept
    w.live = (1 << count - w.swept) - 1


@inlined
def allow_slack(body: Any, w: Any, slack: Array, first: int, count: int) -> None:
    """Widen the checks that follow by the greatest of some rows of `slack` (n, joints), or by none."""
    for k in range(1, len(body.frames)):
        most = 0.0
        for row in range(first, min(first + count, len(slack))):
            most = max(most, slack[row, body.frames[k].joint])
        w.spans[k].slack = most * abs(body.frames[k].multiplier)


@pasted
def check_each(c: Any, w: Any, configurations: Array, first: int) -> int:
    """A bit for each of up to sixteen separate configurations that is not free."""
    w.swept, w.glance = False, False
    _gather(c.body, w, configurations, first, min(WIDTH, len(configurations) - first))
    check(c, w)
    return w.blocked | w.undecided


@kernel
def mark_free(c: Any, w: Any, configurations: Array, slack: Array, free: Array) -> None:
    """Set `free[i]` if all within the slack (0 or 1, joints) of a configuration is free."""
    allow_slack(c.body, w, slack, 0, 1)
    w.hasty, w.spare = False, 0.0
    for first in range(0, len(configurations), WIDTH):
        touching = check_each(c, w, configurations, first)
        for lane in range(min(WIDTH, len(configurations) - first)):
            free[first + lane] = not touching >> lane & 1


@kernel
def prove_edge(c: Any, w: Any, a: Array, b: Array) -> bool:
    """Whether the straight joint move from a to b is free. Stretches that are undecided are split and tried again."""
    length, stack = _length(c.body, a, b), w.stretches
    batches = max(ceil(length / (LONGEST * STRETCHES)), 1)
    w.swept, w.glance = True, False
    for batch in range(batches):
        stack[0, 0], stack[0, 1], size = batch / batches, 1 / batches, 1
        while size:
            size -= 1
            start, stretch = stack[size, 0], stack[size, 1] / STRETCHES
            _spread(c.body, w, a, b, start, stack[size, 1])
            check(c, w)
            undecided = w.undecided
            if w.blocked or (undecided and (stretch * length < FINEST or size + WIDTH > len(stack))):
                return False
            while undecided:
                first = first_bit(undecided)
                run = min(first_bit(~(undecided >> first)), 3)
                stack[size, 0], stack[size, 1] = start + first * stretch, run * stretch
                undecided, size = undecided >> first + run << first + run, size + 1
    return True


@kernel
def is_open(c: Any, w: Any, a: Array, b: Array) -> bool:
    """As `prove_edge`, for a line that is likely to be blocked: it looks for a deep collision first."""
    w.swept, w.glance = False, True
    _spread(c.body, w, a, b, 1 / WIDTH, STRETCHES / WIDTH)
    check(c, w)
    return not w.blocked and prove_edge(c, w, a, b)


@kernel
def find_unproved(c: Any, w: Any, waypoints: Array, slack: Array, found: Array) -> int:
    """List the segments of a path that are not proved free, until `found` is full, and return how many.

    `slack` has a row for each segment, or no rows.
    """
    first = total = 0
    w.hasty, w.spare = False, 0.0
    while first < len(waypoints) - 1:
        count = 0
        while count < min(STRETCHES, len(waypoints) - 1 - first):  # short segments share a batch
            if _length(c.body, waypoints[first + count], waypoints[first + count + 1]) > LONGEST / 2:
                break
            count += 1
        doubtful = (1 << max(count, 1)) - 1
        if count > 1:
            w.swept, w.glance = True, False
            allow_slack(c.body, w, slack, first, count)
            _gather(c.body, w, waypoints, first, count + 1)
            check(c, w)
            doubtful = doubtful if w.blocked else w.undecided
        while doubtful:
            segment = first + first_bit(doubtful)
            doubtful &= doubtful - 1
            allow_slack(c.body, w, slack, segment, 1)
            if not prove_edge(c, w, waypoints[segment], waypoints[segment + 1]):
                found[total] = segment
                total += 1
                if total == len(found):
                    return total
        first += max(count, 1)
    return total
