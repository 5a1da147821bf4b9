"""ForeRobo's benchmark (IV-A to IV-C) on our assets. Usage: goal_protocol.py OUT {shipped,networks,ablations}

For each task, a network trains on 20 states of each of 20 scenes. It is tested on 10 more states of those, and on 10
of each of 20 unseen scenes. Each trains for the same time on one thread. Finished runs are kept in OUT.
"""

import argparse
import json
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from time import monotonic

import numpy as np
import torch
from scipy.spatial import cKDTree
from tax_pose import TaxPose

import forehand as fh
from forehand.generation.catalogue import CATALOGUE
from forehand.generation.goals import GoalMaker, goal_rows
from forehand.generation.tasks import NAMED
from forehand.generation.views import look
from forehand.geometry.poses import Z, apply, invert, pose, rotation_about, turn_about
from forehand.networks.goal.inputs import cleaned
from forehand.networks.goal.interface import GoalConfig
from forehand.networks.goal.presets import goal_config
from forehand.simulation.assets.library import Library
from forehand.simulation.stage import Stage
from forehand.skills.judging import goal_fault, layout_fault, opening_fault
from forehand.skills.learning import fit, with_text
from forehand.training.goal_data import GoalScenes
from forehand.training.trainer import train

SCENES, TRAINING, TESTING = 20, 20, 10
BY_SUCCESS = ("atomizer", "notebook", "teabag")  # as in the paper; the others go by point-cloud error
ABLATED = ("atomizer", "pour", "open-drawer", "close-laptop")
ABLATIONS = {"plain background": {"serialised": False}} | {
    f"weight {w}": {"structure_weight": w} for w in (0, 0.01, 0.5, 1)
}
CPU = torch.device("cpu")


def plainly_seen(states, rng):
    """Whole and from afar, as the paper's are. A state's own view may be cropped or partly hidden."""
    stage = Stage(states[0].layout.objects, level=states[0].layout.level)
    for state in states:
        stage.arrange(state.layout.objects, state.layout.level)
        yield state._replace(clouds=look(stage, state.layout, rng, plain=True) or state.clouds)


@cache
def scenes_of(name, split, seed=1):
    rng, count = np.random.default_rng(seed), TESTING + TRAINING * (split == "training")
    scenes = list(islice(GoalMaker(CATALOGUE[name], Library()).scenes(rng, split, count), SCENES))
    plain = [list(plainly_seen(states, rng)) for states in scenes]
    tests = [[state for states in each for state in states[:TESTING]] for each in (plain, scenes)]
    return [states[TESTING:] for states in plain], *tests


def valid_goals(task, state):
    """In the target's frame: each opening that an episode would pass, or the label at every heading."""
    (moved, _), (target, _), label = state.layout.moved, state.layout.objects["target"], state.label
    if (index := state.layout.link) is not None:
        alone = np.eye(len(target.links))[index]
        passing = [o for o in np.linspace(0, 1, 101) if not opening_fault(task, index, o * alone)]
        return np.array([target.links[index].motion_to(o) for o in passing])
    turns = rotation_about(Z, np.arange(72) * np.pi / 36)
    spins = pose(
        rotation=turns[:: 2 if "mouth" in moved.keypoints else 72]
    )  # a bottle pours from any side of its mouth
    orbit = turn_about(label.target_anchor, turns, label.target_anchor) @ label.target_from_object
    return (orbit[:, None] @ spins).reshape(-1, 4, 4)


def errors(task, state, transform):
    """Metres: the point-cloud error to the nearest valid goal, and to the labelled one."""
    (moved, base_from_object), (target, base_from_target) = state.layout.moved, state.layout.objects["target"]
    cloud, goals = apply(invert(base_from_object), cleaned(state.clouds[0])), valid_goals(task, state)
    goal, few = invert(base_from_target) @ transform @ base_from_object, cloud[:: len(cloud) // 12 + 1]
    goals = goals[np.linalg.norm(apply(goals, few) - apply(goal, few), axis=2).mean(axis=1).argsort()]
    free = (g for g in goals[:40] if state.layout.link is not None or not goal_fault(task, moved, target, g))
    label, predicted = state.label.target_from_object, apply(goal, cloud)
    return [cKDTree(apply(each, cloud)).query(predicted)[0].mean() for each in (next(free, label), label)]


def noise(states):
    """Metres: how far the seen points are from the true surface."""
    gaps = []
    for state in states[::TESTING]:
        moved, placed = state.layout.moved
        surface = cKDTree(apply(placed, moved.surface(min(moved.size / 200, 0.001))))
        gaps.append(surface.query(cleaned(state.clouds[0]))[0].mean())
    return round(100 * np.mean(gaps), 3)


def measure(skill, states, fitted):
    task = skill.task
    goals = [skill.sample(*state.clouds, 1, seed, fitted=fitted)[0].transform for seed, state in enumerate(states)]
    result = {"right": sum(not layout_fault(task, s.layout, g) for s, g in zip(states, goals, strict=True))}
    if task.name not in BY_SUCCESS:
        found = 100 * np.array([errors(task, state, goal) for state, goal in zip(states, goals, strict=True)])
        result |= {"cm": found[:, 0].mean(), "median": np.median(found[:, 0]), "to the label": found[:, 1].mean()}
    return {key: round(float(value), 3) for key, value in result.items()}


def trained(name, variant, state, seconds):
    task, preset = CATALOGUE[name], "compact" if variant == "compact" else "small"
    config = replace(with_text(goal_config(preset, task.relation)), **ABLATIONS.get(variant, {}))
    points = config.object_points, config.target_points
    rows = goal_rows(task, scenes_of(name, "training")[0], points)
    scenes = GoalScenes.from_rows([{key: np.array(column) for key, column in rows.items()}], points)
    if variant == "regression":
        network = TaxPose(
            GoalConfig(object_points=points[0], target_points=points[1], learning_rate=config.learning_rate)
        )
        steps = train(network, lambda rng: scenes.sample(rng, config.batch_size), state, seconds, CPU)
    else:
        network, steps = fit(config, scenes, state, monotonic() + seconds, CPU, 0)
    return fh.Skill(task, network, {"steps": steps})


def run(out, name, variant, seconds):
    """The networks are compared by their own goals, and the shipped skills by what `predict` gives."""
    path = out / f"{name}, {variant}.json"
    if not path.exists():
        _, unseen, harder = scenes_of(name, "evaluation", 2 if variant == "shipped" else 1)  # 1 was looked into
        if variant == "shipped":
            skill = fh.Skill.load(name)
            result = {
                "unseen": measure(skill, unseen, True),
                "harder": measure(skill, harder, True),
                "noise": noise(unseen),
            }
        else:
            skill = trained(name, variant, path.with_suffix(".safetensors"), seconds)
            seen = scenes_of(name, "training")[1]
            result = {"seen": measure(skill, seen, False), "unseen": measure(skill, unseen, False), **skill.teaching}
        path.write_text(json.dumps(result))
    print(f"{name}, {variant}: {path.read_text()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="+", choices=["shipped", "networks", "ablations"])
    parser.add_argument("--tasks", nargs="+", default=list(NAMED))
    parser.add_argument("--seconds", type=float, default=25)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    print(f'"right" is out of {SCENES * TESTING}.')
    for name in arguments.tasks:
        variants = {"shipped": ["shipped"], "networks": ["compact", "small", "regression"]}
        variants["ablations"] = list(ABLATIONS) * (name in ABLATED)
        for variant in (variant for part in arguments.parts for variant in variants[part]):
            run(arguments.out, name, variant, arguments.seconds)
