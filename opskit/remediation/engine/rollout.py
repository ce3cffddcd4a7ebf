"""Drives a rollout: a canary, then as many nodes at once as the budgets admit.

With the plain policy it goes in waves, and pauses when no node can begin. A patient one begins a
node whenever there is room, and waits for those that are held up.
"""

import contextlib
import logging
import threading
from datetime import datetime

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionFailed, OpskitError
from opskit.model.journal import Progress, Rollout, State
from opskit.model.policy import Jobs
from opskit.model.windows import next_opening
from opskit.remediation.engine import admission, approval
from opskit.remediation.engine.budgets import Budgets
from opskit.remediation.engine.detached import expiry
from opskit.remediation.engine.final_message import describe
from opskit.remediation.engine.fleet import WatchedFleet
from opskit.remediation.engine.notices import News, tell
from opskit.remediation.engine.occupancy import Occupancy
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.owned import HandedOver, Lost, Owned
from opskit.remediation.engine.pending_taint import Steering
from opskit.remediation.engine.rollout_ending import End, close
from opskit.remediation.engine.rollout_pages import Pages
from opskit.remediation.engine.run import Parent
from opskit.remediation.engine.spec import ActionSpec, Stop
from opskit.remediation.engine.takeover import Lookup
from opskit.remediation.engine.tally import Stage, Tally
from opskit.remediation.engine.turns import WIDEST_WAVE, Queue, idle_instead, next_turn
from opskit.remediation.engine.underway import Submit, Underway
from opskit.support.text import duration_text, name_list, stamp

_IDLE = "idle"
"""Under this name, a rollout's record says since when no node has been able to begin."""
_STALLED_AFTER = 900
_log = logging.getLogger("opskit.actions")


