"""Assets with no arm: for looking at them, finding where they overlap, and seeing whether one comes to rest."""

from collections.abc import Collection
from typing import NamedTuple

import mujoco
import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.poses import pose
from forehand.geometry.shapes import Box
from forehand.simulation.assets.asset import Arrangement
from forehand.simulation.models import add_asset, add_shape, new_spec, placed, set_openings

GROUND = "table"
TOUCH = 5e-4  # metres of overlap that count as resting contact
STILL = 2e-4  # metres that a thing at rest may stir between two looks
STEPS, MOST_LOOKS = 25, 30
NUDGE = 0.03  # metres a second at its far end, so that what merely balances falls


class Overlap(NamedTuple):
    first: str
    second: str
    normal: Array  # from the first to the second
    depth: float


class Stage:
    """Only the `free` assets move or are checked for contact. `level` is the height of an endless table, if any."""

    def __init__(self, arrangement: Arrangement, free: Collection[str] = (), level: float | None = None) -> None:
        spec = new_spec()
        spec.option.noslip_iterations, spec.memory = 0, 2**24 if free else 2**20
        for name, (asset, base_from_asset) in arrangement.items():
            add_asset(spec, name, asset, base_from_asset, name in free)
        if level is not None:
            add_shape(spec.worldbody.add_body(name=GROUND, mocap=True), Box((8, 8, 0.2), pose((0, 0, -0.1))))
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self._owners = [self.model.body(root).name for root in self.model.body_rootid]
        self._sizes = {name: asset.size for name, (asset, _) in arrangement.items()}
        self.arrange(arrangement, level)

    def arrange(self, arrangement: Arrangement, level: float | None = None) -> None:
        """Put some of the same assets at other poses and openings."""
        for name, (asset, base_from_asset) in arrangement.items():
            self._put(name, base_from_asset)
            set_openings(self.data, name, asset)
        if level is not None:
            self._put(GROUND, pose((0, 0, level)))
        self.data.qvel[:] = self.data.qacc_warmstart[:] = 0
        mujoco.mj_kinematics(self.model, self.data)

    def _put(self, name: str, base_from_asset: Array) -> None:
        body, at = self.model.body(name), placed(base_from_asset)
        if (mocap := body.mocapid[0]) >= 0:
            self.data.mocap_pos[mocap], self.data.mocap_quat[mocap] = at["pos"], at["quat"]
        else:
            self.data.joint(body.jntadr[0]).qpos = np.concatenate([at["pos"], at["quat"]])

    def overlaps(self, least: float = TOUCH) -> list[Overlap]:
        """The deepest overlap of each pair."""
        mujoco.mj_collision(self.model, self.data)
        contacts, deepest = self.data.contact, {}
        for index in np.argsort(-contacts.dist, kind="stable")[np.count_nonzero(contacts.dist >= -least) :]:
            first, second = (self._owners[body] for body in self.model.geom_bodyid[contacts.geom[index]])
            overlap = Overlap(first, second, contacts.frame[index, :3].copy(), -float(contacts.dist[index]))
            deepest[frozenset((first, second))] = overlap
        return list(deepest.values())

    def touching(self, name: str, least: float = 0.0) -> set[str]:
        pairs = [overlap[:2] for overlap in self.overlaps(least) if name in overlap[:2]]
        return {other for pair in pairs for other in pair} - {name}

    def settle(self, name: str) -> Array | None:
        """Nudge a free asset and let it go. Return where it comes to rest, or None if it does not within 1.5 s."""
        body, size, quiet = self.data.body(name), self._sizes[name], 0
        self.data.joint(self.model.body(name).jntadr[0]).qvel[3:5] = NUDGE / size
        for _ in range(MOST_LOOKS):
            position, rotation = body.xpos.copy(), body.xmat.copy()
            mujoco.mj_step(self.model, self.data, STEPS)
            stirred = np.abs(body.xpos - position).max() + size / 2 * np.abs(body.xmat - rotation).max()
            quiet = quiet + 1 if stirred < STILL else 0
            if quiet == 2:
                return pose(body.xpos, body.xmat.reshape(3, 3))
        return None
