"""Making a proved path out of a network's proposals."""

from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

from forehand.errors import PlanningError
from forehand.geometry.arrays import Array
from forehand.planning.scene import Scene
from forehand.robots.robot import Robot

if TYPE_CHECKING:
    from forehand.planning.planner import Planner

Stage = Literal["straight", "network", "repair", "search"]
PROPOSALS = 4


class Proposer(Protocol):
    def require_arm(self, robot: Robot) -> None: ...

    def propose(self, scene: Scene, start: Array, goal: Array, samples: int = 1, seed: int = 0) -> Array: ...


def from_proposals(
    planner: "Planner", network: Proposer, start: Array, goal: Array, seed: int
) -> tuple[Array, Stage] | None:
    """Nothing that a network gives is trusted: not its ends, its limits, or that it is finite."""
    if planner.is_free([start, goal]):
        return np.array([start, goal]), "straight"
    robot, drafts = planner.robot, []
    for proposal in network.propose(planner.scene, start, goal, PROPOSALS, seed):
        between = proposal[(np.abs(proposal) < 1e6).all(axis=1)].clip(robot.lower, robot.upper)
        drafts.append(np.concatenate([start[None], between, goal[None]]))
        if planner.is_free(drafts[-1]):
            return _thinned(planner, drafts[-1]), "network"
    if not drafts:
        return None
    kept = max((draft[planner.are_free(draft)] for draft in drafts), key=len)
    path = [start]
    for waypoint in kept[1:]:
        try:
            path += list(planner.search(path[-1], waypoint, seed, timeout=0).waypoints[1:])
        except PlanningError:
            continue  # it may lie in a pocket, so try for the next
    repaired = np.array(path)
    arrives = len(kept) > 2 and np.array_equal(repaired[-1], goal) and planner.is_free(repaired)
    return (_thinned(planner, repaired), "repair") if arrives else None


def _thinned(planner: "Planner", waypoints: Array) -> Array:
    """Without the waypoints that a proved line can pass by."""
    kept = [0]
    for ahead in range(2, len(waypoints)):
        if not planner.is_free(waypoints[[kept[-1], ahead]]):
            kept.append(ahead - 1)
    return waypoints[[*kept, -1]]
