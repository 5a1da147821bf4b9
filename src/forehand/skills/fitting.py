"""Making a network's goals true to the surfaces that were seen."""

from dataclasses import replace

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.clouds import voxel_means
from forehand.geometry.poses import Z, apply, pose, rotation_about, tilt, turn_about
from forehand.skills.goal import Goal

TOUCH, ROOM = 0.005, 0.015  # metres from the walls: within which a goal is moved, and that it is then given
TURNS = np.radians([0, 8, -8, 16, -16, 30, -30, 45, -45, 60, -60, 75, -75, 90])
SHIFTS = np.concatenate(
    [
        [(0, 0)],
        *(radius * rotation_about(Z, np.arange(8) * np.pi / 4)[:, :2, 0] for radius in (0.012, 0.025, 0.045, 0.065)),
    ]
)
UPRIGHT, LARGE = np.radians(20), 0.1


def central(goals: list[Goal]) -> Goal:
    """The one nearest all the others."""
    ends = np.array([apply(goal.transform, goal.start_points[:: len(goal.start_points) // 20]) for goal in goals[:32]])
    return goals[np.linalg.norm(ends[:, None] - ends, axis=3).mean(axis=(1, 2)).argmin()]


def footprint_axes(points: Array) -> Array:
    """The two level directions (2, 3) along the sides of the tightest rectangle around a cloud."""
    axes = rotation_about(Z, np.radians(np.arange(0, 90, 2.0))).mT[:, :2]
    return axes[np.ptp(axes @ points[:: len(points) // 1000 + 1].T, axis=2).prod(axis=1).argmin()]


def with_room(goal: Goal, moved: Array, target: Array) -> Goal:
    """A large, upright object's goal, turned and shifted as little as keeps it off the target's walls.

    The clouds are without strays.
    """
    placed = apply(goal.transform, moved)
    low, high = placed[:, 2].min(), placed[:, 2].max()
    walls = target[(low + 0.012 < target[:, 2]) & (target[:, 2] < max(high, low + 0.04))]
    if tilt(goal.transform) > UPRIGHT or not len(walls):
        return goal
    axes = footprint_axes(placed)
    ends = np.array([(placed @ axes.T).min(axis=0), (placed @ axes.T).max(axis=0)])
    centre, half = ends.mean(axis=0) @ axes, np.ptp(ends, axis=0) / 2
    if max(2 * half.max(), high - low) < LARGE:  # the network places the rest well enough
        return goal
    walls = voxel_means((walls - centre) * (1, 1, 0), 0.012) @ axes.T
    walls = walls[np.linalg.norm(walls, axis=1) < np.linalg.norm(half) + 0.06]
    if (np.abs(walls) < half + TOUCH).all(axis=1).sum() < 2:  # one may be a flying pixel
        return goal
    costs = 0.004 * np.abs(TURNS)[:, None] + 0.15 * np.linalg.norm(SHIFTS, axis=1)
    sides = footprint_axes(target)
    across, spots = target @ sides.T, (centre + SHIFTS @ axes) @ sides.T
    inside = (np.minimum(spots - across.min(axis=0), across.max(axis=0) - spots) > half.min()).all(axis=1)
    costs[:, 1:] += ~inside[1:]  # there is more room outside the target, but that is no goal
    turn, shift = np.unravel_index((costs - _clearances(walls, half).clip(max=ROOM)).argmin(), costs.shape)
    change = pose(SHIFTS[shift] @ axes) @ turn_about(centre, rotation_about(Z, TURNS[turn]), centre)
    return replace(goal, transform=change @ goal.transform)


def _clearances(walls: Array, half: Array) -> Array:
    """How far a rectangle is from the nearest of some points in its plane, at each turn and shift."""
    shifted = ((walls - SHIFTS[:, None]) @ (1, 1j)).astype(np.complex64)
    offsets = shifted * np.exp(-1j * TURNS).astype(np.complex64)[:, None, None]
    length, width = half.tolist()
    return np.maximum(np.abs(offsets.real) - length, np.abs(offsets.imag) - width).min(axis=2)
