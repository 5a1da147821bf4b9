"""Enclosing a mesh in convex pieces.

Space is cut into cells by planes, and each cell's hull is that of the triangles clipped to it, and of its corners that
lie inside the mesh. So the hulls hold the mesh wherever the cuts fall. CoACD and V-HACD promise no such thing.
"""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import cdist
from trimesh.intersections import slice_faces_plane

from forehand.geometry.arrays import Array
from forehand.geometry.pieces import (
    HULL,
    MOST_SPHERES,
    Hulls,
    Pieces,
    bounding_sphere,
    cover_grid,
    joined,
    one_piece,
    vertex_rows,
)
from forehand.geometry.poses import apply, pose
from forehand.geometry.shapes import CUBE_CORNERS, Box, Cylinder

VOXELS = 600_000  # in the grid that measures how far a hull stands out from the mesh
MOST_LEAVES = 32
MOST_PIECES = 6
MOST_PARTS, PART_EXCESS = 96, 0.001
PIECE_EXCESS = 0.014  # metres that the hull of a piece, as opposed to a leaf, may stand out
SPHERE_PRICE = 0.0007  # metres of fit that one more sphere must gain
OVERLAP = 1e-6  # metres, between neighbouring cells, so that rounding loses nothing
Triangles = tuple[Array, Array]  # vertices and faces


def _cut(vertices: Array, faces: Array, most: int, tolerance: float = 0.0) -> tuple["_Cell", list["_Cell"]]:
    """The whole, and the leaves that it is cut into."""
    field = _Field(vertices[faces])
    root = _Cell(field, (vertices, faces), np.array([vertices.min(axis=0) - 1, vertices.max(axis=0) + 1]))
    leaves = [root]
    while len(leaves) < most and (worst := max(leaves, key=lambda cell: cell.excess)).excess > field.voxel + tolerance:
        leaves.remove(worst)
        leaves += worst.split()
    return root, leaves


def convex_parts(vertices: Array, faces: Array) -> list[Array]:
    """For physics: the vertices of hulls that together hold the mesh, and leave its hollows open."""
    return [leaf.hull[0] for leaf in _cut(vertices, faces, MOST_PARTS, PART_EXCESS)[1]]


def mesh_pieces(vertices: Array, faces: Array) -> Pieces:
    root, _ = _cut(vertices, faces, MOST_LEAVES)
    pieces = [root]
    while len(pieces) < MOST_PIECES and (worst := max(pieces, key=lambda cell: cell.excess)).excess > PIECE_EXCESS:
        if not worst.parts:
            break
        pieces.remove(worst)
        pieces += worst.parts
    return joined([_piece(cell) for cell in pieces])


def _hull(points: Array) -> Triangles:
    """Flat and thin sets are first given a little body, as Qhull needs."""
    if len(points) < 4 or np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[-1] < 1e-5 * len(points) ** 0.5:
        points = (points[:, None] + CUBE_CORNERS * 4e-5).reshape(-1, 3)
    try:
        hull = ConvexHull(points)
    except QhullError:  # joggling always works, but keeps many needless vertices
        hull = ConvexHull(points, qhull_options="QJ")
    numbers = np.zeros(len(points), int)
    numbers[hull.vertices] = np.arange(len(hull.vertices))
    return points[hull.vertices], numbers[hull.simplices]


def _clipped(triangles: Triangles, axis: int, low: float, high: float) -> Triangles:
    for sign, limit in ((1, low - OVERLAP), (-1, high + OVERLAP)):
        if len(triangles[1]) and (sign * (triangles[0][:, axis] - limit)).min() < 0:
            triangles = slice_faces_plane(*triangles, sign * np.eye(3)[axis], np.full(3, limit))[:2]
    return triangles


def _samples(corners: Array, spacing: float) -> Array:
    """Points on triangles (n, 3, 3), so that none of the surface is over `spacing` from one."""
    first = np.linalg.norm(np.roll(corners, 1, axis=1) - np.roll(corners, 2, axis=1), axis=2).argmin(axis=1)
    tip, left, right = (corners[np.arange(len(corners)), (first + step) % 3] for step in range(3))
    length = np.maximum(np.linalg.norm(left - tip, axis=1), np.linalg.norm(right - tip, axis=1))
    along, across = (np.ceil(each / spacing).astype(int) + 1 for each in (length, np.linalg.norm(right - left, axis=1)))
    owner = np.arange(len(corners)).repeat(along * across)
    u, v = np.divmod(np.arange(len(owner)) - (np.cumsum(along * across) - along * across)[owner], across[owner])
    u, v = u / np.maximum(along - 1, 1)[owner], v / np.maximum(across - 1, 1)[owner]
    return tip[owner] + u[:, None] * ((left - tip)[owner] + v[:, None] * (right - left)[owner])


