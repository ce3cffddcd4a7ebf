"""The buttons that write a handover or an RMA packet, and what they then show."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput
from opskit.reports import Handover, handover, rma
from opskit.support.frames import texts
from opskit.support.text import duration_text, stamp, utcnow
from opskit.widgets.kit.controls import button, field
from opskit.widgets.kit.elements import (
    Child,
    File,
    Tone,
    at_most,
    fold,
    h,
    listing,
    muted,
    notice,
    row,
)
from opskit.widgets.kit.links import file_link
from opskit.widgets.kit.section import Slot, problem

_A_SHIFT = "12h"
_MOST_ROWS = 8
_MOST_CHANGES = 500


def saved(write: Callable[[Path], Path], name: str) -> Child:
    """Writes it beside the notebook as HTML and as Markdown, and links to both."""
    stem = re.sub(r"[^\w-]+", "-", name)[:130].strip("-")
    page = write(Path(f"{stem}-{utcnow():%Y%m%dT%H%M%SZ}.html"))
    text = write(page.with_suffix(".md"))
    as_page = file_link(File(page.name, page.read_text("utf-8"), "text/html"))
    as_text = file_link(File(text.name, text.read_text("utf-8"), "text/markdown"), "Markdown")
    return notice(Tone.GOOD, "Saved ", as_page, ", and as ", as_text, ".")


def handover_button(answer: Slot, cluster: Cluster) -> Child:
    return button("Handover", partial(_write_handover, answer, cluster, _A_SHIFT))


def _write_handover(answer: Slot, cluster: Cluster, since: str) -> None:
    def write() -> Iterator[Child]:
        again = partial(_write_handover, answer, cluster)
        hint = "8h, or a time in UTC; then Enter"
        yield row(
            field("Handover since", "since", since, on_enter=again, hint=hint),
            button("Close", answer.show, key="close handover", offline=True),
        )
        try:
            shift = handover(cluster, since.strip() or _A_SHIFT)
        except InvalidInput as error:  # The field stays, so that it can be corrected.
            yield problem(error)
            return
        yield h("p", h("strong", shift.summary), muted(f" As of {stamp(shift.until)}."))
        yield saved(shift.report, f"handover-{cluster.name}")
        yield from _draw_handover(shift)

    answer.run("Writing the handover", write)


def _draw_handover(shift: Handover) -> Iterator[Child]:
    ages = [duration_text(a.total_seconds()) if pd.notna(a) else "" for a in shift.cordons["age"]]
    yield _table(
        "Open actions",
        shift.actions,
        {"state": "State", "kind": "Action", "node": "Node", "user": "By", "reason": "Reason"},
    )
    yield _table(
        "Running jobs that hang or lag", shift.ailing_jobs, {"job": "Job", "summary": "Why"}
    )
    yield _table(
        "Cordons",
        shift.cordons.assign(age=ages),
        {"node": "Node", "owner": "Owner", "age": "Age", "reason": "Reason"},
    )
    yield _table(
        "Nodes with GPUs out of service, or with faults",
        shift.out_of_service,
        {"node": "Node", "state": "State", "out": "GPUs out", "needs": "Needs", "faults": "Faults"},
    )
    yield _table(
        "Changes, the latest first",
        shift.changes_in_brief.iloc[::-1],
        {"time": "Time (UTC)", "subject": "Where", "what": "What"},
        is_open=False,
    )
    yield from at_most(2, [notice(Tone.WARN, gap.detail) for gap in shift.gaps], "gap")


def rma_button(answer: Slot, cluster: Cluster, node: str) -> Child:
    def write() -> Iterator[Child]:
        packet = rma(cluster, node)
        yield saved(packet.report, f"rma-{node}")
        yield h("p", packet.summary, muted(" It is redacted, but read it before you send it."))
        yield from at_most(2, [notice(Tone.WARN, gap.detail) for gap in packet.gaps], "gap")

    return button("RMA packet", partial(answer.run, "Writing the RMA packet", write))


def _table(
    title: str, table: pd.DataFrame, headings: Mapping[str, str], *, is_open: bool = True
) -> Child:
    rows = [[each[name] for name in headings] for each in texts(table.head(_MOST_CHANGES))]
    drawn = listing(list(headings.values()), rows, most=_MOST_ROWS)
    return bool(rows) and fold(title, f"{title} ({len(table):,})", drawn, is_open=is_open)
