"""bfloat16, for the hidden layers in training. Its matrix products are four times as fast where the type is native."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch


@cache
def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def roughly(layer: torch.nn.Module, device: torch.device) -> AbstractContextManager[Any]:
    """Positions in metres must stay outside this, as the type keeps under three digits."""
    return torch.autocast(device.type, torch.bfloat16) if layer.training and has_bfloat16(device) else nullcontext()