class _Field:
    """How far each voxel is from the mesh. It is zero on the mesh, and wherever the mesh shuts it in."""

    def __init__(self, corners: Array) -> None:
        low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        self.voxel = max((np.prod(high - low) / VOXELS) ** (1 / 3), (high - low).max() / 400, 4e-4)
        self.origin, self.shape = low - 2 * self.voxel, ((high - low) / self.voxel).astype(int) + 5
        surface = np.zeros(self.shape, bool)
        for batch in np.array_split(corners, len(corners) // 2000 + 1):
            surface[self._index(_samples(batch, 0.7 * self.voxel))] = True
        # Thickened, the shell has no pinhole for the outside to leak through.
        cube = np.ones((3, 3, 3), bool)
        self.maybe_inside = ndimage.binary_fill_holes(ndimage.binary_dilation(surface, cube))
        solid = ndimage.binary_erosion(self.maybe_inside, cube) | surface
        self.distance = ndimage.distance_transform_edt(~solid, self.voxel)
        self.depth = ndimage.distance_transform_edt(solid, self.voxel)

    def _index(self, points: Array) -> tuple[Array, ...]:
        return tuple(np.clip((points - self.origin) / self.voxel, 0, self.shape - 1).astype(int).T)

    def outside_by(self, points: Array) -> Array:
        return self.distance[self._index(points)]

    def inside_by(self, points: Array) -> Array:
        return self.depth[self._index(points)] - 2 * self.voxel

    def corners_inside(self, box: Array) -> Array:
        corners = np.array(list(product(*box.T)))
        within = ((corners > self.origin) & (corners < self.origin + self.shape * self.voxel)).all(axis=1)
        return corners[within & self.maybe_inside[self._index(corners)]]


@dataclass(eq=False)
class _Cell:
    field: _Field
    triangles: Triangles
    box: Array  # (2, 3): the lowest and highest corner

    def __post_init__(self) -> None:
        self.parts: list[_Cell] = []
        points = np.concatenate([self.triangles[0][np.unique(self.triangles[1])], self.field.corners_inside(self.box)])
        self.is_empty = not len(points)
        if not self.is_empty:
            self.hull = _hull(points)
            self.skin = _samples(self.hull[0][self.hull[1]], 2 * self.field.voxel)
            self.outside = self.field.outside_by(self.skin)
            # A cell that no triangle reaches is wholly within the mesh or in a gap too narrow to matter.
            self.excess = float(self.outside.max()) if len(self.triangles[1]) else 0.0

    def split(self) -> list["_Cell"]:
        """Cut where the two hulls' volumes sum to least, judged on a sample of the mesh."""
        low, high = self.hull[0].min(axis=0), self.hull[0].max(axis=0)
        rng = np.random.default_rng(0)
        surface = _samples(self.triangles[0][self.triangles[1]], 3 * self.field.voxel)
        pool = np.concatenate([self.skin[self.outside == 0], surface])
        points = pool[rng.integers(len(pool), size=1200)]
        cuts = [(axis, low[axis] + share * (high - low)[axis]) for axis in range(3) for share in np.arange(1, 8) / 8]
        cuts += list(
            enumerate(np.clip(self.skin[self.outside.argmax()], 0.95 * low + 0.05 * high, 0.05 * low + 0.95 * high))
        )

        def cost(cut: tuple[int, float]) -> float:
            below = points[:, cut[0]] < cut[1]
            halves = [half for half in (points[below], points[~below]) if len(half) > 4]
            # Any cut seems to remove the slab between the samples on its two sides, so that is put back.
            gap = np.prod(np.delete(high - low, cut[0])) * np.linalg.norm(high - low) / 150
            return sum(ConvexHull(half, qhull_options="QJ").volume for half in halves) + gap

        axis, where = min(cuts, key=cost)
        for side in (0, 1):
            box = self.box.copy()
            box[side, axis] = where
            self.parts.append(_Cell(self.field, _clipped(self.triangles, axis, *box[:, axis]), box))
        self.parts = [part for part in self.parts if not part.is_empty]
        return self.parts


def _piece(cell: _Cell) -> Pieces:
    order, nodes = [cell], []
    for number, each in enumerate(order):  # breadth first, so that a hull's parts lie together
        nodes.append((0, 0, len(order) - number, len(each.parts), OVERLAP, each.excess, 0, (0, 0, 0)))
        order += each.parts
    hulls, rows = np.array(nodes, HULL), [vertex_rows(each.hull[0]) for each in order]
    hulls["rows"] = [len(each) for each in rows]
    hulls["first_row"] = np.cumsum(hulls["rows"]) - hulls["rows"]
    vertices, faces = cell.hull
    axes = min(np.eye(3), _principal_axes(cell.skin), key=lambda axes: np.prod(np.ptp(vertices @ axes, axis=0)))
    local = vertices @ axes
    centre, size = (local.min(axis=0) + local.max(axis=0)) / 2, np.ptp(local, axis=0)
    mesh_from_box = pose(axes @ centre, axes)
    spheres = _cover((local - centre, faces), size)
    spheres[:, :3] = apply(mesh_from_box, spheres[:, :3])
    spheres[:, 4] = np.minimum(
        spheres[:, 4], np.maximum(spheres[:, 4] - cell.excess, cell.field.inside_by(spheres[:, :3]))
    )
    bound = bounding_sphere(np.pad(vertices, ((0, 0), (0, 1))))
    return one_piece(_tightest_solid(local - centre, mesh_from_box), spheres, bound, Hulls(hulls, np.concatenate(rows)))


def _principal_axes(points: Array) -> Array:
    axes = np.linalg.eigh(np.cov(points.T))[1]
    return axes * np.sign(np.linalg.det(axes))


def _tightest_solid(points: Array, mesh_from_box: Array) -> Box | Cylinder:
    size = 2 * np.abs(points).max(axis=0)
    radii = np.array([np.linalg.norm(np.delete(points, axis, axis=1), axis=1).max() for axis in range(3)])
    volumes = np.pi * radii**2 * size
    if np.prod(size) <= volumes[axis := volumes.argmin()]:
        return Box(size, mesh_from_box)
    return Cylinder(radii[axis], size[axis], mesh_from_box @ pose(rotation=np.roll(np.eye(3), 2 - axis, axis=1)))


def _cover(hull: Triangles, size: Array) -> Array:
    """The best of several grids of spheres: the one that stands out from the hull least, at a price for each sphere."""
    planes, counts, covers = ConvexHull(hull[0], qhull_options="QJ").equations, np.ones(3, int), []
    grids = {tuple(cover_grid(size))}
    while counts.prod() <= MOST_SPHERES:
        grids.add(tuple(counts))
        counts[(size / counts).argmax()] += 1
    for grid in sorted(grids):
        limits = [np.linspace(-0.5, 0.5, count + 1) * side for count, side in zip(grid, size, strict=True)]
        shares = [_share(hull, planes, cell) for cell in product(*map(pairwise, limits))]
        covers.append(np.array([_sphere_around(corners, planes) for corners in shares if len(corners)]))
    return min(covers, key=lambda cover: (cover[:, 3] - cover[:, 4]).mean() + SPHERE_PRICE * len(cover))


def _share(hull: Triangles, planes: Array, cell: tuple[tuple[float, float], ...]) -> Array:
    """The corners of the part of a hull that lies in a cell."""
    for axis, (low, high) in enumerate(cell):
        hull = _clipped(hull, axis, low, high)
    corners = np.array(list(product(*cell)))
    return np.concatenate([hull[0][np.unique(hull[1])], corners[_depth(corners, planes) > -OVERLAP]])


def _depth(points: Array, planes: Array) -> Array:
    return -(points @ planes[:, :3].T + planes[:, 3]).max(axis=1)


def _sphere_around(corners: Array, planes: Array) -> list[float]:
    """Its centre is sunk into the hull, so that it stands out little."""
    centre, step = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0).max() / 4
    for _ in range(7):
        tried = centre + step * np.array(list(product((0, -1, 1), repeat=3)))
        outer, inner = cdist(tried, corners).max(axis=1), _depth(tried, planes)
        best = (outer - 0.9 * inner).argmin()
        centre, step = tried[best], step * 0.7
    return [*centre, outer[best], inner[best]]
