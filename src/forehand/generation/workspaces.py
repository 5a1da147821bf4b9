"""Workspaces (MotionGeneralizer): tables around an arm, with things on them that a proposer chose and placed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull

from forehand.errors import ForehandError
from forehand.generation.proposers import Placement, Proposer, Tabletop
from forehand.geometry.arrays import Array
from forehand.geometry.poses import Z, apply, pose, rotation_about
from forehand.geometry.surfaces import counts_by_area, outer_points
from forehand.planning.planner import Planner
from forehand.planning.scene import Scene
from forehand.robots.robot import Robot
from forehand.robots.surface import frame_parts
from forehand.simulation.assets.asset import PRESSED, Arrangement, Asset
from forehand.simulation.assets.furniture import table_of
from forehand.simulation.assets.library import Library, Split
from forehand.simulation.assets.solids import block, centred, pick
from forehand.simulation.stage import Stage

FLOOR = 0.75  # metres below the arm's mount
LIFT = 2e-4  # between a thing and its table
STAND = "stand"


class Mount(NamedTuple):
    """What matters of an arm for placing tables around it."""

    centre: Array  # where it leaves its base
    radius: float  # of that base
    reach: float
    rest: Array  # a configuration that is free of itself


@lru_cache(8)
def mount_of(robot: Robot) -> Mount:
    low, high = np.maximum(robot.lower, -np.pi), np.minimum(robot.upper, np.pi)
    samples = np.random.default_rng(0).uniform(low, high, (2000, len(low)))
    centre = robot.frame_poses(robot.home)[1, :3, 3]
    fixed = np.concatenate([centre[None], *frame_parts(robot).get(0, [])])
    radius = max(float(np.linalg.norm((fixed - centre)[:, :2], axis=1).max()), 0.05)
    centre = np.append(centre[:2], max(fixed[:, 2].min(), centre[2] - 0.35))
    offsets = robot.tool_poses(samples)[:, :3, 3] - centre
    # Failing its home, the arm rests drawn up above its base.
    outwards = np.linalg.norm(offsets[:, :2], axis=1)
    tried = np.concatenate([robot.home[None], samples[np.argsort(outwards - offsets[:, 2])]])
    if not (free := Planner(robot, Scene()).are_free(tried)).any():
        raise ForehandError(f"{robot.name} touches itself in every configuration tried. Give it an SRDF.")
    return Mount(centre, radius, float(outwards.max()), tried[free.argmax()])


@dataclass(eq=False)
class Draft:
    """A workspace as proposed, in which things may overlap."""

    furniture: Arrangement  # the tables and the arm's stand
    things: Arrangement
    tables: dict[str, str]  # that each thing is on
    hosts: dict[str, str]  # that some are to go in


def _tables(mount: Mount, rng: Generator) -> Iterator[tuple[Tabletop, Asset, Array]]:
    """Up to four, one to a side, each stopping short of the one before."""
    u, scale, first = rng.uniform, max(mount.reach, 0.7), rng.uniform(0, 2 * np.pi)
    sides = sorted(rng.choice(4, rng.choice([1, 2, 3, 4], p=[0.2, 0.35, 0.3, 0.15]), replace=False).tolist())
    nears = np.maximum(u(0.22, 0.4, 4) * mount.reach, mount.radius + 0.08)
    for side in sides:
        depth, right = u(0.55, 0.85) * scale, u(0.5, 0.8) * scale
        left = nears[side - 1] - 0.02 if (side - 1) % 4 in sides else u(0.5, 0.8) * scale
        height = FLOOR + u(-0.3, 0.12) * min(mount.reach, 1.5)
        asset = table_of(rng, depth, left + right, height, pick(rng, "four legs", "panels"))
        turned = pose(mount.centre - FLOOR * Z, rotation_about(Z, first + side * np.pi / 2))
        yield (
            Tabletop(depth, left + right),
            asset,
            turned @ pose((nears[side] + depth / 2, (right - left) / 2, 0)),
        )


def draft(
    robot: Robot, library: Library, proposer: Proposer, rng: Generator, split: Split, scatter: bool = False
) -> Draft:
    """Two queries: how many of what, and then where. With `scatter`, the places are random instead."""
    mount = mount_of(robot)
    tops, tables, poses = map(list, zip(*_tables(mount, rng), strict=True))
    things = [[library.draw(name, rng, split) for name in names] for names in proposer.furnish(mount.reach, tops, rng)]
    if scatter:
        places = [[_anywhere(top, rng) for _ in each] for top, each in zip(tops, things, strict=True)]
    else:
        places = proposer.place(tops, things, rng)
    stand = Asset(STAND, (block(centred(0.1), centred(0.1), (0, FLOOR - 0.002)),), 20.0)
    made = Draft({STAND: (stand, pose(mount.centre - FLOOR * Z))}, {}, {}, {})
    for number, (table, base_from_table, assets, spots) in enumerate(
        zip(tables, poses, things, places, strict=True), 1
    ):
        made.furniture[f"table {number}"] = table, base_from_table
        names = [f"{asset.category} {number}.{index}" for index, asset in enumerate(assets, 1)]
        for name, asset, spot in zip(names, assets, spots, strict=True):
            placed = pose((spot.x, spot.y, table.bounds[1, 2] + LIFT), rotation_about(Z, np.pi + spot.turn))
            made.things[name] = (_opened(asset, spot.opening, rng), base_from_table @ placed)
            made.tables[name] = f"table {number}"
            made.hosts |= {} if spot.within is None else {name: names[spot.within]}
    return made


def _anywhere(table: Tabletop, rng: Generator) -> Placement:
    x, y = rng.uniform(-0.5, 0.5, 2) * (table.depth, table.width)
    return Placement(x, y, rng.uniform(0, 2 * np.pi), rng.random())


def _opened(asset: Asset, opening: float, rng: Generator) -> Asset:
    """Its doors and lid, and one of its drawers."""
    drawers = asset.links_named("drawer")
    shut = set(drawers) - {rng.choice(drawers) if drawers else None}
    return asset.opened([opening * (link.name not in PRESSED and i not in shut) for i, link in enumerate(asset.links)])


def describe(workspace: Arrangement) -> str:
    """What stands on each table, largest first, in words."""
    tables: dict[str, Counter[str]] = {}
    for name, (asset, _) in sorted(workspace.items(), key=lambda item: -item[1][0].size):
        if "." in (number := name.rpartition(" ")[2]):
            tables.setdefault(number.split(".")[0], Counter())[asset.category] += 1
    lists = (
        ", ".join(f"{count} {name}" if count > 1 else name for name, count in each.items()) for each in tables.values()
    )
    return " ".join(f"A table with {listing}." for listing in lists)


def measure(workspace: Arrangement) -> dict[str, Any]:
    """Its things' categories, how many of them overlap something, and the share of the tables' tops that they cover."""
    things = {name: (asset.rigid(), placed) for name, (asset, placed) in workspace.items() if "." in name}
    overlapping = {name for overlap in Stage(workspace | things, things).overlaps(0) for name in overlap[:2]} & set(
        things
    )
    outlines = [
        ConvexHull(apply(placed, workspace[name][0].body_alone().vertices)[:, :2]).equations
        for name, (_, placed) in things.items()
    ]
    tables = [each for name, each in workspace.items() if name.startswith("table") and name not in things]
    tops = [apply(placed, Asset("top", table.parts[:1], 1.0).surface(0.025)) for table, placed in tables]
    points = np.concatenate(tops)[:, :2]
    covered = np.any([(points @ lines[:, :2].T + lines[:, 2]).max(axis=1) <= 0 for lines in outlines], axis=0)
    categories = ", ".join(asset.category for asset, _ in things.values())
    return {"categories": categories, "overlapping": len(overlapping), "coverage": float(covered.mean())}


def scene_points(workspace: Arrangement, count: int, rng: Generator) -> Array:
    """Spread evenly over every surface, seen or not, in random order."""
    counts = counts_by_area((asset.hulls for asset, _ in workspace.values()), count)
    shares = zip(workspace.values(), counts, strict=True)
    return rng.permutation(
        np.concatenate([apply(placed, outer_points(asset.hulls, n, rng)) for (asset, placed), n in shares])
    )
