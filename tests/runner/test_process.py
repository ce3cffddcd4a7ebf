"""The runner as it is deployed: its role, its signals, its health and its manifest."""

import contextlib
import copy
import subprocess
import sys

import pytest

import opskit
from opskit.config import load_config
from opskit.errors import Conflict
from opskit.remediation import runners
from opskit.remediation.engine.records import find
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.remediation.test_crashes import CASES, prepare
from tests.support.faults import kill
from tests.support.hook import webhook
from tests.support.runner import ACCOUNT, runner_processes, shipped

pytestmark = pytest.mark.e2e


@pytest.fixture
def start(bed):
    with runner_processes(bed) as starter:
        yield starter


def ended(cluster, id):
    return until(lambda: not (record := find(cluster, id)).open and record, f"{id} to end")


def test_its_role_is_enough_for_every_kind_and_route(bed, start):
    runner, cluster = start(lease=30), bed.connect()
    asked = [(kind, prepare(bed, case), options) for case, (kind, options) in CASES.items()]
    asked.append(("burn-in", bed.node(), {"peer": bed.node()}))
    busy = bed.node()
    bed.pod(busy, 8, labels={"job-name": "train"})
    asked.append(("reboot", busy, {"burn_in": "dcgm"}))
    runner.ready()
    ids = [
        opskit.plan(cluster, kind, node, reason="x", detach=True, **options).run().id
        for kind, node, options in asked
    ]
    journals = [ended(cluster, id) for id in ids]
    assert [each for each in journals if each.state != "succeeded"] == []
    assert {each.takeovers[0].partition(" ")[0] for each in journals} == {ACCOUNT}
    assert "every GPU passed" in journals[-1].details.burn_in.log
    assert [
        e for e in bed.admin.items("Event", "default") if e["reason"] == "OpskitRebootSucceeded"
    ]
    assert runner.metric('claims_total{how="submitted"}') == len(ids)
    until(lambda: {line["id"] for line in runner.lines("ended")} == {*ids})


def test_sigterm_hands_over_with_no_wait_and_no_second_signal(bed, start):
    nodes, cluster = [bed.node(), bed.node()], bed.connect()
    job = bed.pod(nodes[1], 8, labels={"job-name": "train"})
    first = start(lease=3600).ready()  # A claim that waited for its lease would outlast the test.
    id = (
        opskit.plan_rollout(cluster, "reboot", nodes, reason="x", jobs="wait", detach=True).run().id
    )
    until(lambda: bed.cordoned(nodes[1]))
    second = start(lease=3600).ready()
    first.process.terminate()
    assert first.process.wait(90) == 0
    assert [line["message"] for line in first.lines()[-2:]] == ["handed over", "stopped"]
    assert (len(runners(cluster)), bed.cordoned(nodes[1])) == (1, True)
    bed.admin.set_status("Pod", job, m.exited(0))
    assert ended(cluster, id).state == "succeeded"
    assert [bed.signals(node) for node in nodes] == [1, 1]
    assert second.metric('claims_total{how="taken-over"}') == 1
    assert second.get("/healthz") == (200, "ok\n")


def test_people_are_told_once_of_a_kernel_that_has_died(bed, start):
    node, doomed = bed.node(), bed.connect(lease=1)
    with webhook(bed.folder, format="json") as hook:
        both = [start(context={"webhook": hook.settings}, lease=2) for _ in "ab"]
        until(lambda: len(runners(doomed)) == 2)
        running = opskit.plan(doomed, "reboot", node, reason="x", route="manual").start()
        until(lambda: running.record.done("signal"))
        kill(doomed)
        until(lambda: hook.posts and all(each.metric("stalled") == 1 for each in both))
        for each in both:
            each.process.terminate()
        for each in both:
            each.process.wait(90)
    assert [(post["event"], post["id"]) for post in hook.posts] == [("stalled", running.record.id)]
    assert not any(hook.secret in each.log.read_text() for each in both)


def test_it_does_not_start_where_it_may_not_write(bed):
    config = bed.config({"writable": False})
    environment = {"KUBECONFIG": str(bed.sandbox.kubeconfig), "OPSKIT_CONFIG": str(config)}
    command = [sys.executable, "-m", "opskit", "runner"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=90)
    assert (result.returncode, "set `writable = true`" in result.stderr) == (1, True)


def test_the_manifest_is_accepted_and_its_settings_load(bed, tmp_path):
    documents = shipped("runner.yaml")
    by_kind = {each["kind"]: each for each in documents}
    with contextlib.suppress(Conflict):
        bed.admin.create(by_kind["Namespace"])  # It enforces the restricted Pod Security level.
    spec = copy.deepcopy(by_kind["Deployment"]["spec"]["template"]["spec"])
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": m.metadata("opskit-runner/p"),
        "spec": spec,
    }
    for each in (*documents, pod):
        bed.admin._versions[each["kind"]] = each["apiVersion"]
        path = bed.admin._path(each["kind"], f"{each['metadata'].get('namespace', '')}/")
        with contextlib.suppress(Conflict):
            params = {"dryRun": "All", "fieldValidation": "Strict"}
            assert bed.admin.transport.request("POST", path, params, each)
    settings = by_kind["ConfigMap"]["data"]["opskit.toml"]
    (tmp_path / "opskit.toml").write_text(settings.replace("# ", ""))
    context = load_config(tmp_path / "opskit.toml").contexts["in-cluster"]
    assert (context.writable, context.webhook.name) == (True, "prod-gpu")
    rules = [rule for each in documents for rule in each.get("rules", ())]
    assert not {"*", "secrets", "pods/exec"} & {name for r in rules for name in r["resources"]}
