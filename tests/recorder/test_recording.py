"""The recorder as a process, against the real Job controller."""

import contextlib
import gzip
import json
import secrets
import signal
import subprocess
from functools import partial

import pytest
import yaml

import opskit
from opskit.errors import Conflict
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import Admin
from opskit.sandbox.process import until
from tests.support.bed import ROOT
from tests.support.incidents import ECC, INDEX, OWN, answer
from tests.support.objects import rows
from tests.support.recorder import RealJob, recording

pytestmark = pytest.mark.e2e


@pytest.fixture
def recorder(bed, tmp_path):
    with recording(bed, tmp_path / "cases") as made:
        yield made
    # The Job controller writes events late, and the server takes none for a namespace that goes.
    bed.admin.transport.request("DELETE", f"/api/v1/namespaces/{bed.namespace}")


def expire_events(bed):
    """The Job controller writes its events late, so wait for one that is newer than the rest."""
    last = RealJob(bed, f"last-{secrets.token_hex(4)}", [""], suspend=True)
    events = partial(bed.admin.items, "Event", bed.namespace)
    until(lambda: any(each["involvedObject"]["name"] == last.name for each in events()))
    bed.admin._call("DELETE", bed.admin._path("Job", last.key), {"propagationPolicy": "Background"})
    bed.admin.transport.request("DELETE", bed.admin._path("Event", f"{bed.namespace}/"))


@pytest.mark.parametrize("race", ["head start", pytest.param("unaided", marks=pytest.mark.soak)])
def test_fifty_jobs_fail_while_it_is_killed_twice(bed, recorder, race):
    nodes = [bed.node() for _ in range(4)]
    jobs = [
        RealJob(bed, f"job{number}", [nodes[number % 4], nodes[number % 4 - 1]])
        for number in range(50)
    ]
    for job in jobs:
        job.run()
    expected = {}

    def fail(numbers, *, is_up):
        for number in numbers:
            jobs[number].crash(1, OWN if number % 2 else ECC)
            right = ("workload", []) if number % 2 else ("node", jobs[number].nodes[1:])
            expected[jobs[number].name] = right if is_up else None

    for first in (0, 20, 40):
        recorder.start()
        with recorder.head_start() if race == "head start" else contextlib.nullcontext():
            fail(range(first, first + 10), is_up=True)
            until(lambda: all(recorder.files(job.name) for job in jobs[: first + 10]))  # noqa: B023
        if first < 40:
            fail(range(first + 10, first + 15), is_up=False)  # It is killed in the midst of these.
            recorder.kill()
            fail(range(first + 15, first + 20), is_up=False)
            until(lambda: all(job.is_cleaned_up() for job in jobs[: first + 20]))  # noqa: B023
    until(lambda: all(job.is_cleaned_up() for job in jobs))
    recorder.process.terminate()
    assert recorder.process.wait() == 0
    assert [path.name for path in recorder.folder.glob(".*")] == []
    for job in jobs:
        (path,) = recorder.files(job.name)
        found = opskit.investigate(opskit.load(path), bed.namespace, job.name)
        assert set(found.placement["node"]) == set(job.nodes), found
        assert expected[job.name] in (None, answer(found)[::2]), found
        assert found.verdict != "not-failed"


def test_a_job_that_has_left_nothing_is_known_from_the_folder_unasked(bed, recorder):
    nodes = [bed.node(), bed.node()]
    job, bystander = (
        RealJob(bed, "train", nodes, ttlSecondsAfterFinished=0).run(),
        RealJob(bed, "fine", nodes).run(),
    )
    before = bed.sandbox.writes()
    recorder.start()
    with recorder.head_start():
        job.crash(1, f"password=hunter2 in-the-log\n{ECC}")
        recorder.why("train", "node")
    until(lambda: bed.admin.get("Job", job.key) is None and job.is_cleaned_up())
    until(lambda: "BackoffLimitExceeded" in repr(recorder.why("train", "node")))
    assert recorder.why("train", "node").gaps == ()
    bed.admin._call(
        "DELETE", bed.admin._path("Job", bystander.key), {"propagationPolicy": "Background"}
    )
    until(bystander.is_cleaned_up)
    recorder.process.terminate()
    recorder.process.wait()
    assert bed.sandbox.writes() == before
    assert recorder.files("fine") == []
    text = gzip.decompress(recorder.files("train")[0].read_bytes())
    assert b"in-the-log" in text
    assert not any(secret in text for secret in (b"hunter2", b"in-the-env", b"fine-0"))

    expire_events(bed)
    with pytest.raises(opskit.errors.NotFound):
        opskit.investigate(bed.connect(), bed.namespace, "train")
    cluster = bed.connect(context={"cases": str(recorder.folder)})
    found = opskit.investigate(cluster, bed.namespace, job.pods[0].partition("/")[2])
    assert (answer(found), found.next_action) == (("node", nodes[1], nodes[1:]), "gpu-reset")
    assert set(found.placement["source"]) == {"recorder"}
    assert ECC in found.logs()[job.pods[1].partition("/")[2]]
    assert recorder.files("train")[0].name in repr(found)
    assert rows(opskit.jobs(cluster, bed.namespace), "job", "state", "nodes") == [
        ("train", "Failed", 2)
    ]
    assert rows(opskit.repeat_offenders(cluster)[:1], "node", "failed") == [(nodes[1], 1)]

    opskit.plan(cluster, "reboot", nodes[1], reason="x").run()
    until(lambda: opskit.investigate(cluster, bed.namespace, "train").next_action == "")


