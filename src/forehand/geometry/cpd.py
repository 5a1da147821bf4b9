"""Non-rigid Coherent Point Drift (Myronenko and Song), guided by a cost for matching each pair of points."""

import numpy as np

from forehand.geometry.arrays import Array

WIDTH = 0.3  # of the kernel that keeps the drift coherent, for clouds scaled to a unit box
STIFFNESS = 2.0
RANK = 48  # the kernel's smoothest modes that are kept
ITERATIONS = 8


def squared_distances(a: Array, b: Array) -> Array:
    return np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0)


def _softmax(scores: Array, axis: int) -> Array:
    weights = np.exp(np.maximum(scores - scores.max(axis=axis, keepdims=True), -40))
    return weights / weights.sum(axis=axis, keepdims=True)


class Drift:
    """Bends one source cloud onto any number of others."""

    def __init__(self, source: Array) -> None:
        self.source = source
        values, vectors = np.linalg.eigh(self._kernel(source).astype(np.float64))
        self._modes = (vectors[:, -RANK:] / np.sqrt(values[-RANK:])).astype(source.dtype)
        self._basis = self._kernel(source) @ self._modes

    def _kernel(self, points: Array) -> Array:
        return np.exp(-squared_distances(points, self.source) / (2 * WIDTH**2))

    def carry(self, points: Array, target: Array, costs: Array) -> Array:
        """Where `points` go as the source bends onto `target`. `costs` (source, target) penalise unlike matches."""
        variance, distances = 0.1, squared_distances(self.source, target)
        for _ in range(ITERATIONS):
            scores = distances / (-2 * variance) - costs
            # Matching both ways lets a small part, such as a spout, pull as hard as a large one.
            matches = (_softmax(scores, 0) + _softmax(scores, 1)) / 2
            mass = matches.sum(axis=1, keepdims=True)
            normal = self._basis.T @ (mass * self._basis) + STIFFNESS * variance * np.eye(RANK, dtype=target.dtype)
            weights = np.linalg.solve(normal, self._basis.T @ (matches @ target - mass * self.source))
            distances = squared_distances(self.source + self._basis @ weights, target)
            variance = max(float((matches * distances).sum() / (3 * mass.sum())), 1e-3)
        return points + self._kernel(points) @ self._modes @ weights
