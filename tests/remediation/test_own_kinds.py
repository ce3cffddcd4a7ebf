"""A team adds a kind of action in one file, with public names."""

import os
import subprocess
import sys

import pytest

import opskit
from opskit.cli.doctor import examine
from opskit.errors import ActionFailed, InvalidInput, Unreachable
from opskit.model.kinds import NODES
from opskit.remediation import ActionSpec, Done, Step, abort, resume
from opskit.sandbox.process import until
from opskit.widgets import ActionPanel
from tests.support.bed import ROOT
from tests.support.faults import Killed, intercept, is_heartbeat
from tests.support.screen import Screen
from tests.test_manual import blocks

PAGE = ROOT / "docs" / "own-actions.md"
OURS = ["our_actions:POWER_CYCLE"]
BMC = {"example.com/bmc": "true"}
MARKING = """
from opskit.remediation import CORDON, ActionSpec, Done, Step, Stop, Wait, signal_step

def label(value):
    def do(run):
        run.edit_node(lambda node: {"metadata": {"labels": {"burn-in": value}}})
        return Done()
    return do

def kind(last, **options):
    mark = Step("mark", "Mark it", label("on"), undo=Step("unmark", "Remove the mark", label(None)))
    return ActionSpec("stress", "Stress", (CORDON, mark, Step("burn", "Burn", last)), **options)

SHORT = kind(lambda run: Wait("It is still hot", 0.01))
BROKEN = kind(lambda run: 1 / 0)
SILENT = kind(lambda run: None)
WORDY = kind(lambda run: Done(), checks=[lambda draft: "no"])

def flash(run):
    raise Stop("It is half flashed.")

FLASH_STEPS = (CORDON, Step("flash", "Flash", flash), signal_step("Cycle", print))
FLASH = ActionSpec("flash", "Flash", FLASH_STEPS, repair=True)
SLOW = kind(lambda run: Wait("It is still hot", 600), repair=True)
REBOOT = ActionSpec("reboot", "Ours", ())
"""


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    """The manual's own file, and a command that notes how it was called."""
    example, _ = blocks(PAGE, "python")
    (tmp_path / "our_actions.py").write_text(example)
    (tmp_path / "marking.py").write_text(MARKING)
    command = tmp_path / "bmc-power"
    command.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexit ${{BMC_EXIT:-0}}\n')
    command.chmod(0o755)
    (tmp_path / "calls").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: (tmp_path / "calls").read_text().splitlines()
    for module in ("our_actions", "marking"):
        sys.modules.pop(module, None)


def test_the_manuals_kind_is_planned_locked_signalled_once_and_verified(bed, calls):
    node, cluster = bed.node(BMC), bed.connect(actions=OURS)
    bed.pod(node, 8)
    assert [b.code for b in opskit.plan(cluster, "power-cycle", bed.node()).blockers] == ["no-bmc"]
    running = opskit.plan(cluster, "power-cycle", node, reason="x").start()
    until(calls)
    assert (bed.pods_on(node), bed.cordoned(node), bool(bed.lease(node))) == ([], True, True)
    bed.sandbox._cloud.send("reboot", cluster.api.get(NODES, node))
    assert running.result().message.startswith("Verified. It has a new boot ID.")
    assert (calls(), bed.cordoned(node), bed.lease(node)) == ([f"cycle {node}"], False, None)


def test_a_command_that_fails_is_not_run_again(bed, calls, monkeypatch):
    monkeypatch.setenv("BMC_EXIT", "1")
    node = bed.node(BMC)
    with pytest.raises(
        ActionFailed, match=rf"sent again.*our_actions.py, line \d+.*{node} is cordoned"
    ):
        opskit.plan(bed.connect(actions=OURS), "power-cycle", node, reason="x").run()
    assert len(calls()) == 1


def test_a_signal_is_not_sent_again_after_a_crash(bed, calls):
    def die_once_it_is_sent(method, path, send):
        if calls():
            raise Unreachable("dead") if is_heartbeat() else Killed()
        return send()

    doomed = bed.connect(actions=OURS, lease=1)
    plan = opskit.plan(doomed, "power-cycle", bed.node(BMC), reason="x")
    intercept(doomed, die_once_it_is_sent)
    with pytest.raises(Killed):
        plan.run()
    assert "will not be sent again" in resume(bed.connect(actions=OURS), plan.id).wait(60).message
    assert len(calls()) == 1


