"""Turning flight-recorder pickles into JSON, in a process of their own.

A pickle that names no code runs none. But a few damaged bytes can still ask for all of the
machine's memory, or overflow the C stack, and that must not take the notebook with it.
This file is also that process's program, so it imports only the standard library.
"""

import contextlib
import faulthandler
import io
import json
import pickle
import subprocess
import sys
from typing import NoReturn

MOST_SECONDS = 10
_MOST_MEMORY = 2 * 2**30
_MOST_JSON = 64 * 2**20
_REFUSED = b"!"
_TOO_MUCH = "it needs more memory or time than any dump does"


class PickleReader:
    """Its process starts with the first pickle, and again after one has ended it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def as_json(self, data: bytes) -> bytes:
        """Raises `ValueError` with the reason."""
        self._process = process = self._process or subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(MOST_SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert process.stdin
        assert process.stdout
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(data, process.stdin)
            process.stdin.flush()
        answer = process.stdout.readline()
        if not answer.endswith(b"\n"):
            self.close()
            raise ValueError(_TOO_MUCH)
        if answer.startswith(_REFUSED):
            raise ValueError(json.loads(answer[1:]))
        return answer

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for the code {module}.{name}, which is never run")


def _converted(data: bytes) -> bytes:
    try:
        dump = _PlainData(io.BytesIO(data)).load()
        for entry in dump.get("entries", ()):
            entry.pop("frames", None)  # They are most of a dump, and no verdict uses them.
        text = json.dumps(dump, skipkeys=True, default=str)
        if len(text) <= _MOST_JSON:
            return text.encode()
        why = _TOO_MUCH
    except MemoryError:
        why = _TOO_MUCH
    except Exception as error:  # A damaged pickle can raise nearly anything.
        why = str(error)[:200] or type(error).__name__
    return _REFUSED + json.dumps(why).encode()


def _serve(seconds: float) -> None:
    with contextlib.suppress(ImportError, ValueError):  # Only Linux has this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    while True:
        data = pickle.load(sys.stdin.buffer)  # This outer pickle is our own.
        faulthandler.dump_traceback_later(seconds, exit=True)  # It also ends a loop in C.
        answer = _converted(data)
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.buffer.write(answer + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
