"""`opskit actions ID`: how one action or rollout stands."""

import sys

from opskit.cli.options import Format
from opskit.cli.output import say, show
from opskit.cluster.base import Cluster
from opskit.errors import NotFound, did_you_mean
from opskit.model.journal import StepRecord
from opskit.remediation import rollout_nodes, statuses
from opskit.support.frames import Row, frame


def show_one(cluster: Cluster, id: str, output: Format) -> None:
    """Only the table goes to the standard output, so that a script can read it."""
    found = {each.id: each for each in statuses(cluster, ids=[id])}
    if (status := found.get(id)) is None:
        raise NotFound(f"There is no action {id!r}.{did_you_mean(id, found)} See `opskit actions`.")
    if output is Format.TABLE:
        heading = f"{status.label or id}, by {status.user} ({status.reason}): {status.state}."
        say("\n".join((f"{heading} {status.message}".strip(), *status.terms)), sys.stderr)
    if status.is_rollout:
        show(rollout_nodes(cluster, id), output, "It has no nodes.")
        return
    steps = map(_row, (*status.steps, *status.clean_up))
    show(frame(steps, "step state started note", times="started"), output, "It has no steps.")
    if status.log and output is Format.TABLE:
        say(f"\nThe end of its burn-in's log:\n{status.log}")


def _row(step: StepRecord) -> Row:
    begun = "done" if step.finished else "running" if step.started else "not begun"
    state = "failed" if step.failed else begun
    return {"step": step.title, "state": state, "started": step.started, "note": step.note}
