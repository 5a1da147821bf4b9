"""The object and the target as a depth camera sees them, from anywhere that one might be and with any one's faults."""

import numpy as np

from forehand.generation.layouts import viewing_side
from forehand.geometry.arrays import Array
from forehand.geometry.camera import Pinhole
from forehand.geometry.poses import apply, direction
from forehand.simulation.assets.asset import Asset
from forehand.simulation.sensor import Sensor, cast
from forehand.simulation.stage import Stage
from forehand.simulation.world import Layout

ELEVATIONS = np.radians((15, 80))
EYES = 12  # tried, before a state is given up as hidden
FEWEST_PIXELS = 40
CLOSE = 0.3  # the share of a link's views that are from close up


def look(stage: Stage, layout: Layout, rng: np.random.Generator, plain: bool = False) -> tuple[Array, Array] | None:
    """Both clouds, in the base frame, from one place. `stage` is arranged as the layout is.

    Unless the view is `plain`, something may be in the way, and a link is often so near that the frame crops it.
    """
    (moved, _), (target, _) = things = layout.moved, layout.objects["target"]
    centres = [apply(placed, asset.bounds.mean(axis=0)) for asset, placed in things]
    least = 0.6 * float(np.linalg.norm(centres[0] - centres[1])) + max(map(_reach, (moved, target)))
    close = layout.link is not None and not plain and rng.random() < CLOSE
    for _ in range(EYES):
        azimuth, elevation = viewing_side(layout.objects, rng), rng.triangular(ELEVATIONS[0], 0.7, ELEVATIONS[1])
        side = direction(rng.uniform(0, 2 * np.pi) if azimuth is None else azimuth, elevation - 0.2 * close)
        eye, wear = np.mean(centres, axis=0) + (least + rng.uniform(0.2, 0.9)) * side, rng.choice([0.1, 0.7, 1.0, 1.8])
        if close:
            eye = centres[0] + (_reach(moved) + rng.uniform(0.12, 0.4)) * side
            frame = Pinhole.looking_at(
                eye, centres[0] + rng.normal(0, 0.1 * _reach(moved), 3), rng.uniform(0.8, 1.3), 80, 64
            )
        sensor, clouds = Sensor(0.0012 * wear, 0.02 * wear, 0.3 * wear, int(rng.choice([0, 1, 1, 2]))), []
        for role, centre, asset in zip(("object", "target"), centres, (moved, target), strict=True):
            angle = _reach(asset) / np.linalg.norm(eye - centre)
            pixels = int(np.clip(2 * angle * rng.uniform(300, 600), 36, 100))
            cropped = close and (role == "target" or angle > 0.3)
            camera = frame if cropped else Pinhole.looking_at(eye, centre, 2.1 * np.arcsin(angle), pixels, pixels)
            perfect, bodies, _ = cast(stage.model, stage.data, camera)
            if (shown := layout.mask(stage.model, bodies, role)).sum() < FEWEST_PIXELS:
                break
            depth, mask = sensor.depth(perfect, rng), sensor.mask(shown, rng)
            cloud = camera.unproject(depth, mask if plain else _partly_hidden(mask, rng))
            if len(cloud) < FEWEST_PIXELS:
                break
            clouds.append(cloud)
        else:
            return clouds[0], clouds[1]
    return None


def _reach(asset: Asset) -> float:
    return float(np.linalg.norm(asset.vertices - asset.bounds.mean(axis=0), axis=1).max())


def _partly_hidden(mask: Array, rng: np.random.Generator) -> Array:
    """Now and then, something else stands in front."""
    if rng.random() > 0.12:
        return mask
    rows, columns = np.indices(mask.shape) / len(mask)
    return mask & ((rows < rng.uniform(0.4, 0.7)) | (np.abs(columns - rng.random()) > rng.uniform(0.1, 0.25)))
