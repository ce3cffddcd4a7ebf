"""A handle on an action or a rollout that runs in the background."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from opskit.errors import ActionFailed, ActionRefused
from opskit.model.journal import S, State
from opskit.remediation.engine.owned import Owned
from opskit.support.clock import Clock

T = TypeVar("T")


def in_background(clock: Clock, name: str, work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    clock.spawn(name, run)
    return future


class Running(Generic[S]):
    """An action or rollout that this process is carrying out. `start` and `resume` return one.

    For work that was detached it is `done` at once, and its `record` is as it was submitted.
    """

    def __init__(
        self,
        clock: Clock,
        owned: Owned[S],
        work: Callable[[], S] | None,
        cancelled: threading.Event,
        on_change: Callable[[S], None] | None,
    ) -> None:
        def tell(record: S) -> None:
            try:
                if on_change:
                    on_change(record)
            except Exception:  # A broken progress display must not strand a node.
                logging.getLogger("opskit").exception("A progress callback failed")

        owned.listener = tell
        self._owned = owned
        self._cancelled = cancelled
        self._is_detached = work is None
        self._result: Future[S] = in_background(clock, owned.record.id, work) if work else Future()
        if work is None:
            self._result.set_result(owned.record)

    @property
    def record(self) -> S:
        """The journal as it now stands: `state`, `message`, `steps`, `conditions` and so on."""
        return self._owned.record

    @property
    def done(self) -> bool:
        """Whether this process has stopped working on it, so that `wait` returns at once."""
        return self._result.done()

    def cancel(self) -> None:
        """Stop at the next safe point, and undo what can be undone. A rollout pauses.

        This returns at once. Call `wait` for the end.

        Raises:
            ActionRefused: The work was detached, so only `abort` can stop it.
        """
        if self._is_detached:
            raise ActionRefused(f"This process does not run it. Abort {self.record.id} instead.")
        self._cancelled.set()

    def wait(self, timeout: float | None = None) -> S:
        """Wait until this process has stopped working on it.

        Args:
            timeout: In seconds. By default there is none.

        Returns:
            The final record, whatever its state.

        Raises:
            OpskitError: It was interrupted or taken over, and is unfinished.
            TimeoutError: It is still going on.
        """
        return self._result.result(timeout)

    def result(self) -> S:
        """Wait, and return the final record of a success. An interrupt cancels, and then waits.

        Raises:
            ActionFailed: It ended in any other state.
        """
        try:
            record = self.wait()
        except KeyboardInterrupt:
            self.cancel()
            record = self.wait()
        if record.state is not State.SUCCEEDED and not self._is_detached:
            raise ActionFailed(repr(record))
        return record

    def __repr__(self) -> str:
        return repr(self.record)
