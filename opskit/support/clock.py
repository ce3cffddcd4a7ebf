"""Time, waiting and background work, in one object that a simulation can replace."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime

_DATE_STEP = 1.0
"""An HTTP date is cut to whole seconds."""
_SLACK = 0.5
"""The replicas of an API server do not agree exactly."""


class Clock:
    """Tells the cluster's time, so that a laptop that is set wrongly decides nothing."""

    def __init__(self) -> None:
        self._epoch = self.wall() - self.monotonic()

    def now(self) -> datetime:
        """The time at the API server, to within about a second once it has answered."""
        return datetime.fromtimestamp(self._epoch + self.monotonic(), UTC)

    def correct(self, date: datetime, asked: float) -> None:
        """Take in the date of a reply, whose request began at the monotonic time `asked`."""
        told = date.timestamp()
        now = self.monotonic()
        slow = self._epoch + now < told - _SLACK
        fast = self._epoch + asked > told + _DATE_STEP + _SLACK
        if slow or fast:
            self._epoch = told + _DATE_STEP / 2 - now

    def stopwatch(self) -> Callable[[], float]:
        """A function that gives the most seconds that can have passed since this call."""
        # The monotonic clock stops while a laptop sleeps, and the other can be set back.
        monotonic = self.monotonic()
        wall = self.wall()
        return lambda: max(self.monotonic() - monotonic, self.wall() - wall)

    def monotonic(self) -> float:
        return time.monotonic()

    def wall(self) -> float:
        return time.time()

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        (wake or threading.Event()).wait(seconds)

    def mutex(self) -> AbstractContextManager[object]:
        """A re-entrant lock for work that `spawn` began."""
        return threading.RLock()

    def spawn(self, name: str, work: Callable[[], None]) -> None:
        threading.Thread(target=work, name=name, daemon=True).start()
