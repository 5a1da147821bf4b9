"""The limits of the chosen joints."""

from typing import NamedTuple

import numpy as np

from forehand.errors import ForehandError
from forehand.geometry.arrays import Array
from forehand.robots.structure import Structure

UNSTATED_VELOCITY = {"revolute": 1.0, "prismatic": 0.25}  # per second
UNSTATED_RAMP = 1.0  # seconds from rest to full speed


class Limits(NamedTuple):
    lower: Array
    upper: Array
    max_velocity: Array
    max_acceleration: Array
    wraps: Array  # whether a whole turn of the joint changes nothing


def joint_limits(structure: Structure) -> Limits:
    """Each joint's own limits, narrowed so that the joints that mimic it keep within theirs."""
    rows = []
    for joint in structure.joints:
        if joint.lower > joint.upper:
            raise ForehandError(
                f"{joint.name} has a lower limit of {joint.lower:g}, above its upper of {joint.upper:g}."
            )
        if joint.kind == "prismatic" and np.isinf(joint.upper - joint.lower):
            raise ForehandError(f"{joint.name} slides without limit. Give it a range, or leave it out of `joints`.")
        lower, upper, acceleration = joint.lower, joint.upper, joint.acceleration or np.inf
        velocity, periodic = joint.velocity or UNSTATED_VELOCITY[joint.kind], True
        for follower, (leader, multiplier, offset) in structure.followers:
            if leader == joint.name and multiplier:
                low, high = sorted((limit - offset) / multiplier for limit in (follower.lower, follower.upper))
                if max(low, lower) < min(high, upper):  # many files copy the leader's range, with the wrong sign
                    lower, upper = max(low, lower), min(high, upper)
                velocity = min(velocity, (follower.velocity or np.inf) / abs(multiplier))
                acceleration = min(acceleration, (follower.acceleration or np.inf) / abs(multiplier))
                periodic &= follower.kind == "revolute" and multiplier % 1 == 0
        if not joint.acceleration:
            acceleration = min(acceleration, velocity / UNSTATED_RAMP)
        rows.append((lower, upper, velocity, acceleration, periodic and upper - lower == np.inf))
    return Limits(*map(np.array, zip(*rows, strict=True)))
