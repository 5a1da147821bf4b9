"""The exact part of collision checking: the convex hulls, against what their spheres came near."""

from typing import Any

import numpy as np

from forehand.geometry.kernels import inlined, kernel, pasted
from forehand.geometry.lanes import WIDTH, choose, first_bit, highest, load, maximum, minimum
from forehand.geometry.pieces import CLOUD, CYLINDER
from forehand.geometry.separation import apart
from forehand.geometry.vectors import Frame, Vector, frame, place, scale, subtract, vector
from forehand.planning.body import SCENE
from forehand.planning.indexes import TRIANGLES
from forehand.planning.state import (
    block,
    chord,
    clear_of,
    load_frame,
    load_vector,
    store_frame,
    store_vector,
    watched_frame,
)
from forehand.robots.structure import MAX_FRAMES

TARGET, NOBODY = np.int64(0), np.int64(-1)  # as plain integers, each would have its callees compiled anew


@inlined
def _column(w: Any, column: int, at: int) -> Vector:
    f = w.frames[MAX_FRAMES, column]
    return np.float64(f[0, at]), np.float64(f[1, at]), np.float64(f[2, at])


@inlined
def _pose(w: Any, at: int) -> Frame:
    return _column(w, 0, at), _column(w, 1, at), _column(w, 2, at), _column(w, 3, at)


@kernel
def _too_close(c: Any, w: Any, doubt: Any, lanes: int, still: Any, hull: int, column: int) -> int:
    """The lanes in which a piece's sweep is not proved clear of a hull.

    With a `column` of `allowed` to blame, they are also noted as blocked or as undecided.
    """
    piece, hulls, close = c.body.geometry.pieces[doubt.piece], c.body.geometry.hulls, 0
    keep = c.body.rounding + w.spare + (c.margin if c.body.watches[doubt.watch].observer == SCENE else 0.0)
    while lanes & w.live & ~w.undecided:
        at = first_bit(lanes & w.live & ~w.undecided)
        lanes &= ~(1 << at)
        begin, end = _pose(w, at), _pose(w, at + w.swept)
        if apart(w, hulls, piece.hull, begin, end, still, hull, keep + doubt.pad):
            continue
        close |= 1 << at
        if column == NOBODY:
            continue
        if not w.hasty and (w.swept or doubt.pad > 0) and apart(w, hulls, piece.hull, end, end, still, hull, keep):
            w.undecided |= 1 << at
            w.culprit[0], w.culprit[1] = piece.link, column
        else:
            block(w, 1 << at, piece.link, column)
    return close


@inlined
def aim(w: Any, corners: Vector, rounding: float) -> Any:
    """Make `w.target` the hull of sixteen points."""
    store_vector(w.target.vertices, 0, corners)
    target = w.target.nodes[0]
    target.rounding, target.disc = rounding, 0
    return target


@inlined
def _aim_at_solid(w: Any, solid: Any) -> None:
    x, y = (np.float32(0), np.float32(0)) if solid.kind == CYLINDER else (solid.half[0], solid.half[1])
    corners = choose(0xAAAA, x, -x), choose(0xCCCC, y, -y), choose(0xF0F0, solid.half[2], -solid.half[2])
    target = aim(w, place(frame(solid.pose), corners), solid.rounding)
    if solid.kind == CYLINDER:
        target.disc = solid.half[0]
        target.axis[0], target.axis[1], target.axis[2] = frame(solid.pose)[2]


@inlined
def _near_box(box: Any, middle: Vector, half: Vector, radius: float) -> int:
    nearest = (
        minimum(maximum(middle[0], box[0, 0]), box[1, 0]),
        minimum(maximum(middle[1], box[0, 1]), box[1, 1]),
        minimum(maximum(middle[2], box[0, 2]), box[1, 2]),
    )
    return ~clear_of(subtract(middle, nearest), half, radius)


@inlined
def _blame(w: Any, leaf: Any, item: int) -> None:
    w.where[0], w.where[1], w.where[2] = leaf[0, item], leaf[1, item], leaf[2, item]


@pasted
def _against_leaf(c: Any, w: Any, doubt: Any, leaf: Any, lanes: int, items: int) -> None:
    """Try the hull of the whole leaf, and only then its points or triangles one by one."""
    is_cloud, column = c.obstacles.solids[doubt.solid].kind == CLOUD, len(c.allowed) + doubt.solid
    aim(w, load_vector(leaf, 0), highest(load(leaf, 3)))
    lanes = _too_close(c, w, doubt, lanes, w.target, TARGET, NOBODY)
    while lanes & w.live and items:
        item = first_bit(items)
        items &= items - 1
        first, second = (item, item) if is_cloud else (3 * item, 3 * item + 1)
        third = 2 * second - first
        aim(
            w,
            (
                _three(leaf[0], first, second, third),
                _three(leaf[1], first, second, third),
                _three(leaf[2], first, second, third),
            ),
            leaf[3, first],
        )
        if _too_close(c, w, doubt, lanes, w.target, TARGET, column):
            _blame(w, leaf, first)


