"""Pod exits, disruptions, conditions, events and actions on one UTC axis."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import pandas as pd

from opskit.investigation.endings import Ending, Way
from opskit.investigation.signs import Meaning, Scene
from opskit.model.objects import Event
from opskit.support.frames import Row, frame


def timeline(
    scene: Scene,
    endings: Iterable[Ending],
    events: Iterable[Event] = (),
    began: datetime | None = None,
    first: datetime | None = None,
) -> pd.DataFrame:
    """From before `began`, only faults are kept. Rows of one second are a tie, in no true order."""
    endings = list(endings)
    nodes = {ending.pod: ending.node for ending in endings}
    rows = [
        *(
            _row(
                e.time,
                "exit" if e.way is not Way.DISRUPTED else "disruption",
                e.node,
                e.pod,
                e.text,
            )
            for e in endings
        ),
        *(
            _row(e.first_seen, "event", nodes.get(e.subject.name, ""), e.subject.name, e.text)
            for e in events
            if e.type == "Warning"
        ),
        *_about_nodes(scene),
    ]
    rows = [
        r for r in rows if r["kind"] == "fault" or not (began and r["time"] and r["time"] < began)
    ]
    for row in rows:
        row["offset"] = (
            round((row["time"] - first).total_seconds()) if first and row["time"] else None
        )
    table = frame(rows, "time offset kind node pod what", integers="offset", times="time")
    table["tie"] = table["time"].notna() & table["time"].duplicated(keep=False)
    return table.sort_values(["time", "node", "pod", "what"], ignore_index=True)


def _about_nodes(scene: Scene) -> Iterator[Row]:
    for signs in scene.signs.values():
        for sign in signs:
            kind = "fault" if sign.meaning is Meaning.FAULT else "event"
            yield _row(sign.time, kind, sign.node, "", sign.text)
    for journal in scene.journals:
        node, asked = journal.node.name, f"{journal.user} began a {journal.kind}"
        yield _row(journal.start_time, "action", node, "", f"{asked}: {journal.options.reason}")
        if journal.completion_time:
            result = f"The {journal.kind} ended as {journal.state}. {journal.message}"
            yield _row(journal.completion_time, "action", node, "", result)


def _row(time: datetime | None, kind: str, node: str, pod: str, what: str) -> Row:
    return {"time": time, "kind": kind, "node": node, "pod": pod, "what": what}
