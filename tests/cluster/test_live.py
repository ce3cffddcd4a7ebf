import gc
import gzip
import json
import random
import ssl
import threading

import pytest
import urllib3

import opskit
from opskit.errors import Expired, Forbidden, NotFound, StaleDataWarning
from opskit.kube import paged_list
from opskit.model.kinds import NODES, PODS
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.testing import Sandbox
from tests.support.bed import Bed
from tests.support.faults import Relay, intercept

JOB = {"nvcre.nvidia.com/job": "train"}
pytestmark = pytest.mark.filterwarnings("ignore::opskit.errors.StaleDataWarning")


def test_one_job_lists_one_namespace(bed):
    node, cluster, paths = bed.node(), bed.connect(watch=24), []
    bed.pod(node, labels=JOB)
    intercept(cluster.cache, lambda method, path, send: (paths.append(path), send())[1])
    assert opskit.placed_nodes(cluster, bed.namespace, "train") == [node]
    assert [path for path in paths if path.endswith(("pods", "nodes"))] == [
        f"/api/v1/namespaces/{bed.namespace}/pods"
    ]
    paths.clear()
    opskit.placed_nodes(cluster, bed.namespace, "train")
    assert paths == []


def test_rights_in_one_namespace_are_enough_and_the_rest_is_not_called_healthy(bed, tmp_path):
    node = bed.node()
    bed.pod(node, labels=JOB, status=m.exited(1))
    cluster = bed.connect(bed.user("reader", only_in=bed.namespace))
    assert list(opskit.placement(cluster, bed.namespace, "train")["rack"]) == ["(unknown)"]
    why = opskit.investigate(cluster, bed.namespace, "train")
    assert why.verdict == "inconclusive"
    assert "Nodes could not be examined" in repr(why)
    with pytest.raises(Forbidden):
        opskit.scan(cluster)
    assert "nodes" in opskit.snapshot(cluster, tmp_path / "s.gz")
    assert opskit.placed_nodes(opskit.load(tmp_path / "s.gz"), bed.namespace, "train") == [node]


def test_getting_many_nodes_does_not_stop_at_the_first_error(cluster):
    nodes, errors = cluster.get_nodes(["nope", "gpu-001", "gpu-0002"])
    assert [node.name for node in nodes] == ["gpu-001"]
    assert {name: type(error) for name, error in errors.items()} == {
        "nope": NotFound,
        "gpu-0002": NotFound,
    }


@pytest.fixture
def watchers(monkeypatch):
    """Gives those of the test's watch threads that are still running."""
    started, start = [], threading.Thread.start

    def noting_ours(thread):
        # The sandbox's simulated controllers start watchers too, from a thread of their own.
        if threading.current_thread().name != "sandbox-simulation":
            started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", noting_ours)
    return lambda: [t for t in started if t.is_alive() and t.name.startswith("opskit-watch")]


def test_connecting_again_adds_no_watcher_and_closing_ends_them(bed, watchers):
    clusters = [bed.connect() for _ in range(5)]
    for cluster in clusters:
        cluster.nodes()
    assert len(watchers()) == 1
    for cluster in clusters:
        cluster.close()
    until(lambda: not watchers())


def a_verdict(bed, cluster):
    return opskit.investigate(cluster, bed.namespace, "train")


def an_error(bed, cluster):
    """As a notebook keeps its last one, with every frame that it passed through."""
    with pytest.raises(Forbidden) as raised:
        cluster.nodes()
    return raised.value


@pytest.mark.parametrize("keep", [a_verdict, an_error])
def test_closing_ends_the_watchers_whatever_is_kept(bed, watchers, keep):
    pod = bed.pod(bed.node(), labels={"job-name": "train"}, status=m.exited(1))
    user = bed.user("reader", only_in=bed.namespace)
    with bed.connect(user) as cluster:
        kept = keep(bed, cluster)
        cluster.pods(bed.namespace)
        bed.admin.delete("Pod", pod)
        until(lambda: cluster.past(PODS).all(), "the watch to see the pod go")
        assert watchers()
    until(lambda: not watchers(), f"the watchers to end while {kept!r} is kept")
    assert bed.connect(user).past(PODS).all() == []


def test_closing_in_the_midst_of_a_list_leaves_no_watcher(bed, watchers):
    cluster = bed.connect()
    kept = cluster.cache
    intercept(kept, lambda method, path, send: (cluster.close(), send())[1])
    assert cluster.nodes() == []
    until(lambda: not watchers())
    assert kept.mirrors() == []


