"""ForeFormer (ForeRobo III-A and III-B): diffusion over the goal of every point of the object.

The paper's own form works in the base frame and predicts the noise. The default here centres and scales each cloud,
predicts the clean goal, and lets the points attend to one another once the noisy goal has been added.
"""

from dataclasses import dataclass
from math import cos, pi, sin
from typing import NamedTuple

import torch
from torch import Tensor, nn

from forehand.networks.diffusion import ddim
from forehand.networks.goal.interface import (
    GoalBatch,
    GoalConfig,
    GoalNetwork,
    GoalSamples,
    loud,
    normalised,
    squared_distances,
)
from forehand.networks.goal.registration import register
from forehand.networks.goal.serialised import Cells, SerialisedEncoder
from forehand.networks.layers import Attention, mlp, sinusoids

NOISIEST = 1.52  # radians: at a right angle no signal is left, and equation 10 would divide by zero
FACTS = 5  # that each point is told: both clouds' sizes, and for a link, where its body lies


@dataclass(frozen=True, kw_only=True)
class ForeFormerConfig(GoalConfig):
    object_points: int = 64
    target_points: int = 48
    batch_size: int = 16
    learning_rate: float = 5e-3
    width: int = 64
    name_width: int = 8
    expansion: int = 2
    object_depth: int = 1
    background_widths: tuple[int, ...] = (16, 32)  # of each stage
    background_depth: int = 1  # in each
    patch: int = 16
    serialised: bool = True  # whether the background has PointTransformer-v3, or else plain self-attention
    fusion_depth: int = 2
    mixes_noisy: bool = True  # whether self-attention comes before each cross-attention
    centred: bool = True
    predicts_noise: bool = False
    structure_weight: float = 0.1  # ω in equation 9
    steps: int = 4


class _Context(NamedTuple):
    origin: Tensor  # (batch, 1, 3) and
    scale: Tensor  # (batch, 1, 1) of the frame that the goal is denoised in
    tokens: Tensor  # of the object's points
    others: Tensor  # of the background and the instruction
    present: Tensor


class _PlainEncoder(nn.Module):
    """The background encoder of the paper's ablation, which keeps every point."""

    def __init__(self, widths: tuple[int, ...], depth: int, expansion: int) -> None:
        super().__init__()
        blocks = (Attention(widths[-1], expansion) for _ in range(depth * len(widths)))
        self.blocks = nn.Sequential(nn.Linear(widths[0], widths[-1]), *blocks)

    def forward(self, features: Tensor, points: Tensor, normalised: Tensor) -> Cells:
        return Cells(self.blocks(features), points, points, torch.ones_like(points[..., 0], dtype=torch.bool))