def test_it_has_a_button(bed):
    panel = ActionPanel(bed.connect(actions=OURS), [bed.node()])
    assert "Power cycle" in Screen(panel).text
    panel.close()


def test_its_undo_runs_after_a_timeout(bed):
    node = bed.node()
    with pytest.raises(ActionFailed, match=r"Burn: gave up after .* It is still hot"):
        opskit.plan(bed.connect(actions=["marking:SHORT"]), "stress", node, reason="x").run()
    assert "burn-in" not in bed.get(node)["metadata"]["labels"]


def test_a_failure_before_its_signal_keeps_the_cordon(bed):
    node = bed.node()
    with pytest.raises(ActionFailed, match=f"half flashed. {node} is cordoned"):
        opskit.plan(bed.connect(actions=["marking:FLASH"]), "flash", node, reason="x").run()


def test_an_abort_without_the_file_spares_an_earlier_cordon(bed):
    def die_at_the_burn(method, path, send):
        if "burn-in" in bed.get(node)["metadata"]["labels"]:
            raise Unreachable("dead") if is_heartbeat() else Killed()
        return send()

    node, doomed = bed.node(), bed.connect(actions=["marking:SLOW"], lease=1)
    opskit.plan(doomed, "cordon", node, reason="keep out: RMA").run()
    plan = opskit.plan(doomed, "stress", node, reason="x")
    intercept(doomed, die_at_the_burn)
    with pytest.raises(Killed):
        plan.run()
    abort(bed.connect(), plan.id)
    assert "keep out: RMA" in bed.get(node)["metadata"]["annotations"]["opskit.dev/cordon"]


def test_someone_without_the_file_cannot_resume_it_but_can_abort_it(bed):
    node, stranger = bed.node(), bed.connect()
    plan = opskit.plan(bed.connect(actions=["marking:BROKEN"]), "stress", node, reason="x")
    with pytest.raises(ActionFailed, match=f"ZeroDivisionError.*opskit abort {plan.id}"):
        plan.run()
    with pytest.raises(InvalidInput, match="steps that this opskit does not know"):
        resume(stranger, plan.id)
    journal = abort(stranger, plan.id)
    assert (journal.state, bed.lease(node)) == ("cancelled", None)
    assert "Left for you to do: remove the mark" in journal.message


@pytest.mark.parametrize(
    ("name", "said"),
    [("SILENT", "returned None. Return Done or Wait"), ("WORDY", "Yield a Blocker or a Note")],
)
def test_a_mistake_in_a_kind_is_named(bed, name, said):
    node = bed.node()
    with pytest.raises(opskit.OpskitError, match=said):
        opskit.plan(bed.connect(actions=[f"marking:{name}"]), "stress", node, reason="x").run()
    assert bed.lease(node) is None


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("missing:KIND", "could not be loaded"),
        ("marking:kind", "not an ActionSpec"),
        ("marking:REBOOT", "Two actions are named 'reboot'"),
    ],
)
def test_a_kind_that_cannot_be_loaded_stops_no_other(bed, name, said):
    cluster = bed.connect(actions=[name])
    assert opskit.plan(cluster, "reboot", bed.node()).route == "csp"
    with pytest.raises(InvalidInput, match=said):
        opskit.plan(cluster, "stress", bed.node())
    assert said in examine(lambda: cluster, None).query("check == 'actions'")["detail"].item()


@pytest.mark.parametrize(
    ("name", "steps", "said"),
    [
        ("Power Cycle", (), "cannot name an action"),
        ("rollout", (), "cannot name an action"),
        ("x", (print,), "is not a Step"),
        ("x", (Step("lock", "Lock", lambda run: Done()),), "two steps named 'lock'"),
    ],
)
def test_a_bad_declaration_is_refused(name, steps, said):
    with pytest.raises(InvalidInput, match=said):
        ActionSpec(name, "Label", steps)


@pytest.mark.soak
def test_the_manuals_own_tests_pass_in_a_teams_folder(tmp_path):
    (tmp_path / "opskit.toml").write_text(*blocks(PAGE, "toml"))
    (tmp_path / "test_our_actions.py").write_text(blocks(PAGE, "python")[1])
    command = [sys.executable, "-m", *blocks(PAGE, "sh")[-1].split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout
    assert (tmp_path / "calls").read_text() == ""
