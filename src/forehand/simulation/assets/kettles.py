"""Things to pour from: lidded kettles and teapots with a spout, and open pitchers with a lip."""

import numpy as np
from numpy.random import Generator

from forehand.geometry.arrays import Array
from forehand.simulation.assets.asset import Asset
from forehand.simulation.assets.solids import Parts, curve, filled, outline, rings, side_handle, tube, wall


def kettle(rng: Generator) -> Asset:
    spout = str(rng.choice(["straight", "curved", "goose-neck", "lip"], p=[0.34, 0.17, 0.14, 0.35]))
    section = str(rng.choice(["round", "square", "oval", "octagonal"], p=[0.64, 0.16, 0.12, 0.08]))
    parts, tip, body, handle = (_pitcher if spout == "lip" else _lidded)(rng, spout, section)
    size = np.ptp(np.concatenate(parts), axis=0)
    mass = float(np.clip(rng.uniform(50, 110) * size.prod(), 0.12, 1.0))
    return Asset("kettle", tuple(parts), mass, (spout, handle, body, section), {"spout": np.array([tip[0], 0, tip[1]])})


def _profile(rng: Generator, body: str, radius: float, height: float) -> Array:
    """Rows of radius and height, from the table up."""
    u = rng.uniform
    if body == "round":
        angles = np.linspace(-u(0.6, 1.1), u(0.75, 1.2), 7)
        radii, levels = np.cos(angles), (np.sin(angles) - np.sin(angles[0])) / np.ptp(np.sin(angles))
    elif body == "domed":
        angles = np.linspace(0, u(0.9, 1.25), 5)
        radii, levels = np.append(0.97, np.cos(angles)), np.append(0, 0.15 + 0.85 * np.sin(angles) / np.sin(angles[-1]))
    elif body == "necked":
        belly, neck = u(0.2, 0.45), max(u(0.2, 0.7), 0.02 / radius)
        levels = np.array([0, belly * 0.5, belly, belly + 0.15, belly + u(0.25, 0.35), 0.88, 1])
        radii = np.array([u(0.5, 0.8), 0.9, 1, 0.85 + 0.1 * neck, neck * 0.75 + 0.2, neck, neck * u(1, 1.35)])
    elif body == "footed":
        levels, neck = np.array([0, 0.06, 0.14, 0.45, 0.72, 0.86, 1]), u(0.6, 0.9)
        radii = np.array([0.9, 0.85, u(0.45, 0.7), 0.85, 1, neck, neck * u(1, 1.3)])
    else:
        middle, top = {"straight": (1, 1), "tapered": (0.8, 0.6), "flared": (1.12, 1.25), "waisted": (0.7, 0.95)}[body]
        radii, levels = np.array([1, middle * u(0.95, 1.05), top * u(0.85, 1.05)]), np.array([0, 0.55, 1])
    return np.column_stack([radii / radii.max() * radius, levels * height])


def _grip(rng: Generator, profile: Array) -> Parts:
    height = profile[-1, 1]
    high = height * rng.uniform(0.78, 0.95)
    span = np.array([max(high - rng.uniform(0.08, 0.18), height * rng.uniform(0.15, 0.35)), high])
    size = np.clip(height * rng.uniform(0.035, 0.075), 0.004, 0.014)
    form = str(rng.choice(["loop", "bracket", "open"], p=[0.55, 0.3, 0.15]))
    return side_handle(rng, form, profile, span, rng.uniform(0.025, 0.045), size)


def _pitcher(rng: Generator, spout: str, section: str) -> tuple[Parts, Array, str, str]:
    bodies = ["straight", "tapered", "flared", "necked", "footed", "round", "waisted"]
    body = str(rng.choice(bodies, p=[0.14, 0.14, 0.1, 0.32, 0.14, 0.08, 0.08]))
    height = rng.uniform(0.12, 0.36) if body == "necked" else rng.uniform(0.085, 0.18 if body == "round" else 0.27)
    slenderness = {"necked": (0.24, 0.45), "round": (0.45, 0.6), "footed": (0.24, 0.36)}.get(body, (0.22, 0.42))
    profile = _profile(rng, body, max(height * rng.uniform(*slenderness), 0.032), height)
    shape = outline(section, 12 if section != "square" else 16)
    # Only the part that a camera can see into is hollow.
    floor = max(height - 3 * profile[-1, 0], 0.008)
    lip_depth = min(rng.uniform(0.015, 0.05), 0.25 * height)
    cuts = [floor, height - lip_depth]
    levels = np.sort([*cuts, *(z for z in profile[:, 1] if z in (0, height) or np.abs(z - cuts).min() > 0.007)])
    radii = np.interp(levels, profile[:, 1], profile[:, 0])
    outer, inner = rings(shape, radii, levels), rings(shape, radii - 0.004, levels)
    pull = np.exp(-((np.arctan2(shape[:, 1], shape[:, 0]) / rng.uniform(0.3, 0.8)) ** 2))
    beak = np.array([rng.uniform(0.003, 0.03), 0, rng.uniform(-0.005, 0.012)])
    lip = np.clip((levels - cuts[1]) / lip_depth, 0, 1)[:, None, None] * pull[:, None] * beak
    outer, inner, solid = outer + lip, inner + lip, int(np.searchsorted(levels, floor))
    parts = filled(outer[: solid + 1]) + wall(outer[solid:], inner[solid:]) + _grip(rng, profile)
    return parts, outer[-1, 0, ::2], body, "side handle"


