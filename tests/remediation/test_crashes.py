"""A runner dies before and after every write, and another finishes its work."""

import contextlib
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import opskit
from opskit.errors import ActionRefused, NotFound, Unreachable
from opskit.remediation import abort, resume
from opskit.remediation.engine.records import find
from opskit.sandbox.process import until
from tests.support.bed import LOCKS
from tests.support.faults import Killed, die_at, intercept, is_heartbeat

SWITCH = "nvidia.com/gpu.deploy.device-plugin"
HELD = {
    "opskit.dev/cordon",
    "opskit.dev/before-scale-down",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
}
CASES = {
    "cordon": ("cordon", {}),
    "uncordon": ("uncordon", {"overrides": "foreign-cordon"}),
    "drain": ("drain", {}),
    "reboot": ("reboot", {}),
    "reboot by janitor": ("reboot", {"route": "janitor"}),
    "reboot under karpenter": ("reboot", {}),
    "terminate": ("terminate", {}),
    "terminate under karpenter": ("terminate", {}),
    "gpu-reset": ("gpu-reset", {"gpus": "0000:53:00.0"}),
    "migrate": ("migrate", {}),
    "migrate by koordinator": ("migrate", {"route": "koordinator"}),
}


def prepare(bed, case):
    if case.startswith("migrate"):
        return bed.movable(2 if "koordinator" in case else 1)[0]
    node = bed.claimed_node() if "karpenter" in case else bed.node({SWITCH: "true"})
    if case == "uncordon":
        bed.admin.patch("Node", node, {"spec": {"unschedulable": True}})
    elif case != "cordon":
        bed.pod(node, 8)
    return node


def crash(bed, case, number, after):
    kind, options = CASES[case]
    node, doomed = prepare(bed, case), bed.connect(lease=2, poll=0.3)
    plan = opskit.plan(doomed, kind, node, reason="crash test", **options)
    writes = die_at(doomed, number, after)
    with contextlib.suppress(Killed):
        plan.run()
    return plan, writes


def hardware_steps(bed, plan):
    jobs = plan.route == "job" and bed.admin.get("Job", f"{LOCKS}/{plan.id}")
    return bed.signals(plan.node) + bool(jobs)


def recover(bed, plan, patient, hasty):
    """The final journal. It fails only if the runner died between its intent and its signal."""
    journal = find(patient, plan.id)
    requested = plan.route == "janitor" and bed.admin.get("RebootNode", plan.id)
    sent = hardware_steps(bed, plan) or requested or plan.route == "karpenter"
    lost = journal.signal is not None and not sent
    while journal.open:
        with contextlib.suppress(ActionRefused):  # A last heartbeat may still have been in flight.
            journal = resume(hasty if lost else patient, plan.id).wait()
    assert journal.state == ("failed" if lost else "succeeded"), journal
    assert ("will not be sent again" in journal.message) == lost
    return journal


def assert_tidy(bed, plan, succeeded, lost=False):
    node, found = plan.node, bed.get(plan.node)
    signalled = succeeded and plan.route in ("csp", "janitor", "job")
    assert hardware_steps(bed, plan) == signalled
    until(lambda: plan.route != "janitor" or not bed.lease(node), "the janitor to let go")
    assert bed.lease(node) is None
    holds = [h for h in bed.admin.items("Reservation") if h["metadata"]["name"].startswith(plan.id)]
    assert {hold["status"]["phase"] for hold in holds} <= {"Succeeded"}
    if plan.kind == "terminate" and succeeded:
        assert found is None
        return
    stays = succeeded and plan.kind in ("cordon", "drain", "migrate")
    # A reset that was lost may have run, and with the services off nothing has checked the GPUs.
    stays = stays or (lost and plan.kind == "gpu-reset")
    assert found["spec"].get("unschedulable", False) == stays
    assert found["metadata"]["labels"].get(SWITCH, "true") == "true"
    assert set(found["metadata"].get("annotations", {})) == (HELD if stays else set())
    assert plan.kind in ("cordon", "uncordon") or not succeeded or not bed.pods_on(node)


