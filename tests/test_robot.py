import tarfile

import mujoco
import numpy as np
import pytest
from twins import distance

import forehand as fh
from forehand.geometry.poses import Z, apply, invert, pose, rotation_about

CONTROLLER_FROM_REFERENCE = pose(rotation=rotation_about(Z, np.pi / 2))


@pytest.fixture(scope="module")
def reference(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    with tarfile.open(data / "robots" / "ur5e_2f85.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    model = mujoco.MjModel.from_xml_path(str(folder / "universal_robots_ur5e" / "ur5e.xml"))
    return model, mujoco.MjData(model)


def test_flange_is_within_2_mm_of_the_reference(robot, reference, rng):
    model, state = reference
    for q in rng.uniform(robot.lower, robot.upper, (300, 6)):
        state.qpos[:] = q
        mujoco.mj_kinematics(model, state)
        theirs = CONTROLLER_FROM_REFERENCE @ pose(state.site_xpos[0], state.site_xmat[0].reshape(3, 3))
        ours = robot.link_pose(q, "flange")
        assert np.linalg.norm(ours[:3, 3] - theirs[:3, 3]) < 0.002
        assert ours[:3, 2] @ theirs[:3, 2] > 0.9999


def test_each_links_shapes_enclose_its_reference_meshes(robot, reference, rng):
    model, state = reference
    for q in rng.uniform(robot.lower, robot.upper, (4, 6)):
        state.qpos[:] = q
        mujoco.mj_kinematics(model, state)
        for geom in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_MESH):
            mesh, link = model.geom_dataid[geom], list(robot.pieces)[model.geom_bodyid[geom] - 1]
            vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            faces = vertices[model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]]
            points = np.concatenate([vertices, faces.mean(axis=1)])
            placed = CONTROLLER_FROM_REFERENCE @ pose(state.geom_xpos[geom], state.geom_xmat[geom].reshape(3, 3))
            local = apply(invert(robot.link_pose(q, link)) @ placed, points)
            outside = np.min([distance(shape, local) for shape in robot.links[link].shapes], axis=0)
            assert outside.max() == 0, (link, local[outside.argmax()], outside.max())


def test_inverse_kinematics_finds_every_posture(robot, rng):
    counts = []
    for q in rng.uniform(-np.pi, np.pi, (500, 6)):
        target = robot.tool_pose(q)
        found = robot.inverse_kinematics(target)
        assert np.abs(found - q).max(axis=1).min() < 1e-6
        assert np.abs(robot.tool_poses(found) - target).max() < 1e-8
        assert len(np.unique(found.round(5), axis=0)) == len(found)
        counts.append(len(found))
    assert max(counts) == 8


@pytest.mark.parametrize(("joint", "angle"), [(4, 0), (4, np.pi), (2, 0)])
def test_inverse_kinematics_at_singularities(robot, rng, joint, angle):
    for q in rng.uniform(-np.pi, np.pi, (100, 6)):
        q[joint] = angle
        found = robot.inverse_kinematics(robot.tool_pose(q))
        assert len(found)
        assert np.abs(robot.tool_poses(found) - robot.tool_pose(q)).max() < 1e-6


def test_inverse_kinematics_stays_on_the_nearest_turn(robot, rng):
    for q in rng.uniform(robot.lower, robot.upper, (100, 6)):
        found = robot.inverse_kinematics(robot.tool_pose(q), near=q)
        np.testing.assert_allclose(found[0], q, atol=1e-6)
        assert (found >= robot.lower).all() and (found <= robot.upper).all()


def test_out_of_reach_has_no_posture(robot):
    assert robot.inverse_kinematics(pose((2, 0, 0))).shape == (0, 6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda r: r.tool_pose([0, 0, 0]), "shape"),
        (lambda r: r.tool_pose([0, 0, 0, 0, 0, np.nan]), "NaN"),
        (lambda r: r.inverse_kinematics(np.diag([2, 2, 2, 1])), "not rigid"),
        (lambda r: r.inverse_kinematics(np.diag([1, 1, -1, 1])), "not rigid"),
        (lambda r: r.inverse_kinematics(pose((0.3, 0, 0)).T), "transposed"),
        (lambda r: r.checked_joints([0, -90, 45, 0, 0, 0]), "shoulder_lift_joint at -90.*degrees"),
        (lambda r: fh.Robot.load("panda"), "ur5e"),
    ],
)
def test_bad_input_is_refused_with_its_cause(robot, call, cause):
    with pytest.raises(fh.ForehandError, match=cause):
        call(robot)
