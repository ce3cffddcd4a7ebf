"""What `opskit actions` prints: all of them, or how one stands and what to do next."""

import shutil
import sys

import pandas as pd

from opskit.cli.options import Format
from opskit.cli.output import say, show, show_rows
from opskit.cluster.base import Cluster
from opskit.cluster.live import LiveCluster
from opskit.errors import NotFound, did_you_mean
from opskit.model.journal import Person, StepRecord
from opskit.remediation import Status, rollout_nodes, runners, statuses
from opskit.support.frames import Row, cell_text, frame, texts
from opskit.support.text import count

_MOST_LISTED = 10
_NONE = "No action is on record."
_USUAL_TERMINAL = (120, 24)
_SHORTEST_CUT = 12
_GAP = 2


def show_all(actions: pd.DataFrame, output: Format) -> None:
    """JSON and CSV have every column. The table has what fits a terminal."""
    if output is not Format.TABLE or actions.empty:
        show(actions, output, _NONE)
        return
    width = shutil.get_terminal_size(_USUAL_TERMINAL).columns
    show_rows(_fitted([_in_brief(row) for row in texts(actions)], width), wide="")
    say("`opskit actions ID` shows one in full, with its steps and how it ended.", sys.stderr)


def _in_brief(row: Row) -> dict[str, str]:
    """An id names its kind. The user is cut from the right, so "unverified" outlasts the name."""
    cells = {name: " ".join(cell_text(value).split()) for name, value in row.items()}
    return {
        "id": cells["id"] if cells["kind"] in cells["id"] else f"{cells['id']} ({cells['kind']})",
        "node": cells["node"],
        "state": cells["state"],
        "started": cells["started"][: len("YYYY-MM-DD HH:MM")],
        "user": str(Person(cells["user"], cells["unverified_user"])),
        "reason": cells["reason"] or cells["message"],
    }


def _fitted(rows: list[dict[str, str]], width: int) -> list[dict[str, str]]:
    """Ids and names get copied into commands, so only the reason and the user are ever cut."""
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    for name in ("reason", "user"):
        excess = sum(widths.values()) + _GAP * (len(widths) - 1) - width
        widths[name] = max(widths[name] - max(excess, 0), _SHORTEST_CUT)
    return [{name: _cut(text, widths[name]) for name, text in row.items()} for row in rows]


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def show_one(cluster: Cluster, id: str, output: Format) -> None:
    """Only the table goes to the standard output, so that a script can read it."""
    found = {each.id: each for each in statuses(cluster, ids=[id])}
    if (status := found.get(id)) is None:
        raise NotFound(f"There is no action {id!r}.{did_you_mean(id, found)} See `opskit actions`.")
    if output is Format.TABLE:
        heading = f"{status.label or id}, by {status.requester} ({status.reason}): {status.state}."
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
    if step.failed:
        state = "failed"
    elif step.finished:
        state = "done"
    else:
        state = "running" if step.started else "not begun"
    return {"step": step.title, "state": state, "started": step.started, "note": step.note}
