"""An investigation's tables, put into the words of a report."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from opskit.investigation.report import Chapter, Quote
from opskit.investigation.sentences import relative
from opskit.model.gaps import Gap
from opskit.model.journal import Journal
from opskit.support.frames import texts
from opskit.support.text import count, stamp

if TYPE_CHECKING:
    import pandas as pd

_SAME_SECOND = "Times are UTC. Clocks differ, so the order within one second proves nothing."


def evidence(table: "pd.DataFrame") -> Chapter:
    quotes = []
    unquoted = []
    for row in texts(table):
        rank = row["rank"] and f"rank {row['rank']}"
        about = ", ".join(filter(None, (row["pod"], rank, row["node"]))) or "the job"
        when = row["time"] and f" at {row['time']} UTC"
        source = f"{row['what']} ({about}{when}; from {row['source']})."
        if row["quote"]:
            quotes.append(Quote(row["quote"], source))
        else:
            unquoted.append(source)
    return Chapter("What decided it", unquoted, quotes)


def suspects(table: "pd.DataFrame") -> Chapter:
    rows = [
        {
            "Node": row["node"],
            "Rack": row["rack"],
            "Finding": "Blamed" if blamed else "Not blamed",
            "Why": row["evidence"],
        }
        for row, blamed in zip(texts(table), table["blamed"], strict=True)
    ]
    return Chapter("The nodes that were suspected", rows=rows)


def log_groups(table: "pd.DataFrame") -> Chapter:
    rows = [
        {
            "How many": count(int(row["pods"]), "pod") + (", unlike the rest" if differs else ""),
            "What they say": row["says"],
            "Which": row["names"],
        }
        for row, differs in zip(texts(table), table["differs"], strict=True)
    ]
    return Chapter("What the logs say", rows=rows)


def timeline(table: "pd.DataFrame") -> Chapter:
    rows = [
        {
            "Time": row["time"] or "Not known",
            "When": row["offset"] and relative(int(row["offset"])),
            "Node": row["node"],
            "What happened": f"{row['pod']} {row['what']}".strip()
            if row["kind"] in ("exit", "disruption")
            else ": ".join(filter(None, (row["pod"], row["what"]))),
        }
        for row in texts(table)
    ]
    return Chapter("Timeline", [_SAME_SECOND] if rows else [], rows=rows)


def placement(table: "pd.DataFrame") -> Chapter:
    rows = [
        {
            "Pod": row["pod"],
            "Node rank": row["rank"],
            "Node": row["node"],
            "Rack": row["rack"],
            "State": f"Deleted; known from: {row['source']}"
            if row["phase"] == "Gone"
            else row["phase"],
            "Exit": row["exit"],
        }
        for row in texts(table)
    ]
    return Chapter("Where it ran", rows=rows)


def actions(journals: Iterable[Journal], gaps: Iterable[Gap]) -> Chapter:
    rows = [
        {
            "Started": stamp(journal.start_time),
            "Action": f"{journal.kind} {journal.node.name}",
            "By": journal.requester,
            "Reason": journal.options.reason,
            "Result": f"{journal.state.capitalize()}. {journal.message}".strip(),
        }
        for journal in journals
    ]
    remarks = [f"Actions may be missing. {gap.detail}" for gap in gaps]
    if not (rows or remarks):
        remarks = ["No action is on record."]
    return Chapter("What has been done", remarks, rows=rows)
