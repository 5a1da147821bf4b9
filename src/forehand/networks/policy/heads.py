"""From a condition to a chunk of actions (batch, horizon, width): DP3's U-Net, a quicker MLP, or ACT's decoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from forehand.networks.layers import Attention
from forehand.networks.policy.config import PolicyConfig

KERNEL, GROUPS = 5, 8
GATE_BIAS = -2.0


class _Block(nn.Module):
    """Two layers with FiLM between them, around a residual; and then any gated FiLM.

    That is x + gate (scale x + bias). Its scale and bias start at zero, so it is at first exactly the identity.
    """

    def __init__(self, inputs: int, width: int, condition: int, gated: bool, convolves: bool) -> None:
        super().__init__()

        def layer(before: int) -> nn.Sequential:
            if convolves:
                convolution = nn.Conv1d(before, width, KERNEL, padding="same")
                return nn.Sequential(convolution, nn.GroupNorm(GROUPS, width), nn.Mish())
            return nn.Sequential(nn.Linear(before, width), nn.LayerNorm(width), nn.SiLU())

        self.first, self.second = layer(inputs), layer(width) if convolves else nn.Linear(width, width)
        resize = nn.Conv1d(inputs, width, 1) if convolves else nn.Linear(inputs, width)
        self.skip, self.film = nn.Identity() if inputs == width else resize, Film(condition, width, gated)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        scale, bias, *gating = self.film(condition, features)
        return gated(self.skip(features) + self.second(bias.addcmul(1 + scale, self.first(features))), *gating)


class Film(nn.Linear):
    """A scale and a bias for each channel; then, if it is `gated`, the gated branch's scale, bias and gate."""

    def __init__(self, condition: int, width: int, gated: bool) -> None:
        super().__init__(condition, (5 if gated else 2) * width)
        self.width, self.gated = width, gated
        with torch.no_grad():
            self.weight[2 * width : 4 * width] = self.bias[2 * width : 4 * width] = 0
            self.bias[4 * width :] = GATE_BIAS

    def forward(self, condition: Tensor, features: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        """Channels are the second axis of `features`."""
        return super().forward(condition).view(len(features), -1, self.width, *[1] * (features.ndim - 2)).unbind(1)


def gated(features: Tensor, *gating: Tensor) -> Tensor:
    if not gating:
        return features
    scale, bias, gate = gating
    return features.addcmul(gate.sigmoid(), bias.addcmul(scale, features))


def _has_gate(config: PolicyConfig, bottleneck: bool) -> bool:
    return config.trend == "everywhere" or (bottleneck and config.trend != "none")


class MlpHead(nn.Module):
    """Its middle block stands for the bottleneck."""

    def __init__(self, config: PolicyConfig, condition: int) -> None:
        super().__init__()
        numbers, widths = config.horizon * config.action_width, config.widths
        self.embed, self.out = nn.Linear(numbers + condition, widths[0]), nn.Linear(widths[-1], numbers)
        self.blocks = nn.ModuleList(
            _Block(before, width, condition, _has_gate(config, index == len(widths) // 2), False)
            for index, (before, width) in enumerate(pairwise((widths[0], *widths)))
        )

    def forward(self, noisy: Tensor, condition: Tensor) -> Tensor:
        hidden = self.embed(torch.cat([noisy.flatten(1), condition], 1))
        for block in self.blocks:
            hidden = block(hidden, condition)
        return self.out(hidden).view_as(noisy)


class UNetHead(nn.Module):
    def __init__(self, config: PolicyConfig, condition: int) -> None:
        super().__init__()
        widths = config.widths

        def pair(inputs: int, width: int, bottleneck: bool = False) -> nn.ModuleList:
            return nn.ModuleList(
                _Block(each, width, condition, _has_gate(config, bottleneck), True) for each in (inputs, width)
            )

        self.down = nn.ModuleList(pair(a, b) for a, b in pairwise((config.action_width, *widths)))
        self.halve = nn.ModuleList(nn.Conv1d(width, width, 3, 2, 1) for width in widths[:-1])
        self.middle = pair(widths[-1], widths[-1], bottleneck=True)
        self.up = nn.ModuleList(pair(2 * a, b) for a, b in pairwise(widths[::-1]))
        self.double_up = nn.ModuleList(nn.ConvTranspose1d(width, width, 4, 2, 1) for width in widths[-2::-1])
        last = nn.Conv1d(widths[0], widths[0], KERNEL, padding="same"), nn.GroupNorm(GROUPS, widths[0]), nn.Mish()
        self.out = nn.Sequential(*last, nn.Conv1d(widths[0], config.action_width, 1))

    def forward(self, noisy: Tensor, condition: Tensor) -> Tensor:
        def through(blocks: nn.Module, features: Tensor) -> Tensor:
            for block in blocks.children():
                features = block(features, condition)
            return features

        skips = [through(self.down[0], noisy.mT)]
        for halve, blocks in zip(self.halve, self.down[1:], strict=True):
            skips.append(through(blocks, halve(skips[-1])))
        features = through(self.middle, skips[-1])
        for blocks, double in zip(self.up, self.double_up, strict=True):
            features = double(through(blocks, torch.cat([features, skips.pop()], 1)))
        return self.out(features).mT


class ActHead(nn.Module):
    """A query for each step attends to tokens made of the condition. It regresses, so the noise is not looked at."""

    def __init__(self, config: PolicyConfig, condition: int) -> None:
        super().__init__()
        width, tokens = config.widths[0], 4
        self.memory = nn.Sequential(
            nn.Linear(condition, tokens * width), nn.Unflatten(1, (tokens, width)), nn.LayerNorm(width)
        )
        self.queries = nn.Parameter(0.1 * torch.randn(1, config.horizon, width))
        self.out = nn.Linear(width, config.action_width)
        self.own, self.cross = (nn.ModuleList(Attention(width, 2) for _ in config.widths) for _ in range(2))
        self.film = Film(condition, width, _has_gate(config, True))

    def forward(self, noisy: Tensor, condition: Tensor) -> Tensor:
        memory, queries = self.memory(condition), self.queries.expand(len(condition), -1, -1)
        scale, bias, *gating = self.film(condition, memory.mT)
        memory = gated(bias.addcmul(1 + scale, memory.mT), *gating).mT
        for own, cross in zip(self.own, self.cross, strict=True):
            queries = own(cross(queries, memory))
        return self.out(queries)


HEADS = {"mlp": MlpHead, "unet": UNetHead, "act": ActHead}
