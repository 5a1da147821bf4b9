"""The task that a user's demonstration shows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from forehand.errors import ForehandError
from forehand.generation.demonstration import Demonstration
from forehand.generation.layouts import open_drawer
from forehand.generation.placing import enclosed, occupancy, probes
from forehand.generation.tasks import Kind, Relation, Task, make_task
from forehand.geometry.arrays import Array, unit
from forehand.geometry.poses import Z, apply, pose, tilt
from forehand.simulation.assets.asset import PRESSED, Asset
from forehand.simulation.assets.categories import Category
from forehand.simulation.assets.library import Library
from forehand.simulation.stage import GROUND, Stage

SUNK, FARTHEST = 0.003, 0.25  # metres that the object may overlap the target, and be from it
LET_GO = 0.015  # metres that an object may shift and still count as having been put down


def with_its_assets(library: Library, shown: Demonstration) -> Library:
    """A demonstration carries its own objects, so it can teach categories that the library lacks."""
    lacking = {
        asset.category: asset
        for asset in (shown.target, shown.object)
        if asset and asset.category not in library.categories
    }
    added = [each for name, each in library.categories.items() if library.own_of(name)]
    added += [Category(name, name, ()) for name in lacking]
    shut = [asset.opened([0] * len(asset.links)) for asset in lacking.values()]
    return Library([*library.own, *shut], added) if lacking else library


def bearing(moved: Asset, target: Asset, target_from_object: Array) -> tuple[Array, float]:
    """The way from the target's middle to the object's, and the gap between their surfaces."""
    surface = apply(target_from_object, moved.surface(moved.size / 40))
    way = apply(target_from_object, moved.middle) - target.middle
    return unit(way), float(cKDTree(target.surface(max(target.size / 100, 0.002))).query(surface)[0].min())


def _let_go(shown: Demonstration) -> tuple[Array | None, set[str]]:
    """Where the object rests and on what, if it stays where it is put."""
    stage = Stage({"object": (shown.moved, shown.target_from_object), "target": (shown.target, pose())}, ["object"], 0)
    if sunk := stage.touching("object", SUNK):
        other = GROUND if GROUND in sunk else shown.target.category
        raise ForehandError(f"The {shown.moved.category} overlaps the {other}. Move it clear.")
    rested = stage.settle("object")
    corners = [apply(each, shown.moved.vertices) for each in (shown.target_from_object, rested) if each is not None]
    if rested is None or np.linalg.norm(corners[0] - corners[1], axis=1).max() > LET_GO:
        return None, set()
    return rested, stage.touching("object")


def _relation(shown: Demonstration, rested: Array) -> Relation:
    raised = rested[:3, 3] + 2 * occupancy(shown.target).cell * Z
    if not enclosed(shown.moved, rested[:3, :3], raised[None], shown.target)[0] or shown.target.bounds[1, 2] < 0.04:
        return "on top"
    drawer, middle = open_drawer(shown.target), apply(rested, shown.moved.bounds.mean(axis=0))
    return "inside link" if drawer is not None and middle[0] > shown.target.body_alone().bounds[1, 0] else "inside"


def task_shown(shown: Demonstration, library: Library, sentence: str | None = None) -> Task:
    """Physics tells the kinds apart: an object that would stay is put down, and one that would fall is held."""
    target = shown.target
    if shown.link is not None:
        link = target.links[shown.link]
        if abs(shown.opening - link.opening) < 0.1:
            raise ForehandError(f"The {link.name} has hardly moved. Drag it to its goal.")
        kind: Kind = "press" if link.name in PRESSED else "open" if shown.opening > link.opening else "close"
        task = make_task(library, kind, link.name, target.category, openings=(link.opening, shown.opening))
        return replace(task, sentence=sentence or task.sentence)
    (rested, on), goal = _let_go(shown), shown.target_from_object
    side, gap = bearing(shown.moved, target, goal)
    if gap > FARTHEST:
        raise ForehandError(
            f"The {shown.moved.category} is {gap:.2f} m from the {target.category}. Bring it within {FARTHEST} m."
        )
    pours = library.affords(shown.moved.category, "pours") and library.affords(target.category, "fills")
    kind = "pick-place" if on else "pour" if pours and tilt(goal) > np.radians(30) else "hold"
    relation = _relation(shown, rested) if rested is not None and on == {"target"} else "near"
    task = make_task(library, kind, shown.moved.category, target.category, relation, shown=True)
    attitude, way = (tuple(vector.round(3).tolist()) for vector in (goal[2, :3], side))
    roofed = occupancy(target).room(apply(goal, probes(shown.moved)), 0.01 * Z[None], Z)[0] < np.inf
    shows: dict[str, Any] = {"attitude": attitude, "side": way, "gap": round(gap, 3), "from_front": bool(roofed)}
    return replace(task, sentence=sentence or task.sentence, **shows)
