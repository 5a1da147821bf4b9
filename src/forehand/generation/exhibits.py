"""What a row of a data set looks like, for a contact sheet or the viewer."""

from dataclasses import dataclass, field
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from forehand.formats.files import write_atomically
from forehand.geometry.arrays import Array
from forehand.geometry.camera import Pinhole
from forehand.geometry.poses import apply, direction, pose, yaw
from forehand.robots.robot import Robot
from forehand.robots.surface import placed_parts
from forehand.simulation.assets.asset import Arrangement, Asset
from forehand.simulation.assets.stored import read_arrangement
from forehand.simulation.sensor import cast
from forehand.simulation.stage import Stage

COLOURS = {
    "object": (230, 126, 34),
    "target": (82, 140, 214),
    "goal": (27, 158, 119),
    "table": (222, 210, 190),
    "arm": (178, 196, 214),
    "other": (160, 150, 170),
}
TILE, COLUMNS, CAPTION = (360, 270), 4, 26  # pixels


@dataclass(eq=False)
class Exhibit:
    """All in the base frame. A role is one of the keys of COLOURS."""

    caption: str
    solids: list[tuple[str, Asset, Array]] = field(default_factory=list)  # role, asset, pose
    clouds: list[tuple[str, Array]] = field(default_factory=list)
    robot: Robot | None = None
    motion: Array | None = None  # configurations, evenly spaced in time
    seconds: float = 0.0
    azimuth: float = 0.6  # to look from
    meshes: list[Array] = field(default_factory=list)  # triangles (n, 3, 3); only the viewer draws these and the clouds

    def bounds(self) -> Array:
        points = [apply(placed, asset.vertices) for _, asset, placed in self.solids]
        points += [np.quantile(cloud, (0.02, 0.98), axis=0) for _, cloud in self.clouds if len(cloud)]
        points += [mesh.reshape(-1, 3).clip(-2.5, 2.5) for mesh in self.meshes]
        if self.robot and self.motion is not None:
            points += [*placed_parts(self.robot, self.motion[0]), self.robot.tool_poses(self.motion)[:, :3, 3]]
        every = np.concatenate(points or [np.zeros((1, 3))])
        return np.array([every.min(axis=0), every.max(axis=0)])


def goal_exhibit(row: dict[str, Any]) -> Exhibit:
    """A scene as it starts, with the object also at its goal."""
    arrangement, link = read_arrangement(row["assets"], row["layout"]), int(row["link"])
    target, base_from_target = arrangement["target"]
    if link >= 0:
        arrangement |= {
            "object": (target.link_alone(link), base_from_target),
            "target": (target.without(link), base_from_target),
        }
    solids = [(name if name in COLOURS else "other", *each) for name, each in arrangement.items()]
    solids.append(("goal", arrangement["object"][0], row["transform"] @ arrangement["object"][1]))
    clouds = [(role, row[f"{role}_points"]) for role in ("object", "target") if f"{role}_points" in row]
    facing = yaw(base_from_target) + 0.5 if target.links or target.size > 0.4 else yaw(solids[-1][2]) + 1.4
    return Exhibit(row["sentence"], solids, clouds, azimuth=float(facing))


def workspace_exhibit(
    workspace: Arrangement, caption: str, robot: Robot, motion: Array, seconds: float = 0.0
) -> Exhibit:
    roles = {name: "target" if asset.size > 0.33 else "object" for name, (asset, _) in workspace.items() if "." in name}
    solids = [(roles.get(name, "table"), *each) for name, each in workspace.items()]
    x, y, _ = robot.frame_poses(motion[0])[1, :3, 3] - np.mean([placed[:3, 3] for _, _, placed in solids], axis=0)
    return Exhibit(caption, solids, [], robot, motion, seconds, float(np.arctan2(y, x)) + 0.3)


def picture(exhibit: Exhibit) -> Image.Image:
    """The arm is drawn at the end of its motion, with the tool's path as a line."""
    solids, (low, high) = list(exhibit.solids), exhibit.bounds()
    if exhibit.robot and exhibit.motion is not None:
        solids.append(("arm", Asset("arm", placed_parts(exhibit.robot, exhibit.motion[-1]), 1.0), pose()))
    stage = Stage({str(i): (asset.rigid(), placed) for i, (_, asset, placed) in enumerate(solids)})
    centre, span = (low + high) / 2, float(np.linalg.norm(high - low))

    def aimed(swing: float, elevation: float, shrink: int = 1) -> Pinhole:
        eye = centre + 2.2 * span * direction(exhibit.azimuth + swing, elevation)
        return Pinhole.looking_at(eye, centre, 0.43 if exhibit.robot else 0.54, TILE[0] // shrink, TILE[1] // shrink)

    def clarity(angles: tuple[float, float]) -> float:
        bodies = cast(stage.model, stage.data, aimed(*angles, 3), np.inf).bodies
        return float(
            np.prod([1 + np.sum(bodies == i) for i, each in enumerate(solids, 1) if each[0] in ("object", "goal")])
        )

    camera = aimed(0, 0.75) if exhibit.robot else aimed(*max(product((0, -1, 1), (0.45, 0.95)), key=clarity))
    depth, bodies, normals = cast(stage.model, stage.data, camera, np.inf)
    light = 0.62 + 0.38 * normals @ camera.base_from_camera[:3, :3] @ (-0.3, -0.7, -0.65)
    colours = np.array([(0, 0, 0), *(COLOURS[role] for role, _, _ in solids)])[bodies] * light[..., None]
    image = Image.fromarray(np.where(depth[..., None] > 0, colours, (243, 245, 248)).astype(np.uint8))
    if exhibit.robot and exhibit.motion is not None and len(exhibit.motion) > 1:
        rows, columns, _ = camera.project(exhibit.robot.tool_poses(exhibit.motion)[:, :3, 3])
        ImageDraw.Draw(image).line(list(zip(columns.tolist(), rows.tolist(), strict=True)), (200, 40, 40), 2)
    return image


def write_sheet(path: Path, tiles: list[tuple[str, Image.Image]]) -> None:
    width, height = TILE[0] + 6, TILE[1] + CAPTION + 6
    sheet = Image.new("RGB", (width * min(len(tiles), COLUMNS), height * -(-len(tiles) // COLUMNS)), "white")
    for number, (caption, image) in enumerate(tiles):
        x, y = width * (number % COLUMNS) + 3, height * (number // COLUMNS) + 3
        sheet.paste(image, (x, y))
        text = caption if len(caption) < 54 else f"{caption[:51]}..."
        ImageDraw.Draw(sheet).text((x + 2, y + TILE[1] + 4), text, (29, 36, 48), ImageFont.load_default(14))
    sheet.save(content := BytesIO(), "png")
    write_atomically(path, content.getvalue())
