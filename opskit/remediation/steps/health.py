"""Whether a repaired node is fit to take work again."""

import time
from collections.abc import Callable

from opskit.detection.findings import faults_of
from opskit.detection.gpu_counts import short_of_labels
from opskit.model.journal import State
from opskit.model.node import Node
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.support.text import span


def shortfall(context: Context, node: Node) -> str:
    if not node.ready:
        return "the node is not Ready"
    if node.gpus < context.machine.gpus:
        return f"only {node.gpus} of {context.machine.gpus} GPUs are back"
    return short_of_labels(node)  # The count before the repair may itself have been short.


def faults(context: Context, node: Node) -> str:
    return "; ".join(f"{f.detector}: {f.message}" for f in faults_of(context.config, node))


def present(context: Context) -> Node:
    if node := context.node():
        return node
    message = f"The Node {context.machine.name} was deleted or replaced. Check the machine by hand."
    raise Stop(State.FAILED, message)


def wait_for(context: Context, seconds: float, obstacle: Callable[[], str]) -> str:
    """Poll until `obstacle` has nothing to say. Returns what it last said."""
    why = ""
    for _ in context.polls(seconds):
        if not (why := obstacle()):
            break
        context.say(f"Waiting: {why}")
    return why


def _soak(context: Context) -> str:
    timeouts, healthy_since = context.timeouts, None

    def obstacle() -> str:
        nonlocal healthy_since
        node = present(context)
        if problem := shortfall(context, node) or faults(context, node):
            healthy_since = None
            return problem
        healthy_since = healthy_since or time.monotonic()
        settled = time.monotonic() - healthy_since >= timeouts.soak
        return "" if settled else f"it has to stay healthy for {span(timeouts.soak)}"

    if problem := wait_for(context, timeouts.fault_clear + timeouts.soak, obstacle):
        message = f"The {context.journal.kind} happened, but the node is not healthy: {problem}."
        raise Stop(State.FAILED, f"{message} It needs a stronger repair, or inspection.")
    return "No fault is reported"


SOAK = Task("soak", "Check that the fault has cleared", _soak)
