"""The hinge or slide behind a link's predicted motion, made true to the flat face that the camera sees on it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from forehand.geometry.arrays import Array, unit
from forehand.geometry.poses import Z, apply, joint_motion, rotation_about
from forehand.skills.goal import Goal

LEAST_SWING, NEARLY_LEVEL = np.radians((20, 13))
FLAT, PLANES = 0.005, 400  # metres from a face that count as on it; and how many are tried
HIDDEN_EDGE = 0.06  # a predicted hinge this far past the seen face is trusted over the face's edge


@dataclass(frozen=True, eq=False)
class Track:
    axis: Array
    amount: float  # metres or radians, to the goal
    hinge: Array | None = None

    def at(self, share: ArrayLike) -> Array:
        """The link's motion for shares of the way."""
        return joint_motion(self.axis, self.amount * np.asarray(share), self.hinge)

    def way(self, point: Array, share: float = 0.0) -> Array:
        """The direction in which a point of the link is then going."""
        return unit(apply(self.at(share + 1e-3), point) - apply(self.at(share), point))

    def length(self, point: Array) -> float:
        return self.amount * (
            1.0 if self.hinge is None else float(np.linalg.norm(np.cross(point - self.hinge, self.axis)))
        )


class Face(NamedTuple):
    normal: Array  # towards the camera
    points: Array

    def heights(self, points: Array) -> Array:
        return (points - self.points.mean(axis=0)) @ self.normal


def _face(points: Array, eye: Array, axis: Array, slides: bool) -> Face:
    """The largest that suits the joint: along a hinge; or across a slide, as a drawer's front is, or else along it."""
    rng = np.random.default_rng(0)
    a, b, c = points[rng.integers(len(points), size=(3, PLANES))]
    normals, few = unit(np.cross(b - a, c - a)), rng.permutation(points)[:1500]
    along = np.abs(normals @ axis)
    suits = 4 * (along > 0.75) + (along < 0.3) * (np.abs(normals[:, 2]) < 0.3) if slides else along < 0.4
    best = (
        (np.abs(few @ normals.T - (a * normals).sum(axis=1)) < FLAT).sum(axis=0) * suits * normals.any(axis=1)
    ).argmax()
    normal, origin = normals[best], a[best]
    for _ in range(3):
        on = points[np.abs((points - origin) @ normal) <= FLAT]
        origin = on.mean(axis=0)
        normal = np.linalg.eigh((on - origin).T @ (on - origin))[1][:, 0]
    return Face(normal * np.sign(normal @ (eye - origin)), on)


def _like(direction: Array, rough: Array) -> Array:
    return unit(direction) * np.sign(direction @ rough)


def recover(goal: Goal, eye: Array) -> tuple[Track, Face]:
    points, spin = goal.start_points, Rotation.from_matrix(goal.transform[:3, :3]).as_rotvec()
    if np.linalg.norm(spin) < LEAST_SWING:
        shift = apply(goal.transform, goal.anchor) - goal.anchor
        way, length = unit(shift), float(np.linalg.norm(shift))
        if abs(way[2]) > 0.6:  # a key is too small to have a face worth fitting
            top = points[points[:, 2] > np.quantile(points[:, 2], 0.9) - FLAT / 2]
            return Track(_like(Z, way), length), Face(Z, top)
        face = _face(points, eye, way, slides=True)
        return Track(
            _like(face.normal * (1, 1, 0) if abs(face.normal @ way) > 0.5 else np.cross(face.normal, Z), way), length
        ), face
    axis, face = unit(spin), _face(points, eye, unit(spin), slides=False)
    if abs(axis[2]) > 0.7:
        axis = _like(Z, axis)
    elif abs(face.normal[2]) < 0.9:
        axis = _like(np.cross(face.normal, Z), axis)
    else:  # a level lid: its hinge runs along a side of the tightest rectangle
        options = rotation_about(Z, np.radians(np.arange(-25, 26))) @ unit(axis * (1, 1, 0))
        axis = options[
            (np.ptp(face.points @ options.T, axis=0) * np.ptp(face.points @ np.cross(options, Z).T, axis=0)).argmin()
        ]
    across, middle = unit(np.cross(face.normal, axis)), face.points.mean(axis=0)
    edges, predicted = np.quantile((face.points - middle) @ across, (0.003, 0.997)), (goal.anchor - middle) @ across
    edge = edges[int(predicted > 0)]
    angle = float(np.linalg.norm(spin))
    if abs(axis[2]) < 0.1:  # a lid that ends nearly level ends level
        end = rotation_about(axis, angle) @ face.normal
        short = float(np.arcsin(np.clip(np.cross(end, Z) @ axis * np.sign(end[2]), -1, 1)))
        angle += short * (abs(short) < NEARLY_LEVEL)
    return Track(
        axis,
        angle,
        middle + across * (predicted if abs(predicted) > abs(edge) + HIDDEN_EDGE else edge),
    ), face
