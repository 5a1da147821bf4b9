"""What every goal network takes and gives."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

PHRASES = 3  # that a network reads: the instruction, the object's name and the target's


@dataclass(frozen=True, kw_only=True)
class GoalConfig:
    object_points: int = 128
    target_points: int = 48
    jointed: bool = False  # whether the object is a link of the target
    instructed: bool = False  # whether each call says what to do, which then also settles `jointed`
    text_encoder: str | None = None  # by its name on Hugging Face, or its folder
    text_width: int = 0
    batch_size: int = 32
    learning_rate: float = 8e-3


class GoalBatch(NamedTuple):
    object_points: Tensor  # (batch, n, 3)
    target_points: Tensor  # (batch, m, 3)
    object_anchor: Tensor  # (batch, 3)
    target_anchor: Tensor  # (batch, 3)
    transform: Tensor  # (batch, 4, 4): takes the object to its goal
    jointed: Tensor  # (batch,), 0 or 1
    words: Tensor  # (batch, PHRASES, text_width), unit vectors


class GoalSamples(NamedTuple):
    linear: Tensor  # (samples, 3, 3), near a rotation
    anchor: Tensor  # (3,) on the object as it is: the part that does the work, or a point of its hinge
    destination: Tensor  # (samples, 3): where the anchor goes
    confidence: Tensor  # shares from 0 to 1, of which the least counts


class GoalNetwork(nn.Module):
    """A network of one task that reads text keeps that task's `words`, so that using it needs no text encoder."""

    noise_width: int
    words: Tensor

    def __init__(self, config: GoalConfig) -> None:
        super().__init__()
        self.config = config
        if config.instructed:
            self.joint_reader = nn.Linear(config.text_width, 1)
        elif config.text_width:
            self.register_buffer("words", torch.zeros(PHRASES, config.text_width))

    def forward(
        self, object_points: Tensor, target_points: Tensor, noise: Tensor, words: Tensor | None = None
    ) -> GoalSamples:
        """Goals for one pair of clouds (n, 3), one for each row of `noise` (samples, noise_width)."""
        if words is None:
            words = self.words if self.config.text_width else noise.new_zeros(PHRASES, 0)
        jointed = noise.new_full((1,), self.is_jointed(words))
        return self.goals(object_points[None], target_points[None], jointed, words[None], noise)

    def is_jointed(self, words: Tensor | None = None) -> bool:
        if words is None or not self.config.instructed:
            return self.config.jointed
        return bool(self.joint_reader(loud(words[0])) > 0)

    def loss(self, batch: GoalBatch) -> Tensor:
        if not self.config.instructed:
            return self.goal_loss(batch)
        read = self.joint_reader(loud(batch.words[:, 0]))[:, 0]
        return self.goal_loss(batch) + nn.functional.binary_cross_entropy_with_logits(read, batch.jointed)

    def goals(self, moved: Tensor, target: Tensor, jointed: Tensor, words: Tensor, noise: Tensor) -> GoalSamples:
        """All but `noise` are batches of one."""
        raise NotImplementedError

    def goal_loss(self, batch: GoalBatch) -> Tensor:
        raise NotImplementedError


def loud(words: Tensor) -> Tensor:
    """Unit vectors scaled so that each number is about one."""
    return words * words.shape[-1] ** 0.5


def normalised(cloud: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Clouds (batch, n, 3) centred and scaled; their centres (batch, 1, 3); and their RMS radii (batch, 1, 1)."""
    centre = cloud.mean(1, keepdim=True)
    size = (cloud - centre).square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt().clamp(min=1e-3)
    return (cloud - centre) / size, centre, size


def squared_distances(points: Tensor) -> Tensor:
    squares = points.square().sum(2, keepdim=True)
    return torch.baddbmm(squares + squares.mT, points, points.mT, alpha=-2)
