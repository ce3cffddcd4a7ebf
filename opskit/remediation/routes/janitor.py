"""The route through NVSentinel's janitor, which needs the node's Lease for itself."""

import contextlib
import time

from opskit.errors import Conflict
from opskit.model import kinds
from opskit.model.base import find_condition, is_true
from opskit.model.decoding import Json
from opskit.model.gpus import GPU_UUID
from opskit.model.journal import Journal, State
from opskit.model.objects import Task as Request
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.remediation.steps.health import wait_for
from opskit.remediation.steps.signal import UNKNOWN, as_it_was, conclude, create_once, record
from opskit.support.text import span

KINDS = {
    "reboot": kinds.REBOOT_NODES,
    "terminate": kinds.TERMINATE_NODES,
    "gpu-reset": kinds.GPU_RESETS,
}


def manifest(journal: Journal) -> Json:
    spec: Json = {"nodeName": journal.node.name}
    if journal.kind == "gpu-reset":
        gpus = journal.options.gpus
        assert gpus or journal.options.all_gpus  # An empty selector means every GPU.
        spec["selector"] = {
            "uuids": [gpu for gpu in gpus if GPU_UUID.fullmatch(gpu)],
            "pciBusIDs": [gpu for gpu in gpus if not GPU_UUID.fullmatch(gpu)],
        }
    else:
        spec["force"] = False
    labels = {"app.kubernetes.io/managed-by": "opskit"}
    return {"metadata": {"name": journal.id, "labels": labels}, "spec": spec}


def _request(context: Context) -> str:
    return create_once(context, KINDS[context.journal.kind], lambda: manifest(context.journal))


def _read(context: Context) -> Request | None:
    return context.api.get(KINDS[context.journal.kind], context.journal.id)


def _withdraw(context: Context, detail: str) -> bool:
    """Delete a request that the janitor has not begun, so that it cannot run hours later."""
    request = _read(context)
    if request is None or request.status.start_time or request.status.conditions:
        return False
    if context.lock.acquire():  # With the Lease, the janitor cannot begin meanwhile.
        owner = context.api.get(kinds.LEASES, context.machine.name, context.namespace)
        if owner and request.uid in (o.uid for o in owner.metadata.owner_references):
            return False
    context.owned.fence()
    with contextlib.suppress(Conflict):
        context.api.delete(KINDS[context.journal.kind], request, guarded=True)
        record(context, "refused", detail=detail)
        return True
    context.lock.release()
    return False


def _follow(context: Context) -> str:
    journal, timeouts = context.journal, context.timeouts
    conclude(context)
    if journal.signal and not journal.signal.outcome:
        if journal.kind == "gpu-reset":
            raise Stop(State.FAILED, f"{UNKNOWN}. Plan again.", keep_cordon=not as_it_was(context))
        return "There is no request to follow"
    context.lock.release()
    patience = time.monotonic() + timeouts.janitor_pickup

    def obstacle() -> str:
        request = _read(context)
        if request is None or request.status.completion_time:
            return ""
        detail = "The janitor never began it, so it was withdrawn. Is the janitor running?"
        if time.monotonic() > patience and _withdraw(context, detail):
            conclude(context)
        return f"the janitor reports {_summary(request) or 'nothing yet'}"

    # The janitor's own limits are about the same; leave it time to report them.
    limit = {"reboot": timeouts.reboot, "terminate": timeouts.terminate}.get(
        journal.kind, timeouts.gpu_reset + 2 * timeouts.gpu_services
    )
    if why := wait_for(context, limit + timeouts.janitor_pickup, obstacle):
        name = f"{KINDS[journal.kind].name}/{journal.id}"
        raise Stop(State.FAILED, f"{name} is unfinished after {span(limit)}: {why}. It may go on.")
    request = _read(context)
    if request and not _succeeded(request):
        raise Stop(State.FAILED, f"The janitor gave up: {_summary(request)}.")
    if request is None and journal.kind == "gpu-reset":
        raise Stop(State.FAILED, "The GPUReset was deleted before it finished. Check the node.")
    wait_for(context, timeouts.janitor_pickup, lambda: "the lock" if context.lock.acquire() else "")
    return _summary(request) if request else "The request was deleted"


def _summary(request: Request) -> str:
    return ", ".join(
        f"{c.type}={c.status} ({c.reason}{': ' + c.message if c.status == 'False' else ''})"
        for c in request.status.conditions
    )


def _succeeded(request: Request) -> bool:
    conditions = request.status.conditions
    if complete := find_condition(conditions, "Complete"):  # It is True on failure too.
        return complete.reason == "GPUResetSucceeded"
    return is_true(conditions, "NodeReady") or is_true(conditions, "NodeTerminated")


def _tidy(context: Context) -> str:
    if context.journal.signal and _withdraw(context, "Withdrawn before the janitor began it."):
        if context.journal.outcome is State.CANCELLED:
            message = "Cancelled, and withdrawn before the janitor began."
            context.owned.update(keep_cordon=False, message=message)
        return "Withdrawn"
    return "Nothing to withdraw"


REQUEST = Task("signal", "Ask the janitor", _request)
FOLLOW = Task("janitor", "Hand it the lock, and follow it", _follow)
WITHDRAW = Task("withdraw", "Withdraw a request that has not begun", _tidy, cleanup=True)
