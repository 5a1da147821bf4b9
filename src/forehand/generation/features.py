"""An asset's surface as a cloud with features: what DINOv2 sees there from several sides, and how it juts out."""

from typing import NamedTuple

import numpy as np
import torch

from forehand.generation.encoders import patch_features
from forehand.geometry.arrays import Array, unit
from forehand.geometry.camera import Pinhole
from forehand.geometry.clouds import farthest_points
from forehand.geometry.cpd import squared_distances
from forehand.geometry.poses import direction, pose
from forehand.simulation.assets.asset import Asset
from forehand.simulation.sensor import cast
from forehand.simulation.stage import Stage

VIEWS = np.radians([(70, 20), (-70, 20), (180, 40)])  # azimuth and elevation
SIDE = 112
POINTS = 1200
COARSE = 256  # the first points, which already spread over the whole surface
SCALES = (0.06, 0.12, 0.25)  # of the neighbourhoods that exposure is measured against, as shares of the asset's size
HORIZON = 0.26  # likewise, for how far the surface runs on
APPEARANCE_WEIGHT, OFFSET_WEIGHT, RUN_WEIGHT = 20.0, 10.0, 35.0


class FeatureCloud(NamedTuple):
    points: Array  # (POINTS, 3)
    features: Array  # (POINTS, channels); the squared distance between two is the cost of matching them


def describe(asset: Asset, with_appearance: bool = True) -> FeatureCloud:
    stage = Stage({"asset": (asset, pose())})
    centre, size = asset.bounds.mean(axis=0), float(np.ptp(asset.bounds, axis=0).max())
    images, clouds, pixels = [], [], []
    for view, angles in enumerate(VIEWS):
        camera = Pinhole.looking_at(centre + 3 * size * direction(*angles), centre, 0.4, SIDE, SIDE)
        depth, _, normals = cast(stage.model, stage.data, camera)
        light = camera.base_from_camera[:3, :3] @ (0, -0.6, -0.8)
        images.append(np.where(depth > 0, 0.15 + 0.6 * np.clip(normals @ light, 0, 1), 1))
        clouds.append(camera.unproject(depth, depth > 0))
        pixels.append(np.insert(np.argwhere(depth > 0), 0, view, axis=1))
    seen = np.concatenate(clouds)
    chosen = farthest_points(seen, POINTS)
    points, (views, rows, columns) = seen[chosen].astype(np.float32), np.concatenate(pixels)[chosen].T
    if not with_appearance:
        return FeatureCloud(points, _exposure(points / size).astype(np.float32))
    grid = torch.from_numpy((np.column_stack([columns, rows]) + 0.5) / SIDE * 2 - 1).float()
    patches = patch_features(np.array(images))
    appearance = np.empty((POINTS, patches.shape[1]), np.float32)
    for view in range(len(VIEWS)):
        own = grid[None, None, views == view]
        sampled = torch.nn.functional.grid_sample(patches[view, None], own, padding_mode="border", align_corners=False)
        appearance[views == view] = sampled[0, :, 0].T.numpy()
    appearance = unit(appearance - appearance.mean(axis=0))
    features = [np.sqrt(APPEARANCE_WEIGHT) * appearance, _exposure(points / size)]
    return FeatureCloud(points, np.hstack(features).astype(np.float32))


def _exposure(points: Array) -> Array:
    """Each point's offset from the middle of its neighbours, and how far they run on past it along each axis.

    Image patches are too coarse to tell the tip of a spout from its stem.
    """
    others = points[:400]
    distances = squared_distances(points, others)
    weights = [np.exp(np.maximum(distances / (-2 * scale**2), -40)) for scale in SCALES]
    offsets = [(points - w @ others / w.sum(axis=1, keepdims=True)) / s for w, s in zip(weights, SCALES, strict=True)]
    far = (distances > HORIZON**2) * np.float32(9)
    runs = [(sign * others[:, k] - far).max(axis=1) - sign * points[:, k] for k in range(3) for sign in (1, -1)]
    beyond = np.maximum(np.transpose(runs), 0) / HORIZON
    return np.hstack([np.sqrt(OFFSET_WEIGHT) * np.hstack(offsets), np.sqrt(RUN_WEIGHT) * beyond])
