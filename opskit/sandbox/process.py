"""A server process that cannot outlive the Python process that started it."""

import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from opskit.errors import SandboxError

T = TypeVar("T")
# Our end of the pipe closes however we die, even by SIGKILL; the reader then ends its group.
_TETHER = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@" </dev/null'


class Process:
    def __init__(self, program: str, flags: dict[str, object], log: Path) -> None:
        self.name = Path(program).name
        self.log = log
        words = [program, *(f"--{k}" if v is None else f"--{k}={v}" for k, v in flags.items())]
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "sh", *words],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                # No proxy, and no ETCD_* setting of the user's.
                env={"PATH": os.defpath, "TZ": "UTC", "GOGC": "200"},
            )
        self.pid = self._process.pid

    def check(self) -> None:
        if self._process.poll() is not None:
            tail = self.log.read_text(errors="replace")[-800:]
            raise SandboxError(f"{self.name} has exited. Its log, {self.log}, ends:\n{tail}")

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()


def free_ports(count: int) -> list[int]:
    return [_reserved_port() for _ in range(count)]


def _reserved_port() -> int:
    """Left in TIME_WAIT: a server can still bind it, but for a minute nobody else is given it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port: int = server.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            server.accept()[0].close()
    return port


def until(condition: Callable[[], T | None], what: str = "a condition", seconds: float = 90) -> T:
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise SandboxError(f"Waited {seconds:g} s for {what}. See the sandbox's logs.")
        time.sleep(0.05)
    return found
