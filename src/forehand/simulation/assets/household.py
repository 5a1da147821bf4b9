"""Cups, bowls, plates, bottles, apples, teabags and shelves."""

import numpy as np
from numpy.random import Generator

from forehand.geometry.poses import pose
from forehand.geometry.shapes import Box
from forehand.simulation.assets.asset import Asset
from forehand.simulation.assets.solids import filled, outline, rings, side_handle, vessel


def cup(rng: Generator) -> Asset:
    u = rng.uniform
    body = str(rng.choice(["straight", "tapered", "rounded", "barrel"], p=[0.35, 0.33, 0.22, 0.1]))
    section = str(rng.choice(["round", "square", "octagonal"], p=[0.82, 0.1, 0.08]))
    radius, height, thickness = u(0.034, 0.05), u(0.06, 0.145), u(0.003, 0.006)
    foot = u(0.66, 0.88)
    radii = {"straight": (1, 1), "tapered": (foot, 1), "rounded": (foot - 0.1, 0.92, 1), "barrel": (0.85, 1.1, 1)}[body]
    levels = [u(0.005, 0.012), *[height * u(0.35, 0.5)] * (len(radii) - 2), height]
    profile = np.column_stack([np.array(radii) * radius, levels])
    parts, keypoints = vessel(outline(section), profile, thickness)
    handle = str(rng.choice(["loop", "bracket", "no handle"], p=[0.55, 0.15, 0.3]))
    if handle != "no handle":
        span = height * np.array([u(0.18, 0.35), u(0.78, 0.9)])
        parts += side_handle(
            rng, handle, profile + np.array([thickness + 0.001, 0]), span, u(0.017, 0.032), u(0.004, 0.008)
        )
    return Asset("cup", tuple(parts), u(0.2, 0.42), (body, section, handle), keypoints)


def bowl(rng: Generator) -> Asset:
    u = rng.uniform
    body = str(rng.choice(["rounded", "conical", "straight", "skirted", "lipped"], p=[0.45, 0.17, 0.14, 0.12, 0.12]))
    section = str(rng.choice(["round", "square", "oval", "hexagonal"], p=[0.72, 0.1, 0.1, 0.08]))
    radius = u(0.062, 0.13) / (0.85 if section in ("oval", "hexagonal") else 1)
    height, foot = np.clip(radius * u(0.42, 0.95), 0.038, 0.11), u(0.3, 0.55)
    radii, levels = {
        "rounded": ((foot, 0.72, 0.92, 1), (0, 0.25, 0.6, 1)),
        "conical": ((foot, 1), (0, 1)),
        "straight": ((u(0.8, 1), 1), (0, 1)),
        "skirted": ((0.7, 0.92, 1), (0, 0.4, 1)),
        "lipped": ((foot, 0.72, 0.84, 1), (0, 0.35, 0.92, 1)),
    }[body]
    floor = u(0.004, 0.011)
    profile = np.column_stack([np.array(radii) * radius, floor + np.array(levels) * (height - floor)])
    parts, keypoints = vessel(outline(section), profile, u(0.004, 0.009), u(0.01, 0.03) * (body == "skirted"))
    return Asset("bowl", tuple(parts), radius * u(3, 6), (body, section), keypoints)


def plate(rng: Generator) -> Asset:
    u = rng.uniform
    section = str(rng.choice(["round", "square", "oval", "octagonal"], p=[0.6, 0.15, 0.15, 0.1]))
    radius, height, well = u(0.08, 0.14), u(0.014, 0.03), u(0.5, 0.7)
    body = str(rng.choice(["coupe", "rimmed"]))
    middle = [(radius * (well + 0.1), height * 0.8)] if body == "rimmed" else []
    parts, keypoints = vessel(outline(section), np.array([(radius * well, 0.005), *middle, (radius, height)]), 0.01)
    return Asset("plate", tuple(parts), radius * u(3, 5), (body, section), keypoints)


