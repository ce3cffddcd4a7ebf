"""The parts that a kind of action is declared with."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from opskit.cluster.live import LiveCluster
from opskit.errors import InvalidInput
from opskit.kube.api import Api
from opskit.model.claims import NodeClaim
from opskit.model.journal import State
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.remediation.engine.draft import Check, Draft, PodFate

if TYPE_CHECKING:
    from opskit.remediation.engine.run import Run

LOCK = "lock"
UNLOCK = "unlock"
"""The names of the steps that the engine puts around every action."""
APPROVAL = "approval"
RECHECK = "recheck"
GATES = (APPROVAL, RECHECK)
"""And of those that may come before the lock. The first release stops at a name that is new."""
BURN_IN = "burn-in"
_NAME = re.compile(r"[a-z]([a-z0-9-]{0,28}[a-z0-9])?")


@dataclass(frozen=True)
class Done:
    """A step's answer when it has nothing more to do.

    Attributes:
        note: What it found or did, for the journal.
    """

    note: str = ""


@dataclass(frozen=True)
class Wait:
    """A step's answer when it wants to be called again after `timeouts.poll`.

    Attributes:
        why: What it waits for, which is shown meanwhile.
        timeout: The seconds after which the action fails. They count from the step's stored start,
            so a resume does not renew them.
    """

    why: str
    timeout: float
    _: KW_ONLY
    expired: "Stop | Callable[[], Done] | None" = None
    """In place of that failure: another `Stop`, or a function that raises one or returns `Done`."""
    progress: int = 0
    """When this rises, the timeout counts from then."""


class Stop(Exception):
    """Raised by a step, to end the action. The `undo` of each step still runs.

    Args:
        message: What went wrong and what to do next, for the action's last message.

    Attributes:
        state: How it ends: "failed", "blocked", "refused" or "cancelled".
        keep_cordon: Whether the action's own cordon stays. By default it does after the first two.

    Raises:
        InvalidInput: The state is one that no step can stop with, such as "succeeded".
    """

    def __init__(
        self, message: str, state: str = State.FAILED, *, keep_cordon: bool | None = None
    ) -> None:
        super().__init__(message)
        self.state = State(state)
        if self.state in (State.SUCCEEDED, State.RUNNING, State.PAUSED):
            raise InvalidInput(f"A step cannot stop an action as {state}. Return Done instead.")
        undone = self.state in (State.CANCELLED, State.REFUSED)
        self.keep_cordon = not undone if keep_cordon is None else keep_cordon


@dataclass(frozen=True)
class Step:
    """One step of an action.

    Attributes:
        name: What journals know it by, so keep it from one version to the next.
        title: What people are shown.
        do: Is given a `Run`. It looks, acts if that is needed, and returns `Done` or `Wait`. It
            must be safe to repeat, since it is called again after a `Wait`, an outage or a crash.
        check: Is given a `Draft` while the plan is made, and yields each `Blocker` and `Note`.
        undo: A step that runs at the end, whatever the outcome, and even if this one never began.
        proves: Whether its note is a part of a success's message.
    """

    name: str
    title: str
    do: Callable[["Run"], Done | Wait]
    _: KW_ONLY
    check: Check | None = None
    undo: "Step | None" = None
    when: Callable[[Draft], bool] | None = None
    """Whether a plan has it at all."""
    proves: bool = False
    fates: Callable[[Draft], list[PodFate]] | None = None
    """For a step that evicts. The first of them in a plan decides for every pod."""
    reserves: bool = False
    lasts: bool = False
    """Its `undo` changes nothing after a success, unless that puts the node back in service."""
    harmless_to_skip: bool = False
    """For an `undo`: the node may go back to service even if this could not be done."""
    invariant: Callable[["Run", Node], None] | None = None
    """Once it is done, this is called before each later harm, and raises if it has been undone."""
    aftermath: Callable[["Run"], str] | None = None
    """What it may have left going, for any ending but success."""
    harmless: bool = False
    """An action that has got no further than such steps may be called off, and begun again."""
    after: "Step | None" = None
    """One that comes just before it, in every kind that has it."""


@dataclass(frozen=True)
class Route:
    """One way to carry out the heart of an action."""

    name: str
    reason: str
    steps: tuple[Step, ...]
    _: KW_ONLY
    is_default: Callable[[LiveCluster, Node], bool] | None = None
    """The first route for which this holds is chosen. If there is none, the first is."""
    by_hand: bool = False
    says_ready: Callable[["Run"], bool | None] | None = None
    """A second opinion on whether the machine is back. None is no opinion."""


NO_ROUTE = Route("", "", ())
THE_ROUTE = Step("the-route", "", lambda run: Done())
"""Where the chosen route's steps go. They take the place of any later step of the same name."""


