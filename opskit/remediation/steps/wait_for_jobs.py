"""Under the waiting policy, a cordoned node's jobs are left to finish. None is ever evicted."""

from collections.abc import Iterator
from datetime import timedelta

from opskit.model.journal import State
from opskit.model.policy import Jobs
from opskit.remediation.checks.pods import read_fates
from opskit.remediation.engine.blocker import Note
from opskit.remediation.engine.draft import Draft, PodFate
from opskit.remediation.engine.occupancy import runs_for_ever, workload
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Step, Stop, Wait
from opskit.support.text import duration_text, name_list, stamp

_NAME = "wait-for-jobs"


def or_awaited(draft: Draft, fate: PodFate) -> PodFate:
    """What would stand in the way of its eviction is then of no account."""
    waits = draft.options.policy.jobs is Jobs.WAIT
    if waits and not fate.stays and workload(draft.config, fate.pod):
        return PodFate(fate.pod, True, ("It is left to finish",), awaited=True)
    return fate


def _check(draft: Draft) -> Iterator[Note]:
    awaited = [fate.pod for fate in draft.fates if fate.awaited]
    if endless := sorted({workload(draft.config, pod) for pod in awaited if runs_for_ever(pod)}):
        yield Note(
            f"{name_list(endless)} will not finish by itself. Move it, or the wait is in vain."
        )
    if awaited and not draft.node.ready:
        yield Note("It is not Ready, so its jobs cannot be seen to finish.")


def _wait(run: Run) -> Done | Wait:
    node = run.before_harm()
    deadline = run.policy.deadline
    pods = [pod for pod in run.api.pods_on(node.name) if workload(run.config, pod)]
    going_on = (fate.pod for fate in read_fates(run.api, pods) if not fate.stays)
    if not (jobs := name_list(sorted({workload(run.config, pod) for pod in going_on}))):
        return Done("No job is left")
    message = f"{jobs} had not finished after {duration_text(deadline)}, and was left running."
    late = Stop(message, State.BLOCKED, keep_cordon=False)
    step = run.journal.step(_NAME)
    until = ((step and step.started) or run.now()) + timedelta(seconds=deadline)
    return Wait(f"Waiting for {jobs}, until {stamp(until)} at most", deadline, expired=late)


WAIT_FOR_JOBS = Step(
    _NAME,
    "Wait for its jobs to finish",
    _wait,
    check=_check,
    harmless=True,
    when=lambda draft: draft.options.policy.jobs is Jobs.WAIT,
)
