"""Drives a rollout: a canary, then waves as large as the budget admits, until the first failure."""

import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionFailed, ActionRefused, NotFound, OpskitError
from opskit.model.journal import Journal, Machine, Rollout, State, read_stored
from opskit.model.kinds import NODES
from opskit.remediation.engine import ending
from opskit.remediation.engine.blocker import Code
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.owned import Lost, Owned
from opskit.remediation.engine.records import list_open, list_stored, locate
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.runner import carry
from opskit.remediation.engine.running import in_background
from opskit.remediation.engine.submission import withdraw
from opskit.remediation.engine.takeover import Lookup, follow, request_stop
from opskit.support.text import count, some

Submit = Callable[[Rollout, Machine], Run]
"""Plans one node afresh and submits its action. Raises `ActionRefused` if that may not begin."""
WIDEST_WAVE = 64


class _End(NamedTuple):
    state: State
    why: str = ""


class RolloutRunner:
    def __init__(
        self, cluster: LiveCluster, owned: Owned[Rollout], submit: Submit, lookup: Lookup
    ) -> None:
        self.paused = threading.Event()
        self._cluster = cluster
        self._owned = owned
        self._submit = submit
        self._lookup = lookup
        self._wave: dict[Machine, Future[Journal]] = {}
        self._held_up: dict[str, ActionRefused] = {}

    def run(self) -> Rollout:
        owned, id = self._owned, self._owned.record.id
        try:
            with owned.beating():
                while not (end := self._next_wave()):
                    pass
                patiently(self._cluster, lambda: _close(self._cluster, owned, end))
        except Exception as error:
            if isinstance(error, Lost) and owned.is_lost:
                raise
            with contextlib.suppress(OpskitError):
                owned.let_go()
            raise ActionFailed(
                f"{id} was interrupted and begins no more nodes. {error} Run `opskit resume {id}` "
                f"to go on, or `opskit abort {id}`. `opskit actions {id}` shows each node."
            ) from error
        return owned.record

    @property
    def _is_stopping(self) -> bool:
        return self.paused.is_set() or bool(self._owned.record.stop_requested_by)

    def _next_wave(self) -> _End | None:
        rollout = self._owned.record
        done = set(rollout.done)
        left = [machine for machine in rollout.nodes if machine.uid not in done]
        if not left:
            return _End(State.SUCCEEDED)
        self._wave, self._held_up = {}, {}
        try:
            # What an earlier runner began comes first, and its failures count before anything new.
            self._follow_what_was_begun(left)
            if not self._wave:
                self._begin(left[: WIDEST_WAVE if done else 1])
            if self._wave:
                names = some(machine.name for machine in self._wave)
                self._store(message=f"{len(done)} of {len(rollout.nodes)} done; now {names}.")
        finally:
            _await_all(self._cluster, list(self._wave.values()))
        journals = [future.result() for future in self._wave.values()]
        succeeded = [j.node.uid for j in journals if j.state is State.SUCCEEDED]
        held_up = {uid: str(refusal) for uid, refusal in self._held_up.items()}
        details = replace(rollout.details, held_up={} if self._is_making_room() else held_up)
        self._store(done=(*rollout.done, *succeeded), details=details)
        return self._judge(journals, more_to_do=len(succeeded) < len(left))

    def _follow_what_was_begun(self, left: list[Machine]) -> None:
        cluster, rollout = self._cluster, self._owned.record
        listed = patiently(cluster, lambda: list_stored(cluster, Journal))
        ids = {j.id for j in listed.records} | {each.config_map.name for each in listed.unreadable}
        for machine in left:
            if (id := rollout.actions[machine.uid]) in ids:
                self._launch(machine, functools.partial(follow, cluster, id, self._lookup))

    def _begin(self, candidates: list[Machine]) -> None:
        for machine in candidates:
            if self._is_stopping or any(map(_has_failed, self._wave.values())):
                return
            submit = functools.partial(self._submit, self._owned.record, machine)
            try:
                run = patiently(self._cluster, submit)
            except ActionRefused as refusal:
                self._held_up[machine.uid] = refusal
                if _is_only_the_budget(refusal):
                    continue
                return
            if self._may_go_on(run):
                self._launch(machine, functools.partial(self._carry, run))

    def _carry(self, run: Run) -> Journal:
        try:
            return carry(run)
        except Lost as lost:
            if lost.abandoned:
                raise
        return follow(self._cluster, run.journal.id, self._lookup)  # Someone has taken it over.

    def _may_go_on(self, run: Run) -> bool:
        """Asked once the journal exists: an abort has then either seen it, or is heard here."""
        try:
            patiently(self._cluster, self._owned.beat)
        except OpskitError as error:
            withdraw(run, error)
            raise
        if self._is_stopping:
            withdraw(run, "Its rollout was stopped.")
            return False
        return True

    def _launch(self, machine: Machine, work: Callable[[], Journal]) -> None:
        clock = self._cluster.api.clock
        self._wave[machine] = in_background(clock, f"opskit-{machine.name}", work)

    def _is_making_room(self) -> bool:
        """Only the budget held nodes up, and the wave that filled it has now ended."""
        return bool(self._wave) and all(map(_is_only_the_budget, self._held_up.values()))

    def _judge(self, journals: list[Journal], more_to_do: bool) -> _End | None:
        id = self._owned.record.id
        if failures := [j for j in journals if j.state is not State.SUCCEEDED]:
            cancelled = all(journal.state is State.CANCELLED for journal in failures)
            state = State.CANCELLED if cancelled else State.FAILED
            return _End(state, f"Stopped at {failures[0]!r}")
        if self._held_up and not self._is_making_room():
            last = list(self._held_up.values())[-1]
            return _End(State.PAUSED, f"{last}\nResume {id} once that is settled.")
        if self._is_stopping and more_to_do:
            return _End(State.PAUSED, f"Paused. Resume {id} to go on.")
        return None

    def _store(self, **fields: object) -> None:
        patiently(self._cluster, lambda: self._owned.update(None, **fields))


