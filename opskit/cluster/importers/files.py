"""Files, folders and archives, opened in memory and never unpacked to disk."""

import gzip
import io
import mmap
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec

from opskit.cluster.importers.capture import GET_OBJECTS, Capture
from opskit.cluster.importers.documents import Data, documents
from opskit.errors import InvalidInput

MOST_BYTES = 8 * 2**30
MOST_FILES = 500_000
MOST_ARCHIVE_DEPTH = 3
MOST_EXPANSION = 400
_FREE_EXPANSION = 32 * 2**20
_DATA = (".json", ".yaml", ".yml", ".jsonl", ".ndjson")
_ARCHIVES = (".gz", ".tgz", ".tar", ".zip")
_BROKEN = (
    OSError,
    EOFError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    RuntimeError,
    ValueError,
)


class _OverLimit(InvalidInput):
    """Ends the whole load, where a merely unreadable member is skipped with a note."""


def read_into(capture: Capture, path: Path) -> None:
    reader = _Reader(capture)
    try:
        if path.is_dir():
            for file in _files(path):
                reader.member(str(file.relative_to(path)), reader.from_disk(file), 0)
        else:
            reader.read(path.name, reader.from_disk(path), 0)
    except OSError as error:
        raise InvalidInput(
            f"Cannot read {error.filename or path}: {error.strerror}. Check the path."
        ) from None


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (
            f for name in sorted(names) if _wanted(name) and (f := Path(parent, name)).is_file()
        )


def _wanted(name: str) -> bool:
    """Inside a folder or archive, logs and the like are passed over by name."""
    path = PurePosixPath(name.lower())
    if path.name.startswith(".") or "__macosx" in path.parts or path.name.endswith(".log.gz"):
        return False
    return path.suffix in _DATA + _ARCHIVES or (
        path.suffix in (".txt", ".out", "") and "log" not in path.name
    )


class _Reader:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._on_disk = self._expanded = self._files = 0

    def from_disk(self, path: Path) -> Data:
        size = path.stat().st_size
        self._on_disk += size
        if self._on_disk > MOST_BYTES:
            raise _OverLimit(f"{path} takes the input past 8 GiB. Load fewer namespaces at once.")
        with path.open("rb") as file:
            if size > 2**24:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            # A pipe has no size to go by.
            return file.read() if path.is_file() else self._drain(file, str(path), MOST_BYTES)

    def member(self, name: str, data: Data, depth: int) -> None:
        self._files += 1
        if self._files > MOST_FILES:
            raise _OverLimit(f"There are over {MOST_FILES:,} files. Load a folder further down.")
        try:
            self.read(name, data, depth)
        except _OverLimit:
            raise
        except InvalidInput as error:
            if name.lower().endswith(_DATA + _ARCHIVES):
                self._capture.note(f"Skipped: {error}")

    def read(self, name: str, data: Data, depth: int) -> None:
        gzipped, zipped = data[:2] == b"\x1f\x8b", data[:4] == b"PK\x03\x04"
        if not (gzipped or zipped or data[257:262] == b"ustar"):
            try:
                for document in documents(data, name):
                    self._capture.add(document, name)
            except (msgspec.DecodeError, UnicodeError) as error:
                raise InvalidInput(
                    f"{name} is garbled ({error}). Save it again as UTF-8."
                ) from None
            except RecursionError:
                raise _OverLimit(
                    f"{name} nests too deeply to be cluster data. {GET_OBJECTS}"
                ) from None
            return None
        if depth == MOST_ARCHIVE_DEPTH:
            raise _OverLimit(f"{name} is an archive {depth} archives deep. Unpack the outer one.")
        try:
            stream: IO[bytes] = io.BytesIO(data)
            if gzipped:
                stream = gzip.open(stream)  # type: ignore[assignment]  # noqa: SIM115
                tarred = stream.read(262)[257:] == b"ustar"
                stream.seek(0)
                if not tarred:
                    return self.read(name, self._expand(stream, name), depth + 1)
            for inner, content in self._zip(stream) if zipped else self._tar(stream):
                self.member(f"{name}/{inner}", content, depth + 1)
        except InvalidInput:
            raise
        except _BROKEN as error:
            raise InvalidInput(
                f"{name} is a damaged or cut archive ({error}). Copy it again."
            ) from None

    def _zip(self, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(stream) as archive:
            for info in archive.infolist():
                if not info.is_dir() and _wanted(info.filename):
                    yield info.filename, self._expand(archive.open(info), info.filename)

    def _tar(self, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for info in archive:
                if info.isfile() and _wanted(info.name) and (file := archive.extractfile(info)):
                    yield info.name, self._expand(file, info.name)
                else:  # Skipping a member still inflates it.
                    self._expanded += info.size + 512
                    self._check(0, self._room(), info.name)

    def _room(self) -> int:
        return min(MOST_BYTES, _FREE_EXPANSION + MOST_EXPANSION * self._on_disk) - self._expanded

    def _expand(self, stream: IO[bytes], name: str) -> bytes:
        data = self._drain(stream, name, self._room())
        self._expanded += len(data)
        return data

    def _drain(self, stream: IO[bytes], name: str, room: int) -> bytes:
        buffer = io.BytesIO()
        while chunk := stream.read(2**22):
            buffer.write(chunk)
            self._check(buffer.tell(), room, name)
        return buffer.getvalue()

    def _check(self, size: int, room: int, name: str) -> None:
        if size > room:
            raise _OverLimit(
                f"{name} expands past the limit ({MOST_EXPANSION} times the size on disk, or "
                "8 GiB). If you trust it, unpack it yourself and load the folder."
            )
