"""Points spread evenly over triangles (n, 3, 3)."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import ConvexHull

from forehand.geometry.arrays import Array


def hull_triangles(hulls: Iterable[ConvexHull]) -> Array:
    return np.concatenate([hull.points[hull.simplices] for hull in hulls])


def triangle_areas(triangles: Array) -> Array:
    return np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1) / 2


def surface_points(triangles: Array, count: int, rng: np.random.Generator) -> Array:
    """Each triangle gets its share by area, in order."""
    areas = np.cumsum(triangle_areas(triangles))
    chosen = np.searchsorted(areas, (np.arange(count) + 0.5) / count * areas[-1])
    return np.einsum("nk,nkd->nd", rng.dirichlet((1, 1, 1), count), triangles[chosen])


def counts_by_area(groups: Iterable[list[ConvexHull]], count: int) -> Array:
    """How many of `count` points each group of parts gets."""
    areas = np.cumsum([triangle_areas(hull_triangles(hulls)).sum() for hulls in groups])
    return np.diff(np.rint(areas / areas[-1] * count).astype(int), prepend=0)


def outer_points(hulls: list[ConvexHull], count: int, rng: np.random.Generator) -> Array:
    """As `surface_points` on the union of convex parts, so none lies within a part or where two meet. In any order."""
    points = surface_points(hull_triangles(hulls), 2 * count + 64, rng)
    holders = np.zeros(len(points), int)
    for hull in hulls:
        near = np.flatnonzero(((points > hull.min_bound - 1e-5) & (points < hull.max_bound + 1e-5)).all(axis=1))
        holders[near] += (points[near] @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1) < 1e-5
    return np.resize(rng.permutation(points[holders == holders.min()]), (count, 3))
