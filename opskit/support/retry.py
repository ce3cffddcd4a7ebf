"""The one retry policy: named errors, a growing pause with jitter, and a limit."""

import math
import threading
from collections.abc import Callable
from typing import TypeVar

import tenacity

from opskit.errors import Conflict, NotFound
from opskit.support.clock import Clock

T = TypeVar("T")
_FIRST_PAUSE = 0.1
_MOST_SWAPS = 25
"""Of N who race, one wins each round, and the pauses soon spread the rest."""


def retry(
    call: Callable[[], T],
    when: Callable[[BaseException, int], bool],
    clock: Clock,
    *,
    seconds: float = math.inf,
    longest_pause: float = 2,
    wake: threading.Event | None = None,
) -> T:
    """Call again for as long as `when(error, attempts so far)` holds, then raise that error.

    `seconds` count from the first failure. An error's own `retry_after` outranks the pause.
    """
    backoff = tenacity.wait_exponential(multiplier=_FIRST_PAUSE, max=longest_pause)
    pause = backoff + tenacity.wait_random(0, _FIRST_PAUSE)
    deadline = math.inf

    def again(state: tenacity.RetryCallState) -> bool:
        nonlocal deadline
        deadline = min(deadline, clock.monotonic() + seconds)
        error = _error(state)
        in_time = clock.monotonic() < deadline
        return error is not None and in_time and when(error, state.attempt_number)

    return tenacity.Retrying(
        retry=again,
        wait=lambda state: getattr(_error(state), "retry_after", None) or pause(state),
        sleep=lambda seconds: clock.sleep(seconds, wake),
    )(call)


def _error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def compare_and_swap(read_then_write: Callable[[], T], clock: Clock) -> T:
    """Start again when the object changed or went in between. Raises if that never ends."""

    def lost_a_race(error: BaseException, attempts: int) -> bool:
        return isinstance(error, Conflict | NotFound) and attempts < _MOST_SWAPS

    return retry(read_then_write, lost_a_race, clock, longest_pause=0.5)
