"""Contact transfer (CPCA, ForeRobo II-C): carrying one demonstration's near contacts over to other objects.

Equations 4 and 6 need only the mean of the contacts on each side, which we call that side's anchor. Each side is
registered by itself, so n + m registrations label n × m pairs.
"""

from functools import lru_cache
from typing import NamedTuple

import mujoco
import numpy as np

from forehand.errors import ForehandError
from forehand.generation.demonstration import Demonstration
from forehand.generation.features import COARSE, FeatureCloud, describe
from forehand.geometry.arrays import Array, unit
from forehand.geometry.cpd import Drift, squared_distances
from forehand.geometry.poses import Z, apply, invert, pose, rotation_about, tilt
from forehand.simulation.assets.asset import Asset
from forehand.simulation.models import shows
from forehand.simulation.stage import Stage

NEAR = 0.03  # how much longer than the shortest ray a contact's ray may be
FACING = 0.015  # and how much further than the nearest an object's point may be from the middle of a ring of them
LIFT = 0.002  # so that no ray starts within an object that rests on the target
SCATTER = 0.037  # metres by which transferred contacts may be more spread than the demonstration's
RIVALS = 550  # points away from the contacts that are followed too
LEEWAY = 0.15  # how far from its drifted place a contact may find its match, as a share of the asset's size


class Contacts(NamedTuple):
    on_object: Array  # (m, 3), in the object's frame
    on_target: Array  # (m, 3), in the target's frame
    gaps: Array  # (m, 3): direction times distance, from the target to the object, in the target's frame


def near_contacts(demonstration: Demonstration, object_points: Array, target_points: Array) -> Contacts:
    """Cast a ray from each of the target's points at the nearest part of the object, and keep the short ones."""
    goal = pose(LIFT * Z) @ demonstration.target_from_object
    stage = Stage({"object": (demonstration.moved, goal), "target": (demonstration.target, pose())})
    model, data = stage.model, stage.data
    placed = apply(goal, object_points)
    rays = unit(placed[squared_distances(target_points, placed).argmin(axis=1)] - target_points)
    lengths, geom, lead = np.full(len(rays), np.inf), np.zeros(1, np.int32), 1e-4
    for i, (start, ray) in enumerate(zip(target_points, rays, strict=True)):
        length = mujoco.mj_ray(model, data, start + lead * ray, ray, None, True, -1, geom)
        if length >= 0 and shows(model, model.geom_bodyid[geom[0]], "object"):
            lengths[i] = length + lead
    if np.isinf(lengths).all():
        raise ForehandError("In the demonstration, no part of the target faces the object.")
    near = lengths < lengths.min() + NEAR
    gaps = rays[near] * lengths[near, None]
    return Contacts(apply(invert(goal), target_points[near] + gaps), target_points[near], gaps - LIFT * Z)


class _Side:
    """One of the demonstration's objects, with its contacts, ready to be registered to others of its kind."""

    def __init__(self, cloud: FeatureCloud, contacts: Array, distinctive: bool = True) -> None:
        """Contacts in the middle of a flat top are not `distinctive`: features could only pull them astray."""
        self._distinctive = distinctive
        distances, boxed = squared_distances(contacts, cloud.points), _in_unit_box(cloud.points)
        elsewhere = np.flatnonzero(distances.min(axis=0) > NEAR**2)[:RIVALS]
        followed = np.append(distances.argmin(axis=1), elsewhere)
        self._drift, self._coarse_features = Drift(boxed[:COARSE]), cloud.features[:COARSE]
        self._points, self._features, self._contacts = boxed[followed], cloud.features[followed], len(contacts)

    def map_contacts(self, other: FeatureCloud) -> Array:
        """Equations 1 and 2."""
        boxed = _in_unit_box(other.points)
        unlikeness = squared_distances(self._coarse_features, other.features[:COARSE])
        drifted = self._drift.carry(self._points, boxed[:COARSE], unlikeness)
        if not self._distinctive:
            return other.points[squared_distances(drifted[: self._contacts], boxed).argmin(axis=1)]
        costs = squared_distances(drifted, boxed) / (2 * LEEWAY**2) + squared_distances(self._features, other.features)
        # A place that some other part explains as well, such as a handle's corner, is no match for a contact.
        own, rivals = np.split(costs, [self._contacts])
        return other.points[(own - rivals.min(axis=0, initial=costs.max())).argmin(axis=1)]


def _spread(points: Array) -> float:
    return float(np.sqrt(points.var(axis=0).sum()))


def _in_unit_box(points: Array) -> Array:
    return (points - points.min(axis=0)) / np.ptp(points, axis=0)


def _all_round(contacts: Contacts, moved: Array, target_from_object: Array) -> tuple[Array, Array]:
    """For a goal that holds from any side: the contacts of every such side, and the object's points that face them all.

    One side's alone would keep a spout the same distance from the near rim, and so off the middle of a wider cup.
    """
    highest = contacts.on_target[contacts.on_target[:, 2] > contacts.on_target[:, 2].max() - 0.01]  # a rim, or a top
    some = highest[:: len(highest) // 16 + 1]
    ring = (some @ rotation_about(Z, np.arange(8) * np.pi / 4)).reshape(-1, 3)
    offsets = apply(target_from_object, moved) - ring.mean(axis=0)
    # What is tipped faces them with its spout, and anything else with its base.
    distances = np.linalg.norm(offsets, axis=1) if tilt(target_from_object) > 0.5 else offsets[:, 2]
    return moved[distances < distances.min() + FACING], ring


class ContactTransfer:
    """With the demonstration's rotation (equation 5), putting one anchor on the other is equation 6."""

    def __init__(self, demonstration: Demonstration, with_appearance: bool = True) -> None:
        self._describe = lambda asset: describe(asset, with_appearance)
        moved, target = self._describe(demonstration.moved), self._describe(demonstration.target)
        contacts, goal = near_contacts(demonstration, moved.points, target.points), demonstration.target_from_object
        ends = (contacts.on_target + contacts.gaps).mean(axis=0), apply(goal, demonstration.moved.bounds.mean(axis=0))
        lowest = apply(goal, moved.points)[apply(goal, moved.points)[:, 2].argmin()]
        room = max(0.6 * np.abs(demonstration.target.bounds[:, :2]).min(), 0.01)
        self.central = bool(min(np.linalg.norm(point[:2]) for point in (*ends, lowest)) < room)
        flat = np.linalg.norm(contacts.gaps, axis=1).min() < 0.012
        on_object, on_target = _all_round(contacts, moved.points, goal) if self.central else contacts[:2]
        self._object, self._target = _Side(moved, on_object), _Side(target, on_target, not (self.central and flat))
        # The gap is taken between the demonstration's own contacts as they map, so that it transfers to itself exactly.
        own = self._object.map_contacts(moved)
        self._spread, self.place = _spread(own), apply(goal, own.mean(axis=0))
        self._gap = self.place - self._target.map_contacts(target).mean(axis=0)
        self.object_anchor, self.target_anchor = lru_cache(2)(self._object_anchor), lru_cache(2)(self._target_anchor)

    def _object_anchor(self, asset: Asset) -> Array | None:
        """None if the contacts scatter, as when some go to a short spout and some to a corner of the handle."""
        mapped = self._object.map_contacts(self._describe(asset))
        return mapped.mean(axis=0) if _spread(mapped) < 1.5 * self._spread + SCATTER else None

    def _target_anchor(self, asset: Asset) -> Array:
        return self._target.map_contacts(self._describe(asset)).mean(axis=0) + self._gap
