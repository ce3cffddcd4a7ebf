"""A view that is left open goes on telling the truth, also where no watch tells it anything."""

import dataclasses
import threading
from datetime import timedelta
from unittest.mock import Mock

import pytest

import opskit
from opskit import widgets
from opskit.cluster.base import Change
from opskit.errors import Forbidden
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import EVENTS, NODES, PODS
from opskit.remediation import abort, resume
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.support.text import utcnow
from opskit.widgets.kit.section import Host, Section
from opskit.widgets.pages.verdicts import touches
from tests.support.bed import LOCKS
from tests.support.faults import intercept
from tests.support.objects import event

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
RACK = {"topology.kubernetes.io/rack": "r"}
TRAIN = {"job-name": "train"}


def ago(seconds):
    return utcnow() - timedelta(seconds=seconds)


def fail(bed, host, log=""):
    status = m.exited(1, "", ago(3000), ago(20))
    return bed.pod(host, 8, labels=TRAIN, status=status, annotations={m.LOG: log})


def rebooted(bed, host):
    bed.admin.create(event("Node", host, "Rebooted", f"Node {host} has been rebooted", utcnow()))


@pytest.fixture
def soon(monkeypatch):
    monkeypatch.setattr("opskit.widgets.pages.verdicts._SECONDS", 1)


def test_a_change_of_no_concern_does_not_undo_a_reload():
    class Slow(Section):
        def concerns(self, change):
            self.reload()  # As another thread may, while this one thinks.
            return False

    section = Slow(Host(print, print, print))
    list(section.refresh())
    section.hear(Change(EVENTS))
    assert len(list(section.refresh())) == 1


def test_after_a_relist_any_verdict_may_have_changed():
    assert all(touches(Change(kind), (), ()) for kind in (NODES, PODS, EVENTS))


def test_a_nodes_page_sees_a_job_fail_there_and_then_the_reboot(bed, show):
    host = bed.node()
    screen = show(widgets.NodeDetail(bed.connect(), host))
    screen.says("No findings.", "No pod is bound to it")
    screen.says(fail(bed, host, ECC), "Blamed for", "Suggested: Reset GPUs")
    screen.press("Reset GPUs")
    screen.path(f"Confirm: Reset GPUs on {host}")
    rebooted(bed, host)
    screen.says("the verdict's advice has changed")
    assert "Suggested" not in screen.text


def test_a_nodes_page_sees_a_pod_arrive_though_it_hears_nothing(bed, show, monkeypatch):
    monkeypatch.setattr("opskit.widgets.panel.Panel._hear", lambda *_: None)
    host = bed.node()
    screen = show(widgets.NodeDetail(bed.connect(), host))
    screen.says("No pod is bound to it")
    screen.says(bed.pod(host, 8))


def test_a_node_is_not_green_before_its_failed_jobs_are_judged(bed, show):
    first, second, cluster = bed.node(), bed.node(), bed.connect()
    fail(bed, second, ECC)
    screen = show(widgets.NodeDetail(cluster, first))
    logs, answer = cluster.logs, threading.Event()
    cluster.logs = lambda requests: answer.wait() and logs(requests)
    try:
        screen.view.show(second)
        screen.says(f"{bed.namespace}/train", "What its jobs logged is not known")
        assert "No findings" not in screen.text
    finally:
        answer.set()
    screen.says("Blamed for")


@pytest.mark.parametrize("view", ["NodeDetail", "FleetHealth", "JobTriage"])
def test_the_janitors_lock_shows_while_it_lasts(bed, show, view):
    host = bed.node()
    fail(bed, host)
    screen = show(getattr(widgets, view)(bed.connect(bed.user("reader"))))
    if view == "JobTriage":
        screen.enter("find", f"{bed.namespace}/train")
    screen.says(host)
    meta = {"name": host, "namespace": LOCKS}
    bed.admin.create({"kind": "Lease", "metadata": meta, "spec": {"holderIdentity": "janitor"}})
    screen.says("Locked by janitor since")
    assert "No findings" not in screen.text
    bed.admin.delete("Lease", f"{LOCKS}/{host}")
    screen.lacks("Locked by")


def test_logs_that_could_not_be_read_are_tried_again(bed, show, soon):
    host, cluster = bed.node(), bed.connect()
    fail(bed, host, ECC)
    logs, gap = cluster.logs, Gap("logs", Cause.UNREACHABLE, "The kubelet timed out.")
    cluster.logs = lambda asked: (dataclasses.replace(e, text=b"", gap=gap) for e in logs(asked))
    screen = show(widgets.JobTriage(cluster, f"{bed.namespace}/train"))
    screen.says("Verdict: inconclusive", "judged at")
    cluster.logs = logs
    screen.says("Verdict: node")
    assert "judged at" not in screen.text


def test_a_running_job_is_judged_again_by_the_clock(bed, show, soon):
    bed.pod(bed.node(), 8, labels=TRAIN)
    screen = show(widgets.JobTriage(bed.connect(), f"{bed.namespace}/train"))
    times = set()
    until(lambda: times.add(screen.text.partition("judged at ")[2][:8]) or len(times) > 3)
    assert "" not in times


