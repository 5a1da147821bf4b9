"""MotionBenchMaker's UR5 and Panda problems: Forehand beside VAMP and roboplan, judged on the raw meshes by Coal.

Problems 1 to 50 of each scene were tuned on, so times and lengths are for 51 to 100.
"""

import argparse
from collections import defaultdict

import numpy as np
import problems
from common import hardware, require_data
from peers import Forehand, Roboplan, Vamp
from referee import Referee

SEEDS = 5


def length(waypoints):
    return np.linalg.norm(np.diff(waypoints, axis=0), axis=1).sum()


def race(planners, cases, seeds, referee):
    """The planners take turns, problem by problem, so that a change in the machine's speed falls on all."""
    runs = defaultdict(dict)
    for number, problem in enumerate(cases):
        for seed in range(seeds):
            for name, planner in planners.items():
                planner.among(problem)
                runs[name][number, seed] = planner.plan(problem, seed)
    ours = runs["Forehand"]
    for name, results in runs.items():
        solved = [key for key, result in results.items() if result and ours[key]]
        times, own = (1e6 * np.array([each[key][0] for key in solved]) for each in (results, ours))
        lengths = [np.mean([length(each[key][1]) for key in solved]) for each in (results, ours)]
        print(f"  {name}: solved {sum(map(bool, results.values()))} of {len(results)}; ", end="")
        print(f"median {np.median(times):.0f} µs, mean {times.mean():.0f} µs, length {lengths[0]:.2f} rad", end="")
        if name != "Forehand":
            ratios = np.median(own) / np.median(times), own.mean() / times.mean(), lengths[1] / lengths[0]
            print("; ours over theirs {:.3f}, {:.3f}, {:.3f}".format(*ratios), end="")
        if referee:
            paths = [(cases[number], result[1]) for (number, seed), result in results.items() if result and not seed]
            touching = sum(referee.among(problem.shapes).collides_along(path) for problem, path in paths)
            print(f"; {touching} of {len(paths)} paths collide", end="")
        print(flush=True)


def audit(ours, cases, referee):
    """Every problem and seed: each path at steps of 0.01 rad, and every sample of its timed trajectory."""
    solved = paths = trajectories = stops = 0
    for problem in cases:
        ours.among(problem)
        referee.among(problem.shapes)
        for seed in range(SEEDS):
            if result := ours.plan(problem, seed):
                timed = ours.planner.time(result[1])
                solved, stops = solved + 1, stops + int((~timed.velocities[1:-1].any(axis=1)).any())
                paths += referee.collides_along(result[1])
                trajectories += any(map(referee.collides, timed.positions))
    print(
        f"  solved {solved} of {SEEDS * len(cases)}; {paths} paths and {trajectories} trajectories collide; "
        f"{stops} stop on the way"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audit", action="store_true", help="check all of our paths and trajectories instead; slow")
    parser.add_argument("--quick", action="store_true", help="leave out roboplan and the referee")
    parser.add_argument("--tuning", action="store_true", help="use problems 1 to 50")
    parser.add_argument("--robots", nargs="+", default=["ur5", "panda"])
    options, data = parser.parse_args(), require_data()
    print(hardware())
    for name in options.robots:
        robot, cases = problems.load(data, name)
        urdf, srdf = problems.files(data, name)
        referee, ours = Referee(urdf, robot.joint_names, urdf.parent, srdf), Forehand(robot)
        ours.among(cases[0])
        ours.plan(cases[0], 0)  # loads the compiled code
        print(name)
        if options.audit:
            audit(ours, cases, referee)
            continue
        cases = [problem for problem in cases if (problem.index <= 50) == options.tuning]
        try:
            race({"Forehand": ours, "VAMP": Vamp(name)}, cases, SEEDS, None if options.quick else referee)
        except ImportError:
            print("  VAMP does not import, so it is not compared")
        if not options.quick:
            race({"Forehand": ours, "roboplan": Roboplan(data, name, robot.joint_names)}, cases, 1, referee)
