"""One kind of action on fixed nodes, from its plan to its start."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from opskit.cluster.base import Change, Cluster
from opskit.errors import ActionRefused
from opskit.remediation import ActionSpec, Plan, RolloutPlan, Status, plan, plan_retry, plan_rollout
from opskit.support.text import count
from opskit.widgets.actions import runs
from opskit.widgets.actions.basis import Basis, is_locked
from opskit.widgets.actions.choices import NAMES, Choices, Options, with_option
from opskit.widgets.actions.preview import OVERRIDE, preview
from opskit.widgets.actions.titles import is_a_journal, titled
from opskit.widgets.kit import controls
from opskit.widgets.kit.controls import Values, button
from opskit.widgets.kit.elements import Child, Tone, fold, h, muted, notice, row
from opskit.widgets.kit.section import SCREEN, Host, Section, describe, in_background, new_key

_LOCKED = "locked"
_OUTDATED = "Since this plan was made, {}. Plan again if it is still needed."
_UNLOCKED = "the lock that stood in the way has been released"


@dataclass
class _Round:
    """One planning. A new one takes its place whole, so a slow answer lands on no later choice."""

    options: Options
    plan: Plan | RolloutPlan | None = None
    shown: list[Child] = field(default_factory=list)
    basis: Basis | None = None
    doing: str = "Planning"
    locked: bool = False
    error: str = ""
    """Why there is no plan, or no longer one."""
    outdated: str = ""
    refusal: str = ""
    """What the form still lacks."""

    @property
    def is_starting(self) -> bool:
        return bool(self.plan and self.doing)

    @property
    def is_hopeless(self) -> bool:
        return self.plan is not None and not all(each.overridable for each in self.plan.blockers)

    @property
    def why_not(self) -> str:
        """Why it cannot be confirmed."""
        if self.doing:
            return f"{self.doing}…"
        if self.plan is None:
            return "There is no plan."
        return "It is blocked; see above." if self.is_hopeless else ""


class PlanCard(Section):
    """`on_start` is given the card, and the id of the action that it has started.

    With `retry_of`, it plans that rollout again, and `nodes` are those that it left undone.
    """

    period = 2
    loading = ""

    def __init__(
        self,
        host: Host,
        cluster: Cluster,
        spec: ActionSpec,
        nodes: Sequence[str],
        faulty_gpus: Callable[[], Sequence[str]],
        *,
        on_start: Callable[["PlanCard", str], None],
        on_discard: Callable[[], None],
        retry_of: Status | None = None,
    ) -> None:
        super().__init__(host)
        self.spec = spec
        self._cluster = cluster
        self._cluster_name = cluster.context
        """Until a plan has its whole name, which may take a request."""
        self._nodes = list(nodes)
        self._on_start = on_start
        self._on_discard = on_discard
        self._earlier = retry_of
        self._retry_of = retry_of.id if retry_of else ""
        self._phrase = nodes[0] if len(nodes) == 1 and not retry_of else count(len(nodes), "node")
        self._title = titled(spec.label, self._phrase)
        self._consent = new_key()
        """The key of the typed name, which must be typed again once the facts have changed."""
        self._faulty_gpus = faulty_gpus
        self._round = _Round({})
        self._plan({"detach": True} if retry_of and retry_of.detached else {})

    def concerns(self, change: Change) -> bool:
        return is_a_journal(change)

    def load(self) -> None:
        now = self._round
        if now.doing or now.outdated:
            return
        outdated = now.basis.outdated_by(self._basis(now.options)) if now.basis else ""
        if now.locked and not is_locked(self._cluster, self._nodes):
            outdated = _UNLOCKED
        with SCREEN:
            if outdated and now is self._round:
                self.withdraw(outdated)

    def withdraw(self, why: str) -> None:
        """Unless it has been confirmed, or shows why it failed."""
        now = self._round
        if not (now.is_starting or (now.error and not now.locked)):
            self._round = _Round(now.options, doing="", outdated=why)
            self._consent = new_key()

    def _basis(self, options: Options) -> Basis:
        """A policy for jobs covers those that arrive, or a busy fleet would void every plan."""
        has_a_policy = self._earlier.jobs if self._earlier else "jobs" in options
        with_pods = self.spec.evicts and not has_a_policy
        return Basis.read(self._cluster, self._nodes, with_pods=with_pods)

    def _plan(self, options: Options) -> None:
        options = dict(options)
        # The last plan stays meanwhile, in grey, or the form would jump under the user's hands.
        now = self._round = _Round(options, shown=self._round.shown)

        def work() -> None:
            try:
                if self.spec.choose_gpus and "gpus" not in options and not self._retry_of:
                    options["gpus"] = ",".join(self._faulty_gpus()) or "all"
                basis = self._basis(options)
                made = self._made(options)
                shown = list(preview(made))
                locked = any(b.code == _LOCKED for b in made.blockers)
                with SCREEN:
                    self._cluster_name = made.cluster
                    now.plan = made
                    now.shown = shown
                    now.basis = basis
                    now.locked = locked
            except Exception as error:
                now.error = describe(error)
                now.shown = []
            now.doing = ""

        in_background(self.host, work)

    def _set(self, name: str, value: str) -> None:
        if (options := with_option(self._round.options, name, value)) != self._round.options:
            self._plan(options)

    def _confirm(self, values: Values) -> None:
        now = self._round
        if now.plan is None or now.doing:
            return
        options = now.options
        for name in values.keys() & NAMES:
            options = with_option(options, name, values[name])
        if options != now.options:
            self._plan(options)
            self._round.refusal = (
                "An option was changed, so this is a new plan. Read it, and confirm."
            )
            return
        try:
            confirmed = self._confirmed(now.plan, values)
        except Exception as error:
            now.refusal = describe(error)
            return
        now.refusal = ""
        now.doing = "Submitting" if "detach" in options else "Checking again, and taking the lock"
        in_background(self.host, partial(self._start, now, confirmed))

    def _confirmed(self, made: Plan | RolloutPlan, values: Values) -> Plan | RolloutPlan:
        ticked = [
            k.removeprefix(OVERRIDE) for k, on in values.items() if on and k.startswith(OVERRIDE)
        ]
        confirmed = made.confirmed(values.get("reason", ""), ticked)
        if unticked := dict.fromkeys(each.override or each.message for each in confirmed.blockers):
            raise ActionRefused(f"It is blocked. To go on, tick: {'; '.join(unticked)}.")
        if not values.get("reason", "").strip():
            raise ActionRefused("Give a reason. It goes in the journal.")
        if values.get("typed", "").strip() != self._phrase:
            raise ActionRefused(f"Type “{self._phrase}” to confirm.")
        return confirmed

    def _start(self, now: _Round, confirmed: Plan | RolloutPlan) -> None:
        try:
            runs.carry(confirmed.start())
        except Exception as error:
            locked = isinstance(error, ActionRefused) and _LOCKED in error.codes
            with SCREEN:
                self._round = _Round(now.options, doing="", error=describe(error), locked=locked)
                self._consent = new_key()
                self.host.alert(self.key, f"{self._title} did not start. {describe(error)}")
        else:
            with SCREEN:
                self._on_start(self, confirmed.id)

    def draw(self) -> Iterator[Child]:
        now = self._round
        what = self._title
        before = self._earlier.reason if self._earlier else ""
        reason = controls.field(
            "Reason", "reason", before, hint="Ticket and cause, for the journal"
        )
        ask = h("span", "Type ", h("code", self._phrase), " to confirm")
        typed = controls.field(ask, "typed", key=self._consent)
        outdated = now.outdated and _OUTDATED.format(now.outdated)
        yield h(
            ".card",
            controls.form(
                h("p.headline", f"{what} in {self._cluster_name}?"),
                h(".stack" if now.plan else ".stack.stale", *now.shown),
                *(() if now.is_starting else self._choices(now.options)),
                notice(Tone.BAD, now.error),
                notice(Tone.WARN, outdated),
                h(".row", reason, typed, hidden=now.is_hopeless),
                notice(Tone.BAD, now.refusal),
                row(*self._buttons(now, what)),
                key="plan",
            ),
            fold("python", "The same in Python", h("pre", self._call(now.options))),
            # Again once the plan has filled it.
            data_reveal=now.plan.id if now.plan else "empty",
        )

    def _buttons(self, now: _Round, what: str) -> Iterator[Child]:
        confirm_key = now.plan.id if now.plan else "none"
        yield controls.submit(
            f"Confirm: {what}", self._confirm, key=confirm_key, style="danger", why_not=now.why_not
        )
        if not now.doing and (not now.plan or now.plan.blockers):
            yield button("Plan again", partial(self._plan, now.options))
        if not now.is_starting:
            yield button("Discard", self._on_discard, offline=True)
        if now.doing:
            yield h("span.busy.muted", now.why_not, role="status")
        elif now.plan:
            tick = "Tick each override to go on. " if now.plan.blockers else ""
            yield muted(now.why_not or f"{tick}Nothing has been changed yet.")

    def _choices(self, options: Options) -> Iterable[Child]:
        burn_ins = list(self._cluster.config.burn_in)
        choices = Choices(self.spec, len(self._nodes) > 1, burn_ins, options, self._set)
        return [row(choices.detach())] if self._retry_of else choices.draw()

    def _made(self, options: Options) -> Plan | RolloutPlan:
        cluster = self._cluster
        kind = self.spec.name
        nodes = self._nodes
        if self._retry_of:
            return plan_retry(cluster, self._retry_of, detach="detach" in options)
        given = {name: value for name, value in options.items() if value}
        if len(nodes) == 1:
            return plan(cluster, kind, nodes[0], **given)
        return plan_rollout(cluster, kind, nodes, **given)

    def _call(self, options: Options) -> str:
        nodes = self._nodes
        if self._retry_of:
            detach = "detach" in options
            return f"opskit.remediation.plan_retry(cluster, {self._retry_of!r}, {detach=}).run()"
        function, target = ("plan", nodes[0]) if len(nodes) == 1 else ("plan_rollout", nodes)
        extra = "".join(f", {name}={value!r}" for name, value in options.items())
        return (
            f'opskit.{function}(cluster, {self.spec.name!r}, {target!r}, reason="..."{extra}).run()'
        )
