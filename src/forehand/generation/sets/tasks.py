"""A data set of distinct tasks (ForeRobo II-A). Each has been seen to give valid goals, and keeps an example."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np
from pydantic import TypeAdapter

from forehand.formats.files import write_json
from forehand.generation.exhibits import Exhibit, goal_exhibit
from forehand.generation.goals import GoalMaker, goal_rows
from forehand.generation.own_assets import load_library
from forehand.generation.proposers import make_proposer
from forehand.generation.sets import Recipe, Request, Shard
from forehand.generation.sets.sifting import Row, sift
from forehand.generation.tasks import NAMED, Task, TaskList, make_task
from forehand.generation.workers import Workers
from forehand.simulation.assets.library import Library
from forehand.training.datasets import TASKS, DataSet, Writer

OPTIONS = ("assets", "llm", "model")
TRIAL_SCENES, TRIAL_FAILURES = 2, 10
_TASK = TypeAdapter(Task)


def prepare(request: Request) -> Recipe:
    library = load_library(request.assets)
    proposer, kept = make_proposer(library, request.llm, request.model), set[str]()
    # A user's categories are sampled as often as all the others together.
    own = list(dict.fromkeys(asset.category for asset in library.own))
    pool = [*library.categories, *own * (len(library.categories) // max(len(own), 1))]
    first = [] if own or request.llm else [make_task(library, *parts) for parts in NAMED.values()]

    def propose(number: int) -> tuple[Any, ...] | None:
        rng = np.random.default_rng([request.seed, number])
        task = first[number] if number < len(first) else proposer.propose(pool[rng.integers(len(pool))], rng)
        return None if task.name in kept else (task, library.only(task.categories))

    def admit(row: Row) -> bool:
        fresh = row["task"] not in kept
        kept.add(row["task"])
        return fresh

    def shards(writer: Writer, workers: Workers) -> Iterator[Shard]:
        return sift(writer, workers, propose, try_out, admit, 25 if request.llm else 3000)

    return Recipe({"assets": library.digest, "proposer": proposer.name}, request.count, shards)


def try_out(task: Task, library: Library) -> Row:
    rng = np.random.default_rng(crc32(task.name.encode()))
    scenes = list(islice(GoalMaker(task, library).scenes(rng, count=4, patience=TRIAL_FAILURES), TRIAL_SCENES))
    example = goal_rows(task, [scenes[0][:1]], (1, 1))
    row = {name: example[name][0] for name in ("task", "sentence", "transform", "link", "assets", "layout")}
    return row | {"definition": _TASK.dump_json(task).decode()}


def read_tasks(made: DataSet) -> list[Task]:
    return [_TASK.validate_json(text) for shard in made.shards(["definition"]) for text in shard["definition"]]


def statistics(made: DataSet) -> dict[str, Any]:
    """The tasks are also written out, to be read by people."""
    tasks, proposer = read_tasks(made), made.manifest.settings["proposer"]
    write_json(
        made.folder / TASKS,
        TaskList(proposer=proposer, tasks=tasks).model_dump(exclude_defaults=True) | {"format_version": 1},
        1,
    )
    return {
        "proposer": proposer,
        "proposals": int(made[-1]["candidate"]) + 1,
        "kinds": Counter(task.kind for task in tasks),
        "goals": Counter(task.relation for task in tasks),
        "depth of the start": Counter(str(len(task.start)) for task in tasks),
    }


def exhibit(made: DataSet, index: int) -> Exhibit:
    return goal_exhibit(made[index])
