"""Evict through the Eviction API, by UID. Nothing here ever deletes a pod."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from opskit.errors import ApiError, Conflict, Forbidden, NotFound
from opskit.model.fit import tolerates_cordon
from opskit.model.journal import State
from opskit.model.kinds import MIGRATION_JOBS
from opskit.model.node import Node
from opskit.model.pod import USUAL_GRACE, Pod
from opskit.model.policy import Jobs
from opskit.remediation.checks import permissions
from opskit.remediation.checks.pods import describe_pdb, read_fates
from opskit.remediation.engine import evictions
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft, PodFate, Remark
from opskit.remediation.engine.occupancy import workload
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Step, Stop, Wait
from opskit.remediation.steps.wait_for_jobs import WAIT_FOR_JOBS, or_awaited
from opskit.support.text import count, duration_text, name_list


def _kubelet_is_gone(node: Node) -> bool:
    ready = node.condition("Ready")
    return ready is None or ready.status == "Unknown"


def fates_with_one_evictor(draft: Draft, one_by_one: bool = False) -> list[PodFate]:
    """A pod that Koordinator is moving must not be evicted by us too."""
    api = draft.api
    fates = read_fates(api, api.pods_on(draft.node.name), one_by_one)
    fates = [or_awaited(draft, fate) for fate in fates]
    leaving = any(not fate.stays for fate in fates)
    jobs = api.all(MIGRATION_JOBS) if leaving and api.serves(MIGRATION_JOBS) else []

    def revised(fate: PodFate) -> PodFate:
        job = next((job.name for job in jobs if job.moves(fate.pod)), "")
        if fate.stays or not job:
            return fate
        why = f"PodMigrationJob {job} is already moving it"
        taken = Blocker(Code.MIGRATING, f"{fate.pod.key}: {why}. Wait for that job, or delete it.")
        return replace(fate, objections=(*fate.objections, taken), why_no_hold=why)

    return [revised(fate) for fate in fates]


def about_evictions(draft: Draft) -> Iterator[Remark]:
    namespaces = sorted({fate.pod.namespace for fate in draft.leaving})
    yield from permissions.to_evict(draft.api, namespaces)
    deadline = draft.options.drain_timeout or draft.config.timeouts.drain
    objections = (each for fate in draft.leaving for each in fate.objections)
    if any(each.code == Code.WAIT_FOR_PDB for each in objections):
        yield Note(
            f"The deadline for evictions is {duration_text(deadline)}. "
            "Past it the action ends as blocked, and the node stays cordoned."
        )
    for fate in draft.leaving:
        yield from fate.objections
        grace = fate.pod.spec.termination_grace_period_seconds
        if grace > max(deadline, USUAL_GRACE):
            yield Note(
                f"{fate.pod.key} has a grace period of {duration_text(grace)}, and the drain gives "
                f"up after {duration_text(deadline)}. "
                f"If it needs that long, give a drain timeout above {grace}."
            )


def _check(draft: Draft, may_be_unconfirmed: bool) -> Iterator[Remark]:
    yield from about_evictions(draft)
    for pod in (fate.pod for fate in draft.leaving if not fate.moves):
        if not (tolerates_cordon(pod) and pod.controller) or pod.terminating:
            continue
        returns = f"{pod.key} tolerates the cordon, so its replacement may land here again"
        if workload(draft.config, pod):
            message = f"{returns}, which would stop this action. Suspend its job first."
            yield Blocker(Code.LIKELY_FAILURE, message, pod.key)
        else:
            yield Note(f"{returns}. That one is left where it is.")
    node = draft.node
    if draft.leaving and not node.ready:
        state = "is gone" if _kubelet_is_gone(node) else "is unhealthy"
        message = (
            f"The kubelet of {node.name} {state} and cannot confirm a drain: "
            f"{count(len(draft.leaving), 'pod')} may keep running."
        )
        yield Blocker(Code.UNCONFIRMED_DRAIN, message) if may_be_unconfirmed else Note(message)


def _has_come_back(run: Run, fate: PodFate) -> bool:
    """Evicting it again would only bring another. It is no job's, and holds no device."""
    pod = fate.pod
    planned = any(pod.uid == each.uid for each in run.journal.pods)
    light = pod.controller is not None and not workload(run.config, pod)
    return light and tolerates_cordon(pod) and not planned


def leaving_pods(run: Run, only: Collection[str] | None = None) -> list[PodFate]:
    """What is left to evict, provided that the user agreed to all of it."""
    pods = run.api.pods_on(run.target.name)
    evictions.settle(run, pods)
    leaving = []
    for fate in read_fates(run.api, pods):
        if fate.stays or (only is not None and fate.pod.uid not in only):
            continue
        if _has_come_back(run, fate):
            owner = fate.pod.controller or fate.pod
            run.remark(f"A pod of {owner.name} came back and was left: it tolerates the cordon.")
            continue
        _require_consent(run, fate)
        leaving.append(fate)
    return leaving