def test_a_plan_and_its_selection_go_when_the_verdict_clears_their_node(bed, show, tmp_path):
    first, second = bed.node(), bed.node()
    logs = [tmp_path / f"{fail(bed, host).partition('/')[2]}.log" for host in (first, second)]
    for log in logs:
        log.write_text(ECC)
    screen = show(widgets.JobTriage(bed.connect(), f"{bed.namespace}/train", attach=logs[0]))
    screen.press(f"Reset GPUs on {first}…")
    screen.path(f"Confirm: Reset GPUs on {first}")
    screen.press("Detach all")
    screen.says("Verdict: inconclusive")
    assert ("Confirm" in screen.text, len(screen.view.selected)) == (False, 0)
    screen.enter("attach", str(logs[1]))
    screen.says(f"Act on {second}")


@pytest.mark.parametrize("moves_on", [True, False])
def test_a_start_that_fails_is_told_once_wherever_the_user_has_gone(bed, show, moves_on):
    first, second, cluster = bed.node(), bed.node(), bed.connect()
    screen, answer = show(widgets.NodeDetail(cluster, first)), threading.Event()

    def refuse(method, path, send):
        if method == "POST" and "configmaps" in path and answer.wait():
            raise Forbidden("No writing today.")
        return send()

    screen.press("Cordon")
    screen.path(f"Confirm: Cordon {first}")
    intercept(cluster, refuse)
    screen.confirm(f"Cordon {first}", first)
    screen.view.show(second if moves_on else first)
    answer.set()
    screen.says("No writing today")
    assert screen.settle().text.count("No writing today") == 1
    assert (f"Cordon {first} did not start" in screen.text) == moves_on
    screen.press("Dismiss" if moves_on else "Discard")
    assert "No writing today" not in screen.text


def test_a_question_to_resume_goes_once_the_rollout_has_moved(bed, show):
    nodes, cluster = [bed.node(RACK) for _ in range(4)], bed.connect(guards={"rack_budget": 1})
    plan = opskit.plan_rollout(cluster, "cordon", nodes, reason="x")
    plan.start().wait()
    screen = show(widgets.console(cluster))
    screen.press("Actions")
    screen.pick("Journal", "4 nodes")
    screen.press("Resume…")
    screen.path("Confirm: resume")
    screen.press("Rules")
    resume(bed.connect(guards={"rack_budget": 3}), plan.id).wait()
    screen.press("Actions")
    screen.says("Since you asked, an action has begun or ended here")
    assert not screen.is_enabled("Confirm: resume")


def test_a_reboot_that_was_called_off_too_late_is_not_asked_for_again(bed, show):
    host, cluster = bed.node(), bed.connect()
    fail(bed, host)
    bed.admin.set_conditions(host, m.xid(host, 79, "Fell off the bus.", "RESTART_BM", ago(25)))
    job = show(widgets.JobTriage(cluster, f"{bed.namespace}/train"))
    job.says(f"Next: Reboot {host}")
    with bed.without("Cloud"):
        running = opskit.plan(cluster, "reboot", host, reason="x").start()
        until(lambda: bed.signals(host))
        abort(cluster, running.record.id)
        job.says("was called off after its signal, and may be under way")
        assert not job.controls(f"Reboot {host}…")
        (found,) = opskit.scan(cluster).itertuples()
        assert (found.action, found.message.endswith("a reboot may be under way")) == ("", True)
        assert list(opskit.scan(bed.connect(reboot=0.001))["action"]) != [""]
        show(widgets.NodeDetail(cluster, host)).says(f"Last action: Reboot {host}, cancelled")
    job.says(f"{host} is still cordoned")
    job.press(f"Uncordon {host}…")
    job.says("It has booted since")


def test_the_page_of_a_node_that_has_gone_says_how(bed, show):
    host, cluster = bed.node(), bed.connect()
    opskit.plan(cluster, "terminate", host, reason="x").run()
    screen = show(widgets.NodeDetail(cluster, host))
    screen.says(f"There is no node {host} now", f"Last action: Terminate {host}, succeeded")


def test_the_fleet_counts_a_node_that_only_a_log_blames(bed, show):
    host, _ = bed.node(), bed.node()
    fail(bed, host, ECC)
    screen = show(widgets.FleetHealth(bed.connect()))
    assert "1 failed" in screen.text  # At once, and so also in a saved copy.
    screen.pick("Nodes", host)
    screen.says(f"gpu-reset Blamed for {bed.namespace}/train", "Suggested: Reset GPUs")
    rebooted(bed, host)
    screen.says("2 healthy")


def test_the_fleet_judges_slow_jobs_in_turns_and_each_only_once(demo, show, monkeypatch):
    judged = Mock(wraps=opskit.investigate)
    monkeypatch.setattr("opskit.widgets.pages.blame.investigate", judged)
    monkeypatch.setattr("opskit.widgets.pages.blame._PATIENCE_SECONDS", 0)
    monkeypatch.setattr("opskit.widgets.panel.Panel._follow", lambda _: None)
    screen = show(widgets.FleetHealth(demo))
    assert (judged.call_count, "logged is not known" in screen.text) == (1, True)
    until(lambda: "logged is not known" not in screen.settle().text)
    assert "Blamed for research/whisper-v4" in screen.text
    assert judged.call_count == len({(*c.args, *c.kwargs.values()) for c in judged.mock_calls})


def test_a_node_names_its_twin(demo, show):
    screen = show(widgets.NodeDetail(demo, "gpu-063"))
    screen.says("This machine is also registered as gpu-062")
    assert "No findings" not in screen.text


def test_what_a_search_selected_is_said_only_while_it_is_so(demo, show):
    screen = show(widgets.JobTriage(demo))
    screen.enter("find", "gpu-005")
    screen.says("match, selected")
    screen.view.select("node", ["gpu-017"])
    assert "match, selected" not in screen.text
