"""Plan and time a proved motion from one side of a wall to the other."""

import numpy as np

import forehand as fh


def at(x, y, z):
    pose = np.diag([1.0, -1, -1, 1])  # z points down, as a tool's does over a table
    pose[:3, 3] = x, y, z
    return pose


robot = fh.Robot.load("ur5e")
table, wall = fh.Box((2, 2, 0.1), at(0, 0, -0.05)), fh.Box((0.4, 0.01, 0.3), at(-0.55, 0, 0.15))
planner = fh.Planner(robot, fh.Scene([table, wall]), margin=0.005)

start = planner.plan(robot.home, at(-0.5, -0.25, 0.1)).waypoints[-1]
path = planner.plan(start, at(-0.5, 0.25, 0.1), seed=0)
trajectory = planner.time(path)
print(f"{len(path.waypoints)} waypoints, {trajectory.duration:.2f} s")
