"""The parts of an investigation that only need reading: evidence, timeline, suspects, logs."""

from collections.abc import Iterator

from opskit.investigation import Investigation, Verdict
from opskit.support.frames import texts
from opskit.support.text import count
from opskit.widgets.kit.elements import (
    Child,
    Tone,
    at_most,
    fold,
    h,
    heading,
    listing,
    notice,
    with_code,
)
from opskit.widgets.kit.links import node_link
from opskit.widgets.pages.heat import heat_map
from opskit.widgets.pages.triage.timeline import timeline

_MOST_QUOTES = 2
_MOST_GROUPS = 8


def evidence(why: Investigation) -> Iterator[Child]:
    quotes = [_quote(each) for each in texts(why.evidence) if each["quote"]]
    yield from at_most(_MOST_QUOTES, quotes, "quoted line")
    yield notice(Tone.WARN, "\n".join(why.caveats))


def _quote(seen: dict[str, str]) -> Child:
    rank = seen["rank"] and f"rank {seen['rank']}"
    about = [node_link(seen["node"]), seen["pod"], rank, seen["time"] and f"{seen['time']} UTC"]
    parts = [part for each in filter(None, about) for part in (" · ", each)]
    parts[:1] = [", about "] if seen["node"] or seen["pod"] else parts[:1]
    return h("", h("p.muted.small", seen["source"], *parts), h("pre", seen["quote"]))


def lanes(why: Investigation) -> Iterator[Child]:
    """Of a line that many pods logged, only one is an event. It must not single its pod out."""
    shared = {
        says: f"{says}, as in {count(pods - 1, 'other log')}"
        for says, pods in why.log_groups[["says", "pods"]].values
        if pods > 1
    }
    events = why.timeline
    is_alone = (events["kind"] == "log") & ~events["what"].duplicated(keep=False)
    events = events.assign(what=events["what"].mask(is_alone, events["what"].replace(shared)))
    return timeline(events, why.placement, list(why.suspects["node"][:4]))


def activity(why: Investigation) -> Iterator[Child]:
    return heat_map("GPUs by rank", why.activity, why.timeline, why.evidence)


def _finding(why: Investigation, node: str, blamed: bool) -> Child:
    if why.verdict is Verdict.SLOW and node in set(why.evidence["node"]):
        return h("span.warn", "straggler")
    return h("span.bad", "blamed") if blamed else h("span.idle", "not blamed")


def suspects(why: Investigation) -> Iterator[Child]:
    rows = [
        (
            node_link(each["node"]),
            _finding(why, each["node"], blamed),
            each["evidence"],
        )
        for each, blamed in zip(texts(why.suspects), why.suspects["blamed"], strict=True)
    ]
    yield bool(rows) and heading("Suspects")
    yield listing(("Node", "Finding", "Why"), rows, most=5)
    notes = " ".join(note for note in why.notes if note not in why.caveats)
    yield h("p.muted.small", *with_code(notes))


def log_groups(why: Investigation) -> Iterator[Child]:
    """The odd one out is open. Where all say the same, that is."""
    groups = list(zip(texts(why.log_groups), why.log_groups["differs"], strict=True))
    drawn = [
        fold(
            f"logs of {group['names']}",
            h(
                "span",
                h("strong", group["says"]),
                f" · {count(int(group['pods']), 'pod')}",
                ", unlike the rest" if differs else "",
            ),
            h("p.muted.small", group["names"]),
            group["line"] and h("pre", group["line"]),
            is_open=bool(differs) or len(groups) == 1,
        )
        for group, differs in groups
    ]
    yield from at_most(_MOST_GROUPS, drawn, "group") or [h("p.muted", "No log was read.")]


def log_tails(why: Investigation) -> Iterator[Child]:
    tails = why.logs(lines=12)
    yield from (h("", h("p.muted.small", pod), h("pre", text)) for pod, text in tails.items())
    yield not tails and notice(Tone.IDLE, "No pod that has failed has a log to read.")
