"""How far each node of a rollout has come. The journals say so, and any runner reads the same."""

import hashlib
import itertools
from collections.abc import Container, Sequence
from enum import Enum, auto

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.model.journal import Journal, PlannedNode, Rollout, State
from opskit.model.policy import Policy
from opskit.remediation.engine.records import list_stored

MOST_TRIES = 3
_LONGEST_REASON = 1000
"""So that a page's reasons fit its ConfigMap."""
_RANDOM_PART = 10


class Stage(Enum):
    TO_DO = auto()
    UNDERWAY = auto()
    DONE = auto()
    FAILED = auto()
    SKIPPED = auto()


def action_id(rollout: Rollout, target: PlannedNode, earlier_tries: int) -> str:
    """Fixed beforehand, so that two runners cannot both begin the same try."""
    first = rollout.actions[target.uid]
    if not earlier_tries:
        return first
    digest = hashlib.sha256(f"{first} {earlier_tries}".encode()).hexdigest()
    return first[:-_RANDOM_PART] + digest[:_RANDOM_PART]


def ids_of_tries(rollout: Rollout, target: PlannedNode, stored: Container[str]) -> list[str]:
    ids = (action_id(rollout, target, number) for number in itertools.count())
    return list(itertools.takewhile(stored.__contains__, ids))


def may_be_tried_again(journal: Journal, policy: Policy) -> bool:
    """Never after a signal, or even the intent of one."""
    put_off = (State.REFUSED, State.BLOCKED) if policy.is_patient else (State.REFUSED,)
    return journal.state in put_off and not (journal.signal or journal.details.half_done)


def _tries_spent(tries: Sequence[Journal], policy: Policy) -> float:
    def spent(journal: Journal) -> float:
        if not (journal.details.called_off and journal.completion_time and policy.deadline):
            return 1
        return (journal.completion_time - journal.start_time).total_seconds() / policy.deadline

    return sum(map(spent, tries))


class Tally:
    def __init__(self, cluster: LiveCluster, rollout: Rollout) -> None:
        listed = list_stored(cluster, Journal)
        journals = {journal.id: journal for journal in listed.records}
        unreadable = {each.config_map.name: each.why for each in listed.unreadable}
        stored = journals.keys() | unreadable.keys()
        self._rollout = rollout
        self.held_up = dict(rollout.details.held_up)
        self.skipped = dict(rollout.details.skipped)
        self.unreadable: list[str] = []
        self.tries: dict[str, list[Journal]] = {}
        self.nodes: dict[Stage, dict[str, PlannedNode]] = {each: {} for each in Stage}
        """By UID."""
        self._strays = [each for each in listed.records if each.rollout == rollout.id]
        self.has_a_canary = False
        """An action of the rollout's own kind has succeeded. Another's reboot proves nothing."""
        done = set(rollout.done)
        for target in rollout.nodes:
            ids = ids_of_tries(rollout, target, stored)
            self.tries[target.uid] = [journals[id] for id in ids if id in journals]
            if damaged := [unreadable[id] for id in ids if id in unreadable]:
                self.unreadable += damaged
                self._move(target, Stage.FAILED)
            else:
                self._move(target, Stage.DONE if target.uid in done else self._stage_of(target))

    @property
    def journals(self) -> list[Journal]:
        """Of every try, even if a page that is lost had its node."""
        tries = (journal for each in self.tries.values() for journal in each)
        return [*tries, *(each for each in self._strays if each.node.uid not in self.tries)]

    def among(self, stage: Stage) -> list[PlannedNode]:
        return list(self.nodes[stage].values())

    def count(self, stage: Stage) -> int:
        return len(self.nodes[stage])

    def next_id(self, target: PlannedNode) -> str:
        return action_id(self._rollout, target, len(self.tries[target.uid]))

    def note(self, target: PlannedNode, journal: Journal) -> Stage:
        """Take in a try that has begun or ended."""
        earlier = [each for each in self.tries[target.uid] if each.id != journal.id]
        self.tries[target.uid] = [*earlier, journal]
        self.held_up.pop(target.uid, None)
        return self._move(target, self._stage_of(target))

    def forget(self, target: PlannedNode) -> None:
        """Its last try was withdrawn before it had acted."""
        self.tries[target.uid].pop()
        self._move(target, self._stage_of(target))

    def hold_up(self, target: PlannedNode, why: str) -> None:
        self.held_up[target.uid] = why[:_LONGEST_REASON]

    def skip(self, target: PlannedNode, why: str) -> None:
        self.skipped[target.uid] = why[:_LONGEST_REASON]
        self._move(target, Stage.SKIPPED)

    def applied_to(self, rollout: Rollout) -> Rollout:
        details = replace(rollout.details, held_up=dict(self.held_up), skipped=dict(self.skipped))
        return replace(rollout, done=tuple(self.nodes[Stage.DONE]), details=details)

    def _stage_of(self, target: PlannedNode) -> Stage:
        tries = self.tries[target.uid]
        policy = self._rollout.options.policy
        if tries and tries[-1].open:
            return Stage.UNDERWAY
        if tries and tries[-1].state is State.SUCCEEDED:
            return Stage.DONE
        if tries and not may_be_tried_again(tries[-1], policy):
            return Stage.FAILED
        if tries and _tries_spent(tries, policy) >= MOST_TRIES:
            self.skip(target, f"It was tried {len(tries)} times. {tries[-1].message}")
        elif tries and target.uid not in self.held_up:
            self.hold_up(target, tries[-1].message)
        return Stage.SKIPPED if target.uid in self.skipped else Stage.TO_DO

    def _move(self, target: PlannedNode, stage: Stage) -> Stage:
        for each in self.nodes.values():
            each.pop(target.uid, None)
        self.nodes[stage][target.uid] = target
        if stage is Stage.DONE:
            tries = self.tries[target.uid]
            self.has_a_canary |= not tries or tries[-1].kind == self._rollout.kind
        if stage is not Stage.TO_DO:
            self.held_up.pop(target.uid, None)
        return stage