class ForeFormer(GoalNetwork):
    config: ForeFormerConfig

    def __init__(self, config: ForeFormerConfig) -> None:
        super().__init__(config)
        self.noise_width, width, stages = 3 * config.object_points, config.width, config.background_widths
        fused = 3 + config.name_width + FACTS

        def blocks(count: int) -> list[nn.Module]:
            return [Attention(width, config.expansion) for _ in range(count)]

        self.name = nn.Linear(config.text_width, config.name_width)
        self.object_encoder = nn.Sequential(mlp(fused, width, width), *blocks(config.object_depth))
        self.background_stem, self.background_out = mlp(fused, width, stages[0]), nn.Linear(stages[-1], width)
        self.background_encoder = (
            SerialisedEncoder(stages, config.background_depth, config.patch, config.expansion)
            if config.serialised
            else _PlainEncoder(stages, config.background_depth, config.expansion)
        )
        self.object_place, self.background_place, self.noisy = (mlp(3, width, width) for _ in range(3))
        self.time, self.instruction = mlp(width, width, width), mlp(config.text_width, width, width)
        self.mixing = nn.ModuleList(blocks(config.fusion_depth * config.mixes_noisy))
        self.fusion, self.norm = nn.ModuleList(blocks(config.fusion_depth)), nn.LayerNorm(width)
        self.pointwise = nn.Sequential(nn.LayerNorm(width), mlp(width, width, width))
        self.decoder = mlp(2 * width, width, 3)

    def goals(self, moved: Tensor, target: Tensor, jointed: Tensor, words: Tensor, noise: Tensor) -> GoalSamples:
        context = _Context(
            *(part.expand(len(noise), *part.shape[1:]) for part in self._encode(moved, target, jointed, words))
        )

        def clean_of(state: Tensor, angle: float) -> Tensor:
            output = self._denoise(context, state, noise.new_full((len(noise), 1), angle))
            return (state - sin(angle) * output) / cos(angle) if self.config.predicts_noise else output

        first = NOISIEST if self.config.predicts_noise else pi / 2
        ends = context.origin + context.scale * ddim(clean_of, noise.unflatten(1, (-1, 3)), self.config.steps, first)
        rotation, shift, backing = register(moved[0], ends)
        # The point of a link that moves least, or that of an object which ends nearest the middle of the target's top.
        top = torch.cat([target[0, :, :2].mean(0), target[0, :, 2:].amax(0)])
        gaps = (moved @ rotation.mT + shift[:, None] - (moved if jointed else top)).norm(dim=2)
        anchor = moved[0, gaps.median(0).values.argmin()]
        return GoalSamples(rotation, anchor, rotation @ anchor + shift, backing.median()[None])

    def goal_loss(self, batch: GoalBatch) -> Tensor:
        """Equations 9 and 10."""
        config, moved = self.config, batch.object_points
        context = self._encode(moved, batch.target_points, batch.jointed, batch.words)
        goal = (
            moved @ batch.transform[:, :3, :3].mT + batch.transform[:, None, :3, 3] - context.origin
        ) / context.scale
        share, noise = torch.rand_like(goal[:, :1, :1]), torch.randn_like(goal)
        angle = share * NOISIEST if config.predicts_noise else share.sqrt() * pi / 2
        noisy = angle.cos() * goal + angle.sin() * noise
        output = self._denoise(context, noisy, angle[:, 0])
        if config.predicts_noise:
            clean, error = (noisy - angle.sin() * output) / angle.cos(), (output - noise).square().sum(2)
        else:
            clean, error = output, (output - goal).norm(dim=2)
        strain = squared_distances(clean) - squared_distances((moved - moved[:, :1]) / context.scale)
        return error.mean() + config.structure_weight * strain.square().mean()

    def _encode(self, moved: Tensor, target: Tensor, jointed: Tensor, words: Tensor) -> _Context:
        (own, centre, size), (other, middle, extent) = normalised(moved), normalised(target)
        link, names = jointed[:, None, None], self.name(loud(words[:, 1:]))
        facts = torch.cat([(size / 0.1).log(), (extent / 0.1).log(), link * (middle - centre) / extent], 2)
        if self.config.centred:
            moved, target = own, other
            origin, scale = middle.lerp(centre, link), size.maximum(extent).lerp(size, link)
        else:
            facts, origin, scale = torch.zeros_like(facts), torch.zeros_like(centre), torch.ones_like(size)

        def named(points: Tensor, name: Tensor) -> Tensor:
            return torch.cat([points, torch.cat([name, facts], 2).expand(-1, points.shape[1], -1)], 2)

        tokens = self.object_encoder(named(moved, names[:, :1])) + self.object_place(moved)
        cells = self.background_encoder(self.background_stem(named(target, names[:, 1:])), target, other)
        background = self.background_out(cells.features) + self.background_place(cells.points)
        others = torch.cat([self.instruction(loud(words[:, :1])), background], 1)
        return _Context(origin, scale, tokens, others, nn.functional.pad(cells.present, (2, 0), value=True))

    def _denoise(self, context: _Context, noisy: Tensor, angle: Tensor) -> Tensor:
        others = self.norm(torch.cat([self.time(sinusoids(angle / pi, self.config.width)), context.others], 1))
        tokens = context.tokens + self.noisy(noisy)
        for index, block in enumerate(self.fusion):
            tokens = block(self.mixing[index](tokens) if self.mixing else tokens, others, context.present)
        tokens = self.pointwise(tokens)
        return self.decoder(torch.cat([tokens, tokens.amax(1, keepdim=True).expand_as(tokens)], 2))
