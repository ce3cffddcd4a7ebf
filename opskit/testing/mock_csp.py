"""A provider on a real socket that touches no machine and answers as it is told."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from grpc import StatusCode

from opskit.csp import CspClient
from opskit.errors import InvalidInput
from opskit.provider.server import Failure, Server


@dataclass(frozen=True, kw_only=True)
class MockCspBehavior:
    """How a `MockCsp` answers each of the provider's three calls.

    An error is a gRPC status code with a message, and outranks the answer beside it.

    Attributes:
        reboot_request_id: What a reboot signal returns.
        reboot_error: How a reboot signal fails, if it does.
        terminate_request_id: What a terminate signal returns.
        terminate_error: How a terminate signal fails, if it does.
        is_node_ready: The answer to whether a node is ready.
        is_node_ready_error: How that question fails, if it does.

    Raises:
        InvalidInput: An error is not a failing code with a message.
    """

    reboot_request_id: str = ""
    reboot_error: tuple[StatusCode, str] | None = None
    terminate_request_id: str = ""
    terminate_error: tuple[StatusCode, str] | None = None
    is_node_ready: bool = False
    is_node_ready_error: tuple[StatusCode, str] | None = None

    def __post_init__(self) -> None:
        for error in (self.reboot_error, self.terminate_error, self.is_node_ready_error):
            match error:
                case None:
                    continue
                case (StatusCode() as code, str()) if code is not StatusCode.OK:
                    continue
            raise InvalidInput(
                f"{error!r} is not an error. Give a failing code and a message, as in "
                '(grpc.StatusCode.INTERNAL, "no capacity").'
            )

    @classmethod
    def success(cls) -> Self:
        """Both signals are accepted, and the node is ready. A new mock behaves like this."""
        return cls(
            reboot_request_id="mock-reboot",
            terminate_request_id="mock-terminate",
            is_node_ready=True,
        )

    @classmethod
    def failure(cls, code: StatusCode = StatusCode.INTERNAL, message: str = "mock") -> Self:
        """Make the behaviour in which all three calls fail.

        Args:
            code: The gRPC status that they end with.
            message: Its details.

        Returns:
            A value for `MockCsp.set_behavior`.
        """
        error = (code, message)
        return cls(reboot_error=error, terminate_error=error, is_node_ready_error=error)


class MockCsp:
    """A provider on loopback that touches no machine, and answers as it is told.

    It listens as soon as it is made, and starts out succeeding. Its behaviour may be changed at any
    time, from any thread. `mock_csp` also gives a client, and stops both afterwards.

    Attributes:
        address: Where it listens, as `host:port`.
        on_call: A function that runs before each answer, given the method and the node. Set one
            that blocks to make a call hang.
    """

    def __init__(self) -> None:
        self.on_call: Callable[[str, str], object] = lambda method, node: None
        self._lock = threading.Lock()
        self._calls: list[tuple[str, str]] = []
        self._behavior = MockCspBehavior.success()
        self._server = Server(_Backend(self._receive))
        self.address = self._server.address

    @property
    def calls(self) -> list[tuple[str, str]]:
        """The method and the node of every call so far, oldest first."""
        with self._lock:
            return list(self._calls)

    @property
    def behavior(self) -> MockCspBehavior:
        """How it answers now."""
        return self._behavior

    def set_behavior(self, behavior: MockCspBehavior) -> None:
        """Replace all of its answers in one step, so that no call meets a mixture.

        Args:
            behavior: How it answers from now on.

        Raises:
            InvalidInput: That is not a `MockCspBehavior`.
        """
        if not isinstance(behavior, MockCspBehavior):
            raise InvalidInput(f"Give a MockCspBehavior, and not {behavior!r}.")
        with self._lock:
            self._behavior = behavior

    def all_succeed(self) -> None:
        """Go back to `MockCspBehavior.success()`."""
        self.set_behavior(MockCspBehavior.success())

    def all_fail(self, code: StatusCode = StatusCode.INTERNAL, message: str = "mock") -> None:
        """Make all three calls fail.

        Args:
            code: The gRPC status that a call ends with.
            message: Its details.
        """
        self.set_behavior(MockCspBehavior.failure(code, message))

    def reboot_succeeds(self, request_id: str) -> None:
        """Make reboot signals succeed.

        Args:
            request_id: What the call returns.
        """
        self._change(reboot_request_id=request_id, reboot_error=None)

    def reboot_fails(self, code: StatusCode = StatusCode.INTERNAL, message: str = "mock") -> None:
        """Make reboot signals fail.

        Args:
            code: The gRPC status that a call ends with.
            message: Its details.
        """
        self._change(reboot_error=(code, message))

    def terminate_succeeds(self, request_id: str) -> None:
        """Make terminate signals succeed.

        Args:
            request_id: What the call returns.
        """
        self._change(terminate_request_id=request_id, terminate_error=None)

    def terminate_fails(
        self, code: StatusCode = StatusCode.INTERNAL, message: str = "mock"
    ) -> None:
        """Make terminate signals fail.

        Args:
            code: The gRPC status that a call ends with.
            message: Its details.
        """
        self._change(terminate_error=(code, message))

    def node_ready(self, ready: bool = True) -> None:
        """Answer the question whether a node is ready.

        Args:
            ready: The answer, for every node.
        """
        self._change(is_node_ready=ready, is_node_ready_error=None)

    def node_ready_fails(
        self, code: StatusCode = StatusCode.INTERNAL, message: str = "mock"
    ) -> None:
        """Make the question whether a node is ready fail.

        Args:
            code: The gRPC status that a call ends with.
            message: Its details.
        """
        self._change(is_node_ready_error=(code, message))

    def stop(self, grace: float | None = None) -> None:
        """Stop listening, and cut every connection.

        Args:
            grace: The seconds that calls under way have to finish. By default they have none.
        """
        self._server.stop(grace)

    def _change(self, **fields: Any) -> None:
        with self._lock:
            self._behavior = replace(self._behavior, **fields)

    def _receive(self, method: str, node: str) -> MockCspBehavior:
        """A call keeps the behaviour that it met on arrival, however long `on_call` takes."""
        with self._lock:
            self._calls.append((method, node))
            behavior = self._behavior
        self.on_call(method, node)
        return behavior


class _Backend:
    def __init__(self, receive: Callable[[str, str], MockCspBehavior]) -> None:
        self._receive = receive

    def preflight(self, verb: str, node: str, uid: str) -> None:
        """Every plan passes, so that a test meets the answer that it has set."""

    def reboot(self, node: str, uid: str) -> str:
        behavior = self._receive("SendRebootSignal", node)
        if behavior.reboot_error:
            raise Failure(*behavior.reboot_error)
        return str(behavior.reboot_request_id)

    def terminate(self, node: str, uid: str) -> str:
        behavior = self._receive("SendTerminateSignal", node)
        if behavior.terminate_error:
            raise Failure(*behavior.terminate_error)
        return str(behavior.terminate_request_id)

    def is_ready(self, node: str, request_id: str) -> bool:
        behavior = self._receive("IsNodeReady", node)
        if behavior.is_node_ready_error:
            raise Failure(*behavior.is_node_ready_error)
        return bool(behavior.is_node_ready)


@contextlib.contextmanager
def mock_csp() -> Iterator[tuple[MockCsp, CspClient]]:
    """Start a mock provider and a client of it, for the length of a `with` statement.

    Returns:
        A context manager that gives the `MockCsp` and the `CspClient`.

    Example:
        >>> from opskit.testing import mock_csp
        >>> with mock_csp() as (provider, client):
        ...     provider.reboot_succeeds("request-1")
        ...     print(client.reboot("gpu-017"), provider.calls)
        request-1 [('SendRebootSignal', 'gpu-017')]
    """
    mock = MockCsp()
    try:
        with CspClient(mock.address) as client:
            yield mock, client
    finally:
        mock.stop(grace=1)  # Or gRPC logs the cut to stderr, if the client is still closing.