def _lidded(rng: Generator, spout: str, section: str) -> tuple[Parts, Array, str, str]:
    body = str(rng.choice(["round", "domed", "straight", "tapered", "waisted"], p=[0.3, 0.17, 0.25, 0.22, 0.06]))
    on_top = rng.random() < 0.55
    radius = rng.uniform(0.06, 0.15) if on_top else rng.uniform(0.05, 0.095)
    height = rng.uniform(0.085, 0.16) if on_top else np.clip(radius * rng.uniform(1.2, 3), 0.095, 0.24)
    profile = _profile(rng, body, radius, height)
    lid = profile[-1, 0] * rng.uniform(0.45, 0.95)
    crown = height + rng.uniform(0.003, 0.018)
    knob = rng.uniform(0.006, 0.018)
    parts = filled(rings(outline(section, 20), *profile.T))
    parts += filled(rings(outline("oval" if section == "oval" else "round"), [lid, lid * 0.5], [height - 0.001, crown]))
    if rng.random() < 0.8:
        parts += filled(rings(outline("octagonal"), [knob * 0.7, knob], [crown - 0.001, crown + 1.4 * knob]))
    pipe, tip = _spout(rng, spout, profile)
    parts += pipe + (_top_handle(rng, profile, crown + 1.4 * knob) if on_top else _grip(rng, profile))
    return parts, tip, body, "top handle" if on_top else "side handle"


def _spout(rng: Generator, spout: str, profile: Array) -> tuple[Parts, Array]:
    u, (radius, height) = rng.uniform, profile.max(axis=0)
    level = height * {"straight": u(0.35, 0.8), "curved": u(0.25, 0.5), "goose-neck": u(0.12, 0.25)}[spout]
    root = np.array([np.interp(level, profile[:, 1], profile[:, 0]) - 0.012, level])
    if spout == "straight":
        reach = max(radius + u(0.012, 0.06) - root[0], 0.035)
        line = curve([root, root + np.array([reach, min(reach * u(0.4, 1.3), 1.15 * height - level)])], 1)
        mouth = u(0.008, 0.022)
        widths = np.array([min(mouth * u(1, 2), level * 0.8), mouth])
    elif spout == "curved":
        tip = np.array([radius + u(0.035, 0.08), height * u(0.75, 1.05)])
        line = curve([root, (radius + u(0.02, 0.05), level), tip - (u(0.02, 0.04), u(0, 0.03)), tip], 5)
        widths = np.linspace(min(u(0.014, 0.026), level * 0.8), u(0.006, 0.01), 6)
    else:
        tip = np.array([radius + u(0.06, 0.11), height * u(0.8, 1.05)])
        line = curve([root, (radius + u(0.07, 0.1), level - 0.005), (radius, tip[1] + u(0.01, 0.04)), tip], 8)
        widths = np.linspace(u(0.006, 0.009), u(0.0045, 0.006), 9)
    return tube(line, widths, widths), line[-1]


def _top_handle(rng: Generator, profile: Array, clear_of: float) -> Parts:
    u, (radius, height) = rng.uniform, profile.max(axis=0)
    half_span, top = radius * u(0.55, 0.85), clear_of + u(0.045, 0.085) + radius * u(0, 0.3)
    levels = np.linspace(0, height, 40)
    foot = levels[np.interp(levels, profile[:, 1], profile[:, 0]) >= half_span].max()
    post, bar = u(0.004, 0.008) + radius * u(0, 0.09), u(0.008, 0.012) + radius * u(0, 0.16)
    form = rng.choice(["arch", "bridge", "cantilever"], p=[0.4, 0.33, 0.27])
    if form == "arch":
        angles = np.linspace(0, np.pi, 10)
        line = np.column_stack([half_span * np.cos(angles), foot - 0.004 + (top - foot) * np.sin(angles) ** 0.6])
        girth = post + (bar - post) * (np.sin(angles) > 0.8) * (rng.random() < 0.6)
        return tube(line, girth, np.maximum(girth, 0.007))
    if form == "bridge":
        posts = [tube([(x, foot - 0.004), (x, top)], post, max(post, 0.006))[0] for x in (-half_span, half_span)]
        return posts + tube([(-half_span - bar, top), (half_span + bar, top)], bar, bar)
    side, lean = (1 if rng.random() < 0.7 else -1), u(0.4, 1)
    end = (-side * radius * u(0.6, 1.3), top + u(-0.015, 0.04))
    stem = tube([(side * half_span, foot - 0.006), (side * half_span * lean, top)], max(post, 0.007), max(post, 0.007))
    return stem + tube([(side * (half_span * lean + post), top), end], bar, bar)
