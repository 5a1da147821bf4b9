"""Arms from files, held to Pinocchio's kinematics and Coal's collisions on the raw meshes."""

import tarfile
from importlib.metadata import distribution

import arms
import mujoco
import numpy as np
import problems
import pytest
from referee import Referee
from twins import along, assert_within_limits, clutter, connected_ends, free_configurations, random_configurations

import forehand as fh
from forehand.geometry.poses import apply, pose

OTHER_ARMS = {
    "ur_description/urdf/ur10_robot.urdf": 6,
    "z1_description/urdf/z1.urdf": 7,
    "xarm_description/urdf/xarm7.urdf": 7,
    "kinova_description/robots/kinova.urdf": 6,
    "baxter_description/urdf/baxter.urdf": 17,
}


def solids(rng):
    return [shape for shape in clutter(rng) if not isinstance(shape, fh.Cloud)]


def assert_agrees(planner, referee, rng, trials):
    robot, configurations = planner.robot, random_configurations(planner.robot, rng, 400)
    for name in robot.links:
        np.testing.assert_allclose(
            robot.link_pose(configurations[0], name), referee.link_pose(configurations[0], name), atol=1e-9
        )
    free, truly_free = planner.are_free(configurations), ~np.array([referee.collides(q) for q in configurations])
    assert truly_free[free].all() and free[truly_free].mean() > 0.9 and not truly_free.all()
    for seed in range(trials):
        trajectory = planner.time(path := planner.plan(*connected_ends(planner, rng, 40), seed))
        assert not referee.collides_along(path.waypoints, 0.02) and not any(map(referee.collides, trajectory.positions))
        assert_within_limits(robot, trajectory)


@pytest.mark.parametrize("seed", range(3))
def test_random_trees_of_every_kind_of_joint(tmp_path, seed):
    rng = np.random.default_rng(seed)
    robot, shapes = fh.Robot.load(urdf := arms.random_tree(rng, tmp_path, 18)), solids(rng)
    assert len(robot.joint_names) == 15
    planner = fh.Planner(robot, fh.Scene(shapes), margin=0)
    assert_agrees(
        planner, Referee(urdf, robot.joint_names, tmp_path.parent, ignored=planner.ignored).among(shapes), rng, 4
    )
    for q in free_configurations(planner, rng, 150):
        edge = np.array([q, np.clip(q + rng.normal(0, 0.4, len(q)), robot.lower, robot.upper)])
        assert planner.is_free(edge) == planner.are_free(along(edge, 2000)).all()


def test_no_corner_of_a_random_tree_passes_through_a_speck(tmp_path, rng):
    """The bound on a sweep's curvature is tested where it is tightest: the speck is on the sweep's outer edge."""
    robot = fh.Robot.load(arms.random_tree(rng, tmp_path, 18))
    empty = fh.Planner(robot, fh.Scene())
    boxes = [name for name in list(robot.pieces)[1:] if isinstance(robot.links[name].shapes[0], fh.Box)]
    tried = 0
    for q in free_configurations(empty, rng, 600):
        edge = np.array(
            [q, np.clip(q + rng.normal(0, 0.6, len(q)) * (rng.random(len(q)) < 0.3), robot.lower, robot.upper)]
        )
        if empty.is_free(edge):
            name, tried = rng.choice(boxes), tried + 1
            speck = apply(
                robot.link_pose(q + (edge[1] - q) * rng.random(), name),
                rng.choice(robot.links[name].shapes[0].vertices()),
            )
            assert not fh.Planner(robot, fh.Scene([fh.Sphere(0, pose(speck))]), 0).is_free(edge)
    assert tried > 200


@pytest.mark.parametrize("file", OTHER_ARMS)
def test_arms_that_were_not_tuned_on(file, rng):
    share = distribution("example-robot-data").locate_file("cmeel.prefix/share")
    urdf = share / "example-robot-data" / "robots" / file
    robot = fh.Robot.load(urdf, next(urdf.parents[1].glob("srdf/baxter*"), None))  # its crude shapes overlap
    assert len(robot.joint_names) == OTHER_ARMS[file]
    shapes, referee = [], Referee(urdf, robot.joint_names, share, ignored=fh.Planner(robot, fh.Scene()).ignored)
    home = free_configurations(fh.Planner(robot, fh.Scene()), rng, 1)[0]
    shapes = [shape for shape in solids(rng) if not referee.among([shape]).collides(home)]
    planner = fh.Planner(robot, fh.Scene(shapes), margin=0)
    assert_agrees(planner, referee.among(shapes), rng, 2)
    start, goal = connected_ends(planner, rng, 10)
    reached = planner.plan(start, robot.tool_pose(goal)).waypoints[-1]
    np.testing.assert_allclose(referee.link_pose(reached, robot.tool), robot.tool_pose(goal), atol=1e-8)


@pytest.mark.parametrize("name", ["ur5", "panda"])
def test_motionbenchmaker(data, name):
    (robot, cases), (urdf, srdf) = problems.load(data, name), problems.files(data, name)
    referee = Referee(urdf, robot.joint_names, urdf.parent, srdf)
    for problem in cases:
        planner = fh.Planner(robot, fh.Scene(problem.shapes), margin=0)
        trajectory = planner.time(path := planner.plan(problem.start, problem.goal))
        assert_within_limits(robot, trajectory)
        if problem.index % 25 == 0:
            assert not referee.among(problem.shapes).collides_along(path.waypoints)
            assert not any(map(referee.collides, trajectory.positions))


