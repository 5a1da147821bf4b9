import numpy as np
import pytest
from scipy.interpolate import BPoly
from twins import DOWN, TABLE, along, assert_within_limits, clearance, clutter, connected_ends, free_configurations

import forehand as fh
from forehand.geometry.poses import Z, pose, rotation_about, tilt

HELD = [fh.Sphere(0.04, pose((0, 0, 0.05))), fh.Box((0.2, 0.02, 0.02), pose((0.1, 0, 0.05)))]
WALL = fh.Box((0.5, 0.001, 0.45), pose((-0.6, 0, 0.225)), "wall")


def posture(robot, x, y, z):
    return robot.inverse_kinematics(pose((x, y, z), DOWN), near=robot.home)[0]


def as_a_controller_would(trajectory, derivatives, count):
    """Cubic or quintic interpolation of the samples."""
    known = np.stack([trajectory.positions, trajectory.velocities, trajectory.accelerations][: derivatives + 1], axis=1)
    return BPoly.from_derivatives(trajectory.times, known)(np.linspace(0, trajectory.duration, count))


def test_plans_and_their_trajectories_are_free_and_within_limits(robot, rng):
    detours = 0
    for seed in range(25):
        shapes = clutter(rng)
        planner = fh.Planner(robot, fh.Scene(shapes), held=HELD)
        start, goal = connected_ends(planner, rng)
        path = planner.plan(start, goal, seed=seed)
        trajectory = planner.time(path)
        detours += len(path.waypoints) > 2
        for motion in (path.waypoints, trajectory.positions):
            assert (motion[0] == start).all() and (motion[-1] == goal).all()
            assert min(clearance(robot, shapes, q, 0.005, held=HELD) for q in along(motion, 8)) > 0
            assert planner.are_free(along(motion, 3000)).all()
        assert_within_limits(robot, trajectory)
        np.testing.assert_array_equal(planner.plan(start, goal, seed=seed).waypoints, path.waypoints)
    assert detours > 10


def test_trajectories_flow_round_a_thin_plate_and_no_interpolation_crosses_it(robot):
    planner = fh.Planner(robot, fh.Scene([TABLE, WALL]), margin=0)
    for seed in range(8):
        path = planner.plan(posture(robot, -0.5, -0.3, 0.1), posture(robot, -0.5, 0.3, 0.1), seed)
        trajectory = planner.time(path)
        assert len(path.waypoints) > 2 and (np.abs(trajectory.velocities[1:-1]).max(axis=1) > 0.01).all()
        stopping = sum(planner.time(leg).duration for leg in zip(path.waypoints, path.waypoints[1:], strict=False))
        assert trajectory.duration < 0.95 * stopping
        for derivatives in (1, 2):
            assert planner.are_free(as_a_controller_would(trajectory, derivatives, 20_000)).all()


def test_a_corner_that_cannot_be_cut_is_kept_to(robot):
    corner = posture(robot, -0.5, 0, 0.3)
    path = np.array([posture(robot, -0.5, -0.2, 0.3), corner, posture(robot, -0.5, 0, 0.1)])
    cut = fh.Planner(robot, fh.Scene()).time(path).positions
    inside = robot.tool_pose(cut[np.linalg.norm(cut - corner, axis=1).argmin()]) @ (0, 0, 0.3, 1)
    tight = fh.Planner(robot, fh.Scene([fh.Sphere(0, pose(inside[:3]))]), 0, held=fh.Sphere(0.002, pose((0, 0, 0.3))))
    assert tight.is_free(path) and not tight.is_free(cut)
    assert tight.is_free(tight.time(path).positions)


def test_a_straight_move_takes_the_least_time_that_the_limits_allow(robot):
    trajectory = fh.Planner(robot, fh.Scene()).time([robot.home, robot.home + np.array([4, 0, 0, 0, 0, 1])])
    assert trajectory.duration == pytest.approx(4 / np.pi + np.pi / 5, rel=0.002)


@pytest.mark.parametrize("steps", [[0], [0, 0], [0, 1, 0], [0, 1, 1, 2], [0, 1e-7], np.linspace(0, 2, 200)])
@pytest.mark.parametrize("speed", [1.0, 0.25])
def test_awkward_paths_are_timed(robot, steps, speed):
    waypoints = robot.home + np.outer(steps, [1, 0.1, 0, 0, 0, -1])
    trajectory = fh.Planner(robot, fh.Scene()).time(waypoints, speed)
    np.testing.assert_array_equal(trajectory.positions[[0, -1]], waypoints[[0, -1]])
    assert trajectory.positions[:, 0].max() == waypoints[:, 0].max()
    assert_within_limits(robot, trajectory, speed)


def test_jagged_paths_are_timed_within_limits(robot, rng):
    planner = fh.Planner(robot, fh.Scene())
    for _ in range(100):
        steps = rng.normal(0, 0.03, (rng.integers(2, 30), 6)) * 10 ** rng.uniform(-6, 0)
        assert_within_limits(
            robot, planner.time(robot.home + np.cumsum(steps * rng.random((len(steps), 1)) ** 4, axis=0))
        )


def test_a_pose_or_a_set_of_goals_is_a_goal(robot):
    planner = fh.Planner(robot, fh.Scene([TABLE]))
    target, buried = pose((0.5, 0.1, 0.1), DOWN), pose((-0.5, 0.1, -0.02), DOWN)
    for goal in (target, [buried, pose((3, 0, 0)), target]):
        np.testing.assert_allclose(robot.tool_pose(planner.plan(robot.home, goal).waypoints[-1]), target, atol=1e-8)
    goals = [posture(robot, -0.5, 0.1, -0.02), robot.home + 0.9, robot.home - 0.4]
    np.testing.assert_array_equal(planner.plan(robot.home, goals).waypoints[-1], goals[2])


