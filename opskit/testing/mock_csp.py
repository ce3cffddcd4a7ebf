"""A provider on a real socket that touches no machine and answers as it is told."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from grpc import StatusCode

from opskit.csp import CspClient
from opskit.provider.server import Failure, Server

_REBOOT = "SendRebootSignal"
_TERMINATE = "SendTerminateSignal"
_READY = "IsNodeReady"


class MockCsp:
    """Starts out succeeding. Its behaviour may be changed at any time, from any thread."""

    def __init__(self) -> None:
        self.on_call: Callable[[str, str], object] = lambda method, node: None
        """Runs before each answer, with the method and the node. Block in it to hang."""
        self._lock = threading.Lock()
        self._calls: list[tuple[str, str]] = []
        self._answers: dict[str, str | bool | tuple[StatusCode, str]] = {}
        self.all_succeed()
        self._server = Server(_Backend(self._answer))
        self.address = self._server.address

    @property
    def calls(self) -> list[tuple[str, str]]:
        """(method, node) of every call so far."""
        with self._lock:
            return list(self._calls)

    def all_succeed(self) -> None:
        self._set({_REBOOT: "mock-reboot", _TERMINATE: "mock-terminate", _READY: True})

    def all_fail(self, code: StatusCode = StatusCode.INTERNAL, message: str = "mock") -> None:
        self._set(dict.fromkeys((_REBOOT, _TERMINATE, _READY), (code, message)))

    def reboot_succeeds(self, request_id: str) -> None:
        self._set({_REBOOT: request_id})

    def reboot_fails(self, code: StatusCode = StatusCode.INTERNAL, message: str = "mock") -> None:
        self._set({_REBOOT: (code, message)})

    def terminate_succeeds(self, request_id: str) -> None:
        self._set({_TERMINATE: request_id})

    def terminate_fails(
        self, code: StatusCode = StatusCode.INTERNAL, message: str = "mock"
    ) -> None:
        self._set({_TERMINATE: (code, message)})

    def node_ready(self, ready: bool = True) -> None:
        self._set({_READY: ready})

    def node_ready_fails(
        self, code: StatusCode = StatusCode.INTERNAL, message: str = "mock"
    ) -> None:
        self._set({_READY: (code, message)})

    def stop(self, grace: float | None = None) -> None:
        """Cut every connection, at once or after up to `grace` seconds."""
        self._server.stop(grace)

    def _set(self, answers: dict[str, str | bool | tuple[StatusCode, str]]) -> None:
        with self._lock:
            self._answers |= answers

    def _answer(self, method: str, node: str) -> Any:
        with self._lock:
            self._calls.append((method, node))
            answer = self._answers[method]
        self.on_call(method, node)
        if isinstance(answer, tuple):
            raise Failure(*answer)
        return answer


class _Backend:
    def __init__(self, answer: Callable[[str, str], Any]) -> None:
        self._answer = answer

    def preflight(self, verb: str, node: str, uid: str) -> None:
        """Every plan passes, so that a test meets the answer that it has set."""

    def reboot(self, node: str, uid: str) -> str:
        return str(self._answer(_REBOOT, node))

    def terminate(self, node: str, uid: str) -> str:
        return str(self._answer(_TERMINATE, node))

    def is_ready(self, node: str, request_id: str) -> bool:
        return bool(self._answer(_READY, node))


@contextlib.contextmanager
def mock_csp() -> Iterator[tuple[MockCsp, CspClient]]:
    """Start a mock, hand over a client of it, and stop both afterwards."""
    mock = MockCsp()
    try:
        with CspClient(mock.address) as client:
            yield mock, client
    finally:
        mock.stop(grace=1)  # Or gRPC logs the cut to stderr, if the client is still closing.
