"""What a verdict rests on, and what it had to do without."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from opskit.detection.monitors import MONITOR_DOWN, not_monitored
from opskit.detection.unknown_conditions import UNKNOWN_CONDITION
from opskit.discovery.attempts import Attempt, KnownFrom
from opskit.evidence.collect import quotable
from opskit.evidence.observations import (
    MONITORED,
    NOT_MONITORED,
    PACE,
    SERIES_UNREAD,
    Meaning,
    Observation,
)
from opskit.investigation.case import Case
from opskit.model.gaps import Cause, Gap
from opskit.model.kinds import RECORDED
from opskit.support.text import count, duration_text, name_list, stamp

_KINDS = {kind.title for kind in RECORDED}
_MOST_GAPS = 12
_MOST_CONDITIONS = 4


def about_the_attempt(attempt: Attempt, latest: Attempt) -> Iterator[str]:
    yield f"{attempt.framework}, attempt {attempt.number} of {latest.number}: {attempt.coverage}."
    rebuilt = Counter(m.known_from for m in attempt.members if m.gone and m.pod.node_name)
    if attempt.assigned:
        rebuilt[KnownFrom.NVCRE] = len(attempt.assigned)
    if rebuilt:
        sources = ", ".join(f"{number} by {source}" for source, number in rebuilt.items())
        yield f"The nodes of {count(rebuilt.total(), 'deleted pod')} are known: {sources}."
    if attempt.unplaced and attempt.state not in ("Pending", "Suspended", "Running"):
        some_of_them = count(attempt.unplaced, "pod") if attempt.members else "its pods"
        yield f"Where {some_of_them} ran is not known."
    if latest.restarts:
        now = f"; attempt {latest.number} is {latest.state}" if latest is not attempt else ""
        yield f"It has been restarted {count(latest.restarts, 'time')}{now}."
    elif latest is not attempt and latest.state in ("Running", "Pending"):
        yield f"It has been started again; attempt {latest.number} is {latest.state}."
    if attempt.outcome:
        owner, outcome = attempt.outcome
        reason = f" ({outcome.reason})" if outcome.reason else ""
        since = f" since {stamp(outcome.since)}" if outcome.since else ""
        yield f"{owner} is {outcome.state}{reason}{since}."
    for owner in attempt.owners:
        if deadline := owner.workload.deadline:
            yield f"{owner} has a deadline of {duration_text(deadline)}."


def about_the_evidence(case: Case, *, spared_logs: bool) -> Iterator[str]:
    for seen in case.observations:
        if seen.meaning is Meaning.LOOP:
            yield f"{seen.pod} {seen.text}, so the failure that is on record is not the first."
            break
    kernels = case.kernel_logs
    pods = max(len(case.attempt.members), case.attempt.expected, len(case.last_lines))
    also = f", and the kernel log of {name_list(sorted(kernels))}" if kernels else ""
    yield f"Read the logs of {len(case.last_lines)} of {count(pods, 'pod')}{also}."
    if spared_logs:
        yield (
            "A node's own fault settles it, and the first logs do not dispute that, so the rest "
            'were left. --all-logs, or logs="all", reads them.'
        )
    yield from _about_monitors(case)
    said = () if case.failed or case.lagging else (PACE,)  # That one is in the summary.
    yield from (
        f"{s.text}."
        for s in case.observations
        if s.meaning is Meaning.NOTE
        and not (s.node or s.pod)
        and s.code not in (*said, SERIES_UNREAD)
    )
    yield from _about_its_nodes(case)


def _about_monitors(case: Case) -> Iterator[str]:
    sampled = {seen.node for seen in case.observations if seen.code == MONITORED}
    unwatched = {seen.node for seen in case.observations if seen.code == NOT_MONITORED} - sampled
    if sampled and not any(seen.code == SERIES_UNREAD for seen in case.observations):
        nodes = count(len(case.attempt.nodes), "node")
        yield f"Read Prometheus's GPU series of {len(sampled)} of {nodes}."
    if unwatched:
        yield not_monitored(sorted(unwatched))


def _about_its_nodes(case: Case) -> Iterator[str]:
    """What the rules could not judge there."""
    ours = set(case.attempt.nodes)
    down = set()
    unknown: dict[str, list[Observation]] = defaultdict(list)
    for seen in case.observations:
        if seen.code == MONITOR_DOWN and seen.node in ours:
            down.add(seen.node)
        elif seen.code == UNKNOWN_CONDITION and seen.node in ours:
            unknown[seen.text].append(seen)
    if down:
        yield f"A GPU monitor is or was down on {name_list(sorted(down))}, so a fault may not show."
    for text, alike in list(unknown.items())[:_MOST_CONDITIONS]:
        first = alike[0]
        where = name_list(seen.node for seen in alike)
        since = f", since {stamp(first.time)}" if first.time else ""
        said = f'{first.node} has "{quotable(first.quote)}"{since}.'
        yield f"On {where}: {quotable(text)}, so it was not weighed. {said}"
    if (more := len(unknown) - _MOST_CONDITIONS) > 0:
        yield f"`opskit scan` lists {count(more, 'more such condition')}."


def about_the_gaps(gaps: Sequence[Gap]) -> Iterator[str]:
    """Kinds that are missing for one reason share a line."""
    kinds: dict[Cause, list[Gap]] = defaultdict(list)
    others = []
    for gap in gaps:
        # That nodes are missing changes what a verdict is worth, so it has a line of its own.
        if gap.source in _KINDS - {"nodes"} and gap.cause is not Cause.UNREADABLE:
            kinds[gap.cause].append(gap)
        else:
            others.append(gap)
    for cause, alike in kinds.items():
        names = ", ".join(dict.fromkeys(gap.source for gap in alike))
        yield f"{cause.capitalize()}: {names}." + (
            "" if cause is Cause.NOT_CAPTURED else f" {alike[0].detail}"
        )
    yield from (gap.detail for gap in others[:_MOST_GAPS])
    if len(others) > _MOST_GAPS:
        yield f"Also not read: {name_list((gap.source for gap in others[_MOST_GAPS:]), 50)}."
