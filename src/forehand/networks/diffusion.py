"""Diffusion on the cosine schedule. A noisy state is cos(angle) of the clean one and sin(angle) of noise."""

from collections.abc import Callable
from itertools import pairwise
from math import cos, pi, sin

from torch import Tensor


def ddim(clean_of: Callable[[Tensor, float], Tensor], noise: Tensor, steps: int, first: float = pi / 2) -> Tensor:
    """Denoise from the angle `first`. `clean_of` estimates the clean state from a noisy one and its angle."""
    state = noise
    for now, after in pairwise(first * step / steps for step in range(steps, -1, -1)):
        kept = sin(after) / sin(now)
        state = kept * state + (cos(after) - kept * cos(now)) * clean_of(state, now)
    return state
