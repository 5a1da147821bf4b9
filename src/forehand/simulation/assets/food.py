"""Fruit and eggs, and what food and drink are sold in."""

import numpy as np
from numpy.random import Generator

from forehand.geometry.arrays import Array
from forehand.geometry.poses import X, rotation_about
from forehand.simulation.assets.asset import Asset, solid_asset, volume
from forehand.simulation.assets.solids import (
    block,
    centred,
    curve,
    filled,
    outline,
    pick,
    rectangle,
    rings,
    tube,
    turned,
)


def _globe(radius: float, height: float, taper: float = 0.0, cut: float = 1.15) -> Array:
    """Rounded, with a small flat at each pole. A positive taper narrows it towards the top."""
    angles = np.linspace(-cut, cut, 8)
    radii = np.cos(angles) * (1 - taper * np.sin(angles))
    return turned(outline("round", 14), radii / radii.max() * radius, (np.sin(angles) / np.sin(cut) + 1) * height / 2)


def _lying(upright: Array) -> Array:
    """On one of its flat sides, with its axis along x."""
    side = (upright - (0, 0, upright[:, 2].max() / 2))[:, [2, 1, 0]] @ rotation_about(X, np.pi / 14).T
    return side - (0, 0, side[:, 2].min())


def orange(rng: Generator) -> Asset:
    body, radius = pick(rng, "round", "mandarin", "oblong"), rng.uniform(0.028, 0.039)
    height = 2 * radius * {"round": 0.92, "mandarin": 0.72, "oblong": 1.05}[body] * rng.uniform(0.95, 1.05)
    return solid_asset("orange", [_globe(radius, height)], 900, body)


def tomato(rng: Generator) -> Asset:
    body, radius = pick(rng, "round", "beefsteak", "cherry"), rng.uniform(0.026, 0.037)
    radius *= 0.55 if body == "cherry" else 1
    height = radius * (rng.uniform(1.2, 1.45) if body == "beefsteak" else rng.uniform(1.6, 1.85))
    calyx = turned(outline("hexagonal"), [0.3 * radius, 0.002], [height - 0.001, height + 0.005])
    return solid_asset("tomato", [_globe(radius, height, -0.05), calyx], 950, body)


def pear(rng: Generator) -> Asset:
    body, radius = pick(rng, "bell", "long", "round"), rng.uniform(0.028, 0.037)
    height = radius * {"bell": 2.7, "long": 3.3, "round": 2.2}[body] * rng.uniform(0.93, 1.07)
    neck = turned(outline("round", 12), np.array([0.8, 0.42, 0.2]) * radius, [1.3 * radius, 0.92 * height, height])
    stem = turned(outline("hexagonal"), [0.0015, 0.002], [height - 0.003, height + rng.uniform(0.008, 0.02)])
    return solid_asset("pear", [_globe(radius, 1.75 * radius), neck, stem], 850, body)


def lemon(rng: Generator) -> Asset:
    body, radius = pick(rng, "pointed", "plump", "lime"), rng.uniform(0.023, 0.031)
    length = radius * {"pointed": 3.1, "plump": 2.6, "lime": 2.2}[body] * rng.uniform(0.95, 1.05)
    return solid_asset("lemon", [_lying(_globe(radius, length, cut=1.35))], 950, body)


def egg(rng: Generator) -> Asset:
    body, radius = pick(rng, "hen", "duck", "quail"), rng.uniform(0.02, 0.023)
    radius *= {"hen": 1, "duck": 1.12, "quail": 0.62}[body]
    shell = _globe(radius, radius * rng.uniform(2.5, 2.75), rng.uniform(0.05, 0.14), 1.35)
    return solid_asset("egg", [_lying(shell)], 1030, body)


def banana(rng: Generator) -> Asset:
    body, length, girth = pick(rng, "curved", "straight", "hooked"), rng.uniform(0.14, 0.21), rng.uniform(0.015, 0.02)
    bow = length * {"curved": 0.4, "straight": 0.15, "hooked": 0.6}[body]
    widths = girth * np.array([0.35, 0.9, 1, 1, 1, 0.85, 0.25])
    parts = tube(curve([(-length / 2, -bow / 4), (0, 0.75 * bow), (length / 2, -bow / 4)], 6), widths, widths)
    return solid_asset("banana", [part[:, [0, 2, 1]] + (0, 0, girth * np.cos(np.pi / 8)) for part in parts], 900, body)


def can(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "drink", "slim", "tin", "squat")
    radius, height = {
        "drink": (u(0.031, 0.034), u(0.11, 0.17)),
        "slim": (u(0.025, 0.029), u(0.13, 0.15)),
        "tin": (u(0.033, 0.039), u(0.09, 0.115)),
        "squat": (u(0.033, 0.039), u(0.035, 0.06)),
    }[body]
    ends = 0.84 if body in ("drink", "slim") else 1
    shell = turned(outline("round"), np.array([ends, 1, 1, ends]) * radius, [0, 0.008, height - 0.012, height])
    return Asset("can", (shell,), u(600, 1000) * volume([shell]), (body,), {"mouth": shell[-16:] * (0.8, 0.8, 1)})


def jar(rng: Generator) -> Asset:
    u, section = rng.uniform, pick(rng, "round", "round", "square", "hexagonal")
    radius, height, neck = u(0.024, 0.039), u(0.06, 0.14), u(0.7, 0.95)
    glass = turned(outline(section), np.array([0.92, 1, 1, neck]) * radius, np.array([0, 0.06, 0.75, 0.87]) * height)
    lid = turned(outline("round"), [neck * radius * 1.04] * 2, [0.86 * height, height])
    return solid_asset("jar", [glass, lid], u(600, 1100), section)


def carton(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "gable", "brick", "slant")
    depth, width, height = u(0.06, 0.095), u(0.055, 0.072), u(0.13, 0.21)
    roof = {"gable": u(0.025, 0.04), "brick": 0.002, "slant": u(0.012, 0.025)}[body]
    ridge = block([-depth / 2 * (body != "gable")], centred(width), [height + roof])
    cap = np.array([depth / 4, 0, height + roof * (0.5 if body == "gable" else 0.25)])
    parts = [np.concatenate([block(centred(depth), centred(width), (0, height)), ridge])]
    parts += [part + cap for part in filled(rings(outline("octagonal"), [0.013, 0.013], [-0.004, 0.016]))]
    return Asset(
        "carton", tuple(parts), u(400, 800) * volume(parts), (body,), {"spout": cap + np.array([0.013, 0, 0.016])}
    )


def cereal_box(rng: Generator) -> Asset:
    u, body = rng.uniform, pick(rng, "tall", "small", "rounded")
    height = u(0.11, 0.17) if body == "small" else u(0.2, 0.3)
    section = rectangle(height * u(0.55, 0.75), u(0.04, 0.07), 0.012 * (body == "rounded"))
    return solid_asset("cereal box", [turned(section, [1, 1], [0, height])], u(120, 250), body)


def ball(rng: Generator) -> Asset:
    body = pick(rng, "tennis", "golf", "squash")
    radius = {"tennis": 0.033, "golf": 0.0215, "squash": 0.02}[body] * rng.uniform(0.95, 1.1)
    return solid_asset("ball", [_globe(radius, 1.93 * radius, cut=1.3)], 400 if body == "tennis" else 900, body)
