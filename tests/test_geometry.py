import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from twins import random_pose

from forehand.geometry import lanes
from forehand.geometry.camera import Pinhole
from forehand.geometry.clouds import farthest_points, spatial_order, voxel_means, without_strays
from forehand.geometry.cpd import Drift
from forehand.geometry.depth import denoised, trimmed
from forehand.geometry.poses import Y, Z, apply, invert, nearest_rotation, rotation_about, tilt, turn_about, yaw


def sphere(rng, count, radius=0.05):
    points = rng.normal(size=(count, 3))
    return radius * points / np.linalg.norm(points, axis=1, keepdims=True)


def test_poses_obey_the_group_laws(rng):
    for _ in range(50):
        a, b, points = random_pose(rng), random_pose(rng), rng.normal(size=(5, 3))
        np.testing.assert_allclose(a @ invert(a), np.eye(4), atol=1e-12)
        np.testing.assert_allclose(apply(a @ b, points), apply(a, apply(b, points)), atol=1e-12)
        np.testing.assert_allclose(apply(turn_about(points[0], a[:3, :3], points[1]), points[0]), points[1])


def test_rotations_agree_with_scipy(rng):
    vectors = rng.normal(size=(50, 3))
    rotations = rotation_about(vectors, np.linalg.norm(vectors, axis=1))
    np.testing.assert_allclose(rotations, Rotation.from_rotvec(vectors).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(nearest_rotation(rotations @ np.diag([0.3, 0.5, 2])), rotations, atol=1e-9)
    assert (np.linalg.det(nearest_rotation(rng.normal(size=(50, 3, 3)))) > 0).all()


def test_yaw_and_tilt_split_a_rotation(rng):
    turns, tips = rng.uniform(-3, 3, 50), rng.uniform(0, 2, 50)
    rotations = rotation_about(Z, turns) @ rotation_about(Y, tips)
    np.testing.assert_allclose([yaw(rotations), tilt(rotations)], [turns, tips], atol=1e-9)


def test_projecting_undoes_unprojecting(rng):
    camera = Pinhole(np.array([[500, 2, 33], [0, 480, 21], [0, 0, 1.0]]), random_pose(rng), 64, 48)
    depth = rng.uniform(0.3, 2, (48, 64))
    rows, columns, depths = camera.project(camera.unproject(depth, depth > 0))
    np.testing.assert_array_equal([rows, columns], np.indices(depth.shape).reshape(2, -1))
    np.testing.assert_allclose(depths, depth.ravel())
    np.testing.assert_allclose(camera.ray_components(Z), camera.rays(*np.indices(depth.shape))[..., 2])


def test_a_level_camera_has_down_at_the_bottom():
    camera = Pinhole.looking_at(np.array([1.0, 0, 0]), np.zeros(3), 1.0, 101, 101)
    rows, columns, _ = camera.project(np.array([[0, 0, 0], [0, 0, -0.1], [0, 0.1, 0]]))
    assert (rows[0], columns[0]) == (50, 50) and rows[1] > 50 and columns[2] > 50


def test_voxel_means_agree_with_grouping(rng):
    points = rng.normal(0, 0.3, (3000, 3))
    _, labels = np.unique(np.floor(points / 0.2), axis=0, return_inverse=True)
    expected = [points[labels == label].mean(axis=0) for label in range(labels.max() + 1)]
    np.testing.assert_allclose(np.unique(voxel_means(points, 0.2), axis=0), np.unique(expected, axis=0))


def test_each_sampled_point_is_the_farthest_left(rng):
    points = rng.normal(size=(200, 3))
    chosen = farthest_points(points, 250)
    for k in range(1, 30):
        assert chosen[k] == cdist(points, points[chosen[:k]]).min(axis=1).argmax()
    assert set(chosen) == set(range(200))


def test_spatial_order_is_a_permutation_that_keeps_neighbours_together(rng):
    points = rng.random((4000, 3))
    order = spatial_order(points)
    assert sorted(order) == list(range(4000))
    assert np.linalg.norm(np.diff(points[order], axis=0), axis=1).mean() < 0.12


def test_strays_go_and_a_detached_spout_stays(rng):
    body, spout = sphere(rng, 8000), sphere(rng, 300, 0.008) + np.array([0.08, 0, 0.03])
    specks = sphere(rng, 30, 0.2)
    bleed = np.column_stack([np.linspace(-0.2, 0.2, 150), np.full(150, 0.12), np.full(150, -0.05)])
    kept = without_strays(np.concatenate([body, spout, specks, bleed]))
    assert cdist(kept, np.concatenate([body, spout])).min(axis=1).max() < 0.005
    assert cdist(spout, kept).min(axis=1).max() < 0.008


def test_flying_pixels_go_and_a_wire_stays():
    depth = np.full((30, 40), 1.0, np.float32)
    depth[:, :10], depth[:, 30] = 0.7, 0.8
    depth[::3, 10] = np.linspace(0.75, 0.95, 10)
    clean = denoised(depth, 500.0)
    assert not clean[::3, 10].any()
    clean[::3, 10] = depth[::3, 10]
    np.testing.assert_allclose(clean[1:-1], depth[1:-1], atol=1e-6)


def test_a_mask_is_trimmed_of_what_it_bled_onto():
    depth, mask = np.full((40, 40), 1.0, np.float32), np.zeros((40, 40), bool)
    depth[10:30, 10:30], mask[8:32, 8:32] = 0.8, True
    np.testing.assert_array_equal(trimmed(mask, depth), depth < 0.9)


def test_drift_recovers_a_smooth_bend(rng):
    source = sphere(rng, 200, 0.5)
    bent = source * (1.2, 0.9, 1) + np.outer(source[:, 2] ** 2, (0.5, 0, 0))
    order = rng.permutation(200)
    costs = 30 * cdist(source, source[order] + rng.normal(0, 0.05, (200, 3)), "sqeuclidean")
    errors = np.linalg.norm(Drift(source).carry(source, bent[order], costs) - bent, axis=1)
    assert np.median(errors) < 0.25 * np.median(np.linalg.norm(source - bent, axis=1))


@pytest.mark.parametrize(("ours", "theirs"), [(lanes.sin, np.sin), (lanes.cos, np.cos)])
def test_lanes_compute_sines(ours, theirs):
    @njit
    def each_row(values):
        for row in range(len(values)):
            lanes.store(values, row, ours(lanes.load(values, row)))
        return values

    angles = np.linspace(-4 * np.pi, 4 * np.pi, 16000, dtype=np.float32).reshape(-1, 16)
    assert np.abs(each_row(angles.copy()) - theirs(angles.astype(float))).max() < 2e-6


def test_a_cached_kernel_is_rebuilt_when_what_it_calls_changes(tmp_path):
    header = "from forehand.geometry.kernels import inlined, kernel\n"
    (tmp_path / "outer.py").write_text(f"{header}from inner import one\n@kernel\ndef get():\n    return one()\n")
    for answer in ("1", "22"):
        (tmp_path / "inner.py").write_text(f"{header}@inlined\ndef one():\n    return {answer}\n")
        command = [sys.executable, "-c", "import outer; print(outer.get())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == answer
