"""Reset GPUs: empty the node, reset them once, and give it back on proof that they are well."""

import re
from collections.abc import Iterable, Iterator

from opskit.detection.gpu_faults import gpus_by_pci_id, read_fault
from opskit.detection.monitors import EKS_CONDITION
from opskit.errors import InvalidInput
from opskit.model.gpus import GPU_UUID, PCI_ID
from opskit.model.node import Node
from opskit.remediation.checks.history import the_last_repair
from opskit.remediation.checks.twins import is_the_machines_only_node
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import THE_ROUTE, ActionSpec, Done, Step, Stop, Wait
from opskit.remediation.routes import janitor, job
from opskit.remediation.routes.holds import MOVE_FIRST_IF_ASKED
from opskit.remediation.steps.burn_in import BURN_IN
from opskit.remediation.steps.cordon import CORDON
from opskit.remediation.steps.drain import DRAIN
from opskit.remediation.steps.health import SOAK, count_gpus, daemons_not_back, shortfall
from opskit.remediation.steps.protect import PROTECT
from opskit.remediation.steps.services import RESUME_SERVICES, pods_of_services
from opskit.remediation.steps.verify import VERIFY
from opskit.support.text import name_list


def _choose_gpus(node: Node, named: Iterable[str]) -> tuple[str, ...]:
    """By UUID where that is known, since NVSentinel clears a fault only for a reset by UUID."""
    uuids = {
        pci_id: uuid
        for condition in node.status.conditions
        for pci_id, uuid in gpus_by_pci_id(condition.message).items()
    }
    gpus = {uuids.get(gpu, gpu) for gpu in map(_one_gpu, named)}
    if not gpus:
        hint = f" Its conditions name {name_list(uuids.values())}." if uuids else ""
        raise InvalidInput(
            f'Name the GPUs to reset by UUID or PCI id, or say "all" explicitly (--gpus).{hint}'
        )
    return tuple(sorted(gpus, key=lambda gpu: (not GPU_UUID.fullmatch(gpu), gpu)))


def _one_gpu(name: str) -> str:
    if GPU_UUID.fullmatch(name):
        return f"GPU-{name[4:].lower()}"
    # nvidia-smi pads the domain to eight digits, and the kernel log leaves out the function.
    pci = re.sub(r"^0000(?=\w{4}:)", "", name if "." in name else f"{name}.0")
    if PCI_ID.fullmatch(pci):
        return pci.lower()
    raise InvalidInput(
        f"{name!r} is neither a whole GPU UUID (GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx) nor a "
        "PCI id (0000:53:00.0). Take it from `nvidia-smi -L` or from the finding."
    )


def _what_it_resets(draft: Draft) -> Iterator[Note]:
    gpus = draft.options.gpus
    yield Note(f"Resets {', '.join(gpus) or 'every GPU'}.")
    yield Note("Where NVSentinel watches the syslog, it reboots the node if the reset fails.")
    for fault in (read_fault(each.message) for each in draft.node.status.conditions):
        named = (*fault.uuids, *fault.pci_ids)
        if gpus and fault.hardware and named and set(gpus).isdisjoint(named):
            yield Note(
                f"The fault is on {name_list(fault.uuids or named)}, which this does not reset."
            )
    if not all(map(GPU_UUID.fullmatch, gpus)):
        yield Note("NVSentinel clears no fault for a reset by PCI id. Give the UUID if you can.")


def _can_be_reset(draft: Draft) -> Iterator[Blocker]:
    node = draft.node
    if not node.ready:
        message = f"{node.name} is not Ready and cannot run a reset. Reboot it."
        yield Blocker(Code.NOT_READY, message)
    for label in draft.config.gpu_reset.services:
        if (value := node.labels.get(label, "true")) not in ("true", "false"):
            message = f"The GPU Operator is at work ({label}={value}). Let it finish."
            yield Blocker(Code.OTHER_ACTOR, message, f"{label}={value}")
    if (eks := node.condition(EKS_CONDITION)) and eks.status == "False":
        message = (
            "The EKS agent clears its fault only when it restarts, so a reset cannot be verified. "
            "Reboot instead, or delete the agent's pod once the reset has run."
        )
        yield Blocker(Code.LIKELY_FAILURE, message, f"{node.name} {EKS_CONDITION}")


def _gpus_are_back(run: Run) -> Done | Wait:
    node = run.node()
    now = pods_of_services(run, run.api.pods_on(node.name))
    missing = daemons_not_back(pods_of_services(run, run.journal.pods), now)
    why = f"{name_list(missing)} not Ready" if missing else shortfall(run, node)
    if not why:
        return Done(str(count_gpus(run, node)))
    late = Stop(f"The reset ran, but {why}. Try a reboot.")
    return Wait(f"Waiting: {why}", run.timeouts.gpu_services, expired=late)


SPEC = ActionSpec(
    "gpu-reset",
    "Reset GPUs",
    steps=(
        PROTECT,
        CORDON,
        *MOVE_FIRST_IF_ASKED,
        DRAIN,
        THE_ROUTE,
        RESUME_SERVICES,
        Step(VERIFY, "Verify that the GPUs are back", _gpus_are_back, proves=True),
        SOAK,
        *BURN_IN,
    ),
    routes=(job.ROUTE, janitor.GPU_RESET),
    checks=(_what_it_resets, _can_be_reset, is_the_machines_only_node, the_last_repair),
    choose_gpus=_choose_gpus,
    summary="Verified.",
    repair=True,
    harmless_until_signal=True,
)
