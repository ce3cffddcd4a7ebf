"""Reboot: empty the node, send one signal, and give it back only on proof that it is well."""

from collections.abc import Iterator

from opskit.csp import CspError
from opskit.errors import InvalidInput
from opskit.remediation.actions import verify_reboot
from opskit.remediation.checks import karpenter
from opskit.remediation.checks.history import the_last_repair
from opskit.remediation.checks.twins import is_the_machines_only_node
from opskit.remediation.engine.blocker import Blocker, Code
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import THE_ROUTE, ActionSpec, Done, Step, Wait
from opskit.remediation.routes import csp, janitor, manual
from opskit.remediation.routes.holds import MOVE_FIRST_IF_ASKED
from opskit.remediation.steps.burn_in import BURN_IN
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.drain import DRAIN_BEFORE_POWER_OFF
from opskit.remediation.steps.health import SOAK, count_gpus, shortfall
from opskit.remediation.steps.protect import PROTECT
from opskit.remediation.steps.services import RESUME_SERVICES
from opskit.remediation.steps.verify import VERIFY, has_a_new_boot, not_yet, proved

_CONDITION = "NodeReady"


def _has_a_boot_id(draft: Draft) -> Iterator[Blocker]:
    if not draft.node.boot_id:
        message = f"{draft.node.name} reports no boot ID, so no reboot can be proved."
        yield Blocker(Code.UNVERIFIABLE, message)


def _has_rebooted(run: Run) -> Done | Wait:
    """Providers say "ready" too early, so their word can delay the proof and never give it."""
    says_ready = None
    unasked = ""
    try:
        says_ready = run.route.says_ready(run) if run.route.says_ready else None
    except (CspError, InvalidInput) as error:
        unasked = f". The provider could not be asked: {str(error).rstrip('.')}"
    node = run.node()
    if rebooted := has_a_new_boot(run):
        why = shortfall(run, node) or ("the provider says not ready" if says_ready is False else "")
    elif says_ready:
        why = "the provider says ready, but the boot ID has not changed"
    else:
        why = "the boot ID has not changed" if node.ready else "the node is down"
    if why:
        return not_yet(run, _CONDITION, why, run.timeouts.reboot, happened=rebooted)
    return proved(run, _CONDITION, f"New boot ID, Ready, {count_gpus(run, node)}{unasked}")


SPEC = ActionSpec(
    "reboot",
    "Reboot",
    steps=(
        PROTECT,
        CORDON,
        RESUME_SERVICES,
        *MOVE_FIRST_IF_ASKED,
        DRAIN_BEFORE_POWER_OFF,
        THE_ROUTE,
        Step(VERIFY, "Verify a new boot ID, Ready and the GPUs", _has_rebooted, proves=True),
        SOAK,
        *BURN_IN,
    ),
    routes=(csp.REBOOT, janitor.REBOOT, manual.ROUTE),
    checks=(
        _has_a_boot_id,
        karpenter.repairs_a_slow_boot,
        is_the_machines_only_node,
        the_last_repair,
    ),
    conditions=("SignalSent", _CONDITION),
    summary="Verified.",
    repair=True,
    usual_seconds=900,
    harmless_until_signal=True,
    if_rebooted=verify_reboot.SPEC,
)
