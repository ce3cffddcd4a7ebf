import json
from datetime import timedelta

import pandas as pd
import pytest

import opskit
from opskit.cli.jupyter import RECORDING
from opskit.errors import InvalidInput
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.incidents import ECC, Rank, dump, xid
from tests.support.objects import at, event, node, published, recording, rows, unwatched

ONE_TYPE = {"node.kubernetes.io/instance-type": "big"}
LEFT = "Left the cluster"


def cordoned(made, seconds=None, **labels):
    made["spec"]["unschedulable"] = True
    made["metadata"]["labels"] |= labels
    if seconds is not None:
        taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
        made["spec"]["taints"] = [taint | {"timeAdded": m.at(at(seconds))}]
    return made


def test_cordons_actions_and_changes_on_a_real_cluster(bed, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_USER", "hub-1")
    who = "sandbox-user (unverified hub user: hub-1)"
    ours, theirs, repaired, locked = (bed.node() for _ in range(4))
    cluster = bed.connect()
    opskit.plan(cluster, "cordon", ours, reason="INC-1").run()
    opskit.plan(cluster, "reboot", repaired, reason="INC-2").run()
    waiting = opskit.plan(cluster, "reboot", locked, reason="INC-3").submit()
    bed.admin.patch("Node", theirs, {"spec": {"unschedulable": True}})
    until(lambda: bed.get(theirs)["spec"].get("taints"), "the node controller's taint")
    writes = bed.sandbox.writes()
    shift = opskit.handover(bed.connect(bed.user("reader"), writable=False), "1h")
    cordons = shift.cordons.set_index("node")
    assert tuple(cordons.loc[ours, ["owner", "reason"]]) == (who, "INC-1")
    assert cordons.loc[theirs, "owner"].startswith("someone using ")
    assert (cordons["age"] < timedelta(minutes=10)).tolist() == [True, True]
    assert rows(shift.actions, "id", "node", "reason") == [(waiting.id, locked, "INC-3")]
    assert sorted(rows(shift.out_of_service, "node", "out")) == sorted([(ours, 8), (theirs, 8)])
    about = shift.changes.query("subject == @repaired")["what"].tolist()
    assert [what.partition(": succeeded")[0] for what in about] == [
        "Joined the cluster",
        f"reboot by {who} (INC-2)",
    ]
    assert shift.summary.startswith("16 of 32 GPUs out of service. 1 open action")
    assert (shift.gaps, bed.sandbox.writes()) == ((), writes)


def test_a_stalled_action_comes_first_and_asks_for_someone(bed):
    cluster = bed.connect()
    stalled = opskit.plan(cluster, "reboot", bed.node(), reason="x").submit()
    opskit.plan(cluster, "reboot", bed.node(), reason="y").submit()
    key = f"{cluster.lock_namespace}/{stalled.id}"
    record = json.loads(bed.admin.get("ConfigMap", key)["data"]["record.json"])
    record |= {"runner": "a dead kernel", "heartbeat": m.at(at(0))}
    bed.admin.patch("ConfigMap", key, {"data": {"record.json": json.dumps(record)}})
    shift = opskit.handover(cluster)
    assert rows(shift.actions, "id", "state")[0] == (stalled.id, "stalled")
    assert "2 open actions (1 stalled)" in shift.summary
    assert f"Someone has to decide on {stalled.id}." in repr(shift)


def test_each_cordon_has_its_owner_and_its_age_or_says_that_it_is_unknown():
    quarantine = {
        "k8saas.nvidia.com/cordon-by": "NVSentinel",
        "k8saas.nvidia.com/cordon-reason": "GpuXidError",
        "k8saas.nvidia.com/cordon-timestamp": f"{at(-7200):%Y-%m-%dT%H-%M-%SZ}",
    }
    nodes = cordoned(node("a"), **quarantine), cordoned(node("b"), -3 * 86400), cordoned(node("c"))
    shift = opskit.handover(recording(*nodes, node("d", xid(79, 0))))
    assert rows(shift.cordons, "node", "owner", "reason") == [
        ("c", "someone using another tool", ""),
        ("b", "someone using another tool", ""),
        ("a", "NVSentinel", "GpuXidError"),
    ]
    assert shift.cordons["age"][1:].tolist() == [timedelta(days=3), timedelta(hours=2)]
    assert "3 nodes cordoned, the longest for 3 days" in shift.summary
    assert "not known" in repr(shift)


def test_gpus_are_counted_as_the_machine_should_have_them():
    down = m.condition("Ready", "Unknown", "NodeStatusUnknown", "", at(-60))
    seven = {m.GPU: "7"}
    taint = {"key": "gpu.amd.com/unhealthy", "effect": "NoSchedule"}
    cluster = recording(
        *(node(f"fine-{number}", labels=ONE_TYPE) for number in range(3)),
        node("down", down),
        node("short", labels=ONE_TYPE, capacity=seven, allocatable=seven),
        cordoned(node("sliced", labels={"nvidia.com/gpu.replicas": "4"})),
        node("faulty", xid(119, 0)),
        unwatched("dra", capacity={"cpu": "8"}),
        published("dra", taint=taint),
        cordoned(unwatched("no-gpus", capacity={"cpu": "8"})),
    )
    shift = opskit.handover(cluster)
    assert rows(shift.out_of_service, "node", "gpus", "out", "takes_work") == [
        ("down", 8, 8, False),
        ("dra", 2, 1, True),
        ("faulty", 8, 0, True),
        ("short", 8, 1, True),
        ("sliced", 2, 2, False),
    ]
    assert shift.summary.startswith("12 of 52 GPUs out of service.")


def test_only_the_changes_are_limited_by_the_time():
    later = event("Node", "n1", "Rebooted", "Node n1 has been rebooted", at(7200))
    cluster = dump([Rank(ECC), Rank("bye", ended=5)], node("old", xid(79, -9 * 3600)), later)
    kinds = {
        since: set(opskit.handover(cluster, since).changes["kind"]) for since in ("1h", "3h", "12h")
    }
    assert kinds == {"1h": {"node"}, "3h": {"node", "job"}, "12h": {"node", "job", "fault"}}
    faults = dict(rows(opskit.handover(cluster, "1h").out_of_service, "node", "faults"))
    assert (faults["n0"], faults["old"][:6]) == ("Blamed for ml/train", "XID 79")


def test_what_cannot_be_read_is_not_called_none():
    shift = opskit.handover(recording(unwatched("n")))
    assert "Actions are not known. 0 nodes cordoned. Jobs are not known." in shift.summary
    assert {"actions", "jobs", "GPU monitors"} <= {gap.source for gap in shift.gaps}
    assert "GPU health is not monitored on 1 node." in shift.summary
    assert "They could not be read." in repr(shift)


def test_a_pool_that_grows_is_one_line_of_the_page(tmp_path):
    nodes = [node(f"n{number}") for number in range(50)]
    for each in nodes:
        each["metadata"]["creationTimestamp"] = m.at(at(0))
    shift = opskit.handover(recording(*nodes, node("<b>", xid(79, 0))))
    page = shift.report(tmp_path / "h.html").read_text()
    assert (len(shift.changes), page.count("Joined the"), "50 nodes" in page) == (51, 1, True)
    assert "<b>" not in page + shift._repr_html_()


def test_a_bad_time_says_what_to_give():
    with pytest.raises(InvalidInput, match="is not a time"):
        opskit.handover(recording(node("n")), "last night")


def test_a_job_that_hangs_or_lags_now_is_handed_over():
    shift = opskit.handover(opskit.load(RECORDING))
    assert sorted(rows(shift.ailing_jobs, "job", "verdict")) == [
        ("research/speech-large", "hung"),
        ("research/video-gen", "slow"),
    ]
    assert "It stalled on gpu-030" in repr(shift)
    assert "not known without Prometheus" in repr(opskit.handover(dump([Rank(exit=None)])))


def test_a_node_that_left_is_dated_by_its_controllers_event_or_said_to_be_undated(bed):
    def departures(cluster, since="1h"):
        own = opskit.handover(cluster, since).changes.query(f"subject == '{host}'")
        left = own[own["what"].str.startswith("Left")]
        return [(pd.notna(time), what) for time, what in rows(left, "time", "what")]

    def its_events():
        events = bed.admin.items("Event", "default")
        return {e["reason"]: e["metadata"] for e in events if e["involvedObject"]["name"] == host}

    host = bed.node()
    watching = bed.connect()
    assert departures(watching) == []
    until(lambda: "RegisteredNode" in its_events(), "the node controller to know it")
    bed.admin.delete("Node", host)  # With no finalizer, it never has a deletion time.
    until(lambda: departures(watching) == [(True, LEFT)], "its event")
    assert departures(bed.connect()) == [(True, LEFT)]
    assert departures(watching, watching.now()) == []
    bed.admin.delete("Event", f"default/{its_events()['RemovingNode']['name']}")
    undated = [(False, f"{LEFT}, perhaps before this shift")]
    until(lambda: departures(watching) == undated, "the event to be forgotten")
