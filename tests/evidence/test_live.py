"""Against the real API server and Job controller: logs, deleted pods and refusals."""

import json
import subprocess
import sys

import pytest

import opskit
from opskit.cluster import history, live_logs
from opskit.errors import Forbidden
from opskit.model.kinds import NODES, PODS
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import key_of
from opskit.sandbox.process import until
from opskit.support.text import utcnow
from tests.support.incidents import ECC, INDEX, answer, closed_by
from tests.support.objects import at, rows


def failed_pod(bed, index, log, status=None, host="", **annotations):
    host = host or bed.node()
    labels = {"job-name": "train", INDEX: str(index)}
    status = status or m.exited(1, "", at(-7200), at(index))
    bed.pod(
        host,
        8,
        name=f"train-{index}",
        labels=labels,
        status=status,
        annotations={m.LOG: log, **annotations},
    )
    return host


def real_job(bed, size, **spec):
    """The real controller makes its pods, and the real scheduler places one on each node."""
    pool = {"pool": bed.namespace}
    for _ in range(size):
        bed.node(pool)
    template = {"spec": m.pod_spec(8, restartPolicy="Never", nodeSelector=pool)}
    spec |= {
        "completions": size,
        "parallelism": size,
        "completionMode": "Indexed",
        "backoffLimit": 0,
    }
    key = f"{bed.namespace}/train"
    bed.admin.create(
        {"kind": "Job", "metadata": m.metadata(key), "spec": spec | {"template": template}}
    )
    until(lambda: [p["status"]["phase"] for p in pods_of(bed)] == ["Running"] * size, "its pods")
    return sorted(pods_of(bed), key=lambda pod: pod["metadata"]["labels"][INDEX])


def pods_of(bed):
    return bed.admin.items("Pod", bed.namespace)


def expire(bed, *reasons):
    for event in bed.admin.items("Event", bed.namespace):
        if not reasons or event["reason"] in reasons:
            bed.admin.delete("Event", key_of(event))


def break_a_gpu_under(bed, pods):
    """The last pod's GPU is lost, the first pod notices, and the controller deletes the rest."""
    bad, now = pods[-1]["spec"]["nodeName"], utcnow()
    bed.admin.set_conditions(bad, m.xid(bad, 79, "gone", "RESTART_BM", now))
    started = pods[0]["status"]["startTime"]
    bed.admin.set_status("Pod", key_of(pods[0]), m.exited(1, finished=now) | {"startTime": started})
    until(lambda: len(pods_of(bed)) == 1, "the Job controller to delete the others")
    return bad


def test_a_new_process_names_the_node_after_the_controller_has_cleaned_up(bed):
    bad = break_a_gpu_under(bed, real_job(bed, 8))
    until(
        lambda: (
            sum(e["reason"] == "Scheduled" for e in bed.admin.items("Event", bed.namespace)) == 8
        )
    )
    expire(bed, "Scheduled")
    command = [sys.executable, "-m", "opskit", "why", f"{bed.namespace}/train", "-o", "json"]
    command += ["--kubeconfig", bed.sandbox.kubeconfig]
    first = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0]
    assert (first["verdict"], first["node"], first["blamed"]) == ("node", bad, True)
    placed = opskit.placement(bed.connect(watch=19), bed.namespace, "train")
    assert list(placed["source"]) == ["pod"] + ["kubelet event"] * 7


def test_a_connection_remembers_pods_when_no_event_does(bed, tmp_path):
    cluster, pods = bed.connect(), real_job(bed, 3)
    until(lambda: len(opskit.live_nodes(cluster, bed.namespace, "train")) == 3)
    bad = break_a_gpu_under(bed, pods)
    until(
        lambda: (
            list(opskit.placement(cluster, bed.namespace, "train")["source"])
            == ["pod", "watch", "watch"]
        )
    )
    until(lambda: (expire(bed), not bed.admin.items("Event", bed.namespace))[1])
    until(
        lambda: answer(opskit.investigate(cluster, bed.namespace, "train")) == ("node", bad, [bad])
    )
    opskit.snapshot(cluster, tmp_path / "s.gz")
    assert answer(opskit.investigate(opskit.load(tmp_path / "s.gz"), bed.namespace, "train"))[
        2
    ] == [bad]
    stranger = opskit.investigate(bed.connect(watch=18), bed.namespace, "train")
    assert (stranger.verdict, answer(stranger)[2]) == ("inconclusive", [])
    assert "A possibility" in stranger.suspects.set_index("node").loc[bad, "evidence"]


@pytest.mark.parametrize(
    ("change", "verdict", "state"),
    [
        ({"activeDeadlineSeconds": 1}, "workload", "Failed"),
        ({"suspend": True}, "disruption", "Suspended"),
    ],
)
def test_a_job_whose_controller_deleted_every_pod(bed, change, verdict, state):
    hosts = sorted(pod["spec"]["nodeName"] for pod in real_job(bed, 2))
    bed.admin.patch("Job", f"{bed.namespace}/train", {"spec": change})
    until(lambda: not pods_of(bed), "its pods to go")
    cluster = bed.connect(watch=17)
    until(lambda: rows(opskit.jobs(cluster, bed.namespace), "job", "state") == [("train", state)])
    assert opskit.investigate(cluster, bed.namespace, "train").verdict == verdict
    assert opskit.placed_nodes(cluster, bed.namespace, "train") == hosts


