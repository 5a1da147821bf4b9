"""Closed-form inverse kinematics for arms of the UR kind: three parallel joints and an offset wrist."""

from math import acos, asin, atan2, cos, hypot, pi, sin

import numpy as np
from numba import njit

from forehand.geometry.arrays import Array

SLACK = 1e-9  # rounding may put a pose on the edge of the workspace just outside it


@njit(cache=True, nogil=True)
def solve(flange: Array, dimensions: Array, near: Array, upper: Array) -> Array:
    """Every posture (k ≤ 8, 6) that puts the flange at a pose, each joint on its allowed turn closest to `near`.

    `dimensions` are d1, a2, a3, d4, d5 and d6. Joint limits are ±`upper`.
    """
    d1, a2, a3, d4, d5, d6 = dimensions[0], dimensions[1], dimensions[2], dimensions[3], dimensions[4], dimensions[5]
    found = np.empty((8, 6))
    count = 0
    wx, wy, wz = flange[0, 3] - d6 * flange[0, 2], flange[1, 3] - d6 * flange[1, 2], flange[2, 3] - d6 * flange[2, 2]
    if hypot(wx, wy) < d4 - SLACK:
        return found[:0]
    offset = asin(min(d4 / hypot(wx, wy), 1.0))
    for q1 in (atan2(wy, wx) + offset, atan2(wy, wx) + pi - offset):
        c1, s1 = cos(q1), sin(q1)
        # The shoulder's axis, in the flange's frame, is (sin q5 cos q6, -sin q5 sin q6, cos q5).
        nx = s1 * flange[0, 0] - c1 * flange[1, 0]
        ny = s1 * flange[0, 1] - c1 * flange[1, 1]
        nz = s1 * flange[0, 2] - c1 * flange[1, 2]
        singular = hypot(nx, ny) < 1e-8  # the last joint is parallel to the elbow, so any q6 in reach will do
        for side in (1.0, -1.0):
            q5 = side * atan2(hypot(nx, ny), nz)
            for attempt in range(360 if singular else 1):
                q6 = near[5] + side * attempt * pi / 180 if singular else atan2(-side * ny, side * nx)
                # The fifth joint's axis, then the two-link problem in the arm's plane.
                ax = -sin(q6) * flange[0, 0] - cos(q6) * flange[0, 1]
                ay = -sin(q6) * flange[1, 0] - cos(q6) * flange[1, 1]
                az = -sin(q6) * flange[2, 0] - cos(q6) * flange[2, 1]
                x, y = c1 * (wx - d5 * ax) + s1 * (wy - d5 * ay), wz - d5 * az - d1
                c3 = (x * x + y * y - a2 * a2 - a3 * a3) / (2 * a2 * a3)
                if abs(c3) > 1 + SLACK:
                    continue
                for elbow in (1.0, -1.0):
                    q3 = elbow * acos(max(-1.0, min(c3, 1.0)))
                    q2 = atan2(y, x) - atan2(a3 * sin(q3), a2 + a3 * cos(q3))
                    q4 = atan2(c1 * ax + s1 * ay, -az) - q2 - q3
                    for j, angle in enumerate((q1, q2, q3, q4, q5, q6)):
                        turned = angle + 2 * pi * np.rint((near[j] - angle) / (2 * pi))
                        found[count, j] = turned - 2 * pi * (int(turned > upper[j]) - int(turned < -upper[j]))
                    count += _is_new(found, count)
                break
    return found[:count]


@njit(cache=True, nogil=True)
def _is_new(found: Array, row: int) -> bool:
    for earlier in range(row):
        difference = 0.0
        for j in range(6):
            difference += abs(sin((found[row, j] - found[earlier, j]) / 2))
        if difference < 1e-6:
            return False
    return True


@njit(cache=True, nogil=True)
def track(flanges: Array, dimensions: Array, start: Array, upper: Array) -> Array:
    """`start`, then for each flange pose the posture nearest the one before. Ends early where there is none."""
    path = np.empty((len(flanges) + 1, 6))
    for j in range(6):
        path[0, j] = start[j]
    for i in range(len(flanges)):
        found, least = solve(flanges[i], dimensions, path[i], upper), np.inf
        for k in range(len(found)):
            distance = 0.0
            for j in range(6):
                distance += (found[k, j] - path[i, j]) ** 2
            if distance < least:
                least = distance
                for j in range(6):
                    path[i + 1, j] = found[k, j]
        if not len(found):
            return path[: i + 1]
    return path
