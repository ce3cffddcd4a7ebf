"""Each kind of action as a list of steps."""

from opskit.model.journal import Options
from opskit.remediation.engine.context import Task
from opskit.remediation.routes import holds as migration
from opskit.remediation.routes import (
    janitor,
    karpenter,
)
from opskit.remediation.routes import job as gpu_reset
from opskit.remediation.routes import koordinator as descheduler
from opskit.remediation.steps import cordon, signal, verify
from opskit.remediation.steps.drain import DRAIN
from opskit.remediation.steps.health import SOAK
from opskit.remediation.steps.locking import LOCK, UNLOCK

ROUTES = {
    "cordon": (),
    "uncordon": (),
    "drain": (),
    "migrate": ("holds", "koordinator"),
    "gpu-reset": ("job", "janitor"),
    "reboot": ("csp", "janitor", "manual"),
    "terminate": ("csp", "janitor", "karpenter", "manual"),
}
KINDS = tuple(ROUTES)
HARDWARE = ("gpu-reset", "reboot", "terminate")

_ROUTE_STEPS = {
    "": (),
    "holds": (migration.RESERVE, migration.MOVE, migration.RELEASE),
    "koordinator": (descheduler.HAND_OVER, descheduler.FOLLOW, descheduler.WITHDRAW),
    "csp": (signal.CALL_PROVIDER,),
    "manual": (signal.HAND_TO_PERSON,),
    "karpenter": (karpenter.DELETE_CLAIM, karpenter.GONE),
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


def recipe(kind: str, options: Options, protect: bool) -> list[Task]:
    """`protect` is for Karpenter's nodes, which it would delete once they are drained."""
    tasks = [LOCK]
    if kind == "uncordon":
        tasks.append(cordon.UNCORDON)
    else:
        tasks += [karpenter.PROTECT] * protect + [cordon.CORDON]
        tasks += _ROUTE_STEPS["holds"] * options.reserve
        tasks += [DRAIN] * (kind == "drain" or kind in HARDWARE)
        tasks += _ROUTE_STEPS[options.route]
        tasks += () if options.route == "karpenter" else _PROOF.get(kind, ())
        tasks.append(cordon.RESTORE_CORDON)
    tasks += [karpenter.UNPROTECT] * protect + [UNLOCK]
    return sorted(tasks, key=lambda task: task.cleanup)
