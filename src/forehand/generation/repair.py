"""Parting the things in a proposed workspace along their contact normals."""

import numpy as np
from numpy.random import Generator

from forehand.generation.layouts import rest
from forehand.generation.workspaces import Draft, mount_of
from forehand.geometry.arrays import Array, unit
from forehand.geometry.poses import Z, apply, invert, pose
from forehand.robots.robot import Robot
from forehand.robots.surface import placed_parts
from forehand.simulation.assets.asset import Arrangement, Asset
from forehand.simulation.stage import Overlap, Stage

ROUNDS = 40
PARTING = 0.008  # metres by which a pair is pushed past touching
LEVEL = np.array([1, 1, 0])


class _Repair:
    """The arm at rest and the tables stay put. Things slide on their own tables, the lighter ones further."""

    def __init__(self, made: Draft, robot: Robot, rng: Generator) -> None:
        self.made, self.rng, self.aside, self.lifts = made, rng, set[str](), 0
        self.things = {name: (asset.rigid(), placed) for name, (asset, placed) in made.things.items()}
        mount = mount_of(robot)
        parts = tuple(part - mount.centre for part in placed_parts(robot, mount.rest))
        self.fixed = made.furniture | {"arm": (Asset("arm", parts, 1.0), pose(mount.centre))}
        self.stage = Stage(made.furniture | self.things | self.fixed, self.things)

    def put(self, name: str, placed: Array) -> None:
        self.things[name] = self.things[name][0], placed
        self.aside.discard(name)
        self.stage.arrange({name: self.things[name]})

    def set_aside(self, name: str) -> None:
        self.aside.add(name)
        self.lifts += 1
        self.stage.arrange({name: (self.things[name][0], pose(10.0 * self.lifts * Z))})

    def push(self, name: str, shift: Array) -> None:
        """As far as keeps its foot on its table."""
        (asset, placed), (table, base_from_table) = self.things[name], self.fixed[self.made.tables[name]]
        local = invert(base_from_table) @ pose(shift) @ placed
        foot = apply(local, asset.vertices[asset.vertices[:, 2] < 0.005])[:, :2]
        over, under = foot.max(axis=0) - table.bounds[1, :2], table.bounds[0, :2] - foot.min(axis=0)
        local[:2, 3] += np.where(over + under > 0, (under - over) / 2, np.maximum(under, 0) - np.maximum(over, 0))
        self.put(name, base_from_table @ local)

    def part(self, overlap: Overlap) -> None:
        pair = overlap.first, overlap.second
        first, second = ((self.things.get(name) or self.fixed[name])[1][:3, 3] for name in pair)
        # Things on one table overlap least from below, and thin walls have normals that point either way.
        away = unit((second - first) * LEVEL)
        way = unit(overlap.normal * LEVEL) if overlap.normal @ away > 0.3 else away
        ease = np.array([1 / self.things[name][0].mass if name in self.things else 0 for name in pair])
        for name, share in zip(pair, ease / ease.sum() * (-1, 1), strict=True):
            if share:
                self.push(name, share * (overlap.depth + PARTING) * (way + self.rng.normal(0, 0.2, 3) * LEVEL))


def repaired(made: Draft, robot: Robot, rng: Generator) -> Arrangement:
    """With no overlap left. Whatever will not part from the others is left out."""
    repair = _Repair(made, robot, rng)
    things, aside = repair.things, repair.aside
    for name in things:
        if name in made.hosts:
            repair.set_aside(name)
        else:
            repair.push(name, np.zeros(3))
    for _ in range(ROUNDS):
        for overlap in repair.stage.overlaps(0):
            repair.part(overlap)
    for name, host in made.hosts.items():
        if host not in aside and (found := rest(things[name][0], "inside", made.things[host][0], rng)) is not None:
            repair.put(name, things[host][1] @ found)
    while overlaps := repair.stage.overlaps(0):
        movable = [name for name in overlaps[0][:2] if name in things]
        repair.set_aside(min(movable, key=lambda name: things[name][0].size))
    kept = [name for name in things if name not in aside and made.hosts.get(name) not in aside]
    return made.furniture | {name: (made.things[name][0], things[name][1]) for name in kept}
