"""The files that are attached to one job: paths where the kernel runs, and uploads."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from opskit.errors import did_you_mean
from opskit.support.text import name_list
from opskit.widgets.kit.controls import Chunk, button, field, upload
from opskit.widgets.kit.elements import Child, Tone, h, muted, notice, row
from opskit.widgets.kit.section import new_key

_MOST_BYTES = 256 * 2**20
_HINT = "A path: NODE.dmesg, POD.log, flight-recorder dumps or a folder; then Enter"


class Attachments:
    def __init__(self, first: str, on_change: Callable[[], None]) -> None:
        self.paths: list[Path] = []
        self._on_change = on_change
        self._error = self._progress = ""
        self._box = new_key()
        """A new one empties the box."""
        self._uploads: Path | None = None
        self._arrived: list[Path] = []
        self._attach(first)

    def close(self) -> None:
        if self._uploads:
            shutil.rmtree(self._uploads, ignore_errors=True)
        self._uploads = None
        self._arrived = []

    def _attach(self, text: str) -> None:
        self._error = ""
        if not (text := text.strip().strip("\"'")):
            return
        path = Path(text).expanduser()
        if not path.exists():
            near = did_you_mean(path.name, (each.name for each in path.parent.glob("*")))
            advice = near or " Upload it instead."
            self._error = f"There is no {text} where the kernel runs, in {Path.cwd()}.{advice}"
            return
        self._box = new_key()
        self._add(path)

    def _add(self, *paths: Path) -> None:
        self.paths = list(dict.fromkeys((*self.paths, *paths)))
        self._on_change()

    def _receive(self, chunk: Chunk) -> None:
        """Files count only once all have come, since a rank with no dump is itself evidence."""
        name = Path(chunk.name).name  # It says whose the file is.
        if chunk.size > _MOST_BYTES:
            self._error = (
                f"{name} is over {_MOST_BYTES >> 20} MiB. Cut it to the time of the failure."
            )
        else:
            self._store(name, chunk)
        self._progress = "" if chunk.last else f"Uploading {name}…"
        if chunk.last:
            arrived = self._arrived
            self._arrived = []
            self._add(*arrived)

    def _store(self, name: str, chunk: Chunk) -> None:
        if self._uploads is None:
            self._uploads = Path(tempfile.mkdtemp(prefix="opskit-"))
            weakref.finalize(self, shutil.rmtree, self._uploads, ignore_errors=True)
        partial = self._uploads / ".partial"
        with partial.open("ab" if chunk.offset else "wb") as file:
            file.write(chunk.content)
        if partial.stat().st_size == chunk.size:
            self._arrived.append(partial.replace(self._uploads / name))

    def _detach(self) -> None:
        self.close()
        self.paths = []
        self._error = ""
        self._on_change()

    def draw(self) -> Iterator[Child]:
        names = name_list(
            each.name if each.parent == self._uploads else str(each) for each in self.paths
        )
        yield h(
            ".stack",
            row(
                field("Attach", "attach", on_enter=self._attach, hint=_HINT, key=self._box),
                upload("Upload files", self._receive, _MOST_BYTES),
            ),
            notice(Tone.BAD, self._error),
            self._progress and h("p.busy.muted", self._progress),
            names
            and row(muted(f"Attached: {names}"), button("Detach all", self._detach, offline=True)),
            key="attachments",
        )
