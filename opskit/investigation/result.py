"""`investigate`, and the answer that it gives."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from opskit.cluster.base import Cluster
from opskit.cluster.reader import read_journals
from opskit.detection.detector import Detector
from opskit.detection.findings import validated
from opskit.discovery.attempts import Attempt, one_pod_a_slot
from opskit.discovery.lookup import Discovered, require_attempts
from opskit.discovery.tables import placement_of
from opskit.evidence.collect import Collector, Extras, quotable
from opskit.evidence.log_times import stamp_of
from opskit.evidence.observations import EvidenceSource, Meaning, Observation
from opskit.evidence.sources.logs import as_gap, log_requests
from opskit.investigation import advice, chapters, notes, origin
from opskit.investigation.examination import Examined, examine, latest_failure, with_lost_attempt
from opskit.investigation.overview import fleet
from opskit.investigation.report import Chapter, Report
from opskit.investigation.timeline import timeline
from opskit.investigation.verdict import Suspect, Verdict, judge
from opskit.investigation.wording import is_hearsay, quoted_from
from opskit.model.gaps import Gap
from opskit.model.kinds import NODES
from opskit.support.frames import Row, frame
from opskit.support.redaction import redact, redact_log
from opskit.support.text import count, some, stamp

FilePath = str | os.PathLike[str]
_MOST_EVIDENCE = 6
_MOST_SUSPECTS_IN_WORDS = 10


def investigate(
    cluster: Cluster,
    namespace: str,
    job: str,
    *,
    attempt: int | None = None,
    attach: FilePath | Iterable[FilePath] = (),
    logs: bool = True,
    sources: Iterable[EvidenceSource] = (),
    detectors: Iterable[Detector] = (),
    signatures: FilePath | Iterable[FilePath] = (),
) -> "Investigation":
    """Why the job failed, and what to do next. It only reads.

    Args:
        cluster: A live cluster or a recording.
        namespace: The job's namespace.
        job: The name of the job, of its workload object or of one of its pods.
        attempt: Counted from 1. By default, the latest one that failed.
        attach: Files, folders or archives of kernel logs (`NODE.dmesg`), saved pod logs
            (`POD.log`) and flight-recorder dumps. One that cannot be used is named in `notes`.
        logs: Whether to read the pods' logs from the cluster.
        sources: Your own `EvidenceSource`s, besides those in opskit.toml.
        detectors: Your own detectors, besides the usual rules.
        signatures: Your own signature files, which are tried before the built-in ones.

    Raises:
        NotFound: No job or pod has that name.
        Unavailable: The namespace's pods cannot be read. Anything else that cannot is a gap.

    Example:
        >>> why = opskit.investigate(cluster, "research", "llama-70b", attach=["gpu-017.dmesg"])
        >>> print(why.verdict, why.next_step)
        node Reboot gpu-017, then restart the job.
    """
    own = [sources] if isinstance(sources, EvidenceSource) else list(sources)
    extras = Extras(_paths(attach), own, validated(detectors), _paths(signatures))
    collector = Collector(cluster, extras)
    found = require_attempts(cluster, namespace, job)
    attempts = with_lost_attempt(cluster, found.attempts, attempt)
    if attempt is None:
        chosen, following = latest_failure(cluster, collector, attempts)
    else:
        numbered = [each for each in attempts if each.number == attempt]
        chosen = (numbered or require_attempts(cluster, namespace, job, attempt).attempts)[0]
        following = next((a for a in attempts if a.job == chosen.job and a.number > attempt), None)
    latest = [each for each in attempts if each.job == chosen.job][-1]
    examined = examine(cluster, collector, chosen, following, logs=logs)
    return Investigation(cluster, examined, latest, found.gaps)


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

    def __init__(
        self, cluster: Cluster, examined: Examined, latest: Attempt, gaps: tuple[Gap, ...]
    ) -> None:
        case = examined.case
        judged = judge(case)
        self._cluster = cluster
        self._made = cluster.now()
        self._case = case
        self._judged = judged
        self._nodes = cluster.read(NODES)
        self.job = case.attempt.key
        self.attempt = case.attempt.number
        self.verdict: Verdict = judged.verdict
        self.summary = redact(advice.summary(case, judged))
        self.next_step = advice.next_step(case, judged)
        self.next_action = advice.next_action(case, judged)
        self.gaps = tuple(dict.fromkeys((*gaps, *examined.gaps)))
        self.caveats = tuple(notes.about_the_gaps(self.gaps))
        self.notes = (
            *notes.about_the_attempt(case.attempt, latest),
            *self._shared_places(),
            *notes.about_the_evidence(case),
            *self.caveats,
        )
        deciding = judged.deciding[:_MOST_EVIDENCE]
        columns = "time source node pod rank what quote"
        self.evidence = frame(map(_evidence_row, deciding), columns, integers="rank", times="time")
        self.suspects = frame(map(self._row, judged.suspects), "node rack blamed action evidence")
        self.log_groups = frame(self._group_rows(), "pods differs says names line")
        self.placement = placement_of(cluster, Discovered([case.attempt], gaps))
        self.timeline = timeline(self._events(deciding), case.attempt.started, case.first)

    def logs(self, pods: int = 3, lines: int = 20) -> dict[str, str]:
        """By pod, the redacted end of its log: first the likeliest suspect's, then by failure.

        Where a log cannot be read, its text says why.
        """
        case, now = self._case, self._cluster.now()
        requests = {m.pod.name: r[0] for m in case.attempt.members if (r := log_requests(m, now))}
        leads = [*self._judged.blamed[:1], *(seen.node for seen in self._judged.deciding[:1])]
        names = [member.pod.name for node in leads for member in case.members.get(node, ())]
        names += (ending.pod for ending in case.endings)
        chosen = [name for name in dict.fromkeys(names) if name in requests][:pods]
        tails = dict.fromkeys(chosen, "The log could not be read in time.")
        for log in self._cluster.logs(requests[name] for name in chosen):
            gap = as_gap(log)
            tail = redact_log(log.text).decode(errors="replace").splitlines(keepends=True)[-lines:]
            text = "".join(stamp_of(line)[1] or "\n" for line in tail)
            tails[log.request.pod.name] = (
                f"The log could not be read. {gap.detail}" if gap else text or "The log is empty."
            )
        return tails

    def room_to_restart(self) -> str:
        """Whether enough healthy nodes have the job's GPUs free. It reads every pod."""
        attempt, nodes = self._case.attempt, fleet(self._cluster)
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
        """Write a self-contained report: Markdown if the name ends in .md, HTML if in .html.

        Of the logs, it quotes only the lines that decided the verdict, redacted.
        """
        started = self._case.attempt.started
        done = (
            journal
            for journal in read_journals(self._cluster)[0]
            if journal.node.name in self._case.members
            and not (started and journal.start_time < started)
        )
        return self._report(
            chapters.actions(done),
            chapters.log_groups(self.log_groups),
            chapters.timeline(self.timeline),
            chapters.placement(self.placement),
        ).write(Path(path))

    def _report(self, *more: Chapter) -> Report:
        return Report(
            title=f"Incident report: {self.job}",
            origin=f"From {self._cluster.context}, as of {stamp(self._made)}.",
            verdict=f"Verdict: {self.verdict}. {self.summary}",
            next_step=self.next_step,
            chapters=(
                chapters.evidence(self.evidence),
                chapters.suspects(self.suspects),
                Chapter("What this rests on", self.notes),
                *more,
            ),
        )

    def _row(self, suspect: Suspect) -> Row:
        # Under a blame, what came too late to matter, such as its repair, would read as a doubt.
        clues = [
            clue
            for place, clue in enumerate(suspect.clues)
            if not (suspect.blamed and place and clue.seen and clue.seen.time)
            or self._case.is_timely(clue.seen)
        ]
        return {
            "node": suspect.node,
            "rack": self._cluster.config.topology.rack(self._nodes.get(suspect.node)),
            "blamed": suspect.blamed,
            "action": advice.action_for(self._case, suspect),
            "evidence": redact(" ".join(dict.fromkeys(clue.text for clue in clues[:6]))),
        }

    def _group_rows(self) -> Iterator[Row]:
        for group in origin.group_logs(self._case):
            yield {
                "pods": len(group.pods),
                "differs": group.differs,
                "says": group.says,
                "names": some(group.pods, 3),
                "line": quotable(group.line),
            }

    def _events(self, deciding: tuple[Observation, ...]) -> Iterator[Observation]:
        case = self._case
        yield from case.endings
        yield from (seen for seen in deciding if seen.time and seen.source != origin.SOURCE)
        yield from (seen for seen in deciding if seen.meaning is Meaning.STUCK)
        yield from (s for s in case.observations if s.pod and s.meaning is Meaning.NOTE and s.time)
        for node in case.attempt.nodes:
            yield from case.signs.get(node, ())

    def _shared_places(self) -> Iterator[str]:
        topology, judged = self._cluster.config.topology, self._judged
        names = list(judged.blamed)
        if judged.verdict is Verdict.NETWORK:
            names = [seen.node for seen in judged.deciding]
        for what, place_of in (("rack", topology.rack), ("switch", topology.switch)):
            places: dict[str, list[str]] = {}
            for name in names:
                places.setdefault(place_of(self._nodes.get(name)), []).append(name)
            for place, there in places.items():
                if place and len(there) > 1:
                    step = f"Check the {what} before the machines."
                    yield f"{some(there)} share {what} {place}. {step}"

    def __repr__(self) -> str:
        lines = [f"{self.job}: {self.verdict}. {self.summary}"]
        for seen in self._judged.deciding[:_MOST_EVIDENCE]:
            if seen.quote:
                when = f" at {stamp(seen.time)}" if seen.time else ""
                lines.append(f"  > {quotable(seen.quote)}")
                where = "" if seen.source == origin.SOURCE else f" ({seen.source})"
                lines.append(f"    from {quoted_from(seen)}{when}{where}")
        for row in self.suspects.head(_MOST_SUSPECTS_IN_WORDS).itertuples():
            lines.append(
                f"  {row.node} ({'blamed' if row.blamed else 'not blamed'}): {row.evidence}"
            )
        if len(self.suspects) > _MOST_SUSPECTS_IN_WORDS:
            lines.append(f"  and {len(self.suspects) - _MOST_SUSPECTS_IN_WORDS} more")
        lines += (f"Note: {note}" for note in self.notes)
        return "\n".join([*lines, f"Next: {self.next_step}"])

    def _repr_html_(self) -> str:
        return self._report().html(whole_page=False)


def _evidence_row(seen: Observation) -> Row:
    return {
        "time": seen.time,
        "source": f"log of {seen.witness}" if is_hearsay(seen) else seen.source,
        "node": seen.node,
        "pod": seen.pod,
        "rank": seen.rank,
        "what": quotable(seen.text),
        "quote": quotable(seen.quote),
    }
