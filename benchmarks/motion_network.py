"""The motion network beside search. Usage: motion_network.py {environments,views,motionbenchmaker,ablations} ...

Only problems whose straight line is blocked are scored. A proposal succeeds if it ends within 0.05 rad of the goal in
every joint, and the planner's proof finds that it touches nothing anywhere along it.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import environments
import numpy as np
import problems
import torch
from common import hardware, require_data, timed

import forehand as fh
from forehand.geometry.camera import Pinhole
from forehand.geometry.clouds import voxel_means
from forehand.geometry.poses import Z, direction, pose
from forehand.networks.motion.fusion import PRESETS
from forehand.simulation.assets.asset import Asset
from forehand.simulation.sensor import Sensor, cast
from forehand.simulation.stage import Stage

SEED = 7  # tuning used 100
ABLATIONS = {
    "as shipped": {},
    "no obstacle input": {"blind": True},
    **{f"{count} bottleneck tokens": {"bottleneck": count} for count in (0, 1, 8)},
    **{f"chunks of {count}": {"chunk": count} for count in (2, 10)},
    "random workspaces": {},
}


@cache
def cases(count):
    return {name: environments.problems(fh.Robot.load(), name, count, SEED) for name in environments.ENVIRONMENTS}


def succeeds(judge, problem, path):
    return np.abs(path[[0, -1]] - [problem.start, problem.goal]).max() <= 0.05 and judge.is_free(path)


def length(path):
    return np.linalg.norm(np.diff(path.waypoints, axis=0), axis=1).sum()


def compare(robot, network, groups, margin, whole=True):
    """Without `whole`, only the single proposal is scored."""
    totals, times, lengths = Counter(), defaultdict(list), []
    for name, group in groups.items():
        counts = Counter(problems=len(group))
        for problem in group:
            scene, ends = fh.Scene(problem.shapes), (problem.start, problem.goal)
            judge, (took, one) = fh.Planner(robot, scene, 0), timed(network.propose, scene, *ends)
            counts["one"] += succeeds(judge, problem, one[0])
            times["one proposal"].append(took)
            if not whole:
                continue
            took, many = timed(network.propose, scene, *ends, 32)
            counts["best of 32"] += any(succeeds(judge, problem, path) for path in many)
            times["32 proposals"].append(took)
            paths = []
            for label, given in (("search", None), ("with the network", network)):
                took, path = timed(fh.Planner(robot, scene, margin, network=given).plan, *ends)
                counts[label] += path is not None and succeeds(judge, problem, path.waypoints)
                times[label].append(took)
                paths.append(path)
            counts[f"answered by {paths[1].stage}" if paths[1] else "unanswered"] += 1
            lengths += [list(map(length, paths))] if all(paths) else []
        print(f"  {name}: {dict(counts)}", flush=True)
        totals += counts
    print(f"  All: {dict(totals)}")
    print("  Milliseconds, as median, 99th percentile and worst:")
    for label, each in times.items():
        print(f"    {label}: {np.quantile(each[1:], (0.5, 0.99, 1)).round(2)}")
    if lengths:
        print(f"  Radians, by search and with the network: {np.mean(lengths, axis=0).round(2)}")


def one_view(problem, rng):
    """A noisy depth image's cloud, from a camera that stands to one side of the arm."""
    parts = tuple(shape.vertices() for shape in problem.shapes)
    stage, focus = Stage({"scene": (Asset("scene", parts, 1.0), pose())}), 0.65 * direction(problem.facing) + 0.2 * Z
    side = direction(problem.facing + np.pi + rng.choice([-1, 1]) * rng.uniform(0.4, 1.1), rng.uniform(0.35, 0.9))
    camera = Pinhole.looking_at(focus + rng.uniform(1.2, 1.6) * side, focus, 1.2, 240, 180)
    depth = Sensor(flying=0).depth(cast(stage.model, stage.data, camera).depth, rng)
    return fh.Scene(fh.Cloud(voxel_means(camera.unproject(depth, depth > 0), 0.01), 0.005))


def views(networks, count):
    """Each planner has the cloud alone, and is judged by the true scene."""
    robot, rng, counts = fh.Robot.load(), np.random.default_rng(SEED), defaultdict(Counter)
    for problem in (problem for group in cases(count).values() for problem in group):
        seen, ends = one_view(problem, rng), (problem.start, problem.goal)
        judge, paths = fh.Planner(robot, fh.Scene(problem.shapes), 0), {}
        planners = {"search": fh.Planner(robot, seen), "search, 20 mm margin": fh.Planner(robot, seen, 0.02)}
        for name, network in networks.items():
            paths[f"{name}, raw"] = network.propose(seen, *ends)[0]
            planners[f"{name}, proved"] = fh.Planner(robot, seen, network=network)
        for label, planner in planners.items():
            paths[label] = getattr(timed(planner.plan, *ends, 0, 0.5)[1], "waypoints", None)
        for label, path in paths.items():
            counts[label]["refuses" if path is None else "clear" if succeeds(judge, problem, path) else "collides"] += 1
    for label, each in counts.items():
        print(f"  {label}: {dict(each)}")


def motionbenchmaker(network):
    """The network must have been trained for that UR5, on generated workspaces."""
    (robot, all_problems), groups = problems.load(require_data(), "ur5"), defaultdict(list)
    for problem in all_problems:
        if problem.index > 50 and not fh.Planner(robot, fh.Scene(problem.shapes), 0).is_free(
            [problem.start, problem.goal]
        ):
            groups[problem.scene].append(problem)
    compare(robot, network, groups, 0)


def ablations(out, minutes, count, chosen):
    """Equal time and equally many motions for each. Finished runs are kept in `out`."""
    for name in chosen or ABLATIONS:
        scatter, folder = name == "random workspaces", out / name
        data = fh.generate("motions", 12_000, out / f"motions {scatter=}", workspaces=60, scatter=scatter, workers=1)
        if not (folder / "network.json").exists():
            fh.train_motion(data.folder, folder, minutes, preset=replace(PRESETS["small"], **ABLATIONS[name]))
        network = fh.MotionNetwork.load(folder)
        print(f"{name}, after {network.training['steps']} steps")
        compare(fh.Robot.load(), network, cases(count), environments.MARGIN, whole=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["environments", "views", "motionbenchmaker", "ablations"])
    parser.add_argument("names", nargs="*", help="networks, by default ur5e; or for ablations, which of them")
    parser.add_argument("--problems", type=int, default=100, help="in each environment")
    parser.add_argument("--out", type=Path, default=Path("runs/ablations"))
    parser.add_argument("--minutes", type=float, default=1.5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(hardware())
    if options.part == "ablations":
        ablations(options.out, options.minutes, options.problems, options.names)
    else:
        networks = {name: fh.MotionNetwork.load(name) for name in options.names or ["ur5e"]}
        if options.part == "views":
            views(networks, options.problems)
        for network in networks.values():
            if options.part == "environments":
                compare(fh.Robot.load(), network, cases(options.problems), environments.MARGIN)
            elif options.part == "motionbenchmaker":
                motionbenchmaker(network)
