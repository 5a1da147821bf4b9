"""Fresh training samples for a goal network, drawn from stored views and goals."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from forehand.geometry.arrays import Array
from forehand.geometry.poses import Z, apply, invert, rotation_about, turn_about, yaw
from forehand.networks.goal.interface import PHRASES, GoalBatch

STATES = 10  # of one scene, in consecutive rows
COLUMNS = (
    *("object_points", "target_points", "object_anchor", "target_anchor", "base_from_object", "base_from_target"),
    *("transform", "any_heading", "link", "sentence"),
)
TURN = 0.8  # radians: the spread of the object's turn about the vertical on its way to the goal
WORKSPACE = 0.7  # metres from the base, along x and y


class Wording(NamedTuple):
    """How each scene's task may be put in words, and how often the scene is drawn."""

    vectors: Array  # (tasks, phrasings, PHRASES, width)
    task: Array  # (scenes,)
    odds: Array  # (scenes,), summed so far, up to 1

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        rows = np.searchsorted(self.odds[:-1], rng.random(size))
        return rows, self.vectors[self.task[rows], rng.integers(self.vectors.shape[1], size=size)]


class GoalScenes(NamedTuple):
    """The states of each scene lie along the second axis. Points and anchors are in their own asset's frame."""

    object_views: Array  # (scenes, STATES, points, 3)
    target_views: Array
    target_from_object: Array  # (scenes, STATES, 4, 4)
    object_anchor: Array  # (scenes, STATES, 3)
    target_anchor: Array
    any_heading: Array  # (scenes,): whether the goal holds at any turn about the target's vertical
    jointed: Array  # (scenes,): whether the object is a link of the target
    sentence: Array  # (scenes,)

    @classmethod
    def from_rows(cls, shards: Iterable[Mapping[str, Any]], points: tuple[int, int]) -> "GoalScenes":
        """From a data set of goal states, keeping the first `points` of each cloud, which are well spread."""
        parts, sentences = [], []
        for rows in shards:
            to_object, to_target = invert(rows["base_from_object"]), invert(rows["base_from_target"])
            columns = (
                apply(to_object, rows["object_points"][:, : points[0]]),
                apply(to_target, rows["target_points"][:, : points[1]]),
                to_target @ rows["transform"] @ rows["base_from_object"],
                apply(to_object, rows["object_anchor"][:, None])[:, 0],
                apply(to_target, rows["target_anchor"][:, None])[:, 0],
                rows["any_heading"],
                rows["link"] >= 0,
            )
            whole = len(to_object) // STATES
            parts.append([c[: whole * STATES].reshape(whole, STATES, *c.shape[1:]).astype(np.float32) for c in columns])
            sentences += list(rows["sentence"][: whole * STATES : STATES])
        *arrays, any_heading, jointed = map(np.concatenate, zip(*parts, strict=True))
        return cls._make([*arrays, any_heading.all(axis=1), jointed.all(axis=1), np.array(sentences)])

    def sample(self, rng: np.random.Generator, size: int = 32, wording: Wording | None = None) -> GoalBatch:
        """No two samples are alike: view, goal, heading, proportions, handedness and noise all vary.

        Where any heading will do, the target is turned to suit the object's. A link and its body vary as one.
        """
        rows, words = wording.draw(rng, size) if wording else (rng.integers(len(self.jointed), size=size), None)
        (state, *others), jointed = rng.integers(STATES, size=(3, size)), self.jointed[rows]
        first, second = np.where(jointed, state, others)
        goal, anchor, place = (each[rows, state] for each in self[2:5])
        offset = apply(goal, anchor[:, None])[:, 0] - place
        mirror = np.eye(3) * np.where(rng.random((size, 1, 1)) < 0.5, (1, -1, 1), 1)
        object_turn = rotation_about(Z, rng.uniform(0, 2 * np.pi, size)) @ mirror
        between = np.where(
            self.any_heading[rows], rng.normal(0, TURN, size) - yaw(goal), rng.uniform(0, 2 * np.pi, size)
        )
        target_turn = object_turn @ rotation_about(Z, between * ~jointed)
        scale = np.exp(rng.normal(0, 0.1, (size, 1, 1)))
        moved, anchor = _varied(self.object_views[rows, first], anchor, object_turn * scale, ~jointed, rng)
        target, place = _varied(self.target_views[rows, second], place, target_turn * scale, ~jointed, rng)
        rotation = target_turn @ goal[:, :3, :3] @ np.swapaxes(object_turn, 1, 2)
        here, there = rng.uniform(-1, 1, (2, size, 3)) * (WORKSPACE, WORKSPACE, 0) + rng.normal(0, 0.1, (size, 1)) * Z
        there = np.where(jointed[:, None], here, there)
        moved, anchor, target, place = moved + here[:, None], anchor + here, target + there[:, None], place + there
        transform = turn_about(anchor, rotation, place + (target_turn * scale @ offset[..., None])[..., 0])
        arrays = (
            moved,
            target,
            anchor,
            place,
            transform,
            jointed,
            np.zeros((size, PHRASES, 0)) if words is None else words,
        )
        return GoalBatch(*(torch.from_numpy(array).float() for array in arrays))


def _varied(
    views: Array, anchors: Array, turn: Array, reshaped: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Views and their anchors, reshaped together where flagged, then turned; the views are also jittered."""
    size, amount = len(views), reshaped[:, None, None]
    points = np.concatenate([anchors[:, None], views], axis=1)
    heights = points[..., 2:] / points[..., 2:].max(axis=1, keepdims=True).clip(0.01)
    taper = np.exp(amount * rng.normal(0, 0.12, (size, 1, 1)) * (heights - 0.5) * (1, 1, 0))
    stretch = np.exp(amount * rng.normal(0, (0.04, 0.04, 0.12), (size, 1, 3)))
    lean = np.eye(3) + amount * rng.normal(0, 0.015, (size, 3, 3))  # as from an imperfect calibration
    points = points * taper * stretch @ np.swapaxes(turn @ lean, 1, 2)
    jitter = rng.standard_normal(points[:, 1:].shape) * rng.uniform(0, 0.0015, (size, 1, 1))
    return points[:, 1:] + jitter, points[:, 0]
