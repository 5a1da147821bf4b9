"""Time and memory of `forehand generate` at the papers' sizes, and a judgement of what it made.

Usage: generation.py OUT [goals] [workspaces] [motions] [--share 0.1]
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil
from common import hardware

import forehand as fh
from forehand.generation.catalogue import CATALOGUE
from forehand.generation.obstacles import as_scene
from forehand.geometry.poses import invert
from forehand.simulation.assets.stored import read_arrangement
from forehand.skills.judging import goal_fault, joint_fault


def generate(kind, count, out, *options):
    command = [sys.executable, "-m", "forehand", "generate", kind, "--count", str(count), "--out", out, *options]
    began, peak = time.monotonic(), 0
    with psutil.Popen([*command, "--overwrite"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (run, *run.children(recursive=True))))
            time.sleep(0.5)
    assert not run.returncode, command
    size = sum(path.stat().st_size for path in out.rglob("*.parquet"))
    print(
        f"{count:,} {kind} {' '.join(options)}: {time.monotonic() - began:.0f} s, "
        f"{peak / 1e9:.2f} GB in all processes, {size / 1e6:.0f} MB on disk"
    )
    statistics = json.loads((out / "statistics.json").read_text())
    print(
        "  ",
        {name: value for name, value in statistics.items() if name not in ("categories", "states of each task")},
        flush=True,
    )
    return fh.DataSet.open(out)


def judge_goals(made):
    """One state of every scene, by the rules that judge predictions."""
    verdicts = Counter()
    for row in islice(made, 0, None, 10):
        task, things = CATALOGUE[row["task"]], read_arrangement(row["assets"], row["layout"])
        goal, target = invert(row["base_from_target"]) @ row["transform"] @ row["base_from_object"], things["target"][0]
        fault = (
            joint_fault(task, target, row["link"], goal)
            if row["link"] >= 0
            else goal_fault(task, things["object"][0], target, goal)
        )
        verdicts[f"{task.name}: {fault}" if fault else "right"] += 1
    print("  ", dict(verdicts.most_common()))


def check_motions(made):
    """Every stored path of every twentieth workspace, proved again from the files."""
    robot, free = fh.Robot.load(), Counter()
    for row, shard in islice(zip(fh.DataSet.open(made.folder / "workspaces"), made.shards(), strict=True), 0, None, 20):
        planner = fh.Planner(robot, as_scene(read_arrangement(row["assets"], row["layout"])))
        free.update(map(planner.is_free, shard["waypoints"]))
    print(f"   {free[True]:,} of {free.total():,} paths are proved again")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("kinds", nargs="*", default=["goals", "workspaces", "motions"])
    parser.add_argument("--share", type=float, default=1.0)
    options = parser.parse_args()
    print(hardware())
    if "goals" in options.kinds:
        judge_goals(generate("goals", round(41_810 * options.share), options.out / "goals"))
    for flags in ((), ("--scatter",)) if "workspaces" in options.kinds else ():
        generate("workspaces", round(200 * options.share), options.out / "workspaces", "--seed", "1", *flags)
    if "motions" in options.kinds:
        check_motions(generate("motions", round(3_500_000 * options.share), options.out / "motions"))
