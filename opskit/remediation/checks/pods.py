"""Each pod's fate in a drain, by kubectl's filters and the Eviction API's own arithmetic."""

from collections import Counter
from collections.abc import Iterable, Sequence

from opskit.errors import Forbidden
from opskit.kube.api import Api
from opskit.model.base import is_true
from opskit.model.kinds import DAEMON_SETS, PDBS
from opskit.model.objects import DisruptionBudget
from opskit.model.pod import Pod
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.draft import PodFate

_SLURM_BUSY = ("SlurmNodeStateAllocated", "SlurmNodeStateMixed", "SlurmNodeStateCompleting")


def read_fates(api: Api, pods: Iterable[Pod], one_by_one: bool = False) -> list[PodFate]:
    pods = sorted(pods, key=lambda pod: pod.key)
    why_it_stays = {pod.uid: _why_it_stays(api, pod) for pod in pods}
    going = [pod for pod in pods if not why_it_stays[pod.uid]]
    namespaces = {pod.namespace for pod in going}
    pdbs = [pdb for namespace in sorted(namespaces) for pdb in api.all(PDBS, namespace)]
    batches = [[pod] for pod in going] if one_by_one else [going]
    leaving = {fate.pod.uid: fate for batch in batches for fate in _fates_of_leaving(batch, pdbs)}
    return [leaving.get(pod.uid) or PodFate(pod, True, (why_it_stays[pod.uid],)) for pod in pods]


def _why_it_stays(api: Api, pod: Pod) -> str:
    if "kubernetes.io/config.mirror" in pod.annotations:
        return "A static pod, which only the kubelet can stop"
    if pod.finished:
        return "Finished, and kept as evidence"
    if (owner := pod.controller) and (owner.group, owner.kind) == ("apps", "DaemonSet"):
        try:
            exists = api.get(DAEMON_SETS, owner.name, pod.namespace) is not None
        except Forbidden:  # The plan reports the missing permission.
            exists = True
        return f"Belongs to DaemonSet {owner.name}" if exists else ""
    return ""


def _fates_of_leaving(leaving: Sequence[Pod], pdbs: Sequence[DisruptionBudget]) -> list[PodFate]:
    """Pods that share a PDB are added up, which a dry run would not do."""
    # The server consults no PDB for a pod that is Pending or already terminating.
    covering = {
        pod.uid: [b for b in pdbs if b.covers(pod)]
        for pod in leaving
        if pod.phase != "Pending" and not pod.terminating
    }
    spending = Counter[str]()
    for pod in leaving:
        found = covering.get(pod.uid, [])
        if len(found) == 1 and not _leaves_free(pod, found[0]):
            spending[found[0].uid] += 1
    fates = []
    for pod in leaving:
        notes, objections = _kubectl_filters(pod)
        found = covering.get(pod.uid, [])
        if len(found) > 1:
            message = (
                f"{pod.key} can never be evicted, because PodDisruptionBudgets "
                f"{' and '.join(b.name for b in found)} both select it. Fix their selectors."
            )
            objections.append(Blocker(Code.OVERLAPPING_PDBS, message))
        elif found and not _leaves_free(pod, pdb := found[0]):
            if spending[pdb.uid] > pdb.status.disruptions_allowed:
                objections.append(Blocker(Code.WAIT_FOR_PDB, _refusal(pod, pdb, spending[pdb.uid])))
            else:
                notes.append(f"PodDisruptionBudget {pdb.name} allows it")
        fates.append(
            PodFate(pod, False, tuple(notes), tuple(objections), found[0] if found else None)
        )
    return fates


def _kubectl_filters(pod: Pod) -> tuple[list[str], list[Blocker]]:
    if pod.terminating:
        finalizers = f", held by finalizers {', '.join(pod.metadata.finalizers)}"
        return ["Already terminating" + (finalizers if pod.metadata.finalizers else "")], []
    notes = []
    objections = []
    owner = pod.controller
    if owner is None or (owner.group, owner.kind) == ("apps", "DaemonSet"):
        message = f"{pod.key} has no controller, so nothing will recreate it."
        objections.append(Blocker(Code.UNMANAGED_PODS, message, pod.key))
    else:
        notes.append(f"Managed by {owner.kind} {owner.name}")
    for volume in pod.spec.volumes:
        if volume.empty_dir and volume.empty_dir.medium.startswith(("Memory", "HugePages")):
            notes.append(f"Loses the in-memory volume {volume.name}")
        elif volume.empty_dir:
            message = f"{pod.key} will lose the data in its emptyDir {volume.name}."
            objections.append(Blocker(Code.LOCAL_DATA, message, f"{pod.key} {volume.name}"))
    if any(is_true(pod.status.conditions, state) for state in _SLURM_BUSY):
        message = f"{pod.key} is a Slurm node with running jobs. Drain it in Slurm first."
        objections.append(Blocker(Code.SLURM_JOBS, message, pod.key))
    return notes, objections


def _leaves_free(pod: Pod, pdb: DisruptionBudget) -> bool:
    status = pdb.status
    return not pod.ready and (
        pdb.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or status.current_healthy >= status.desired_healthy > 0
    )


def describe_pdb(pdb: DisruptionBudget) -> str:
    status = pdb.status
    return (
        f"PodDisruptionBudget {pdb.key} allows {status.disruptions_allowed} "
        f"({status.current_healthy} healthy, {status.desired_healthy} required)"
    )


def _refusal(pod: Pod, pdb: DisruptionBudget, needed: int) -> str:
    status = pdb.status
    if not pod.ready:
        outlook = (
            f"{pod.name} is not Ready, so waiting is unlikely to help; its owner can set "
            "unhealthyPodEvictionPolicy: AlwaysAllow."
        )
    elif status.desired_healthy >= status.expected_pods:
        outlook = "It requires every pod, so it will not clear by itself. Ask the pods' owner."
    elif status.disruptions_allowed:
        outlook = "It should clear as each replacement becomes Ready."
    else:
        outlook = "It clears when the unhealthy pods that it covers recover."
    return f"{describe_pdb(pdb)}, and this drain needs {needed}. {outlook}"
