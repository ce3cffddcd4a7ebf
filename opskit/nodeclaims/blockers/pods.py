"""The pods that Karpenter will not or cannot evict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from opskit.model.claims import DO_NOT_DISRUPT
from opskit.model.fit import tolerates
from opskit.model.node import Taint
from opskit.model.objects import DisruptionBudget
from opskit.model.pod import Pod
from opskit.nodeclaims.blockers.blocker import BlockedBy, DisruptionBlocker
from opskit.support.durations import parse_duration
from opskit.support.text import name_list, stamp

_DO_NOT_EVICT = "karpenter.sh/do-not-evict"
_DISRUPTED = Taint("karpenter.sh/disrupted", effect="NoSchedule")


def is_active(pod: Pod) -> bool:
    return not (pod.finished or pod.terminating)


def is_drained(pod: Pod) -> bool:
    """Karpenter neither evicts nor waits for a static pod, or one that tolerates its taint."""
    return is_active(pod) and not (_is_owned_by(pod, "Node") or tolerates(pod, _DISRUPTED))


def needs_a_new_node(pod: Pod) -> bool:
    return is_active(pod) and not _is_owned_by(pod, "Node", "DaemonSet")


def protections(
    pods: Sequence[Pod], now: datetime, *, is_legacy: bool
) -> Iterator[DisruptionBlocker]:
    """Of the pods that ask not to be disrupted. Before v1, an older annotation also counts."""
    for key in (DO_NOT_DISRUPT, _DO_NOT_EVICT) if is_legacy else (DO_NOT_DISRUPT,):
        protected = (_protected(pod, pod.annotations.get(key, ""), now) for pod in pods)
        if names := [name for name in protected if name]:
            yield DisruptionBlocker(
                BlockedBy.DO_NOT_DISRUPT, f"{key} is set on {name_list(names)}."
            )


def refusals(
    pods: Sequence[Pod], budgets: Sequence[DisruptionBudget]
) -> Iterator[DisruptionBlocker]:
    """Of the PodDisruptionBudgets that would refuse an eviction."""
    refused = defaultdict(list)
    for pod in filter(is_drained, pods):
        covering = sorted((each for each in budgets if each.covers(pod)), key=lambda b: b.key)
        names = name_list(each.key for each in covering)
        if len(covering) > 1:
            refused[f"The PodDisruptionBudgets {names} overlap, which bars evicting"].append(pod)
        elif covering and _refuses(covering[0], pod):
            refused[f"The PodDisruptionBudget {names} allows no eviction of"].append(pod)
    for why, held in refused.items():
        yield DisruptionBlocker(BlockedBy.PDB, f"{why} {name_list(pod.key for pod in held)}.")


def _protected(pod: Pod, value: str, now: datetime) -> str:
    """The pod's name if the value protects it now. A duration counts from the pod's start."""
    lasts = parse_duration(value)
    if not is_active(pod) or not (value == "true" or lasts):
        return ""
    if not (lasts and pod.status.start_time):
        return pod.key
    end = pod.status.start_time + lasts
    return f"{pod.key} (until {stamp(end)})" if now < end else ""


def _refuses(budget: DisruptionBudget, pod: Pod) -> bool:
    ready = pod.condition("Ready")
    is_unhealthy = ready is not None and ready.status == "False"
    if is_unhealthy and budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow":
        return False
    return budget.status.disruptions_allowed <= 0


def _is_owned_by(pod: Pod, *kinds: str) -> bool:
    return any(owner.kind in kinds for owner in pod.metadata.owner_references)
