"""From a goal as users give it to the configurations that a search may end on."""

import numpy as np
from numpy.typing import ArrayLike

from forehand.errors import ForehandError
from forehand.geometry.arrays import Array, checked_array
from forehand.geometry.poses import checked_pose
from forehand.robots.robot import Robot

MAX_GOALS = 1000


def axes(value: ArrayLike) -> int:
    """As `np.ndim`, but ragged input is left for the array check to name."""
    return value.ndim if isinstance(value, np.ndarray) else np.asarray(value, dtype=object).ndim


class Goals:
    """Joint positions, a set of them, a 4×4 tool pose, or a set of those."""

    def __init__(self, robot: Robot, goal: ArrayLike, start: Array) -> None:
        self.robot, self.start, joints = robot, start, len(robot.joint_names)
        array = checked_array(goal, (None,) * min(max(axes(goal), 1), 3), "The goal")
        # For an arm of four joints, only the last row tells a pose from four goals.
        is_pose = array.shape[-2:] == (4, 4) and (joints != 4 or array.ndim == 3 or array[3].tolist() == [0, 0, 0, 1])
        members = array.reshape(-1, 4, 4) if is_pose else np.atleast_2d(array)
        if not 0 < len(members) <= MAX_GOALS:
            raise ForehandError(f"A set of goals has from 1 to {MAX_GOALS:,} members, and this has {len(members):,}.")
        self.poses = [checked_pose(each, "The goal pose") for each in members] if is_pose else []
        self.given = np.array([] if is_pose else [robot.checked_joints(q, "The goal") for q in members]).reshape(
            -1, joints
        )

    @property
    def can_vary(self) -> bool:
        """Whether another seed may find other configurations."""
        return bool(self.poses) and self.robot.dimensions is None

    def configurations(self, seed: int, either_way: bool = False) -> Array:
        """Nearest first. A continuous joint goes the short way round, or with `either_way` the long way too."""
        found = np.concatenate([self.given, *(self.robot.postures(pose, self.start, seed) for pose in self.poses)])
        found += self.robot.wraps * 2 * np.pi * np.round((self.start - found) / (2 * np.pi))
        if either_way:
            turns = 2 * np.pi * np.eye(len(self.start))[self.robot.wraps]
            found = np.concatenate([found, *(found + turn * np.where(self.start > found, 1, -1) for turn in turns)])
        return found[((found - self.start) ** 2).sum(axis=1).argsort(kind="stable")[:MAX_GOALS]]