def bottle(rng: Generator) -> Asset:
    u = rng.uniform
    body = str(rng.choice(["long neck", "shouldered", "squat", "waisted"], p=[0.35, 0.35, 0.18, 0.12]))
    section = str(rng.choice(["round", "square", "oval"], p=[0.7, 0.15, 0.15]))
    radius, height = u(0.026, 0.038), u(0.09, 0.15) if body == "squat" else u(0.18, 0.31)
    neck = u(0.011, 0.015) * (1.5 if body == "squat" else 1)
    shoulder, throat = (u(0.5, 0.6), u(0.72, 0.82)) if body == "long neck" else (u(0.65, 0.8), u(0.84, 0.9))
    waist = radius * (u(0.75, 0.88) if body == "waisted" else 1)
    radii = [radius, waist, radius, neck * 1.15, neck]
    levels = np.array([0, shoulder / 2, shoulder, throat, 1]) * height
    parts = filled(rings(outline(section), radii, levels))
    parts += filled(rings(outline("round"), [neck * 1.2] * 2, [height - u(0.006, 0.014), height + 0.001]))
    keypoints = {"mouth": rings(outline("round"), [neck], [height])[0]}
    return Asset(
        "bottle", tuple(parts), u(500, 900) * np.pi * radius**2 * height * shoulder, (body, section), keypoints
    )


def apple(rng: Generator) -> Asset:
    u = rng.uniform
    body = str(rng.choice(["round", "squat", "conical", "lopsided"], p=[0.35, 0.25, 0.25, 0.15]))
    radius = u(0.028, 0.038)
    height = 2 * radius * {"squat": u(0.76, 0.86), "conical": u(0.95, 1.08)}.get(body, u(0.86, 0.98))
    angles = np.linspace(-1.1, 1.15, 9)
    radii = np.cos(angles) * (1 + np.sin(angles) * (u(0.15, 0.28) if body == "conical" else u(0, 0.1)))
    levels = (np.sin(angles) - np.sin(angles[0])) / np.ptp(np.sin(angles)) * height
    lobes = 1 + u(0, 0.025) * np.cos(5 * np.arange(20) * np.pi / 10)[:, None]
    flesh = rings(outline("round", 20) * lobes * (1, u(0.92, 1)), radii / radii.max() * radius, levels).reshape(-1, 3)
    if body == "lopsided":
        flesh[:, 2] *= 1 + flesh[:, 0] / radius * u(0.06, 0.14)
    stem = rings(outline("hexagonal"), [0.0015, 0.002], [height - 0.005, height + u(0.003, 0.012)])
    return Asset("apple", (flesh, *filled(stem)), 820 * 2 / 3 * np.pi * radius**2 * height, (body,))


def teabag(rng: Generator) -> Asset:
    u = rng.uniform
    body = str(rng.choice(["pillow", "wedge", "round", "square"], p=[0.4, 0.3, 0.15, 0.15]))
    half = {"round": np.full(2, u(0.025, 0.031)), "square": np.full(2, u(0.019, 0.024))}.get(
        body, np.array([u(0.023, 0.029), u(0.017, 0.021)])
    )
    thickness, shape = u(0.009, 0.018), outline("round" if body == "round" else "square") * half
    bag = rings(shape, [0.94, 1, 1, 0.65], np.array([0, 0.15, 0.65, 1]) * thickness).reshape(-1, 3)
    if body == "wedge":  # the tea has settled at one end
        bag[:, 2] *= 1 - bag[:, 0] / half[0] * u(0.15, 0.4)
    return Asset("teabag", (bag,), u(0.002, 0.004), (body,))


def shelf(rng: Generator) -> Asset:
    """Open towards +x."""
    u = rng.uniform
    body = str(rng.choice(["bookcase", "open back", "posts", "divided"], p=[0.35, 0.25, 0.25, 0.15]))
    depth, width, board = u(0.18, 0.32), u(0.35, 0.7), u(0.012, 0.022)
    levels = np.cumsum([u(board, 0.06), *u(0.2, 0.34, rng.integers(1, 4))])
    height, side = levels[-1], (width - board) / 2
    boxes: list[tuple[tuple[float, ...], tuple[float, ...]]] = [
        ((depth, width, board), (0, 0, level - board / 2)) for level in levels
    ]
    if body == "posts":
        ends = ((board - depth) / 2, (depth - board) / 2)
        boxes += [((board, board, height), (x, y, height / 2)) for x in ends for y in (-side, side)]
    else:
        uprights = (-side, side, *[u(-0.3, 0.3) * side] * (body == "divided"))
        boxes += [((depth, board, height), (0, y, height / 2)) for y in uprights]
    if body in ("bookcase", "divided"):
        boxes.append(((0.006, width, height), (0.003 - depth / 2, 0, height / 2)))
    parts = tuple(Box(size, pose(centre)).vertices() for size, centre in boxes)
    return Asset("shelf", parts, 550 * float(np.prod([size for size, _ in boxes], axis=1).sum()), (body,))
