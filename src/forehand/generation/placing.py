"""Poses for one asset on, in or near another, found on a grid of the cells that the other's surface passes through."""

from functools import lru_cache

import numpy as np
from numba import njit
from scipy import ndimage

from forehand.geometry.arrays import Array
from forehand.geometry.poses import Z, pose, rotation_about
from forehand.simulation.assets.asset import Asset

FINEST, MOST_CELLS = 0.003, 100  # metres; and along an asset's longest side
SIDEWAYS_COST = 6.0  # moving sideways takes a spout off its cup, whereas moving up only lengthens the pour
SAMPLES, KEPT = 3000, 80
HEADROOM, SET_BACK = 0.04, 0.05  # metres: above a thing on a shelf, and between it and the front edge
WAYS = np.array([(0, 0, 1), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, -1.0)])  # up, front, ..., down


def _outward_offsets() -> Array:
    grid = np.mgrid[-4:5, -4:5, 0:36].reshape(3, -1).T * 0.005
    radii = np.linalg.norm(grid * (SIDEWAYS_COST, SIDEWAYS_COST, 1), axis=1)
    return grid[np.argsort(radii)][: (radii < 0.18).sum()]


OUTWARD = _outward_offsets()


class Occupancy:
    """The cells within `clearance` of an asset's surface, and the table that it stands on."""

    def __init__(self, asset: Asset, clearance: float = 0.0) -> None:
        self.clearance, self.cell = clearance, max(FINEST, asset.size / MOST_CELLS)
        self.origin = asset.bounds[0] - clearance - self.cell
        cells = np.zeros(((asset.bounds[1] + clearance + self.cell - self.origin) / self.cell).astype(int) + 1, bool)
        cells[tuple(((asset.surface(self.cell * 0.7) - self.origin) / self.cell).astype(int).T)] = True
        self.cells = ndimage.distance_transform_edt(~cells) * self.cell <= clearance if clearance else cells

    def first_free(self, points: Array, positions: Array, most: int = 1) -> Array:
        """The first few of the positions (n, 3) at which the points are clear."""
        positions = positions[positions[:, 2] + points[:, 2].min() >= self.clearance]
        return positions[_first_clear(self.cells, points / self.cell, (positions - self.origin) / self.cell, most)]

    def room(self, points: Array, positions: Array, way: Array) -> Array:
        """How far the points can slide from each position before they meet the asset; infinite if they never do."""
        return self.cell * _slide(self.cells, points / self.cell, (positions - self.origin) / self.cell, way)


occupancy = lru_cache(8)(Occupancy)


