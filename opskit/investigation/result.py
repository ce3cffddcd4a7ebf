"""`investigate`, and the answer that it gives."""

import os
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from opskit.cluster.base import Cluster
from opskit.cluster.journal_labels import journals_of_nodes
from opskit.detection.detector import Detector
from opskit.detection.findings import validated
from opskit.discovery.attempts import one_pod_a_slot
from opskit.discovery.tables import placement_table
from opskit.evidence.collect import Extras
from opskit.evidence.log_times import stamp_of
from opskit.evidence.observations import EvidenceSource
from opskit.evidence.sources.logs import as_gap, log_requests
from opskit.investigation import advice, chapters
from opskit.investigation.activity import activity_table
from opskit.investigation.answer import Answer, answer
from opskit.investigation.overview import fleet
from opskit.investigation.report import Chapter, Report
from opskit.investigation.verdict import Verdict
from opskit.support.frames import frame
from opskit.support.redaction import redact_log
from opskit.support.text import count, stamp

if TYPE_CHECKING:
    import pandas as pd

FilePath = str | os.PathLike[str]


def investigate(
    cluster: Cluster,
    namespace: str,
    job: str,
    *,
    attempt: int | None = None,
    at: datetime | str | None = None,
    attach: FilePath | Iterable[FilePath] = (),
    logs: bool | Literal["all"] = True,
    sources: Iterable[EvidenceSource] = (),
    detectors: Iterable[Detector] = (),
    signatures: FilePath | Iterable[FilePath] = (),
) -> "Investigation":
    """Why the job failed, hangs or lags, and what to do next. It only reads.

    Args:
        cluster: A live cluster or a recording.
        namespace: The job's namespace.
        job: The name of the job, of its workload object or of one of its pods.
        attempt: Counted from 1. By default, the latest one that failed, unless the job is
            running again and its GPUs show that it hangs or lags.
        at: Examine the attempt that ran or had just failed then: a time, which is UTC unless it
            has a zone, or an age such as "20h". Prometheus and the recorder's case files are
            searched around it, and not only in the last week.
        attach: Files, folders or archives of kernel logs (`NODE.dmesg`), saved pod logs
            (`POD.log`) and flight-recorder dumps. One that cannot be used is named in `notes`.
        logs: Whether to read the pods' logs from the cluster. Where a node's own fault settles
            the verdict of a job of over 128 pods, about 64 are read; "all" reads the rest too.
        sources: Your own `EvidenceSource`s, besides those in opskit.toml.
        detectors: Your own detectors, besides the usual rules.
        signatures: Your own signature files, which are tried before the built-in ones.

    Returns:
        An `Investigation`: the verdict, the next step, and the evidence as tables.

    Raises:
        InvalidInput: `at` is no time in the past, or a detector or a signature file is wrong.
        NotFound: No job or pod has that name.
        Unavailable: The namespace's pods cannot be read. Anything else that cannot is a gap.

    Example:
        >>> why = opskit.investigate(cluster, "research", "llama-70b")
        >>> print(why.verdict, why.next_step)
        node Reboot gpu-017, then restart the job.
    """
    own = [sources] if isinstance(sources, EvidenceSource) else list(sources)
    extras = Extras(_paths(attach), own, validated(detectors), _paths(signatures))
    return Investigation(
        cluster, answer(cluster, namespace, job, attempt, extras, logs=logs, at=at)
    )


def _paths(given: FilePath | Iterable[FilePath]) -> list[FilePath]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


