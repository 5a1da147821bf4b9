"""Boxes, turned bodies, hollow walls and bent tubes, each as a list of convex parts."""

from collections.abc import Sequence
from itertools import pairwise, product
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forehand.geometry.arrays import Array, unit

Parts = list[Array]


def outline(section: str, sides: int = 16) -> Array:
    """A horizontal cross-section (n, 2) that reaches 1 along ±x."""
    sides = {"hexagonal": 6, "octagonal": 8}.get(section, sides)
    angles = np.arange(sides) * 2 * np.pi / sides
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    if section == "square":
        return circle / (circle**10).sum(axis=1, keepdims=True) ** 0.1
    return circle * (1, 0.78) if section == "oval" else circle


def rings(section: Array, radii: ArrayLike, heights: ArrayLike) -> Array:
    """The section scaled to each radius and raised to each height: (rings, n, 3)."""
    radii, heights = np.asarray(radii)[:, None, None], np.asarray(heights)[:, None, None]
    return np.concatenate([section * radii, np.broadcast_to(heights, (len(heights), len(section), 1))], axis=2)


def filled(stack: Array) -> Parts:
    """The solid through a stack of rings."""
    return [np.concatenate(pair) for pair in pairwise(stack)]


def wall(outer: Array, inner: Array) -> Parts:
    """The hollow wall between two stacks of rings."""
    sides = outer.shape[1]
    both = np.stack([outer, inner])
    return [
        both[:, level : level + 2, [side, (side + 1) % sides]].reshape(-1, 3)
        for level in range(len(outer) - 1)
        for side in range(sides)
    ]


def curve(controls: Sequence[Any], segments: int) -> Array:
    """Points on a Bézier curve."""
    points = np.asarray(controls, dtype=float)
    t, order = np.linspace(0, 1, segments + 1)[:, None], len(points) - 1
    return np.sum([comb(order, k) * t**k * (1 - t) ** (order - k) * point for k, point in enumerate(points)], axis=0)


def tube(line: ArrayLike, half_depth: ArrayLike, half_width: ArrayLike) -> Parts:
    """An eight-sided tube along a line (n, 2) of x and z. Its depth is in that plane, and its width along y."""
    points = np.asarray(line, dtype=float)
    steps = unit(np.diff(points, axis=0))
    tangents = unit(np.concatenate([steps[:1], steps[1:] + steps[:-1], steps[-1:]]))
    angles = (np.arange(8) + 0.5) * np.pi / 4
    depth = np.outer(np.broadcast_to(half_depth, len(points)), np.cos(angles))
    width = np.outer(np.broadcast_to(half_width, len(points)), np.sin(angles))
    return filled(
        np.stack([points[:, :1] - tangents[:, 1:] * depth, width, points[:, 1:] + tangents[:, :1] * depth], 2)
    )


def side_handle(rng: np.random.Generator, form: str, profile: Array, span: Array, gap: float, size: float) -> Parts:
    """A handle on the -x side of a body with the profile (n, 2) of radius and height, between two heights."""
    low, high = span
    x_low, x_high = -np.interp(span, profile[:, 1], profile[:, 0]) + 0.002
    between = -np.interp(np.linspace(low, high, 8), profile[:, 1], profile[:, 0])
    bulge = max(0.0, (np.linspace(x_low, x_high, 8) - between).max())
    depth, width = size * rng.uniform(0.55, 1), size * rng.uniform(0.8, 1.25)
    out, rise = gap + depth + bulge, (high - low) * rng.uniform(-0.05, 0.3)
    if form == "loop":
        lower = (x_low - out * rng.uniform(0.8, 1.3), low + (high - low) * rng.uniform(0, 0.4))
        line = curve([(x_high, high), (x_high - out * 1.6, high + rise), lower, (x_low, low)], 7)
    else:
        upper, lower = (x_high - out, high + rise / 3), (x_low - out * rng.uniform(0.8, 1.1), low + 0.01)
        shoulder = [(x_high, high), (x_high - out * 0.7, high + rise / 3 + 0.004), (upper[0], upper[1] - 0.012)]
        line = np.array([*shoulder, lower] + ([(x_low, low)] if form == "bracket" else []))
    return tube(line, depth, width)


def pick(rng: np.random.Generator, *styles: str) -> str:
    return styles[rng.integers(len(styles))]


def block(x: Sequence[float], y: Sequence[float], z: Sequence[float]) -> Array:
    """A box between two values on each axis."""
    return np.array(list(product(x, y, z)), float)


def centred(length: float) -> tuple[float, float]:
    return -length / 2, length / 2


def turned(section: Array, radii: ArrayLike, heights: ArrayLike) -> Array:
    """One convex part around a stack of rings."""
    return rings(section, radii, heights).reshape(-1, 3)


def rectangle(depth: float, width: float, corner: float = 0.0) -> Array:
    """A cross-section of full lengths along x and y, with its corners cut off by `corner`."""
    x, y = depth / 2, width / 2
    quarter = np.array([(x, y - corner), (x - corner, y)][: 1 + (corner > 0)])
    return np.concatenate([quarter, quarter[::-1] * (-1, 1), -quarter, quarter[::-1] * (1, -1)])


def vessel(section: Array, profile: Array, thickness: float, skirt: float = 0.0) -> tuple[Parts, dict[str, Array]]:
    """An open vessel whose inside has the profile (n, 2) of radius and height. A skirt widens it down to the table."""
    radii, levels = profile.T
    outside = radii + thickness if not skirt else radii[-1] + thickness + skirt * (1 - levels / levels[-1])
    inner, outer = rings(section, radii, levels), rings(section, outside, levels)
    base = filled(rings(section, [outside[0]] * 2, [0, levels[0]]))
    return base + wall(outer, inner), {"rim": inner[-1]}