def test_a_late_monitor_and_its_clearing_are_both_kept(bed, recorder):
    node = bed.node()
    job = RealJob(bed, "train", [node]).run()
    recorder.start()
    job.crash(0, "Aborted")
    recorder.why("train", "inconclusive")
    bed.admin.set_conditions(node, m.xid(node, 79, "lost", "RESTART_BM"))
    recorder.why("train", "node")
    recorder.kill()
    (path,) = recorder.files("train")
    written = path.stat().st_mtime_ns
    bed.admin.set_conditions(node, m.check("SysLogsXIDError"))
    recorder.start()
    until(lambda: path.stat().st_mtime_ns > written, "the file to be written again")
    assert answer(recorder.why("train", "node"))[2] == [node]


def text_of(recorder, job):
    (path,) = recorder.files(job)
    return gzip.decompress(path.read_bytes()).decode()


def test_a_second_crash_does_not_erase_the_first(bed, recorder):
    job = RealJob(bed, "train", [bed.node()], backoffLimit=6).run()
    recorder.start()
    job.crash(0, ECC)
    recorder.why("train", "node")
    job.crash(0, "FileNotFoundError: [Errno 2] No such file or directory: 'ckpt'", restarts=2)
    until(lambda: "FileNotFoundError" in text_of(recorder, "train"))
    assert recorder.why("train", "node")


def test_a_restart_keeps_a_file_that_has_many_namesakes(bed, recorder):
    node = bed.node()
    job, *others = (RealJob(bed, "train" + "-lr" * n, [node]).run() for n in range(7))
    recorder.start()
    with recorder.head_start():
        job.crash(0, ECC)
        recorder.why("train", "node")
    until(job.is_cleaned_up)
    for other in others:
        other.crash(0, OWN)
    until(lambda: all(recorder.files(other.name) for other in others))
    recorder.kill()
    before = recorder.files("train")[0].stat().st_mtime_ns
    recorder.start()
    until(lambda: recorder.files("train")[0].stat().st_mtime_ns != before, "a rewrite")
    assert "uncorrectable" in text_of(recorder, "train")


@pytest.mark.parametrize("saw_them_go", [False, True])
def test_each_restart_of_a_jobset_has_its_file(bed, recorder, saw_them_go):
    nodes = [bed.node(), bed.node()]
    recorder.start()
    cluster = bed.connect(context={"cases": str(recorder.folder)})
    if saw_them_go:
        cluster.pods(bed.namespace)
    for attempt, error in enumerate((ECC, OWN)):
        labels = {"jobset.sigs.k8s.io/jobset-name": "train", INDEX: "0"}
        labels["jobset.sigs.k8s.io/restart-attempt"] = str(attempt)
        pod = bed.pod(nodes[attempt], 8, labels=labels, annotations={m.LOG: error})
        bed.admin.set_status("Pod", pod, m.exited(1))
        until(lambda: len(recorder.files("train")) == attempt + 1)  # noqa: B023
        bed.admin.delete("Pod", pod)
    until(lambda: not cluster.pods(bed.namespace))
    assert rows(opskit.jobs(cluster, bed.namespace), "attempt", "state") == [
        (1, "Failed"),
        (2, "Failed"),
    ]
    verdicts = [
        opskit.investigate(cluster, bed.namespace, "train", attempt=n).verdict for n in (1, 2)
    ]
    assert verdicts == ["node", "workload"]


