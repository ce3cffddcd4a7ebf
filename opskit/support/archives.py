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
from typing import IO, Protocol

from opskit.errors import InvalidInput

Data = bytes | mmap.mmap
MOST_BYTES = 8 * 2**30
MOST_FILES = 500_000
MOST_ARCHIVE_DEPTH = 3
MOST_EXPANSION = 400
_FREE_EXPANSION = 32 * 2**20
_BROKEN = (
    OSError,
    EOFError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    RuntimeError,
    ValueError,
)


class OverLimit(InvalidInput):
    """Ends the whole walk, where a merely unreadable member is skipped."""


class Visitor(Protocol):
    """Names are relative to what is walked, with `/` between folders and archives alike."""

    def wants(self, name: str) -> bool:
        """Whether to open this member of a folder or archive."""

    def defers(self, name: str, path: Path) -> bool:
        """Whether it has noted where this file is, to read it only when needed."""

    def visit(self, name: str, data: Data) -> None:
        """Take one file's content, or raise `InvalidInput`."""

    def skipped(self, name: str, error: InvalidInput) -> None:
        """Hear of a member that could not be read."""


def walk(path: Path, visitor: Visitor, most_each: int = MOST_BYTES) -> None:
    """Raises `InvalidInput` if `path` itself cannot be read, or a limit is passed.

    A file of more than `most_each` bytes is skipped, and is inflated no further than that.
    """
    walker = _Walker(visitor, most_each)
    try:
        if path.is_dir():
            walker.folder(path)
        else:
            walker.read(path.name, walker.from_disk(path), 0)
    except OSError as error:
        raise _cannot_read(path, error) from None


def content(path: Path) -> Data:
    """A large file is mapped, so that only the parts that are used take memory."""
    with path.open("rb") as file:
        if path.stat().st_size > 2**24:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return file.read()


def _cannot_read(path: Path, error: OSError) -> InvalidInput:
    return InvalidInput(f"Cannot read {error.filename or path}: {error.strerror}. Check the path.")


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


class _Walker:
    def __init__(self, visitor: Visitor, most_each: int) -> None:
        self._visitor = visitor
        self._most_each = most_each
        self._on_disk = self._expanded = self._files = 0

    def folder(self, folder: Path) -> None:
        for file in _files(folder):
            name = file.relative_to(folder).as_posix()
            try:
                if self._wanted(name) and not self._visitor.defers(name, file):
                    self._member(name, self.from_disk(file), 0)
            except OSError as error:
                self._visitor.skipped(name, _cannot_read(file, error))

    def from_disk(self, path: Path) -> Data:
        self._on_disk += path.stat().st_size
        if self._on_disk > MOST_BYTES:
            raise OverLimit(f"{path} takes the input past 8 GiB. Load fewer namespaces at once.")
        if path.is_file():
            return content(path)
        with path.open("rb") as pipe:  # It has no size to go by.
            return self._drain(pipe, str(path), MOST_BYTES)

    def read(self, name: str, data: Data, depth: int) -> None:
        gzipped = data[:2] == b"\x1f\x8b"
        zipped = data[:4] == b"PK\x03\x04"
        if not (gzipped or zipped or data[257:262] == b"ustar"):
            if len(data) > self._most_each:
                limit = f"{self._most_each // 2**20} MiB"
                raise InvalidInput(f"{name} is over {limit}. Keep its end, as `tail -c` cuts it.")
            return self._visitor.visit(name, data)
        if depth == MOST_ARCHIVE_DEPTH:
            raise OverLimit(f"{name} is an archive {depth} archives deep. Unpack the outer one.")
        try:
            stream: IO[bytes] = io.BytesIO(data)
            if gzipped:
                stream = gzip.open(stream)  # type: ignore[assignment]  # noqa: SIM115
                tarred = stream.read(262)[257:] == b"ustar"
                stream.seek(0)
                if not tarred:
                    return self.read(name, self._expand(stream, name), depth + 1)
            for inner, member in self._zip(stream) if zipped else self._tar(stream):
                self._member(f"{name}/{inner}", member, depth + 1)
        except InvalidInput:
            raise
        except _BROKEN as error:
            raise InvalidInput(
                f"{name} is a damaged or cut archive ({error}). Copy it again."
            ) from None

    def _wanted(self, name: str) -> bool:
        path = PurePosixPath(name)
        litter = path.name.startswith(".") or "__MACOSX" in path.parts
        return not litter and self._visitor.wants(name)

    def _member(self, name: str, data: Data, depth: int) -> None:
        self._files += 1
        if self._files > MOST_FILES:
            raise OverLimit(f"There are over {MOST_FILES:,} files. Load a folder further down.")
        try:
            self.read(name, data, depth)
        except OverLimit:
            raise
        except InvalidInput as error:
            self._visitor.skipped(name, error)

    def _zip(self, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(stream) as archive:
            for info in archive.infolist():
                if not info.is_dir() and self._wanted(info.filename):
                    yield info.filename, self._expand(archive.open(info), info.filename)

    def _tar(self, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for info in archive:
                wanted = info.isfile() and self._wanted(info.name)
                if wanted and (file := archive.extractfile(info)):
                    yield info.name, self._expand(file, info.name)
                # Skipping a member, or the rest of one, still inflates it.
                self._expanded += max(info.size - self._most_each, 0) if wanted else info.size + 512
                self._check(0, self._room(), info.name)

    def _room(self) -> int:
        return min(MOST_BYTES, _FREE_EXPANSION + MOST_EXPANSION * self._on_disk) - self._expanded

    def _expand(self, stream: IO[bytes], name: str) -> bytes:
        data = self._drain(stream, name, self._room())
        self._expanded += len(data)
        return data

    def _drain(self, stream: IO[bytes], name: str, room: int) -> bytes:
        buffer = io.BytesIO()
        while buffer.tell() <= self._most_each and (chunk := stream.read(2**22)):
            buffer.write(chunk)
            self._check(buffer.tell(), room, name)
        return buffer.getvalue()

    def _check(self, size: int, room: int, name: str) -> None:
        if size > room:
            raise OverLimit(
                f"{name} expands past the limit ({MOST_EXPANSION} times the size on disk, or "
                "8 GiB). If you trust it, unpack it yourself and load the folder."
            )
