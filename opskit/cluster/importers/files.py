"""Which files of a dump hold objects, which hold logs, and which are passed over."""

from pathlib import Path, PurePosixPath

import msgspec

from opskit.cluster.importers.capture import GET_OBJECTS, Capture
from opskit.cluster.importers.documents import documents
from opskit.cluster.importers.logs import ends_within_a_log, is_log
from opskit.errors import InvalidInput
from opskit.support.archives import Data, OverLimit, walk
from opskit.support.text import as_utf8

_DATA = (".json", ".yaml", ".yml", ".jsonl", ".ndjson")
_ARCHIVES = (".gz", ".tgz", ".tar", ".zip")


def read_into(capture: Capture, path: Path) -> None:
    walk(path, _Importer(capture))


class _Importer:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    def wants(self, name: str) -> bool:
        path = PurePosixPath(name.lower())
        if is_log(name):
            return True
        if path.suffix in (".txt", ".out", ""):
            return "log" not in path.name
        return path.suffix in _DATA + _ARCHIVES and not path.name.endswith(".log.gz")

    def defers(self, name: str, path: Path) -> bool:
        return is_log(name) and self._capture.logs.defer(name, path)

    def visit(self, name: str, data: Data) -> None:
        data = as_utf8(data)
        if is_log(name):
            return self._capture.logs.add_file(name, data)
        objects = self._capture.logs.take_from(data)
        if objects is not data and ends_within_a_log(data):
            self._capture.note(f"{name} is cut off within a log. What followed it is missing.")
        try:
            for document in documents(objects, name, self._capture.note):
                self._capture.add(document, name)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InvalidInput(f"{name} is garbled ({error}). Save it again as UTF-8.") from None
        except RecursionError:
            raise OverLimit(f"{name} nests too deeply to be cluster data. {GET_OBJECTS}") from None

    def skipped(self, name: str, error: InvalidInput) -> None:
        if name.lower().endswith(_DATA + _ARCHIVES):
            self._capture.note(f"Skipped: {error}")