@pytest.mark.parametrize("questions", [1, 2])  # The second is answered from watches.
def test_a_verdict_can_be_read_after_closing(bed, watchers, tmp_path, questions):
    failed = {"labels": {"job-name": "train"}, "annotations": {m.LOG: "its last words"}}
    node = bed.node()
    bed.pod(node, name="train-0", status=m.exited(1), **failed)
    with bed.connect() as cluster:
        found = [a_verdict(bed, cluster) for _ in range(questions)][-1]
        opskit.plan(cluster, "cordon", node, reason="INC-1").run()
    assert "its last words" in found.logs()["train-0"]
    until(lambda: "INC-1" in found.report(tmp_path / "r.md").read_text())
    until(lambda: not watchers())


def test_closing_one_connection_leaves_its_twin_watching(bed):
    first, twin = bed.connect(), bed.connect()
    assert first.nodes() == []
    first.close()
    node = bed.node()
    until(lambda: [each.name for each in twin.nodes()] == [node])


def test_a_connection_that_is_dropped_unclosed_stops_watching(bed, watchers):
    cluster = opskit.connect(bed.sandbox.kubeconfig, config=bed.config())
    cluster.nodes()
    assert watchers()
    del cluster
    gc.collect()
    until(lambda: not watchers())


def relayed(bed, relay, **timeouts):
    return bed.connect(bed.kubeconfig(cluster={"server": relay.url}), **timeouts)


def test_a_silent_connection_is_called_stale_and_then_recovers(bed):
    with Relay(bed.connect().server) as relay:
        cluster = relayed(bed, relay, watch=1)
        assert cluster.nodes() == []
        until(lambda: cluster.cache.mirrors()[0]._watch)
        relay.refusing = True
        relay.mute()
        node = bed.node()
        until(lambda: cluster.freshness().stale)
        with pytest.warns(StaleDataWarning, match="as of"):
            assert cluster.nodes() == []
        relay.refusing = False
        relay.drop()
        until(lambda: not cluster.freshness().stale and [n.name for n in cluster.nodes()] == [node])


def compact(sandbox):
    plane = sandbox._plane
    tls = ssl.create_default_context(cafile=plane.ca)
    tls.load_cert_chain(plane.identity)
    etcd = urllib3.HTTPSConnectionPool("127.0.0.1", plane.etcd_port, ssl_context=tls)
    revision = etcd.request("POST", "/v3/kv/range", json={"key": "AA=="}).json()["header"][
        "revision"
    ]
    assert etcd.request("POST", "/v3/kv/compaction", json={"revision": revision}).status == 200


@pytest.mark.cluster
def test_after_churn_drops_compaction_and_a_restart_the_cache_equals_a_fresh_list(tmp_path):
    rng = random.Random(4)
    with Sandbox(tmp_path / "own", fleet=False) as sandbox:
        bed = Bed(sandbox, tmp_path)
        nodes, pods = [bed.node() for _ in range(3)], []

        def churn():
            for _ in range(30):
                choice, label = rng.random(), {"metadata": {"labels": {"n": str(rng.randrange(9))}}}
                if choice < 0.5 or not pods:
                    pods.append(bed.pod(rng.choice(nodes), labels=JOB))
                elif choice < 0.7:
                    bed.admin.delete("Pod", pods.pop(rng.randrange(len(pods))))
                else:
                    bed.admin.patch(
                        *rng.choice([("Pod", rng.choice(pods)), ("Node", rng.choice(nodes))]), label
                    )

        with Relay(bed.connect().server) as relay:
            cluster, fresh = relayed(bed, relay, watch=2), bed.connect()._api

            def equal():
                by_index = [pod for node in nodes for pod in cluster.pods_on(node)]
                views = [
                    sorted(v, key=lambda p: p.key)
                    for v in (cluster.pods(), by_index, fresh.all(PODS))
                ]
                return views[0] == views[1] == views[2] and cluster.nodes() == fresh.all(NODES)

            until(equal)
            for _ in range(3):
                churn()
                relay.drop()
            until(equal)
            relay.refusing = True
            relay.drop()
            churn()
            compact(sandbox)
            sandbox._plane.stop("kube-apiserver")
            sandbox._plane.start_api_server()
            churn()
            mirror = cluster.cache.held(PODS, None)
            with pytest.raises(Expired):  # So this is the case that it claims to be.
                list(fresh.watch(PODS, None, mirror._version, 5))
            assert not equal()
            relay.refusing = False
            until(equal)


