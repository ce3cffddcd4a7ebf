"""How a rollout would go if the fleet stayed as it is: its waves, its budgets and its time."""

import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from opskit.cluster.live import LiveCluster
from opskit.cluster.reader import read_journals
from opskit.config import Config, allowance
from opskit.model.journal import Journal, State
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.remediation.engine.budgets import is_down
from opskit.remediation.engine.rollout import WIDEST_WAVE
from opskit.remediation.engine.spec import ActionSpec
from opskit.support.text import count, some, span

_FLEET = "the fleet"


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

    @property
    def summary(self) -> str:
        """The waves in a sentence or two."""
        if not self.waves:
            return "No wave can begin until the budget has room."
        sizes = [len(wave) for wave in self.waves[1:]]
        then = f", then {count(len(sizes), 'wave')} of up to {max(sizes)}" if sizes else ""
        full = f" The budget is then full, so it pauses before {some(self.held_up)}."
        return f"One canary{then}. The first failure stops it.{full if self.held_up else ''}"


class _Budgets:
    """Who is out of service in the fleet and in each rack."""

    def __init__(self, config: Config, fleet: Sequence[Node], busy: Collection[str]) -> None:
        self._config = config
        self._sizes = Counter(scope for node in fleet for scope in self.scopes(node))
        self._were_out = {node.name for node in fleet if is_down(node) or node.name in busy}
        self.out = Counter(s for n in fleet if n.name in self._were_out for s in self.scopes(n))

    def scopes(self, node: Node) -> list[str]:
        rack = self._config.topology.rack(node)
        return [_FLEET, f"rack {rack}"] if rack else [_FLEET]

    def allowed(self, scope: str) -> int:
        guards = self._config.guards
        budget = guards.fleet_budget if scope == _FLEET else guards.rack_budget
        return allowance(budget, self._sizes[scope])

    def take(self, node: Node) -> bool:
        """Count the node as out, if there is room for it."""
        if node.name in self._were_out:
            return True
        if any(self.out[scope] >= self.allowed(scope) for scope in self.scopes(node)):
            return False
        self.out.update(self.scopes(node))
        return True


def forecast(cluster: LiveCluster, spec: ActionSpec, nodes: Sequence[Node]) -> Forecast:
    journals = read_journals(cluster)[0]
    busy = {journal.node.name for journal in journals if journal.open}
    budgets = _Budgets(cluster.config, cluster.read(NODES).all() or nodes, busy)
    scopes = dict.fromkeys(scope for node in nodes for scope in budgets.scopes(node))
    in_words = tuple(
        f"{scope} may have {budgets.allowed(scope)} out and has {budgets.out[scope]}"
        for scope in (scopes if spec.budgeted else ())
    )
    waves: list[tuple[str, ...]] = []
    left = list(nodes)
    while left:
        before = budgets.out.copy()
        candidates = left[: WIDEST_WAVE if waves else 1]
        wave = tuple(node.name for node in candidates if not spec.budgeted or budgets.take(node))
        if not wave:
            break
        waves.append(wave)
        left[: len(candidates)] = [node for node in candidates if node.name not in wave]
        if spec.repair:
            budgets.out = before
    held_up = tuple(node.name for node in left)
    return Forecast(tuple(waves), held_up, in_words, _duration(spec, journals, len(waves)))


def _duration(spec: ActionSpec, journals: Sequence[Journal], waves: int) -> str:
    took = [
        (journal.completion_time - journal.start_time).total_seconds()
        for journal in journals
        if journal.kind == spec.name and journal.state is State.SUCCEEDED
        if journal.completion_time
    ]
    each = max(statistics.median(took), 1) if took else spec.usual_seconds
    basis = f"the median of {len(took):,} on record" if took else "a guess, as none is on record"
    return f"About {span(each * max(waves, 1))}, at {span(each)} a wave ({basis})."