def _require_consent(run: Run, fate: PodFate) -> None:
    pod = fate.pod
    if run.policy.jobs is Jobs.WAIT and workload(run.config, pod):
        message = f"{pod.key} arrived after the wait, and was left running."
        raise Stop(message, State.BLOCKED, keep_cordon=False)
    # A PDB that has run out since the plan is waited for, like any other.
    lasting = (each for each in fate.objections if each.code != Code.WAIT_FOR_PDB)
    if objections := run.consent.not_waived(lasting):
        raise Stop(objections[0].message, State.BLOCKED)
    if workload(run.config, pod) and all(pod.uid != each.uid for each in run.journal.pods):
        how = ", as it tolerates the cordon" if tolerates_cordon(pod) else ""
        message = f"{pod.key} arrived after the plan was made{how}. Plan again to see its cost."
        raise Stop(message, State.BLOCKED)


def evict(run: Run, fates: Sequence[PodFate]) -> list[str]:
    """Ask once for each. Returns why any of them is not leaving yet."""
    if fates:
        evictions.intend(run, (fate.pod for fate in fates))
    answers = [_ask(run, fate) for fate in fates]
    return [why for why in answers if why]


def _ask(run: Run, fate: PodFate) -> str:
    pod = fate.pod
    try:
        run.api.evict(pod)
    except (NotFound, Conflict):  # Gone, or its name now belongs to a replacement.
        evictions.answered(run, pod.uid, evicted=False)
        return ""
    except ApiError as error:
        if error.status < 500:  # After any other error it may have been evicted all the same.
            evictions.answered(run, pod.uid, evicted=False)
        return _why_not(pod, fate, error)
    evictions.answered(run, pod.uid, evicted=True)
    return ""


def _why_not(pod: Pod, fate: PodFate, error: ApiError) -> str:
    if "NamespaceTerminating" in error.causes:
        return ""
    if error.status == 429 and "DisruptionBudget" in error.causes:
        return f"{pod.key}: {describe_pdb(fate.pdb) if fate.pdb else error}"
    if error.status == 429:
        return f"{pod.key}: the API server or a webhook is throttling evictions"
    # Two PDBs on one pod are a 500, but the next look finds those and stops.
    if isinstance(error, Forbidden) or error.status < 500:
        raise Stop(f"{pod.key} cannot be evicted. {error}", State.BLOCKED)
    return f"{pod.key}: {error}"


def _is_trusting(run: Run, node: Node, may_be_unconfirmed: bool) -> bool:
    overridden = Code.UNCONFIRMED_DRAIN in run.options.overrides
    return may_be_unconfirmed and overridden and not node.ready


def _drain(run: Run, may_be_unconfirmed: bool) -> Done | Wait:
    node = run.before_harm()
    leaving = leaving_pods(run)
    if not leaving:
        evicted = len(run.journal.evicted)
        return Done(f"Evicted {count(evicted, 'pod')}" if evicted else "No pod had to leave")
    names = name_list(fate.pod.key for fate in leaving)
    waiting = [fate for fate in leaving if not fate.pod.terminating]
    unconfirmed = f"The kubelet cannot confirm; {names} may still be running"
    if not waiting and _is_trusting(run, node, may_be_unconfirmed):
        return Done(unconfirmed)
    if not waiting and _kubelet_is_gone(node):
        advice = "To reboot or terminate it anyway, plan that with override unconfirmed-drain"
        raise Stop(f"{unconfirmed}. {advice}.", State.BLOCKED)
    # Guarded pods first: evicting the easy ones and then stalling kills jobs for nothing.
    refusals = evict(run, [fate for fate in waiting if fate.pdb])
    refusals = refusals or evict(run, [fate for fate in waiting if not fate.pdb])
    status = name_list(refusals, 2) or f"Waiting for {names} to stop"
    with_finalizers = [fate.pod.key for fate in leaving if fate.pod.metadata.finalizers]
    if with_finalizers and not refusals:
        status += f" ({name_list(with_finalizers)} with finalizers)"
    seconds = run.options.drain_timeout or run.timeouts.drain
    gone = run.journal.evicted.keys() - {fate.pod.uid for fate in leaving}
    message = (
        f"Blocked after {duration_text(seconds)}: {len(gone)} evicted, {len(leaving)} left. "
        f"{status}. Plan again once they can leave, or uncordon the node."
    )
    return Wait(status, seconds, expired=Stop(message, State.BLOCKED))


def _still_drained(run: Run, node: Node, may_be_unconfirmed: bool) -> None:
    """A resumed action may have drained long ago, and some pods tolerate a cordon."""
    trusting = _is_trusting(run, node, may_be_unconfirmed)
    late = [f.pod.key for f in leaving_pods(run) if not (trusting and f.pod.terminating)]
    if late:
        raise Stop(f"{name_list(late)} arrived after the drain. Plan again.", State.BLOCKED)


def _step(may_be_unconfirmed: bool) -> Step:
    return Step(
        "drain",
        "Evict pods",
        functools.partial(_drain, may_be_unconfirmed=may_be_unconfirmed),
        check=functools.partial(_check, may_be_unconfirmed=may_be_unconfirmed),
        invariant=functools.partial(_still_drained, may_be_unconfirmed=may_be_unconfirmed),
        fates=fates_with_one_evictor,
        after=WAIT_FOR_JOBS,
        harmless=True,
    )


DRAIN = _step(may_be_unconfirmed=False)
"""The step that evicts the node's pods, within their PodDisruptionBudgets. It follows `CORDON`."""
DRAIN_BEFORE_POWER_OFF = _step(may_be_unconfirmed=True)
"""Cutting the power ends whatever still runs, so a dead kubelet can be overridden."""
