"""Open containers, from a pen holder to a waste bin."""

import numpy as np
from numpy.random import Generator

from forehand.geometry.arrays import Array
from forehand.simulation.assets.asset import Asset
from forehand.simulation.assets.solids import (
    Parts,
    block,
    centred,
    curve,
    outline,
    pick,
    rectangle,
    side_handle,
    tube,
    vessel,
)


def _tub(section: Array, radius: float, height: float, foot: float, wall: float) -> tuple[Parts, dict[str, Array]]:
    """Straight walls that rise from a floor `foot` times as wide as the rim."""
    return vessel(section, np.array([(radius * foot, max(wall, 0.005)), (radius, height)]), wall)


def _oblong(aspect: float, corners: str) -> Array:
    """A section that reaches 1 along ±x, and `aspect` along ±y."""
    return outline("round") * (1, aspect) if corners == "oval" else rectangle(2, 2 * aspect, 0.25 * (corners == "cut"))


def pan(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "frying", "saute", "square")
    radius, height = u(0.09, 0.14), u(0.055, 0.075) if body == "saute" else u(0.035, 0.05)
    section = outline("square" if body == "square" else "round")
    parts, rim = _tub(section, radius, height, 0.97 if body == "saute" else u(0.72, 0.85), 0.005)
    parts += tube([(-radius - 0.003, height - 0.012), (-radius - u(0.13, 0.19), height + u(0, 0.03))], 0.006, 0.012)
    return Asset("pan", tuple(parts), radius * u(6, 9), (body,), rim)


def saucepan(rng: Generator) -> Asset:
    u, handles = rng.uniform, pick(rng, "long handle", "two ears", "bail")
    radius = u(0.075, 0.125)
    height = radius * u(0.9, 1.4)
    parts, rim = _tub(outline("round"), radius, height, u(0.9, 1), 0.004)
    if handles == "long handle":
        parts += tube([(-radius - 0.002, height - 0.02), (-radius - u(0.12, 0.17), height)], 0.006, 0.011)
    else:
        rise = 0.035 * (handles == "bail")
        parts += [
            block(
                (side * (radius + 0.002), side * (radius + 0.035 - 0.7 * rise)),
                centred(0.07),
                (height - 0.022, height - 0.012 + rise),
            )
            for side in (-1, 1)
        ]
    return Asset("saucepan", tuple(parts), radius * u(7, 11), (handles,), rim)


def vase(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "cylinder", "bulb", "trumpet", "hourglass")
    radius, height = u(0.042, 0.07), u(0.14, 0.27)
    radii = {"cylinder": (1, 1, 1, 1), "bulb": (0.7, 1.25, 0.7, 0.8), "trumpet": (0.7, 0.7, 0.8, 1.1)}.get(
        body, (1, 0.8, 0.7, 1)
    )
    profile = np.column_stack([np.array(radii) * radius, [0.01, 0.35 * height, 0.75 * height, height]])
    parts, rim = vessel(outline("round", 12), profile, 0.005)
    return Asset("vase", tuple(parts), u(0.5, 1.1), (body,), rim)


def flower_pot(rng: Generator) -> Asset:
    u, section = rng.uniform, pick(rng, "round", "round", "square", "hexagonal")
    radius = u(0.05, 0.11)
    parts, rim = _tub(outline(section), radius, radius * u(1.4, 2), u(0.62, 0.85), u(0.005, 0.009))
    return Asset("flower pot", tuple(parts), radius * u(6, 10), (section,), rim)


def pen_holder(rng: Generator) -> Asset:
    u, section = rng.uniform, pick(rng, "round", "square", "hexagonal")
    parts, rim = _tub(outline(section), u(0.036, 0.05), u(0.085, 0.12), 1, 0.004)
    return Asset("pen holder", tuple(parts), u(0.12, 0.25), (section,), rim)


def watering_can(rng: Generator) -> Asset:
    u, spout = rng.uniform, pick(rng, "straight", "curved", "rose")
    radius, height = u(0.055, 0.08), u(0.11, 0.18)
    parts, _ = _tub(outline(pick(rng, "round", "oval"), 12), radius * u(0.75, 1), height, 1.15, 0.004)
    outside = np.array([(np.abs(parts[0][:, 0]).max(), 0), (parts[-1][:, 0].max(), height)])
    root, tip = np.array([outside[0, 0] - 0.008, 0.25 * height]), np.array([radius + u(0.1, 0.17), height * u(1, 1.2)])
    line = curve([root, (root + tip) / 2 + np.array([-0.02, 0.04]) * (spout == "curved"), tip], 4)
    girth = np.array([0.013, 0.011, 0.009, 0.007, 0.018 if spout == "rose" else 0.006])
    parts += tube(line, girth, girth) + side_handle(rng, "loop", outside, height * np.array([0.2, 0.9]), 0.04, 0.009)
    return Asset("watering can", tuple(parts), u(0.3, 0.8), (spout,), {"spout": np.array([tip[0], 0, tip[1]])})


def box(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "plain", "flaps", "tapered")
    half, aspect, height = u(0.1, 0.17), u(0.65, 1), u(0.06, 0.16)
    parts, rim = _tub(_oblong(aspect, "sharp"), half, height, 0.85 if body == "tapered" else 1, 0.006)
    if body == "flaps":
        for side in (-1, 1):
            flap = block(
                (side * (half + 0.003), side * (half + 0.06)), centred(2 * half * aspect), (height - 0.004, height)
            )
            parts.append(flap + np.outer(np.abs(flap[:, 0]) - half, (0, 0, u(-0.6, 0.6))))
    return Asset("box", tuple(parts), half * u(2, 4), (body,), rim)


def basket(rng: Generator) -> Asset:
    u, corners = rng.uniform, pick(rng, "oval", "cut", "sharp")
    half, height, handle = u(0.11, 0.19), u(0.06, 0.13), pick(rng, "arch", "no handle", "no handle")
    parts, rim = _tub(_oblong(u(0.65, 1), corners), half, height, u(0.7, 0.88), 0.008)
    if handle == "arch":
        angles = np.linspace(0, np.pi, 8)
        parts += tube(
            np.column_stack([(half + 0.004) * np.cos(angles), height - 0.005 + 1.2 * half * np.sin(angles)]),
            0.004,
            0.01,
        )
    return Asset("basket", tuple(parts), half * u(2, 3.5), (corners, handle), rim)


def tray(rng: Generator) -> Asset:
    u, corners = rng.uniform, pick(rng, "sharp", "cut", "oval")
    half = u(0.15, 0.23)
    parts, rim = _tub(_oblong(u(0.65, 0.8), corners), half, u(0.018, 0.04), u(0.92, 1), 0.007)
    return Asset("tray", tuple(parts), half * u(2.5, 4), (corners,), rim)


def open_bin(rng: Generator) -> Asset:
    u, corners = rng.uniform, pick(rng, "sharp", "oval", "cut")
    half = u(0.13, 0.26)
    parts, rim = _tub(_oblong(u(0.7, 1), corners), half, u(0.14, 0.32), u(0.75, 1), 0.007)
    return Asset("bin", tuple(parts), half * u(4, 7), (corners,), rim)