def test_memory_of_deleted_pods_is_bounded_and_by_uid(bed, monkeypatch):
    monkeypatch.setitem(history.MOST_KEPT, PODS, 3)
    cluster, host, uids = bed.connect(watch=16), bed.node(), []
    cluster.pods(bed.namespace)
    for _ in range(5):
        key = bed.pod(host, name="same")
        uids.append(bed.admin.get("Pod", key)["metadata"]["uid"])
        bed.admin.delete("Pod", key)
    until(lambda: [pod.uid for pod in cluster.past(PODS).all()] == uids[-3:])


def test_a_node_that_someone_else_repaired_keeps_its_story(bed):
    host, cluster = failed_pod(bed, 0, ""), bed.connect(watch=15)
    bed.admin.set_conditions(host, m.xid(host, 79, "gone", "RESTART_BM", at(-5)))
    until(lambda: opskit.investigate(cluster, bed.namespace, "train").verdict == "node")
    boot = cluster.node(host).boot_id
    bed.sandbox._cloud.send("reboot", cluster.fetch(NODES, host))
    until(lambda: cluster.node(host).boot_id != boot, "the reboot")
    found = opskit.investigate(cluster, bed.namespace, "train")
    assert (answer(found), found.suspects["action"][0]) == (("node", host, [host]), "")
    assert "has been rebooted or repaired since" in found.next_step


def test_the_log_of_the_run_that_died_is_read_after_a_restart(bed):
    status = m.running(at(-7200))
    died = m.exited(1, "", at(-7200), utcnow())["containerStatuses"][0]["state"]
    status["containerStatuses"][0] |= {"lastState": died, "restartCount": 1}
    host = failed_pod(bed, 0, "starting again", status, **{m.PREVIOUS_LOG: ECC})
    assert answer(opskit.investigate(bed.connect(), bed.namespace, "train")) == (
        "node",
        host,
        [host],
    )


@pytest.mark.parametrize("fault", ["hang", "refuse"])
def test_a_kubelet_that_hangs_or_refuses_is_a_gap_and_is_asked_once(bed, fault):
    failed_pod(bed, 0, closed_by(1), **{m.LOG_FAULT: fault})
    host, cluster = failed_pod(bed, 1, ECC), bed.connect()
    found = opskit.investigate(cluster, bed.namespace, "train")
    assert answer(found) == ("node", host, [host])
    assert [(gap.cause, "train-0" in gap.detail) for gap in found.gaps] == [("unreachable", True)]
    cluster.api.log_tail = None  # The answer and the refusal are both remembered.
    assert opskit.investigate(cluster, bed.namespace, "train").gaps == found.gaps


def test_once_a_kubelet_hangs_no_more_logs_are_asked_for(bed, monkeypatch):
    monkeypatch.setattr(live_logs, "PATIENCE", 0.2)
    monkeypatch.setattr(live_logs, "_AT_ONCE", 1)
    for index in range(3):
        failed_pod(bed, index, "", **{m.LOG_FAULT: "hang"})
    assert "The logs of 2 pods were past the limit" in repr(
        opskit.investigate(bed.connect(), bed.namespace, "train")
    )


def test_a_log_that_is_too_long_keeps_its_end(bed, monkeypatch):
    monkeypatch.setattr(live_logs, "MOST_LOG_BYTES", 5000)
    failed_pod(bed, 0, "filler\n" * 400 + ECC)
    assert opskit.investigate(bed.connect(), bed.namespace, "train").verdict == "node"


def test_a_snapshot_with_logs_gives_the_demos_verdicts(cluster, tmp_path):
    assert opskit.snapshot(cluster, tmp_path / "s.gz", logs=True) == {}
    saved = opskit.load(tmp_path / "s.gz")
    for job in opskit.jobs(cluster, "research")["job"]:
        ours, theirs = (opskit.investigate(each, "research", job) for each in (cluster, saved))
        assert (ours.summary, ours.next_step) == (theirs.summary, theirs.next_step)


@pytest.mark.parametrize(
    ("path", "source"),
    [("/configmaps", "journals"), ("/events", "events"), ("/log", "logs"), ("/jobs", "jobs")],
)
def test_what_is_forbidden_is_a_gap(bed, path, source):
    failed_pod(bed, 0, ECC)
    cluster = bed.connect(request=29 - len(path))  # Other settings, so a cache of its own.
    transport = cluster.api.transport
    real = transport.request

    def refuse(method, asked, *rest, **options):
        if asked.endswith(path):
            raise Forbidden("No.", 403)
        return real(method, asked, *rest, **options)

    transport.request = refuse
    found = opskit.investigate(cluster, bed.namespace, "train")
    assert {gap[:2] for gap in found.gaps} == {(source, "forbidden")}
    assert [note for note in found.notes if note.endswith("No.")]


def test_the_reader_role_leaves_no_gap(bed):
    failed_pod(bed, 0, ECC)
    cluster = bed.connect(bed.user("reader"))
    assert opskit.investigate(cluster, bed.namespace, "train").gaps == ()
    assert opskit.jobs(cluster).attrs["gaps"] == ()
