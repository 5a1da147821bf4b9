"""Let the motion network propose a way past a post, and the planner prove it."""

import numpy as np

import forehand as fh

robot, network = fh.Robot.load("ur5e"), fh.MotionNetwork.load("ur5e")
scene = fh.Scene([fh.Cylinder(0.04, 0.5, robot.tool_pose(robot.home))])
start, goal = robot.home + np.outer((-1.2, 1.2), np.eye(6)[0])

planner = fh.Planner(robot, scene, network=network)
proposals = network.propose(scene, start, goal, samples=8)
print(f"{sum(map(planner.is_free, proposals))} of 8 raw proposals are free")
print(f"The path came from the stage {planner.plan(start, goal).stage!r}")
