"""Tables, and furniture and appliances with doors and drawers. Each opens towards +x."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from forehand.geometry.arrays import Array
from forehand.geometry.poses import X, Y, Z
from forehand.simulation.assets.asset import Asset, Link, volume
from forehand.simulation.assets.solids import Parts, block, centred, curve, outline, pick, tube, turned

Span = tuple[float, float]
GAP = 0.003  # around a moving part
DENSITY = 500


def pull(rng: Generator, style: str, at: Array, upright: bool, room: float) -> Parts:
    """A handle that stands out along +x from a point, and is no longer than `room`."""
    u = rng.uniform
    stout = u(1.2, 2.2) if style == "bar" and rng.random() < 0.3 else 1
    half, out, girth = min(u(0.04, 0.11) * stout, room / 2), u(0.03, 0.05) * stout, u(0.005, 0.009) * stout
    if style == "block":
        parts = [block(centred(2 * half * u(0.25, 1)), centred(u(0.01, 0.025)), (0, u(0.022, 0.04)))]
    elif style == "knob":
        radius = u(0.012, 0.019)
        parts = [
            turned(outline("octagonal"), *each)
            for each in (([0.006] * 2, [0, 0.7 * out]), ([radius, radius], [0.55 * out, out]))
        ]
    elif style == "bow":
        parts = tube(
            curve([(-half, 0), (-0.8 * half, 1.35 * out), (0.8 * half, 1.35 * out), (half, 0)], 6), girth, girth
        )
    else:
        inset = half * u(0.65, 1) if style == "bar" else half - girth
        parts = [block((x - girth, x + girth), centred(1.6 * girth), (0, out)) for x in (-inset, inset)]
        rail = block(centred(2 * half), centred(2 * girth), (out - girth, out + girth))
        parts += tube([(-half - girth, out), (half + girth, out)], girth, girth) if style == "bar" else [rail]
    return [part[:, [2, 1, 0] if upright else [2, 0, 1]] + at for part in parts]


def _handle_style(rng: Generator) -> str:
    return pick(rng, "bar", "bar", "square", "block", "knob", "bow")


def carcass(depth: float, width: float, z: Span, wall: float) -> Parts:
    """Five boards."""
    x, y, inside = centred(depth), centred(width), (z[0] + wall, z[1] - wall)
    boards = [block(x, y, (z[0], inside[0])), block(x, y, (inside[1], z[1]))]
    boards += [block(x, (side, side - np.sign(side) * wall), inside) for side in y]
    return [*boards, block((x[0], x[0] + wall), centred(width - 2 * wall), inside)]


def _feet(depth: float, width: float, height: float, side: float = 0.03) -> Parts:
    xs, ys = centred(depth - side), centred(width - side)
    return [block((x - side / 2, x + side / 2), (y - side / 2, y + side / 2), (0, height)) for x in xs for y in ys]


def _door(rng: Generator, front: float, y: Span, z: Span, hinge: str, handle: str, thick: float = 0.018) -> Link:
    """`hinge` is "left" or "right" as seen from the front, or "bottom"."""
    y, z, face = (y[0] + GAP, y[1] - GAP), (z[0] + GAP, z[1] - GAP), front + 0.001 + thick
    panel, margin = block((front + 0.001, face), y, z), rng.uniform(0.025, 0.07)
    if hinge == "bottom":
        grip = pull(rng, handle, np.array([face, np.mean(y), z[1] - margin]), False, y[1] - y[0] - 0.05)
        return Link("door", (panel, *grip), Y, np.pi / 2, np.array([front + 0.001, 0, z[0]]))
    pivot, edge, axis = (y[0], y[1] - margin, -Z) if hinge == "left" else (y[1], y[0] + margin, Z)
    level = z[0] + (z[1] - z[0]) * rng.uniform(0.35, 0.7)
    grip = pull(rng, handle, np.array([face, edge, level]), True, 1.7 * min(level - z[0], z[1] - level))
    return Link("door", (panel, *grip), axis, rng.uniform(1.55, 1.9), np.array([face, pivot, 0]))


def _drawer(rng: Generator, depth: float, y: Span, z: Span, wall: float, handle: str) -> Link:
    """Its front covers the spans, and its tray keeps `wall` within them."""
    x, across = (wall + GAP - depth / 2, depth / 2 + 0.001), (y[0] + wall + GAP, y[1] - wall - GAP)
    floor, top, face = z[0] + wall + GAP, z[1] - wall - 2 * GAP, x[1] + 0.016
    tray = [block(x, across, (floor, floor + 0.008)), block((x[0], x[0] + 0.008), across, (floor, top))]
    tray += [block(x, (side, side + way), (floor, top)) for side, way in zip(across, (0.008, -0.008), strict=True)]
    front = block((x[1], face), (y[0] + GAP / 2, y[1] - GAP / 2), (z[0] + GAP / 2, z[1] - GAP / 2))
    grip = pull(
        rng,
        handle,
        np.array([face, np.mean(y), z[0] + (z[1] - z[0]) * rng.uniform(0.5, 0.65)]),
        False,
        0.6 * (y[1] - y[0]),
    )
    return Link("drawer", (front, *tray, *grip), X, depth * rng.uniform(0.55, 0.8))


def _piece(category: str, parts: Parts, links: list[Link], *style: str) -> Asset:
    return Asset(category, tuple(parts), DENSITY * volume(parts), style, links=tuple(links))


def table_of(rng: Generator, depth: float, width: float, height: float, legs: str) -> Asset:
    thick, leg = rng.uniform(0.02, 0.045), rng.uniform(0.035, 0.06)
    parts, under = [block(centred(depth), centred(width), (height - thick, height))], (0, height - thick)
    if legs == "four legs":
        parts += _feet(depth - 0.04, width - 0.04, under[1], leg)
    elif legs == "panels":
        parts += [block(centred(depth), (y, y - np.sign(y) * thick), under) for y in centred(width)]
    else:
        parts += [
            block(centred(2 * leg), centred(2 * leg), under),
            block(centred(0.7 * depth), centred(0.6 * width), (0, 0.03)),
        ]
    return _piece("table", parts, [], legs)


def table(rng: Generator) -> Asset:
    u = rng.uniform
    return table_of(rng, u(0.4, 0.8), u(0.5, 1.2), u(0.35, 0.76), pick(rng, "four legs", "panels", "pedestal"))


def desk(rng: Generator) -> Asset:
    u, handle = rng.uniform, _handle_style(rng)
    depth, width, height = u(0.36, 0.55), u(0.45, 0.9), u(0.5, 0.76)
    z, spans = (height - u(0.12, 0.17), height), np.linspace(*centred(width), 2 + (width > 0.7))
    drawers = [_drawer(rng, depth, (a, b), z, 0.018, handle) for a, b in pairwise(spans)]
    return _piece("desk", carcass(depth, width, z, 0.018) + _feet(depth, width, z[0], 0.04), drawers, handle)


def drawer_unit(rng: Generator) -> Asset:
    u, handle, body = rng.uniform, _handle_style(rng), pick(rng, "overlaid", "overlaid", "framed", "paired")
    depth, width, wall, foot = u(0.2, 0.48), u(0.2, 0.55), u(0.01, 0.018), u(0.01, 0.08)
    rim, below = (u(0.015, 0.04), u(0.1, 0.25) * rng.integers(2)) if body == "framed" else (0.0, 0.0)
    levels = foot + rim + below + np.cumsum([0, *u(0.08, 0.22, rng.integers(1, 3 if below else 4))])
    columns = np.linspace(*centred(width * (1.5 if body == "paired" else 1)), 2 + (body == "paired"))
    drawers = [_drawer(rng, depth, y, z, wall, handle) for y in pairwise(columns) for z in pairwise(levels)]
    y, z = (columns[0] - rim, columns[-1] + rim), (foot, levels[-1] + rim)
    parts = carcass(depth, 2 * y[1], z, wall) + _feet(depth, 2 * y[1], foot)
    if rim:
        parts += _frame((depth / 2 - wall, depth / 2 + u(0, 0.017)), y, z, columns[[0, -1]], levels[[0, -1]])
    return _piece("drawer unit", parts, drawers, handle, body)


def _frame(x: Span, y: Span, z: Span, inner_y: Array, inner_z: Array) -> Parts:
    """A front with a hole in it."""
    sides = [block(x, span, z) for span in zip(y, inner_y, strict=True)]
    return sides + [block(x, tuple(inner_y), span) for span in zip(z, inner_z, strict=True)]


def cabinet(rng: Generator) -> Asset:
    u, handle, hinge = rng.uniform, _handle_style(rng), pick(rng, "left", "right")
    body = pick(rng, "single", "single", "double", "double", "framed", "framed", "panelled", "sliding")
    depth, width = u(0.22, 0.58), u(0.5, 0.9) if body in ("double", "sliding") else u(0.26, 0.52)
    foot, wall, thick = u(0.01, 0.08), u(0.012, 0.025), u(0.014, 0.03) * (1 + (rng.random() < 0.3))
    z, y, front = (foot, foot + u(0.24, 0.7)), centred(width), depth / 2
    links, fronts = [], []
    if body == "double":
        links = [_door(rng, front, (y[0], 0), z, "left", handle, thick)]
        links.append(_door(rng, front, (0, y[1]), z, "right", handle, thick))
    elif body == "sliding":  # past a fixed half, and away from its handle
        way = 1 if hinge == "right" else -1
        leaf = _door(rng, front, (min(-way * y[1], 0), max(-way * y[1], 0)), z, hinge, handle, thick)
        links = [Link("door", leaf.parts, way * Y, 0.49 * width)]
        fronts = [block((front - wall, front), (0, way * y[1]), z)]
    else:
        rim, panel = (0.0, 0.0) if body == "single" else (u(0.012, 0.035), u(0.06, 0.16) * (body == "panelled"))
        shift = panel / 2 * (1 if hinge == "right" else -1)
        hole = np.add(y, shift), np.add(z, (rim, -rim))
        width += 2 * rim + panel
        links = [_door(rng, front, tuple(hole[0]), tuple(hole[1]), hinge, handle, thick)]
        if rim:
            fronts = _frame((front - wall, front + thick * rng.integers(2)), centred(width), z, *hole)
    parts = carcass(depth, width, z, wall) + _feet(depth, width, foot) + fronts
    if z[1] - z[0] > 0.52:
        level = np.mean(z) + u(-0.03, 0.03)
        parts.append(block((wall - depth / 2, depth / 2 - 0.03), centred(width - 2 * wall), (level, level + wall)))
    return _piece("cabinet", parts, links, body, handle)


def microwave(rng: Generator) -> Asset:
    u, handle = rng.uniform, pick(rng, "bar", "square", "bow")
    depth, width, z = u(0.3, 0.42), u(0.44, 0.62), (0.015, u(0.26, 0.37))
    split, front = width / 2 - u(0.09, 0.14), depth / 2 + 0.03
    parts = [
        *carcass(depth, width, z, 0.025),
        *_feet(depth, width, z[0]),
        block((-depth / 2, front), (split, width / 2), z),
    ]
    button = block((front - 0.004, front + 0.007), (split + 0.02, width / 2 - 0.02), (0.04, u(0.06, 0.08)))
    door = _door(rng, depth / 2, (-width / 2, split), z, "left", handle, 0.029)
    return _piece("microwave", parts, [door, Link("button", (button,), -X, 0.005)], handle)


def _front_loader(rng: Generator, category: str, depth: float, width: float, height: float, rack: bool) -> Asset:
    """A box whose door drops down, under a panel with a button."""
    handle, z, front = pick(rng, "bar", "square", "bow"), (rng.uniform(0.09, 0.11), height - 0.06), depth / 2 + 0.026
    parts = [
        *carcass(depth, width, z, 0.022),
        *_feet(depth, width, z[0], 0.05),
        block((-depth / 2, front), centred(width), (z[1], height)),
    ]
    if rack:
        level = z[0] + 0.55 * (z[1] - z[0])
        parts.append(block((0.022 - depth / 2, depth / 2 - 0.03), centred(width - 0.044), (level, level + 0.008)))
    y = rng.uniform(-0.4, 0.3) * width
    button = block((front - 0.004, front + 0.007), (y, y + 0.025), (height - 0.042, height - 0.018))
    door = _door(rng, depth / 2, centred(width), z, "bottom", handle, 0.025)
    return _piece(category, parts, [door, Link("button", (button,), -X, 0.005)], handle)


def dishwasher(rng: Generator) -> Asset:
    height = rng.uniform(0.46, 0.85)
    return _front_loader(rng, "dishwasher", rng.uniform(0.45, 0.58), rng.uniform(0.45, 0.6), height, height > 0.7)


def oven(rng: Generator) -> Asset:
    u = rng.uniform
    return _front_loader(rng, "oven", u(0.32, 0.5), u(0.42, 0.6), u(0.36, 0.58), False)


def fridge(rng: Generator) -> Asset:
    u, handle, hinge = rng.uniform, pick(rng, "bar", "square", "bow"), pick(rng, "left", "right")
    depth, width, z = u(0.4, 0.55), u(0.42, 0.56), (0.03, u(0.5, 0.88))
    parts = carcass(depth, width, z, 0.04) + _feet(depth, width, z[0], 0.05)
    parts += [block((0.04 - depth / 2, depth / 2 - 0.06), centred(width - 0.08), (0.42, 0.43))] * int(z[1] > 0.7)
    return _piece("fridge", parts, [_door(rng, depth / 2, centred(width), z, hinge, handle, 0.05)], hinge, handle)


def safe(rng: Generator) -> Asset:
    u, handle, hinge = rng.uniform, pick(rng, "knob", "square", "bow"), pick(rng, "left", "right")
    depth, width, z = u(0.22, 0.36), u(0.28, 0.42), (0.0, u(0.22, 0.4))
    door = _door(rng, depth / 2, centred(width), (0.01, z[1]), hinge, handle, 0.03)
    return _piece("safe", carcass(depth, width, z, 0.028), [door], hinge, handle)


def room_door(rng: Generator) -> Asset:
    u, handle, hinge = rng.uniform, _handle_style(rng), pick(rng, "left", "right")
    width, height, post = u(0.62, 0.92), u(1.9, 2.1), u(0.05, 0.09)
    frame = [block(centred(0.12), (y, y + np.sign(y) * post), (0, height)) for y in centred(width)]
    frame += [block(centred(0.5), (y, y + np.sign(y) * post), (0, 0.004)) for y in centred(width)]  # with no wall, feet
    frame.append(block(centred(0.12), centred(width + 2 * post), (height, height + post)))
    return _piece(
        "room door", frame, [_door(rng, 0.02, centred(width), (0.005, height), hinge, handle, 0.04)], hinge, handle
    )