def test_the_tool_keeps_to_a_straight_line_even_when_timed(robot):
    start, target = posture(robot, -0.5, -0.3, 0.2), pose((-0.4, 0.3, 0.4), rotation_about(Z, 1) @ DOWN)
    planner = fh.Planner(robot, fh.Scene([TABLE]))
    poses = robot.tool_poses(planner.time(planner.straight(start, target)).positions)
    line = target[:3, 3] - poses[0, :3, 3]
    assert np.linalg.norm(np.cross(poses[:, :3, 3] - poses[0, :3, 3], line / np.linalg.norm(line)), axis=1).max() < 1e-4
    np.testing.assert_allclose(poses[-1], target, atol=1e-8)
    for reason, scene, goal in (("collision", [WALL], target), ("unreachable", [], pose((-1.5, 0, 0.2), DOWN))):
        with pytest.raises(fh.PlanningError) as caught:
            fh.Planner(robot, fh.Scene(scene)).straight(start, goal)
        assert caught.value.reason == reason


def test_the_tool_stays_upright_all_the_way(robot):
    ends, most = (posture(robot, -0.5, -0.3, 0.1), posture(robot, -0.5, 0.3, 0.1)), []
    for upright in (None, fh.Upright((0, 0, -1), 0.05)):
        planner = fh.Planner(robot, fh.Scene([TABLE, WALL]), upright=upright)
        paths = [planner.plan(*ends, seed) for seed in range(10)]
        motions = [motion for path in paths for motion in (path.waypoints, planner.time(path).positions)]
        most.append(max(tilt(robot.tool_poses(along(motion, 2000)) @ pose(rotation=DOWN)).max() for motion in motions))
    assert most[1] <= 0.05 < most[0]
    with pytest.raises(fh.PlanningError, match="goal.*tilts"):
        planner.plan(ends[0], ends[0] + np.array([0, 0, 0, 0.06, 0, 0]))


def test_a_batch_gives_what_single_calls_give(robot, rng):
    planner = fh.Planner(robot, fh.Scene([TABLE, WALL]))
    starts = np.array([posture(robot, -0.5, y, 0.2) for y in rng.uniform(-0.5, -0.25, 100)])
    goals = np.array([posture(robot, -0.5, y, 0.2) for y in rng.uniform(0.25, 0.5, 100)])
    goals[7], goals[8, 2] = posture(robot, -0.5, 0, 0.1), 9
    results = planner.plan_many(starts, goals, seed=3)
    assert [results[7].reason, results[8].reason] == ["collision", "limit"]
    for i in (*range(7), *range(9, 100)):
        np.testing.assert_array_equal(results[i].waypoints, planner.plan(starts[i], goals[i], seed=3).waypoints)
    poses = robot.tool_poses(free_configurations(planner, rng, 1))
    np.testing.assert_allclose(
        robot.tool_pose(planner.plan_many(starts[:1], poses)[0].waypoints[-1]), poses[0], atol=1e-8
    )


def test_refusals_have_typed_reasons(robot):
    walls = [fh.Box((0.001, 4, 4), pose((0.55, 0, 0)))]  # the hand fits beyond it, but cannot get there
    cases = [
        ("unreachable", "reach", [], robot.home, pose((2, 0, 0))),
        ("limit", "elbow_joint", [], [0, -1, 3.2, 0, 0, 0], robot.home),
        ("collision", "goal, the .* of the box", [TABLE], robot.home, pose((0.5, 0, 0), DOWN)),
        ("collision", "start, the .* touches the", [], [0, -1, 3.1, 0, 0, 0], robot.home),
        ("collision", "box", walls, robot.home, pose((0.7, 0, 0.3), DOWN)),
    ]
    for reason, message, shapes, start, goal in cases:
        with pytest.raises(fh.PlanningError, match=message) as caught:
            fh.Planner(robot, fh.Scene(shapes)).plan(start, goal)
        assert caught.value.reason == reason
    with pytest.raises(fh.PlanningError, match="box"):
        fh.Planner(robot, fh.Scene([TABLE])).time([robot.home, [0, 0.5, 0, 0, 0, 0]])


def test_a_goal_that_takes_a_turn_through_the_floor_times_out(robot):
    planner = fh.Planner(robot, fh.Scene([fh.Box((4, 4, 1), pose((0, 0, -0.5)))]))
    with pytest.raises(fh.PlanningError, match="No path") as caught:
        planner.plan(robot.home, robot.home + np.array([0, 2 * np.pi, 0, 0, 0, 0]), timeout=0.05)
    assert caught.value.reason == "time-out"


def test_a_start_just_past_a_limit_is_clamped(robot):
    start = robot.home + np.array([2 * np.pi + 1e-8, 0, 0, 0, 0, 0])
    assert fh.Planner(robot, fh.Scene()).plan(start, robot.home).waypoints[0, 0] == robot.upper[0]


@pytest.mark.parametrize(
    ("cause", "goal"),
    [
        ("NaN", [0, 0, 0, 0, 0, np.nan]),
        ("shape", [0, 0, 0]),
        ("degrees", [0, -90, 90, 0, 0, 0]),
        ("numbers", "home"),
        ("not rigid", np.diag([2, 1, 1, 1])),
    ],
)
def test_a_bad_goal_is_refused_with_its_cause(robot, cause, goal):
    with pytest.raises(fh.ForehandError, match=cause):
        fh.Planner(robot, fh.Scene()).plan(robot.home, goal)
