"""Replay the InfiniteHBD fault trace under simulated jobs, and rank its servers from job outcomes.

Usage: python -m benchmarks.offenders TRACE.json
"""

import bisect
import json
import random
import statistics
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd

import opskit

SERVERS, DAYS, TOP, SEEDS = 400, 348, 20, 5


def read(path):
    """By server, when its faults began, and the spans for which it was out of service."""
    starts, outages, open_ = defaultdict(list), defaultdict(list), defaultdict(list)
    for event in json.loads(Path(path).read_text()):
        server, time = event["node_id"], event["event_time"]
        if event["event_type"] == "fault_start":
            starts[server].append(time)
            open_[server].append(time)
        elif open_[server]:
            outages[server].append((open_[server].pop(), time))
    return starts, outages


def replay(starts, outages, sizes, noise, rng):
    """Jobs of up to a day fill the free servers. With `noise`, some have bugs of their own."""
    servers = sorted(starts) + [f"faultless-{n}" for n in range(SERVERS - len(starts))]
    busy_until, rows = dict.fromkeys(servers, 0.0), []
    for step in range(DAYS * 4):
        now = step / 4
        free = [
            s
            for s in servers
            if busy_until[s] <= now and not any(a <= now < b for a, b in outages[s])
        ]
        rng.shuffle(free)
        while len(free) >= (size := rng.choice(sizes)):
            hosts, free = free[:size], free[size:]
            end, job = now + rng.uniform(0.25, 1), len(rows)
            upcoming = (
                starts[h][bisect.bisect_left(starts[h], now) :][:1] for h in hosts if h in starts
            )
            fault = min((time for times in upcoming for time in times), default=end)
            tries = rng.randint(10, 35) if noise and rng.random() < 0.005 else 1
            failed = fault < end or tries > 1 or (noise and rng.random() < 0.05)
            rows += [(job, attempt, host, failed) for attempt in range(tries) for host in hosts]
            busy_until.update(dict.fromkeys(hosts, min(end, fault)))
    return pd.DataFrame(rows, columns=["job", "attempt", "machine", "failed"])


def precision(ranking, starts):
    """The share of the top of the ranking that is among the servers with the most faults."""
    faults = Counter({server: len(times) for server, times in starts.items()})
    least = faults.most_common(TOP)[-1][1]
    return sum(faults[server] >= least for server in ranking[:TOP]) / TOP


if __name__ == "__main__":
    starts, outages = read(sys.argv[1])
    print(f"| Nodes a job | Job bugs | opskit | Raw failure counts | (share of top {TOP}) |")
    for sizes in ((1, 2, 4, 8), (2, 8, 16, 64), (32, 64)):
        for noise in (False, True):
            scores = []
            for seed in range(SEEDS):
                table = replay(starts, outages, sizes, noise, random.Random(seed))
                raw = table.groupby("machine")["failed"].sum().sample(frac=1, random_state=seed)
                rankings = opskit.repeat_offenders(table)["machine"], raw.nlargest(TOP).index
                scores.append([precision(list(ranking), starts) for ranking in rankings])
            cells = (
                f"{statistics.mean(s):.0%} ± {statistics.stdev(s):.0%}"
                for s in zip(*scores, strict=True)
            )
            print(f"| {sizes} | {'yes' if noise else 'no'} | {' | '.join(cells)} |", flush=True)