@inlined
def _three(row: Any, first: int, second: int, third: int) -> Any:
    return choose(1, row[first], choose(2, row[second], row[third]))


@kernel
def _against_tree(c: Any, w: Any, doubt: Any, inner: bool) -> None:
    """Take a piece's spheres down a cloud's or mesh's tree: the inner ones to find a hit, or else the covering ones."""
    piece = c.body.geometry.pieces[doubt.piece]
    tree = c.obstacles.trees[doubt.solid]
    f = load_frame(w.frames, MAX_FRAMES)
    spheres, is_cloud = c.body.geometry.spheres[piece.first_sphere :], c.obstacles.solids[doubt.solid].kind == CLOUD
    grown = np.float32(c.margin - doubt.pad if inner else c.margin + doubt.pad + c.body.rounding + w.spare)
    size = 3 + inner
    for k in range(piece.spheres):
        middle, half = chord(w, place(f, vector(spheres[k])))
        store_vector(w.balls, 6 * k, middle)
        store_vector(w.balls, 6 * k + 3, scale(half, np.float32(not inner)))
    stack, depth = w.branches, 1
    stack[0, 0], stack[0, 1], stack[0, 2] = 1, doubt.lanes, (1 << piece.spheres) - 1
    while depth and w.live:
        depth -= 1
        node, open_lanes, left = stack[depth, 0], stack[depth, 1] & w.live & ~w.undecided, stack[depth, 2]
        box, lanes, reaching = c.obstacles.boxes[tree.first_node + node], 0, 0
        while left:
            k = first_bit(left)
            left &= left - 1
            radius = max(spheres[k, size] + grown, np.float32(0))
            near = open_lanes & _near_box(box, load_vector(w.balls, 6 * k), load_vector(w.balls, 6 * k + 3), radius)
            lanes, reaching = lanes | near, reaching | (near != 0) << k
        if not lanes or box[0, 0] > box[1, 0]:
            continue
        if node < tree.width:
            for child in range(2):
                stack[depth, 0], stack[depth, 1], stack[depth, 2] = 2 * node + child, lanes, reaching
                depth += 1
            continue
        leaf = c.obstacles.leaves[tree.first_leaf + node - tree.width]
        if not (inner or is_cloud):
            _against_leaf(c, w, doubt, leaf, lanes, (1 << TRIANGLES) - 1)
            continue
        items, open_lanes, lanes = 0, lanes, 0
        while reaching:
            k = first_bit(reaching)
            reaching &= reaching - 1
            middle, half = load_vector(w.balls, 6 * k), load_vector(w.balls, 6 * k + 3)
            for item in range(WIDTH):
                radius = max(spheres[k, size] + grown + leaf[3, item], np.float32(0))
                near = open_lanes & ~clear_of(
                    subtract(middle, (leaf[0, item], leaf[1, item], leaf[2, item])), half, radius
                )
                lanes, items = lanes | near, items | (near != 0) << item
        if lanes and inner:
            block(w, lanes, piece.link, len(c.allowed) + doubt.solid)
            _blame(w, leaf, first_bit(items))
        elif lanes:
            _against_leaf(c, w, doubt, leaf, lanes, items)


@kernel
def settle_doubts(c: Any, w: Any) -> None:
    for inner in (True, False):  # a certain hit in any cloud saves all the rest
        if not inner and w.glance:
            break
        placed = -1
        for i in range(w.doubt_count if not inner or len(c.obstacles.leaves) else 0):
            doubt = w.doubts[i]
            watch = c.body.watches[doubt.watch]
            is_tree = watch.observer == SCENE and c.obstacles.solids[doubt.solid].kind >= CLOUD
            if not doubt.lanes & w.live or (inner and not is_tree):
                continue
            if placed != doubt.watch:
                placed = doubt.watch
                store_frame(w.frames, MAX_FRAMES, watched_frame(c, w, watch))
            if is_tree:
                _against_tree(c, w, doubt, inner)
            elif watch.observer == SCENE:
                _aim_at_solid(w, c.obstacles.solids[doubt.solid])
                _too_close(c, w, doubt, doubt.lanes, w.target, TARGET, len(c.allowed) + doubt.solid)
            else:
                other = c.body.geometry.pieces[doubt.solid]
                _too_close(c, w, doubt, doubt.lanes, c.body.geometry.hulls, np.int64(other.hull), np.int64(other.link))
    w.doubt_count = 0
