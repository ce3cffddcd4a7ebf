"""`explain_pending` against kube-scheduler itself.

A gang is explained while it is gated, and then let go. The scheduler has to place it as foretold,
and to refuse the pods that are left for the same reasons, on the same number of nodes.
"""

import re
from collections import Counter

import pytest

from opskit.cachedebug import explain_pending, parse_dump
from opskit.cachedebug.filters.ports import HOST_PORTS
from opskit.cachedebug.filters.resources import SLOTS
from opskit.cachedebug.placement import Placement
from opskit.cachedebug.refusal import refusal_of
from opskit.model.decoding import from_json
from opskit.model.fit import FitCause
from opskit.model.pod import Pod
from opskit.sandbox.admin import key_of
from opskit.sandbox.process import until
from tests.cachedebug.seeded import GANG, GANG_SIZE, RUNTIME, STATE_TAINTS, seeded

MARK = "example.com/settled"


class Trial:
    def __init__(self, bed):
        self.bed, self.admin = bed, bed.admin
        self.elsewhere = bed.new_namespace()
        self.admin.patch("Namespace", self.elsewhere, {"metadata": {"labels": {"team": "b"}}})
        self.tally = Counter()

    def run(self, seed):
        made = seeded(seed, self.bed.namespace, self.elsewhere)
        try:
            dump = self.build(made)
            with self.bed.connect() as cluster:
                foretold = explain_pending(cluster, self.bed.namespace, GANG, dump)
            placed = self.release(made.gang)
            self.compare_counts(foretold, placed, made.order_matters)
            if placed.total() < GANG_SIZE:
                with self.bed.connect() as cluster:
                    self.compare_reasons(cluster)
        except AssertionError as error:
            error.add_note(f"Seed {seed}")
            raise
        finally:
            self.clear()
        self.tally.update(clusters=1, nodes=len(made.nodes), placed=placed.total())

    def build(self, made):
        """Returns the scheduler's cache, once that has all of the cluster."""
        self.admin.create_all(made.nodes)
        self.admin.create_all([*made.others, *made.gang])
        until(lambda: all(map(has_its_taints, self.admin.items("Node"))), "the nodes' taints")
        # A watch keeps order, so a scheduler that has seen this has seen every node's taints.
        last = made.nodes[-1]["metadata"]["name"]
        self.admin.set_status("Node", last, {"allocatable": {MARK: "1"}})
        pods = [*made.others, *made.gang]
        unfinished = {key_of(pod) for pod in pods if "phase" not in pod.get("status", {})}
        nominated = sum("nominatedNodeName" in pod.get("status", {}) for pod in pods)

        def settled():
            dump = parse_dump(self.bed.sandbox._plane.scheduler_dump())
            nodes = dump.nodes.values()
            cached = {pod.key for node in nodes for pod in (*node.pods, *dump.queue)}
            promised = sum(len(node.nominated) for node in nodes)
            marked = last in dump.nodes and MARK in dump.nodes[last].allocatable
            return marked and (cached, promised) == (unfinished, nominated) and dump

        return until(settled, "the scheduler to see the cluster")

    def release(self, gang):
        for pod in gang:
            self.admin.patch("Pod", key_of(pod), {"spec": {"schedulingGates": None}})

        def decided():
            found = self.admin.items("Pod", self.bed.namespace, f"app={GANG}")
            pods = [from_json(Pod, each) for each in found]
            return all(pod.node_name or refusal_of(pod) for pod in pods) and pods

        return Counter(pod.node_name for pod in until(decided, "the scheduler") if pod.node_name)

    def compare_counts(self, foretold, placed, order_matters):
        room = min(int(re.search(r"room for (\d+)", foretold.summary)[1]), GANG_SIZE)
        fits = Counter(dict(foretold.nodes[["node", "fits"]].values))
        assert not {"stale cache", "scheduler"} & set(foretold.nodes["cause"])
        assert bool(room) == bool(placed)
        self.tally["exact totals"] += room == placed.total()
        self.tally["clusters with room"] += bool(placed)
        self.tally["order matters"] += order_matters
        if order_matters:
            return
        assert room == placed.total()
        # Spreading opens a node that was closed at first, and limits whole zones.
        if fits.total() == room < GANG_SIZE and "spread" not in set(foretold.nodes["cause"]):
            assert +fits == placed
            self.tally["exact on each node"] += 1

    def compare_reasons(self, cluster):
        why = explain_pending(cluster, self.bed.namespace, GANG)
        assert not {"fits", "scheduler"} & set(why.nodes["cause"])
        pods = cluster.pods(self.bed.namespace)
        left = [pod for pod in pods if pod.labels.get("app") == GANG and not pod.node_name]
        placement = Placement(cluster, left)
        ours = Counter(each for node in placement.nodes for each in first_refusal(placement, node))
        theirs = Counter()
        for reason in placement.refusal.reasons:
            by_cause = {FitCause.POD_SLOTS: SLOTS, FitCause.HOST_PORT: HOST_PORTS}
            theirs[reason.resource or by_cause.get(reason.cause, reason.cause)] += reason.nodes
        assert ours == theirs, placement.refusal.text
        self.tally.update({"refusals": 1, "nodes refused": len(placement.nodes)})
        self.tally.update(f"cause {cause}" for cause in why.nodes["cause"])

    def clear(self):
        scopes = (("Pod", f"{self.bed.namespace}/"), ("Pod", f"{self.elsewhere}/"), ("Node", "/"))
        for kind, scope in scopes:
            path = self.admin._path(kind, scope)
            self.admin.transport.request("DELETE", path, None, {"gracePeriodSeconds": 0})


