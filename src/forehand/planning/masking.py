"""Taking the arm, and what it holds, out of a cloud that shows them."""

from typing import Any

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import Resident, inlined, kernel
from forehand.geometry.lanes import splat
from forehand.geometry.separation import apart
from forehand.geometry.vectors import Vector, dot, frame, place, place_back, subtract, vector
from forehand.planning.checker import Rig
from forehand.planning.doubts import aim
from forehand.planning.state import this_thread
from forehand.robots.robot import Robot

HALO = 0.012  # metres: a camera's error, within which a point belongs to the arm


def on_the_arm(robot: Robot, rig: Rig, q: Array, points: Array, halo: float = HALO) -> Array:
    """Whether each point is within `halo` of the arm."""
    marks = np.zeros(len(points), np.bool_)
    _mark(Resident(rig.body), this_thread.work, robot.frame_poses(q), np.ascontiguousarray(points), halo, marks)
    return marks


@inlined
def _within(p: Vector, centre: Vector, radius: float) -> bool:
    return dot(subtract(p, centre), subtract(p, centre)) < radius * radius


@kernel
def _mark(body: Any, w: Any, poses: Array, points: Array, halo: float, marks: Array) -> None:
    w.hasty = False
    spheres = body.geometry.spheres
    for group in body.groups:
        f = frame(poses[group.frame])
        centre = place(f, vector(group.bound))
        for i in range(len(points)):
            if not _within(vector(points[i]), centre, group.bound[3] + halo):
                continue
            local = place_back(f, vector(points[i]))
            for piece in body.geometry.pieces[group.first_piece : group.first_piece + group.pieces]:
                if marks[i] or not _within(local, vector(piece.bound), piece.bound[3] + halo):
                    continue
                near = False
                for k in range(piece.first_sphere, piece.first_sphere + piece.spheres):
                    near |= _within(local, vector(spheres[k]), spheres[k, 3] + halo)
                    marks[i] |= _within(local, vector(spheres[k]), max(spheres[k, 4] + halo, 0))
                if near and not marks[i]:
                    aim(w, (splat(points[i, 0]), splat(points[i, 1]), splat(points[i, 2])), 0)
                    marks[i] = not apart(w, body.geometry.hulls, piece.hull, f, f, w.target, 0, halo)
