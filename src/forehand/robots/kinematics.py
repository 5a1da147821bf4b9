"""Forward kinematics in double precision, and inverse kinematics by damped least squares."""

from math import atan2, cos, sin, sqrt
from typing import Any, NamedTuple

import numpy as np

from forehand.geometry.arrays import Array
from forehand.geometry.kernels import inlined, kernel
from forehand.geometry.vectors import Frame, add, compose, cross, dot, frame, scale, slid, spun, subtract

ITERATIONS = 60
REACHED = 1e-10  # metres and radians


class Chain(NamedTuple):
    """The way to the tool, with room to work in."""

    frames: Array
    tool_frame: int
    frame_from_tool: Array
    lower: Array
    upper: Array
    poses: Array  # (frames, 4, 4)
    jacobian: Array  # (joints, 6): the tool's velocity, then its spin, for each joint's
    system: Array  # (6, 7): six equations and their right-hand sides
    step: Array  # (joints,)


def make_chain(frames: Array, tool_frame: int, frame_from_tool: Array, lower: Array, upper: Array) -> Chain:
    room = np.tile(np.eye(4), (len(frames), 1, 1)), np.zeros((len(lower), 6)), np.zeros((6, 7)), np.zeros(len(lower))
    return Chain(frames, tool_frame, frame_from_tool, lower.copy(), upper.copy(), *room)


@inlined
def place_one(frames: Array, q: Array, poses: Array) -> None:
    for k in range(1, len(frames)):
        joint = frames[k]
        value = q[joint.joint] * joint.multiplier + joint.offset
        f = compose(frame(poses[joint.parent]), frame(joint.origin))
        f = slid(f, value) if joint.slides else spun(f, sin(value), cos(value))
        for column in range(4):
            poses[k, 0, column], poses[k, 1, column], poses[k, 2, column] = f[column]


@kernel
def place_frames(frames: Array, configurations: Array, poses: Array) -> None:
    """Fill in `poses` (n, frames, 4, 4), which start as identities."""
    for i in range(len(configurations)):
        place_one(frames, configurations[i], poses[i])


@kernel
def locate_tool(chain: Any, q: Array) -> Frame:
    """The tool's pose. Its Jacobian is left in the chain."""
    place_one(chain.frames, q, chain.poses)
    k, jacobian = chain.tool_frame, chain.jacobian
    tool = compose(frame(chain.poses[k]), frame(chain.frame_from_tool))
    for joint in range(len(q)):
        for row in range(6):
            jacobian[joint, row] = 0
    while k:
        joint, (_, _, axis, origin) = chain.frames[k], frame(chain.poses[k])
        velocity = axis if joint.slides else cross(axis, subtract(tool[3], origin))
        for row in range(3):
            jacobian[joint.joint, row] += joint.multiplier * velocity[row]
            jacobian[joint.joint, row + 3] += 0.0 if joint.slides else joint.multiplier * axis[row]
        k = joint.parent
    return tool


@kernel
def solve_step(chain: Any, twist: tuple[float, ...], damping: float) -> None:
    """Leave in `chain.step` the least joint move that, by the Jacobian, shifts and turns the tool by `twist`."""
    jacobian, system = chain.jacobian, chain.system
    for row in range(6):
        for column in range(row, 6):
            total = damping if row == column else 0.0
            for joint in range(len(jacobian)):
                total += jacobian[joint, row] * jacobian[joint, column]
            system[row, column] = total
        system[row, 6] = twist[row]
    for pivot in range(6):  # positive definite, so no row need be swapped
        for row in range(pivot + 1, 6):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, 7):
                system[row, column] -= factor * system[pivot, column]
    for row in range(5, -1, -1):
        for column in range(row + 1, 6):
            system[row, 6] -= system[row, column] * system[column, 6]
        system[row, 6] /= system[row, row]
    for joint in range(len(jacobian)):
        chain.step[joint] = 0
        for row in range(6):
            chain.step[joint] += jacobian[joint, row] * system[row, 6]


@kernel
def _reach(chain: Any, target: Array, q: Array) -> bool:
    goal = frame(target)
    for _ in range(ITERATIONS):
        tool = locate_tool(chain, q)
        shift = subtract(goal[3], tool[3])
        spin = add(add(cross(tool[0], goal[0]), cross(tool[1], goal[1])), cross(tool[2], goal[2]))
        angle = atan2(sqrt(dot(spin, spin)), dot(tool[0], goal[0]) + dot(tool[1], goal[1]) + dot(tool[2], goal[2]) - 1)
        error = dot(shift, shift) + angle**2
        if error < REACHED**2:
            return True
        twist = shift + scale(spin, angle / (sqrt(dot(spin, spin)) + 1e-30))
        solve_step(chain, twist, 0.05 * error + 1e-12)
        pinned = False
        for joint in range(len(q)):  # a joint that is pushed against its limit leaves the work to the others
            if q[joint] == (chain.upper[joint] if chain.step[joint] > 0 else chain.lower[joint]):
                pinned = True
                for row in range(6):
                    chain.jacobian[joint, row] = 0
        if pinned:
            solve_step(chain, twist, 0.05 * error + 1e-12)
        for joint in range(len(q)):
            q[joint] = min(max(q[joint] + chain.step[joint], chain.lower[joint]), chain.upper[joint])
    return False


@kernel
def reach_each(chain: Any, targets: Array, configurations: Array, reached: Array, in_turn: bool) -> None:
    """Move each configuration to its target pose. `in_turn` starts each where the one before ended."""
    for i in range(len(configurations)):
        for joint in range(configurations.shape[1] if in_turn and i else 0):
            configurations[i, joint] = configurations[i - 1, joint]
        reached[i] = _reach(chain, targets[i], configurations[i])