@pytest.mark.parametrize(
    ("case", "every"),
    [
        *((case, False) for case in ("reboot", "reboot by janitor", "gpu-reset", "migrate")),
        *(pytest.param(case, True, marks=pytest.mark.soak) for case in CASES),
    ],
)
def test_a_runner_stopped_at_any_write_is_resumed(bed, case, every):
    plan, writes = crash(bed, case, 0, False)
    assert_tidy(bed, plan, succeeded=True)
    assert len(writes) > 5
    # After an unanswered terminate, the node has to stay down for longer than a reboot may take.
    patient = bed.connect(poll=0.3, **({"reboot": 0.3} if case == "terminate" else {}))
    hasty = bed.connect(reboot=0.3, terminate=0.3)

    def one(point):
        plan, _ = crash(bed, case, *point)
        succeeded = recover(bed, plan, patient, hasty).state == "succeeded"
        assert_tidy(bed, plan, succeeded, lost=not succeeded)
        # Every plan lists the journals and the nodes, so leftovers would slow the later points.
        bed.admin.delete("ConfigMap", f"{LOCKS}/{plan.id}")
        bed.admin.delete("NodeClaim", f"h100-{plan.node}")
        bed.admin.delete("Node", plan.node)

    points = [(number, after) for number in range(1, len(writes) + 1) for after in (False, True)]
    if not every:
        points = points[1::6] if case == "reboot" else points[len(points) // 3 :: len(points) // 3]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(one, [point for point in points if point != (1, False)]))


def test_death_before_the_first_write_leaves_nothing(bed):
    plan, writes = crash(bed, "reboot", 1, False)
    assert writes == []
    with pytest.raises(NotFound):
        find(bed.connect(), plan.id)


@pytest.mark.parametrize(
    ("case", "last_write"),
    [("gpu-reset", "/nodes/"), ("migrate", "/reservations"), ("reboot under karpenter", "/nodes/")],
)
def test_abort_after_a_crash_undoes_what_was_done(bed, case, last_write):
    nth = 0 if case == "migrate" else 1  # The second write to the Node: labels, or the cordon.
    kind, options = CASES[case]
    node = bed.node({SWITCH: "true"}) if kind == "gpu-reset" else prepare(bed, case)
    doomed = bed.connect(lease=0.6)
    plan = opskit.plan(doomed, kind, node, reason="crash test", **options)
    seen = []

    def hook(method, path, send):
        if len(seen) > nth:
            raise Unreachable("dead") if is_heartbeat() else Killed()
        seen.extend([path] * (method != "GET" and last_write in path))
        return send()

    intercept(doomed, hook)
    with pytest.raises(Killed):
        plan.run()
    assert bed.cordoned(node)
    assert abort(bed.connect(), plan.id).state == "cancelled"
    assert_tidy(bed, plan, succeeded=False)


@pytest.mark.parametrize(
    ("case", "cue"),
    [
        ("reboot", "Verify a new boot ID"),
        pytest.param("terminate", "Wait until it is down", marks=pytest.mark.soak),
        pytest.param("gpu-reset", "Wait for the reset", marks=pytest.mark.soak),
        pytest.param("migrate", "Evict one pod at a time", marks=pytest.mark.soak),
    ],
)
def test_a_real_sigkill_is_resumed_from_the_command_line(bed, case, cue, monkeypatch):
    node, (kind, options) = prepare(bed, case), CASES[case]
    monkeypatch.setenv("KUBECONFIG", str(bed.sandbox.kubeconfig))
    monkeypatch.setenv("OPSKIT_CONFIG", str(bed.config(lease=1, poll=0.5)))
    command = [sys.executable, "-m", "opskit"]
    flags = ["--reason", "x", "--yes", *(f"--{name}={value}" for name, value in options.items())]
    with subprocess.Popen(
        [*command, "act", kind, node, *flags], stdout=subprocess.PIPE, text=True
    ) as first:
        next(line for line in first.stdout if line.startswith(f"  {cue}"))
        first.send_signal(signal.SIGKILL)
    assert bed.lease(node)
    second = subprocess.run([*command, "resume", "--all", "--yes"], capture_output=True, text=True)
    assert second.returncode == 0, second.stderr
    assert "succeeded" in second.stdout
    assert bed.signals(node) == (kind in ("reboot", "terminate"))
    assert bed.lease(node) is None
