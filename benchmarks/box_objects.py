"""Plain articulated objects made of axis-aligned boxes, in metres, standing on z = 0 and facing +x.

The objects are model-written, by an author who had not seen the training generators.
"""

from typing import NamedTuple

import numpy as np

_DRAWERS = {  # least and greatest depth, width, height of one row, wall thickness
    "small": ((0.18, 0.16, 0.06, 0.004), (0.34, 0.34, 0.11, 0.009)),
    "large": ((0.3, 0.32, 0.11, 0.012), (0.48, 0.6, 0.2, 0.02)),
}
_DOORS = {  # least and greatest depth, width, height, wall thickness, height of the feet
    "cupboard": ((0.2, 0.25, 0.3, 0.012, 0.01), (0.42, 0.5, 0.75, 0.02, 0.1)),
    "pair": ((0.25, 0.5, 0.4, 0.015, 0.03), (0.45, 0.8, 0.75, 0.02, 0.12)),
    "microwave": ((0.3, 0.43, 0.24, 0.02, 0.008), (0.42, 0.58, 0.33, 0.035, 0.015)),
    "fridge": ((0.38, 0.4, 0.46, 0.035, 0.01), (0.52, 0.54, 0.82, 0.05, 0.03)),
}


class BoxObject(NamedTuple):
    body: list  # boxes that stay still; a box is a (2, 3) array of its low and high corners
    link: list  # boxes of the moving part, shut
    axis: np.ndarray  # unit vector: a slide opens along it, a hinge by a right-handed turn about it
    travel: float  # metres or radians from shut to fully open
    hinge: np.ndarray | None  # a point on the hinge line, or None for a slide


def _box(x, y, z):
    return np.sort(np.array([x, y, z], dtype=float).T, axis=0)


def _shell(x, y, z, t, lid=True):
    """Back, sides, bottom and (optionally) top of a case that is open towards +x."""
    walls = [_box((x[0], x[0] + t), y, z), _box(x, (y[0], y[0] + t), z), _box(x, (y[1] - t, y[1]), z)]
    return walls + [_box(x, y, (z[0], z[0] + t))] + ([_box(x, y, (z[1] - t, z[1]))] if lid else [])


def _feet(x, y, height, side):
    return [_box((a, a + side), (b, b + side), (0, height)) for a in (x[0], x[1] - side) for b in (y[0], y[1] - side)]


def _handle(rng, x, y, z, length, upright):
    """A knob, a fin or a bar on two posts, centred at (y, z) on the face at x."""
    style, r, out = rng.choice(["knob", "fin", "bar", "bar"]), rng.uniform(0.004, 0.008), rng.uniform(0.025, 0.045)

    def part(near, far, along, half, across):
        dy, dz, hy, hz = (0, along, across, half) if upright else (along, 0, half, across)
        return _box((x + near, x + far), (y + dy - hy, y + dy + hy), (z + dz - hz, z + dz + hz))

    if style == "knob":
        return [part(0, 0.6 * out, 0, r, r), part(0.6 * out, out, 0, r + 0.008, r + 0.008)]
    if style == "fin":
        return [part(0, 0.7 * out, 0, length / 2, r / 2)]
    return [part(out - r, out + r, 0, length / 2, r)] + [part(0, out - r, s * 0.38 * length, r, r) for s in (-1, 1)]


