"""Running jobs that hang or lag. No event and no condition tells of those, so each is examined."""

from typing import TYPE_CHECKING, NamedTuple

from opskit.cluster.base import Cluster
from opskit.errors import NotFound
from opskit.evidence.collect import Extras
from opskit.investigation.answer import Answer, answer
from opskit.investigation.verdict import Verdict
from opskit.metrics.series import PROMETHEUS
from opskit.model.gaps import Gap
from opskit.support.text import count

if TYPE_CHECKING:
    import pandas as pd


class RunningJobs(NamedTuple):
    ailing: list[Answer]
    coverage: str
    """Which were examined, in a sentence. It is empty if no job of several GPUs runs."""
    gaps: list[Gap]


def examine_running(cluster: Cluster, jobs: "pd.DataFrame", most: int) -> RunningJobs:
    """The largest of the rows of `jobs`. Each may take Prometheus some seconds."""
    running = jobs[(jobs["state"] == "Running") & (jobs["gpus"] > 1)]
    if running.empty:
        return RunningJobs([], "", [])
    if cluster.metrics() is None:
        return RunningJobs(
            [], "Whether a running job hangs or lags is not known without Prometheus.", []
        )
    largest = running.sort_values("gpus", ascending=False, kind="stable").head(most)
    answers = []
    for namespace, job in largest[["namespace", "job"]].drop_duplicates().itertuples(index=False):
        try:
            answers.append(answer(cluster, namespace, job, None, Extras(), logs=False))
        except NotFound:  # It has been deleted since it was listed.
            continue
        if any(gap.source == PROMETHEUS for gap in answers[-1].gaps):
            break  # Each of the others would wait as long for the same answer.
    which = "" if len(answers) == len(running) else f"the {len(answers)} largest of "
    return RunningJobs(
        [each for each in answers if _ails_now(each)],
        f"Hangs and stragglers were looked for in {which}{count(len(running), 'running job')}.",
        [gap for each in answers for gap in each.gaps if gap.source == PROMETHEUS],
    )


def _ails_now(found: Answer) -> bool:
    is_running = found.case.attempt.state == "Running"
    return is_running and found.judged.verdict in (Verdict.HUNG, Verdict.SLOW)
