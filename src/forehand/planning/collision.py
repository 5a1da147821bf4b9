"""Kinematics and the quick part of collision checking, for sixteen configurations at once.

Spheres settle most lanes, as free or as certainly colliding. What they leave in doubt goes to the convex hulls.
"""

from typing import Any

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import inlined, kernel, pasted
from forehand.geometry.lanes import (
    ALL,
    WIDTH,
    absolute,
    choose,
    cos,
    first_bit,
    following,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    sin,
    splat,
    sqrt,
    store,
)
from forehand.geometry.pieces import CLOUD, CYLINDER
from forehand.geometry.vectors import (
    Frame,
    Vector,
    add,
    compose,
    dot,
    frame,
    place,
    place_back,
    relative,
    scale,
    slid,
    spun,
    subtract,
    turn,
    vector,
)
from forehand.planning.body import SCENE
from forehand.planning.doubts import settle_doubts
from forehand.planning.indexes import BLOCK_ROWS
from forehand.planning.state import (
    TILT,
    block,
    chord,
    clear_of,
    load_frame,
    load_vector,
    store_frame,
    store_vector,
    watched_frame,
)

HASTE = 0.3  # how far from a sphere's inner radius to its outer one a hasty check takes a piece to reach


@inlined
def _place_frames(body: Any, w: Any) -> None:
    frames, origins, lanes = body.frames, body.origins, w.frames
    for k in range(1, len(frames)):
        position, f = load(w.positions, k), compose(load_frame(lanes, frames[k].parent), frame(origins[k]))
        store_frame(lanes, k, slid(f, position) if frames[k].slides else spun(f, sin(position), cos(position)))


@inlined
def _pad(steps: Array, watch: Any, spans: Array) -> Any:
    """How far a point of the watched group can be from its chord between two lanes.

    That is an eighth of a bound on its second derivative, plus what the joints' slack can move it.
    """
    turned = bend = stray = np.float32(0)
    for i in range(watch.first_step, watch.first_step + watch.steps):
        span, lever = spans[steps[i].frame], steps[i].lever
        angle = span.step * steps[i].turns
        bend += span.step * lever * (turned + turned + angle)
        stray += span.slack * lever
        turned += angle
    return bend * np.float32(0.125) + stray


@inlined
def _known_free(table: Any, spans: Array) -> bool:
    x, y, z, sums = spans[table.frames[0]], spans[table.frames[1]], spans[table.frames[2]], table.sums
    a, b, c, d, e, f = x.first_cell, x.end_cell, y.first_cell, y.end_cell, z.first_cell, z.end_cell
    inside = sums[b, d, f] + sums[b, c, e] + sums[a, d, e] + sums[a, c, f]
    return inside == sums[a, d, f] + sums[b, c, f] + sums[b, d, e] + sums[a, c, e]


@inlined
def _away(solid: Any, p: Vector) -> Vector:
    """From a solid's nearest point to `p`, in the solid's frame and before its rounding."""
    half = solid.half
    z = p[2] - minimum(maximum(p[2], -half[2]), half[2])
    if solid.kind == CYLINDER:
        across = sqrt(p[0] * p[0] + p[1] * p[1])
        share = maximum(across - half[0], 0) / maximum(across, 1e-12)
        return p[0] * share, p[1] * share, z
    return p[0] - minimum(maximum(p[0], -half[0]), half[0]), p[1] - minimum(maximum(p[1], -half[1]), half[1]), z


@inlined
def _near(w: Any, solid: Any, centre: Vector, radius: float) -> int:
    middle, half = chord(w, centre)
    return w.live & ~clear_of(_away(solid, middle), half, radius)


@pasted
def _against_solid(c: Any, w: Any, number: int, f: Frame, solid: Any, index: int, column: int, pad: float) -> None:
    """Test a group's pieces against one solid. `f` is the group's pose in the solid's frame."""
    watch, pieces, spheres = c.body.watches[number], c.body.geometry.pieces, c.body.geometry.spheres
    group, in_scene = c.body.groups[watch.group], watch.observer == SCENE
    keep = np.float32(c.margin if in_scene else 0) + solid.rounding
    wide = keep + pad + np.float32(c.body.rounding + w.spare)
    # Only a solid of the scene is all there. Any other just holds a piece, a cloud or a mesh.
    narrow = keep - pad if in_scene and solid.kind < CLOUD else np.float32(-np.inf)
    haste = np.float32(HASTE * w.hasty)
    for p in range(group.first_piece, group.first_piece + group.pieces):
        piece = pieces[p]
        near = _near(w, solid, place(f, vector(piece.bound)), piece.bound[3] + wide)
        if not near or c.allowed[piece.link, column]:
            continue
        free, hit = ALL, 0
        for k in range(piece.first_sphere, piece.first_sphere + piece.spheres):
            middle, half = chord(w, place(f, vector(spheres[k])))
            away, inner = _away(solid, middle), spheres[k, 4] + haste * (spheres[k, 3] - spheres[k, 4])
            inner = max(inner + narrow, np.float32(0))
            free &= clear_of(away, half, spheres[k, 3] + wide)
            hit |= dot(away, away) < inner * inner
        doubtful = near & ~free
        if hit & doubtful or (doubtful and w.doubt_count == len(w.doubts)):
            block(w, hit & doubtful or doubtful, piece.link, column)
            if not w.live:
                return
        if doubtful & w.live:
            doubt = w.doubts[w.doubt_count]
            doubt.watch, doubt.piece, doubt.solid, doubt.lanes, doubt.pad = number, p, index, doubtful, pad
            w.doubt_count += 1


