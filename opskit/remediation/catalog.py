"""The kinds of action that a connection knows: opskit's own, and its team's."""

import dataclasses
from collections.abc import Iterable

from opskit.config import Config
from opskit.errors import InvalidInput, did_you_mean
from opskit.model.journal import Journal, State, StepRecord
from opskit.remediation.actions import (
    burn_in,
    cordon,
    drain,
    end_claim,
    gpu_reset,
    migrate,
    reboot,
    terminate,
    uncordon,
)
from opskit.remediation.engine.driver import every_step
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import GATES, NO_ROUTE, ActionSpec, Done, Route, Step, Stop
from opskit.support.plugins import load_plugins

BUILT_IN = tuple(
    each.SPEC
    for each in (cordon, uncordon, drain, migrate, gpu_reset, reboot, terminate, burn_in, end_claim)
)


def choose(what: str, value: str, known: Iterable[str]) -> str:
    known = list(map(str, known))
    if value not in known:
        hint = did_you_mean(str(value), known) or f" Choose from: {', '.join(known)}."
        raise InvalidInput(f"There is no {what} {value!r}.{hint}")
    return value


def _as_spec(loaded: object) -> ActionSpec:
    if not isinstance(loaded, ActionSpec):
        raise InvalidInput(f"It is a {type(loaded).__name__}, and not an ActionSpec.")
    return loaded


class Catalog:
    """The kinds of action that a cluster's settings offer: `Catalog(cluster.config)`.

    Args:
        config: The settings, as `cluster.config` has them.

    Attributes:
        specs: By name, each `ActionSpec`.
        problems: Why any of a team's own kinds could not be loaded.
    """

    def __init__(self, config: Config) -> None:
        own, failures = load_plugins("opskit.actions", config.actions, _as_spec)
        self.problems = list(failures.values())
        """A team's kind that is broken must not keep anyone from a reboot."""
        self.specs: dict[str, ActionSpec] = {}
        for spec in (*BUILT_IN, *own):
            if self.specs.setdefault(spec.name, spec) is not spec:
                self.problems.append(f"Two actions are named {spec.name!r}. Rename your own.")

    @property
    def to_carry_out(self) -> dict[str, ActionSpec]:
        """With those that only a rollout begins."""
        inner = (spec.if_rebooted for spec in self.specs.values())
        return {spec.name: spec for spec in inner if spec} | self.specs

    def named(self, kind: str) -> ActionSpec:
        try:
            return self.specs[choose("action", kind, self.specs)]
        except InvalidInput as error:
            raise InvalidInput(" ".join((str(error), *self.problems))) from None

    def label(self, kind: str) -> str:
        known = self.to_carry_out
        return known[kind].label if kind in known else kind

    def to_resume(self, journal: Journal) -> tuple[ActionSpec, Route]:
        spec = self.to_carry_out.get(journal.kind)
        route = spec.route(journal.options.route) if spec else None
        if spec and route and not _unknown_steps(journal, spec, route):
            return spec, route
        message = (
            f"{journal.id} is a {journal.kind} with steps that this opskit does not know. Resume "
            "it with the release and the `actions` setting that began it, or abort it."
        )
        raise InvalidInput(" ".join((message, *self.problems)))

    def to_abort(self, journal: Journal) -> tuple[ActionSpec, Route]:
        """Any journal can be aborted. What cannot be undone from here is named in its ending."""
        spec = self.to_carry_out.get(journal.kind, drain.SPEC)
        route = spec.route(journal.options.route) or NO_ROUTE
        unknown = _unknown_steps(journal, spec, route)
        stand_ins = (_stand_in(each, each.name in journal.details.clean_up) for each in unknown)
        return dataclasses.replace(spec, steps=(*spec.steps, *stand_ins)), route


def _unknown_steps(journal: Journal, spec: ActionSpec, route: Route) -> list[StepRecord]:
    known = {*GATES, *(step.name for step in every_step(spec.steps_by(route)))}
    return [each for each in journal.steps if each.name not in known]


def _stand_in(record: StepRecord, is_clean_up: bool) -> Step:
    def give_up(run: Run) -> Done:
        raise Stop("This opskit does not know that step.", State.CANCELLED)

    def aftermath(run: Run) -> str:
        return f"What {record.title!r} began was not undone: this opskit does not know that step."

    if is_clean_up:
        undo = Step(record.name, record.title, give_up)
        return Step(f"before {record.name}", "", give_up, undo=undo)
    return Step(record.name, record.title, give_up, aftermath=aftermath if record.started else None)