class Investigation:
    """The facts as they stood when `investigate` was called.

    Attributes:
        job: As `namespace/name`.
        attempt: The number of the attempt that was examined.
        verdict: A `Verdict`.
        summary: What happened, in a sentence or two.
        next_step: What to do, or for "inconclusive" what would settle it.
        next_action: The kind of action that `next_step` asks for on the first suspect, if any.
        evidence: What decided it, weightiest first: `time`, `source`, `node`, `pod`, `rank`,
            `what`, and the redacted `quote`.
        suspects: Nodes, with the blamed ones or else the failure's origin first: `node`, `rack`,
            `blamed`, `action` and `evidence`.
        log_groups: Pods whose logs say the same, the smallest group first: `pods`, `differs`,
            `says`, `names`, and a redacted `line`.
        timeline: `time`, `offset` from the first failure, `kind`, `node`, `pod`, `what`, and
            `tie`, which marks rows of one second, whose true order is not known.
        placement: As `opskit.placement` gives it.
        gaps: A `Gap` for each thing that could not be read.
        caveats: The gaps, in sentences.
        notes: The attempt and what was read, in sentences, and then the `caveats`.
    """

    def __init__(self, cluster: Cluster, found: Answer) -> None:
        self._cluster = cluster
        self._answer = found
        self._case = found.case
        self._judged = found.judged
        self.job = found.case.attempt.key
        self.attempt = found.case.attempt.number
        self.verdict: Verdict = found.judged.verdict
        self.summary = found.summary
        self.next_step = found.next_step
        self.next_action = advice.next_action(found.case, found.judged)
        self.gaps = found.gaps
        self.caveats = found.caveats
        self.notes = found.notes
        columns = "time source node pod rank what quote"
        self.evidence = frame(found.evidence(), columns, integers="rank", times="time")
        self.suspects = frame(found.suspects(), "node rack blamed action evidence")
        self.log_groups = frame(found.log_groups(), "pods differs says names line")
        self.placement = placement_table(found.discovered, found.nodes, cluster.config.topology)
        columns = "time offset kind node pod what tie"
        self.timeline = frame(found.timeline(), columns, integers="offset", times="time")
        self.timeline["tie"] = self.timeline["tie"].astype(bool)

    @cached_property
    def activity(self) -> "pd.DataFrame":
        """From Prometheus, a row for each GPU at each step of the last hour or two.

        The columns are `rank`, `pod`, `node`, `gpu`, `time`, `state` (working, waiting, idle, slow
        or unknown) and `work`, where 1 is the job's usual level. It is empty without Prometheus.
        """
        return activity_table(self._answer.activity, self._case.lagging)

    def logs(self, pods: int = 3, lines: int = 20) -> dict[str, str]:
        """The ends of the logs that are most worth reading, redacted. They are read now.

        Args:
            pods: How many logs. The likeliest suspect's comes first, and then the first to fail.
            lines: How many lines of each.

        Returns:
            By pod, the text. Where a log cannot be read, the text says why.
        """
        case = self._case
        now = self._cluster.now()
        possible = (log_requests(member, now) for member in case.attempt.members)
        requests = {each[0].pod.name: each[0] for each in possible if each}
        leads = [*self._judged.blamed[:1], *(seen.node for seen in self._judged.deciding[:1])]
        names = [member.pod.name for node in leads for member in case.members.get(node, ())]
        names += (ending.pod for ending in case.endings)
        chosen = [name for name in dict.fromkeys(names) if name in requests][:pods]
        tails = dict.fromkeys(chosen, "The log could not be read in time.")
        for log in self._answer.reader.logs(requests[name] for name in chosen):
            gap = as_gap(log)
            tail = redact_log(log.text).decode(errors="replace").splitlines(keepends=True)[-lines:]
            text = "".join(stamp_of(line)[1] or "\n" for line in tail)
            tails[log.request.pod.name] = (
                f"The log could not be read. {gap.detail}" if gap else text or "The log is empty."
            )
        return tails

    def room_to_restart(self) -> str:
        """Whether enough healthy nodes have the job's GPUs free. It reads every pod."""
        attempt = self._case.attempt
        nodes = fleet(self._cluster)
        if unknown := nodes.attrs["unchecked"].get("usage"):
            return f"Free GPUs cannot be counted. {unknown}"
        per_node = Counter[str]()
        for pod in one_pod_a_slot(attempt.members):
            per_node[pod.node_name or pod.name] += pod.gpus
        if not (each := max(per_node.values(), default=0)) and not attempt.pods:
            return "Its pods are gone, and with them the record of how many GPUs they asked for."
        usable = nodes[(nodes["health"] != "failed") & (nodes["state"] == "Ready")]
        to_repair = self.suspects[self.suspects["blamed"] & (self.suspects["action"] != "")]
        usable = usable[~usable["node"].isin(to_repair["node"])]
        fitting = int((usable["gpus"] - usable["used"] >= max(each, 1)).sum())
        waiting = sum(pod.phase == "Pending" and not pod.node_name for pod in attempt.pods)
        needed = count(len(attempt.nodes) + waiting + attempt.unplaced, "node")
        return (
            f"A restart needs {needed} with {count(each, 'GPU')} free; {fitting} healthy ones have "
            "that. Selectors and quotas are not counted."
        )

    def report(self, path: FilePath) -> Path:
        """Write the incident as one page for a ticket, which needs no kernel.

        Of the logs, it quotes only the lines that decided the verdict, redacted.

        Args:
            path: The file. It is Markdown if the name ends in .md, and HTML if in .html.

        Returns:
            The file's path.

        Raises:
            InvalidInput: The name has neither ending, or the file cannot be written.
        """
        return self.full_report().write(Path(path))

    def full_report(self) -> Report:
        """For opskit's own packages."""
        started = self._case.attempt.started
        journals, gaps = journals_of_nodes(self._cluster.even_if_closed(), self._case.attempt.nodes)
        done = (each for each in journals if not (started and each.start_time < started))
        return self._report(
            chapters.actions(done, gaps),
            chapters.log_groups(self.log_groups),
            chapters.timeline(self.timeline),
            chapters.placement(self.placement),
        )

    def _report(self, *more: Chapter) -> Report:
        return Report(
            title=f"Incident report: {self.job}",
            origin=f"From {self._cluster.name}, as of {stamp(self._answer.made)}.",
            headline=f"Verdict: {self.verdict}. {self.summary}",
            next_step=self.next_step,
            chapters=(
                chapters.evidence(self.evidence),
                chapters.suspects(self.suspects),
                Chapter("What this rests on", self.notes),
                *more,
            ),
        )

    def __repr__(self) -> str:
        return str(self._answer)

    def _repr_html_(self) -> str:
        return self._report().html(whole_page=False)