@inlined
def _nearby(blocks: Array, row: int, middle: Vector, extent: Vector, radius: float) -> int:
    """Which of sixteen solids come within `radius` of an upright box."""
    axes = load_vector(blocks, row), load_vector(blocks, row + 3), load_vector(blocks, row + 6)
    p, half = place_back((*axes, load_vector(blocks, row + 9)), middle), load_vector(blocks, row + 12)
    beyond = (
        _beyond(p[0], half[0], axes[0], extent),
        _beyond(p[1], half[1], axes[1], extent),
        _beyond(p[2], half[2], axes[2], extent),
    )
    return ~(radius * radius < dot(beyond, beyond))


@inlined
def _beyond(coordinate: Any, half: Any, axis: Vector, extent: Vector) -> Any:
    return maximum(
        absolute(coordinate) - half - dot((absolute(axis[0]), absolute(axis[1]), absolute(axis[2])), extent), 0
    )


@inlined
def _keep_bound(w: Any, group: int, centre: Vector, radius: float) -> None:
    middle, half = chord(w, centre)
    store_vector(w.centres, 8 * group, middle)
    store_vector(w.centres, 8 * group + 3, half)
    store(w.centres, 8 * group + 6, splat(radius))


@inlined
def _bounds_apart(w: Any, a: int, b: int) -> bool:
    middle = subtract(load_vector(w.centres, 8 * a), load_vector(w.centres, 8 * b))
    half = subtract(load_vector(w.centres, 8 * a + 3), load_vector(w.centres, 8 * b + 3))
    return not w.live & ~clear_of(middle, half, load(w.centres, 8 * a + 6) + load(w.centres, 8 * b + 6))


@pasted
def _watch(c: Any, w: Any, number: int) -> None:
    body, watch = c.body, c.body.watches[number]
    if watch.observer == SCENE:
        solids = c.obstacles.solids
        blocks = c.obstacles.blocks
        first = 0
        count = len(c.obstacles.solids)
        first_block = 0
    else:
        observer = body.groups[np.uint32(watch.observer)]
        solids, blocks = body.geometry.solids, body.blocks
        first, count, first_block = observer.first_piece, observer.pieces, observer.first_block
    f, bound, pad = watched_frame(c, w, watch), body.groups[watch.group].bound, _pad(body.steps, watch, w.spans)
    centre, radius = place(f, vector(bound)), bound[3] + pad + np.float32(c.margin + body.rounding + w.spare)
    if watch.observer == SCENE:
        _keep_bound(w, watch.group, centre, radius)
    low = (lowest(centre[0]), lowest(centre[1]), lowest(centre[2]))
    high = (highest(centre[0]), highest(centre[1]), highest(centre[2]))
    middle, extent = scale(add(high, low), np.float32(0.5)), scale(subtract(high, low), np.float32(0.5))
    for done in range(0, count, WIDTH):
        candidates = _nearby(blocks, (first_block + done // WIDTH) * BLOCK_ROWS, middle, extent, radius)
        candidates &= (1 << min(count - done, WIDTH)) - 1
        while candidates and w.live:
            index = first + done + first_bit(candidates)
            candidates &= candidates - 1
            solid = solids[index]
            if _near(w, solid, place_back(frame(solid.pose), centre), radius + solid.rounding):
                column = len(c.allowed) + index if watch.observer == SCENE else body.geometry.pieces[index].link
                _against_solid(c, w, number, relative(frame(solid.pose), f), solid, index, column, pad)


@inlined
def _tilt_pad(frames: Array, k: int, spans: Array) -> float:
    """As `_pad`, for the tip of a unit vector in frame k."""
    turned = stray = 0.0
    while k:
        if not frames[k].slides:
            turned, stray = turned + spans[k].step, stray + spans[k].slack
        k = frames[k].parent
    return turned * turned / 8 + stray


@inlined
def _check_tilt(c: Any, w: Any) -> None:
    upness = turn(load_frame(w.frames, c.upright_frame), c.upright_axis)[2]
    least = choose(ALL * w.swept, minimum(upness, following(upness)), upness)
    w.undecided = w.live & (
        least < c.least_upness + _tilt_pad(c.body.frames, c.upright_frame, w.spans) + w.spare + 1e-6
    )
    if w.undecided:
        w.culprit[0] = TILT
    tilted = w.live & (upness < c.least_upness)
    if tilted:
        block(w, tilted, TILT, TILT)


@kernel
def check(c: Any, w: Any) -> None:
    """Sort the live lanes of `w.positions` into `w.blocked`, `w.undecided` and the rest, which are free."""
    w.blocked = w.undecided = w.doubt_count = 0
    _place_frames(c.body, w)
    if c.least_upness > -1:
        _check_tilt(c, w)
    for group in range(len(c.body.groups)):
        if not c.body.groups[group].frame:
            bound = c.body.groups[group].bound
            _keep_bound(w, group, (splat(bound[0]), splat(bound[1]), splat(bound[2])), bound[3])
    for number in range(len(c.body.watches)):
        watch = c.body.watches[number]
        if watch.observer != SCENE:
            if w.doubt_count:
                settle_doubts(c, w)
            if w.glance:
                break
            if watch.table >= 0 and _known_free(c.body.tables[np.uint32(watch.table)], w.spans):
                continue
            if _bounds_apart(w, np.uint32(watch.observer), watch.group):
                continue
        _watch(c, w, number)
        if not w.live:
            return
    if w.doubt_count:
        settle_doubts(c, w)
