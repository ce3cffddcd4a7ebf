"""A handover, laid out as a page."""

from typing import TYPE_CHECKING

import pandas as pd

from opskit.investigation.notes import about_the_gaps
from opskit.investigation.report import Chapter, Report
from opskit.reports.document import chapter
from opskit.support.frames import texts
from opskit.support.text import duration_text, stamp

if TYPE_CHECKING:
    from opskit.reports.shift import Handover

_MEMORY = (
    "A cluster keeps its events for about an hour, and forgets deleted pods and nodes. What has "
    "come and gone without a trace is not listed."
)


def page_of(shift: "Handover", next_step: str, coverage: str, *, has_actions: bool) -> Report:
    ages = [age_text(age) if pd.notna(age) else "not known" for age in shift.cordons["age"]]
    lost = shift.out_of_service
    lost = lost.assign(
        out=[f"{out} of {gpus}" for out, gpus in zip(lost["out"], lost["gpus"], strict=True)]
    )
    unknown = "They could not be read."
    return Report(
        title=f"Handover: {shift.cluster}",
        origin=f"From {stamp(shift.since)} to {stamp(shift.until)}.",
        headline=shift.summary,
        next_step=next_step,
        chapters=(
            chapter(
                "Open actions",
                shift.actions,
                {
                    "state": "State",
                    "kind": "Action",
                    "node": "Node",
                    "user": "By",
                    "started": "Started (UTC)",
                    "reason": "Reason",
                    "id": "Id",
                    "message": "Now",
                },
                "None." if has_actions else unknown,
            ),
            Chapter(
                "Running jobs that hang or lag",
                rows=[
                    {"Job": row["job"], "Why": row["summary"], "Next": row["next_step"]}
                    for row in texts(shift.ailing_jobs)
                ],
            ),
            chapter(
                "Cordons",
                shift.cordons.assign(age=ages),
                {"node": "Node", "owner": "Owner", "age": "Age", "reason": "Reason"},
                "None.",
            ),
            chapter(
                "GPUs out of service, and faulty nodes",
                lost,
                {
                    "node": "Node",
                    "rack": "Rack",
                    "state": "State",
                    "out": "GPUs out",
                    "needs": "Needs",
                    "faults": "Faults",
                },
                "None.",
            ),
            chapter(
                "What changed",
                shift.changes_in_brief,
                {"time": "Time (UTC)", "subject": "Where", "what": "What"},
                "Nothing is on record.",
            ),
            Chapter(
                "What this rests on",
                [*about_the_gaps(shift.gaps), *filter(None, [coverage]), _MEMORY],
            ),
        ),
    )


def age_text(age: pd.Timedelta) -> str:
    return duration_text(age.total_seconds())
