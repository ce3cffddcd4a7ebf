"""Prometheus and the recorder's case files, as sources of evidence."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from opskit.cluster.cases import CASE_FILES
from opskit.cluster.reader import Reader
from opskit.cluster.remembered import Remembered
from opskit.discovery.attempts import Attempt
from opskit.evidence.observations import SERIES_UNREAD, Meaning, Observation, Window
from opskit.metrics.series import PROMETHEUS, moment
from opskit.model.gaps import Cause, Gap
from opskit.support.text import name_list

if TYPE_CHECKING:
    from opskit.evidence.gpu_series import GpuSeries

_OUTAGES = (Cause.UNREACHABLE, Cause.FORBIDDEN, Cause.UNREADABLE)
_NOTHING_TO_SEE = ("Succeeded", "Pending")


class MetricsSource:
    """`series` is what the last attempt was judged from."""

    name = PROMETHEUS

    def __init__(self) -> None:
        self.series: GpuSeries | None = None

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterator[Observation | Gap]:
        self.series = gpus = _series_of(reader, attempt, window)
        if gpus is None:
            return
        from opskit.evidence.sources.devices import device_faults
        from opskit.evidence.sources.pace import pace, slow_link

        stall = gpus.pace[1] if gpus.is_running else None
        anchor = moment(stall.since) if stall and stall.is_hang else gpus.end
        faults = list(device_faults(gpus, anchor))
        found = [*pace(gpus), *faults]
        seen = (each for each in found if isinstance(each, Observation))
        if not any(each.meaning is Meaning.SLOW for each in seen):
            found += slow_link(gpus)
        yield from found
        for gap in [each for each in gpus.gaps if each.cause in _OUTAGES][:1]:
            yield Observation(
                PROMETHEUS, SERIES_UNREAD, Meaning.NOTE, SERIES_UNREAD, advice=gap.detail
            )
        yield from dict.fromkeys(gpus.gaps)

    def is_ailing(self, reader: Reader, attempt: Attempt, window: Window) -> bool:
        """Whether it hangs or lags now."""
        if (gpus := _series_of(reader, attempt, window)) is None:
            return False
        from opskit.evidence.sources.pace import pace

        seen = (each for each in pace(gpus) if isinstance(each, Observation))
        return any(each.meaning in (Meaning.STUCK, Meaning.SLOW) for each in seen)


def _series_of(reader: Reader, attempt: Attempt, window: Window) -> "GpuSeries | None":
    metrics = reader.metrics()
    if not (metrics and attempt.nodes) or (
        attempt.state in _NOTHING_TO_SEE and not window.failed_at
    ):
        return None
    from opskit.evidence.gpu_series import GpuSeries  # Only here is numpy worth its import.

    return GpuSeries(reader, metrics, attempt, window)


class CaseFiles:
    """Their pods, logs and nodes reach the other sources through the reader. This names them."""

    name = CASE_FILES

    def observe(
        self, reader: Reader, attempt: Attempt, window: Window
    ) -> Iterator[Observation | Gap]:
        if not isinstance(reader, Remembered):
            return
        pods = {member.pod.uid for member in attempt.members}
        files = reader.case_files.items()
        if names := [path.name for path, case in files if not pods.isdisjoint(case.pod_uids)]:
            text = f"Also read what the recorder kept: {name_list(names, 2)}"
            yield Observation(CASE_FILES, "case-file", Meaning.NOTE, text)
