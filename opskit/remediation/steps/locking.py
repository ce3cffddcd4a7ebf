"""The first step and the last."""

from opskit.errors import ActionRefused
from opskit.model.journal import State
from opskit.remediation.engine.admission import admit
from opskit.remediation.engine.blocker import refuse
from opskit.remediation.engine.context import Context, Stop, Task


def take(context: Context) -> None:
    """Raise `ActionRefused` unless the node is ours and the budgets allow it."""
    journal = context.journal
    what = f"{journal.kind} {journal.node.name}"
    refuse(what, filter(None, [context.lock.acquire()]))
    node, fence = context.planned_node(), context.owned.fence
    refuse(what, admit(context.api, context.config, context.namespace, journal, node, fence))


def _lock(context: Context) -> str:
    try:
        take(context)
    except ActionRefused as error:
        raise Stop(State.REFUSED, str(error)) from None
    return f"Lease {context.namespace}/{context.machine.name}"


def _unlock(context: Context) -> str:
    context.lock.release()
    return ""


LOCK = Task("lock", "Lock the node", _lock)
UNLOCK = Task("unlock", "Release the lock", _unlock, cleanup=True)
