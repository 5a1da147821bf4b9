"""What counts as success. Apart from scripted demonstrations, only this module reads the assets' keypoints."""

import numpy as np
from scipy.spatial import Delaunay, cKDTree

from forehand.generation.layouts import open_drawer
from forehand.generation.placing import enclosed, lowered, nearest_free, occupancy
from forehand.generation.shown import bearing
from forehand.generation.tasks import Task
from forehand.geometry.arrays import Array
from forehand.geometry.poses import Z, apply, invert
from forehand.simulation.assets.asset import Asset
from forehand.simulation.world import Layout

LEAST_TIP, LEAST_MOUTH_TIP = np.radians((30, 60))
MOST_TILT_ON_THE_WAY = np.radians(15)
HIGHEST_POUR = 0.2  # metres above the rim
MOST_LEAN, MOST_SWING = np.radians((25, 35))  # from the demonstration's attitude, and from its side of the target
SLACK = 0.03  # metres that a goal may be above where it rests, or further off than the demonstration


def over_opening(points: Array, target: Asset) -> Array:
    """Whether points in the target's frame lie within its rim, seen from above."""
    return Delaunay(target.keypoints["rim"][:, :2]).find_simplex(points[..., :2]) >= 0


def spout_at(moved: Asset, target_from_object: Array) -> Array:
    points = apply(
        target_from_object, np.atleast_2d(moved.keypoints["mouth" if "mouth" in moved.keypoints else "spout"])
    )
    return points[points[:, 2].argmin()]


def placement_fault(task: Task, moved: Asset, target: Asset, target_from_object: Array) -> str | None:
    """Why an object at this pose has not done the task, or None if it has."""
    if task.kind == "pour":
        return _pour_fault(moved, target, target_from_object)
    if task.relation.startswith("inside"):
        return None if _is_inside(task, moved, target, target_from_object) else "not inside"
    if target_from_object[2, :3] @ task.attitude < np.cos(MOST_LEAN):
        return "wrong way up"
    if task.relation == "on top":
        rested = _resting(moved, target, target_from_object)
        middle = apply(target_from_object, moved.middle)[:2]
        over = (target.bounds[0, :2] < middle).all() and (middle < target.bounds[1, :2]).all()
        return (
            None if over and rested is not None and np.abs(rested - target_from_object).max() < SLACK else "not on top"
        )
    (side, gap) = bearing(moved, target, target_from_object)
    lowest = apply(target_from_object, moved.vertices)[:, 2].min()
    if task.side[2] > 0.9:  # over an opening, the nearest surface may be far to one side
        gap = min(gap, max(lowest - target.bounds[1, 2], 0))
    # A goal may lie on any side of a target that is the same all round, so only its elevation is held to.
    astray = abs(np.arcsin(side[2]) - np.arcsin(np.clip(task.side[2], -1, 1))) > MOST_SWING
    aloft = task.rests and lowest > SLACK
    return "not near" if astray or aloft or gap > task.gap + SLACK else None


def _pour_fault(moved: Asset, target: Asset, target_from_object: Array) -> str | None:
    spout, rim_height = spout_at(moved, target_from_object), target.keypoints["rim"][:, 2].mean()
    if not over_opening(spout, target) or not 0 < spout[2] - target.bounds[0, 2] < rim_height + HIGHEST_POUR:
        return "spout not over the opening"
    if "mouth" in moved.keypoints:
        return None if target_from_object[2, 2] <= np.cos(LEAST_MOUTH_TIP) else "not tipped enough"
    return None if -target_from_object[2, 0] >= np.sin(LEAST_TIP) else "not tipped enough"  # towards the spout


def _resting(moved: Asset, target: Asset, target_from_object: Array) -> Array | None:
    free = nearest_free(moved, target_from_object, occupancy(target))
    return None if free is None else lowered(moved, free, target)


def _is_inside(task: Task, moved: Asset, target: Asset, target_from_object: Array) -> bool:
    vertices = apply(target_from_object, moved.vertices)
    if "rim" in target.keypoints:
        rim_height = target.keypoints["rim"][:, 2].mean()
        return bool(over_opening(vertices, target).mean() >= 0.8 and -0.01 < vertices[:, 2].min() < rim_height - 0.005)
    link = open_drawer(target) if task.relation == "inside link" else None
    low, high = (target.body_alone() if link is None else target.link_alone(link)).bounds
    rested = _resting(moved, target, target_from_object)
    shift = np.full(3, np.inf) if rested is None else (rested - target_from_object)[:3, 3]
    if rested is None or np.abs(shift[:2]).max() > 0.011 or shift[2] > SLACK:
        return False
    within = ((low < vertices) & (vertices < high + SLACK * Z)).all(axis=1).mean() >= 0.8
    return bool(within and enclosed(moved, rested[:3, :3], rested[None, :3, 3], target, exit=False)[0])


def goal_fault(task: Task, moved: Asset, target: Asset, target_from_object: Array) -> str | None:
    """As `placement_fault`, for a predicted goal: one that is held must also be clear of the target and the table."""
    fault = placement_fault(task, moved, target, target_from_object)
    if fault or not task.holds:
        return fault
    surface = apply(target_from_object, moved.surface(0.005))
    gaps, _ = cKDTree(target.surface(max(0.002, target.size / 200))).query(surface, distance_upper_bound=0.002)
    return "collision" if surface[:, 2].min() < 0 or np.isfinite(gaps).any() else None


def joint_fault(task: Task, target: Asset, index: int, motion: Array) -> str | None:
    """A link's predicted motion is right if it ends near some opening close to the goal's, for how far it goes."""
    link, alone, (first, last) = target.links[index], target.link_alone(index), task.openings
    points = alone.surface(alone.size / 10)
    openings = np.clip(last + np.linspace(-0.2, 0.2, 21) * abs(last - first), 0, 1)
    predicted = apply(motion, points)
    error = min(np.linalg.norm(apply(link.motion_to(o), points) - predicted, axis=1).mean() for o in openings)
    way = np.linalg.norm(apply(link.motion_to(last), points) - points, axis=1).mean()
    return None if error < 0.25 * way else "off its track"


def layout_fault(task: Task, layout: Layout, transform: Array) -> str | None:
    """What is wrong with a predicted goal of any kind, given in the base frame."""
    (moved, base_from_object), (target, base_from_target) = layout.moved, layout.objects["target"]
    goal = invert(base_from_target) @ transform @ base_from_object
    return (
        goal_fault(task, moved, target, goal) if layout.link is None else joint_fault(task, target, layout.link, goal)
    )


def opening_fault(task: Task, index: int, openings: Array) -> str | None:
    """`openings` are those of all the target's links: at the end, or for a press the deepest that each went."""
    first, last = task.openings
    if task.kind == "press" and np.delete(openings, index).max(initial=0) > 0.5:
        return "pressed another too"
    return (
        None
        if (last - openings[index]) / (last - first) < (0.1 if task.kind == "close" else 0.25)
        else "not far enough"
    )
