"""Smaller things with lids, keys, buttons and levers. Each faces +x."""

import numpy as np
from numpy.random import Generator

from forehand.geometry.poses import Y, Z
from forehand.simulation.assets.asset import Asset, Link
from forehand.simulation.assets.solids import block, centred, outline, pick, rectangle, turned, vessel


def laptop(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "slim", "thick", "wedge")
    width, base = u(0.24, 0.41), u(0.018, 0.032) if body == "thick" else u(0.009, 0.018)
    depth, screen = width * u(0.6, 0.78), u(0.005, 0.015 if body == "thick" else 0.01)
    deck = block(centred(depth), centred(width), (0, base))
    deck[:, 2] *= np.where((deck[:, 0] > 0) & (body == "wedge"), 0.5, 1)
    lid = block(centred(depth), centred(width), (base + 0.001, base + 0.001 + screen))
    link = Link("lid", (lid,), -Y, u(2.1, 2.4), np.array([-depth / 2, 0, base + 0.001]))
    return Asset("laptop", (deck,), width * u(3.5, 6), (body,), links=(link,))


def _keypad(rng: Generator, category: str, rows: int, columns: int, pitch: float, display: float) -> Asset:
    u, caps = rng.uniform, pick(rng, "low", "tall", "round")
    depth, width, deck = rows * pitch + 0.02 + display, columns * pitch + 0.02, u(0.008, 0.02)
    rise, travel = (u(0.008, 0.011), 0.004) if caps == "tall" else (u(0.004, 0.006), 0.003)
    section = outline("octagonal") * 0.43 * pitch if caps == "round" else rectangle(0.85 * pitch, 0.85 * pitch)
    cap = turned(section, [1, 0.8 if caps == "tall" else 1], [deck - 0.001, deck + rise])
    places = (np.indices((rows, columns)).reshape(2, -1).T - (np.array([rows, columns]) - 1) / 2) * pitch
    keys = tuple(Link("key", (cap + np.array([x + display / 2, y, 0]),), -Z, travel) for x, y in places)
    return Asset(
        category, (block(centred(depth), centred(width), (0, deck)),), 25 * depth * width / 2, (caps,), links=keys
    )


def keyboard(rng: Generator) -> Asset:
    return _keypad(rng, "keyboard", int(rng.integers(4, 6)), int(rng.integers(12, 16)), rng.uniform(0.018, 0.02), 0)


def calculator(rng: Generator) -> Asset:
    return _keypad(rng, "calculator", int(rng.integers(4, 6)), int(rng.integers(4, 6)), rng.uniform(0.017, 0.024), 0.04)


def push_button(rng: Generator) -> Asset:
    u, head = rng.uniform, pick(rng, "flush", "mushroom", "square")
    side, height = u(0.06, 0.1), u(0.035, 0.07)
    radius, rise = (u(0.018, 0.025), 0.025) if head == "mushroom" else (u(0.011, 0.016), 0.012)
    cap = turned(
        outline("square" if head == "square" else "round"),
        [radius, radius, 0.7 * radius],
        height + np.array([-0.001, 0.7 * rise, rise]),
    )
    housing = turned(rectangle(side, side * u(0.9, 1.4), 0.006), [1, 1], [0, height])
    return Asset("push button", (housing,), u(0.2, 0.4), (head,), links=(Link("button", (cap,), -Z, 0.007),))


def toaster(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "two slots", "one slot", "four slots")
    length, height = u(0.23, 0.33), u(0.16, 0.2)
    slots = {"one slot": 1, "two slots": 2, "four slots": 4}[body]
    edges = np.cumsum([0, *[0.035, 0.03] * slots, 0.035])
    edges, floor = edges - edges[-1] / 2, 0.3 * height
    parts = [block(centred(length), edges[[0, -1]], (0, floor))]
    parts += [block(centred(length - 0.08), edges[i : i + 2], (floor, height)) for i in range(0, len(edges), 2)]
    parts += [block((x, x - np.sign(x) * 0.04), edges[[0, -1]], (floor, height)) for x in centred(length)]
    lever = block((length / 2, length / 2 + 0.025), centred(u(0.025, 0.045)), (0.72 * height, 0.72 * height + 0.012))
    return Asset("toaster", tuple(parts), u(1.1, 2), (body,), links=(Link("lever", (lever,), -Z, 0.4 * height),))


def _lidded(rng: Generator, category: str, depth: float, width: float, height: float, corner: float, lid: str) -> Asset:
    section = rectangle(2, 2 * width / depth, corner)
    parts, rim = vessel(section, np.array([(depth / 2, 0.01), (depth / 2, height)]), 0.009)
    outer, top = depth / 2 + 0.009, height + rng.uniform(0.01, 0.02)
    cover = turned(section, [outer, outer, outer * 0.7], [height + 0.001, top, top + 0.03 * (lid == "domed") + 0.001])
    tab = block((outer, outer + 0.025), centred(0.05), (height + 0.002, height + 0.01))
    link = Link("lid", (cover, tab)[: 1 + (lid == "tabbed")], -Y, rng.uniform(1.65, 1.9), np.array([-outer, 0, height]))
    return Asset(category, tuple(parts), 20 * depth * width + height, (lid,), rim, (link,))


def lidded_bin(rng: Generator) -> Asset:
    depth, lid = rng.uniform(0.17, 0.28), pick(rng, "flat", "tabbed", "domed")
    return _lidded(rng, "lidded bin", depth, depth * rng.uniform(0.95, 1.2), rng.uniform(0.22, 0.42), 0.5, lid)


def chest(rng: Generator) -> Asset:
    depth, lid = rng.uniform(0.15, 0.28), pick(rng, "flat", "tabbed", "domed")
    return _lidded(rng, "chest", depth, depth * rng.uniform(1.2, 1.8), rng.uniform(0.08, 0.2), 0, lid)
