"""Synthetic incidents with a known cause, and how often each method names it."""

import random
from collections import Counter
from dataclasses import dataclass, field

import opskit
from opskit.sandbox import manifests as m
from tests.support import objects
from tests.support.frameworks import FRAMEWORKS
from tests.support.objects import at, event

HOUR, DAY = 3600, 86400
FAULTS = (
    lambda n, t: m.xid(n, 79, "GPU has fallen off the bus.", "RESTART_BM", t),
    lambda n, t: m.xid(n, 119, "GSP timeout", "COMPONENT_RESET", t),
    lambda n, t: m.check("GpuMemWatch", "ErrorCode:DCGM_FR_VOLATILE_DBE_DETECTED", t),
    lambda n, t: m.condition("AcceleratedHardwareReady", "False", "NvidiaXID48Error", "", t),
    lambda n, t: m.condition("XidCriticalError", "True", '{"79":true}', "boot", t),
    lambda n, t: m.condition("IBLinkFlapping", "True", since=t),
    lambda n, t: m.condition("KernelDeadlock", "True", since=t),
)


@dataclass
class Incident:
    """Time 0 is when things went wrong. `culprit` is where, whether or not it is to blame."""

    rng: random.Random
    statuses: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)
    extra: list = field(default_factory=list)

    def __post_init__(self):
        self.hosts = [f"n{i}" for i in range(self.rng.choice((2, 4, 8, 16, 32)))]
        self.culprit = self.rng.choice(self.hosts)
        self.began = at(-self.rng.uniform(1, 48) * HOUR)
        self.nodes = {name: objects.node(name) for name in [*self.hosts, "spare"]}
        # Peers see a broken connection at once, or hang until NCCL's timeout.
        self.noticed = self.rng.choice((2, 2, 10, 60, 600, 1800))

    @property
    def pod(self):
        return f"train-worker-{self.hosts.index(self.culprit)}"

    def exit(self, code, seconds, reason=""):
        return m.exited(code, reason, self.began, at(seconds))

    def peers_fail(self):
        for host in self.hosts:
            self.statuses[host] = self.exit(1, self.noticed + self.rng.uniform(0, 90))

    def raise_(self, host, condition):
        kept = [
            c for c in self.nodes[host]["status"]["conditions"] if c["type"] != condition["type"]
        ]
        self.nodes[host]["status"]["conditions"] = [*kept, condition]

    def culprit_pod_hangs_or_dies(self):
        fate = self.rng.choice((m.running(self.began), self.exit(134, 1), None))
        self.statuses[self.culprit] = fate or self.statuses[self.culprit]

    def mark(self, reason, seconds, status):
        status["conditions"].append(
            m.condition("DisruptionTarget", "True", reason, since=at(seconds))
        )
        self.statuses[self.culprit] = status


def condition(i):
    i.raise_(i.culprit, i.rng.choice(FAULTS)(i.culprit, at(i.rng.uniform(0, 120))))
    i.culprit_pod_hangs_or_dies()


def not_ready(i):
    i.raise_(i.culprit, m.condition("Ready", "Unknown", "NodeStatusUnknown", since=at(50)))
    i.statuses[i.culprit] = m.running(i.began)
    if i.rng.random() < 0.5:
        i.mark("DeletionByTaintManager", 350, m.running(i.began))


def node_gone(i):
    del i.nodes[i.culprit]
    i.statuses[i.culprit] = m.running(i.began)
    if i.rng.random() < 0.5:
        i.mark("DeletionByPodGC", i.rng.uniform(60, 400), m.running(i.began) | {"phase": "Failed"})


def crashed_and_returned(i):
    back = i.rng.uniform(240, 1200)
    i.raise_(i.culprit, m.condition("Ready", "True", since=at(back)))
    i.statuses[i.culprit] = i.exit(255, back, "Unknown")


def gpu_lost(i):
    i.nodes[i.culprit]["status"]["allocatable"][m.GPU] = "7"
    i.culprit_pod_hangs_or_dies()


def rejected(i):
    i.statuses[i.culprit] = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "startTime": m.at(at(0)),
    }


def device_taint(i):
    taint = {
        "key": "gpu.nvidia.com/xid",
        "value": "79",
        "effect": "NoSchedule",
        "timeAdded": m.at(at(3)),
    }
    spec = {"nodeName": i.culprit, "devices": [{"name": "gpu-0", "taints": [taint]}]}
    i.extra.append({"kind": "ResourceSlice", "metadata": {"name": "s"}, "spec": spec})


def event_only(i):
    i.extra.append(
        event("Node", i.culprit, "KernelOops", "BUG: unable to handle page fault", at(1))
    )


def fault_then_drain(i):
    i.raise_(i.culprit, FAULTS[0](i.culprit, at(-i.rng.uniform(5, 600))))
    i.mark("EvictionByEvictionAPI", 0, i.exit(143, 20))


def oom(i):
    i.statuses[i.culprit] = i.exit(137, i.rng.uniform(0, 8), "OOMKilled")


def application_xid(i):
    i.raise_(i.culprit, m.xid(i.culprit, 31, "MMU fault", "NONE", at(0)))
    i.statuses[i.culprit] = i.exit(134, 1)


def preempted(i):
    i.mark("PreemptionByScheduler", 0, i.exit(143, 30))