def test_a_410_as_the_status_of_the_watch_relists(bed, monkeypatch):
    cluster, made = bed.connect(watch=28), []
    real = cluster.cache._api.watch

    def expired_once(kind, namespace, since, seconds):
        if made:
            assert int(since) >= made[0]
            return real(kind, namespace, since, seconds)
        made.append(int(bed.get(bed.node())["metadata"]["resourceVersion"]))
        raise Expired("too old", 410)

    monkeypatch.setattr(cluster.cache._api, "watch", expired_once)
    until(cluster.nodes)


def test_lists_are_paged_and_an_expired_token_starts_over(bed, monkeypatch):
    nodes, api, seen = sorted(bed.node() for _ in range(7)), bed.connect()._api, []
    monkeypatch.setattr(paged_list, "PAGE_SIZE", 2)
    monkeypatch.setattr(paged_list, "_PAGE_SECONDS", 600)
    listing = api.listing(NODES, progress=lambda *done: seen.append(done))
    assert ([node.name for node in listing.items], seen) == (nodes, [(2, 7), (6, 7)])

    def fetch(limit, token):
        if token:
            raise Expired("compacted", 410)
        return api.transport.request("GET", api.path(NODES), {"limit": limit})

    assert [node.name for node in paged_list.list_all(NODES.record, fetch, None).items] == nodes


def test_a_snapshot_gives_the_same_answers(cluster, tmp_path):
    path = tmp_path / "s.json.gz"
    assert opskit.snapshot(cluster, path, logs=True) == {}
    saved = opskit.load(path)
    assert saved.nodes() == cluster.nodes()
    for ask in (
        opskit.scan,
        opskit.jobs,
        opskit.fleet,
        opskit.repeat_offenders,
        opskit.nodeclaims.audit,
        opskit.reservations.holds,
        lambda c: opskit.investigate(c, "research", "llama-70b").suspects,
    ):
        assert ask(saved).equals(ask(cluster))
    assert opskit.compare(saved, cluster).empty
    assert (saved.context, saved.writable) == (cluster.context, False)


def test_comparing_two_snapshots(bed, tmp_path):
    (changed, gone), cluster = (bed.node(), bed.node()), bed.connect()
    opskit.snapshot(cluster, tmp_path / "a")
    bed.admin.delete("Node", gone)
    bed.admin.patch("Node", changed, {"spec": {"unschedulable": True}})
    fault = m.xid(changed, 79, "gone", "RESTART_BM")
    bed.admin.set_conditions(changed, fault, nodeInfo={"bootID": "b"}, allocatable={m.GPU: "7"})
    opskit.snapshot(cluster, tmp_path / "b")
    table = opskit.compare(opskit.load(tmp_path / "a"), opskit.load(tmp_path / "b"))
    assert set(table["change"]) == {
        "Node",
        "boot ID",
        "GPUs",
        "cordon",
        "condition SysLogsXIDError",
    }


def test_a_planted_secret_reaches_no_output(bed, tmp_path):
    secret, node = "hunter2", bed.node(annotations={"example.com/api-token": "hunter2"})
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"x": secret})}
    container = m.pod_spec(8)["containers"][0] | {
        "env": [{"name": "K", "value": secret}],
        "args": [secret],
    }
    bed.pod(node, labels=JOB, annotations=applied, spec={"containers": [container]})
    template = {"metadata": {"annotations": applied}, "spec": {"containers": [container]}}
    bed.admin.create(
        {"kind": "Reservation", "metadata": {"name": "r"}, "spec": {"template": template}}
    )
    cluster = bed.connect()
    plan = opskit.plan(cluster, "drain", node, reason="x")
    opskit.snapshot(cluster, tmp_path / "before.gz")
    panels = [
        opskit.widgets.JobTriage(cluster, f"{bed.namespace}/train"),
        opskit.widgets.NodeDetail(cluster, node),
        opskit.widgets.Header(cluster),
    ]
    shown = [panel.saved() for panel in panels]
    plan.run()
    opskit.snapshot(cluster, tmp_path / "after.gz")
    outputs = [
        *shown,
        repr(plan),
        json.dumps(bed.admin.items("ConfigMap")),
        *(gzip.decompress(path.read_bytes()).decode() for path in tmp_path.glob("*.gz")),
        opskit.scan(
            cluster, [opskit.CelDetector("node.metadata.annotations.nope == 'x'")]
        ).to_csv(),
    ]
    for panel in panels:
        panel.close()
    credential = json.loads(bed.sandbox.kubeconfig.read_text())["users"][0]["user"]["token"]
    for output in outputs:
        assert node in output or "sandbox-user" in output
        assert secret not in output
        assert credential not in output
