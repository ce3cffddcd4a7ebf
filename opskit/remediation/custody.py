"""Whose hands a confirmed plan passes through before it begins: an approver's, a runner's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.errors import InvalidInput
from opskit.model.journal import Approval, PlannedNode, S
from opskit.remediation.catalog import Catalog, choose
from opskit.remediation.engine import approval
from opskit.remediation.engine.budgets import own_limits
from opskit.remediation.engine.detached import for_a_runner, live_runners, nobody_to_claim
from opskit.remediation.engine.spec import ActionSpec

_CARRIED = "A runner carries it out, so it goes on when this process has ended."
_LONGEST_PLAN = 8000
"""Characters. It is stored in the record, which is written at each heartbeat."""


@dataclass(frozen=True)
class Custody:
    detach: bool = False
    warning: str = ""
    """That no runner is there to claim it."""
    approval: Approval | None = None
    gpus_lost: int = 0

    @classmethod
    def of(
        cls,
        cluster: LiveCluster,
        spec: ActionSpec,
        targets: Sequence[PlannedNode],
        gpus_lost: int,
        detach: bool,
    ) -> Self:
        check_approval_rules(cluster)
        rules = [cluster.config.approval, *(live_runners(cluster).values() if detach else ())]
        gpus = approval.gpus_touched(cluster, targets, gpus_lost)
        reasons = (approval.why_needed(each, spec, len(targets), gpus) for each in rules)
        asked = None
        if why := next(filter(None, reasons), ""):
            asked = Approval(why, advisory=cluster.writable and not approval.is_enforced(cluster))
        return cls(detach, nobody_to_claim(cluster) if detach else "", asked, gpus_lost)

    @property
    def waits(self) -> bool:
        """It does not begin as it is confirmed."""
        return self.detach or self.approval is not None

    def in_words(self) -> Iterator[str]:
        if self.approval:
            needs = f"It needs a second person's approval, since {self.approval.why}."
            advisory = f" {approval.ADVISORY}" if self.approval.advisory else ""
            yield f"{needs} Until then it holds and changes nothing.{advisory}"
        if self.detach and not self.warning:
            yield f"{_CARRIED} It uses its own provider and images."

    def applied_to(self, cluster: LiveCluster, record: S, shown: str) -> S:
        """`shown` is the plan in words."""
        record = replace(record, details=replace(record.details, limits=own_limits(cluster.config)))
        if not self.waits:
            return record
        details = replace(
            record.details,
            detached=for_a_runner(cluster) if self.detach else None,
            approval=self.approval,
            shown=shown if len(shown) <= _LONGEST_PLAN else f"{shown[:_LONGEST_PLAN]}…",
            gpus_lost=self.gpus_lost,
        )
        ask = f"Someone else has to run `opskit approve {record.id}`. " if self.approval else ""
        message = f"{ask}{nobody_to_claim(cluster) or _CARRIED}" if self.detach else ""
        return replace(record, details=details, message=message)


def check_approval_rules(cluster: LiveCluster) -> None:
    """A misspelt kind would need no approval, and nobody would notice."""
    if not (kinds := cluster.config.approval.kinds):
        return
    catalog = Catalog(cluster.config)
    if catalog.problems:  # One of them may be the kind that did not load.
        return
    try:
        for kind in kinds:
            choose("action", kind, catalog.specs)
    except InvalidInput as error:
        raise InvalidInput(f"In `approval.kinds` of opskit.toml: {error}") from None