@lru_cache(16)
def probes(asset: Asset) -> Array:
    """Points that stand for an asset's surface, corners included, in an order that soon meets any obstacle."""
    points = np.concatenate([asset.surface(asset.size / 22), asset.vertices[:: len(asset.vertices) // 200 + 1]])
    return np.random.default_rng(0).permutation(points)


@njit(cache=True, nogil=True)
def _is_clear(cells: Array, points: Array, dx: float, dy: float, dz: float) -> bool:
    for p in range(len(points)):
        x, y, z = points[p, 0] + dx, points[p, 1] + dy, points[p, 2] + dz
        inside = 0 <= x < cells.shape[0] and 0 <= y < cells.shape[1] and 0 <= z < cells.shape[2]
        if inside and cells[int(x), int(y), int(z)]:
            return False
    return True


@njit(cache=True, nogil=True)
def _first_clear(cells: Array, points: Array, offsets: Array, most: int) -> Array:
    found, count = np.empty(most, np.int64), 0
    for n in range(len(offsets)):
        if count < most and _is_clear(cells, points, offsets[n, 0], offsets[n, 1], offsets[n, 2]):
            found[count] = n
            count += 1
    return found[:count]


@njit(cache=True, nogil=True)
def _slide(cells: Array, points: Array, offsets: Array, way: Array) -> Array:
    room, axis = np.full(len(offsets), np.inf), np.abs(way).argmax()
    low, high = points[:, axis].min(), points[:, axis].max()
    for n in range(len(offsets)):
        x, y, z = offsets[n]
        for step in range(
            1, int(cells.shape[axis] - offsets[n, axis] - low if way[axis] > 0 else offsets[n, axis] + high) + 1
        ):
            if not _is_clear(cells, points, x + step * way[0], y + step * way[1], z + step * way[2]):
                room[n] = step - 1
                break
    return room


def nearest_free(moved: Asset, target_from_object: Array, target: Occupancy) -> Array | None:
    """The first free pose on shells that grow outward from the one given."""
    rotation = target_from_object[:3, :3]
    found = target.first_free(probes(moved) @ rotation.T, target_from_object[:3, 3] + OUTWARD)
    return pose(found[0], rotation) if len(found) else None


def lowered(moved: Asset, target_from_object: Array, target: Asset) -> Array | None:
    """Let down from a free pose until it meets the target. None if it would reach the table."""
    points = probes(moved) @ target_from_object[:3, :3].T
    fall = occupancy(target).room(points, target_from_object[None, :3, 3], -Z)[0]
    return pose(-fall * Z) @ target_from_object if fall < np.inf else None


def on_top(moved: Asset, rotation: Array, target: Asset, rng: np.random.Generator, spread: float = 0.0) -> Array | None:
    """Let down onto the target from above its middle, give or take `spread` of the room that there is."""
    body, points = target.body_alone(), probes(moved) @ rotation.T
    room = np.maximum(np.minimum(*np.abs(body.bounds[:, :2])) - np.ptp(points[:, :2], axis=0) / 2, 0)
    place = np.append(spread * room * rng.uniform(-1, 1, 2), body.bounds[1, 2] - points[:, 2].min() + 0.03)
    return lowered(moved, pose(place, rotation), target)


def enclosed(moved: Asset, rotation: Array, positions: Array, target: Asset, exit: bool = True) -> Array:
    """Whether each free position is walled in on four sides, or roofed; with an `exit` to the front, if roofed."""
    points, space = probes(moved)[:300] @ rotation.T, occupancy(target)
    up, front, *walls, down = (space.room(points, positions, way) < np.inf for way in WAYS)
    return down & np.where(up, ~(front & exit), front & np.all(walls, axis=0))


def inside(
    moved: Asset,
    rotation: Array,
    target: Asset,
    rng: np.random.Generator,
    link: int | None = None,
    central: bool = True,
) -> Array | None:
    """One of many sampled poses that are free and within the target's body or a link, lowered until it rests.

    A `central` one is in the middle. Under a roof it is on the lowest floor with room for a hand, towards the front.
    """
    points, space = probes(moved) @ rotation.T, occupancy(target)
    bounds = (target.body_alone() if link is None else target.link_alone(link)).bounds
    low, high = bounds[0] - points.min(axis=0), bounds[1] - points.max(axis=0)
    if not target.links:  # an apple may stand proud of a shallow bowl
        high[2] = bounds[1, 2] - points[:, 2].min() - 0.015
    if (low >= high).any():
        return None
    positions = space.first_free(points, rng.uniform(low, high, (SAMPLES, 3)), KEPT)
    positions = positions[enclosed(moved, rotation, positions, target)]
    if not len(positions):
        return None
    rise, fall = (space.room(points[:300], positions, way) for way in (Z, -Z))
    if roofed := central and bool(np.isfinite(rise).all()):
        floors = positions[:, 2] - fall + 10 * (rise + fall < min(HEADROOM, (rise + fall).max() - space.cell))
        positions = positions[floors < floors.min() + 0.05]
    middle = (positions[:, :2].min(axis=0) + positions[:, :2].max(axis=0)) / 2
    middle[0] = max(middle[0], positions[:, 0].max() - SET_BACK) if roofed else middle[0]
    order = np.argsort(np.linalg.norm(positions[:, :2] - middle, axis=1))
    position = positions[order[0 if central else len(positions) // 4]]
    exact = space.first_free(points, np.append(middle, position[2])[None])
    if central and len(exact) and enclosed(moved, rotation, exact, target)[0]:
        position = exact[0]
    return lowered(moved, pose(position, rotation), target)


def headings(rng: np.random.Generator) -> Array:
    """Turns to try: any at all, and then square to the target, as a long thing may fit only so."""
    return rotation_about(Z, np.append(rng.uniform(0, 2 * np.pi), (rng.integers(4) + np.arange(2)) * np.pi / 2))
