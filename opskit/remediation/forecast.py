"""How a rollout would go if the fleet stayed as it is: its waves, its budgets and its time."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from opskit.cluster.live import LiveCluster
from opskit.cluster.reader import read_journals
from opskit.errors import Forbidden
from opskit.model.journal import Journal, State
from opskit.model.kinds import NODES
from opskit.model.node import Node
from opskit.remediation.engine.admission import busy_nodes
from opskit.remediation.engine.budgets import Budgets, is_down
from opskit.remediation.engine.rollout import WIDEST_WAVE
from opskit.remediation.engine.spec import ActionSpec
from opskit.support.text import count, some, span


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
        full = f" Unless room is made in the budget, it then pauses before {some(self.held_up)}."
        return f"One canary{then}. The first failure stops it.{full if self.held_up else ''}"


def forecast(cluster: LiveCluster, spec: ActionSpec, nodes: Sequence[Node]) -> Forecast:
    try:
        busy = busy_nodes(cluster)
    except Forbidden:  # The plan's blockers say so.
        busy = None
    budgets = Budgets(cluster.config, cluster.read(NODES).all() or nodes, busy or ())
    scopes = dict.fromkeys(scope for node in nodes for scope in budgets.scopes(node))
    in_words = tuple(
        f"{scope} may have {budgets.allowed(scope)} out and has {len(budgets.out[scope])}"
        for scope in (scopes if spec.budgeted and busy is not None else ())
    )
    waves: list[tuple[str, ...]] = []
    left = list(nodes)
    while left:
        candidates = left[: WIDEST_WAVE if waves else 1]
        if not (wave := _wave(spec, budgets, candidates)):
            break
        waves.append(wave)
        left[: len(candidates)] = [node for node in candidates if node.name not in wave]
    duration = _duration(spec, read_journals(cluster)[0], len(waves))
    return Forecast(tuple(waves), tuple(node.name for node in left), in_words, duration)


def _wave(spec: ActionSpec, budgets: Budgets, candidates: Sequence[Node]) -> tuple[str, ...]:
    """Those that there is room for. `budgets` is left as their action would leave it."""
    wave = []
    for node in candidates:
        if not spec.budgeted or is_down(node) or not budgets.without_room_for(node):
            budgets.take(node)
            wave.append(node)
    for node in wave:
        if spec.removes_node:
            budgets.removed(node)
        elif spec.repair:
            budgets.repaired(node)
    return tuple(node.name for node in wave)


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
