"""A trained motion network, with the arm that it was trained for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import BaseModel

from forehand.errors import ForehandError
from forehand.formats.files import write_json
from forehand.formats.schemas import read_file
from forehand.geometry.arrays import Array, checked_array
from forehand.networks.motion.arm import ArmModel
from forehand.networks.motion.clearance import Clearance
from forehand.networks.motion.fronts import outlook, read_pairs, roll_out, scene_cloud
from forehand.networks.motion.fusion import MotionFusion
from forehand.planning.scene import Scene
from forehand.robots.robot import LIMIT_TOLERANCE, Robot
from forehand.robots.structure import FRAME
from forehand.training.checkpoint import load_network, read_tensors, save_network, under

SHIPPED = Path(__file__).parent / "shipped"
RECORD, WEIGHTS = "network.json", "motion.safetensors"
MOST_SAMPLES = 1024


class _Record(BaseModel):
    format_version: Literal[1] = 1
    robot: str
    joint_names: tuple[str, ...]
    training: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class MotionNetwork:
    robot_name: str
    joint_names: tuple[str, ...]
    arm: ArmModel
    network: MotionFusion
    training: dict[str, Any]  # how it was made

    def __repr__(self) -> str:
        return f"MotionNetwork({self.robot_name!r})"

    @classmethod
    def load(cls, network: str | Path = "ur5e") -> "MotionNetwork":
        """Open a folder that `train motion` wrote, or the shipped "ur5e". A folder of that name comes first."""
        folder = Path(network).expanduser()
        if not (folder / RECORD).is_file():
            if str(network) != "ur5e":
                raise ForehandError(
                    f"{str(network)!r} is neither a folder with a {RECORD} nor the shipped network, ur5e. "
                    "If training was interrupted, run the same command again to finish it."
                )
            folder = SHIPPED / "ur5e"
        record, fusion = read_file(folder / RECORD, _Record), load_network(folder / WEIGHTS, MotionFusion)
        arm = _checked_arm(under("arm.", read_tensors(folder / WEIGHTS)[0]), len(record.joint_names), folder / WEIGHTS)
        return cls(record.robot, record.joint_names, arm, fusion, record.training)

    def save(self, folder: Path) -> None:
        clearance, pairs = Clearance(self.arm, Scene().obstacles), np.zeros((1, 2, len(self.joint_names)))
        seen = outlook(self.arm, pairs, *read_pairs(clearance, pairs))
        cloud = scene_cloud(clearance, self.network.config.scene_points)
        arrays = self.arm._replace(frames=self.arm.frames.view(np.uint8))._asdict()
        example = [torch.from_numpy(array) for array in (seen.features, seen.arm_points, cloud[None])]
        save_network(folder / WEIGHTS, self.network, example, {f"arm.{k}": torch.tensor(v) for k, v in arrays.items()})
        record = _Record(robot=self.robot_name, joint_names=self.joint_names, training=self.training)
        write_json(folder / RECORD, record.model_dump(), indent=2)

    def require_arm(self, robot: Robot) -> None:
        own, frames = self.arm.frames, robot.frames
        if len(own) != len(frames) or not all(
            np.allclose(own[name], frames[name], atol=5e-3) for name in FRAME.names or ()
        ):
            raise ForehandError(
                f"This network was trained for {self.robot_name}, and {robot.name} has other joints or links. "
                "Make one for it with `forehand generate motions` and `forehand train motion`."
            )

    def propose(self, scene: Scene, start: ArrayLike, goal: ArrayLike, samples: int = 1, seed: int = 0) -> Array:
        """Raw paths (samples, waypoints, joints) from start to goal. They are not checked, and must not be run.

        The first is the network's best guess whatever the seed. `Planner(network=...)` proves and repairs them.
        """
        if not isinstance(scene, Scene):
            raise ForehandError("`propose` takes an fh.Scene, then a start and a goal.")
        if not isinstance(samples, int | np.integer) or not 1 <= samples <= MOST_SAMPLES:
            raise ForehandError(f"`samples` runs from 1 to {MOST_SAMPLES:,} and cannot be {samples}.")
        shape = (len(self.joint_names),)
        ends = np.array([checked_array(start, shape, "The start"), checked_array(goal, shape, "The goal")])
        if (past := np.abs(ends - ends.clip(*self.arm.limits)) > LIMIT_TOLERANCE).any():
            end, joint = np.argwhere(past)[0]
            raise ForehandError(
                f"The {('start', 'goal')[end]} has {self.joint_names[joint]} at {ends[end, joint]:.5g}, past its "
                "limits. Angles are in radians, not degrees."
            )
        clearance = Clearance(self.arm, (Scene() if self.network.config.blind else scene).obstacles)
        return roll_out(self.network, clearance, ends, samples, np.random.default_rng(int(seed) % 2**63))


def _checked_arm(tensors: dict[str, torch.Tensor], joints: int, path: Path) -> ArmModel:
    """The kernels check no index, so a file's are checked here."""
    try:
        arm = ArmModel(**{name: tensor.numpy() for name, tensor in tensors.items()})
        arm = arm._replace(frames=arm.frames.view(FRAME))
        frames, spheres, parts = len(arm.frames), len(arm.spheres), len(arm.part_frames)
        indices = [(arm.part_frames, frames), (arm.point_frames, frames), (arm.pairs[:, 2:], frames)]
        indices += [(arm.pairs[:, :2], spheres), (arm.firsts, spheres + 1), (arm.frames["joint"], joints)]
        shapes = arm.spheres.shape, arm.bounds.shape, arm.firsts.shape, arm.levers.shape, arm.pairs.shape[1:]
        sound = shapes == ((spheres, 5), (parts, 4), (parts + 1,), (joints,), (4,)) and frames > 1
        sound = sound and bool((arm.frames["parent"][1:] < np.arange(1, frames)).all())
        if sound and all(((values >= 0) & (values < count)).all() for values, count in indices):
            return arm
    except (TypeError, ValueError, IndexError):
        pass
    raise ForehandError(f"The arm that is stored in {path} is damaged, or is not that of {RECORD}.")
