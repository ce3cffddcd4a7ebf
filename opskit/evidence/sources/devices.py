"""The faults that dcgm-exporter and node_exporter saw around an attempt's end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from opskit.detection.gpu_faults import XidRole, role_of
from opskit.evidence.device_events import observed
from opskit.evidence.gpu_series import GpuSeries
from opskit.evidence.observations import HELD, MONITORED, NOT_HELD, SAME_GPUS, Meaning, Observation
from opskit.metrics.series import PROMETHEUS, Series, Topic, moment
from opskit.metrics.signals import RISES, Grade, Signal
from opskit.metrics.troubles import Trouble, next_user, troubles
from opskit.model.gaps import Cause, Gap
from opskit.support.text import some

# A little wider than the time in which a fault can count, and in which a machine can come back.
_BEFORE = timedelta(minutes=45)
_AFTER = timedelta(minutes=35)
_WHILE_RUNNING = timedelta(hours=2)
_MOST_FOLLOWED = 32
_VANISHED_WITHIN = timedelta(minutes=15)
_A_LITTLE_LATE = timedelta(minutes=3)


def device_faults(gpus: GpuSeries, anchor: datetime) -> Iterator[Observation | Gap]:
    """`anchor` is when things went wrong, or the present for a job that shows no sign of that."""
    attempt = gpus.attempt
    start = anchor - (_WHILE_RUNNING if anchor == gpus.end and gpus.is_running else _BEFORE)
    # Before `recent`, which is far dearer: a slow store's few seconds should go to the faults.
    around = gpus.read(Topic.TROUBLE, attempt.nodes, start, anchor + _AFTER)
    series = [*around.series, *gpus.recent.of(Signal.UTILISATION, Signal.HOLDER)]
    suspect = sorted({each.series.node for each in troubles(series) if _needs_a_past(each)})
    if len(suspect) > _MOST_FOLLOWED:
        detail = f"The older and later Xids of {some(suspect[_MOST_FOLLOWED:])} were not read."
        yield Gap(PROMETHEUS, Cause.PARTIAL, detail)
    sequel = gpus.read(Topic.SEQUEL, suspect[:_MOST_FOLLOWED], anchor - gpus.lookback, gpus.now)
    series += sequel.series
    found = troubles(series, is_whole=not sequel.gaps and len(suspect) <= _MOST_FOLLOWED)
    holders = {(gpu.node, gpu.uuid): gpu.pod for gpu in gpus.gpus}
    seen = []
    for trouble in filter(lambda each: _matters(each, start, anchor), found):
        pod = holders.get((trouble.series.node, trouble.series.gpu))
        in_its_time = trouble.is_dated and trouble.seen >= (attempt.started or start).timestamp()
        is_theirs = pod and in_its_time and trouble.seen <= (anchor + _A_LITTLE_LATE).timestamp()
        for each in observed(trouble, gpus.now.timestamp()):
            seen.append(replace(each, text=f"{each.text}, which {pod} held") if is_theirs else each)
        seen += _cure(trouble, series)
    yield from (each for each in seen if each.time or not gpus.is_running)
    yield from _holdings(gpus)
    yield from _same_machines(gpus)
    yield from _vanishing(gpus, seen)


def _needs_a_past(trouble: Trouble) -> bool:
    """An Xid may be an old one, and any fault may have been repaired since."""
    if trouble.signal is Signal.XID:
        return trouble.is_dated or role_of(round(trouble.value)) is XidRole.HARDWARE
    return trouble.signal in RISES and RISES[trouble.signal].grade is Grade.FAULT


def _matters(trouble: Trouble, start: datetime, anchor: datetime) -> bool:
    """Of the Xids of other times, only the one that the gauge still held. And every later boot."""
    if trouble.signal is Signal.BOOT:
        return trouble.seen >= start.timestamp()
    return trouble.last >= start.timestamp() and trouble.seen <= (anchor + _AFTER).timestamp()


def _cure(trouble: Trouble, series: Sequence[Series]) -> Iterator[Observation]:
    """Restarting the exporter clears the gauge too, so the GPU must also have worked since."""
    is_cleared = trouble.signal is Signal.XID and trouble.is_over and not trouble.after
    if is_cleared and (when := next_user(trouble, series)):
        text = f"The Xid{trouble.where} had been cleared, and another pod was using that GPU"
        time, node = moment(max(when, trouble.last)), trouble.series.node
        yield Observation(PROMETHEUS, "cured", Meaning.NOTE, text, time=time, node=node)


def _holdings(gpus: GpuSeries) -> Iterator[Observation]:
    """On a node that the job shared, these settle whose GPU any source's fault was on."""

    def note(code: str, node: str, uuid: str = "") -> Observation:
        return Observation(PROMETHEUS, code, Meaning.NOTE, code, node=node, gpu=uuid)

    shared = {node for node, _ in gpus.others}
    yield from (note(NOT_HELD, *each) for each in sorted(gpus.others))
    yield from (note(HELD, gpu.node, gpu.uuid) for gpu in gpus.gpus if gpu.node in shared)
    yield from (note(MONITORED, node) for node in sorted({s.node for s in gpus.recent.series}))


def _same_machines(gpus: GpuSeries) -> Iterator[Observation]:
    """A Node that is younger than the job is still its machine, if it has the GPUs that it had."""
    began, then = gpus.attempt.started, {(s.node, s.gpu) for s in gpus.recent.series if s.gpu}
    made = ((node.name, node.metadata.creation_timestamp) for node in gpus.nodes)
    younger = {name for name, time in made if time and began and time > began}
    younger &= {node for node, _ in then}
    now = gpus.read(Topic.SEQUEL, younger, gpus.now - _A_LITTLE_LATE * 2, gpus.now)
    for node in sorted({each.node for each in now.series if (each.node, each.gpu) in then}):
        yield Observation(PROMETHEUS, SAME_GPUS, Meaning.NOTE, SAME_GPUS, node=node)


def _vanishing(gpus: GpuSeries, seen: Sequence[Observation]) -> Iterator[Observation]:
    """Pods that are deleted between two scrapes leave no ending. After a fault, that is one."""
    if gpus.has_failed or gpus.attempt.state != "Gone":
        return
    faults = (s for s in seen if s.meaning is Meaning.FAULT and (s.node, s.gpu) not in gpus.others)
    if any(s.time and -_A_LITTLE_LATE <= gpus.end - s.time <= _VANISHED_WITHIN for s in faults):
        text = "Its pods went, and how they ended is not on record"
        yield Observation(PROMETHEUS, "vanished", Meaning.EXIT, text, time=gpus.end, ending=True)
