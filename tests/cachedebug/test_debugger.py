import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from opskit.cachedebug import (
    CacheDebugger,
    CachedNode,
    CachedPod,
    Dump,
    OwnCache,
    SchedulerLog,
    explain_pending,
    parse_dump,
)
from opskit.errors import InvalidInput, NotFound
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.faults import Relay
from tests.support.objects import at, node, pod, recording, rows


class Signalled:
    def __init__(self, sandbox):
        self.dump = lambda: parse_dump(sandbox._plane.scheduler_dump())


def test_a_quiet_cluster_has_no_difference_from_its_real_scheduler(sandbox, cluster):
    debugger = CacheDebugger(cluster, Signalled(sandbox))
    for _ in range(2):  # The two pods of the other scheduler.
        assert list(debugger.differences()["status"]) == ["explained"] * 2
    nodes, pods = debugger.compare()
    assert (nodes, len(pods.missed), pods.redundant) == (([], []), 2, [])


def test_exactly_the_planted_changes_are_found(bed):
    kept, gone = bed.node(), bed.node()
    deleted, _ = bed.pod(kept, 4), bed.pod(kept, 2)
    cluster = bed.connect()
    dump = until(
        lambda: (
            (d := Signalled(bed.sandbox).dump())
            and CacheDebugger(cluster, d).differences().empty
            and d
        )
    )
    bed.admin.delete("Pod", deleted)
    bed.admin.delete("Node", gone)
    new_node, new_pod = bed.node(), bed.pod(kept, 1)
    bed.admin.set_status("Node", kept, {"allocatable": {m.GPU: "7"}})
    planted = [
        ("allocatable GPUs", kept),
        ("missed node", new_node),
        ("missed pod", new_pod),
        ("redundant node", gone),
        ("redundant pod", deleted),
    ]
    debugger = CacheDebugger(cluster, dump)
    for _ in range(2):  # Looking at one dump twice proves nothing new.
        table = debugger.differences()
        assert (rows(table, "problem", "name"), set(table["status"])) == (planted, {"transient"})
    assert f"A ghost pod holds 4 GPUs on {kept}." in list(table["harm"])
    dump.time = cluster.now()  # As if the scheduler had said the same again, later.
    table = debugger.differences()
    assert (rows(table, "problem", "name"), set(table["status"])) == (planted, {"confirmed"})


def test_the_ghost_story(cluster):
    (found,) = CacheDebugger(cluster, SchedulerLog(cluster)).differences().itertuples()
    assert (found.status, found.name) == ("confirmed", "research/warmup")
    assert found.harm.startswith(
        "A ghost pod holds 8 GPUs on gpu-012, which is why research/mixtral-eval-0"
    )
    why = explain_pending(cluster, "research", "mixtral-eval", SchedulerLog(cluster))
    assert rows(why.nodes.query("cause != 'selector'"), "node", "cause") == [
        ("gpu-012", "stale cache")
    ]
    assert (
        "room for 2 of these pods" in explain_pending(cluster, "research", "mixtral-eval").summary
    )


def test_each_difference_is_sorted():
    def old(name, host, **options):
        return pod(name, host, gpus=2, uid=name, creationTimestamp=m.at(at(-3600)), **options)

    def cached(name, gpus, *uids):
        return CachedNode(
            name, False, {m.GPU: gpus}, {m.GPU: 8}, [CachedPod(uid, "ml", uid) for uid in uids]
        )

    hold = {
        "apiVersion": "scheduling.koordinator.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": "h", "uid": "hold"},
    }
    ended = m.exited(0, "", at(-3600), at(-600))
    pods = [
        old("moved", "b"),
        old("missed", "b"),
        old("assumed", ""),
        old("leaked", "a", status=ended),
        old("done", "a", status=ended),
        old("fine", "c"),
    ]
    cluster = recording(
        node("a", m.condition("Ready", "True", since=at(5))), node("b"), node("c"), *pods, hold
    )
    nodes = [
        cached("a", 6, "moved", "assumed", "leaked"),
        cached("b", 1, "hold"),
        cached("c", 8, "fine"),
        CachedNode("z", True),
    ]
    dump = Dump({each.name: each for each in nodes}, [CachedPod("assumed", "ml", "assumed")], at(0))
    assert rows(CacheDebugger(cluster, dump).differences(), "status", "problem", "name") == [
        ("confirmed", "missed pod", "ml/missed"),
        ("confirmed", "redundant pod", "ml/leaked"),
        ("confirmed", "requested GPUs", "c"),
        ("confirmed", "wrong node", "ml/moved"),
        ("transient", "assumed pod", "ml/assumed"),
        ("transient", "cached twice", "ml/assumed"),
        ("explained", "redundant node", "z"),
        ("explained", "redundant pod", "ml/hold"),
    ]


