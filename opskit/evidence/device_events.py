"""What a change in a device's series means for a verdict."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from opskit.cluster.reader import Reader
from opskit.detection.gpu_faults import read_fault
from opskit.evidence.observations import Meaning, Observation
from opskit.evidence.xids import xid_meaning
from opskit.metrics.series import PROMETHEUS, Ask, Topic, moment
from opskit.metrics.signals import RISES, Grade, Signal
from opskit.metrics.troubles import Trouble, is_up, slowdown, troubles
from opskit.model.gaps import Gap
from opskit.model.kinds import NODES

_CLEAN_UP = 45
_OVERWRITTEN = (
    "Attach the kernel log of {node}: dcgm-exporter keeps only a GPU's last Xid, and a 45 follows "
    "the one that matters."
)
_OF_A_NODE = (Topic.TROUBLE, Topic.SEQUEL)
_ALSO_TOLD = (Meaning.FAULT, Meaning.DOWN, Meaning.RETURN, Meaning.REBOOT)
_SAMPLING_LAG = timedelta(minutes=10)
"""A week is read in steps of some minutes, and a return shows only after a whole step."""
_MEANINGS = {Grade.FAULT: Meaning.FAULT, Grade.LINK: Meaning.LINK, Grade.DOUBT: Meaning.AMBIGUOUS}


def observed(trouble: Trouble, now: float) -> Iterator[Observation]:
    """Nothing, for a change that has no known time and is no fault."""
    if (seen := _meaning(trouble)) is None:
        return
    series = trouble.series
    when = moment(min(trouble.seen, now))
    quote = "" if trouble.signal is Signal.BOOT else trouble.quote
    seen = replace(seen, node=series.node, gpu=series.gpu, port=series.port, quote=quote)
    if trouble.is_dated:
        yield replace(seen, time=when)
    elif seen.meaning is Meaning.FAULT:
        yield replace(seen, latest=when, advice="Its kernel log would say.")


def _meaning(trouble: Trouble) -> Observation | None:
    def seen(code: str, meaning: Meaning, text: str) -> Observation:
        return Observation(PROMETHEUS, code, meaning, text + trouble.where)

    match trouble.signal:
        case Signal.XID:
            return _xid(trouble)
        case Signal.BOOT:
            return seen("rebooted", Meaning.REBOOT, "The node booted")
        case Signal.READY if is_up(trouble):
            return seen("ready", Meaning.RETURN, "The node became Ready")
        case Signal.READY:
            return seen("not-ready", Meaning.DOWN, "The node stopped being Ready")
        case Signal.LINK_STATE:
            back = seen("link-up", Meaning.LINK_UP, "An InfiniBand link came back")
            return back if is_up(trouble) else _rise(Signal.LINK_DOWNED, trouble)
        case Signal.CLOCK_EVENTS:
            why = slowdown(trouble.value)
            return seen("throttled", Meaning.NOTE, why) if why else None
    return _rise(trouble.signal, trouble)


def _rise(signal: Signal, trouble: Trouble) -> Observation:
    rise = RISES[signal]
    return Observation(
        PROMETHEUS,
        str(signal),
        _MEANINGS.get(rise.grade, Meaning.NOTE),
        rise.says + trouble.where,
        action=rise.repair,
        widespread=Meaning.NETWORK if rise.grade is Grade.LINK else None,
    )


def _xid(trouble: Trouble) -> Observation:
    code = round(trouble.value)
    fault = read_fault(f"Xid {code}")
    return Observation(
        PROMETHEUS,
        "xid",
        xid_meaning(fault, ""),
        fault.summary + trouble.where,
        action="" if fault.repair == "none" else fault.repair,
        advice=_OVERWRITTEN.format(node=trouble.series.node) if code == _CLEAN_UP else "",
    )


def sampled_history(reader: Reader, node: str) -> tuple[list[Observation], list[Gap]]:
    """What one node's series have shown within the look-back."""
    if (metrics := reader.metrics()) is None:
        return [], []
    now = reader.now()
    known = list(filter(None, [reader.read(NODES).get(node)]))
    start = now - timedelta(days=reader.config.evidence.lookback_days)
    readings = [metrics.read(Ask(each, (node,), start, now), known) for each in _OF_A_NODE]
    gaps = [gap for each in readings for gap in each.gaps]
    found = troubles((one for each in readings for one in each.series), is_whole=not gaps)
    recent = (each for each in found if each.seen >= start.timestamp())
    return [seen for each in recent for seen in observed(each, now.timestamp())], gaps


def without_repeats(
    sampled: Iterable[Observation], told: Iterable[Observation]
) -> list[Observation]:
    """A monitor or an event has the exact time of what a series shows up to minutes later."""
    alike: dict[tuple[str, Meaning], list[Observation]] = defaultdict(list)
    for each in told:
        if each.meaning in _ALSO_TOLD:
            alike[each.node, each.meaning].append(each)

    def is_a_repeat(seen: Observation) -> bool:
        return any(
            seen.time and other.time and abs(seen.time - other.time) <= _SAMPLING_LAG
            for other in alike.get((seen.node, seen.meaning), ())
            if other.gpu == seen.gpu or not (seen.gpu and other.gpu.startswith("GPU-"))
        )

    return [each for each in sampled if not is_a_repeat(each)]
