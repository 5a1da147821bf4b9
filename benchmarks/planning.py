"""The planner alone, through the Python API: among shapes, in clouds of growing size, and timing beside toppra."""

from contextlib import suppress

import numpy as np
from common import hardware, timed
from peers import Vamp

import forehand as fh
from forehand.geometry.poses import X, pose, rotation_about

PROBLEMS = 200
ROBOT = fh.Robot.load()


def problems(rng):
    """From one side of a wall to the other, among posts on a table. Only those whose straight line is blocked."""
    while True:
        boxes = [fh.Box((1, 1.6, 0.04), pose((-0.7, 0, -0.02))), fh.Box((0.5, 0.02, 0.4), pose((-0.6, 0, 0.2)))]
        boxes += [
            fh.Box((0.04, 0.04, 0.3), pose((x, y, 0.15))) for x, y in rng.uniform((-1, -0.7), (-0.3, 0.7), (18, 2))
        ]
        places = rng.uniform((-0.7, 0.15, 0.05), (-0.4, 0.45, 0.3), (2, 3)) * [[1, 1, 1], [1, -1, 1]]
        ends = [ROBOT.inverse_kinematics(pose(place, rotation_about(X, np.pi)), near=ROBOT.home)[0] for place in places]
        roomy = fh.Planner(ROBOT, fh.Scene(boxes), margin=0.015)
        if all(map(roomy.is_free, ends)) and not fh.Planner(ROBOT, fh.Scene(boxes)).is_free(ends):
            yield boxes, *ends


def surface_points(boxes, count, rng):
    areas = np.array([np.roll(box.size, 1) * np.roll(box.size, 2) for box in boxes]).ravel()
    box, axis = np.divmod(rng.choice(len(areas), count, p=areas / areas.sum()), 3)
    local = rng.uniform(-0.5, 0.5, (count, 3))
    local[np.arange(count), axis] = rng.choice([-0.5, 0.5], count)
    return local * np.array([b.size for b in boxes])[box] + np.array([b.pose[:3, 3] for b in boxes])[box]


def report(label, trials):
    times, solved = [time for time, _ in trials[1:]], sum(result is not None for _, result in trials[1:])
    print(f"{label}: {np.median(times):.2f} / {np.quantile(times, 0.9):.2f} ms, {solved} of {len(times)} answered")
    return np.median(times)


def with_toppra(path):
    import toppra

    limits = [
        toppra.constraint.JointVelocityConstraint(np.array(ROBOT.max_velocity)),
        toppra.constraint.JointAccelerationConstraint(np.array(ROBOT.max_acceleration)),
    ]
    lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(path.waypoints, axis=0), axis=1)))
    timing = toppra.algorithm.TOPPRA(limits, toppra.SplineInterpolator(lengths, path.waypoints)).compute_trajectory()
    return [timing(np.arange(0, timing.duration, 0.01), order) for order in range(3)]


def from_points(points, radius, start, goal):
    return fh.Planner(ROBOT, fh.Scene([fh.Cloud(points, radius)])).plan(start, goal)


def clouds(cases, count, rng):
    points = [surface_points(boxes, count, rng) for boxes, *_ in cases]
    for label, radius in (("4 mm", 0.004), ("default", None)):
        trials = [timed(from_points, each, radius, *case[1:]) for each, case in zip(points, cases, strict=True)]
        ours = report(f"{count:,} points to a proved path, {label} radius", trials)
    with suppress(ImportError):
        vamp = Vamp("ur5")
        raised = [each + np.array([0, 0, 0.9144]) for each in points]  # its arm stands on a pedestal
        theirs = report("  VAMP, indexing alone", [(1000 * vamp.seconds_to_index(each), True) for each in raised])
        print(f"  ours, at the default radius, over VAMP's: {ours / theirs:.2f}")


def batch(planner, start, goal, count):
    starts = start + np.random.default_rng(0).uniform(-0.005, 0.005, (count, len(start)))
    for workers in (1, None):
        milliseconds, _ = timed(planner.plan_many, starts, np.tile(goal, (count, 1)), 0, 2.0, workers)
        print(f"plan_many, {count:,} problems, {workers or 'all'} cores: {1000 * count / milliseconds:,.0f} a second")


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    cases = [case for _, case in zip(range(PROBLEMS + 1), problems(rng), strict=False)]
    print(f"Median / 90th percentile, on {hardware()}")
    built = [timed(lambda boxes: fh.Planner(ROBOT, fh.Scene(boxes)), boxes) for boxes, _, _ in cases]
    report("Scene and Planner, 20 boxes", built)
    plans = [timed(planner.plan, *case[1:]) for (_, planner), case in zip(built, cases, strict=True)]
    report("plan, 20 boxes", plans)
    solved = [(planner, path) for (_, planner), (_, path) in zip(built, plans, strict=True) if path]
    ours = report("time, with its proof", [timed(planner.time, path) for planner, path in solved])
    try:
        theirs = report("toppra on a spline, unproved", [timed(with_toppra, path) for _, path in solved])
        print(f"  ours over toppra's: {ours / theirs:.2f}")
    except ImportError:
        print("toppra is not installed, so it is not compared")
    for count in (12_000, 120_000, 1_200_000):
        clouds(cases[:31], count, rng)
    built[0][1].plan_many([cases[0][1]], [cases[0][2]])  # loads the compiled code
    batch(built[0][1], *cases[0][1:], 20_000)
