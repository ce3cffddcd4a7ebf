"""One action or rollout as its journal has it, with what can be done about it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from opskit.cluster.base import Change, Cluster
from opskit.errors import NotFound
from opskit.model.kinds import NODES
from opskit.remediation import (
    Catalog,
    Status,
    abort,
    pause,
    preview_resume,
    resume,
    review,
    rollout_nodes,
    runners,
    statuses,
)
from opskit.support.frames import texts
from opskit.support.text import duration_text, stamp
from opskit.widgets.actions import runs
from opskit.widgets.actions.basis import Basis
from opskit.widgets.actions.board import Nodes, board, what_an_abort_leaves, what_is_left
from opskit.widgets.actions.plan_card import PlanCard
from opskit.widgets.actions.question import Question
from opskit.widgets.actions.steps import burn_in_log, step_list
from opskit.widgets.actions.titles import is_a_journal, title_of
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    chip,
    fold,
    h,
    notice,
    row,
    tone_of,
)
from opskit.widgets.kit.links import Place, Target, link, linked, to_nodes
from opskit.widgets.kit.section import SCREEN, Host, Section, Slot, new_key

_RESUMABLE = ("stalled", "submitted", "paused")
_CUT_OFF = (
    "This kernel cannot write its journal, and is still running it. It goes on when the cluster "
    "answers, unless you stop it here."
)
_WHY_IT_STANDS = {
    "stalled": "Its runner is silent. If it has died, nothing more happens until someone resumes "
    "or aborts it. If it is only cut off, it goes on once it can.",
    "submitted": "No runner has begun it. It holds the lock until someone resumes or aborts it.",
}
_WITH_A_RUNNER = {
    "stalled": "Its runner is silent. Another takes it over within a few minutes.",
    "submitted": "A runner is about to claim it.",
}
_NO_RUNNER = (
    "No runner is alive, so nothing happens. Start `opskit runner`, resume it in this kernel, or "
    "abort it."
)
_AWAITING = "awaiting approval"


class ProgressCard(Section):
    period: float | None = 2
    loading = "Reading its journal…"

    def __init__(
        self, host: Host, cluster: Cluster, id: str, on_dismiss: Callable[[], None] | None = None
    ) -> None:
        super().__init__(host)
        self.id = id
        self._cluster = cluster
        self._cluster_name = ""
        self._on_dismiss = on_dismiss
        self._status: Status | None = None
        self._is_cut_off = False
        self._nodes: Nodes = []
        self._board: list[Child] = []
        self._question: Question | None = None
        self._answer = Slot(host)
        self._cancelling = False
        self._taking_over = ""
        """What was last confirmed here: "resuming" or "aborting"."""
        self._ending: list[Child] = []
        self._has_a_runner = False
        self._retry: PlanCard | None = None

    def parts(self) -> Iterable[Section]:
        return [self._retry] if self._retry else []

    def concerns(self, change: Change) -> bool:
        return is_a_journal(change) or (bool(self._ending) and change.kind is NODES)

    def load(self) -> None:
        status = next((s for s in statuses(self._cluster, ids=[self.id]) if s.id == self.id), None)
        if status is None and (self._status or not runs.was_begun_here(self.id)):
            raise NotFound(f"There is no journal {self.id}. It may have been pruned.")
        self._cluster_name = self._cluster_name or self._cluster.name
        known = status and runs.as_known_here(status)
        has_board = status and status.is_rollout and status.state != "unreadable"
        nodes = texts(rollout_nodes(self._cluster, self.id, fresh=False)) if has_board else []
        drawn = self._board if nodes == self._nodes else list(board(nodes))
        ending = list(what_is_left(self._cluster, nodes)) if known and not known.open else []
        needs_one = known and known.detached and known.open and known.state != "running"
        has_a_runner = bool(needs_one and self._cluster.live and runners(self._cluster))
        asked = self._question
        moved = asked and asked.basis and known and asked.basis.outdated_by(self._basis(known))
        with SCREEN:
            self._ending = ending
            self._has_a_runner = has_a_runner
            if moved and asked is self._question:
                self._question = None
                self._answer.show(notice(Tone.WARN, f"Since you asked, {moved}. Ask again."))
            if self._status and known and self._status.state != known.state:
                self._question = None
                self._cancelling = False
                if not self._answer.busy:
                    self._answer.show()
            self._is_cut_off = known is not status
            self._status = known
            self._nodes = nodes
            self._board = drawn
            self.period = None if known and not known.open else ProgressCard.period

    def _basis(self, status: Status) -> Basis:
        return Basis.read(self._cluster, status.nodes, with_pods=not status.jobs)

    def draw(self) -> Iterator[Child]:
        if (status := self._status) is None:
            yield h("p.busy.muted", "Starting…", role="status")
            return
        parent = status.rollout and link(Target(Place.ACTION, status.rollout), "Part of a rollout")
        who = status.user and f"By {status.requester} at {stamp(status.started)}: {status.reason}"
        where = f"{status.id} in {self._cluster_name}"
        yield h(
            ".card",
            row(
                h("span.headline", *linked(title_of(status), to_nodes(status.nodes))),
                chip(self._state(status), Tone.BUSY if self._underway else tone_of(status.state)),
                h("span.grow"),
                *self._buttons(status),
            ),
            h("p.muted.small", who, who and " · ", where, parent and " · ", parent),
            *(() if self._underway else self._notices(status)),
            bool(status.terms) and fold("terms", "Its terms", *(h("p", t) for t in status.terms)),
            self._draw_question(status),
            self._retry.view() if self._retry else None,
            *self._answer.draw(),
            *(self._board if status.is_rollout else [step_list(status)]),
            bool(status.log) and burn_in_log(status),
            key="progress",
            data_reveal=self._on_dismiss is not None and runs.was_begun_here(self.id),
        )

    @property
    def _underway(self) -> str:
        return self._taking_over if self._answer.busy else ""

    def _state(self, status: Status) -> str:
        if self._underway and status.open:
            return self._underway
        if status.state != "running" or not (status.stop_requested_by or self._cancelling):
            return status.state
        return "pausing" if status.is_rollout else "cancelling"

    def _notices(self, status: Status) -> Iterator[Child]:
        targets = to_nodes(status.nodes)
        if status.open and status.state != "running":
            yield notice(Tone.BAD, runs.interruption(self.id))
        if status.state == _AWAITING:
            needs = f"It holds and changes nothing until someone other than {status.user} approves."
            yield notice(Tone.WARN, needs, h("span", " "), f"`opskit approve {self.id}`")
            if status.detached and not self._has_a_runner:
                yield notice(Tone.BAD, "No runner is alive, so it would not begin even then.")
        elif status.detached and status.state in _WITH_A_RUNNER:
            coming = notice(Tone.BUSY, _WITH_A_RUNNER[status.state])
            yield coming if self._has_a_runner else notice(Tone.BAD, _NO_RUNNER)
        elif why := _WHY_IT_STANDS.get(status.state):
            yield notice(Tone.BAD if status.state == "stalled" else Tone.WARN, why)
        elif self._ending:
            yield from self._ending
            yield fold("ending", "In full", h("p", *linked(status.message, targets)))
        elif status.state != "running":
            yield notice(tone_of(status.state) or Tone.IDLE, *linked(status.message, targets))
        elif runs.interruption(self.id):
            yield notice(Tone.BAD, runs.interruption(self.id))
        elif self._is_cut_off:
            yield notice(Tone.BAD, _CUT_OFF)
        elif status.is_rollout and (status.stop_requested_by or self._cancelling):
            who = status.stop_requested_by or "you"
            yield notice(
                Tone.WARN, f"Pausing after this wave, as {who} asked. No more nodes begin."
            )
        else:
            yield status.is_rollout and h("p", *linked(status.message, targets))
            if status.detached:
                yield h("p.muted", "A runner carries it out. It needs no kernel.")
            elif runs.is_here(self.id):
                yield h("p.muted", "It runs in this kernel. If that dies, anyone can resume it.")

    def _buttons(self, status: Status) -> Iterator[Child]:
        why_not = "" if self._cluster.writable else "This connection is read-only."
        why_not = why_not or ("Wait for the last request." if self._answer.busy else "")
        if not status.open:
            if any(each["state"] != "succeeded" for each in self._nodes):
                yield button("Retry the rest…", self._ask_to_retry, why_not=why_not)
            if self._on_dismiss:
                yield button("Dismiss", self._on_dismiss, offline=True)
            return
        if status.state == _AWAITING:
            yield button("Review…", self._ask_to_approve, style="primary", why_not=why_not)
        elif status.state in _RESUMABLE:
            if status.state == "paused" or not self._has_a_runner:
                yield button("Resume…", self._ask_to_resume, style="primary", why_not=why_not)
        elif status.state == "running" and status.is_rollout:
            asked = "It has been asked to." if status.stop_requested_by or self._cancelling else ""
            here = runs.is_here(self.id)
            yield button("Pause", self._pause, why_not=why_not or asked, offline=here)
        elif runs.is_here(self.id):
            yield button("Cancel", self._cancel, offline=True)
            return
        yield button("Abort…", self._ask_to_abort, why_not=why_not)

    def _draw_question(self, status: Status) -> Child:
        if (asked := self._question) is None:
            return None
        # A rollout moves on while the question stands.
        left = list(what_an_abort_leaves(self._nodes)) if asked.verb == "Abort" else []
        return asked.draw(status, self._cluster.context, left, self._confirm, self._withdraw)

    def _ask_to_resume(self) -> None:
        status = self._status
        self._question = None
        self._taking_over = ""

        def ask() -> None:
            basis = self._basis(status) if status else None
            detach = self._has_a_runner
            where = "under a runner" if detach else "in this kernel"
            facts = [
                *preview_resume(self._cluster, self.id),
                f"It goes on from where it stopped, {where}. No signal is sent twice.",
            ]

            def do() -> None:
                runs.carry(resume(self._cluster, self.id, detach=detach))

            with SCREEN:
                if status and self._status and self._status.state == status.state:
                    self._question = Question(
                        "Resume", self._cluster_name, facts, new_key(), do, basis
                    )

        self._answer.run("Working out what is left", ask)

    def _ask_to_abort(self) -> None:
        limit = "It undoes what it safely can. An eviction or a signal cannot be taken back."
        self._question = Question(
            "Abort", self._cluster_name, [limit], new_key(), partial(abort, self._cluster, self.id)
        )

    def _ask_to_approve(self) -> None:
        self._question = None
        self._taking_over = ""

        def ask() -> None:
            read = review(self._cluster, self.id)
            facts = list(read.facts)
            key = new_key()
            with SCREEN:
                self._question = Question(
                    "Approve",
                    self._cluster_name,
                    facts,
                    key,
                    read.approve,
                    plan=read.plan,
                    why_not=read.why_not,
                )

        self._answer.run("Reading the request", ask)

    def _ask_to_retry(self) -> None:
        status = self._status
        catalog = Catalog(self._cluster.config)
        if status is None or status.kind not in catalog.specs:
            self._answer.show(notice(Tone.BAD, "Your settings do not have this kind of action."))
            return

        def started(_: PlanCard, id: str) -> None:
            self._retry = None
            self._answer.show(h("p", "Retried. ", link(Target(Place.ACTION, id), "Follow that")))

        def ask() -> None:
            spec = catalog.specs[status.kind]
            known = self._cluster.read(NODES)
            undone = (each["node"] for each in self._nodes if each["state"] != "succeeded")
            names = [name for name in undone if known.get(name) or not spec.subject.is_node]
            discard = partial(setattr, self, "_retry", None)
            with SCREEN:
                self._retry = PlanCard(
                    self.host,
                    self._cluster,
                    spec,
                    names,
                    tuple,
                    on_start=started,
                    on_discard=discard,
                    retry_of=status,
                )

        self._answer.run("Working out what is left", ask)

    def _withdraw(self) -> None:
        self._question = None

    def _confirm(self) -> None:
        asked = self._question
        self._question = None

        if asked is None:
            return

        def act() -> None:
            asked.do()

        if asked.verb == "Approve":
            self._answer.run("Approving", act)
            return
        self._taking_over = "resuming" if asked.verb == "Resume" else "aborting"
        lease = duration_text(self._cluster.config.timeouts.lease)
        doing = (
            f"{self._taking_over.capitalize()}. A silent runner is first given {lease} to answer"
        )
        self._answer.run(doing, act)

    def _pause(self) -> None:
        self._taking_over = ""
        if runs.is_here(self.id):
            self._cancel()
        self._answer.run("Asking it to pause", lambda: pause(self._cluster, self.id))

    def _cancel(self) -> None:
        self._cancelling = True
        runs.cancel(self.id)
