"""MπNetsFusion (PerFACT): configurations, the arm's cloud and the scene's meet only in a few bottleneck tokens.

A decoder's action tokens then give a chunk of joint steps, as offsets from the straight line to the goal. Each of
several heads gives its own chunk, and the first is the one to take if there is only one try.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from forehand.networks.layers import Attention, SetAbstraction, mlp
from forehand.networks.precision import roughly


@dataclass(frozen=True, kw_only=True)
class MotionConfig:
    joints: int = 0
    features: int = 0  # numbers that describe the two configurations and what is near them
    width: int = 32
    expansion: int = 2
    trunk_width: int = 256  # of the configurations' MLP
    trunk_depth: int = 3
    arm_points: int = 32
    arm_tokens: int = 4
    scene_points: int = 128
    scene_tokens: int = 12
    neighbours: int = 8
    radius: float = 0.3  # metres around a token
    unimodal_depth: int = 1
    fusion_depth: int = 1
    decoder_depth: int = 1
    bottleneck: int = 4  # with none, every token attends to every other
    chunk: int = 4
    heads: int = 4
    blind: bool = False  # a control, which is shown an empty scene
    learning_rate: float = 4e-3


PRESETS = {
    "small": MotionConfig(),
    "paper": replace(
        MotionConfig(width=128, expansion=4, trunk_width=312, neighbours=16, radius=0.1, chunk=10),
        arm_points=256,
        arm_tokens=16,
        scene_points=2048,
        scene_tokens=128,
        unimodal_depth=2,
        fusion_depth=3,
        decoder_depth=3,
        learning_rate=1e-3,
    ),
}


class Chunks(NamedTuple):
    offsets: Tensor  # (batch, heads, chunk, joints)
    odds: Tensor  # (batch, heads - 1): logits of the later heads


class MotionFusion(nn.Module):
    def __init__(self, config: MotionConfig) -> None:
        super().__init__()
        self.config, width, trunk = config, config.width, config.trunk_width

        def blocks(count: int) -> list[nn.Module]:
            return [Attention(width, config.expansion) for _ in range(count)]

        self.embed, self.norm = nn.Linear(config.features, trunk), nn.LayerNorm(trunk)
        self.trunk = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(trunk), mlp(trunk, trunk, trunk)) for _ in range(config.trunk_depth)
        )
        self.configuration_tokens = nn.Linear(trunk, 2 * width)
        self.arm_tokens, self.scene_tokens = (
            SetAbstraction(count, config.neighbours, config.radius, width)
            for count in (config.arm_tokens, config.scene_tokens)
        )
        self.unimodal = nn.ModuleList(nn.Sequential(*blocks(config.unimodal_depth)) for _ in range(3))
        self.bottleneck = nn.Parameter(0.1 * torch.randn(1, config.bottleneck, width))
        self.fusion = nn.ModuleList(
            nn.ModuleList(blocks(3 if config.bottleneck else 1)) for _ in range(config.fusion_depth)
        )
        self.actions, self.memory_norm = nn.Parameter(0.1 * torch.randn(1, config.chunk, width)), nn.LayerNorm(width)
        self.among_actions = nn.ModuleList(blocks(config.decoder_depth - 1))
        self.decoder = nn.ModuleList(blocks(config.decoder_depth))
        self.out = nn.Linear(width, config.heads * config.joints)
        self.direct = nn.Linear(trunk, config.heads * config.joints * config.chunk + config.heads - 1)

    def encode(self, scene_points: Tensor) -> Tensor:
        """A scene's tokens, which serve a whole rollout."""
        return self.unimodal[2](self.scene_tokens(scene_points))

    def forward(self, features: Tensor, arm_points: Tensor, scene_points: Tensor) -> Chunks:
        """The batch is split evenly, and in order, between the scenes."""
        return self.chunks(features, arm_points, self.encode(scene_points))

    def chunks(self, features: Tensor, arm_points: Tensor, scene: Tensor) -> Chunks:
        config, count = self.config, len(features)
        with roughly(self, features.device):
            hidden = self.embed(features)
            for block in self.trunk:
                hidden = hidden + block(hidden)
        hidden = self.norm(hidden.float())
        own = self.configuration_tokens(hidden).view(count, 2, -1), self.arm_tokens(arm_points)
        streams = [self.unimodal[0](own[0]), self.unimodal[1](own[1]), scene.repeat_interleave(count // len(scene), 0)]
        memory, actions = self.memory_norm(self.fuse(streams)), self.actions + own[0][:, :1]
        for depth, block in enumerate(self.decoder):
            actions = block(self.among_actions[depth - 1](actions) if depth else actions, memory)
        decoded = self.out(actions).flatten(1)
        direct, odds = self.direct(hidden).split([decoded.shape[1], config.heads - 1], 1)
        steps = (direct + decoded).view(count, config.chunk, config.heads, config.joints)
        return Chunks(steps.transpose(1, 2).cumsum(2), odds)

    def fuse(self, streams: list[Tensor]) -> Tensor:
        """Each modality in turn reads the bottleneck and rewrites it."""
        shared = self.bottleneck.expand(len(streams[0]), -1, -1)
        streams = list(streams) if self.config.bottleneck else [torch.cat(streams, 1)]
        for layer in self.fusion:
            for index, block in reversed(list(enumerate(layer.children()))):
                both = block(torch.cat([streams[index], shared], 1))
                streams[index], shared = both.split([streams[index].shape[1], shared.shape[1]], 1)
        return torch.cat([*streams, shared], 1)
