"""A sandbox's folder, and a sandbox that runs in the background there."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from opskit.errors import SandboxError
from opskit.sandbox.process import until
from opskit.sandbox.programs import find_programs

READER_KUBECONFIG = "reader.kubeconfig"
_LOCK = "sandbox.pid"
_WRITTEN = (
    "kubeconfig",
    "opskit.toml",
    "provider.jsonl",
    READER_KUBECONFIG,
    "state",
    "flight-recorder",
)


def _try_lock(file: IO[str]) -> bool:
    import fcntl  # Absent on Windows, where the rest of opskit must still import.

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """The lock dies with its process, so a pid read under it is never a stranger's."""
    taken = [name for name in _WRITTEN if (folder / name).exists()]
    if taken and not (folder / _LOCK).exists():
        raise SandboxError(f"The sandbox would overwrite {folder / taken[0]}. Use a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / _LOCK).open("a")
    except OSError as error:
        raise SandboxError(f"Cannot write to {folder}: {error.strerror}. Use another.") from None
    with file:
        if not _try_lock(file):
            raise SandboxError(f"A sandbox is running in {folder}. Stop it, or use another folder.")
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield


def up(folder: Path, janitor: bool, settings: Path | None = None) -> None:
    """Start a sandbox in a process of its own, and return when it is ready."""
    find_programs()  # Here, where the download's progress can be seen.
    command = [sys.executable, "-m", "opskit.sandbox", str(folder.resolve())]
    if janitor:
        command.append("--janitor")
    if settings:
        command.append(f"--settings={settings}")
    child = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    assert child.stdout is not None
    try:
        said = child.stdout.read()  # It closes its output once it is ready, or has failed.
    except KeyboardInterrupt:
        child.terminate()
        child.wait()
        raise
    if not said.endswith("ready\n"):
        raise SandboxError(said.strip() or "The sandbox exited without a word. Try again.")


def down(folder: Path) -> bool:
    """Stop the folder's sandbox and wait for that. False if none was running."""
    if not (folder / _LOCK).is_file():
        raise SandboxError(f"{folder} has never held a sandbox. Give the folder that `up` had.")
    with (folder / _LOCK).open() as file:
        if _try_lock(file):
            return False
        os.kill(int(file.read()), signal.SIGTERM)
        return until(lambda: _try_lock(file), "the sandbox to stop")
