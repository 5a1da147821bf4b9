"""Where an object should end up."""

from dataclasses import dataclass
from functools import cached_property

from forehand.geometry.arrays import Array
from forehand.geometry.poses import apply


@dataclass(frozen=True, eq=False)
class Goal:
    transform: Array  # 4×4 in the base frame: takes the object's points to the goal
    start_points: Array
    anchor: Array  # the part of the object that does the work, such as a spout, where it is now
    confidence: float  # the share of the network's votes that agree on the anchors, from 0 to 1

    @cached_property
    def points(self) -> Array:
        """Where each finite point of the object goes."""
        return apply(self.transform, self.start_points)
