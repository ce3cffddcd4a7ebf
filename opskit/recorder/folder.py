"""The recorder's folder: whole files only, within its limits of size and age."""

import contextlib
import logging
import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from opskit.cluster.cases import CaseFile, CaseName, case_files, filed_as
from opskit.cluster.contents import Contents
from opskit.errors import InvalidInput
from opskit.recorder.meters import Meters
from opskit.recorder.triggers import JobKey
from opskit.support.files import drafted_name, replacing

MOST_FILES = 20_000
_log = logging.getLogger("opskit.recorder")


@dataclass(frozen=True)
class Limits:
    size: int
    """In bytes."""
    age: timedelta


class Folder:
    """It deletes only what has a case file's name, or that of its own draft of one."""

    def __init__(self, path: Path, limits: Limits, meters: Meters) -> None:
        self.path = path
        self._limits = limits
        self._meters = meters
        self._sizes: dict[CaseFile, int] = {}
        self._by_job: dict[JobKey, set[CaseFile]] = defaultdict(set)
        self._pruned_until: datetime | None = None
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._claim()
            for entry in path.iterdir():
                if CaseName.parse(drafted_name(entry)):  # A recorder was killed while it wrote.
                    entry.unlink()
            if not os.access(path, os.W_OK):
                raise PermissionError(0, "Permission denied")
        except OSError as error:
            raise InvalidInput(f"Cannot write to {path}: {error.strerror}. Use another.") from None

    def _claim(self) -> None:
        """The lock is on the folder itself, and dies with the process."""
        import fcntl  # Absent on Windows, where the rest of opskit must still import.

        try:
            fcntl.flock(os.open(self.path, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(f"Another recorder writes to {self.path}. Stop it first.") from None
        except OSError:  # NFS locks no folder. Two writers would only repeat each other's work.
            pass

    def of(self, job: JobKey) -> list[CaseFile]:
        """Oldest first."""
        return sorted(self._by_job.get(JobKey(job.namespace, filed_as(job.name)), ()))

    def would_keep(self, time: datetime, now: datetime) -> bool:
        is_pruned = self._pruned_until is not None and time <= self._pruned_until
        return not is_pruned and now - time < self._limits.age

    def write(self, name: CaseName, contents: Contents) -> Path:
        path = self.path / str(name)
        with replacing(path) as file:
            contents.write(file)
            size = file.tell()
        stored = CaseFile(CaseName.parse(path.name) or name, path)
        self._meters.cases.labels("rewritten" if stored in self._sizes else "written").inc()
        self._sizes[stored] = size
        self._by_job[_job(stored)].add(stored)
        self._prune(contents.header.time)
        return path

    def tidy(self, now: datetime) -> None:
        """Look at the folder afresh, since people move files too. Raises `OSError`."""
        sizes = {}
        for file in case_files(self.path):
            with contextlib.suppress(FileNotFoundError):
                sizes[file] = file.path.stat().st_size
        self._sizes = sizes
        self._by_job.clear()
        for file in sizes:
            self._by_job[_job(file)].add(file)
        self._prune(now)

    def _prune(self, now: datetime) -> None:
        """The oldest failures go first."""
        total = sum(self._sizes.values())
        for file in sorted(self._sizes):
            is_full = total > self._limits.size or len(self._sizes) > MOST_FILES
            if not is_full and now - file.name.time < self._limits.age:
                break
            file.path.unlink(missing_ok=True)
            _log.info("Deleted %s, to keep within its %s", file.path, "size" if is_full else "age")
            total -= self._sizes.pop(file)
            self._by_job[_job(file)].discard(file)
            self._pruned_until = file.name.time
            self._meters.cases.labels("pruned").inc()
        self._meters.files.set(len(self._sizes))
        self._meters.bytes.set(total)


def _job(file: CaseFile) -> JobKey:
    return JobKey(file.name.namespace, file.name.job)
