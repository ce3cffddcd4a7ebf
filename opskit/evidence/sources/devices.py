"""The faults that dcgm-exporter and node_exporter saw around an attempt's end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from opskit.detection.gpu_faults import XidRole, role_of
from opskit.evidence.device_events import observed
from opskit.evidence.gpu_series import AFTER_A_FAILURE, GpuSeries
from opskit.evidence.observations import (
    HELD,
    MONITORED,
    NOT_HELD,
    OUTLASTED,
    SAME_GPUS,
    USED_SINCE,
    Meaning,
    Observation,
)
from opskit.metrics.series import PROMETHEUS, Series, Topic, moment
from opskit.metrics.signals import RISES, Grade, Signal
from opskit.metrics.troubles import Trouble, next_user, troubles
from opskit.model.gaps import Cause, Gap
from opskit.support.text import name_list

_MOST_FOLLOWED = 32
_VANISHED_WITHIN = timedelta(minutes=15)
_A_LITTLE_LATE = timedelta(minutes=3)


def device_faults(gpus: GpuSeries, anchor: datetime) -> Iterator[Observation | Gap]:
    """`anchor` is when things went wrong, or the present for a job that shows no sign of that."""
    # The faults are read before `recent`, which is far dearer, in case the store's time runs out.
    start, around = gpus.around(anchor)
    needy = (each for each in troubles(around.series) if _needs_a_past(each, start))
    suspect = sorted({each.series.node for each in needy})
    if len(suspect) > _MOST_FOLLOWED:
        detail = f"The older and later Xids of {name_list(suspect[_MOST_FOLLOWED:])} were not read."
        yield Gap(PROMETHEUS, Cause.PARTIAL, detail)
    sequel = gpus.read(Topic.SEQUEL, suspect[:_MOST_FOLLOWED], anchor - gpus.lookback, gpus.now)
    series = [*around.series, *gpus.recent.of(Signal.UTILISATION, Signal.HOLDER), *sequel.series]
    is_whole = not (around.gaps or sequel.gaps) and len(suspect) <= _MOST_FOLLOWED
    holders = {(gpu.node, gpu.uuid): gpu.pod for gpu in gpus.gpus}
    began = (gpus.attempt.started or start).timestamp()
    seen: list[Observation] = []
    for trouble in troubles(series, is_whole=is_whole):
        if not _matters(trouble, start, anchor):
            continue
        is_in_its_time = began <= trouble.seen <= (anchor + _A_LITTLE_LATE).timestamp()
        holder = holders.get((trouble.series.node, trouble.series.gpu))
        held = f", which {holder} held" if holder and trouble.is_dated and is_in_its_time else ""
        for each in observed(trouble, gpus.now.timestamp()):
            named = replace(each, text=each.text + held)
            seen.append(_as_it_stands(named, trouble, began, is_whole=is_whole))
        seen += _used_since(trouble, sequel.series)
    yield from (each for each in seen if each.time or not gpus.is_running)
    yield from _holdings(gpus)
    yield from _machines(gpus)
    yield from _vanishing(gpus, seen)


def _needs_a_past(trouble: Trouble, start: datetime) -> bool:
    """An Xid may be an old one, and any fault may have been repaired since."""
    if trouble.signal is Signal.XID:
        may_be_new = trouble.is_dated or trouble.seen > (start + _A_LITTLE_LATE).timestamp()
        return may_be_new or role_of(round(trouble.value)) is XidRole.HARDWARE
    return trouble.signal in RISES and RISES[trouble.signal].grade is Grade.FAULT


def _matters(trouble: Trouble, start: datetime, anchor: datetime) -> bool:
    """Of the Xids of other times, only the one that the gauge still held. And every later boot."""
    if trouble.signal is Signal.BOOT:
        return trouble.seen >= start.timestamp()
    return (
        trouble.last >= start.timestamp() and trouble.seen <= (anchor + AFTER_A_FAILURE).timestamp()
    )


def _as_it_stands(
    seen: Observation, trouble: Trouble, began: float, *, is_whole: bool
) -> Observation:
    """It asks for a repair only if it is known not to have had one."""
    if trouble.signal is Signal.XID and trouble.was_cleared and trouble.last < began:
        return replace(seen, until=moment(trouble.last), action="")
    return seen if is_whole or not seen.action else replace(seen, action="inspect")


def _used_since(trouble: Trouble, series: Sequence[Series]) -> Iterator[Observation]:
    """A reset by hand leaves no trace, and the gauge keeps its code through it."""
    rise = RISES.get(trouble.signal)
    is_curable = trouble.signal is Signal.XID or (rise and rise.repair == "gpu-reset")
    if is_curable and (when := next_user(trouble, series)):
        text = f"Another pod began to work{trouble.where}"
        node = trouble.series.node
        gpu = trouble.series.gpu
        yield Observation(
            PROMETHEUS, USED_SINCE, Meaning.NOTE, text, time=moment(when), node=node, gpu=gpu
        )


def _holdings(gpus: GpuSeries) -> Iterator[Observation]:
    """On a node that the job shared, these settle whose GPU any source's fault was on."""

    def note(code: str, node: str, uuid: str = "") -> Observation:
        return Observation(PROMETHEUS, code, Meaning.NOTE, code, node=node, gpu=uuid)

    shared = {node for node, _ in gpus.others}
    yield from (note(NOT_HELD, *each) for each in sorted(gpus.others))
    yield from (note(HELD, gpu.node, gpu.uuid) for gpu in gpus.gpus if gpu.node in shared)
    yield from (note(MONITORED, node) for node in sorted({s.node for s in gpus.recent.series}))


def _machines(gpus: GpuSeries) -> Iterator[Observation]:
    """What became of those whose Node is gone, or is younger than the job."""
    began = gpus.attempt.started
    then = {(s.node, s.gpu) for s in gpus.recent.series if s.gpu}
    made = {node.name: node.metadata.creation_timestamp for node in gpus.nodes}
    younger = {name for name, time in made.items() if time and began and time > began}
    younger &= {node for node, _ in then}
    now = gpus.read(Topic.SEQUEL, younger, gpus.now - _A_LITTLE_LATE * 2, gpus.now)
    same = {each.node for each in now.series if (each.node, each.gpu) in then}
    absent = set(gpus.attempt.nodes) - made.keys()
    since = gpus.end + AFTER_A_FAILURE
    later = gpus.read(Topic.SEQUEL, absent | (younger - same), since, since + _A_LITTLE_LATE * 2)
    lasted = {s.node for s in later.series if s.node in absent or (s.node, s.gpu) in then}
    for code, nodes in ((SAME_GPUS, same), (OUTLASTED, lasted)):
        yield from (
            Observation(PROMETHEUS, code, Meaning.NOTE, code, node=n) for n in sorted(nodes)
        )


def _vanishing(gpus: GpuSeries, seen: Sequence[Observation]) -> Iterator[Observation]:
    """Pods that are deleted between two scrapes leave no ending. After a fault, that is one."""
    if gpus.has_failed or gpus.attempt.state != "Gone":
        return
    faults = (s for s in seen if s.meaning is Meaning.FAULT and (s.node, s.gpu) not in gpus.others)
    if any(s.time and -_A_LITTLE_LATE <= gpus.end - s.time <= _VANISHED_WITHIN for s in faults):
        text = "Its pods went, and how they ended is not on record"
        yield Observation(PROMETHEUS, "vanished", Meaning.EXIT, text, time=gpus.end, ending=True)
