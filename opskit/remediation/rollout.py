"""One action over many nodes, previewed as a whole."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable

import pandas as pd
from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster, live
from opskit.errors import InvalidInput, NotFound
from opskit.model.journal import DETAILS_FORMAT, FORMAT, Details, Rollout, State
from opskit.model.kinds import NODES
from opskit.model.selectors import parse_selector
from opskit.remediation.catalog import Catalog
from opskit.remediation.cost import Cost
from opskit.remediation.custody import Custody
from opskit.remediation.engine.blocker import Blocker, Code, refuse
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.handle import Running
from opskit.remediation.engine.occupancy import Occupancy
from opskit.remediation.engine.records import find, new_id
from opskit.remediation.engine.rollout_pages import store_pages
from opskit.remediation.engine.spec import ActionSpec
from opskit.remediation.engine.submission import leave_for_another, store
from opskit.remediation.engine.turns import in_order
from opskit.remediation.forecast import Forecast, forecast
from opskit.remediation.plans import Asked, propose
from opskit.remediation.proposal import Proposal, require_a_reason, without_the_budgets_override
from opskit.remediation.request import override_codes
from opskit.remediation.stored_rollout import drive
from opskit.remediation.terms import Deadline, Terms, in_words, policy_for
from opskit.support.frames import frame
from opskit.support.text import count, name_list

_MOST_LINES = 20
_TEMPORARY = (
    Code.BEING_REMOVED,
    Code.BUDGET,
    Code.LOCKED,
    Code.MIGRATING,
    Code.OTHER_ACTOR,
    Code.WAIT_FOR_PDB,
)


def plan_rollout(
    cluster: Cluster,
    kind: str,
    nodes: Iterable[str] | None = None,
    *,
    selector: str | None = None,
    reason: str = "",
    gpus: str | None = None,
    route: str | None = None,
    overrides: str | Iterable[str] = (),
    drain_timeout: float | None = None,
    reserve: bool = False,
    jobs: str | None = None,
    deadline: Deadline = None,
    max_failures: int = 0,
    window: str | Iterable[str] | None = None,
    accept_reboots: bool = False,
    burn_in: str | None = None,
    peer: str | None = None,
    detach: bool = False,
) -> "RolloutPlan":
    """Plan one action over many nodes, a canary first. Nothing is written until the plan is run.

    With any of `jobs`, `deadline`, `window` and `detach`, it waits for nodes that are held up, and
    begins one whenever there is room. Without them it goes in waves, and pauses when it is stuck.

    Args:
        cluster: From `connect`.
        kind: Such as "reboot". `plan` lists them.
        nodes: Their names. Give either this or `selector`.
        selector: A label selector, such as "pool=h100".
        reason: Why, for the journal. A plan cannot be run without one.
        gpus: For gpu-reset, where it must be "all".
        route: How the hardware step is done: "csp", "janitor", "karpenter", "job" or "manual".
            For migrate it is "holds" or "koordinator". By default opskit chooses, and says why.
        overrides: The codes of the blockers to lift, such as "local-data".
        drain_timeout: The seconds that evictions may take. By default, `timeouts.drain`.
        reserve: Whether to reserve room on other nodes, through Koordinator, before evicting.
        jobs: "wait" cordons a node until its jobs have finished. "evict" evicts whatever runs there
            at its turn. By default only the jobs that the preview shows are evicted.
        deadline: How long a node waits for its jobs, and the rollout for nodes that are held up:
            seconds, a timedelta, or text such as "6h". By default, `timeouts.jobs`.
        max_failures: How many nodes may fail without stopping it.
        window: When nodes may begin, as in "Mon-Fri 22:00-06:00 Europe/Berlin". Or several such.
        accept_reboots: For reboot: a node that someone else reboots counts, once it is verified.
        burn_in: The name of a test under `[burn_in]` in the settings. A node must pass it before
            it is uncordoned.
        peer: A node that is known to be good, to run that test together with.
        detach: Running the plan then only submits it, and `opskit runner` carries it out.

    Returns:
        A `RolloutPlan`, with its `nodes`, `cost`, `forecast` and `blockers`.

    Raises:
        InvalidInput: An argument makes no sense, or none for this kind.
        NotFound: A node does not exist, or none matches.
        ReadOnly: The cluster is a recording.

    Example:
        >>> nodes = ["gpu-040", "gpu-041", "gpu-042"]
        >>> rollout = opskit.plan_rollout(cluster, "reboot", nodes, reason="CHG-1187")
        >>> rollout.forecast.waves
        (('gpu-040',), ('gpu-041', 'gpu-042'))
    """
    cluster = live(cluster)
    spec = Catalog(cluster.config).named(kind)
    names = _names(cluster, nodes, selector)
    overrides = _without_the_budget(overrides)
    if gpus not in (None, "all"):
        raise InvalidInput('A GPU id names a GPU of one node. For several nodes, say "all".')
    terms = Terms(
        jobs=jobs,
        deadline=deadline,
        burn_in=burn_in,
        peer=peer,
        detach=detach,
        max_failures=max_failures,
        window=window,
        accept_reboots=accept_reboots,
        is_rollout=True,
    )
    policy = policy_for(cluster, spec, terms)
    asked = Asked(reason, overrides, gpus, route, drain_timeout, reserve, policy, detach)
    return _planned(cluster, spec, names, asked)


def plan_retry(cluster: Cluster, id: str, *, detach: bool | None = None) -> "RolloutPlan":
    """Plan a rollout over the nodes that an earlier one left undone, on the same terms.

    Those are the nodes that failed, were skipped or never began, and that still exist. The reason
    carries over. Overrides do not, since they were given for what was shown then.

    Args:
        cluster: From `connect`.
        id: Of a rollout that has ended.
        detach: As for `plan`. By default, as the earlier one was.

    Returns:
        A `RolloutPlan`, which has yet to be run.

    Raises:
        InvalidInput: It is no rollout, or is still open.
        NotFound: There is no such rollout, or it left no node undone.
    """
    cluster = live(cluster)
    earlier = find(cluster, id)
    if not isinstance(earlier, Rollout):
        raise InvalidInput(f"{id} is a single action. Plan it again.")
    if earlier.open:
        raise InvalidInput(f"{id} is still open. Resume it, or abort it first.")
    spec = Catalog(cluster.config).named(earlier.kind)
    options = earlier.options
    done = {*earlier.done}
    left = (target.name for target in earlier.nodes if target.uid not in done)
    if not (names := [name for name in left if spec.subject.read(cluster.api, name)]):
        raise NotFound(f"{id} left no node undone that still exists.")
    was = options.policy
    terms = Terms(
        jobs=was.jobs,
        deadline=was.deadline or None,
        burn_in=was.burn_in,
        peer=was.peer,
        detach=earlier.details.detached is not None if detach is None else detach,
        max_failures=was.max_failures,
        window=was.windows,
        accept_reboots=was.accept_reboots,
        is_rollout=True,
    )
    asked = Asked(
        reason=options.reason,
        overrides=(),
        gpus="all" if options.all_gpus else None,
        route=options.route,
        drain_timeout=options.drain_timeout,
        reserve=options.reserve,
        policy=policy_for(cluster, spec, terms),
        detach=terms.detach,
    )
    return _planned(cluster, spec, names, asked)


def _names(cluster: LiveCluster, nodes: Iterable[str] | None, selector: str | None) -> list[str]:
    if isinstance(nodes, str):
        raise InvalidInput(f"Give a list of nodes, such as [{nodes!r}]. For one node, use plan.")
    if (nodes is None) == (selector is None):
        raise InvalidInput("Give either a list of nodes or selector='key=value', but not both.")
    if selector is not None:
        wanted = parse_selector(selector)
        nodes = sorted(n.name for n in cluster.api.all(NODES) if wanted.matches(n.labels))
    if not (names := list(dict.fromkeys(() if nodes is None else nodes))):
        why = f"No node matches {selector!r}. Check the labels."
        raise NotFound(why if selector else "The list of nodes is empty. Name at least one.")
    return names


def _planned(
    cluster: LiveCluster, spec: ActionSpec, names: list[str], asked: Asked
) -> "RolloutPlan":
    if asked.policy.peer in names:
        raise InvalidInput(f"{asked.policy.peer} cannot be both the peer and one of the nodes.")
    previewing = cluster.for_one_preview()
    names = in_order(names, Occupancy(cluster, asked.policy))
    each = [propose(previewing, spec, name, asked) for name in names]
    if len({one.seen.spec.name for one in each}) > 1:
        raise InvalidInput("Some of these are nodes and some are not. Plan a rollout for each.")
    if len(routes := {one.options.route for one in each}) > 1:
        mixed = " and ".join(sorted(routes))
        raise InvalidInput(f"These nodes need different routes ({mixed}). Plan a rollout for each.")
    seen = [one.seen for one in each]
    spec = seen[0].spec
    lost = Cost.of(cluster.config, seen).gpus
    expected = forecast(cluster, spec, asked.policy, [one.node for one in seen])
    custody = Custody.of(cluster, spec, [one.target for one in seen], lost, asked.detach)
    return RolloutPlan(cluster, new_id("rollout"), each, expected, custody)


def _without_the_budget(overrides: str | Iterable[str]) -> tuple[str, ...]:
    named = override_codes(overrides)
    if Code.BUDGET in named:
        raise InvalidInput("A rollout's waves are sized by the budget. Raise it in opskit.toml.")
    return named


class RolloutPlan:
    """What one action would do to many nodes, as `plan_rollout` gives it.

    Its nodes are fixed by UID and boot ID. Each is planned afresh when its turn comes.

    Attributes:
        id: The id that the rollout will have.
        cluster: The one cluster that it acts on, as `Cluster.name` gives it.
        forecast: How it would go if the fleet stayed as it is. That has `waves`, the nodes that
            would be `held_up`, and in words the `budgets`, the `duration` and a `summary`.
        kind: What it does to each node, such as "reboot".
        route: How each hardware step or migration is done. Empty if it has neither.
        route_reason: What that route does, in words.
        reason: Why it is done, for the journal.
        detached: Whether running it leaves it to `opskit runner`.
    """

    def __init__(
        self,
        cluster: LiveCluster,
        id: str,
        proposals: list[Proposal],
        forecast: Forecast,
        custody: Custody,
    ) -> None:
        self.id = id
        self.cluster = cluster.name
        self.forecast = forecast
        self.kind = proposals[0].seen.spec.name
        self.route = proposals[0].seen.route.name
        self.route_reason = proposals[0].seen.route.reason
        self.reason = proposals[0].options.reason
        self.detached = custody.detach
        self._cluster = cluster
        self._proposals = proposals
        self._custody = custody
        self._policy = proposals[0].options.policy

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        """Why it cannot run. A rollout that waits is not blocked by what may pass, such as a lock.

        Otherwise a full budget blocks only the canary, and for the others it sizes the waves.
        """
        canary, *others = self._proposals
        later = (b for each in others for b in each.blockers if b.code != Code.BUDGET)
        found = (b for b in (*canary.blockers, *later) if not self._is_waited_for(b))
        return tuple(map(without_the_budgets_override, dict.fromkeys(found)))

    @property
    def terms(self) -> tuple[str, ...]:
        """Its policy, whether it needs approval and who carries it out, in sentences."""
        return (*in_words(self._policy, True, self._cluster.now()), *self._custody.in_words())

    def _is_waited_for(self, blocker: Blocker) -> bool:
        return self._policy.is_patient and blocker.code in _TEMPORARY

    @property
    def notes(self) -> tuple[str, ...]:
        """What is worth knowing about any of its nodes, and stops nothing."""
        nodes_by_note = defaultdict(list)
        for each in self._proposals:
            for note in each.seen.notes:
                nodes_by_note[note].append(each.seen.node.name)
        notes = [
            note
            if len(names) == len(self._proposals) or note.startswith(names[0])
            else f"{name_list(names)}: {note}"
            for note, names in nodes_by_note.items()
        ]
        passing = (b for each in self._proposals for b in each.blockers if self._is_waited_for(b))
        notes[:0] = dict.fromkeys(f"Held up for now: {each.message}" for each in passing)
        spec = self._proposals[0].seen.spec
        if spec.budgeted and not spec.repair and spec.subject.is_node:
            notes.append("These nodes stay cordoned, so the rollout stops when the budget is full.")
        return (*filter(None, [self._custody.warning]), *notes)

    @property
    def cost(self) -> str:
        """The whole jobs and the GPUs that are lost, over all of its nodes."""
        return str(Cost.of(self._cluster.config, (each.seen for each in self._proposals)))

    @property
    def nodes(self) -> pd.DataFrame:
        """Each node, in the order of their turns.

        The columns are `node`, `turn` ("canary" or "in a wave"), `rack`, the node's `state`, its
        own `cost` in words, how many `pods` must leave it, and how many more are `awaited` until
        they finish.
        """
        canary = self.forecast.waves[0][0] if self.forecast.waves else ""
        rows = [
            {
                "node": each.seen.node.name,
                "turn": "canary" if each.seen.node.name == canary else "in a wave",
                "rack": each.seen.target.rack,
                "state": each.seen.node.state,
                "cost": str(Cost.of(self._cluster.config, [each.seen])),
                "pods": len(each.seen.leaving),
                "awaited": len(each.seen.awaited),
            }
            for each in self._proposals
        ]
        return frame(rows, "node turn rack state cost pods awaited")

    def confirmed(self, reason: str, overrides: Iterable[str] = ()) -> "RolloutPlan":
        """This same plan, still bound to what it showed, with a reason and overrides added.

        Args:
            reason: Why, for the journal.
            overrides: The codes of the blockers to lift.

        Returns:
            A copy. Only one of the two can be run.

        Raises:
            InvalidInput: There is no such override, or it is "budget".
        """
        overrides = _without_the_budget(overrides)
        proposals = [each.confirmed(reason, overrides) for each in self._proposals]
        return RolloutPlan(self._cluster, self.id, proposals, self.forecast, self._custody)

    def run(self, on_change: Callable[[Rollout], None] | None = None) -> Rollout:
        """Carry it out, and wait for the end. An interrupt pauses it.

        Args:
            on_change: Called with the rollout's record whenever that is stored.

        Returns:
            The final record, with its `id`, `state` and `message`. A detached plan is only
            submitted, and gives its first.

        Raises:
            ActionRefused: It is blocked, lacks a reason or has been run. Nothing was changed.
            ActionFailed: It paused, or not every node succeeded. `rollout_nodes` says which.
        """
        return self.start(on_change).result()

    def start(self, on_change: Callable[[Rollout], None] | None = None) -> Running[Rollout]:
        """Store it, then go on in the background.

        Args:
            on_change: Called with its record whenever that is stored, from another thread.

        Returns:
            A `Running`, to follow it or pause it.

        Raises:
            ActionRefused: It is blocked, lacks a reason or has been run. Nothing was changed.
        """
        what = f"{self.kind} {count(len(self._proposals), 'node')}"
        refuse(what, self.blockers)
        require_a_reason(what, self._proposals[0].options)
        cluster = self._cluster
        cluster.binding.bind()
        record = self._custody.applied_to(cluster, self._record(), repr(self))
        owned = store(cluster, store_pages(cluster, record))
        if not self._custody.detach:
            return drive(cluster, owned, on_change)
        leave_for_another(cluster, owned)
        return Running(cluster.api.clock, owned, None, threading.Event(), on_change)

    def _record(self) -> Rollout:
        each = self._proposals
        waived = dict.fromkeys(message for one in each for message in one.options.waived)
        waivers = dict.fromkeys(waiver for one in each for waiver in one.consent.waivers)
        person = caller(self._cluster)
        return Rollout(
            format=FORMAT,
            id=self.id,
            kind=self.kind,
            user=person.user,
            options=replace(each[0].options, waived=tuple(waived)),
            start_time=self._cluster.now(),
            state=State.RUNNING,
            nodes=tuple(one.seen.target for one in each),
            workloads=tuple(sorted({name for one in each for name in one.workloads})),
            actions={one.seen.node.uid: one.id for one in each},
            details=Details(
                DETAILS_FORMAT, waivers=tuple(waivers), unverified_user=person.unverified_user
            ),
        )

    def __repr__(self) -> str:
        each = self._proposals
        lines = [
            f"Rollout: {self.kind} {count(len(each), 'node')} in {self.cluster}",
            *([f"Route: {self.route} ({self.route_reason})"] if self.route else ()),
            f"Cost: {self.cost}",
            *_at_most(
                f"  {row.node} ({row.turn}; {row.state})"
                + (f": {row.cost}" if row.pods or row.awaited else "")
                for row in self.nodes.itertuples()
            ),
            *(f"Terms: {sentence}" for sentence in self.terms),
            f"Waves: {self.forecast.summary}",
            *_at_most(f"Budget: {budget}" for budget in self.forecast.budgets),
            f"Time: {self.forecast.duration}",
            *_at_most(f"Note: {note}" for note in self.notes),
            *_at_most(f"Overridden: {blocker}" for one in each for blocker in one.overridden),
            *_at_most(f"Blocked: {blocker}" for blocker in self.blockers),
        ]
        return "\n".join(lines)


def _at_most(lines: Iterable[str]) -> list[str]:
    lines = list(dict.fromkeys(lines))
    rest = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"  and {rest:,} more"] if rest > 1 else lines
