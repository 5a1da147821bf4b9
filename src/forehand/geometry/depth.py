"""Cleaning a depth image, and the masks drawn on it."""

import numpy as np
from numba import njit
from scipy import ndimage

from forehand.geometry.arrays import Array

BLEED = 3  # pixels by which a mask's edge may be wrong
BORDER = 4  # pixels searched around a lone pixel for the edge that it flew off


def denoised(depth: Array, focal: float) -> Array:
    """Average each pixel with its neighbours on the same surface, and drop flying pixels.

    A flying pixel is alone at its depth, between something nearer and something farther. A wire has nothing nearer.
    """
    return _denoised(np.pad(depth, BORDER), focal)


@njit(cache=True, nogil=True)
def _denoised(padded: Array, focal: float) -> Array:
    clean = np.zeros((padded.shape[0] - 2 * BORDER, padded.shape[1] - 2 * BORDER), np.float32)
    for row in range(BORDER, padded.shape[0] - BORDER):
        for column in range(BORDER, padded.shape[1] - BORDER):
            own = padded[row, column]
            if own == 0:
                continue
            step, total, alike = np.float32(0.004 + 2.5 * own / focal), np.float32(0), 0
            for r in range(row - 1, row + 2):
                for c in range(column - 1, column + 2):
                    same = abs(padded[r, c] - own) < step
                    total += (padded[r, c] - own) * same
                    alike += same
            nearer = farther = False
            if alike <= 4:
                reach = BORDER if alike == 1 else 2
                for r in range(row - reach, row + reach + 1):
                    for c in range(column - reach, column + reach + 1):
                        nearer |= 0 < padded[r, c] < own - step
                        farther |= padded[r, c] > own + step or padded[r, c] == 0
            if not (nearer and farther):
                clean[row - BORDER, column - BORDER] = own + total / alike
    return clean


def window_around(mask: Array, border: int = 0) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return slice(0, 0), slice(0, 0)
    return np.s_[
        max(rows[0] - border, 0) : rows[-1] + border + 1, max(columns[0] - border, 0) : columns[-1] + border + 1
    ]


def grown(mask: Array) -> Array:
    """A mask with every pixel that its object might also cover."""
    window, result = window_around(mask, BLEED), mask.copy()
    result[window] = ndimage.maximum_filter(mask[window], 2 * BLEED - 1)
    return result


def trimmed(mask: Array, depth: Array) -> Array:
    """A mask without the pixels where it has spilled over a step in depth onto something else."""
    window, result = window_around(mask, BLEED), mask.copy()
    inner = ndimage.minimum_filter(mask[window], 2 * BLEED + 1)
    result[window] = _trimmed(mask[window].copy(), inner, depth[window].copy())
    return result


@njit(cache=True, nogil=True)
def _trimmed(mask: Array, inner: Array, depth: Array) -> Array:
    result = mask.copy()
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):
            if not mask[row, column] or inner[row, column]:
                continue
            runs_out = runs_in = step = False
            for r in range(max(row - BLEED, 0), min(row + BLEED + 1, mask.shape[0])):
                for c in range(max(column - BLEED, 0), min(column + BLEED + 1, mask.shape[1])):
                    apart = abs(depth[r, c] - depth[row, column])
                    runs_out |= not mask[r, c] and apart < 0.008
                    runs_in |= inner[r, c] and apart < 0.015
                    step |= mask[r, c] and depth[r, c] > 0 and apart > 0.02
            result[row, column] = depth[row, column] == 0 or runs_in or not (runs_out and step)
    return result
