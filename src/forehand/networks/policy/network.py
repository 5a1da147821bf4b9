"""DP3, and the trend latent that three frames give and the gripper's future teaches."""

from itertools import pairwise
from math import pi
from typing import NamedTuple

import torch
from torch import Tensor, nn

from forehand.networks.diffusion import ddim
from forehand.networks.layers import mlp, sinusoids
from forehand.networks.policy.config import FRAMES, OFFSETS, PolicyConfig
from forehand.networks.policy.heads import HEADS
from forehand.networks.precision import roughly

FEATURES = 64  # of a cloud, a state and a task
TIME = 16
TREND_WEIGHT = 0.5


class PolicyBatch(NamedTuple):
    points: Tensor  # (batch, FRAMES, n, point_width), each point's place first
    states: Tensor  # (batch, FRAMES, state_width)
    tasks: Tensor  # (batch,)
    actions: Tensor  # (batch, horizon, action_width)
    futures: Tensor  # (batch, len(OFFSETS), future_width)


class PointEncoder(nn.Module):
    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        widths, self.keypoints = config.encoder_widths, config.keypoints
        layers = ((nn.Linear(a, b), nn.LayerNorm(b), nn.ReLU()) for a, b in pairwise((config.point_width, *widths)))
        self.pointwise = nn.Sequential(*(layer for three in layers for layer in three))
        self.attend = nn.Linear(widths[-1], config.keypoints) if config.keypoints else None
        self.out = nn.Sequential(nn.Linear(widths[-1] + 6 * config.keypoints, FEATURES), nn.LayerNorm(FEATURES))

    def forward(self, points: Tensor) -> Tensor:
        with roughly(self, points.device):
            features = self.pointwise(points)
            logits = None if self.attend is None else self.attend(features)
        pooled = features.max(1).values.float()
        if logits is None:
            return self.out(pooled)
        places = ((3 * logits.mT.float()).softmax(2) @ points[..., :3]).flatten(1)
        return self.out(torch.cat([0.5 * pooled, places, (4 * places).tanh()], 1))


class PolicyNetwork(nn.Module):
    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        self.config, width, seen = config, config.trend_width, FEATURES * (2 * FRAMES + (config.tasks > 1))
        self.points, self.state = PointEncoder(config), mlp(config.state_width, FEATURES, FEATURES)
        self.task = nn.Embedding(config.tasks, FEATURES) if config.tasks > 1 else None
        future = len(OFFSETS) * config.future_width
        if config.trend != "none":
            self.trend = nn.ModuleList([nn.Linear(seen, width), nn.Linear(width, width)])
        if config.trend not in ("none", "unsupervised"):
            self.future = nn.Linear(width, future)
        guidance, self.seen = {"none": 0, "explicit": future}.get(config.trend, width), nn.Linear(seen, 2 * FEATURES)
        self.head = HEADS[config.head](config, 2 * FEATURES + guidance + TIME)

    def forward(self, points: Tensor, states: Tensor, tasks: Tensor, noise: Tensor) -> tuple[Tensor]:
        """A chunk of actions for each history, by DDIM from `noise` (batch, horizon, action_width)."""
        condition, _ = self._condition(points, states, tasks)

        def clean_of(noisy: Tensor, angle: float) -> Tensor:
            return self._clean(noisy, condition, noise.new_full((len(noise),), angle))

        return (ddim(clean_of, noise, 1 if self.config.head == "act" else self.config.steps),)

    def loss(self, batch: PolicyBatch) -> Tensor:
        config, draws = self.config, 1 if self.config.head == "act" else self.config.noise_draws
        states = batch.states + config.state_noise * torch.randn_like(batch.states)
        (condition, latent) = self._condition(batch.points, states, batch.tasks)
        actions = batch.actions.repeat(draws, 1, 1)
        angle = (torch.rand_like(actions[:, :1, :1]) * (config.head != "act")).square().neg().add(1) * pi / 2
        with roughly(self, actions.device):
            noisy = angle.cos() * actions + angle.sin() * torch.randn_like(actions)
            clean = self._clean(noisy, condition.repeat(draws, 1), angle[:, 0, 0])
        loss = nn.functional.smooth_l1_loss(clean.float(), actions, beta=0.1)
        if config.trend in ("none", "unsupervised"):
            return loss
        return loss + TREND_WEIGHT * nn.functional.smooth_l1_loss(
            self.future(latent), batch.futures.flatten(1), beta=0.1
        )

    def _condition(self, points: Tensor, states: Tensor, tasks: Tensor) -> tuple[Tensor, Tensor]:
        """All that the head is told, and the trend. The future is decoded here only for the explicit ablation."""
        parts = [self.points(points.flatten(0, 1)).view(len(points), -1), self.state(states).flatten(1)]
        seen = torch.cat(parts if self.task is None else [*parts, self.task(tasks)], 1)
        if self.config.trend == "none":
            return self.seen(seen), seen
        latent = seen
        for layer in self.trend.children():
            latent = nn.functional.silu(layer.forward(latent))  # past the hooks, which cost as much as the layer
        guidance = self.future(latent).detach() if self.config.trend == "explicit" else latent
        return torch.cat([self.seen(seen), guidance], 1), latent

    def _clean(self, noisy: Tensor, condition: Tensor, angle: Tensor) -> Tensor:
        return self.head(noisy, torch.cat([condition, sinusoids(angle / (4 * pi), TIME)], 1))
