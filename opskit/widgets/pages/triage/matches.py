"""What the search box found, in words."""

from collections.abc import Iterator

from opskit.discovery import Match
from opskit.investigation import Investigation
from opskit.support.frames import texts
from opskit.widgets.kit.elements import Child, Tone, h, listing, muted, notice
from opskit.widgets.kit.links import Place, Target, link, node_link

_LONGEST_ECHO = 60
_REPORTER = "It wrote the line, if the line is this job's. A reporter is seldom at fault"


def explain(text: str, found: list[Match], job: str, *, selected: bool) -> Iterator[Child]:
    text = text.strip()
    said = repr(text) if len(text) <= _LONGEST_ECHO else "that text"
    unasked = [each for each in found if each.guess and not (each.job or each.node)]
    for each in unasked:
        yield notice(Tone.WARN, f"A job that is gone could not be looked for. {each.how}")
    found = [each for each in found if each not in unasked]
    if not found:
        advice = "Give a name, a rank or an IP address, or choose from the jobs."
        yield notice(Tone.WARN, f"Nothing here goes by {said}. {advice}")
    elif found[0].guess:
        links = (link(Target(Place.JOB, m.job)) if m.job else node_link(m.node) for m in found)
        choices = [part for each in links for part in (", ", each)][1:]
        yield notice(Tone.WARN, f"Nothing is named {said}. Did you mean ", *choices, "?")
    else:
        has_reporter = any(each.reporter for each in found)
        peers_first = sorted(found, key=lambda each: each.reporter)
        rows = (_row(each, job, has_reporter, selected) for each in peers_first)
        yield h(
            ".card", listing(("Mention", "Role", "Node", "Pod", "How it is known"), rows, most=6)
        )
        if all(each.reporter for each in found):
            yield notice(Tone.IDLE, "The line names no peer, so it points at no node.")


def in_logs(text: str, why: Investigation) -> Child:
    """For an error that names nobody: the pods whose first error has those words."""
    words = text.strip().casefold()
    lines = ((group, group["line"].casefold()) for group in texts(why.log_groups))
    rows = [
        (g["names"], g["line"]) for g, line in lines if line and (words in line or line in words)
    ]
    return bool(rows) and h(".card", listing(("Logged by", "Line"), rows))


def _row(match: Match, job: str, has_reporter: bool, selected: bool) -> tuple[Child, ...]:
    role = "reporter" if match.reporter else "peer" if has_reporter else "match"
    role = role if match.node or match.pod or match.job or has_reporter else "not found"
    elsewhere = match.job not in ("", job) and h("span", "In ", link(Target(Place.JOB, match.job)))
    outside = "" if match.job or not match.node else "Not a node of this job"
    how = elsewhere or (_REPORTER if match.reporter else match.how or outside)
    return (
        match.mention,
        h("span", h("strong", role), muted(selected and not match.reporter and ", selected")),
        node_link(match.node),
        match.pod,
        how,
    )
