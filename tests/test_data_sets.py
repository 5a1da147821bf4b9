"""`forehand generate`: what it makes, and that it makes the same wherever it runs and however it is stopped."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import arms
import coal
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from PIL import Image
from referee import Referee
from scipy.spatial import cKDTree

import forehand as fh
from forehand.app.cli import main
from forehand.generation.catalogue import CATALOGUE
from forehand.generation.obstacles import as_scene
from forehand.generation.proposers import make_proposer
from forehand.generation.repair import repaired
from forehand.generation.sets.workspaces import Novelty
from forehand.generation.workspaces import draft, measure
from forehand.geometry.poses import apply
from forehand.robots.surface import arm_points
from forehand.simulation.assets.library import Library
from forehand.simulation.assets.stored import read_arrangement

MOTIONS = ["motions", "--count", "1200", "--workspaces", "12", "--seed", "5"]


def contents(folder):
    files = [path for path in sorted(folder.rglob("*")) if path.is_file() and not path.name.startswith(".")]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def motions(tmp_path_factory):
    return fh.generate("motions", 1200, tmp_path_factory.mktemp("motions"), workspaces=12, seed=5, workers=1)


def workspaces(made):
    return [read_arrangement(row["assets"], row["layout"]) for row in fh.DataSet.open(made.folder / "workspaces")]


def convex(asset, placed):
    for part in asset.solids:
        points = coal.StdVec_Vec3s()
        points.extend(apply(placed, part))
        yield coal.ConvexBase.convexHull(points, True, "Qt"), apply(placed, part)


def overlaps(workspace):
    """By Coal, on every pair of parts whose boxes meet."""
    parts = [(name, *each) for name, (asset, placed) in workspace.items() for each in convex(asset, placed)]
    low, high = (np.array([pick(points, axis=0) for _, _, points in parts]) for pick in (np.min, np.max))
    near = np.argwhere(np.triu(((low[:, None] < high) & (high[:, None] > low)).all(axis=2), 1))
    at = coal.Transform3s()
    pairs = ((parts[i], parts[j]) for i, j in near if parts[i][0] != parts[j][0])
    return {
        (a[0], b[0])
        for a, b in pairs
        if coal.collide(a[1], at, b[1], at, coal.CollisionRequest(), coal.CollisionResult())
    }


def test_workspaces_have_no_overlaps_and_their_clouds_lie_on_them(motions):
    for row, workspace in zip(fh.DataSet.open(motions.folder / "workspaces"), workspaces(motions), strict=True):
        assert not overlaps(workspace) and row["overlapping"] == 0
    surface = np.concatenate([apply(placed, asset.surface(0.006)) for asset, placed in workspace.values()])
    assert cKDTree(surface).query(row["scene_points"])[0].max() < 0.02
    assert np.quantile(cKDTree(row["scene_points"]).query(surface)[0], 0.99) < 0.1


def test_repair_parts_things_that_were_put_at_random(robot):
    proposer, rng = make_proposer(Library()), np.random.default_rng(0)
    for _ in range(3):
        made = draft(robot, Library(), proposer, rng, "training", scatter=True)
        before, after = made.furniture | made.things, repaired(made, robot, rng)
        touching = {name for pair in overlaps(before) for name in pair} & set(made.things)
        assert measure(before)["overlapping"] == len(touching) > 0 and not overlaps(after)
        assert len(before) - len(after) < len(touching) / 2 + 1


def test_a_workspace_described_like_an_earlier_one_is_rejected():
    first = "A table with shelf, microwave, 2 cup, bowl, apple. A table with bin, book, pen."
    texts = (
        first,
        first.replace("2 cup", "3 cup"),
        "A table with oven, pan, egg, jar. A table with chest, 2 ball, candle.",
    )
    assert list(map(Novelty(3).admit, texts)) == [True, False, True]


def test_motions_are_distinct_free_and_reach_into_things(robot, motions):
    rows, planners = list(motions), [fh.Planner(robot, as_scene(each)) for each in workspaces(motions)]
    assert len({row["waypoints"][[0, -1]].tobytes() for row in rows}) == len(rows) == 1200
    assert all(planners[row["workspace"]].is_free(row["waypoints"]) for row in rows)
    assert np.mean([len(row["waypoints"]) > 2 for row in rows]) > 0.5
    assert {row["goal_kind"] for row in rows} == {"in", "around", "free"}
    np.testing.assert_array_equal(motions[-1]["waypoints"], rows[-1]["waypoints"])
    assert Image.open(motions.folder / "contact-sheet.png").width > 1000
    assert json.loads((motions.folder / "statistics.json").read_text())["count"] == 1200


def test_motions_for_a_loaded_arm_touch_no_part_by_coal(data, tmp_path):
    folder = data / "motionbenchmaker" / "panda"
    arm = {
        "source": folder / "panda.urdf",
        "srdf": folder / "panda.srdf",
        "joints": [f"panda_joint{i}" for i in range(1, 8)],
    }
    made, robot = fh.generate("motions", 12, tmp_path, robot=arm, workers=1), fh.Robot.load(**arm)
    corners = np.concatenate(
        [apply(placed, asset.triangles) for asset, placed in workspaces(made)[0].values()][1:]
    ).reshape(-1, 3)
    referee = Referee(arm["source"], robot.joint_names, folder, arm["srdf"])
    referee.among([fh.Mesh(corners, np.arange(len(corners)).reshape(-1, 3))])
    assert not any(referee.collides_along(row["waypoints"], 0.03) for row in made)


def test_an_arms_points_lie_on_it_at_any_configuration(tmp_path, rng):
    (tmp_path / "arm.urdf").write_text(arms.crane())
    robot, q = fh.Robot.load(tmp_path / "arm.urdf"), np.array([[1.0, 0.7, 0.1], [-2, -1, 0]])
    for configuration, points in zip(q, arm_points(robot, q, 400), strict=True):
        local = [apply(np.linalg.inv(robot.link_pose(configuration, name)), points) for name in robot.pieces]
        outside = (np.abs(np.array(local) - (0, 0, 0.15)) - (0.02, 0.02, 0.1)).max(axis=2)
        assert np.abs(outside).min(axis=0).max() < 1e-5 and np.bincount(np.abs(outside).argmin(axis=0)).min() > 80


def test_a_run_killed_again_and_again_ends_with_the_same_data_and_leaves_no_worker(motions, tmp_path):
    command, workers = [sys.executable, "-m", "forehand", "generate", *MOTIONS, "--out", tmp_path, "--json"], []
    for awaited in ("workspaces/shard-00000.parquet", "shard-00002.parquet"):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
            while not (tmp_path / awaited).exists():
                assert run.poll() is None
                time.sleep(0.005)
            workers += psutil.Process(run.pid).children()
            run.kill()
        with pytest.raises(fh.ForehandError, match="unfinished"):
            fh.DataSet.open(tmp_path)
    kept = (tmp_path / "shard-00000.parquet").stat().st_mtime_ns
    (tmp_path / "shard-00001.parquet").write_bytes((tmp_path / "shard-00001.parquet").read_bytes()[:500])
    assert json.loads(subprocess.check_output(command))["count"] == 1200
    assert (
        contents(tmp_path) == contents(motions.folder) and (tmp_path / "shard-00000.parquet").stat().st_mtime_ns == kept
    )
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(workers, 2)[1])


def test_a_cluster_that_loses_a_worker_gives_the_same_data(motions, tmp_path):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        with Client(cluster) as client:
            victim = min(client.run(os.getpid).values())

        def kill():
            while not (tmp_path / "shard-00001.parquet").exists():
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill, daemon=True).start()
        assert main(["generate", *MOTIONS, "--out", str(tmp_path), "--cluster", cluster.scheduler_address]) == 0
        assert not psutil.pid_exists(victim)
    assert contents(tmp_path) == contents(motions.folder)


def test_tasks_lead_to_goals_and_both_resume(tmp_path, capsys):
    tasks = fh.generate("tasks", 22, tmp_path / "tasks", seed=3, workers=1)
    goals = fh.generate("goals", 125, tmp_path / "goals", source=tasks.folder, workers=1)
    assert len({row["task"] for row in tasks}) == 22 and len(list(goals)) == 125
    row = goals[-1]
    asset, placed = read_arrangement(row["assets"], row["layout"])["object"]
    assert np.median(cKDTree(apply(placed, asset.surface(0.002))).query(row["object_points"])[0]) < 0.005
    for made, lost, options in ((tasks, 1, ["--seed", "3"]), (goals, 0, ["--source", str(tasks.folder)])):
        whole = contents(made.folder)
        (made.folder / f"shard-0000{lost}.parquet").unlink()
        assert (
            main(["generate", made.manifest.kind, "--count", str(len(made)), "--out", str(made.folder), *options]) == 0
        )
        assert contents(made.folder) == whole and "embedded proposer" in capsys.readouterr().out


def test_the_catalogue_is_listed(capsys):
    assert main(["tasks", "--json"]) == 0
    assert [task["name"] for task in json.loads(capsys.readouterr().out)] == list(CATALOGUE)


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("seed is 5, not 6", {"seed": 6}),
        ("count is 1200, not 1300", {"count": 1300}),
        ("`count` runs from 1", {"count": 0}),
        ("--source has no bearing", {"source": "tasks"}),
        ("Each of the --workspaces", {"workspaces": 5000}),
        ("needs --llm", {"model": "any"}),
        ("Dask scheduler", {"cluster": ""}),
    ],
)
def test_other_settings_are_refused_and_nothing_is_lost(motions, cause, options):
    before = contents(motions.folder)
    with pytest.raises(fh.ForehandError, match=cause):
        fh.generate("motions", out=motions.folder, **{"count": 1200, "workspaces": 12, "seed": 5} | options)
    assert contents(motions.folder) == before


def test_other_files_are_replaced_only_when_asked(tmp_path):
    for name in ("statistics.json", "notes.txt"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(fh.ForehandError, match="statistics.json already exists"):
        fh.generate("workspaces", 1, tmp_path)
    assert (
        len(fh.generate("workspaces", 1, tmp_path, overwrite=True)) == 1
        and (tmp_path / "notes.txt").read_text() == "mine"
    )
