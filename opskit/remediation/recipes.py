"""Each kind of action as a list of steps."""

from opskit.model.journal import Options
from opskit.remediation.context import Task
from opskit.remediation.steps import cordon, gpu_reset, janitor, signal, verify
from opskit.remediation.steps.drain import DRAIN
from opskit.remediation.steps.health import SOAK
from opskit.remediation.steps.locking import LOCK, UNLOCK

ROUTES = {
    "cordon": (),
    "uncordon": (),
    "drain": (),
    "reboot": ("csp", "janitor", "manual"),
    "gpu-reset": ("job", "janitor"),
    "terminate": ("csp", "janitor", "manual"),
}
KINDS = tuple(ROUTES)
HARDWARE = tuple(kind for kind, routes in ROUTES.items() if routes)

_ROUTE_STEPS = {
    "": (),
    "csp": (signal.CALL_PROVIDER,),
    "manual": (signal.HAND_TO_PERSON,),
    "janitor": (janitor.REQUEST, janitor.FOLLOW, janitor.WITHDRAW),
    "job": (
        gpu_reset.STOP_SERVICES,
        gpu_reset.CREATE_JOB,
        gpu_reset.AWAIT_JOB,
        gpu_reset.START_SERVICES,
        gpu_reset.RESTORE_SERVICES,
    ),
}
_PROOF = {
    "reboot": (verify.REBOOTED, SOAK),
    "gpu-reset": (gpu_reset.GPUS_BACK, SOAK),
    "terminate": (verify.TERMINATED,),
}


def evicts(kind: str) -> bool:
    return kind not in ("cordon", "uncordon")


def recipe(kind: str, options: Options) -> list[Task]:
    if kind == "uncordon":
        return [LOCK, cordon.UNCORDON, UNLOCK]
    tasks = [LOCK, cordon.CORDON, *([DRAIN] if evicts(kind) else [])]
    tasks += [*_ROUTE_STEPS[options.route], *_PROOF.get(kind, ()), cordon.RESTORE_CORDON, UNLOCK]
    return sorted(tasks, key=lambda task: task.cleanup)
