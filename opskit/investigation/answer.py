"""A verdict in sentences and plain rows, which the command line prints without pandas."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from opskit.cluster.base import Cluster
from opskit.cluster.reader import Reader
from opskit.cluster.remembered import remembering
from opskit.cluster.selectors import named
from opskit.discovery.attempts import Attempt
from opskit.discovery.lookup import Discovered, require_attempts
from opskit.errors import NotFound
from opskit.evidence.collect import Collector, Extras, quotable
from opskit.evidence.observations import Meaning, Observation
from opskit.investigation import advice, notes, origin
from opskit.investigation.examination import (
    Examined,
    Logs,
    examine,
    is_ailing,
    latest_failure,
    with_lost_attempt,
)
from opskit.investigation.sentences import is_hearsay, quoted_from
from opskit.investigation.timeline import timeline
from opskit.investigation.verdict import Suspect, Verdict, judge
from opskit.model.gaps import Gap
from opskit.model.kinds import EVENTS, JANITOR_REQUESTS, NODE_EVENTS, NODES
from opskit.support.frames import Row
from opskit.support.redaction import redact
from opskit.support.text import name_list, stamp
from opskit.support.times import past_moment

if TYPE_CHECKING:
    from opskit.evidence.gpu_series import GpuSeries

_MOST_EVIDENCE = 6
_MOST_SUSPECTS_IN_WORDS = 10


def answer(
    cluster: Cluster,
    namespace: str,
    job: str,
    attempt: int | None,
    extras: Extras,
    *,
    logs: Logs,
    at: datetime | str | None = None,
) -> "Answer":
    when = past_moment(at, cluster.now()) if at else None
    ahead = (NODE_EVENTS, *JANITOR_REQUESTS)
    reader = remembering(cluster.focus([(EVENTS, namespace), *((kind, None) for kind in ahead)]))
    collector = Collector(reader, extras)
    found = require_attempts(reader, namespace, job, at=when)
    if (question := (namespace, job, when)) not in cluster.questions:
        cluster.questions.appendleft(question)
    attempts = with_lost_attempt(reader, found.attempts, attempt)
    if attempt is None:
        begun = [each for each in attempts if not (when and each.started and each.started > when)]
        if not begun:
            first = stamp(attempts[0].started)
            raise NotFound(
                f"{namespace}/{job} had not begun by {stamp(when)}. It began at {first}."
            )
        chosen = latest_failure(reader, collector, begun)[0]
        last = begun[-1]
    else:
        numbered = [each for each in attempts if each.number == attempt]
        asked = numbered or require_attempts(reader, namespace, job, attempt, at=when).attempts
        chosen = last = asked[0]
    now = reader.now()
    # That it hangs or lags now matters more than a failure that it has got over.
    ongoing = when or now
    is_ongoing = last.job == chosen.job and is_ailing(reader, collector, last, ongoing)
    chosen = last if is_ongoing else chosen
    later = [each for each in attempts if each.job == chosen.job and each.number > chosen.number]
    examined = examine(
        reader,
        collector,
        chosen,
        next(iter(later), None),
        logs=logs,
        ongoing=ongoing if is_ongoing else None,
        asked=now,
    )
    return Answer(reader, examined, [chosen, *later][-1], found.gaps, collector.metrics.series)


class Answer:
    """`Investigation` says what each part holds."""

    def __init__(
        self,
        reader: Reader,
        examined: Examined,
        latest: Attempt,
        gaps: tuple[Gap, ...],
        series: "GpuSeries | None",
    ) -> None:
        self.activity = series.pace[0] if series else None
        case = examined.case
        self.reader = reader
        self.case = case
        self.judged = judge(case)
        self.made = reader.now()
        self.discovered = Discovered([case.attempt], gaps)
        self.nodes = reader.read(NODES, only=named(self._names()))
        self._topology = reader.config.topology
        self._deciding = self.judged.deciding[:_MOST_EVIDENCE]
        self.summary = redact(advice.summary(case, self.judged))
        self.next_step = advice.next_step(case, self.judged)
        self.gaps = tuple(dict.fromkeys((*gaps, *examined.gaps)))
        self.caveats = tuple(notes.about_the_gaps(self.gaps))
        self.notes = (
            *notes.about_the_attempt(case.attempt, latest),
            *self._shared_places(),
            *notes.about_the_evidence(case, spared_logs=examined.spared_logs),
            *self.caveats,
        )

    def _names(self) -> Iterator[str]:
        yield from self.case.attempt.nodes
        yield from (suspect.node for suspect in self.judged.suspects)

    def evidence(self) -> Iterator[Row]:
        return map(_evidence_row, self._deciding)

    def suspects(self) -> Iterator[Row]:
        return map(self._suspect_row, self.judged.suspects)

    def timeline(self) -> list[Row]:
        return timeline(self._events(), self.case.attempt.started, self.case.first)

    def log_groups(self) -> Iterator[Row]:
        for group in origin.group_logs(self.case):
            yield {
                "pods": len(group.pods),
                "differs": group.differs,
                "says": group.says,
                "names": name_list(group.pods, 3),
                "line": quotable(group.line),
            }

    def _suspect_row(self, suspect: Suspect) -> Row:
        # Under a blame, what came too late to matter, such as its repair, would read as a doubt.
        clues = [
            clue
            for place, clue in enumerate(suspect.clues)
            if not (suspect.blamed and place and clue.seen and clue.seen.time)
            or self.case.is_timely(clue.seen)
        ]
        return {
            "node": suspect.node,
            "rack": self._topology.rack(self.nodes.get(suspect.node)),
            "blamed": suspect.blamed,
            "action": advice.action_for(self.case, suspect),
            "evidence": redact(" ".join(dict.fromkeys(clue.text for clue in clues[:6]))),
        }

    def _events(self) -> Iterator[Observation]:
        case = self.case
        deciding = self._deciding
        yield from case.endings
        yield from (seen for seen in deciding if seen.time and seen.source != origin.SOURCE)
        yield from (seen for seen in deciding if seen.meaning is Meaning.STUCK)
        yield from (s for s in case.observations if s.pod and s.meaning is Meaning.NOTE and s.time)
        for node in case.attempt.nodes:
            yield from case.signs.get(node, ())

    def _shared_places(self) -> Iterator[str]:
        topology = self._topology
        judged = self.judged
        names = list(judged.blamed)
        if judged.verdict is Verdict.NETWORK:
            names = [seen.node for seen in judged.deciding]
        for what, place_of in (("rack", topology.rack), ("switch", topology.switch)):
            places: dict[str, list[str]] = {}
            for name in names:
                places.setdefault(place_of(self.nodes.get(name)), []).append(name)
            for place, there in places.items():
                if place and len(there) > 1:
                    step = f"Check the {what} before the machines."
                    yield f"{name_list(there)} share {what} {place}. {step}"

    def __str__(self) -> str:
        lines = [f"{self.case.attempt.key}: {self.judged.verdict}. {self.summary}"]
        for seen in self._deciding:
            if seen.quote:
                when = f" at {stamp(seen.time)}" if seen.time else ""
                lines.append(f"  > {quotable(seen.quote)}")
                where = "" if seen.source == origin.SOURCE else f" ({seen.source})"
                lines.append(f"    from {quoted_from(seen)}{when}{where}")
        for row in map(self._suspect_row, self.judged.suspects[:_MOST_SUSPECTS_IN_WORDS]):
            finding = "blamed" if row["blamed"] else "not blamed"
            finding = (
                "straggler" if any(s.node == row["node"] for s in self.case.lagging) else finding
            )
            lines.append(f"  {row['node']} ({finding}): {row['evidence']}")
        if (more := len(self.judged.suspects) - _MOST_SUSPECTS_IN_WORDS) > 0:
            lines.append(f"  and {more} more")
        lines += (f"Note: {note}" for note in self.notes)
        return "\n".join([*lines, f"Next: {self.next_step}"])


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
