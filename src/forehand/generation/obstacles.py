"""A workspace as the planner's obstacles: whole, or as one camera sees it. Neither needs MuJoCo."""

import numpy as np

from forehand.geometry.arrays import Array, unit
from forehand.geometry.camera import Pinhole
from forehand.geometry.clouds import Cloud, voxel_means
from forehand.geometry.poses import apply, direction, pose
from forehand.geometry.shapes import Box, Mesh
from forehand.geometry.surfaces import surface_points, triangle_areas
from forehand.planning.scene import Scene
from forehand.simulation.assets.asset import Arrangement

GRAIN = 0.015  # metres between the points of a view
BOX_FACES = np.array([(0, 1, 3, 2), (4, 5, 7, 6), (0, 1, 5, 4), (2, 3, 7, 6), (0, 2, 6, 4), (1, 3, 7, 5)])
BOX_TRIANGLES = BOX_FACES[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def as_scene(workspace: Arrangement) -> Scene:
    """Parts that are boxes stay boxes. The rest of each thing is one mesh."""
    shapes: list[Box | Mesh] = []
    for name, (asset, placed) in workspace.items():
        others = []
        for hull in asset.hulls:
            normals = hull.equations[:, :3]
            third = unit(np.cross(normals[0], normals[np.abs(normals @ normals[0]).argmin()]))
            axes = np.column_stack([normals[0], np.cross(third, normals[0]), third])
            low, high = (hull.points @ axes).min(axis=0), (hull.points @ axes).max(axis=0)
            if np.prod(high - low) < 1.02 * hull.volume and asset.size > 0.2 and len(asset.links) < 10:
                shapes.append(Box(high - low, placed @ pose(axes @ (low + high) / 2, axes), name))
            else:
                others.append(hull.points[hull.simplices].reshape(-1, 3))
        if others:
            corners = np.concatenate(others)
            shapes.append(Mesh(corners, np.arange(len(corners)).reshape(-1, 3), placed, name))
    return Scene(shapes)


def partial_view(scene: Scene, reach: Array, rng: np.random.Generator) -> Cloud:
    """What a camera above the arm's shoulder sees of a workspace's boxes and meshes, within the ball `reach` (4,)."""
    triangles = np.concatenate(
        [
            shape.vertices()[BOX_TRIANGLES]
            if isinstance(shape, Box)
            else apply(shape.pose, shape.vertices)[shape.faces]
            for shape in scene.shapes
            if isinstance(shape, Box | Mesh)
        ]
    )
    points = surface_points(triangles, int(min(triangle_areas(triangles).sum() / GRAIN**2, 200_000)) + 1, rng)
    side = direction(rng.uniform(0, 2 * np.pi), rng.uniform(0.5, 1.1))
    camera = Pinhole.looking_at(reach[:3] + rng.uniform(1.1, 1.6) * reach[3] * side, reach[:3], 1.9, 120, 120)
    rows, columns, depths = camera.project(points)
    nearest = np.full((camera.height, camera.width), np.inf)
    np.minimum.at(nearest, (rows, columns), depths)
    shown = (depths > 0) & (depths < nearest[rows, columns] + 0.04) & (rows * columns > 0)
    shown &= (np.maximum(rows, columns) < 119) & (np.linalg.norm(points - reach[:3], axis=1) < 1.2 * reach[3])
    return Cloud(voxel_means(points[shown], GRAIN) if shown.any() else points[shown], GRAIN / 2)
