"""Timing a path within velocity and acceleration limits.

Each corner is rounded by a parabola, and the curve is cut into short cells. Within a cell the speed along the curve
changes at a constant rate, so the joints' velocities and accelerations have exact bounds there. A pass backwards and
one forwards then find the highest speeds that respect them.
"""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from numba import njit

from forehand.errors import ForehandError
from forehand.geometry.arrays import Array

PERIOD = 0.01  # the most seconds between samples
CELL = 0.02  # radians
CORNER_CUT = 0.1  # radians: the farthest that the curve passes from a waypoint
MAX_SECONDS = 20_000


@dataclass(frozen=True, eq=False)
class Trajectory:
    times: Array  # (n,) seconds from zero
    positions: Array  # (n, joints)
    velocities: Array
    accelerations: Array

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    def then(self, later: "Trajectory") -> "Trajectory":
        """This trajectory, followed by one that starts at rest where it ends."""
        return Trajectory(
            np.concatenate([self.times, self.duration + later.times[1:]]),
            np.concatenate([self.positions, later.positions[1:]]),
            np.concatenate([self.velocities, later.velocities[1:]]),
            np.concatenate([self.accelerations, later.accelerations[1:]]),
        )

    def reversed(self) -> "Trajectory":
        return Trajectory(
            self.duration - self.times[::-1], self.positions[::-1], -self.velocities[::-1], self.accelerations[::-1]
        )


class _Cells(NamedTuple):
    starts: Array  # (n, joints)
    slopes: Array  # (n, joints): the derivative along the curve, at the start
    bends: Array  # (n, joints): the second derivative
    lengths: Array
    pieces: Array  # 2i within the rounding of corner i, and 2i + 1 on the line after it


