import numpy as np
import pytest
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist
from twins import distance, mesh_of, random_pose

import forehand as fh
from forehand.geometry.pieces import CYLINDER
from forehand.geometry.poses import apply, pose
from forehand.robots.fitting import fitted


def in_spheres(points, spheres):
    return (cdist(points, spheres[:, :3]) <= spheres[:, 3] + 1e-6).any(axis=1)


def in_leaves(points, hulls, node):
    hull = hulls.nodes[node]
    vertices = hulls.vertices[hull["first_row"] :][: hull["rows"]].swapaxes(1, 2).reshape(-1, 3)
    planes = ConvexHull(vertices, qhull_options="QJ").equations
    inside = (points @ planes[:, :3].T + planes[:, 3]).max(axis=1) <= 1e-5
    parts = [in_leaves(points, hulls, node + hull["first_part"] + part) for part in range(hull["parts"])]
    return inside & np.any(parts, axis=0) if parts else inside


def in_some_piece(points, packed, leaves=True):
    """Within everything that stands for one and the same piece."""
    inside = np.zeros(len(points), bool)
    for piece, solid in zip(packed.pieces, packed.solids, strict=True):
        placed, half = pose(solid["pose"][:, 3], solid["pose"][:, :3]), solid["half"]
        shape = fh.Cylinder(half[0], 2 * half[2], placed) if solid["kind"] == CYLINDER else fh.Box(2 * half, placed)
        held = in_spheres(points, packed.spheres[piece["first_sphere"] :][: piece["spheres"]])
        held &= in_spheres(points, piece["bound"][None]) & (distance(shape, points) <= solid["rounding"] + 1e-6)
        inside |= held & (in_leaves(points, packed.hulls, piece["hull"]) if leaves else True)
    return inside


def test_a_solids_spheres_cover_it_and_their_cores_are_inside_it(rng):
    for _ in range(60):
        size, placed = 10 ** rng.uniform(-3, 0, 3), random_pose(rng)
        for solid in (fh.Box(size, placed), fh.Cylinder(*size[:2], placed)):
            corners, packed = solid.vertices(), fitted(solid)
            a, b = corners[rng.integers(len(corners), size=(2, 1000))]
            assert in_some_piece(np.concatenate([corners, a + (b - a) * rng.random((1000, 1))]), packed, False).all()
            ways = rng.normal(size=(200, 1, 3))
            cores = packed.spheres[:, :3] + ways / np.linalg.norm(ways, axis=2, keepdims=True) * packed.spheres[:, 4:]
            assert distance(solid, cores.reshape(-1, 3)).max() < 1e-6


def jack():
    """Three crossed bars, whose middle ends up in cells that no triangle reaches."""
    return [fh.Box(np.roll((0.3, 0.08, 0.08), axis), pose((0.01 * axis, 0, 0))) for axis in range(3)]


MESHES = {
    "ring": trimesh.creation.torus(0.1, 0.02),
    "jack": trimesh.util.concatenate([trimesh.creation.box(bar.size, bar.pose) for bar in jack()]),
    "open tube": trimesh.creation.revolve([(0, 0), (0.04, 0), (0.04, 0.15)], sections=16),
    "flat": trimesh.Trimesh([[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0], [0, 0, 0]], [[0, 1, 2], [0, 0, 3]], process=False),
}


@pytest.mark.parametrize("name", MESHES)
def test_pieces_enclose_a_mesh(name, rng):
    mesh, placed = MESHES[name], random_pose(rng)
    points = np.concatenate([mesh.vertices, trimesh.sample.sample_surface(mesh, 20_000, seed=0)[0]])
    if name == "jack":
        points = np.concatenate(
            [points, *(apply(bar.pose, rng.uniform(-0.5, 0.5, (5000, 3)) * bar.size) for bar in jack())]
        )
    assert in_some_piece(apply(placed, points), fitted(mesh_of(mesh, placed))).all()


def test_pieces_leave_a_rings_hole_open(rng):
    points = rng.uniform(-0.13, 0.13, (50_000, 3))
    outside_by = np.hypot(np.hypot(*points[:, :2].T) - 0.1, points[:, 2]) - 0.02
    assert outside_by[in_some_piece(points, fitted(mesh_of(MESHES["ring"])))].max() < 0.004
