"""Hangs and stragglers in seeded, synthetic series.

Usage: python -m benchmarks.pace [JOBS [FIRST_SEED]]
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from opskit.metrics.activity import Activity, Gpu, mean
from opskit.metrics.queries import activity_grid
from opskit.metrics.signals import Signal
from opskit.metrics.stalls import find_stall
from opskit.metrics.stragglers import find_stragglers
from opskit.sandbox.simulated.gpus import HANGS, Pause, Training, Trouble

SCRAPE, WINDOW = 30, 7200
SLOWDOWNS = (Trouble.HOT, Trouble.CAPPED, Trouble.STARVED)
KINDS = ("hang", "straggler", "healthy", "healthy")


@dataclass
class Job:
    kind: str
    training: Training
    age: float
    decoy: str
    """What a healthy job is doing at the end."""
    lacks: tuple[Signal, ...]


def _pick(rng, options):
    return options[rng.integers(len(options))]


def make(seed):
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    gpus = int(
        rng.choice([8, 16, 32, 64, 128, 256, 1024], p=[0.15, 0.15, 0.2, 0.2, 0.15, 0.1, 0.05])
    )
    age, start_up = rng.uniform(4200, 30_000), rng.uniform(60, 1200)
    depth = _pick(rng, (1, 1, 2, 4, 8))
    stages = (1,) if depth == 1 else tuple(rng.uniform(0.75, 1.25, depth))
    if depth > 2 and rng.random() < 0.5:  # Only the ends differ.
        stages = (stages[0], *[1] * (depth - 2), stages[-1])
    save = _pick(rng, (Pause.SAVE_ON_RANK_0, Pause.SAVE_EVERYWHERE))
    length = rng.uniform(30, 720)
    evaluation = _pick(rng, (Pause.EVALUATE, Pause.EVALUATE_ON_RANK_0, Pause.GENERATE))
    every = rng.uniform(2400, 14_400)
    pauses = [(save, at, length * rng.uniform(0.8, 1.2)) for at in np.arange(every, age, every)]
    pauses.append((evaluation, rng.uniform(start_up, age), rng.uniform(120, 900)))
    training = Training(gpus, start_up, pauses, stages, noise=rng.uniform(0.01, 0.08), seed=seed)
    lacks = (Signal.TENSOR,) if rng.random() < 0.2 else ()
    training = replace(
        training, uses_tensor_cores=rng.random() > 0.05, stages_spin=rng.random() > 0.2
    )
    first = int(rng.integers(gpus))
    whole_node = gpus >= 32 and rng.random() < 0.3
    ranks = range(first // 8 * 8, first // 8 * 8 + 8) if whole_node else [first]
    decoy = ""
    if kind == "hang":
        training = replace(
            training,
            trouble=_pick(rng, HANGS),
            ranks=ranks,
            since=age - rng.uniform(1320, 2700),
            head_start=rng.uniform(0, 240) * (rng.random() < 0.5),
        )
    elif kind == "straggler":
        since = 0 if rng.random() < 0.3 else age - rng.uniform(1200, 2700)
        slower = 1.15 if rng.random() < 0.3 else rng.uniform(1.15, 2)
        trouble = _pick(rng, SLOWDOWNS)
        training = replace(training, trouble=trouble, ranks=ranks, since=since, slower=slower)
    else:
        decoy = _pick(rng, ("training", "checkpoint", "evaluation", "start-up"))
        if decoy == "start-up":
            age = rng.uniform(0.2, 1.3) * start_up + 60
        elif decoy != "training":
            pause, lasts = (save, length) if decoy == "checkpoint" else (evaluation, 1800)
            began = age - rng.uniform(0, lasts)
            earlier = [each for each in pauses if sum(each[1:]) < began - 300]
            training = replace(training, pauses=[*earlier, (pause, began, lasts)])
    return Job(kind, training, age, decoy, lacks)


def observe(job):
    """As a store gives it: scraped every 30 s with holes, and averaged over each step."""
    rng, gpus = np.random.default_rng([job.training.seed, 1]), job.training.gpus
    each = round(activity_grid(0, WINDOW, gpus // 8).step / SCRAPE)
    steps = max(int(min(job.age, WINDOW) // (each * SCRAPE)), 1)
    ages = job.age - SCRAPE * np.arange(each * steps)[::-1]
    nodes = np.arange(gpus) // 8
    missed = rng.random((gpus // 8, len(ages))) < rng.uniform(0, 0.1)
    for _ in range(rng.poisson(1)):  # An exporter restarts.
        start = rng.integers(len(ages))
        missed[rng.integers(gpus // 8), start : start + rng.integers(2, 12)] = True
    if rng.random() < 0.15:  # So does Prometheus.
        start = rng.integers(len(ages))
        missed[:, start : start + rng.integers(2, 8)] = True
    signals = {
        signal: mean(np.where(missed[nodes], np.nan, values).reshape(gpus, steps, each), 2)
        for signal, values in job.training.readings(ages).items()
        if signal not in job.lacks
    }
    devices = [Gpu(f"n{rank // 8}", str(rank % 8), rank=rank) for rank in range(gpus)]
    return Activity(devices, ages[each - 1 :: each], signals)


def by_peers(activity):
    stall = find_stall(activity)
    if stall and stall.is_hang:
        return "hang", set(stall.rows)
    rows = {each.row for each in find_stragglers(activity)}
    return "straggler" if rows else "healthy", rows


def by_threshold(activity):
    """The usual alerts: a GPU under 10% busy for ten minutes is hung, and one under 85% is slow."""
    use = mean(activity[Signal.UTILISATION][:, -round(600 / activity.step) :], 1)
    for kind, level in (("hang", 10), ("straggler", 85)):
        if rows := set(np.flatnonzero(use < level).tolist()):
            return kind, rows
    return "healthy", set()


def score(seeds, judge=by_peers, misses=None):
    """A straggler is found only if every GPU that is named is on its node."""
    tally = Counter()
    for job in map(make, seeds):
        said, rows = judge(observe(job))
        guilty = {rank // 8 for rank in job.training.ranks}
        named = {row // 8 for row in rows}
        right = said == job.kind and (job.kind != "straggler" or named == guilty)
        tally[job.kind] += 1
        tally[job.kind, "right"] += right
        tally[job.kind, "located"] += right and bool(rows) and rows <= set(job.training.ranks)
        tally[job.kind, "innocent"] += said == job.kind and bool(named - guilty)
        if not right and misses is not None:
            misses.append((job, said, rows))
    return tally


def rates(tally):
    """The shares of hangs and of stragglers that were found, and of healthy jobs flagged."""
    hangs, stragglers, healthy = (tally[kind, "right"] / tally[kind] for kind in KINDS[:3])
    return hangs, stragglers, 1 - healthy


if __name__ == "__main__":
    jobs, first = (*map(int, sys.argv[1:]), *(8000, 1_000_000)[len(sys.argv) - 1 :])
    for judge in (by_peers, by_threshold):
        tally = score(range(first, first + jobs), judge)
        hangs, stragglers, flagged = rates(tally)
        print(
            f"{judge.__name__}: hangs {hangs:.1%} of {tally['hang']} (rank named in "
            f"{tally['hang', 'located'] / tally['hang']:.1%}, an innocent node in "
            f"{tally['hang', 'innocent'] / tally['hang']:.1%}); stragglers {stragglers:.1%} of "
            f"{tally['straggler']}; healthy jobs flagged {flagged:.2%} of {tally['healthy']}"
        )
