"""How near does contact transfer put the working point to its true place, on unseen pairs of assets?

The true place is where the demonstration has it, from the middle of the target's rim or top. Keypoints score, and never
feed the transfer. A pair whose contacts scatter counts as infinitely far. The outward search is not applied.
"""

import argparse

import numpy as np

from forehand.generation.contacts import ContactTransfer
from forehand.generation.scripted import scripted
from forehand.generation.sentences import interpret
from forehand.geometry.poses import Z, apply, turn_about
from forehand.simulation.assets.library import Library

TASKS = {
    "pour the kettle into the cup": "spout",
    "pour the watering can into the flower pot": "spout",
    "pour the bottle into the cup": "rim",
    "pour the can into the bowl": "rim",
    "put the cup on the coaster": "base",
    "put the jar on the plate": "base",
}


def working_point(asset, kind):
    if kind == "base":
        return np.zeros(3)
    return asset.keypoints["spout"] if kind == "spout" else asset.keypoints["mouth"].mean(axis=0)


def reference(target, kind):
    if kind != "base":
        return target.keypoints["rim"].mean(axis=0)
    return target.parts[0][:, 2].max() * Z  # its floor is its first part


def measure(task, kind, pairs, split, library):
    shown = scripted(task, library)
    goal = shown.target_from_object
    offset = apply(goal, working_point(shown.object, kind)) - reference(shown.target, kind)
    transfers = {"with DINOv2": ContactTransfer(shown), "without": ContactTransfer(shown, with_appearance=False)}
    errors = {name: [] for name in (*transfers, "copying the pose")}
    for seed in range(pairs):
        moved, target = (library.make(category, seed, split) for category in (task.object, task.target))
        poses = {"copying the pose": goal}
        for name, transfer in transfers.items():
            anchor = transfer.object_anchor(moved)
            poses[name] = None if anchor is None else turn_about(anchor, goal[:3, :3], transfer.target_anchor(target))
        for name, placed in poses.items():
            true = reference(target, kind) + offset
            errors[name].append(
                np.inf if placed is None else np.linalg.norm(apply(placed, working_point(moved, kind)) - true)
            )
    return errors


def medians(errors):
    return "; ".join(f"{name} {100 * np.median(values):.2f}" for name, values in errors.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--split", default="evaluation", choices=["validation", "evaluation"])
    options, library, pooled = parser.parse_args(), Library(), {}
    print(f"Median centimetres, over {options.pairs} pairs a task")
    for sentence, kind in TASKS.items():
        errors = measure(interpret(sentence, library), kind, options.pairs, options.split, library)
        print(f"{sentence} ({kind}): {medians(errors)}", flush=True)
        pooled = {name: pooled.get(name, []) + values for name, values in errors.items()}
    print(f"All: {medians(pooled)}")
