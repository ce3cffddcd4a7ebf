"""`opskit actions ID`: how one action or rollout stands, and what to do next."""

import sys

import pandas as pd

from opskit.cli.options import Format
from opskit.cli.output import say, show
from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster
from opskit.errors import NotFound, did_you_mean
from opskit.model.journal import StepRecord
from opskit.remediation import Status, rollout_nodes, runners, statuses
from opskit.support.frames import Row, frame
from opskit.support.text import count

_MOST_LISTED = 10


def show_one(cluster: Cluster, id: str, output: Format) -> None:
    """Only the table goes to the standard output, so that a script can read it."""
    found = {each.id: each for each in statuses(cluster, ids=[id])}
    if (status := found.get(id)) is None:
        raise NotFound(f"There is no action {id!r}.{did_you_mean(id, found)} See `opskit actions`.")
    if output is Format.TABLE:
        heading = f"{status.label or id}, by {status.user} ({status.reason}): {status.state}."
        lines = (f"{heading} {status.message}".strip(), _next_step(cluster, status), *status.terms)
        say("\n".join(filter(None, lines)), sys.stderr)
    if status.is_rollout:
        nodes = rollout_nodes(cluster, id)
        if output is Format.TABLE:  # The long column goes last.
            nodes = nodes[["node", "state", "tries", "action", "why"]]
        show(nodes, output, "It has no nodes.")
        return
    steps = map(_row, (*status.steps, *status.clean_up))
    show(frame(steps, "step state started note", times="started"), output, "It has no steps.")
    if status.log and output is Format.TABLE:
        say(f"\nThe end of its burn-in's log:\n{status.log}")


def without_the_bulk_of_rollouts(actions: pd.DataFrame) -> pd.DataFrame:
    """A large rollout stands for those of its actions that need nobody's attention."""
    rollout = actions["rollout"]
    is_large = rollout.isin(actions["id"]) & (rollout.map(rollout.value_counts()) > _MOST_LISTED)
    folded = is_large & actions["state"].isin(["succeeded", "refused"])
    if folded.any():
        left_out = count(int(folded.sum()), "action")
        say(
            f"Left out: {left_out} of large rollouts. `opskit actions ID` lists one's nodes.",
            sys.stderr,
        )
    return actions[~folded]


def how_to_retry(id: str) -> str:
    return f"`opskit retry {id}` goes over the nodes that are left."


def _next_step(cluster: Cluster, status: Status) -> str:
    id = status.rollout or status.id
    if status.is_rollout and not status.open and status.state not in ("succeeded", "unreadable"):
        return how_to_retry(id)
    if status.state not in ("stalled", "submitted") or not isinstance(cluster, LiveCluster):
        return ""
    by_hand = f"`opskit resume {id}` or `opskit abort {id}`"
    if not status.detached:
        return f"Nobody runs it. Unless its runner comes back, run {by_hand}."
    if runners(cluster):
        return "A runner will take it on within a few minutes."
    return f"No runner is alive, so nothing happens. Start `opskit runner`, or run {by_hand}."


def _row(step: StepRecord) -> Row:
    begun = "done" if step.finished else "running" if step.started else "not begun"
    state = "failed" if step.failed else begun
    return {"step": step.title, "state": state, "started": step.started, "note": step.note}
