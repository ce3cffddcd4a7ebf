"""Run the site's test on the cordoned node. Only a pass lets it go back to work."""

import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from opskit.errors import Conflict, OpskitError
from opskit.model.base import find_condition, is_true
from opskit.model.journal import BurnIn, Tested
from opskit.model.kinds import BATCH_JOBS, NODES
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.model.workloads import BatchJob
from opskit.remediation.engine import spec
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.lock import NodeLock
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Step, Stop, Wait
from opskit.remediation.steps import burn_in_job, jobs
from opskit.remediation.steps.cordon import still_cordoned
from opskit.remediation.steps.health import SOAK
from opskit.support.redaction import redact
from opskit.support.text import duration_text, name_list

_LOG_LINES = 200
_LOG_BYTES = 2**20
_KEPT_CHARACTERS = 6000
_NOT_THE_NODES_FAULT = frozenset({125, 126, 127, 137, 143})
"""A shell's codes for a command that could not be run, and those of one that was killed."""
_NEVER_STARTED = ("StartError", "ContainerCannotRun", "OOMKilled", "ContainerStatusUnknown")
_SECONDS_TO_STOP = 300


class _Side(NamedTuple):
    """One node's part in the test."""

    node: str
    job: BatchJob | None
    pod: Pod | None

    @property
    def has_started(self) -> bool:
        return self.pod is not None and (self.pod.phase == "Running" or self.pod.exit is not None)


def job_names(id: str) -> tuple[str, str]:
    """Of the node's Job, and of its peer's."""
    return f"{id}-burn-in", f"{id}-peer"


def _test(run: Run) -> Done | Wait:
    if run.journal.details.burn_in is None:
        run.amend_details(burn_in=BurnIn(run.policy.burn_in, run.policy.peer))
        run.owned.beat()  # Clean-up goes by it.
    if _state(run).result:
        return _conclude(run, "")
    node = run.node()
    ours, theirs = job_names(run.journal.id)
    still_cordoned(run, node)
    sides = []
    address = ""
    if run.policy.peer:
        if rival := NodeLock(run.api, run.owned, run.policy.peer).acquire():
            return Wait(f"Waiting for its peer. {rival.message}", run.timeouts.jobs)
        peer = _side(run, theirs, _peer(run, node, theirs))
        sides.append(peer)
        address = peer.pod.status.pod_ip if peer.pod and peer.pod.phase == "Running" else ""
    if address or not run.policy.peer or ours in _state(run).jobs:
        sides.insert(0, _side(run, ours, node, address))
    return _result_so_far(run, sides)


def _state(run: Run) -> BurnIn:
    assert run.journal.details.burn_in is not None
    return run.journal.details.burn_in


def _peer(run: Run, node: Node, job: str) -> Node:
    peer = run.api.get(NODES, run.policy.peer)
    has_begun = peer and run.api.get(BATCH_JOBS, job, run.namespace)
    why = "" if has_begun else burn_in_job.why_unfit(run.config, run.api, peer, node)
    if why or peer is None:
        _record(run, Tested.NOT_RUN, [])
        raise _failure(run, f"{run.policy.peer} is no good peer now: {why}.")
    return peer


def _side(run: Run, name: str, node: Node, address: str = "") -> _Side:
    job = run.api.get(BATCH_JOBS, name, run.namespace)
    state = _state(run)
    if job is None and name not in state.jobs:
        labels = {burn_in_job.ACTION: run.journal.id}
        metadata = {"name": name, "namespace": run.namespace, "labels": labels}
        its_spec = burn_in_job.job_spec(run.config, run.policy, node, run.journal.id, address)
        try:
            run.create(BATCH_JOBS, {"metadata": metadata, "spec": its_spec})
        except Conflict:  # An earlier try has landed.
            run.created.pop(name)
        job = run.api.get(BATCH_JOBS, name, run.namespace)
    if name not in state.jobs:
        run.amend_details(burn_in=replace(state, jobs=(*state.jobs, name)))
    return _Side(node.name, job, jobs.pod_of(run, job, node.name) if job else None)


def _result_so_far(run: Run, sides: list[_Side]) -> Done | Wait:
    is_whole = len(sides) == (2 if run.policy.peer else 1)
    all_began = is_whole and all(side.has_started for side in sides)

    def end(result: Tested, why: str = "") -> Done:
        _record(run, result, sides)
        return _conclude(run, why)

    if trouble := next(filter(None, map(_why_it_could_not_run, sides)), ""):
        return end(Tested.NOT_RUN, trouble)
    if any(_has_run_out_of_time(side) for side in sides):
        return end(Tested.TIMED_OUT)
    for pod in (side.pod for side in sides if side.pod):
        if pod.phase == "Failed" and pod.exit:
            how = f"It exited with code {pod.exit.exit_code}"
            if not all_began:
                return end(Tested.NOT_RUN, f"{how} on {pod.node_name}, before both sides ran.")
            # Both sides of a pair fail, in any order, whichever of them is at fault.
            blame = f" If the peer is good, the fault is {run.target.name}'s."
            return end(Tested.FAILED, f"{how}.{blame if run.policy.peer else ''}")
    if all(side.job and is_true(side.job.status.conditions, "Complete") for side in sides):
        return end(Tested.PASSED) if is_whole else end(Tested.NOT_RUN, "Its peer ended alone.")
    held_up = " ".join(filter(None, (_why_not_started(run, side) for side in sides)))
    seconds = burn_in_job.settings_of(run.config, run.policy.burn_in).timeout
    late = Tested.TIMED_OUT if all_began else Tested.NOT_RUN
    return Wait(
        held_up or f"Running, for {duration_text(seconds)} at most",
        seconds,
        expired=lambda: end(late, f"It was given {duration_text(seconds)}. {held_up}".strip()),
        progress=len(sides),
    )


