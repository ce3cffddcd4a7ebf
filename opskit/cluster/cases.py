"""The folder of case files that `opskit record` writes. Their names are its only index."""

import functools
import re
import threading
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import cachetools
import msgspec

from opskit.cluster.importers.capture import Capture
from opskit.cluster.importers.files import read_into
from opskit.errors import InvalidInput
from opskit.model.gaps import Cause, Gap

CASE_FILES = "case files"
_TIME = "%Y%m%dT%H%M%SZ"
_NAME = re.compile(r"(\d{8}T\d{6}Z)_([^_]+)_(.+)_([0-9a-f]{8})\.json\.gz")
_LONGEST_JOB = 140
_MOST_BYTES = 512 * 2**20
_MOST_KEPT = 128 * 2**20
"""Of unpacked objects, since a view lists the jobs again at every change."""
_GZIP = 31


class CaseName(NamedTuple):
    time: datetime
    """Of the failure."""
    namespace: str
    job: str
    run: str
    """Tells apart two jobs of one name, and the attempts that a controller counts."""

    def __str__(self) -> str:
        job = quote(filed_as(self.job), safe="")  # An annotation may name a job anything.
        return f"{self.time.astimezone(UTC):{_TIME}}_{self.namespace}_{job}_{self.run}.json.gz"

    @classmethod
    def parse(cls, name: str) -> "CaseName | None":
        if (found := _NAME.fullmatch(name)) is None:
            return None
        try:
            time = datetime.strptime(found[1], _TIME).replace(tzinfo=UTC)
        except ValueError:
            return None
        return cls(time, found[2], unquote(found[3]), found[4])

    def may_be_of(self, name: str) -> bool:
        """A pod's name, or an inner Job's, begins with the job's."""
        return f"{name}-".startswith(f"{self.job}-") or self.job.startswith(f"{name}-")


def filed_as(job: str) -> str:
    """As much of a job's name as a file's has room for."""
    job = job[:_LONGEST_JOB]
    while len(quote(job, safe="")) > _LONGEST_JOB:
        job = job[:-1]
    return job


class CaseFile(NamedTuple):
    name: CaseName
    path: Path


def case_files(folder: Path) -> list[CaseFile]:
    """Oldest first. Raises `OSError`."""
    named = ((_parsed(path.name), path) for path in folder.iterdir())
    return sorted(CaseFile(name, path) for name, path in named if name)


_parsed = functools.lru_cache(maxsize=2**15)(CaseName.parse)


class Cases:
    """`cluster_uid` gives that of the cluster whose cases they should be, if it is known."""

    def __init__(self, folder: Path, cluster_uid: Callable[[], str]) -> None:
        self._folder = folder
        self._cluster_uid = functools.cache(cluster_uid)

    def names(self) -> list[CaseName]:
        """None, if the folder cannot be read. `read` says why."""
        try:
            return [file.name for file in case_files(self._folder)]
        except OSError:
            return []

    def read(self, wanted: Callable[[CaseName], bool]) -> Iterator[tuple[CaseFile, Capture] | Gap]:
        """Oldest first, and without their logs."""
        try:
            files = [file for file in case_files(self._folder) if wanted(file.name)]
        except OSError as error:
            problem = f"Cannot read the case files in {self._folder}: {error.strerror}."
            yield Gap(CASE_FILES, Cause.UNREACHABLE, f"{problem} Check `cases` in opskit.toml.")
            return
        for file in files:
            try:
                capture = objects_of(file.path)
            except FileNotFoundError:  # The recorder has just pruned it.
                continue
            except (OSError, InvalidInput) as error:
                yield left_out(file, error)
                continue
            if capture.cluster_uid and self._cluster_uid() not in ("", capture.cluster_uid):
                detail = f"{self._folder} has case files of another cluster, which were left out."
                yield Gap(CASE_FILES, Cause.PARTIAL, f"{detail} Give each cluster its own folder.")
            else:
                yield file, capture


def left_out(file: CaseFile, error: Exception) -> Gap:
    problem = str(error).partition(". ")[0].removesuffix(".")  # Its advice is for a dump.
    detail = f"A case file was left out: {problem}. Copy it again, or delete it."
    return Gap(file.path.name, Cause.UNREADABLE, detail)


def objects_of(path: Path) -> Capture:
    status = path.stat()
    return _objects_of(path, status.st_mtime_ns, status.st_size)[0]


@cachetools.cached(cachetools.LRUCache(_MOST_KEPT, lambda kept: kept[1]), lock=threading.Lock())
def _objects_of(path: Path, *_: int) -> tuple[Capture, int]:
    """With its size. A case keeps its logs in a second gzip member, which a listing skips."""
    capture = Capture(path.name)
    unpacker = zlib.decompressobj(_GZIP)
    text = bytearray()
    try:
        with path.open("rb") as file:
            while not unpacker.eof and len(text) < _MOST_BYTES and (chunk := file.read(2**14)):
                text += unpacker.decompress(chunk)
        capture.add(msgspec.Raw(bytes(text) + b"]"), path.name)
    except (zlib.error, msgspec.DecodeError, RecursionError):  # Someone has packed it again.
        return whole(path), len(text)
    capture.finish()
    return capture, len(text)


def whole(path: Path) -> Capture:
    capture = Capture(path.name)
    read_into(capture, path)
    capture.finish()
    return capture
