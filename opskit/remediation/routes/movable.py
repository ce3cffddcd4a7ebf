"""Which pods can move through a hold, whoever makes it."""

from collections.abc import Iterator
from dataclasses import replace

from opskit.errors import NotFound, NotInstalled
from opskit.model.decoding import Json
from opskit.model.kinds import PODS, RESERVATIONS
from opskit.model.pod import Pod
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft, PodFate, Remark
from opskit.remediation.engine.run import Run
from opskit.remediation.steps.drain import about_evictions, fates_with_one_evictor, leaving_pods

ACTION = "opskit.dev/action"
# A hold is owned by the UID of its pod's controller. These replace that when a pod is lost.
_RESTARTED_AS_A_GROUP = {
    "jobset.sigs.k8s.io/jobset-name": "JobSet",
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
}


def _why_no_hold(draft: Draft, pod: Pod) -> str:
    owner = pod.controller
    scheduler = pod.spec.scheduler_name or "default-scheduler"
    if pod.terminating:
        return "It is already terminating"
    if owner is None or owner.kind == "DaemonSet":
        return "It has no controller to make a replacement"
    if scheduler not in draft.config.reservations.schedulers:
        return f"Its scheduler, {scheduler}, does not see holds"
    for label, group in _RESTARTED_AS_A_GROUP.items():
        if label in pod.labels:
            return f"Its {group} would restart under a new controller, which could not use the hold"
    return ""


def move_or_evict(draft: Draft, one_by_one: bool = False) -> list[PodFate]:
    def revised(fate: PodFate) -> PodFate:
        why = fate.why_no_hold or _why_no_hold(draft, fate.pod)
        return replace(fate, moves=not why, why_no_hold=why)

    fates = fates_with_one_evictor(draft, one_by_one)
    return [fate if fate.stays else revised(fate) for fate in fates]


def move_or_stay(draft: Draft) -> list[PodFate]:
    def revised(fate: PodFate) -> PodFate:
        why = fate.why_no_hold
        return PodFate(fate.pod, True, (why,), why_no_hold=why) if why else fate

    return [revised(fate) for fate in move_or_evict(draft, one_by_one=True)]


def about_moving(draft: Draft) -> Iterator[Remark]:
    try:
        draft.api.version_of(RESERVATIONS)
    except NotInstalled as error:
        yield Blocker(Code.ROUTE, str(error))
    yield from about_evictions(draft)
    for fate in draft.fates:
        if fate.why_no_hold:
            then = "cannot use a hold, and stays" if fate.stays else "is evicted with no hold"
            yield Note(f"{fate.pod.key} {then}. {fate.why_no_hold}.")


def name_for(run: Run, pod: Pod) -> str:
    """Fixed by the action and the pod, so that a repeated step makes no second object."""
    return f"{run.journal.id}-{pod.uid[:13]}"


def still_here(run: Run) -> list[PodFate]:
    return leaving_pods(run, only=run.journal.moving)


def manifest_of(run: Run, pod: Pod) -> Json | None:
    """None if the pod has gone, even if another has its name."""
    try:
        manifest = run.api.get_json(PODS, pod.name, pod.namespace)
    except NotFound:
        return None
    return manifest if manifest["metadata"]["uid"] == pod.uid else None