def preempted_and_deleted(i):
    i.statuses[i.culprit] = None
    i.extra.append(event("Pod", i.pod, "Preempted", "Preempted by pod x", at(0), "Normal"))


def drained(i):
    i.nodes[i.culprit]["spec"]["unschedulable"] = True
    i.mark("EvictionByEvictionAPI", 0, i.exit(143, 30))


def spot_reclaimed(i):
    not_ready(i)
    i.extra.append(event("Node", i.culprit, "SpotInterruption", "Two minutes", at(-120)))


def plain_crash(i):
    i.statuses[i.culprit] = i.exit(1, 0)


def unfailed(i):
    status = i.rng.choice((m.running(i.began), i.exit(0, 0)))
    i.statuses = dict.fromkeys(i.hosts, status)


CAUSES = {
    "node": (
        *(condition, not_ready, node_gone, crashed_and_returned, gpu_lost),
        *(rejected, device_taint, event_only, fault_then_drain),
    ),
    "workload": (oom, application_xid),
    "disruption": (preempted, preempted_and_deleted, drained, spot_reclaimed),
    "inconclusive": (plain_crash,),
    "not-failed": (unfailed,),
}


def add_decoys(i):
    rng, others = i.rng, [host for host in i.hosts if host != i.culprit]
    rng.shuffle(others)
    late = at(i.noticed + rng.uniform(900, 6 * HOUR))
    decoys = [
        lambda n: i.raise_(n, rng.choice(FAULTS)(n, at(-rng.uniform(2 * HOUR, 14 * DAY)))),
        lambda n: i.raise_(n, rng.choice(FAULTS)(n, late)),
        lambda n: i.raise_(n, m.condition("Ready", "Unknown", since=late)),
        lambda n: i.raise_(n, m.check("GpuDcgmConnectivityFailure", "No DCGM", at(0))),
        lambda n: i.raise_(n, m.condition("DiskPressure", "True", since=at(-60))),
        lambda n: i.nodes[n]["spec"].update(unschedulable=True),
        lambda n: len(i.hosts) > 4 and i.nodes.pop(n),  # Scaled away after the job had ended.
    ]
    for host, decoy in zip(others, rng.sample(decoys, rng.randint(0, 4)), strict=False):
        decoy(host)
    if rng.random() < 0.3:
        i.raise_("spare", FAULTS[0]("spare", at(0)))


def generate(seed):
    """The recording, the true verdict, the node at fault or None, and the cause's name."""
    rng = random.Random(seed)
    verdict = rng.choices(list(CAUSES), (9, 3, 4, 2, 1))[0]
    incident, cause = Incident(rng), rng.choice(CAUSES[verdict])
    incident.peers_fail()
    cause(incident)
    add_decoys(incident)
    marks = rng.choice(list(FRAMEWORKS.values()))
    pods = [
        objects.pod(f"train-worker-{index}", host, status=status, **marks("train", index))
        for index, host in enumerate(incident.hosts)
        if (status := incident.statuses[host])
    ]
    cluster = objects.recording(*incident.nodes.values(), *pods, *incident.extra)
    return cluster, verdict, incident.culprit if verdict == "node" else None, cause.__name__


def investigate(cluster):
    why = opskit.investigate(cluster, "ml", "train")
    return why.verdict, why.suspects["node"].iloc[0] if why.verdict == "node" else None


def first_exit(cluster):
    failed = [pod for pod in cluster.pods() if pod.phase == "Failed"]
    first = min(
        failed, key=lambda p: (p.exit and p.exit.finished_at) or p.status.start_time, default=None
    )
    return ("node", first.node_name) if first else ("not-failed", None)


def any_bad_condition(cluster):
    table = opskit.scan(cluster).query("outcome == 'failed'")
    bad = sorted(set(table["node"]) & set(opskit.placed_nodes(cluster, "ml", "train")))
    failed = any(pod.phase == "Failed" for pod in cluster.pods())
    return (
        ("node", bad[0]) if bad and failed else ("inconclusive" if failed else "not-failed", None)
    )


def evaluate(seeds, methods=(investigate, first_exit, any_bad_condition)):
    """By method: right verdicts, right first suspects, blame with no node at fault, and misses."""
    tallies, misses, at_fault = {method: Counter() for method in methods}, Counter(), 0
    for seed in seeds:
        cluster, verdict, culprit, cause = generate(seed)
        at_fault += bool(culprit)
        for method, tally in tallies.items():
            said, named = method(cluster)
            tally.update(
                verdict=int(said == verdict), suspect=int(bool(culprit) and named == culprit)
            )
            tally.update(false=int(bool(named) and not culprit))
            misses[cause] += method is investigate and (said, named) != (verdict, culprit)
    totals = {"verdict": len(seeds), "suspect": at_fault, "false": len(seeds) - at_fault}
    shares = {f.__name__: {k: t[k] / n for k, n in totals.items()} for f, t in tallies.items()}
    return shares, dict(+misses)


if __name__ == "__main__":
    shares, misses = evaluate(range(10_000, 12_000))
    print("| Method | Verdict right | First suspect right | Blames a node when none is at fault |")
    for name, share in shares.items():
        print(f"| {name} | {' | '.join(f'{value:.1%}' for value in share.values())} |")
    print(f"Missed by investigate: {misses}")