def _await_all(cluster: LiveCluster, wave: list[Future[Journal]]) -> None:
    one_ended = threading.Event()
    for future in wave:
        future.add_done_callback(lambda _: one_ended.set())
    while not all(future.done() for future in wave):
        cluster.api.clock.sleep(cluster.config.timeouts.poll, one_ended)
        one_ended.clear()


def _is_only_the_budget(refusal: ActionRefused) -> bool:
    return refusal.codes == {Code.BUDGET}


def _has_failed(future: Future[Journal]) -> bool:
    if not future.done():
        return False
    return bool(future.exception()) or future.result().state is not State.SUCCEEDED


def _close(cluster: LiveCluster, owned: Owned[Rollout], end: _End) -> None:
    rollout = owned.record
    listed = list_stored(cluster, Journal)
    journals = [journal for journal in listed.records if journal.rollout == rollout.id]
    done = tuple(dict.fromkeys((*rollout.done, *_uids(journals, State.SUCCEEDED))))
    ids = set(rollout.actions.values())
    parts = [f"{len(done)} of {count(len(rollout.nodes), 'node')} done.", end.why]
    parts += [each.why for each in listed.unreadable if each.config_map.name in ids]
    parts += [remark for remark in _remarks(journals) if remark not in end.why]
    if evicted := sum(len(journal.evicted) for journal in journals):
        parts.append(f"In all it evicted {count(evicted, 'pod')}.")
    # A cordon that was there before is not the rollout's to name.
    ours = {journal.node.uid for journal in journals if not journal.node.cordoned}
    if cordoned := [n.name for n in cluster.api.all(NODES) if n.cordoned and n.uid in ours]:
        parts.append(f"Left cordoned: {some(cordoned, 12)}.")
    owned.update(
        state=end.state,
        done=done,
        message=ending.sentences(parts),
        completion_time=None if end.state is State.PAUSED else cluster.now(),
    )
    if end.state is State.PAUSED:
        with contextlib.suppress(OpskitError):  # Then whoever resumes waits out the heartbeat.
            owned.let_go()


def _uids(journals: list[Journal], state: State) -> list[str]:
    return [journal.node.uid for journal in journals if journal.state is state]


def _remarks(journals: list[Journal]) -> list[str]:
    """What the actions that did not succeed may have left going."""
    failed = (journal for journal in journals if journal.state is not State.SUCCEEDED)
    armed = (j for j in failed if j.details.remarks or (j.signal and j.signal.may_land))
    return [repr(journal) for journal in armed]


def abort_rollout(cluster: LiveCluster, id: str, lookup: Lookup) -> Rollout:
    """After it has been asked to stop. A live runner pauses once its wave has ended."""
    while True:
        abort_actions_of(cluster, id, lookup)
        seen = patiently(cluster, lambda: locate(cluster, id))
        try:
            owned = Owned.claim(cluster, seen, Rollout)
        except ActionRefused as error:
            if Code.FINISHED in error.codes:
                return read_stored(Rollout, seen)
            cluster.api.clock.sleep(cluster.config.timeouts.poll)
        else:
            break
    with owned.beating():
        abort_actions_of(cluster, id, lookup)  # Its runner may have submitted one more, and died.
        end = _End(State.CANCELLED, f"Aborted by {cluster.identity}.")
        patiently(cluster, lambda: _close(cluster, owned, end))
    return owned.record


def abort_actions_of(cluster: LiveCluster, rollout: str, lookup: Lookup) -> None:
    """All are told before any is waited for, or the others would go on to their signals."""
    journals = patiently(cluster, lambda: list_open(cluster, Journal)).records
    ours = [journal.id for journal in journals if journal.rollout == rollout]
    for id in ours:
        with contextlib.suppress(ActionRefused, NotFound):  # It has just ended.
            request_stop(cluster, id)
    # Side by side, since each dead runner's heartbeat has to be waited out.
    clock = cluster.api.clock
    wave = [in_background(clock, id, functools.partial(follow, cluster, id, lookup)) for id in ours]
    _await_all(cluster, wave)
    for future in wave:
        with contextlib.suppress(NotFound):  # It was withdrawn.
            future.result()