class Curve:
    """A path with rounded corners. `blends` say how far before and after each corner its rounding runs; 0 is a stop."""

    def __init__(self, waypoints: Array) -> None:
        moves = np.abs(np.diff(waypoints, axis=0)).max(axis=1, initial=0) > 1e-12
        self.corners = waypoints[np.concatenate([[True], moves])]
        self.corners[-1] = waypoints[-1]
        steps = np.diff(self.corners, axis=0)
        self.lengths = np.linalg.norm(steps, axis=1)
        self.directions = steps / self.lengths[:, None]
        turns = np.linalg.norm(np.diff(self.directions, axis=0), axis=1)
        room = np.minimum(np.minimum(self.lengths[1:], self.lengths[:-1]) / 2, 4 * CORNER_CUT / (turns + 1e-12))
        self.blends = np.concatenate([[0], np.where(turns > 1.98, 0, room), [0]])  # a reversal is meant to be reached

    def timed(self, velocity: Array, acceleration: Array) -> tuple[Trajectory, Array]:
        """From rest to rest. Also returns the piece of the curve that each sample is on."""
        cells = _Cells(*_cut(self.corners, self.directions, self.lengths, self.blends))
        speeds = _speeds(cells, self.blends, velocity, acceleration)
        clock = np.concatenate([[0], np.cumsum(2 * cells.lengths / (speeds[1:] + speeds[:-1]))])
        if clock[-1] > MAX_SECONDS:
            raise ForehandError(f"The motion would take {clock[-1]:,.0f} s, and the limit is {MAX_SECONDS:,}.")
        times, motion, pieces = _sample(cells, speeds, clock, self.corners[-1])
        # Rounding must not take a sample past a limit.
        np.clip(motion[0], self.corners.min(axis=0), self.corners.max(axis=0), out=motion[0])
        return Trajectory(times, *motion), pieces

    def tighten(self, first: Array, last: Array) -> bool:
        """Round less the corners within some runs of pieces. Return False if a run has no rounding left to give up."""
        runs = [range((a + 1) // 2, b // 2 + 1) for a, b in set(zip(first.tolist(), last.tolist(), strict=True))]
        if not all(self.blends[run].any() for run in runs):
            return False
        self.blends[list({corner for run in runs for corner in run})] *= 0.4
        self.blends[self.blends < 1e-5] = 0
        return True


@njit(cache=True, nogil=True)
def _cut(corners: Array, directions: Array, lengths: Array, blends: Array) -> tuple[Array, Array, Array, Array, Array]:
    sizes, counts = np.empty(2 * len(lengths)), np.zeros(2 * len(lengths), np.int64)
    for piece in range(len(sizes)):
        i = piece // 2
        sizes[piece] = lengths[i] - blends[i] - blends[i + 1] if piece % 2 else 2 * blends[i]
        if sizes[piece] > 1e-12 * lengths[i]:
            counts[piece] = min(max(ceil(sizes[piece] / CELL), 2), 2000)
    total, joints, cell = counts.sum(), corners.shape[1], 0
    motion, widths, pieces = np.empty((3, total, joints)), np.empty(total), np.empty(total, np.int64)
    for piece in range(len(sizes)):
        i, before = piece // 2, (piece - 1) // 2
        for k in range(counts[piece]):
            widths[cell], pieces[cell], along = sizes[piece] / counts[piece], piece, k * sizes[piece] / counts[piece]
            for j in range(joints):
                slope, bend = directions[before, j], (directions[i, j] - directions[before, j]) / sizes[piece]
                start = corners[i, j] + slope * (blends[i] if piece % 2 else -blends[i])
                motion[0, cell, j] = start + (slope + bend * along / 2) * along
                motion[1, cell, j], motion[2, cell, j] = slope + bend * along, bend
            cell += 1
    return motion[0], motion[1], motion[2], widths, pieces


@njit(cache=True, nogil=True, error_model="numpy")
def _speeds(cells: _Cells, blends: Array, velocity: Array, acceleration: Array) -> Array:
    """The speed along the curve at each boundary between cells."""
    count = len(cells.lengths)
    squared = np.full(count + 1, np.inf)
    squared[0] = squared[count] = 0
    for cell in range(1, count):
        if cells.pieces[cell] - cells.pieces[cell - 1] > 1 and blends[(cells.pieces[cell - 1] + 2) // 2] == 0:
            squared[cell] = 0
    for step in range(2 * count):
        cell = count - 1 - step if step < count else step - count
        known, sought = (cell + 1, cell) if step < count else (cell, cell + 1)
        width, most, reached = cells.lengths[cell], np.inf, np.inf
        for j in range(len(velocity)):
            bend = abs(cells.bends[cell, j])
            slope = max(abs(cells.slopes[cell, j]), abs(cells.slopes[cell, j] + cells.bends[cell, j] * width))
            most = min(most, (velocity[j] / slope) ** 2, acceleration[j] / bend)
            # A joint accelerates by slope × the change of speed, plus bend × speed².
            reached = min(reached, (squared[known] * slope + 2 * width * acceleration[j]) / (slope + 2 * width * bend))
        squared[sought] = min(squared[sought], most, reached)
    return np.sqrt(squared) * (1 - 1e-9)


@njit(cache=True, nogil=True)
def _sample(cells: _Cells, speeds: Array, clock: Array, end: Array) -> tuple[Array, Array, Array]:
    """Even samples from each stop to the next, so that every stop is one of them."""
    stops, total = np.flatnonzero(speeds == 0), 1
    for leg in range(len(stops) - 1):
        total += max(ceil((clock[stops[leg + 1]] - clock[stops[leg]]) / PERIOD), 2)
    times, motion, pieces, i = np.empty(total), np.zeros((3, total, len(end))), np.empty(total, np.int64), 0
    for leg in range(len(stops) - 1):
        cell, seconds = stops[leg], clock[stops[leg + 1]] - clock[stops[leg]]
        count = max(ceil(seconds / PERIOD), 2)
        for k in range(count):
            times[i] = clock[stops[leg]] + seconds * k / count
            while clock[cell + 1] <= times[i] and cell + 1 < stops[leg + 1]:
                cell += 1
            rate = (speeds[cell + 1] ** 2 - speeds[cell] ** 2) / (2 * cells.lengths[cell])
            since = times[i] - clock[cell]
            along = (speeds[cell] + rate * since / 2) * since
            speed = speeds[cell] + rate * since
            pieces[i] = cells.pieces[cell]
            for j in range(len(end)):
                slope, bend = cells.slopes[cell, j] + cells.bends[cell, j] * along, cells.bends[cell, j]
                motion[0, i, j] = cells.starts[cell, j] + (slope - bend * along / 2) * along
                motion[1, i, j], motion[2, i, j] = slope * speed, (slope * rate + bend * speed**2) * (k > 0)
            i += 1
    times[i], pieces[i] = clock[-1], cells.pieces[-1]
    for j in range(len(end)):
        motion[0, i, j] = end[j]
    return times, motion, pieces


@njit(cache=True, nogil=True)
def spline_slack(times: Array, positions: Array, velocities: Array, accelerations: Array) -> Array:
    """How far, in each joint, a controller's cubic or quintic between two samples can be from the line between them.

    Either lies within the hull of its Bézier points, so those are measured.
    """
    slack, offset = np.zeros((len(times) - 1, positions.shape[1])), np.empty(positions.shape[1])
    for i in range(len(slack)):
        step = times[i + 1] - times[i]
        for near, far, sign in ((i, i + 1, 1), (i + 1, i, -1)):
            for first, second in ((1 / 3, 0.0), (1 / 5, 0.0), (2 / 5, 1 / 20)):
                along = length = 0.0
                for j in range(len(offset)):
                    offset[j] = (sign * first * velocities[near, j] + second * accelerations[near, j] * step) * step
                    along += offset[j] * (positions[far, j] - positions[near, j])
                    length += (positions[far, j] - positions[near, j]) ** 2
                share = min(max(along / (length + 1e-300), 0.0), 1.0)
                for j in range(len(offset)):
                    slack[i, j] = max(slack[i, j], abs(offset[j] - share * (positions[far, j] - positions[near, j])))
    return slack