def _has_run_out_of_time(side: _Side) -> bool:
    failure = find_condition(side.job.status.conditions, "Failed") if side.job else None
    return failure is not None and failure.reason == "DeadlineExceeded"


def _why_it_could_not_run(side: _Side) -> str:
    """None of these says anything about the node's GPUs or its links."""
    job = side.job
    pod = side.pod
    if job is None:
        return f"Its Job for {side.node} was deleted."
    if _has_run_out_of_time(side):
        return ""
    if pod is None:
        is_lost = is_true(job.status.conditions, "Failed")
        return f"Its pod on {side.node} was deleted." if is_lost else ""
    if pod.phase != "Failed":
        return ""
    end = pod.exit
    if end is None or pod.condition("DisruptionTarget"):
        return f"Its pod on {side.node} was stopped or refused ({pod.status.reason or 'evicted'})."
    if end.exit_code in _NOT_THE_NODES_FAULT or end.reason in _NEVER_STARTED:
        why = f" ({end.reason})" if end.reason in _NEVER_STARTED else ""
        return f"It exited with code {end.exit_code}{why} on {side.node}, which is no result."
    return ""


def _why_not_started(run: Run, side: _Side) -> str:
    if side.has_started or side.job is None:
        return ""
    if side.pod is None:
        why = jobs.why_no_pod(run, side.job.name)
    else:
        states = (each.state.waiting for each in side.pod.status.containers)
        why = name_list(state.reason for state in states if state)
    return f"Its pod on {side.node} has not started" + (f": {why.rstrip('.')}." if why else ".")


def _record(run: Run, result: Tested, sides: list[_Side]) -> None:
    logs = (_log(run, side.pod, len(sides) > 1) for side in sides if side.pod and side.has_started)
    ended = replace(_state(run), result=result, finished=run.now(), log="\n".join(logs))
    run.amend_details(burn_in=ended)


def _log(run: Run, pod: Pod, is_one_of_two: bool) -> str:
    container = pod.spec.containers[0].name
    try:
        data = run.api.log_tail(pod, container, False, _LOG_LINES, _LOG_BYTES, run.timeouts.request)
    except OpskitError as error:  # The result stands without it.
        data = f"- Its log could not be read. {error}".encode()
    lines = (line.partition(" ")[2] for line in data.decode(errors="replace").splitlines())
    text = redact("\n".join(lines))[-_KEPT_CHARACTERS:]
    return f"== {pod.node_name} ==\n{text}" if is_one_of_two else text


def _conclude(run: Run, why: str) -> Done:
    state = _state(run)
    if state.result is not Tested.PASSED:
        raise _failure(run, why)
    return Done(f"It passed {state}")


def _failure(run: Run, why: str) -> Stop:
    state = _state(run)
    see = f"`opskit actions {run.journal.id}` shows its log." if state.log else ""
    what = f"T{str(state)[1:]} {state.result}."
    again = f"To test it again, run `opskit act burn-in {run.target.name}`."
    parts = (what, why, see, "" if state.result is Tested.FAILED else again)
    return Stop(" ".join(filter(None, parts)), keep_cordon=True)


def _stop(run: Run) -> Done | Wait:
    """It must have left the GPUs before anything else is let onto them."""
    if run.journal.details.burn_in is None:
        return Done("Nothing to undo")
    for name in job_names(run.journal.id):
        job = run.api.get(BATCH_JOBS, name, run.namespace)
        if job and not jobs.has_ended(job) and not _has_a_finished_pod(run, job):
            run.api.delete(BATCH_JOBS, job)
    if running := [pod.key for pod in _pods(run) if not pod.finished]:
        return Wait(f"Waiting for {name_list(running)} to stop", _SECONDS_TO_STOP)
    return Done()


def _pods(run: Run) -> list[Pod]:
    nodes = filter(None, (run.target.name, run.policy.peer))
    pods = (pod for node in nodes for pod in run.api.pods_on(node))
    return [pod for pod in pods if pod.labels.get(burn_in_job.ACTION) == run.journal.id]


def _has_a_finished_pod(run: Run, job: BatchJob) -> bool:
    """Its controller has yet to say so. Deleting the Job would take the whole log with it."""
    return any(p.finished and p.controller and p.controller.uid == job.uid for p in _pods(run))


def _was_asked_for(draft: Draft) -> bool:
    return bool(draft.options.policy.burn_in)


BURN_IN = (
    Step(
        spec.BURN_IN,
        "Run the burn-in",
        _test,
        check=burn_in_job.check,
        undo=Step("stop-burn-in", "Stop the burn-in, if it still runs", _stop),
        when=_was_asked_for,
        proves=True,
    ),
    # A test can pass, and provoke an Xid that only the monitor sees.
    dataclasses.replace(
        SOAK, name="soak-again", title="Check that it raised no fault", when=_was_asked_for
    ),
)
