"""Drives a rollout: a canary, then waves as large as the budget admits, until the first failure."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import ActionFailed, ActionRefused
from opskit.model.journal import Journal, Machine, Rollout, State, read_stored
from opskit.model.kinds import JOURNALS, NODES
from opskit.remediation.assessment import assess, lock_namespace
from opskit.remediation.checks.pods import workload
from opskit.remediation.engine.owned import Lost, Owned, through_outage
from opskit.remediation.engine.running import Running
from opskit.remediation.engine.takeover import find, resume_action, take
from opskit.remediation.planning import Plan
from opskit.support.text import some, utcnow

_WIDEST_WAVE = 64


def resume_rollout(
    cluster: Cluster, id: str, on_change: Callable[[Rollout], None] | None
) -> Running[Rollout]:
    owned, paused = take(cluster, id, Rollout), threading.Event()
    owned.update(state=State.RUNNING, stop_requested_by="")
    return Running(owned, lambda: run_rollout(cluster, owned, paused), paused, on_change)


def follow(cluster: Cluster, id: str) -> Journal:
    """See an action to its end: wait while its runner lives, and take over if it does not."""
    while True:
        stored = find(cluster, id)[1]
        assert isinstance(stored, Journal)
        if not stored.open:
            return stored
        try:
            return resume_action(cluster, id).wait()
        except ActionRefused:
            time.sleep(cluster.config.timeouts.poll)


def run_rollout(cluster: Cluster, owned: Owned[Rollout], paused: threading.Event) -> Rollout:
    def stopping() -> bool:
        return paused.is_set() or bool(owned.record.stop_requested_by)

    with owned.beating():
        try:
            state, why = State.RUNNING, ""
            while state is State.RUNNING:
                state, why = _wave(cluster, owned, stopping)
        except Lost:
            raise
        except Exception as error:
            owned.let_go()
            raise ActionFailed(
                f"{owned.record.id} was interrupted and begins no more nodes. {error} "
                f"Then run `opskit resume {owned.record.id}`."
            ) from error
        message = f"{len(owned.record.done)} of {len(owned.record.nodes)} nodes done. {why}".strip()
        if state is State.PAUSED:
            owned.update(state=state, message=message)
            owned.let_go()
        else:
            owned.update(state=state, message=message, completion_time=utcnow())
    return owned.record


def _wave(
    cluster: Cluster, owned: Owned[Rollout], stopping: Callable[[], bool]
) -> tuple[State, str]:
    rollout, timeouts = owned.record, cluster.config.timeouts
    left = [machine for machine in rollout.nodes if machine.uid not in rollout.done]
    if not left:
        return State.SUCCEEDED, ""
    existing = through_outage(timeouts, lambda: _begun(cluster, rollout))
    refusal, full = "", ""
    with ThreadPoolExecutor(_WIDEST_WAVE) as pool:
        # What an earlier runner began comes first, and its failures count before anything new.
        wave: dict[Machine, Future[Journal]] = {
            m: pool.submit(follow, cluster, rollout.actions[m.uid])
            for m in left
            if m.uid in existing
        }
        for machine in [] if wave else left[: _WIDEST_WAVE if rollout.done else 1]:
            owned.update()  # A write, so that a request to stop is seen now.
            if stopping() or any(_has_failed(future) for future in wave.values()):
                break
            try:
                wave[machine] = pool.submit(_start(cluster, rollout, machine).wait)
            except ActionRefused as error:
                if error.codes != {"budget"}:
                    refusal = str(error)
                    break
                full = str(error)
        if wave:
            names = some(machine.name for machine in wave)
            owned.update(message=f"{len(rollout.done)} of {len(rollout.nodes)} done; now {names}.")
    journals = [future.result() for future in wave.values()]
    succeeded = (journal.node.uid for journal in journals if journal.state is State.SUCCEEDED)
    owned.update(done=(*rollout.done, *succeeded))
    if failures := [journal for journal in journals if journal.state is not State.SUCCEEDED]:
        cancelled = all(journal.state is State.CANCELLED for journal in failures)
        return State.CANCELLED if cancelled else State.FAILED, f"Stopped at {failures[0]!r}"
    if refusal or (full and not wave):
        return State.PAUSED, f"{refusal or full}\nResume {rollout.id} once that is settled."
    if stopping() and len(owned.record.done) < len(rollout.nodes):
        return State.PAUSED, f"Paused. Resume {rollout.id} to go on."
    return State.RUNNING, ""


def _has_failed(future: Future[Journal]) -> bool:
    return future.done() and (
        bool(future.exception()) or future.result().state is not State.SUCCEEDED
    )


def _begun(cluster: Cluster, rollout: Rollout) -> set[str]:
    ours = set(rollout.actions.values())
    found = live(cluster).api.all(JOURNALS, lock_namespace(cluster))
    return {read_stored(Journal, each).node.uid for each in found if each.name in ours}


def _start(cluster: Cluster, rollout: Rollout, machine: Machine) -> Running[Journal]:
    node = live(cluster).api.get(NODES, machine.name)
    if node is None or (node.uid, node.boot_id) != (machine.uid, machine.boot_id):
        raise ActionRefused(
            f"{machine.name} was rebooted, replaced or deleted after the rollout was planned. "
            "Abort this rollout, and plan another for the nodes that are left."
        )
    seen = assess(cluster, rollout.kind, node, rollout.options)
    each = Plan(cluster, rollout.kind, rollout.options, seen, rollout.id)
    lost = {workload(cluster.config, pod) for pod in each._leaving}
    if unseen := sorted(lost - {"", *rollout.workloads}):
        raise ActionRefused(
            f"{some(unseen)} arrived on {machine.name} after the rollout was planned. Wait for "
            "that to end, or abort this rollout and plan another that shows its cost."
        )
    each.id = rollout.actions[machine.uid]  # Fixed beforehand, so no node's action can run twice.
    return each.start()