def test_it_catches_up_after_a_relist(bed, recorder):
    job = RealJob(bed, "train", [bed.node()]).run()
    recorder.start()
    assert recorder.get("/readyz") == (200, "ok\n")
    # Losing its rights ends every watch for good, and so forces a list when they come back.
    (binding,) = sorted(
        (
            b
            for b in bed.admin.items("ClusterRoleBinding")
            if b["roleRef"]["name"] == "opskit-recorder"
        ),
        key=lambda each: int(each["metadata"]["resourceVersion"]),
    )[-1:]
    name = binding["metadata"]["name"]
    bed.admin.patch("ClusterRoleBinding", name, {"subjects": []})
    until(lambda: recorder.get("/readyz")[0] == 503)
    assert (recorder.get("/healthz")[0], recorder.metric("ready")) == (200, 0)
    job.crash(0, ECC)
    until(job.is_cleaned_up)
    bed.admin.patch("ClusterRoleBinding", name, {"subjects": binding["subjects"]})
    until(lambda: recorder.files("train"))
    until(lambda: recorder.get("/readyz")[0] == 200)
    written = 'cases_total{outcome="written"}'  # A file is counted once it is there.
    until(lambda: recorder.metric(written) == recorder.metric("files") >= 1)


def test_with_prometheus_a_case_keeps_its_series(past, tmp_path):
    node = past.bed.node()
    failed = m.exited(1, "", *(opskit.metrics.series.moment(past.now - age) for age in (3600, 600)))
    past.bed.pod(node, 8, name="train-0", labels={"job-name": "train"}, status=failed)
    past.gpus(
        node, past.pod("train-0", node, created=-3600, gone=1), more={2: past.xid((-660, 79))}
    )
    past.flush()
    with recording(past.bed, tmp_path / "cases", prometheus=past.settings) as recorder:
        assert "XID 79" in recorder.start().why("train", "node").summary


def test_a_rewrite_without_prometheus_keeps_the_series(past, tmp_path):
    node = past.bed.node()
    failed = m.exited(1, "", *(opskit.metrics.series.moment(past.now - age) for age in (3600, 5)))
    past.bed.pod(node, 8, name="train-0", labels={"job-name": "train"}, status=failed)
    pod = past.pod("train-0", node, created=-3600, gone=1)
    past.gpus(node, pod, more={2: past.xid((-130, 79))})
    past.flush()
    with recording(past.bed, tmp_path / "cases", prometheus=past.settings) as recorder:
        recorder.start().why("train", "node")
        past.bed.admin.patch(
            "Node",
            node,
            {"metadata": {"labels": {"seen": "anew"}}, "spec": {"unschedulable": True}},
        )
        until(lambda: "anew" in text_of(recorder, "train"))
        recorder.kill()
        assert "XID 79" in recorder.why("train", "node").summary


def test_what_stops_it_from_starting_is_named(bed, recorder):
    def refusal(*flags, **environment):
        command = recorder.command(*flags)
        done = subprocess.run(command, env=recorder.environment | environment, capture_output=True)
        assert done.returncode == 1
        return done.stderr.decode()

    assert "HOST:PORT" in refusal("--listen", "9810")
    assert "pods" in refusal(KUBECONFIG=str(bed.user()))
    recorder.start()
    assert "Another recorder" in refusal()
    recorder.process.send_signal(signal.SIGINT)
    assert recorder.process.wait() == 0


def test_the_manifest_is_accepted_and_grants_only_reading(bed):
    admin = Admin(bed.admin.transport)
    documents = list(yaml.safe_load_all((ROOT / "deploy/recorder.yaml").read_text()))
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    bed.admin.patch("Namespace", bed.namespace, {"metadata": {"labels": restricted}})
    (deployment,) = (each for each in documents if each["kind"] == "Deployment")
    template = deployment["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": template["spec"]}
    for each in (*documents, pod):
        admin._versions[each["kind"]] = each["apiVersion"]
        if each["kind"] == "Pod" or "namespace" in each["metadata"]:
            each["metadata"]["namespace"] = bed.namespace
        path = admin._path(each["kind"], f"{each['metadata'].get('namespace', '')}/")
        try:
            reply = admin.transport.request(
                "POST", path, {"dryRun": "All", "fieldValidation": "Strict"}, each
            )
        except Conflict:  # Another test has applied the roles.
            continue
        assert json.loads(reply)["kind"] == each["kind"]
    rules = [rule for each in documents for rule in each.get("rules", ())]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert "secrets" not in {resource for rule in rules for resource in rule["resources"]}


@pytest.mark.parametrize("limit", [0, 6])
def test_the_logs_of_its_peers_outlast_their_pods(bed, recorder, limit):
    job = RealJob(bed, "train", [bed.node() for _ in range(3)], backoffLimit=limit).run()
    recorder.start()
    with recorder.head_start():
        job.crash(0, OWN)
        recorder.why("train", "workload")
    bed.admin.transport.request(
        "DELETE", bed.admin._path("Job", job.key) + "?propagationPolicy=Background"
    )
    until(job.is_cleaned_up)
    until(lambda: recorder.why("train", "workload").placement["source"].ne("pod").all())
    assert "Read the logs of 3 of 3 pods" in " ".join(recorder.why("train", "workload").notes)
