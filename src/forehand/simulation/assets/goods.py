"""Small things from a desk, a bathroom or a kitchen drawer."""

import numpy as np
from numpy.random import Generator

from forehand.geometry.arrays import Array
from forehand.simulation.assets.asset import Asset, solid_asset
from forehand.simulation.assets.solids import block, centred, filled, outline, pick, rectangle, rings, tube, turned


def _slab(length: float, width: float, height: float, edge: str) -> Array:
    """A flat thing with `square` corners, `rounded` ones, or a `domed` top."""
    section = rectangle(length, width, 0.0 if edge == "square" else 0.2 * min(length, width))
    if edge == "domed":
        return turned(section, [0.95, 1, 0.9, 0.6], np.array([0, 0.25, 0.7, 1]) * height)
    return turned(section, [1, 1], [0, height])


def atomizer(rng: Generator) -> Asset:
    u, head, section = rng.uniform, pick(rng, "trigger", "pump", "cap"), pick(rng, "round", "oval", "square", "round")
    radius, height = u(0.022, 0.037), u(0.09, 0.17)
    parts = [turned(outline(section), np.array([1, 1, 0.4]) * radius, np.array([0, u(0.6, 0.85), 1]) * height)]
    top = height + u(0.025, 0.045)
    parts.append(turned(outline("octagonal"), [0.012, 0.012 if head == "cap" else 0.008], [height - 0.002, top]))
    if head != "cap":
        nose, thick = (u(0.035, 0.055), 0.011) if head == "trigger" else (u(0.02, 0.035), 0.006)
        parts += tube([(-0.4 * nose, top), (nose, top)], [thick, 0.7 * thick], thick)
    if head == "trigger":
        parts += tube([(0.018, top), (0.034, top - 0.04)], 0.003, 0.006)
    return solid_asset("atomizer", parts, u(450, 850), head, section)


def notebook(rng: Generator) -> Asset:
    u, binding = rng.uniform, pick(rng, "glued", "spiral", "rounded")
    length, height = u(0.11, 0.21), u(0.01, 0.022)
    width = length * u(0.62, 0.75)
    parts = [_slab(length, width, height, "rounded" if binding == "rounded" else "square")]
    if binding == "spiral":
        coil = tube([(-length / 2, 0.6 * height), (length / 2, 0.6 * height)], 0.6 * height, 0.6 * height)
        parts += [part + np.array([0, width / 2, 0]) for part in coil]
    return solid_asset("notebook", parts, 650, binding)


def book(rng: Generator) -> Asset:
    u, binding = rng.uniform, pick(rng, "paperback", "hardback", "square")
    length, height = u(0.17, 0.25), u(0.018, 0.045)
    width, lip = length * (1 if binding == "square" else u(0.6, 0.72)), 0.004 * (binding != "paperback")
    parts = [block(centred(length - 2 * lip), (lip - width / 2, width / 2), (0.003, height - 0.003))]
    parts += [block(centred(length), centred(width), levels) for levels in ((0, 0.003), (height - 0.003, height))]
    return solid_asset("book", parts, 650, binding)


def pen(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "ballpoint", "marker", "stubby")
    length, radius = u(0.09, 0.11) if body == "stubby" else u(0.125, 0.15), u(0.005, 0.0065)
    radius *= 1 if body == "ballpoint" else 1.5
    level, girth = radius * np.cos(np.pi / 8), [radius, radius, 0.3 * radius]
    line = [(-length / 2, level), (length / 2 - 0.018, level), (length / 2, level)]
    return solid_asset("pen", tube(line, girth, girth), 800, body)


def spoon(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "teaspoon", "tablespoon", "wooden")
    length = {"teaspoon": u(0.11, 0.14), "tablespoon": u(0.17, 0.21), "wooden": u(0.22, 0.28)}[body]
    head, thick = length * u(0.12, 0.16), 0.008 if body == "wooden" else 0.004
    scoop = turned(outline("oval", 12), [0.6 * head, head], [0, 0.009]) + np.array([length / 2 - head, 0, 0])
    handle = block((-length / 2, length / 2 - 1.5 * head), centred(u(0.008, 0.014)), (0, thick))
    return solid_asset("spoon", [scoop, handle], 700 if body == "wooden" else 3000, body)


