"""The policy's sizes and switches, and its presets."""

from dataclasses import dataclass
from typing import Literal

# How the trend is used. The middle three are the paper's ablations.
Trend = Literal["none", "unsupervised", "explicit", "everywhere", "full"]
OFFSETS = (5, 10, 15, 20)  # steps ahead, at which the gripper supervises the trend
FRAMES = 3


@dataclass(frozen=True, kw_only=True)
class PolicyConfig:
    point_width: int = 0  # these five follow from the data
    state_width: int = 0
    action_width: int = 0
    future_width: int = 0
    tasks: int = 1
    points: int = 128
    encoder_widths: tuple[int, ...] = (64, 64)
    keypoints: int = 8  # places that the encoder attends to, beside its max-pool
    head: Literal["mlp", "unet", "act"] = "mlp"
    widths: tuple[int, ...] = (192, 96, 192)  # of the head's blocks, or of the U-Net's levels
    trend: Trend = "full"
    trend_width: int = 32
    horizon: int = 8
    executed: int = 4  # actions taken before the next chunk
    steps: int = 2
    noise_draws: int = 2  # for each encoding in training
    state_noise: float = 0.05  # in standard deviations
    warp: float = 1.0  # how strongly training scenes are bent
    batch_size: int = 64
    learning_rate: float = 4e-3


PRESETS = {
    "small": PolicyConfig(),
    "act": PolicyConfig(head="act", widths=(96, 96)),
    "paper": PolicyConfig(
        points=1024,
        encoder_widths=(64, 128, 256),
        keypoints=0,
        head="unet",
        widths=(512, 1024, 2048),
        trend_width=256,
        executed=6,
        steps=10,
        noise_draws=1,
        state_noise=0,
        warp=0,
        batch_size=128,
        learning_rate=1e-4,
    ),
}
