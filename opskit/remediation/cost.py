"""What a plan costs, over one node or many."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from opskit.config import Config
from opskit.remediation.assessment import Assessment
from opskit.remediation.engine.occupancy import workload
from opskit.support.text import count, name_list


@dataclass(frozen=True)
class Cost:
    pods: int
    jobs: tuple[str, ...]
    gpus: int
    awaited: tuple[str, ...]

    @classmethod
    def of(cls, config: Config, seen: Iterable[Assessment]) -> Self:
        """A job that loses one pod usually loses them all, so its whole size is the price."""
        seen = list(seen)
        jobs = {(job.key, job.number): job for each in seen for job in each.jobs}.values()
        leaving = {pod.uid: pod for each in seen for pod in each.leaving}
        lost = {pod.uid: pod for job in jobs for pod in job.pods if not pod.finished} | leaving
        awaited = {workload(config, pod) for each in seen for pod in each.awaited}
        gpus = sum(pod.gpus for pod in lost.values())
        return cls(len(leaving), tuple(job.key for job in jobs), gpus, tuple(sorted(awaited)))

    def __str__(self) -> str:
        loses = "No pod is evicted and no job is lost."
        if self.pods:
            stops = f" and stops {_jobs(self.jobs)}" if self.jobs else ""
            work = f"work on {count(self.gpus, 'GPU')} in all"
            loses = f"Evicts {count(self.pods, 'pod')}{stops}: {work}."
        return f"Waits for {_jobs(self.awaited)}. {loses}" if self.awaited else loses


def _jobs(keys: tuple[str, ...]) -> str:
    return f"{count(len(keys), 'job')} ({name_list(keys)})"