class RolloutDriver:
    def __init__(
        self,
        cluster: LiveCluster,
        owned: Owned[Rollout],
        spec: ActionSpec,
        submit: Submit,
        lookup: Lookup,
    ) -> None:
        self.paused = threading.Event()
        self._cluster = cluster
        self._owned = owned
        self._spec = spec
        self._submit = submit
        self._lookup = lookup
        self._policy = owned.record.options.policy
        self._steering = Steering(cluster, owned)
        self._pages = Pages(cluster, owned)
        self._parent = Parent(
            owned,
            WatchedFleet(cluster),
            self._why_stop,
            self._is_leaving,
            lambda: self._is_admitted,
        )
        self._wake = threading.Event()
        self._is_letting_go = False
        self._is_admitted = False
        self._next_opening: datetime | None = None
        self._has_looked_again = False
        """At every node that is held up, since an action last ended."""

    def run(self) -> Rollout:
        cluster = self._cluster
        owned = self._owned
        try:
            with owned.beating():
                self._tally = tally = patiently(cluster, lambda: Tally(cluster, owned.record))
                end = self._drive()
                close(cluster, owned, tally, self._pages, end, self._steering.end(owned.record))
        except Exception as error:
            raise self._interrupted(error) from error
        return owned.record

    def _drive(self) -> End:
        cluster = self._cluster
        self._underway = underway = Underway(
            cluster, self._parent, self._tally, self._submit, self._lookup, self._wake
        )
        with contextlib.suppress(Stop):  # The first look meets it again.
            self._why_not_admitted()
        underway.follow_what_was_begun()
        try:
            while not (end := self._look()):
                cluster.api.clock.sleep(cluster.config.timeouts.poll, self._wake)
        except Exception:
            # A node may be waiting for a job of many hours, and nobody would see it through.
            self._is_letting_go = self._policy.is_patient
            underway.await_all()
            raise
        return end

    def _look(self) -> End | None:
        self._wake.clear()
        tally = self._tally
        underway = self._underway
        if self._cluster.leaving.is_set():
            raise HandedOver(self._owned.record.id)
        patiently(self._cluster, self._owned.fence)
        if ended := underway.collect():
            self._parent.giving_way.clear()
            self._has_looked_again = False
            self._steering.back_to(m for m in ended if m.uid not in tally.nodes[Stage.TO_DO])
        end = self._end()
        waiting = ""
        try:
            waiting = "" if end else self._why_not_admitted() or self._why_outside_its_windows()
        except Stop as stop:
            end = End(stop.state, str(stop))
        if waiting:
            self._steering.back_to(self._owned.record.nodes)
        elif not end:
            self._steering.away_from(tally.among(Stage.TO_DO), until=self._is_halted)
            if self._policy.is_patient or not underway.names:
                self._begin()
                self._prefer_an_idle_canary()
        if underway.names or waiting or self._is_leaving():
            self._report(waiting)
            return None
        return end or self._end() or self._when_nothing_can_begin()

    def _is_leaving(self) -> bool:
        return self._is_letting_go or self._cluster.leaving.is_set()

    def _is_halted(self) -> bool:
        return bool(self._why_stop()) or self._is_leaving()

    def _why_stop(self) -> str:
        if self._tally.count(Stage.FAILED) > self._policy.max_failures:
            return "Its rollout has had too many failures."
        if self.paused.is_set() or self._owned.record.stop_requested_by:
            return "Its rollout was asked to stop."
        return ""

    def _end(self) -> End | None:
        """As it would end once the actions that are under way have."""
        tally = self._tally
        if tally.count(Stage.FAILED) > self._policy.max_failures:
            failed = (tally.tries[target.uid] for target in tally.among(Stage.FAILED))
            last = [tries[-1] for tries in failed if tries]
            is_cancelled = last and all(journal.state is State.CANCELLED for journal in last)
            why = f"Stopped at {last[-1 if self._policy.max_failures else 0]!r}" if last else ""
            return End(State.CANCELLED if is_cancelled else State.FAILED, why)
        if not tally.count(Stage.TO_DO):
            is_whole = tally.count(Stage.DONE) == len(self._owned.record.nodes)
            return End(State.SUCCEEDED if is_whole else State.INCOMPLETE)
        return End(State.PAUSED, f"Paused. {self._resume} to go on.") if self._why_stop() else None

    @property
    def _resume(self) -> str:
        record = self._owned.record
        return f"Run `opskit resume {record.id}{' --detach' if record.details.detached else ''}`"

    def _why_not_admitted(self) -> str:
        """What it waits for before anything may begin. Raises `Stop` if that will never come."""
        cluster = self._cluster
        owned = self._owned
        if self._is_admitted:
            return ""
        if expired := expiry(owned.record, cluster.now()):
            raise Stop(expired, State.REFUSED)
        why = patiently(cluster, lambda: approval.needed_for(cluster, owned.record, self._spec))
        if waiting := why and patiently(cluster, lambda: approval.pending(cluster, owned, why)):
            return waiting
        self._is_admitted = True
        if not any(self._tally.tries.values()):
            tell(cluster, News.STARTED, owned.record)
        return ""

    def _why_outside_its_windows(self) -> str:
        now = self._cluster.now()
        details = self._owned.record.details
        if not (opens := next_opening(self._policy.windows, now)):
            return ""
        if opens != self._next_opening and (idle := details.progress.get(_IDLE)):
            # The time until then does not count against the deadline.
            later = replace(idle, since=min(idle.since + (opens - now), opens))
            self._owned.amend(details=replace(details, progress={_IDLE: later}))
        self._next_opening = opens
        self._has_looked_again = False
        return f"Waiting for its window, which opens at {stamp(opens)}."

    def _begin(self) -> None:
        tally = self._tally
        underway = self._underway
        underway.refusal_for_all = ""
        while due := {target.name: target for target in underway.due()}:
            widest = WIDEST_WAVE if tally.has_a_canary else 1
            if len(underway.names) >= widest or underway.refusal_for_all or self._is_halted():
                return
            jobs = Occupancy(self._cluster, self._policy)
            budgets = self._budgets()
            queue = Queue(list(due), jobs, budgets)
            groups = next_turn(queue, jobs, budgets, widest, underway.names)
            began = [underway.begin([due[name] for name in group]) for group in groups]
            self._steering.back_to(tally.among(Stage.SKIPPED))
            if all(began) or underway.has_a_failure():  # Otherwise there is room for others.
                return

    def _waiting_for_jobs(self) -> list[str]:
        if self._policy.jobs is not Jobs.WAIT:
            return []
        return list(filter(Occupancy(self._cluster, self._policy).mates, self._underway.names))

    def _prefer_an_idle_canary(self) -> None:
        """Or one long job would keep the whole rollout from beginning."""
        tally = self._tally
        if tally.has_a_canary or not (busy := self._waiting_for_jobs()):
            return
        # One that has been tried might only be held up again, and the canary's wait be lost.
        untried = (m for m in self._underway.due() if not tally.tries[m.uid])
        names = [m.name for m in untried if m.uid not in tally.held_up]
        jobs = Occupancy(self._cluster, self._policy)
        if idle := idle_instead(names, jobs, self._budgets(), busy):
            why = f"It gave way to {idle} as the canary, since that one is idle."
            self._parent.giving_way.update(dict.fromkeys(busy, why))

    def _budgets(self) -> Budgets | None:
        if not (self._spec.budgeted and self._spec.subject.is_node):
            return None
        cluster = self._cluster
        fleet = self._parent.fleet
        return patiently(cluster, lambda: admission.budgets_now(cluster, self._policy, fleet))

    def _when_nothing_can_begin(self) -> End | None:
        tally = self._tally
        rollout = self._owned.record
        policy = self._policy
        why = self._underway.refusal_for_all or self._explain()
        idle = rollout.details.progress.get(_IDLE) or Progress(self._cluster.now())
        if self._seconds_since(idle.since) < policy.deadline:
            self._report(f"No node can begin yet. {why}", self._told_of(idle))
            return None
        if not self._has_looked_again:
            self._has_looked_again = True
            self._underway.end_every_rest()
            self._wake.set()
            return None
        if not policy.is_patient:
            return End(State.PAUSED, f"{why}\n{self._resume} once that is settled.")
        for target in tally.among(Stage.TO_DO):
            reason = tally.held_up.get(target.uid, why)
            tally.skip(
                target, f"It could not begin within {duration_text(policy.deadline)}. {reason}"
            )
        return End(State.INCOMPLETE)

    def _explain(self) -> str:
        """Note which nodes only the budget holds up, and return some node's reason."""
        tally = self._tally
        budgets = self._budgets()
        for target in self._underway.due():
            node = budgets.node(target.name) if budgets else None
            full = next(budgets.objections(node), None) if budgets and node else None
            if full:
                tally.hold_up(target, full.message)
        return next(reversed(tally.held_up.values()), "")

    def _told_of(self, idle: Progress) -> Progress:
        """Its `count` says whether people have been told."""
        waited = self._seconds_since(idle.since)
        if idle.count or waited < min(_STALLED_AFTER, self._policy.deadline / 2):
            return idle
        detail = f"No node has been able to begin for {duration_text(waited)}."
        tell(self._cluster, News.STALLED, self._owned.record, detail)
        return replace(idle, count=1)

    def _seconds_since(self, moment: datetime) -> float:
        return (self._cluster.now() - moment).total_seconds()

    def _report(self, waiting: str = "", idle: Progress | None = None) -> None:
        owned = self._owned
        names = self._underway.names
        was = owned.record
        now = f"; now {name_list(names)}" if names else ""
        if waiting and waiting not in was.message:
            _log.info("waiting", extra={"facts": {"id": was.id, "why": waiting}})
        if not waiting and (busy := self._waiting_for_jobs()):
            waiting = f"Waiting for the jobs on {name_list(busy)}."
        message = f"{self._tally.count(Stage.DONE):,} of {was.size:,} done{now}. {waiting}".strip()
        progress = {} if names else was.details.progress
        if idle:
            progress = {_IDLE: idle}
        record = self._tally.applied_to(was)
        details = replace(record.details, progress=progress)
        if (message, record.done, details) != (was.message, was.done, was.details):
            fields = {"message": message, "done": record.done, "details": details}
            patiently(self._cluster, lambda: owned.update(None, **fields))
        if (details.held_up, details.skipped) != (was.details.held_up, was.details.skipped):
            self._pages.store(with_done=False)

    def _interrupted(self, error: Exception) -> OpskitError:
        owned = self._owned
        id = self._owned.record.id
        if isinstance(error, Lost) and owned.is_lost:
            self._steering.after_losing()
            return error
        if not isinstance(error, HandedOver):
            owned.amend(message=f"Interrupted. {describe(error)}")
        with contextlib.suppress(OpskitError):
            owned.let_go()
        if isinstance(error, HandedOver):
            return HandedOver(id)
        if not owned.record.details.detached:  # A runner tries again, and tells only if that fails.
            tell(self._cluster, News.STALLED, owned.record, "Its runner was interrupted.")
        tidies = "" if self._policy.jobs is Jobs.SHOWN else ", which removes its taints"
        return ActionFailed(
            f"{id} was interrupted and begins no more nodes. {error} Run `opskit resume {id}` "
            f"to go on, or `opskit abort {id}`{tidies}. `opskit actions {id}` shows each node."
        )
