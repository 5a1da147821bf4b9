"""A data set of workspaces for one arm, no two of which are described alike."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from forehand.errors import ForehandError
from forehand.generation.exhibits import Exhibit, workspace_exhibit
from forehand.generation.obstacles import as_scene
from forehand.generation.own_assets import load_library
from forehand.generation.proposers import make_proposer
from forehand.generation.repair import repaired
from forehand.generation.retrieval import embed
from forehand.generation.sets import Recipe, Request, Shard
from forehand.generation.sets.arms import arm_of, arm_settings
from forehand.generation.sets.sifting import Row, sift
from forehand.generation.workers import Workers
from forehand.generation.workspaces import Draft, describe, draft, measure, mount_of, scene_points
from forehand.planning.planner import Planner
from forehand.robots.robot import Robot
from forehand.robots.surface import arm_points
from forehand.simulation.assets.stored import assets_text, layout_text, read_arrangement
from forehand.training.datasets import DataSet, Writer

OPTIONS = ("assets", "llm", "model", "split", "robot", "scatter")
SCENE_POINTS, ARM_POINTS = 4096, 1024
NEAR_DUPLICATE = 0.96  # the likeness of two descriptions
ROOM = 0.02  # metres around the arm at rest


class Novelty:
    def __init__(self, most: int) -> None:
        self._most, self._count, self._vectors = most, 0, np.empty(0)

    def admit(self, description: str) -> bool:
        vector = embed([description])[0]
        if not self._count:
            self._vectors = np.empty((self._most + 1, len(vector)), np.float32)
        if (self._vectors[: self._count] @ vector).max(initial=0) > NEAR_DUPLICATE:
            return False
        self._vectors[self._count], self._count = vector, self._count + 1
        return True


def prepare(request: Request) -> Recipe:
    library, (robot, settings) = load_library(request.assets), arm_settings(request.robot)
    proposer, novelty = make_proposer(library, request.llm, request.model), Novelty(request.count)
    mount_of(robot)

    def propose(number: int) -> tuple[Any, ...]:
        rng = np.random.default_rng([request.seed, number])
        return draft(robot, library, proposer, rng, request.split, request.scatter), robot, rng, request.scatter

    def shards(writer: Writer, workers: Workers) -> Iterator[Shard]:
        return sift(
            writer, workers, propose, build, lambda row: novelty.admit(row["description"]), 25 if request.llm else 500
        )

    settings |= {"assets": library.digest, "proposer": proposer.name, "scatter": request.scatter}
    return Recipe(settings, -(-request.count // 4), shards)


def build(made: Draft, robot: Robot, rng: np.random.Generator, scatter: bool) -> Row:
    arranged = made.furniture | made.things if scatter else repaired(made, robot, rng)
    texts, rest = {"assets": assets_text(arranged), "layout": layout_text(arranged)}, mount_of(robot).rest
    workspace = read_arrangement(**texts)  # all that follows is of the workspace as stored
    if not Planner(robot, as_scene(workspace), ROOM).is_free(rest) or len(workspace) == len(made.furniture):
        raise ForehandError("The workspace is empty, or leaves the arm no room at rest.")
    clouds = {
        "scene_points": scene_points(workspace, SCENE_POINTS, rng),
        "arm_points": arm_points(robot, rest, ARM_POINTS),
    }
    row = {name: cloud.astype(np.float32) for name, cloud in clouds.items()} | {
        "rest": rest,
        "proposed": len(made.things),
    }
    return {"description": describe(workspace)} | texts | row | measure(workspace)


def statistics(made: DataSet) -> dict[str, Any]:
    """The four measures of the PerFACT paper come first."""
    names = ("categories", "overlapping", "coverage", "proposed", "candidate")
    shards = list(made.shards(names))
    texts, overlapping, coverage, proposed, candidates = (
        np.concatenate([each[name] for each in shards]) for name in names
    )
    counts = [Counter(text.split(", ")) for text in texts.tolist()]
    shares = [np.array(list(each.values())) / each.total() for each in counts]
    things = sum(each.total() for each in counts)
    return {
        "scene collision rate": float((overlapping > 0).mean()),
        "object collision rate": float(overlapping.sum() / things),
        "category entropy (bits)": float(np.mean([-(share * np.log2(share)).sum() for share in shares])),
        "table coverage": float(coverage.mean()),
        "proposer": made.manifest.settings["proposer"],
        "workspaces rejected": int(candidates[-1]) + 1 - len(made),
        "things": things,
        "things left out by repair": int(proposed.sum()) - things,
        "categories": dict(Counter(name for each in counts for name in each.elements()).most_common()),
    }


def exhibit(made: DataSet, index: int) -> Exhibit:
    row = made[index]
    shown = workspace_exhibit(
        read_arrangement(row["assets"], row["layout"]), row["description"], arm_of(made), row["rest"][None]
    )
    shown.clouds = [("other", row["scene_points"]), ("arm", row["arm_points"])]
    return shown