@dataclass(frozen=True)
class Subject:
    """What an action is on. Anything that is no Node is read into a stand-in for one."""

    read: Callable[[Api, str], Node | None]
    claim: Callable[[Api, str], NodeClaim | None] | None = None
    """For a stand-in: the claim that it stands for."""

    @property
    def is_node(self) -> bool:
        return self is NODE


NODE = Subject(lambda api, name: api.get(NODES, name))


@dataclass(frozen=True)
class ActionSpec:
    """A kind of action. Name yours under `actions` in opskit.toml.

    The plan, the button, the lock, the journal, the budgets and the guards come with every kind.

    Attributes:
        name: What `plan` and `opskit act` are given: up to 30 small letters, digits and hyphens.
        label: The text of its button.
        steps: Each `Step`, in the order in which they run.
        checks: Functions that are given a `Draft`, and yield each `Blocker` and `Note` of its plan.
        summary: The first words of a success's message.
        repair: Whether a success gives the node back to service. Otherwise its cordon stays.

    Raises:
        InvalidInput: The name cannot be used, or two steps have one name.

    Example:
        >>> from opskit.remediation import CORDON, PROTECT, ActionSpec, Done, Step
        >>> def label_it(run):
        ...     run.edit_node(lambda node: {"metadata": {"labels": {"example.com/rma": "open"}}})
        ...     return Done()
        >>> steps = (PROTECT, CORDON, Step("label", "Label it for the vendor", label_it))
        >>> SET_ASIDE = ActionSpec("set-aside", "Set aside", steps)
    """

    name: str
    label: str
    steps: Sequence[Step]
    _: KW_ONLY
    checks: Sequence[Check] = ()
    summary: str = "Done."
    repair: bool = False
    routes: Sequence[Route] = ()
    conditions: Sequence[str] = ()
    """Those that its journal starts with, as Unknown."""
    budgeted: bool = True
    removes_node: bool = False
    usual_seconds: float = 600
    """For a rollout's estimate, until the cluster has such an action on record."""
    harmless_until_signal: bool = False
    """So a failure with no signal sent gives a healthy node back to service."""
    summary_names_cordon: bool = False
    choose_gpus: Callable[[Node, Iterable[str]], tuple[str, ...]] | None = None
    subject: Subject = NODE
    without_node: "ActionSpec | None" = None
    """Planned in its place, for a name that is no Node's."""
    if_rebooted: "ActionSpec | None" = None
    """What a rollout may do in its place, on a node that someone else has rebooted."""
    counts_as: str = ""
    """For one of those two: the kind whose place it takes."""

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name) or self.name == "rollout":
            raise InvalidInput(
                f"{self.name!r} cannot name an action. Use up to 30 small letters, digits and "
                "hyphens."
            )
        if strays := [each for each in self.steps if not isinstance(each, Step)]:
            raise InvalidInput(f"{strays[0]!r} is not a Step. Wrap it: Step(name, title, do).")
        undoing = (step.undo for step in self.steps if step.undo)
        names = Counter([LOCK, UNLOCK, *GATES, *(step.name for step in (*self.steps, *undoing))])
        if twice := [name for name, times in names.items() if times > 1]:
            raise InvalidInput(f"{self.name} has two steps named {twice[0]!r}. Rename one.")

    def route(self, name: str) -> Route | None:
        return next((r for r in self.routes or (NO_ROUTE,) if r.name == name), None)

    def steps_by(self, route: Route) -> list[Step]:
        steps: dict[str, Step] = {}
        for listed in self.steps:
            for step in route.steps if listed is THE_ROUTE else (listed,):
                for each in filter(None, (step.after, step)):
                    steps.setdefault(each.name, each)
        return list(steps.values())

    @property
    def evicts(self) -> bool:
        return any(step.fates for step in self._steps_by_any_route)

    @property
    def idle_on_success(self) -> set[str]:
        """The clean-up steps that are only for when it goes wrong, which no plan promises."""
        if self.repair and not self.removes_node:
            return set()
        return {step.undo.name for step in self.steps if step.lasts and step.undo}

    @property
    def can_reserve(self) -> bool:
        return any(step.reserves for step in self._steps_by_any_route)

    @property
    def can_wait(self) -> bool:
        """For a node's jobs to finish."""
        return any(step.after for step in self._steps_by_any_route)

    @property
    def offers_burn_in(self) -> bool:
        return any(step.name == BURN_IN for step in self.steps)

    @property
    def offers_reserve(self) -> bool:
        """As a choice, which no route makes for the user."""
        return any(step.reserves for step in self.steps)

    @property
    def _steps_by_any_route(self) -> list[Step]:
        return [step for route in self.routes or (NO_ROUTE,) for step in self.steps_by(route)]


def clean_up_after(steps: Sequence[Step]) -> list[Step]:
    """What was done last is undone first."""
    return [step.undo for step in reversed(steps) if step.undo]
