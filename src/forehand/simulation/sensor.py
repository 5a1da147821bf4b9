"""A depth camera: MuJoCo's ray casting, then the faults of a real sensor and of a real segmenter."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np
from scipy import ndimage

from forehand.geometry.arrays import Array
from forehand.geometry.camera import Pinhole

RANGE = 4.0  # metres
EDGE = 0.015  # a step in depth that counts as an object's edge


class Rendering(NamedTuple):
    depth: Array  # (height, width), 0 where no ray hit
    bodies: Array  # the body that each pixel sees, or -1
    normals: Array  # (height, width, 3)


def cast(model: Any, data: Any, camera: Pinhole, farthest: float = RANGE) -> Rendering:
    """A perfect image. It needs neither OpenGL nor a display."""
    shape = (camera.height, camera.width)
    rays = camera.rays(*np.indices(shape))
    geoms, depth, normals = np.empty(rays.size // 3, np.int32), np.empty(rays.size // 3), np.empty(rays.size)
    origin = camera.position.copy()
    mujoco.mj_multiRay(model, data, origin, rays.ravel(), None, True, -1, geoms, depth, normals, len(geoms), farthest)
    hit = (geoms >= 0) & (depth < farthest)
    bodies = np.where(hit, model.geom_bodyid[geoms], -1)
    return Rendering(np.where(hit, depth, 0).reshape(shape), bodies.reshape(shape), normals.reshape(*shape, 3))


@dataclass(frozen=True)
class Sensor:
    noise: float = 0.0012  # metres of standard deviation at 1 m; it grows with the square of distance
    holes: float = 0.02  # the share of pixels lost in blotches; edges lose more
    flying: float = 0.3  # the share of edge pixels that land between foreground and background
    bleed: int = 2  # pixels by which a mask spills over in places

    def depth(self, perfect: Array, rng: np.random.Generator) -> Array:
        near = ndimage.minimum_filter(np.where(perfect > 0, perfect, RANGE), 3)
        far = ndimage.maximum_filter(perfect, 3)
        edge, chance = (far - near > EDGE) & (perfect > 0), rng.random(perfect.shape)
        depth = np.where(edge & (chance < self.flying), near + (far - near) * rng.random(perfect.shape), perfect)
        grain = 0.9 * rng.standard_normal(perfect.shape) + 0.5 * _blotches(perfect.shape, 12, rng)
        depth = np.round(depth + self.noise * (0.25 + 0.75 * depth**2) * grain, 3)
        blotches = _blotches(perfect.shape, 5, rng)
        lost = (blotches > np.quantile(blotches[::3, ::3], 1 - self.holes)) | (edge & (chance > 1 - 5 * self.holes))
        return np.where(lost | (perfect == 0), 0, depth).astype(np.float32)

    def mask(self, perfect: Array, rng: np.random.Generator) -> Array:
        grown = ndimage.maximum_filter(perfect, 2 * self.bleed + 1)
        return perfect | (grown & (_blotches(perfect.shape, 10, rng) > 0))


def _blotches(shape: tuple[int, ...], size: int, rng: np.random.Generator) -> Array:
    """Smooth noise whose features are about `size` pixels across."""
    field = rng.standard_normal((shape[0] // size + 2, shape[1] // size + 2))
    for _ in range(2):
        cell, within = np.divmod(np.arange((len(field) - 1) * size), size)
        field = (field[cell] + (field[cell + 1] - field[cell]) * (within / size)[:, None]).T
    return field[: shape[0], : shape[1]]
