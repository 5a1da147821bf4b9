"""The rigid motion behind a predicted cloud, whose points may be split between several goals (ForeRobo IV-D)."""

from typing import NamedTuple

import torch
from torch import Tensor

from forehand.networks.goal.interface import normalised

STARTS, ROUNDS = 4, 6
HUBER = 0.08  # the residual past which a point counts for less, as a share of the cloud's RMS radius
ASTRAY = 4  # and, in multiples of that, past which it belongs to another goal


class Registration(NamedTuple):
    rotation: Tensor  # (samples, 3, 3)
    shift: Tensor  # (samples, 3)
    backing: Tensor  # (samples,): the share of the points that went with it


def kabsch(start: Tensor, end: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The rotation and shift that best take points (..., n, 3) to others, by weighted least squares."""
    weights = (weights / weights.sum(-1, keepdim=True))[..., None]
    here, there = (weights * start).sum(-2), (weights * end).sum(-2)
    u, _, vt = torch.linalg.svd((weights * (end - there[..., None, :])).mT @ (start - here[..., None, :]))
    rotation = torch.cat([u[..., :2], u[..., 2:] * torch.linalg.det(u @ vt).sign()[..., None, None]], -1) @ vt
    return rotation, there - (rotation @ here[..., None])[..., 0]


def register(start: Tensor, ends: Tensor) -> Registration:
    """For each of the `ends` (samples, n, 3), the motion of `start` (n, 3) that most of its points agree on.

    Each of several fits begins with the points that kept their distance from one, and is reweighted by Huber's rule.
    """
    scale, ends = HUBER * normalised(start[None])[2].squeeze(), ends[:, None]
    stretch = (ends - ends[:, 0, :STARTS, None]).norm(dim=3) - (start - start[:STARTS, None]).norm(dim=2)
    weights = 1 / (1 + (stretch / scale) ** 4)
    for turn in range(ROUNDS):
        rotation, shift = kabsch(start, ends, weights)
        residuals = (start @ rotation.mT + shift[..., None, :] - ends).norm(dim=3) / scale
        limit = residuals.quantile(0.3, 2, keepdim=True).mul(2).clamp(min=ASTRAY) if turn else torch.inf
        weights = (residuals <= limit) / residuals.clamp(min=1)
    best = torch.arange(len(ends)), residuals.clamp(max=ASTRAY).mean(2).argmin(1)
    return Registration(rotation[best], shift[best], (residuals[best] < ASTRAY).float().mean(1))