def has_its_taints(node):
    """Those that the node controller gives for a cordon and for not being Ready."""
    ready = next(c["status"] for c in node["status"]["conditions"] if c["type"] == "Ready")
    due = {STATE_TAINTS.get(ready), "unschedulable" if node["spec"].get("unschedulable") else None}
    hard = (t["key"] for t in node["spec"].get("taints", ()) if t["effect"] == "NoSchedule")
    return {key.partition("/")[2] for key in hard if "/" in key} == due - {None}


def first_refusal(placement, node):
    """What opskit holds against the node, cut down to what the scheduler would report."""
    limits = [limit for limit in placement.limits(node) if not limit.pods]
    names = {limit.resource or limit.cause for limit in limits}
    if FitCause.NOT_READY in names:
        names.add(FitCause.TAINT)
    # It stops at the first filter that refuses, and that of resources names all that are short.
    for name in (FitCause.CORDON, FitCause.TAINT, FitCause.SELECTOR, HOST_PORTS):
        if name in names:
            return {name}
    short = {limit.resource for limit in limits if limit.resource}
    return short or ({FitCause.SPREAD} if FitCause.SPREAD in names else names)


@pytest.fixture
def trial(bed):
    runtime = {"kind": "RuntimeClass", "metadata": {"name": RUNTIME}, "handler": "runc"}
    bed.admin.create(runtime | {"overhead": {"podFixed": {"cpu": "750m", "memory": "2Gi"}}})
    yield Trial(bed)
    bed.admin.delete("RuntimeClass", RUNTIME)


def test_the_scheduler_does_as_foretold(trial):
    for seed in range(5):
        trial.run(seed)
    assert trial.tally["placed"]
    assert trial.tally["refusals"]


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_the_scheduler_does_as_foretold_on_300_clusters(trial):
    for seed in range(300):
        trial.run(seed)
    print(*(f"{number:6} {name}" for name, number in sorted(trial.tally.items())), sep="\n")
    # The rest are not kube-scheduler's own.
    others = {
        FitCause.VGPU,
        FitCause.RESERVATION,
        FitCause.STALE_CACHE,
        FitCause.SCHEDULER,
        FitCause.FITS,
    }
    others.add(FitCause.TOO_FEW_GPUS)  # The seeded gangs' pods are small.
    assert [cause for cause in set(FitCause) - others if not trial.tally[f"cause {cause}"]] == []
