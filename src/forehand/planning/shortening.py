"""Shortening a path. Every edge that it keeps has been proved free."""

from typing import Any

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import pasted
from forehand.planning.proof import is_open
from forehand.planning.trees import blend, copy, distance, uniform

TRIES = 30  # no more than trees.MOST_ADDED
LEAST_GAIN = 0.07  # radians that a change must save to be worth checking


@pasted
def _drop_waypoints(c: Any, w: Any, path: Array, count: int) -> int:
    kept = here = 0
    while here < count - 1:
        ahead = max(count - 1 - (here == 0), 1)  # the line from end to end is known to be blocked
        while ahead > here + 1 and not is_open(c, w, path[ahead], path[kept]):
            ahead -= 1
        kept, here = kept + 1, ahead
        copy(path[here], path[kept])
    return kept + 1


@pasted
def _straighten(c: Any, w: Any, t: Any, before: Array, corner: Array, after: Array) -> None:
    """Move a corner towards the line between its neighbours, mostly in one joint: few joints cause a detour."""
    moved, aim, first, second = t.scratch[0], t.scratch[1], distance(before, corner), distance(corner, after)
    blend(before, after, first / (first + second + 1e-12), aim)
    if uniform(t) < 0.25:
        blend(corner, aim, uniform(t), moved)
    else:
        joint, left = 0, distance(corner, aim) ** 2 * uniform(t)
        while joint < len(aim) - 1 and left > (aim[joint] - corner[joint]) ** 2:
            joint, left = joint + 1, left - (aim[joint] - corner[joint]) ** 2
        copy(corner, moved)
        moved[joint] += (aim[joint] - corner[joint]) * min(1.6 * uniform(t), 1.0)
    gain = first + second - distance(before, moved) - distance(moved, after)
    if gain > LEAST_GAIN and is_open(c, w, after, moved) and is_open(c, w, moved, before):
        copy(moved, corner)


@pasted
def _cut_corner(c: Any, w: Any, t: Any, i: int, count: int) -> int:
    path, entry, leaving = t.path, t.scratch[0], t.scratch[1]
    blend(path[i], path[i - 1], uniform(t), entry)
    blend(path[i], path[i + 1], uniform(t), leaving)
    gain = distance(entry, path[i]) + distance(path[i], leaving) - distance(entry, leaving)
    if gain < LEAST_GAIN or not is_open(c, w, leaving, entry):
        return count
    for row in range(count, i + 1, -1):
        copy(path[row - 1], path[row])
    copy(entry, path[i])
    copy(leaving, path[i + 1])
    return count + 1


@pasted
def shorten(c: Any, w: Any, t: Any, count: int) -> int:
    """Shorten the first `count` rows of `t.path`, and return the new count."""
    count = _drop_waypoints(c, w, t.path, count)
    for _ in range(TRIES if count > 2 else 0):
        i = 1 + int(uniform(t) * (count - 2))
        if uniform(t) < 0.55:
            _straighten(c, w, t, t.path[i - 1], t.path[i], t.path[i + 1])
        else:
            count = _cut_corner(c, w, t, i, count)
    return count
