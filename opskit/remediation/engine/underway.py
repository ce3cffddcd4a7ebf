"""The actions of a rollout that are under way: beginning them, and seeing them end."""

import contextlib
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from opskit.cluster.live import LiveCluster
from opskit.errors import ActionFailed, ActionRefused, NotFound, OpskitError
from opskit.model.journal import Journal, PlannedNode, State
from opskit.model.journal_encoding import read_stored
from opskit.remediation.engine.blocker import Code
from opskit.remediation.engine.driver import carry
from opskit.remediation.engine.handle import in_background
from opskit.remediation.engine.outages import is_outage, patiently
from opskit.remediation.engine.owned import HandedOver, Lost
from opskit.remediation.engine.records import locate
from opskit.remediation.engine.rollout_ending import await_all
from opskit.remediation.engine.run import Parent, Run
from opskit.remediation.engine.spec import LOCK
from opskit.remediation.engine.submission import withdraw
from opskit.remediation.engine.takeover import Lookup, follow
from opskit.remediation.engine.tally import Stage, Tally

Submit = Callable[[Parent, PlannedNode, str], Run]
"""Plans one node afresh and submits its action with that id, or raises `ActionRefused`."""

_ABOUT_EVERY_NODE = {
    Code.CIRCUIT_BREAKER,
    Code.LOCK_NAMESPACE,
    Code.READ_ONLY,
    Code.UNREADABLE_JOURNAL,
    Code.WRONG_CLUSTER,
}
_PERHAPS_ABOUT_EVERY_NODE = {Code.RBAC, Code.ROUTE}
_MOST_DOUBTS = 3
_FIRST_REST = 6
_LONGEST_REST = 120
"""In polls: how long a node that was held up is left alone."""


class Underway:
    def __init__(
        self,
        cluster: LiveCluster,
        parent: Parent,
        tally: Tally,
        submit: Submit,
        lookup: Lookup,
        wake: threading.Event,
    ) -> None:
        self.refusal_for_all = ""
        """One that the next node would meet too, so that there is no point in trying it now."""
        self._wake = wake
        self._cluster = cluster
        self._parent = parent
        self._tally = tally
        self._submit = submit
        self._lookup = lookup
        self._clock = cluster.api.clock
        self._futures: dict[PlannedNode, Future[Journal]] = {}
        self._resting: dict[str, float] = {}
        """By UID, until when."""
        self._rests = Counter[str]()
        self._doubts = 0

    @property
    def names(self) -> list[str]:
        return [target.name for target in self._futures]

    def due(self) -> list[PlannedNode]:
        now = self._clock.monotonic()
        return [m for m in self._tally.among(Stage.TO_DO) if self._resting.get(m.uid, now) <= now]

    def end_every_rest(self) -> None:
        self._resting.clear()

    def follow_what_was_begun(self) -> None:
        for target in self._tally.among(Stage.UNDERWAY):
            journal = self._tally.tries[target.uid][-1]
            self._launch(target, journal, functools.partial(self._follow, journal.id))

    def collect(self) -> list[PlannedNode]:
        """Those whose action has ended since. Raises what kept one from its end."""
        ended = [target for target, future in self._futures.items() if future.done()]
        for target in ended:
            try:
                journal = self._futures.pop(target).result()
            except NotFound:
                if not self._was_withdrawn(target):
                    raise
                self._tally.forget(target)
            else:
                if self._tally.note(target, journal) is Stage.TO_DO:
                    self._rest(target)
        return ended

    def begin(self, group: Sequence[PlannedNode]) -> bool:
        """Whether all of them began. All are locked before any acts, since they share a job."""
        runs: dict[PlannedNode, Run] = {}
        try:
            for target in group:
                if not (self.refusal_for_all or self._is_halted()) and (run := self._try(target)):
                    runs[target] = run
        finally:
            for target, run in runs.items():
                self._launch(target, run.journal, functools.partial(self._carry, run))
        return len(runs) == len(group)

    def has_a_failure(self) -> bool:
        """Among those that have ended and have yet to be collected."""
        ended = (future for future in self._futures.values() if future.done())
        return any(f.exception() or f.result().state is not State.SUCCEEDED for f in ended)

    def await_all(self) -> None:
        await_all(self._cluster, list(self._futures.values()))

    def _is_halted(self) -> bool:
        return bool(self._parent.why_stop()) or self._parent.is_leaving() or self.has_a_failure()

    def _try(self, target: PlannedNode) -> Run | None:
        id = self._tally.next_id(target)
        try:
            run = patiently(self._cluster, lambda: self._submit(self._parent, target, id))
        except ActionRefused as refusal:
            if Code.USED in refusal.codes:  # An earlier runner's last write has landed late.
                self._follow_late(target, id)
            elif Code.CHANGED in refusal.codes:
                self._tally.skip(target, str(refusal))
            else:
                self._put_off(target, refusal)
            return None
        except OpskitError as error:
            if is_outage(error) or isinstance(error, Lost | ActionFailed):
                raise
            self._put_off(target, ActionRefused(str(error), [Code.RBAC]))  # Or admission's doing.
            return None
        self._doubts = 0
        return run if self._may_go_on(run) else None

    def _put_off(self, target: PlannedNode, refusal: ActionRefused) -> None:
        self._tally.hold_up(target, str(refusal))
        self._rest(target)
        self._doubts = self._doubts + 1 if refusal.codes & _PERHAPS_ABOUT_EVERY_NODE else 0
        if refusal.codes & _ABOUT_EVERY_NODE or self._doubts >= _MOST_DOUBTS:
            self.refusal_for_all = str(refusal)

    def _rest(self, target: PlannedNode) -> None:
        """A rollout that is not patient comes back to it once the others are through."""
        polls = min(_FIRST_REST * 2 ** min(self._rests[target.uid], 10), _LONGEST_REST)
        self._rests[target.uid] += 1
        is_patient = self._parent.owned.record.options.policy.is_patient
        seconds = polls * self._cluster.config.timeouts.poll if is_patient else math.inf
        self._resting[target.uid] = self._clock.monotonic() + seconds

    def _may_go_on(self, run: Run) -> bool:
        """Asked once the journal exists: an abort has then either seen it, or is heard here."""
        try:
            patiently(self._cluster, self._parent.owned.beat)
        except OpskitError as error:
            withdraw(run, error)
            raise
        if self._parent.why_stop():
            withdraw(run, "Its rollout was stopped.")
            return False
        return True

    def _carry(self, run: Run) -> Journal:
        try:
            return carry(run)
        except Lost as lost:
            if lost.abandoned or isinstance(lost, HandedOver):
                raise
        return self._follow(run.journal.id)  # Someone has taken it over.

    def _follow(self, id: str) -> Journal:
        return follow(self._cluster, id, self._lookup, self._parent)

    def _follow_late(self, target: PlannedNode, id: str) -> None:
        with contextlib.suppress(NotFound):  # It has been withdrawn again.
            journal = read_stored(
                Journal, patiently(self._cluster, lambda: locate(self._cluster, id))
            )
            self._launch(target, journal, functools.partial(self._follow, id))

    def _was_withdrawn(self, target: PlannedNode) -> bool:
        steps = self._tally.tries[target.uid][-1].steps
        return not any(step.started for step in steps if step.name != LOCK)

    def _launch(self, target: PlannedNode, journal: Journal, work: Callable[[], Journal]) -> None:
        self._tally.note(target, journal)
        future = self._futures[target] = in_background(self._clock, f"opskit-{target.name}", work)
        future.add_done_callback(lambda _: self._wake.set())
