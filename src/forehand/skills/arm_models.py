"""Fitting the motion network's model of an arm to a robot."""

from itertools import combinations

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.clouds import farthest_points
from forehand.geometry.pieces import bounding_sphere
from forehand.geometry.poses import apply
from forehand.networks.motion.arm import ArmModel
from forehand.planning.checker import make_rig
from forehand.planning.planner import Planner
from forehand.planning.scene import Scene
from forehand.robots.robot import Robot
from forehand.robots.surface import fixed_points

PART = 0.15  # metres: about the length of a part that has its own reading
HAND_PARTS, MOST_SPHERES = 4, 24  # at least, for the tool's frame; and at most, for any frame
LEAST_LEVER = 0.08


def arm_model(robot: Robot, points: int) -> ArmModel:
    rig, rng = make_rig(robot, None), np.random.default_rng(0)
    samples = rng.uniform(np.maximum(robot.lower, -np.pi), np.minimum(robot.upper, np.pi), (3000, len(robot.lower)))
    free = samples[Planner(robot, Scene()).are_free(samples)][:1500]
    geometry, by_frame = rig.body.geometry, dict[int, list[Array]]()
    for group in rig.body.groups:
        for piece in geometry.pieces[group["first_piece"] :][: group["pieces"]]:
            x, y, z, outer, inner = geometry.spheres[piece["first_sphere"] :][: piece["spheres"]].astype(float).T
            inner = np.maximum(inner, 0.6 * outer)
            rows = np.column_stack([x, y, z, 0.4 * outer + 0.6 * inner, inner, np.full(len(x), piece["link"])])
            by_frame.setdefault(int(group["frame"]), []).append(rows)
    parts = [
        (frame, part)
        for frame in sorted(by_frame)
        for part in _parts(np.concatenate(by_frame[frame]), HAND_PARTS if frame == robot.links[robot.tool].frame else 1)
    ]
    part_frames, sizes = np.array([frame for frame, _ in parts]), [len(part) for _, part in parts]
    spheres, frames = np.concatenate([part for _, part in parts]), part_frames.repeat(sizes)

    def centres(q: Array) -> Array:
        return apply(robot.frame_poses(q)[:, frames], spheres[:, None, :3])[:, :, 0]

    placed = centres(free)
    moves = [
        np.linalg.norm(centres(free + step) - placed, axis=2).max(axis=1).mean() for step in 0.01 * np.eye(len(free.T))
    ]
    point_frames, surface = fixed_points(robot, points)
    order = farthest_points(apply(robot.frame_poses(free[0])[point_frames], surface[:, None])[:, 0], points)
    middle = robot.frame_poses(free[0])[1, :3, 3]
    return ArmModel(
        robot.frames.copy(),
        np.array([robot.lower, robot.upper]),
        np.maximum(np.array(moves) / 0.01, LEAST_LEVER),
        spheres[:, :5].copy(),
        np.cumsum([0, *sizes]),
        part_frames,
        np.array([bounding_sphere(part) for _, part in parts]),
        _pairs(spheres, frames, placed, rig.ignored),
        surface[order],
        point_frames[order].astype(np.int64),
        np.append(middle, np.linalg.norm(placed - middle, axis=2).max()),
    )


def _parts(spheres: Array, least: int) -> list[Array]:
    spheres = spheres[farthest_points(spheres[:, :3].copy(), min(len(spheres), MOST_SPHERES))]
    count = int(np.clip(round(np.linalg.norm(np.ptp(spheres[:, :3], axis=0)) / PART), least, 4))
    nearest = np.linalg.norm(spheres[:, None, :3] - spheres[:count, :3], axis=2).argmin(axis=1)
    return [spheres[nearest == part] for part in np.unique(nearest)]


def _pairs(spheres: Array, frames: Array, placed: Array, ignored: Array) -> Array:
    """Those that come near in some free configurations, and are well apart in most."""
    first, second = np.array(list(combinations(range(len(spheres)), 2))).T
    links = spheres[:, 5].astype(int)
    kept = ~ignored[links[first], links[second]] & (frames[first] != frames[second])
    first, second = first[kept], second[kept]
    gaps = np.linalg.norm(placed[:, first] - placed[:, second], axis=2) - spheres[first, 4] - spheres[second, 4]
    kept = (gaps.min(axis=0, initial=1) < 0.03) & ((gaps < 0.015).mean(axis=0) < 0.15)
    return np.ascontiguousarray(np.column_stack([first, second, frames[first], frames[second]])[kept])
