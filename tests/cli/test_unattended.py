"""The commands around rollouts, approval and the runner."""

import json
import re

import opskit
from opskit.cli.one_action import show_all
from opskit.cli.options import Format
from opskit.remediation import Running
from opskit.sandbox.simulated.burn_ins import HABIT


def test_detach_approve_pause_and_retry(run, bed, host, monkeypatch):
    second = "--kubeconfig", bed.user("reader", "operator")
    bed.admin.patch("Node", host, {"metadata": {"annotations": {HABIT: "fail"}}})
    monkeypatch.setenv("OPSKIT_CONFIG", str(bed.config(sections={"approval": {"above_nodes": 0}})))
    flags = ("--jobs", "wait", "--deadline", "1h", "--max-failures", "1", "--burn-in", "dcgm")
    code, out, _ = run("act", "reboot", host, "--reason", "x", *flags, "--detach", "--yes")
    id = re.search(r"opskit-rollout-\w+", out)[0]
    assert (code, "No runner is alive" in out, "It needs a second person" in out) == (0, True, True)
    assert "Someone other than" in run("approve", id, "--yes")[2]
    assert "no terminal to ask" in run("approve", id, *second)[2]
    code, out, _ = run("approve", id, "--yes", *second)
    assert (code, f"asks to reboot {host}" in out, "Cost: No pod is evicted" in out) == (
        0,
        True,
        True,
    )
    heading = run("actions", id)[2]
    assert ("submitted." in heading, "has approved it" in heading) == (True, True)
    assert "No runner is alive, so nothing happens" in heading
    assert f"work waits for one: {id}" in run("doctor")[1]
    assert "No runner is alive" in run("resume", id, "--detach", "--yes")[2]
    code, out, error = run("resume", id, "--yes")
    assert (code, f"`opskit retry {id}`" in error, "Failed: " in out) == (1, True, False)
    _, out, heading = run("actions", id)
    assert ("incomplete" in heading, "Approved by" in heading) == (True, True)
    assert "GPU 3 gave a wrong result" in run("actions", re.search(r"opskit-reboot-\w+", out)[0])[1]
    assert "already ended" in run("pause", id)[2]
    bed.admin.patch("Node", host, {"metadata": {"annotations": {HABIT: None}}})
    monkeypatch.setenv("OPSKIT_CONFIG", str(bed.config()))
    code, out, _ = run("retry", id, "--no-detach", "--yes")
    assert (code, "1 of 1 node done" in out, bed.cordoned(host)) == (0, True, False)


def test_doctor_says_what_unattended_work_lacks(run, bed, host, monkeypatch):
    settings = {"context": {"webhook": {"url_file": "none"}}}
    sections = {"approval": {"kinds": ["reboot"]}, "burn_in": {"ours": {"image": "a"}}}
    config = bed.config(**settings, sections=sections)
    monkeypatch.setenv("OPSKIT_CONFIG", str(config))
    results = {row["check"]: row["result"] for row in json.loads(run("doctor", "-o", "json")[1])}
    assert [results[each] for each in ("runner", "approval", "webhook", "burn-ins")] == [
        "absent",
        "warning",
        "failed",
        "failed",
    ]


def test_the_table_of_actions_folds_a_large_rollout(run, bed, host, monkeypatch):
    monkeypatch.setattr("opskit.cli.one_action._MOST_LISTED", 1)
    assert run("act", "uncordon", host, bed.node(), "--reason", "x", "--yes")[0] == 0
    _, table, note = run("actions")
    assert (len(table.splitlines()), "Left out: 2 actions" in note) == (2, True)
    rows = json.loads(run("actions", "-o", "json")[1])
    (id,) = (row["id"] for row in rows if not row["rollout"])
    assert sorted(row["rollout"] for row in rows) == ["", id, id]
    assert run("actions", id)[1].splitlines()[0].split()[-1] == "WHY"


def test_a_second_interrupt_says_what_is_left(run, host, monkeypatch):
    def interrupted(running, timeout=None):
        wait(running, timeout)
        raise KeyboardInterrupt

    wait = Running.wait
    monkeypatch.setattr(Running, "wait", interrupted)
    code, _, error = run("act", "cordon", host, "--reason", "x", "--yes")
    assert (code, "Run `opskit abort opskit-cordon-" in error) == (130, True)


def test_the_table_of_actions_fits_the_terminal(bed, host, monkeypatch, capsys):
    monkeypatch.setenv("JUPYTERHUB_USER", "sre-1")
    cluster = bed.connect()
    journal = opskit.plan(cluster, "cordon", host, reason="a long story " * 20).run()

    def row(columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        show_all(opskit.actions(cluster), Format.TABLE)
        return capsys.readouterr().out.splitlines()[1]

    assert (len(row(100)), row(100).split()[:3]) == (100, [journal.id, host, "succeeded"])
    assert "sre-1" not in row(100)
    assert "sandbox-user (unverified hub user: sre-1)  a long story" in row(140)
    show_all(opskit.actions(cluster), Format.JSON)
    assert json.loads(capsys.readouterr().out)[0]["reason"] == journal.options.reason
