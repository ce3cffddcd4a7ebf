"""How a rollout would go if the fleet stayed as it is: its waves, its budgets and its time."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from opskit.cluster.live import LiveCluster
from opskit.cluster.reader import Found, read_journals
from opskit.cluster.store import Store
from opskit.errors import Forbidden
from opskit.model.journal import Journal, State
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.model.policy import PLAIN, Jobs, Policy
from opskit.remediation.engine.admission import busy_nodes
from opskit.remediation.engine.budgets import Budgets
from opskit.remediation.engine.occupancy import Occupancy
from opskit.remediation.engine.spec import BURN_IN, ActionSpec
from opskit.remediation.engine.turns import WIDEST_WAVE, Queue, next_turn
from opskit.support.text import count, duration_text, name_list


@dataclass(frozen=True)
class Forecast:
    """What `RolloutPlan.forecast` gives. The rollout itself counts again before each node.

    Attributes:
        waves: The nodes of each wave. The first is the canary alone.
        held_up: The nodes that no wave would have room for.
        budgets: Each budget that it spends from, in words.
        duration: How long it would take and what that rests on, in words.
    """

    waves: tuple[tuple[str, ...], ...]
    held_up: tuple[str, ...]
    budgets: tuple[str, ...]
    duration: str
    _policy: Policy = field(default=PLAIN, repr=False)

    @property
    def summary(self) -> str:
        """The waves in a sentence or two."""
        if not self.waves:
            return "No wave can begin until the budget has room."
        sizes = [len(wave) for wave in self.waves[1:]]
        then = f", then {count(len(sizes), 'wave')} of up to {max(sizes)}" if sizes else ""
        stops = "" if self._policy.max_failures else " The first failure stops it."
        if self._policy.is_patient and sizes:
            then = f", then up to {max(sizes)} at a time"
        halts = "waits" if self._policy.is_patient else "pauses"
        full = (
            f" Unless room is made in the budget, it then {halts} before {name_list(self.held_up)}."
        )
        return f"One canary{then}.{stops}{full if self.held_up else ''}"


def forecast(
    cluster: LiveCluster, spec: ActionSpec, policy: Policy, nodes: Sequence[Node]
) -> Forecast:
    try:
        busy = busy_nodes(cluster)
    except Forbidden:  # The plan's blockers say so.
        busy = None
    fleet = cluster.read(NODES)
    fleet = fleet if fleet.all() else Found(Store(nodes))
    budgets = Budgets(cluster.config, policy, fleet, busy or ())
    jobs = Occupancy(cluster, policy)
    scopes = dict.fromkeys(scope for node in nodes for scope in budgets.scopes(node))
    in_words: tuple[str, ...] = ()
    if spec.budgeted and busy is not None:
        in_words = tuple(
            f"{scope} may have {budgets.allowed(scope)} out and has {len(budgets.out[scope])}"
            for scope in scopes
        )
    waves: list[tuple[str, ...]] = []
    left = {node.name: node for node in nodes}
    queue = Queue(list(left), jobs, budgets)
    while left:
        counted = budgets.copy() if spec.budgeted else None
        groups = next_turn(queue, jobs, counted, WIDEST_WAVE if waves else 1)
        if not (wave := tuple(name for group in groups for name in group)):
            break
        waves.append(wave)
        for node in map(left.pop, wave):
            queue.remove(node.name)
            _after_its_action(spec, budgets, node)
    past = [
        j for j in read_journals(cluster)[0] if j.kind == spec.name and j.state is State.SUCCEEDED
    ]
    alike = [j for j in past if j.options.policy.burn_in == policy.burn_in]
    untested = [j for j in past if not j.options.policy.burn_in]
    duration = _duration(spec, alike or untested, len(waves))
    waits = {
        "jobs": policy.jobs is Jobs.WAIT,
        "a window": bool(policy.windows),
        "each burn-in": bool(policy.burn_in) and not alike and spec.name != BURN_IN,
    }
    if awaited := " and for ".join(what for what, applies in waits.items() if applies):
        duration += f" Waiting for {awaited} comes on top."
    return Forecast(tuple(waves), tuple(left), in_words, duration, policy)


def _after_its_action(spec: ActionSpec, budgets: Budgets, node: Node) -> None:
    budgets.count_as_out(node)
    if spec.removes_node:
        budgets.removed(node)
    elif spec.repair:
        budgets.repaired(node)


def _duration(spec: ActionSpec, journals: Sequence[Journal], waves: int) -> str:
    took = [
        (journal.completion_time - journal.start_time).total_seconds()
        for journal in journals
        if journal.completion_time
    ]
    each = max(statistics.median(took), 1) if took else spec.usual_seconds
    basis = f"the median of {len(took):,} on record" if took else "a guess, as none is on record"
    return (
        f"About {duration_text(each * max(waves, 1))}, at {duration_text(each)} a wave ({basis})."
    )