def test_numerical_inverse_kinematics(data, rng):
    for name, postures in (("ur5", 8), ("panda", 20)):
        robot, counts = problems.load(data, name)[0], []
        for q in random_configurations(robot, rng, 100):
            found = robot.inverse_kinematics(robot.tool_pose(q))
            assert np.abs(robot.tool_poses(found) - robot.tool_pose(q)).max() < 1e-9
            assert (found >= robot.lower).all() and (found <= robot.upper).all()
            np.testing.assert_allclose(robot.inverse_kinematics(robot.tool_pose(q), near=q)[0], q)
            counts.append(len(found))
        assert max(counts) == postures if name == "ur5" else max(counts) > postures
        assert robot.inverse_kinematics(pose((5, 0, 0))).shape == (0, len(q))


def test_a_loaded_arm_moves_straight_and_stays_upright(data):
    robot = problems.load(data, "panda")[0]
    down, planner = robot.tool_pose(robot.home), fh.Planner(robot, fh.Scene())
    ends = [planner.straight(robot.home, pose((0.15, y, -0.3)) @ down).waypoints for y in (-0.3, 0.3)]
    assert np.abs(robot.tool_poses(ends[0])[:, :3, :3] - down[:3, :3]).max() < 1e-8
    wall = fh.Scene([fh.Box((0.4, 0.02, 0.5), pose((0.55, 0, 0.25)))])
    path = fh.Planner(robot, wall, upright=fh.Upright(tilt=0.1)).plan(ends[0][-1], ends[1][-1])
    assert len(path.waypoints) > 2 and robot.tool_poses(along(path.waypoints, 3000))[:, 2, 2].max() <= -np.cos(0.1)


MJCF = """<mujoco><compiler angle="degree"/>
<asset><mesh name="look" file="absent.obj"/>
  <mesh name="wedge" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .2 .02 .02 .02"/></asset>
<worldbody><geom type="plane" size="1 1 .1"/>
  <body name="post" pos="0 0 .3" euler="0 0 20"><geom type="cylinder" size=".03 .1"/>
    <geom type="mesh" mesh="look" contype="0" conaffinity="0"/>
    <joint name="pan" axis="0 0 1"/><joint name="lean" axis="0 1 0" pos="0 0 -.1" range="-120 120" ref="15"/>
    <body pos="0 0 .2"><geom type="capsule" fromto="0 0 0 0 0 .2" size=".02"/>
      <joint name="slide" type="slide" axis="0 .3 1" range="0 .2" ref=".05"/>
      <body name="claw" pos="0 0 .25"><geom type="mesh" mesh="wedge" euler="10 20 30"/>
        <site name="pinch" pos=".01 .02 .1" euler="90 0 0"/>
        <joint name="curl" axis="1 0 0" range="-170 170" ref="5"/>
</body></body></body></worldbody>
<equality><joint joint1="curl" joint2="lean" polycoef=".1 -.7 0 0 0"/></equality></mujoco>"""


def test_mjcf_agrees_with_mujoco(tmp_path, rng):
    (tmp_path / "arm.xml").write_text(MJCF)
    robot = fh.Robot.load(tmp_path / "arm.xml")
    assert (robot.joint_names, robot.tool) == (("pan", "lean", "slide"), "pinch")
    np.testing.assert_allclose(robot.upper, [np.inf, np.radians(120), 0.2])
    model = mujoco.MjModel.from_xml_string(MJCF.replace('file="absent.obj"', 'vertex="0 0 0 1 0 0 0 1 0 0 0 1"'))
    state, planner, verdicts = mujoco.MjData(model), fh.Planner(robot, fh.Scene()), []
    for q in random_configurations(robot, rng, 300):
        state.qpos[:] = *q, np.radians(5) + 0.1 - 0.7 * (q[1] - np.radians(15))
        mujoco.mj_forward(model, state)
        np.testing.assert_allclose(
            robot.tool_pose(q), pose(state.site_xpos[0], state.site_xmat[0].reshape(3, 3)), atol=1e-9
        )
        verdicts.append(planner.is_free(q))
        assert verdicts[-1] == (state.ncon == 0)
    assert 0.2 < np.mean(verdicts) < 0.95


def test_the_menagerie_arm_and_gripper(data, tmp_path, rng):
    with tarfile.open(data / "robots" / "ur5e_2f85.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    robot = fh.Robot.load(tmp_path / "universal_robots_ur5e" / "scene.xml")
    planner = fh.Planner(robot, fh.Scene(solids(rng)))
    assert robot.tool == "attachment_site" and fh.Planner(robot, fh.Scene()).is_free(robot.home)
    assert_within_limits(robot, planner.time(planner.plan(*connected_ends(planner, rng))))
    with pytest.raises(fh.ForehandError, match="no joint to plan for"):  # a closed linkage
        fh.Robot.load(tmp_path / "robotiq_2f85" / "2f85.xml")
