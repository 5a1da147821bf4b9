"""Policies on Meta-World. Usage: metaworld_policy.py OUT {eight,others,blind,mixed,speed} [--seeds 0 1 2]

Each task has ten demonstrations, written as a plain DP3 store and trained on with no options. The last checkpoint is
tried on episodes whose seeds no demonstration or tuning had. Finished runs are kept in OUT.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
from metaworld_tasks import Task

import forehand as fh
from forehand.formats import dp3
from forehand.networks.policy.config import PRESETS
from forehand.networks.policy.network import PolicyNetwork
from forehand.training.demonstrations import open_demonstrations

EIGHT = ["assembly", "pick-place", "push", "hand-insert", "shelf-place", "disassemble", "stick-pull", "pick-place-wall"]
OTHERS = [
    "basketball",
    "bin-picking",
    "box-close",
    "coffee-pull",
    "coffee-push",
    "hammer",
    "peg-insert-side",
    "push-wall",
    "soccer",
    "sweep",
    "sweep-into",
    "pick-out-of-hole",
    "push-back",
    "stick-push",
]  # the rest of DP3's medium, hard and very hard groups
MIXED = [*EIGHT, "basketball", "hammer"]
TRENDS = ("none", "unsupervised", "explicit", "everywhere", "full")
FIRST_EPISODE = 500_000  # tuning used 900,000 onwards


def store(out, name, seed, eye):
    if not (path := out / "data" / f"{eye} {seed}" / f"{name}.zarr").exists():
        dp3.write(Task(name, eye).demonstrations(10, seed), partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path


def run(options, label, names, seed, blind=False, trend=None):
    """One policy for all of `names`. Return its successes on each."""
    folder = options.out / f"{label}, {options.eye}, seed {seed}"
    if not (result := folder / "result.json").exists():
        stores = [store(options.out, name, seed, options.eye) for name in names]
        data = (
            stores[0] if len(stores) == 1 and not blind else [e for each in stores for e in open_demonstrations(each)]
        )
        data = [each._replace(points=each.points * np.nan) for each in data] if blind else data
        preset = "small" if trend is None else replace(PRESETS["small"], trend=trend)
        policy = fh.train_policy(data, folder, options.minutes, seed, overwrite=True, preset=preset)
        episodes, counts = FIRST_EPISODE + 1000 * seed + np.arange(options.episodes), {}
        for task in (Task(name, options.eye) for name in names):
            counts[task.name] = sum(task.succeeds(policy, int(each), blind) for each in episodes)
        result.write_text(json.dumps(counts))
    print(f"{folder.name}: {result.read_text()} of {options.episodes}", flush=True)
    return list(json.loads(result.read_text()).values())


def summarise(label, counts, episodes):
    rates = 100 * np.array(counts) / episodes
    spread = (
        f", standard error {rates.mean(1).std(ddof=1) / len(rates) ** 0.5:.1f} over seeds" if len(rates) > 1 else ""
    )
    print(f"{label}: {rates.mean():.1f}%{spread}; by task {rates.mean(0).round().tolist()}")


def speed(options):
    """Calls of `act` that make a new chunk, with the trend and without, in turns."""
    episodes = open_demonstrations(store(options.out, EIGHT[0], 0, options.eye))
    full = fh.train_policy(episodes, options.out / "speed", 0.1, overwrite=True)
    policies = [
        fh.Policy(PolicyNetwork(replace(full.network.config, trend=t)).eval(), full.scheme, {}) for t in TRENDS[::4]
    ]
    times, episode = [[], []], episodes[0]
    for step in range(8000):
        for policy, each in zip(policies, times, strict=True):
            began = perf_counter()
            policy.act(episode.points[step % len(episode.state)], episode.state[step % len(episode.state)])
            each.append(1000 * (perf_counter() - began))
    none, trend = (np.quantile(each[:: full.network.config.executed], (0.5, 0.99)) for each in times)
    print(f"Milliseconds, as median and 99th percentile: {trend.round(2)} with the trend, {none.round(2)} without")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("part", choices=["eight", "others", "blind", "mixed", "speed"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--eye", default="corner")
    options = parser.parse_args()
    if options.part == "speed":
        speed(options)
    elif options.part == "mixed":
        for trend in TRENDS:
            summarise(
                trend, [run(options, f"mixed, {trend}", MIXED, s, trend=trend) for s in options.seeds], options.episodes
            )
    else:
        names, blind = OTHERS if options.part == "others" else EIGHT, options.part == "blind"
        counts = [[run(options, name + " blind" * blind, [name], s, blind)[0] for name in names] for s in options.seeds]
        summarise(options.part, counts, options.episodes)
