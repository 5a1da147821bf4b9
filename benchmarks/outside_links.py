"""Are goals right for doors, drawers and laptops unlike our generators'? Usage: outside_links.py [--views N]

The objects are those of box_objects.py, and furniture_sim's furniture. Every other view is from so near that the frame
may crop the link. `predict` gets the masked pixels as they are.
"""

import argparse
from collections import Counter

import box_objects
import numpy as np
from common import require_data

import forehand as fh
from forehand.generation.own_assets import load_library
from forehand.geometry.camera import Pinhole
from forehand.geometry.poses import Z, apply, direction, pose, rotation_about
from forehand.geometry.shapes import Box
from forehand.simulation.assets.asset import Asset, Link
from forehand.simulation.assets.solids import block
from forehand.simulation.sensor import Sensor, cast
from forehand.simulation.stage import Stage
from forehand.simulation.world import Layout
from forehand.skills.judging import layout_fault

MAKERS = {"open-drawer": box_objects.drawer, "open-door": box_objects.door, "close-laptop": box_objects.laptop}


def boxed(made, name):
    body, link = (tuple(block(*np.transpose(box)) for box in boxes) for boxes in (made.body, made.link))
    return Asset("boxes", body, 5.0, links=(Link(name, link, np.array(made.axis, float), made.travel, made.hinge),))


def verdict(skill, asset, index, close, rng):
    """The camera is within 60° of the front."""
    task, heading = skill.task, rng.uniform(0, 2 * np.pi)
    asset = asset.with_open(index, task.openings[0] + (task.kind == "close") * rng.uniform(-0.15, 0.15))
    placed = pose(-0.8 * direction(heading), rotation_about(Z, heading))
    framed = asset.link_alone(index) if close else asset
    focus, reach = apply(placed, framed.bounds.mean(axis=0)), np.linalg.norm(np.ptp(framed.bounds, axis=0)) / 2
    distance = reach + rng.uniform(0.2, 0.35) if close else max(2.8 * reach, 0.6) * rng.uniform(1, 1.3)
    eye = focus + distance * direction(heading + np.radians(rng.uniform(-60, 60)), np.radians(rng.uniform(15, 50)))
    camera = Pinhole.looking_at(eye, focus, 1.1, 320, 240)
    layout, sensor = Layout(Box((1, 1, 1)), {"target": (asset, placed)}, camera, index), Sensor(bleed=1)
    stage = Stage(layout.objects, level=0)
    perfect, bodies, _ = cast(stage.model, stage.data, camera)
    depth, masks = sensor.depth(perfect, rng), [layout.mask(stage.model, bodies, role) for role in ("object", "target")]
    try:
        goal = skill.predict(*(camera.unproject(depth, sensor.mask(mask, rng)) for mask in masks))
    except fh.ForehandError:
        return "refused"
    return layout_fault(task, layout, goal.transform) or "right"


def score(title, skill, draw, views, rng):
    counts = [Counter(), Counter()]
    for view in range(views):
        counts[view % 2][verdict(skill, *draw(view // 2), view % 2, rng)] += 1
    right = counts[0]["right"] + counts[1]["right"]
    print(f"{title}: {right} of {views} are right. From afar {dict(counts[0])}; close up {dict(counts[1])}", flush=True)


def main(views, seed, folder=None):
    rng = np.random.default_rng(seed)
    skills = {name: fh.Skill.load(folder / name if folder else name) for name in MAKERS}
    for name, skill in skills.items():
        score(f"{name}, boxes", skill, lambda _, n=name: (boxed(MAKERS[n](rng), skills[n].task.object), 0), views, rng)
    furniture = load_library(require_data() / "objects" / "furniture_sim").own
    doors = [(asset, index) for asset in furniture for index in asset.links_named("door")]
    for asset, index in doors:
        title = f"open-door, {asset.style[0]}, link {index}"
        score(title, skills["open-door"], lambda _, door=(asset, index): door, views // 4, rng)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    main(arguments.views, arguments.seed)