def drawer(rng):
    """A desk organiser, a chest, a nightstand with an open shelf or a side table; one drawer moves."""
    kind = rng.choice(["organiser", "chest", "nightstand", "table"])
    small = kind == "organiser"
    d, w, pitch, t = rng.uniform(*_DRAWERS["small" if small else "large"])
    rows = {"organiser": rng.integers(1, 5), "chest": rng.integers(2, 5), "nightstand": 2, "table": 1}[kind]
    lift = 0 if small else rng.uniform(0.28, 0.48) if kind == "table" else rng.uniform(0.03, 0.12)
    x, y, top = (-d / 2, d / 2), (-w / 2, w / 2), lift + rows * pitch + t
    body = _shell(x, y, (lift, top), t) + [_box(x, y, lift + i * pitch + np.array([0, t])) for i in range(1, rows)]
    if not small:
        lip = rng.uniform(0, 0.025)
        body += [_box((x[0], x[1] + lip), (y[0] - lip, y[1] + lip), (top, top + t))]
        body += _feet(x, y, lift, rng.uniform(0.025, 0.045))
    face, edge = (x[1] + t, t / 2) if rng.random() < 0.5 else (x[1], -0.002)  # overlay or inset fronts
    inner, handle = w / 2 - t, _handle(rng, face, 0, 0, w * rng.uniform(0.25, 0.55), False)
    moving = 1 if kind == "nightstand" else rng.integers(rows)
    for i in range(1 if kind == "nightstand" else 0, rows):
        low, high = lift + i * pitch + t, lift + (i + 1) * pitch
        fronts = [_box((face - t, face), (-inner - edge, inner + edge), (low - edge + 0.001, high + edge - 0.001))]
        fronts += [b + np.array([0, 0, (low + high) / 2]) for b in handle]
        if i == moving:
            tray = (x[0] + t + 0.005, face - t), (0.003 - inner, inner - 0.003), (low + 0.002, high - 0.01)
            link = fronts + _shell(*tray, 0.6 * t, lid=False)
        else:
            body += fronts
    return BoxObject(body, link, np.array([1.0, 0, 0]), d * rng.uniform(0.6, 0.85), None)


def door(rng):
    """A cupboard, one leaf of a two-door cabinet, a microwave or a small fridge."""
    kind = rng.choice(["cupboard", "pair", "microwave", "fridge"])
    d, w, h, t, lift = rng.uniform(*_DOORS[kind])
    side = rng.choice([-1.0, 1.0])  # the sign of y at the hinge
    x, y, z, front = (-d / 2, d / 2), (-w / 2, w / 2), (lift, lift + h), (d / 2 + 0.002, d / 2 + 0.002 + t)
    body = _shell(x, y, z, t) + _feet(x, y, lift, 0.035)
    free = side * {"pair": 0.002, "microwave": -w * rng.uniform(0.22, 0.3)}.get(kind, -w / 2)
    link = [_box(front, (free, side * w / 2), z)]
    grip = lift + h * (0.5 if kind == "microwave" else rng.uniform(0.3, 0.75))
    link += _handle(rng, front[1], free + side * rng.uniform(0.025, 0.05), grip, h * rng.uniform(0.2, 0.45), True)
    if kind == "microwave":
        body += [_box((x[0], front[1]), (-side * w / 2, free - side * 0.003), z)]
    else:
        shelves = np.linspace(*z, rng.integers(3, 5))[1:-1]
        body += [_box((x[0], x[1] - 0.03), y, (s, s + 0.01)) for s in shelves]
    if kind == "pair":
        body += [_box(b[:, 0], -b[:, 1], b[:, 2]) for b in link]
    hinge = np.array([front[0], side * w / 2, lift])
    return BoxObject(body, link, np.array([0, 0, side]), np.radians(rng.uniform(90, 130)), hinge)


def laptop(rng):
    """A slim laptop, a thick one on feet, or one whose hinge sits ahead of a rear deck."""
    kind = rng.choice(["slim", "thick", "deck"])
    w = rng.uniform(0.27, 0.4)
    d, slim = w * rng.uniform(0.64, 0.76), kind == "slim"
    base, lid = rng.uniform((0.008, 0.004), (0.013, 0.006)) if slim else rng.uniform((0.015, 0.006), (0.028, 0.011))
    lift, rear = 0.001 if slim else rng.uniform(0.002, 0.006), rng.uniform(0.02, 0.04) if kind == "deck" else 0
    x, y, top = (-d / 2, d / 2), (-w / 2, w / 2), lift + base
    body = [_box((x[0] - rear, x[1]), y, (lift, top)), *_feet(0.9 * np.array(x), 0.9 * np.array(y), lift, 0.015)]
    body += [_box((-0.38 * d, 0.1 * d), (-0.43 * w, 0.43 * w), (top, top + 0.001))]  # keyboard
    z = top + (lid if rear else 0.0015)  # the deck needs room for the lid's back edge to swing down
    link = [_box(x, y, (top + 0.0015, top + 0.0015 + lid))]
    return BoxObject(body, link, np.array([0, -1.0, 0]), np.radians(rng.uniform(110, 140)), np.array([x[0], 0, z]))
