"""What the user asked for, checked for sense and given a route."""

import math
import re
from collections.abc import Iterable

from msgspec.structs import replace

from opskit.cluster.base import Cluster
from opskit.cluster.live import live
from opskit.errors import InvalidInput, did_you_mean
from opskit.model.gpus import GPU_UUID, PCI_ID
from opskit.model.journal import Options
from opskit.model.kinds import MACHINES, NODE_CLAIMS
from opskit.model.node import Node
from opskit.remediation.engine.blocker import OVERRIDES
from opskit.remediation.recipes import HARDWARE, ROUTES, evicts
from opskit.remediation.routes import janitor
from opskit.remediation.routes.karpenter import manages

_LONGEST_REASON = 1000
ROUTE_REASONS = {
    "csp": "one gRPC call to this context's provider",
    "janitor": "NVSentinel's janitor does the hardware step, and opskit verifies it",
    "karpenter": "Karpenter owns the machine, so its claim is deleted and no signal is sent",
    "holds": "opskit reserves room through Koordinator, then evicts",
    "koordinator": "Koordinator's descheduler reserves and evicts, and opskit follows",
    "job": "a privileged Job on the node",
    "manual": "you do the hardware step, while opskit holds the lock and verifies it",
}


def _choose(what: str, value: str, known: Iterable[str]) -> str:
    known = list(known)
    if value not in known:
        hint = did_you_mean(str(value), known) or f" Choose from: {', '.join(known) or 'none'}."
        raise InvalidInput(f"There is no {what} {value!r}.{hint}")
    return value


def options_for(
    cluster: Cluster,
    kind: str,
    node: Node,
    *,
    route: str | None,
    gpus: str | Iterable[str] | None,
    drain_timeout: float | None,
    reserve: bool,
) -> Options:
    _choose("action", kind, ROUTES)
    gpus = gpus if gpus is None or isinstance(gpus, str) else list(gpus)
    positive = isinstance(drain_timeout, int | float) and 0 < drain_timeout < math.inf
    if drain_timeout is not None and not (evicts(kind) and positive):
        raise InvalidInput(
            "A drain timeout is a positive number of seconds, for an action that drains."
        )
    if reserve and not evicts(kind):
        raise InvalidInput(f"A {kind} evicts nothing, so there is nothing to reserve for.")
    if route:
        _choose(f"route for {kind} named", route, ROUTES[kind])
    return Options(
        route=route or _route(cluster, kind, node),
        gpus=_gpus(kind, gpus),
        all_gpus=gpus == "all",
        drain_timeout=drain_timeout,
        reserve=reserve and kind != "migrate",
    )


def justified(options: Options, reason: str, overrides: str | Iterable[str]) -> Options:
    if not isinstance(reason, str) or len(reason) > _LONGEST_REASON:
        raise InvalidInput(
            f"A reason is text of up to {_LONGEST_REASON} characters. Name a ticket."
        )
    named = [overrides] if isinstance(overrides, str) else overrides or ()
    codes = {*options.overrides, *(_choose("override", name, OVERRIDES) for name in named)}
    return replace(options, reason=reason.strip(), overrides=tuple(sorted(codes)))


def _route(cluster: Cluster, kind: str, node: Node) -> str:
    if kind not in HARDWARE:
        return next(iter(ROUTES[kind]), "")
    serves, configured = live(cluster).api.serves, live(cluster).settings.route
    if kind == "terminate" and manages(node) and (serves(NODE_CLAIMS) or serves(MACHINES)):
        return "karpenter"
    installed = configured == "auto" and serves(janitor.KINDS[kind])
    return "janitor" if installed or configured == "janitor" else ROUTES[kind][0]


def _gpus(kind: str, gpus: str | Iterable[str] | None) -> tuple[str, ...]:
    if kind != "gpu-reset":
        if gpus:
            raise InvalidInput(f"Only gpu-reset takes GPUs; a {kind} is for the whole node.")
        return ()
    if gpus == "all":
        return ()
    named = gpus.split(",") if isinstance(gpus, str) else list(gpus or ())
    if not named:
        raise InvalidInput('Name the GPUs to reset by UUID or PCI id, or say "all" explicitly.')
    return tuple(
        sorted({_gpu(str(name).strip()) for name in named}, key=lambda g: (g[0] != "G", g))
    )


def _gpu(name: str) -> str:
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