def test_a_cut_or_foreign_dump_is_never_read_as_missed_pods(sandbox, cluster):
    text = sandbox._plane.scheduler_dump()
    cut = CacheDebugger(cluster, parse_dump(text[: len(text) // 2]))
    assert list(cut.differences()["problem"]) == ["incomplete dump"]
    with pytest.raises(InvalidInput, match="incomplete"):
        cut.compare()
    with pytest.raises(InvalidInput, match="another cluster"):
        CacheDebugger(cluster, parse_dump(text.replace("gpu-0", "cpu-0"))).differences()


def test_under_churn_our_own_cache_has_no_confirmed_difference(bed):
    host, cluster, stop = bed.node(), bed.connect(), threading.Event()
    cluster.pods(), cluster.nodes()
    made = []

    def churn():
        for _ in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            made.append(bed.pod(host))
            if len(made) > 5:
                bed.admin.delete("Pod", made[-6])

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            while len(made) < 80 and not churning.done():
                assert "confirmed" not in set(
                    CacheDebugger(cluster).differences(settle=60)["status"]
                )
        finally:
            stop.set()
        churning.result()


def test_with_its_watch_cut_it_has_and_a_resync_cures_it(bed):
    host = bed.node()
    deleted = bed.pod(host)
    with Relay(bed.connect().server) as relay:
        cluster = bed.connect(bed.kubeconfig(cluster={"server": relay.url}), watch=600)
        cluster.pods(), cluster.nodes()
        until(lambda: all(mirror._watch for mirror in cluster.cache.mirrors()))
        cluster._api.transport._pool = None  # Lists get new connections, so only watches go deaf.
        relay.mute()
        bed.admin.delete("Pod", deleted)
        new = bed.pod(host)
        bed.admin.patch("Node", host, {"metadata": {"labels": {"a": "b"}}})
        assert rows(
            CacheDebugger(cluster).differences(settle=0.2), "status", "problem", "name"
        ) == [
            ("confirmed", "missed pod", new),
            ("confirmed", "outdated node", host),
            ("confirmed", "redundant pod", deleted),
        ]
        OwnCache(cluster).resync()
        assert CacheDebugger(cluster).compare() == (([], []), ([], []))


def test_listening_is_opt_in_and_restores_the_handler(cluster, caplog):
    cluster.pods(), cluster.nodes()
    earlier, debugger = signal.getsignal(signal.SIGUSR2), CacheDebugger(cluster)
    with debugger.listen():
        os.kill(os.getpid(), signal.SIGUSR2)
        until(lambda: "Node name: gpu-063" in caplog.text)
    assert signal.getsignal(signal.SIGUSR2) == earlier
    assert debugger.dump().nodes["gpu-050"].gpus_requested == 8
    with ThreadPoolExecutor(1) as pool, pytest.raises(InvalidInput, match="main thread"):
        pool.submit(debugger.listen).result()


def test_what_keeps_a_pod_off_free_gpus():
    def pooled(name, *conditions, **options):
        return node(name, *conditions, labels={"pool": "x"}, **options)

    waiting = pod("p", status={"phase": "Pending"})
    waiting["spec"]["nodeSelector"] = {"pool": "x"}
    waiting["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "64"}
    hold = {
        "apiVersion": "scheduling.koordinator.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": "h"},
    }
    hold |= {
        "spec": {"template": {"spec": m.pod_spec(2)}},
        "status": {"phase": "Available", "nodeName": "reservation"},
    }
    nodes = [
        pooled("cordon") | {"spec": {"unschedulable": True}},
        pooled("fits"),
        pooled("fragmentation"),
        pooled("full"),
        pooled("not ready", m.condition("Ready", "Unknown")),
        pooled("other resources", allocatable={m.GPU: "8", "cpu": "32"}),
        pooled("reservation"),
        node("selector"),
        pooled("taint", taints=[{"key": "k", "effect": "NoSchedule"}]),
    ]
    cluster = recording(*nodes, waiting, hold, pod("a", "fragmentation", gpus=3), pod("b", "full"))
    why = explain_pending(cluster, "ml", "p")
    assert list(why.nodes["cause"]) == list(why.nodes["node"])
    assert "61 GPUs free, with room for 1" in why.summary
    with pytest.raises(NotFound, match="Did you mean 'p'"):
        explain_pending(cluster, "ml", "pp")
