"""Whether work that waits for a runner or for an approval will ever begin."""

import contextlib
from collections.abc import Iterator

from opskit.cli.doctor.lines import ABSENT, FAILED, OK, WARNING, Line
from opskit.cluster.live import LiveCluster
from opskit.config import Approval
from opskit.errors import Forbidden, NotFound
from opskit.remediation.custody import check_approval_rules
from opskit.remediation.engine import approval
from opskit.remediation.engine.detached import Presence, live_runners
from opskit.remediation.recovery import unfinished
from opskit.support.text import count, name_list


def runner(cluster: LiveCluster, is_needed: bool) -> Iterator[Line]:
    if alive := live_runners(cluster):
        yield "runner", OK, f"{count(len(alive), 'runner')} alive"
    elif stranded := _stranded(cluster):
        waiting = f"None is alive, and work waits for one: {name_list(stranded)}."
        yield "runner", FAILED, f"{waiting} Start `opskit runner`, or resume or abort each."
    elif is_needed:
        yield "runner", FAILED, "None is alive. Start `opskit runner`."
    else:
        yield "runner", ABSENT, "Optional. Work that is detached needs `opskit runner`."


def _stranded(cluster: LiveCluster) -> list[str]:
    with contextlib.suppress(Forbidden):  # The line on rights says so.
        return [each.id for each in unfinished(cluster) if each.details.detached]
    return []


def approval_rules(cluster: LiveCluster) -> Iterator[Line]:
    rules: list[Approval | Presence] = [cluster.config.approval, *live_runners(cluster).values()]
    if not (cluster.writable and any(map(_asks_for_approval, rules))):
        return
    check_approval_rules(cluster)
    if cluster.identity == "unknown":
        why = "The server names no user, so nobody can be the second person."
        yield "approval", FAILED, f"{why} Approval needs Kubernetes 1.28."
        return
    with contextlib.suppress(NotFound):  # The line on writing names the missing namespace.
        if approval.is_enforced(cluster):
            yield "approval", OK, "Enforced by its admission policy"
        else:
            yield "approval", WARNING, f"{approval.ADVISORY} Apply deploy/approval.yaml."


def _asks_for_approval(rules: Approval | Presence) -> bool:
    return bool(rules.kinds) or rules.above_nodes is not None or rules.above_gpus is not None
