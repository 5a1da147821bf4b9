"""An arm as the motion network knows it. This is stored with the weights, so they need none of the robot's files."""

from typing import NamedTuple

from forehand.geometry.arrays import Array


class ArmModel(NamedTuple):
    """Spheres about the size of the links. They guide the network; only the planner's proof vouches for a path."""

    frames: Array
    limits: Array  # (2, joints)
    levers: Array  # (joints,): metres that the arm moves for a radian of each
    spheres: Array  # (n, 5): a centre in its part's frame, a radius for obstacles, and a smaller one for the arm itself
    firsts: Array  # (parts + 1,): where each part's spheres begin
    part_frames: Array  # (parts,)
    bounds: Array  # (parts, 4)
    pairs: Array  # (m, 4): two spheres that may come to touch, and their frames
    points: Array  # (k, 3) on its surface, the first ones well spread
    point_frames: Array
    ball: Array  # (4,): that holds all that it reaches
