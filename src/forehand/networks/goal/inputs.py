"""From a seen cloud to a network's input. Training and prediction share these functions."""

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.clouds import farthest_points, without_strays

MOST_POINTS = 10_000  # more add time and no detail, as the cloud is thinned anyway


def cleaned(cloud: Array) -> Array:
    """One object's points at an even density, without strays."""
    if len(cloud) > MOST_POINTS:
        cloud = cloud[np.random.default_rng(0).integers(len(cloud), size=MOST_POINTS)]
    return without_strays(cloud)


def spread(clean: Array, count: int) -> Array:
    return clean[farthest_points(clean, count)].astype(np.float32)
