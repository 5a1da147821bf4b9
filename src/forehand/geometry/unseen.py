"""Guesses at an object's unseen side: a close one for grasping, and a generous one for clearance."""

import numpy as np
from numba import njit
from scipy import ndimage
from scipy.spatial import ConvexHull

from forehand.geometry.arrays import Array, unit
from forehand.geometry.camera import Pinhole
from forehand.geometry.depth import window_around

CANDIDATES = 400  # pixels tried as the centres of balls
STEP = 0.015  # in depth, between one part and another


def shadow_balls(
    camera: Pinhole, depth: Array, silhouette: Array, seen: Array, floor: float, cell: float
) -> tuple[Array, Array]:
    """Balls (n, 4) in the space that an object hides, under its seen points and above the height `floor`.

    The first set fills its core, which is almost surely solid. The second wraps all that may be.
    """
    origin = np.append(seen[:, :2].min(axis=0) - 2 * cell, floor + 0.1 * cell)
    cells = ((seen - origin) / cell).clip(0).astype(int)
    grid = np.zeros(cells.max(axis=0) + np.array([3, 3, 1]), bool)
    grid[tuple(cells.T)] = True
    under = np.logical_or.accumulate(grid[..., ::-1], axis=2)[..., ::-1]
    hidden = under.copy()
    hidden[..., :-2] |= ndimage.maximum_filter(under[..., 2:], (3, 3, 1))  # a far side may slope outwards
    rows, columns, depths = camera.project(origin + (np.argwhere(hidden) + 0.5) * cell)
    hidden[hidden] = silhouette[rows, columns] & (depths > depth[rows, columns] + cell / 2)
    core = ndimage.binary_erosion(hidden & under, np.ones((3, 3, 1)))

    def wrapping(solid: Array) -> Array:
        shell = origin + (np.argwhere(solid & ~ndimage.binary_erosion(solid)) + 0.5) * cell
        return np.column_stack([shell, np.full(len(shell), 0.7 * cell)])

    return wrapping(core), wrapping(hidden)


def part_balls(camera: Pinhole, depth: Array, silhouette: Array, seen: Array, floor: Array) -> Array:
    """Balls (n, 4) that round out an object's parts, on the guess that each part is as deep as it is wide.

    Each fits in the silhouette, lies just behind the `seen` points, and stays above the plane `floor` (normal, offset).
    It also lies beneath them, as the top of a standing book shows how thin that is.
    """
    window = window_around(silhouette)
    # A part also ends where it passes in front of another, as a handle does before a body.
    in_front = (ndimage.maximum_filter(depth[window], 3) - depth[window] > STEP) & (depth[window] > 0)
    interior = ndimage.minimum_filter(silhouette[window], 3, mode="constant")
    room = ndimage.distance_transform_edt(np.pad(silhouette[window] & ~(in_front & interior), 1))
    pixels = np.nonzero(np.pad(silhouette[window], 1))
    rows, columns = pixels[0] - 1 + window[0].start, pixels[1] - 1 + window[1].start
    usable = (depth[rows, columns] > 0) & (room[pixels] > 1.5)
    ridge = (room > ndimage.maximum_filter(room, 3) - 0.5)[pixels]  # the middles of thin parts, easily missed
    picks = [np.flatnonzero(usable & kind) for kind in (ridge, ~ridge)]
    chosen = np.concatenate([pick[:: 2 * len(pick) // CANDIDATES + 1] for pick in picks])
    chosen = chosen[np.argsort(-room[pixels][chosen], kind="stable")]
    depths = depth[rows[chosen], columns[chosen]]
    surface = camera.rays(rows[chosen], columns[chosen]) * depths[:, None]
    radii = (room[pixels][chosen] - 1) * depths / camera.focal
    level = np.append(floor[:3], floor[3] + floor[:3] @ camera.position)
    outline = ConvexHull((seen - camera.position)[:, :2], qhull_options="QJ").equations
    balls = _fit_balls(unit(surface), np.linalg.norm(surface, axis=1), radii, seen - camera.position, level, outline)
    return balls + np.append(camera.position, 0)


@njit(cache=True, nogil=True, fastmath=True)
def _fit_balls(rays: Array, ranges: Array, radii: Array, seen: Array, floor: Array, outline: Array) -> Array:
    """Slide a ball down each ray from the origin until it is behind all that is seen, shrinking it until it fits."""
    balls, count = np.empty((len(rays), 4)), 0
    along, aside = np.empty(len(seen)), np.empty(len(seen))
    for i in range(len(rays)):
        x, y, z, radius = rays[i, 0], rays[i, 1], rays[i, 2], radii[i]
        near, touches, level = 0, False, np.hypot(x, y) + 1e-9
        for p in range(len(seen)):
            along[near] = seen[p, 0] * x + seen[p, 1] * y + seen[p, 2] * z
            aside[near] = seen[p, 0] ** 2 + seen[p, 1] ** 2 + seen[p, 2] ** 2 - along[near] ** 2
            touches |= aside[near] + (along[near] - ranges[i]) ** 2 < 0.01**2
            near += aside[near] < radius**2
            # A surface with another straight before it at the same height is the inside of a thin wall.
            ahead, beside = (seen[p, 0] * x + seen[p, 1] * y) / level, (seen[p, 0] * y - seen[p, 1] * x) / level
            if abs(beside) < 0.006 and abs(seen[p, 2] - z * ranges[i]) < 0.006 and ahead < level * ranges[i] - 0.035:
                radius = min(radius, 0.004)
        while touches and radius > 0.002:
            centre = ranges[i] + radius
            for p in range(near):
                # What lies well behind the ball is another part, seen past this one.
                if aside[p] < radius**2 and along[p] < ranges[i] + 2 * radius:
                    centre = max(centre, along[p] + np.sqrt(radius**2 - aside[p]) - 0.002)
            height = centre * (x * floor[0] + y * floor[1] + z * floor[2]) + floor[3]
            outside = (centre * (x * outline[:, 0] + y * outline[:, 1]) + outline[:, 2]).max()
            if centre < ranges[i] + 1.6 * radius and height > 0.95 * radius and outside < 0.003 - 0.3 * radius:
                fresh = True
                for b in range(count):
                    apart = (
                        (centre * x - balls[b, 0]) ** 2
                        + (centre * y - balls[b, 1]) ** 2
                        + (centre * z - balls[b, 2]) ** 2
                    )
                    fresh &= np.sqrt(apart) + radius > balls[b, 3] + max(0.004, 0.12 * radius)
                balls[count, 0] = centre * x
                balls[count, 1] = centre * y
                balls[count, 2] = centre * z
                balls[count, 3] = radius
                count += fresh
                break
            radius *= 0.85
    return balls[:count]