def sponge(rng: Generator) -> Asset:
    u, edge = rng.uniform, pick(rng, "square", "rounded", "domed")
    return solid_asset("sponge", [_slab(u(0.08, 0.12), u(0.05, 0.07), u(0.022, 0.042), edge)], 90, edge)


def soap(rng: Generator) -> Asset:
    u, edge = rng.uniform, pick(rng, "domed", "rounded", "square")
    return solid_asset("soap", [_slab(u(0.065, 0.095), u(0.04, 0.06), u(0.02, 0.032), edge)], 950, edge)


def phone(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "plain", "camera bump", "cased")
    length, height = u(0.125, 0.16), u(0.008, 0.01) + 0.004 * (body == "cased")
    parts = [turned(rectangle(length, length * u(0.45, 0.48), 0.006), [1, 1], [0, height])]
    parts += [block((0.28 * length, 0.45 * length), (0, 0.026), (0.004, height + 0.003))] * (body == "camera bump")
    return solid_asset("phone", parts, 1800, body)


def remote(rng: Generator) -> Asset:
    u, edge = rng.uniform, pick(rng, "rounded", "domed", "square")
    length, height = u(0.13, 0.22), u(0.014, 0.024)
    dial = turned(outline("octagonal"), [0.013, 0.012], [height / 2, height + 0.002]) + np.array([0.15 * length, 0, 0])
    return solid_asset("remote", [_slab(length, u(0.036, 0.052), height, edge), dial], 750, edge)


def mouse(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "humped", "flat", "leaning")
    length, height = u(0.09, 0.125), u(0.02, 0.026) if body == "flat" else u(0.033, 0.043)
    shell = turned(
        outline("round") * (length / 2, u(0.027, 0.035)), [1, 1, 0.8, 0.4], np.array([0, 0.4, 0.8, 1]) * height
    )
    shell[:, 2] *= 1 - shell[:, 0] / length * u(0.2, 0.6) + 8 * shell[:, 1] * (body == "leaning")
    return solid_asset("mouse", [shell], 550, body)


def toy_block(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "cube", "brick", "cylinder", "roof")
    side = u(0.025, 0.055)
    if body == "cylinder":
        return solid_asset("block", [turned(outline("round"), [side / 2] * 2, [0, side * u(0.7, 1.5)])], 600, body)
    corners = block(centred(side * (1 if body == "cube" else u(1.5, 2))), centred(side), (0, side))
    corners[:, 0] *= np.where((corners[:, 2] > 0) & (body == "roof"), 0.1, 1)
    return solid_asset("block", [corners], 600, body)


def candle(rng: Generator) -> Asset:
    u, section = rng.uniform, pick(rng, "round", "round", "square", "hexagonal")
    radius, height = u(0.02, 0.037), u(0.04, 0.14)
    wick = filled(rings(outline("hexagonal"), [0.0012] * 2, [height - 0.002, height + 0.01]))
    return solid_asset("candle", [turned(outline(section), [radius] * 2, [0, height]), *wick], 880, section)


def coaster(rng: Generator) -> Asset:
    section, radius = pick(rng, "round", "square", "hexagonal"), rng.uniform(0.048, 0.062)
    return solid_asset("coaster", [turned(outline(section), [radius] * 2, [0, rng.uniform(0.005, 0.01)])], 500, section)


def cutting_board(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "square", "rounded", "paddle")
    length, height = u(0.25, 0.4), u(0.01, 0.028)
    parts = [_slab(length, length * u(0.6, 0.8), height, "rounded" if body == "paddle" else body)]
    parts += [block((-length / 2 - 0.09, -length / 2), centred(0.04), (0, height))] * (body == "paddle")
    return solid_asset("cutting board", parts, 650, body)
