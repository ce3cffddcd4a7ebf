"""One connection's store, and the time that one answer may spend on it."""

import threading
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from cachetools import TLRUCache

from opskit.config import Prometheus
from opskit.errors import Forbidden, InvalidInput, OpskitError, Unreachable
from opskit.metrics.client import Client, K, Request
from opskit.metrics.queries import MOST_SERIES, Samples
from opskit.metrics.series import PROMETHEUS
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.model.matchers import parse_matchers

T = TypeVar("T")
FRESH_SECONDS = 20
"""A view asks again at every change, and exporters have news only every 30 s."""
_OUTAGE_SECONDS = 30
_MOST_KEPT = 64


class Store:
    """It remembers answers, and that it was down."""

    def __init__(self, settings: Prometheus) -> None:
        self.client = Client(settings)
        self.patience = settings.timeout
        self.matchers = parse_matchers(settings.matchers)
        self._lock = threading.Lock()
        self._kept: TLRUCache[Hashable, tuple[float, Any]] = TLRUCache(
            _MOST_KEPT, lambda _, kept, now: now + kept[0]
        )
        self._outage: tuple[float, float, Gap] | None = None

    def recall(self, key: Hashable) -> Any:
        with self._lock:
            return self._kept.get(key, (0, None))[1]

    def keep(self, key: Hashable, value: object, seconds: float) -> None:
        with self._lock:
            self._kept[key] = seconds, value

    def outage(self, patience: float) -> Gap | None:
        """Why not to try now. A caller with more patience than the last one may."""
        if self._outage and time.monotonic() < self._outage[0] and patience <= self._outage[1]:
            return self._outage[2]
        return None

    def note_outage(self, gap: Gap, patience: float) -> None:
        self._outage = time.monotonic() + _OUTAGE_SECONDS, patience, gap


class Session:
    """Requests that share a limit of time. `gaps` has what went wrong in the current call."""

    def __init__(self, store: Store, seconds: float) -> None:
        self.store = store
        self.gaps: list[Gap] = []
        self._patience = self._left = max(seconds, store.patience)
        self._given_up: Gap | None = None

    def kept(
        self, key: Hashable, work: Callable[[], T], seconds: float = FRESH_SECONDS
    ) -> tuple[T, tuple[Gap, ...]]:
        """The result of `work` and its gaps, or those of a moment ago."""
        if (known := self.store.recall(key)) is None:
            outer = self.gaps
            self.gaps = []
            known = work(), tuple(dict.fromkeys(self.gaps))
            self.gaps = outer
            if all(gap.cause is Cause.PARTIAL for gap in known[1]):
                self.store.keep(key, known, FRESH_SECONDS if known[1] else seconds)
        result: tuple[T, tuple[Gap, ...]] = known
        return result

    def gather(self, requests: Mapping[K, Request]) -> dict[K, list[Any]]:
        """The rows of each answer that came. Each of the others leaves a gap."""
        if not requests:
            return {}
        if gap := self._given_up or self.store.outage(self._patience):
            self.gaps.append(gap)
            return {}
        began = time.monotonic()
        outcomes = self.store.client.gather(requests, self._left)
        self._left -= time.monotonic() - began
        found = {}
        for key, outcome in outcomes.items():
            if isinstance(outcome, OpskitError):
                self._failed(outcome)
            else:
                found[key] = self._rows(outcome.data, outcome.warnings)
        if self._given_up and not found:
            self.store.note_outage(self._given_up, self._patience)
        return found

    def partial(self, problem: str, source: str = PROMETHEUS) -> None:
        self.gaps.append(Gap(source, Cause.PARTIAL, f"{self.store.client.name} {problem}"))

    def _failed(self, error: OpskitError) -> None:
        gap = self._given_up or gap_from(PROMETHEUS, error)
        self.gaps.append(gap)
        if isinstance(error, Unreachable | Forbidden | InvalidInput):  # The next would fare alike.
            self._given_up = gap

    def _rows(self, data: Samples | list[Any] | None, warnings: tuple[str, ...]) -> list[Any]:
        for warning in warnings[:1]:
            self.partial(f"gave only part of an answer: {warning}.")
        rows = data.result if isinstance(data, Samples) else data or []
        if len(rows) > MOST_SERIES:
            fix = "If it has several clusters, set `matchers`."
            self.partial(f"has over {MOST_SERIES:,} series for one query; some are left out. {fix}")
        return rows[:MOST_SERIES]
