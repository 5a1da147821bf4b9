"""The real bin scene as a capture. It has no camera pose, so one is fitted to the bin's floor."""

import json

import numpy as np

import forehand as fh
from forehand.geometry.camera import Pinhole
from forehand.geometry.poses import frame_along, pose


def real_capture(data, moved, target):
    folder = data / "captures" / "arc2017"
    arrays = np.load(folder / "data.npz")
    intrinsics = np.reshape(json.loads((folder / "camera_info.json").read_text())["K"], (3, 3))
    depth, masks = np.nan_to_num(arrays["depth"]), arrays["masks"] == 1
    points = Pinhole(intrinsics, np.eye(4), 640, 480).unproject(depth, ~masks.any(axis=0) & (depth < 1))[::5]
    planes = []
    for a, b, c in points[np.random.default_rng(0).integers(len(points), size=(500, 3))]:
        normal = np.cross(b - a, c - a)
        if abs(normal[2]) > 0.8 * np.linalg.norm(normal):  # facing the camera, as the walls do not
            planes.append(np.abs((points - a) @ normal) < 0.004 * np.linalg.norm(normal))
    floor = points[max(planes, key=np.sum)]
    normal = np.linalg.svd(floor - floor.mean(axis=0), full_matrices=False)[2][2]
    rotation = frame_along(-np.sign(normal[2]) * normal).T
    base_from_camera = pose(np.array([0.55, 0, 0]) - rotation @ floor.mean(axis=0), rotation)
    return fh.Capture(arrays["depth"], intrinsics, base_from_camera, masks[moved], masks[target])
