"""A handle on an action or a rollout that runs in the background."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic

from opskit.errors import ActionFailed
from opskit.model.journal import S, State
from opskit.remediation.engine.owned import Owned


class Running(Generic[S]):
    def __init__(
        self,
        owned: Owned[S],
        work: Callable[[], S],
        cancelled: threading.Event,
        on_change: Callable[[S], None] | None,
    ) -> None:
        self._owned, self._cancelled = owned, cancelled
        self._result: Future[S] = Future()

        def tell(record: S) -> None:
            try:
                if on_change:
                    on_change(record)
            except Exception:  # A broken progress display must not strand a node.
                logging.getLogger("opskit").exception("A progress callback failed")

        def run() -> None:
            try:
                self._result.set_result(work())
            except BaseException as error:
                self._result.set_exception(error)

        owned.listener = tell
        threading.Thread(target=run, name=f"opskit-{owned.record.id}", daemon=True).start()

    @property
    def record(self) -> S:
        """The journal as it now stands: `state`, `message`, `steps`, `conditions` and so on."""
        return self._owned.record

    @property
    def done(self) -> bool:
        return self._result.done()

    def cancel(self) -> None:
        """Stop at the next safe point and undo what can be undone. A rollout pauses."""
        self._cancelled.set()

    def wait(self, timeout: float | None = None) -> S:
        """The final record, whatever its state. Raises only if the work was left unfinished."""
        return self._result.result(timeout)

    def result(self) -> S:
        """Wait, and raise `ActionFailed` unless it succeeded. An interrupt cancels, then waits."""
        try:
            record = self.wait()
        except KeyboardInterrupt:
            self.cancel()
            record = self.wait()
        if record.state is not State.SUCCEEDED:
            raise ActionFailed(repr(record))
        return record

    def __repr__(self) -> str:
        return repr(self.record)
