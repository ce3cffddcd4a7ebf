"""What a pool holds against replacing one of its machines: its budgets, limits and state."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from opskit.errors import InvalidInput
from opskit.model.base import find_condition, is_true
from opskit.model.claims import NodeClaim, NodePool, is_v1
from opskit.model.node import Node
from opskit.model.quantity import quantity
from opskit.nodeclaims.blockers.blocker import BlockedBy, DisruptionBlocker
from opskit.nodeclaims.budgets import Budget, budgets_of, next_gap
from opskit.nodeclaims.deadlines import removal
from opskit.support.text import count, name_list, stamp


class PoolMember(NamedTuple):
    """A claim, and its Node if that is known."""

    claim: NodeClaim
    node: Node | None

    @property
    def name(self) -> str:
        return (self.node or self.claim).name

    @property
    def is_counted(self) -> bool:
        """Budgets leave out a machine that is still starting, or is already being shut down."""
        conditions = self.claim.status.conditions
        return is_true(conditions, "Initialized") and not is_true(conditions, "InstanceTerminating")

    @property
    def is_out(self) -> bool:
        return bool(removal(self.node, self.claim)) or bool(self.node and not self.node.ready)

    def size(self, resource: str) -> Decimal:
        if resource == "nodes":
            return Decimal(1)
        capacity = self.claim.status.capacity | (self.node.status.capacity if self.node else {})
        return quantity(capacity.get(resource, "0"))


class Pool:
    """A NodePool and its members at one moment."""

    def __init__(self, pool: NodePool, members: Sequence[PoolMember], now: datetime) -> None:
        self._pool = pool
        self._members = members
        self._now = now
        self._size = sum(member.is_counted for member in members)
        self._out = [member.name for member in members if member.is_counted and member.is_out]
        self._by_reason: dict[str, DisruptionBlocker | None] = {}

    def budget_blocker(self, reason: str) -> DisruptionBlocker | None:
        if reason not in self._by_reason:
            why = self._why_no_budget(reason)
            self._by_reason[reason] = DisruptionBlocker(BlockedBy.BUDGET, why) if why else None
        return self._by_reason[reason]

    def launch_blockers(self, member: PoolMember, *, has_work: bool) -> Iterator[DisruptionBlocker]:
        """A replacement starts before the old machine goes, unless no pod needs one."""
        pool = self._pool
        is_static = pool.spec.replicas is not None
        if not (has_work or is_static):
            return
        ready = find_condition(pool.status.conditions, "Ready")
        if ready and ready.status != "True":
            said = (ready.message or ready.reason).rstrip(".")
            detail = f"Its pool is not Ready, and so launches nothing: {said}."
            yield DisruptionBlocker(BlockedBy.POOL, detail, is_certain=is_static)
        for resource, used in self._used.items():
            limit = str(pool.spec.limits[resource])
            size = member.size(resource)
            if size and used + size > quantity(limit):
                detail = f"One more like it would pass its pool's limit on {resource}, {limit}."
                yield DisruptionBlocker(BlockedBy.LIMITS, detail, is_certain=is_static)

    @cached_property
    def _used(self) -> dict[str, Decimal]:
        """Of each limited resource. A dump may hold only some claims, so the status comes first."""
        reported = self._pool.status.resources
        return {
            resource: quantity(str(reported[resource]))
            if resource in reported
            else sum((member.size(resource) for member in self._members), Decimal(0))
            for resource in self._pool.spec.limits
        }

    def _why_no_budget(self, reason: str) -> str:
        # The server gives every v1 pool a budget, so only a file that a person wrote lacks one.
        has_default = any(is_v1(member.claim) for member in self._members)
        try:
            budgets = budgets_of(self._pool, reason, has_default=has_default)
        except InvalidInput as error:
            return f"A budget of its pool cannot be read, which allows no disruption: {error}."
        spent = [budget for budget in budgets if self._is_spent(budget)]
        if not (in_force := [budget for budget in spent if budget.is_in_force(self._now)]):
            return ""
        tightest = min(in_force, key=lambda budget: budget.allows(self._size))
        allowed = tightest.allows(self._size)
        why = f"Its pool's budget ({tightest}) allows {count(allowed, 'node')} out"
        if allowed:
            why += f", and that is spent on {name_list(self._out)}, not Ready or being removed"
        if gap := next_gap(spent, self._now):
            return f"{why}. That lasts until {stamp(gap)}."
        if all(budget.schedule for budget in spent):
            return f"{why}. Its schedules leave no gap."
        return f"{why}."

    def _is_spent(self, budget: Budget) -> bool:
        # A claim that is still starting can leave the size at 0, of which any share is 0 too.
        return budget.allows(max(self._size, 1)) <= len(self._out)
