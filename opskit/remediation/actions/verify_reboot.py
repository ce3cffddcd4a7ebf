"""In a rollout, a reboot by someone else counts on the proof that our own would need."""

import dataclasses

from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import ActionSpec, Done, Step, Stop, Wait
from opskit.remediation.steps.burn_in import BURN_IN
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.drain import DRAIN
from opskit.remediation.steps.health import SOAK, count_gpus, shortfall
from opskit.remediation.steps.protect import PROTECT
from opskit.remediation.steps.verify import VERIFY
from opskit.remediation.steps.wait_for_jobs import WAIT_FOR_JOBS


def _is_back(run: Run) -> Done | Wait:
    node = run.node()
    if why := shortfall(run, node):
        late = Stop(f"Someone else rebooted it, and {why}. It needs a repair, or inspection.")
        return Wait(f"Waiting: {why}", run.timeouts.reboot, expired=late)
    return Done(f"Someone else had rebooted it. New boot ID, Ready, {count_gpus(run, node)}")


def _only_before_a_burn_in(step: Step) -> Step:
    """Nothing else here needs an empty node."""

    def when(draft: Draft) -> bool:
        return bool(draft.options.policy.burn_in) and (step.when is None or step.when(draft))

    return dataclasses.replace(step, when=when)


_DRAIN = dataclasses.replace(DRAIN, after=_only_before_a_burn_in(WAIT_FOR_JOBS))

SPEC = ActionSpec(
    "verify-reboot",
    "Verify the reboot",
    steps=(
        PROTECT,
        CORDON,
        Step(
            VERIFY, "Verify that it is Ready, with its GPUs", _is_back, proves=True, harmless=True
        ),
        SOAK,
        _only_before_a_burn_in(_DRAIN),
        *BURN_IN,
    ),
    summary="Verified.",
    repair=True,
    counts_as="reboot",
)
