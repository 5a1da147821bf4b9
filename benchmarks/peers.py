"""Other planners, each set up as its own examples do. `plan` returns seconds and waypoints, or None for a failure."""

from time import perf_counter

import numpy as np
from problems import files
from scipy.spatial.transform import Rotation

import forehand as fh


class Forehand:
    """Timed from Python, with the proof."""

    def __init__(self, robot):
        self.robot = robot

    def among(self, problem):
        self.planner = fh.Planner(self.robot, fh.Scene(problem.shapes), margin=0)

    def plan(self, problem, seed):
        began = perf_counter()
        try:
            path = self.planner.plan(problem.start, problem.goal, seed)
        except fh.PlanningError:
            return None
        return perf_counter() - began, path.waypoints


class Vamp:
    """RRT-Connect, then simplify. Timed by its own clocks, which leave out its bindings and allocations."""

    def __init__(self, name):
        import vamp

        self.vamp = vamp
        self.arm, self.search, self.settings, self.simplifying = vamp.configure_robot_and_planner_with_kwargs(
            name, "rrtc"
        )
        self.settings.max_samples = 100_000  # ample; clearing room for its default million would empty the caches
        self.sampler = self.arm.halton()

    def among(self, problem):
        scene = {"problem": problem.scene, "sphere": [], "cylinder": [], "box": []}
        for shape in problem.shapes:
            angles = Rotation.from_matrix(shape.pose[:3, :3]).as_euler("xyz").tolist()
            entry = {"name": shape.name, "position": shape.pose[:3, 3].tolist(), "orientation_euler_xyz": angles}
            if isinstance(shape, fh.Box):
                scene["box"].append(entry | {"half_extents": (shape.size / 2).tolist()})
            else:
                scene["cylinder"].append(entry | {"radius": shape.radius, "length": shape.height})
        self.scene = self.vamp.problem_dict_to_vamp(scene)

    def plan(self, problem, seed):
        start, goal = problem.start.tolist(), problem.goal.tolist()
        if not (self.arm.validate(start, self.scene) and self.arm.validate(goal, self.scene)):
            return None
        self.sampler.reset()
        self.sampler.skip(1000 * seed)
        found = self.search(start, [goal], self.scene, self.settings, self.sampler)
        if not found.solved:
            return None
        simple = self.arm.simplify(found.path, self.scene, self.simplifying, self.sampler)
        return (found.nanoseconds + simple.nanoseconds) / 1e9, np.array(simple.path.numpy(), float)

    def seconds_to_index(self, points):
        """Its filter with the default 2 cm radius, then its tree, as its point cloud example does."""
        name = self.arm.__name__.rpartition(".")[2]
        origin, reach = np.array(self.vamp.ROBOT_FIRST_JOINT_LOCATIONS[name]), self.vamp.ROBOT_MAX_RADII[name]
        kept, filtering = self.vamp.filter_pointcloud(
            points.tolist(), 0.02, reach, origin, origin - reach, origin + reach, True
        )
        building = self.vamp.Environment().add_pointcloud(kept, *self.arm.min_max_radii(), self.vamp.POINT_RADIUS)
        return (filtering + building) / 1e9


class Roboplan:
    """RRT-Connect, then shortcuts, on the raw meshes at its default step."""

    def __init__(self, data, name, joint_names):
        from roboplan import core, rrt

        self.core, self.rrt, self.joint_names, self.obstacles = core, rrt, list(joint_names), []
        urdf, srdf = files(data, name)
        self.scene = core.Scene(name, core.loadUrdfSceneDescription(urdf, [urdf.parent]))
        self.scene.importSrdf(srdf.read_text())
        self.scene.addGroup("planned", self.joint_names)

    def among(self, problem):
        for name in self.obstacles:
            self.scene.removeGeometry(name)
        self.obstacles = [shape.name for shape in problem.shapes]
        for shape in problem.shapes:
            placed = np.asfortranarray(shape.pose), np.ones(4)
            if isinstance(shape, fh.Box):
                self.scene.addBoxGeometry(shape.name, "universe", self.core.Box(*shape.size), *placed)
            else:
                self.scene.addCylinderGeometry(
                    shape.name, "universe", self.core.Cylinder(shape.radius, shape.height), *placed
                )
        self.scene.setCollisions([(a, b) for a in self.obstacles for b in self.obstacles if a < b], False)

    def plan(self, problem, seed):
        options = self.rrt.RRTOptions("planned", max_nodes=100_000, max_planning_time=2.0, rrt_connect=True)
        search = self.rrt.RRT(self.scene, options)
        shortener = self.core.PathShortcutter(self.scene, self.core.PathShortcuttingOptions("planned", seed=seed))
        search.setRngSeed(seed)
        ends = [self.core.JointConfiguration(self.joint_names, q) for q in (problem.start, problem.goal)]
        began = perf_counter()
        try:
            path = shortener.shortcut(search.plan(*ends))
        except RuntimeError:
            return None
        return perf_counter() - began, np.array(path.positions)
