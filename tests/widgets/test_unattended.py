"""Policies, detaching, approval and burn-ins on screen."""

import opskit
from opskit import widgets
from opskit.remediation.engine.records import find
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.sandbox.simulated.burn_ins import HABIT

RULES = {"sections": {"approval": {"kinds": ["reboot"]}}}


def test_a_plan_that_waits_outlives_a_jobs_arrival_and_its_board_says_what_it_waits_for(bed, show):
    nodes = [bed.node(), bed.node()]
    screen = show(widgets.ActionPanel(bed.connect(), nodes))
    screen.press("Reboot")
    screen.enter("jobs", "wait for them")
    screen.says("No job is evicted", "jobs='wait'")
    job = bed.pod(nodes[1], 8, labels={"job-name": "train"})
    screen.confirm("Reboot 2 nodes", "2 nodes")
    screen.says("1 waiting for jobs", f"Waiting for {bed.namespace}/train")
    bed.admin.set_status("Pod", job, m.exited(0))
    screen.says("2 of 2 nodes done")


def test_an_option_that_is_mistyped_is_named_and_confirms_nothing(bed, show):
    screen = show(widgets.ActionPanel(bed.connect(), [bed.node(), bed.node()]))
    screen.press("Reboot")
    screen.confirm("Reboot 2 nodes", "2 nodes", window="22:00-06:00")
    screen.says("has no time zone")
    assert not screen.is_enabled("Confirm: Reboot 2 nodes")
    screen.enter("window", "22:00-06:00 UTC")
    screen.enter("max_failures", "2")
    screen.says("Nodes begin only in its windows", "It goes on past 2 failures")
    assert opskit.actions(bed.connect()).empty


def test_with_no_runner_the_plan_and_the_card_say_so(bed, show):
    node = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [node]))
    screen.press("Cordon")
    screen.enter("detach", "on")
    screen.says("No runner is alive. Nothing happens unless")
    screen.confirm(f"Cordon {node}", node)
    screen.says("submitted", "No runner is alive, so nothing happens")
    screen.press("Resume…")
    screen.says("in this kernel. No signal is sent twice")
    screen.press("Confirm: resume")
    screen.says("Cordoned.")


def test_the_approver_reads_the_plan_in_the_journal_view(bed, show):
    node, alice = bed.node(), bed.connect(bed.user("reader", "operator"), **RULES)
    bed.pod(node, 8, labels={"job-name": "train"})
    running = opskit.plan(alice, "reboot", node, reason="INC-7").start()
    hers, his = (show(widgets.ActionLog(each)) for each in (alice, bed.connect(**RULES)))
    for screen in (hers, his):
        screen.pick("Journal", "awaiting approval")
        screen.press("Review…")
        screen.says(f"asks to reboot {node}", "stops 1 job", "Approval is advisory here")
    assert not hers.is_enabled("Confirm: approve")
    his.press("Confirm: approve")
    assert running.result().state == "succeeded"
    hers.says("Approved by sandbox-user (advisory)")


def test_a_failed_burn_in_shows_its_log_and_the_rest_is_retried_in_one_step(bed, show):
    nodes, cluster = [bed.node(), bed.node(annotations={HABIT: "fail"})], bed.connect()
    first = opskit.plan_rollout(cluster, "burn-in", nodes, reason="CHG-1").start().wait()
    screen = show(widgets.ActionLog(cluster))
    screen.pick("Journal", "2 nodes")
    screen.press("failed")
    screen.says("The end of its burn-in's log", "GPU 3 gave a wrong result")
    bed.admin.patch("Node", nodes[1], {"metadata": {"annotations": {HABIT: None}}})
    screen.press("Part of a rollout")
    screen.press("Retry the rest…")
    screen.confirm("Burn-in 1 node", "1 node")
    screen.says("Retried.")
    until(lambda: not bed.cordoned(nodes[1]))
    assert find(cluster, first.id).state == "failed"


def test_a_card_marks_the_hubs_user_as_unverified_and_keeps_it_text(bed, show, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_USER", "<b>sre-1</b>")
    node = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [node]))
    screen.act("Cordon", node)
    screen.says("By sandbox-user (unverified hub user: <b>sre-1</b>) at")
