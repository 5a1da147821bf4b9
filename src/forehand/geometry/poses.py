"""Rigid poses as 4×4 matrices. Every function broadcasts over leading axes."""

from math import hypot

import numpy as np
from numpy.typing import ArrayLike

from forehand.errors import ForehandError
from forehand.geometry.arrays import Array, checked_array, unit

X, Y, Z = np.eye(3)
RIGID_TOLERANCE = 2e-3  # admits a rotation typed to three decimals


def pose(position: ArrayLike = (0, 0, 0), rotation: ArrayLike | None = None) -> Array:
    position = np.asarray(position, dtype=np.float64)
    rotation = np.eye(3) if rotation is None else np.asarray(rotation)
    result = np.zeros((*np.broadcast_shapes(position.shape[:-1], rotation.shape[:-2]), 4, 4))
    result[..., :3, :3] = rotation
    result[..., :3, 3] = position
    result[..., 3, 3] = 1
    return result


def rotation_about(axis: ArrayLike, angle: ArrayLike) -> Array:
    """The 3×3 right-handed rotation by `angle` about `axis`."""
    cross = np.cross(np.eye(3), unit(axis)[..., None, :])
    angle = np.asarray(angle)[..., None, None]
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)


def direction(azimuth: float, elevation: float = 0.0) -> Array:
    """The unit vector at an angle from +x about the vertical, raised by `elevation`."""
    return np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])


def frame_along(z_axis: ArrayLike) -> Array:
    """A 3×3 rotation whose third column is `z_axis`, and whose first is level."""
    z = unit(z_axis)
    x = unit(np.cross(z, Z)) if abs(z[2]) < 1 - 1e-9 else X
    return np.stack([x, np.cross(z, x), z], axis=1)


def invert(a_from_b: Array) -> Array:
    rotation = np.swapaxes(a_from_b[..., :3, :3], -1, -2)
    return pose(-(rotation @ a_from_b[..., :3, 3:])[..., 0], rotation)


def apply(a_from_b: Array, points: Array) -> Array:
    """Take points (..., n, 3), or one point (3,), from frame b to frame a."""
    moved = points @ np.swapaxes(a_from_b[..., :3, :3], -1, -2)
    return moved + (a_from_b[..., :3, 3] if points.ndim == 1 else a_from_b[..., None, :3, 3])


def turn_about(pivot: Array, rotation: Array, destination: Array) -> Array:
    """The pose that applies `rotation` about `pivot` and then carries the pivot to `destination`."""
    return pose(destination - (rotation @ pivot[..., None])[..., 0], rotation)


def joint_motion(axis: Array, amount: ArrayLike, hinge: Array | None) -> Array:
    """A turn about the axis through `hinge`; or with no hinge, a slide along it."""
    if hinge is None:
        return pose(np.asarray(amount)[..., None] * axis)
    return turn_about(hinge, rotation_about(axis, amount), hinge)


def nearest_rotation(matrix: Array) -> Array:
    """The rotation closest to a 3×3 matrix: the orthogonal Procrustes step of Kabsch's fit."""
    u, _, vt = np.linalg.svd(matrix)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def tilt(rotation: Array) -> Array:
    """The angle by which a rotation or pose tips the vertical."""
    return np.arccos(np.clip(rotation[..., 2, 2], -1, 1))


def yaw(rotation: Array) -> Array:
    """The turn about the vertical that is left once the tilt is taken out."""
    return np.arctan2(rotation[..., 1, 0] - rotation[..., 0, 1], rotation[..., 0, 0] + rotation[..., 1, 1])


def checked_pose(value: ArrayLike, name: str) -> Array:
    """Return `value` as an exactly rigid 4×4, or refuse it by name."""
    matrix = checked_array(value, (4, 4), name, finite=False)
    if _is_rigid(*matrix.tolist()):
        return matrix
    checked_array(matrix, (4, 4), name)
    if not np.allclose(matrix[3], (0, 0, 0, 1), atol=1e-6):
        raise ForehandError(f"{name} must end in the row [0, 0, 0, 1], not {matrix[3].tolist()}. Is it transposed?")
    rotation = nearest_rotation(matrix[:3, :3])
    if np.abs(rotation - matrix[:3, :3]).max() > RIGID_TOLERANCE:
        raise ForehandError(f"{name} is not rigid: its upper 3×3 must be a rotation, with no scale, shear or mirror.")
    return pose(matrix[:3, 3], rotation)


def _is_rigid(x: list[float], y: list[float], z: list[float], last: list[float]) -> bool:
    """Plain arithmetic, as scenes are made of many poses and this is ten times quicker than numpy's."""
    errors = (
        x[0] * x[0] + x[1] * x[1] + x[2] * x[2] - 1,
        y[0] * y[0] + y[1] * y[1] + y[2] * y[2] - 1,
        x[0] * y[0] + x[1] * y[1] + x[2] * y[2],
        x[1] * y[2] - x[2] * y[1] - z[0],
        x[2] * y[0] - x[0] * y[2] - z[1],
        x[0] * y[1] - x[1] * y[0] - z[2],
        (x[3] + y[3] + z[3]) * 0,  # NaN unless the position is finite
    )
    return hypot(*errors) < 1e-12 and last == [0, 0, 0, 1]


def from_quaternion_xyzw(quaternion: ArrayLike, name: str) -> Array:
    """The 3×3 rotation of a quaternion that is of length one, give or take the rounding of a typed one."""
    q = checked_array(quaternion, (4,), name)
    if abs(np.linalg.norm(q) - 1) > 0.05:
        raise ForehandError(f"{name} must be a quaternion x, y, z, w of length 1, not {q.tolist()}.")
    return rotation_about(q[:3], 2 * np.arctan2(np.linalg.norm(q[:3]), q[3]))


def quaternion_wxyz(a_from_b: Array) -> Array:
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(a_from_b[:3, :3].copy()).as_quat(scalar_first=True)


def from_roll_pitch_yaw(angles: Array) -> Array:
    """The 3×3 rotation about the fixed x, y and z axes in turn."""
    about_x, about_y, about_z = rotation_about(np.eye(3), angles)
    return about_z @ about_y @ about_x


def poses_between(first: Array, last: Array, spacing: float, turn_spacing: float) -> Array:
    """Even steps along a straight line, turning steadily about one axis. They leave out `first` and end on `last`."""
    from scipy.spatial.transform import Rotation

    shift, spin = last[:3, 3] - first[:3, 3], Rotation.from_matrix(last[:3, :3] @ first[:3, :3].T).as_rotvec()
    count = int(np.ceil(max(np.linalg.norm(shift) / spacing, np.linalg.norm(spin) / turn_spacing, 1)))
    shares = np.arange(1, count + 1) / count
    return pose(
        first[:3, 3] + np.outer(shares, shift), rotation_about(spin, shares * np.linalg.norm(spin)) @ first[:3, :3]
    )
