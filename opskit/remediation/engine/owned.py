"""A record in a ConfigMap that one process at a time may write.

Every write is compare-and-swap, and a takeover is a write, so a runner that was paused and has
lost its record finds out before it does anything else.
"""

import contextlib
import math
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any, Generic, Self

from msgspec.structs import replace

from opskit.cluster.live import LiveCluster
from opskit.errors import (
    ActionRefused,
    Conflict,
    InvalidInput,
    NotFound,
    OpskitError,
    Unreachable,
)
from opskit.model.journal import S
from opskit.model.journal_encoding import read_stored
from opskit.model.kinds import CONFIG_MAPS
from opskit.model.objects import ConfigMap
from opskit.remediation.engine.blocker import Code
from opskit.remediation.engine.caller import caller
from opskit.remediation.engine.outages import patiently
from opskit.remediation.engine.records import REQUESTED_BY, body_of, record_kind
from opskit.support.retry import compare_and_swap
from opskit.support.text import stamp

_MOST_TAKEOVERS = 100
"""That are remembered, since a runner may try again for ever."""


class Lost(OpskitError):
    """This process may no longer write the record, nor act for it."""

    def __init__(self, message: str, abandoned: bool = False) -> None:
        super().__init__(message)
        self.abandoned = abandoned
        """The record is gone or damaged, so nobody else will finish the work."""


class HandedOver(Lost):
    """This process is about to end, and has left the work for another to claim."""

    def __init__(self, id: str) -> None:
        super().__init__(f"{id} was handed over. `opskit resume {id}` carries on with it.")


def _new_runner() -> str:
    return f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(3)}"


def _never() -> float:
    return math.inf


class Owned(Generic[S]):
    def __init__(self, cluster: LiveCluster, record: S, config_map: ConfigMap) -> None:
        self.record = record
        self.config_map = config_map
        self.listener: Callable[[S], None] = lambda record: None
        self._api = cluster.api
        self._config = cluster.config
        self._clock = cluster.api.clock
        self._me = record.runner
        self._kind = record_kind(type(record))
        self._mutex = self._clock.mutex()
        self._since_heartbeat: Callable[[], float] = _never
        self._lost: Lost | None = None

    @classmethod
    def create(cls, cluster: LiveCluster, record: S) -> Self:
        api = cluster.api
        namespace = cluster.lock_namespace
        record = replace(record, runner=_new_runner(), lease_seconds=cluster.config.timeouts.lease)
        kind = record_kind(type(record))
        body = body_of(record, cluster.config)
        body["metadata"] |= {"name": record.id, "namespace": namespace}
        if cluster.identity != "unknown":
            body["metadata"]["annotations"] = {REQUESTED_BY: cluster.identity}

        def create() -> ConfigMap:
            try:
                return api.create(kind, body)
            except NotFound:
                raise ActionRefused(no_such_namespace(namespace), [Code.LOCK_NAMESPACE]) from None
            except Conflict:  # Either a reply was lost, or the plan has been used.
                found = api.get(kind, record.id, namespace)
                if found and read_stored(type(record), found).runner == record.runner:
                    return found
                raise used() from None

        return cls(cluster, record, patiently(cluster, create))

    @classmethod
    def claim(
        cls,
        cluster: LiveCluster,
        seen: ConfigMap,
        found_record: S,
        change: Callable[[S], S] = lambda r: r,
    ) -> Self:
        """Become its runner. If it has one, first wait out a whole lease with no change.

        `found_record` is what `seen` says, and `change` is stored with the claim.
        """
        api = cluster.api
        record = type(found_record)
        kind = record_kind(record)
        if not found_record.open:
            raise ActionRefused(
                f"{found_record.id} has already ended. {found_record!r}", [Code.FINISHED]
            )
        alive = ActionRefused(
            f"{found_record.id} is alive: "
            f"its runner ({found_record.runner or 'a new one'}) has just written to "
            "it. Follow it with `opskit actions`, or abort it.",
            [Code.ALIVE],
        )
        if found_record.runner and not stays_silent(cluster, seen, found_record.lease_seconds):
            raise alive
        mine = replace(
            change(found_record),
            runner=_new_runner(),
            takeovers=(
                *found_record.takeovers[-_MOST_TAKEOVERS:],
                f"{caller(cluster)} at {stamp(cluster.now())}",
            ),
            lease_seconds=cluster.config.timeouts.lease,
            heartbeat=cluster.now(),
        )

        def write() -> ConfigMap:
            try:
                return api.patch(kind, seen, body_of(mine, cluster.config))
            except (Conflict, NotFound):
                found = api.get(kind, seen.name, seen.namespace)
                if found and read_stored(record, found).runner == mine.runner:
                    return found  # The reply was lost.
                raise alive from None

        config_map = patiently(cluster, write)
        stop = read_stored(record, config_map).stop_requested_by
        return cls(cluster, replace(mine, stop_requested_by=stop), config_map)

    @property
    def is_lost(self) -> bool:
        return self._lost is not None

    def update(self, change: Callable[[S], S] | None = None, **fields: Any) -> None:
        """Store a change. If that fails, the record here is as it was."""
        with self._mutex:
            self._write(replace(change(self.record) if change else self.record, **fields))
        self.listener(self.record)

    def amend(self, change: Callable[[S], S] | None = None, **fields: Any) -> None:
        """Change the record here. It is stored with the next write."""
        with self._mutex:
            self.record = replace(change(self.record) if change else self.record, **fields)

    def beat(self) -> None:
        """A write, which is also how a request to stop is heard."""
        with self._mutex:
            self._write(self.record)

    def fence(self) -> None:
        """Runs just before any other write. Nobody takes over within a lease of our heartbeat."""
        if self._lost:
            raise self._lost
        if self._is_stale():
            self.beat()
        if self._is_stale():
            raise Unreachable("The API server answers too slowly. Raise `timeouts.lease`.")

    def let_go(self) -> None:
        """Leave the record open, for anyone to claim at once."""
        with self._mutex:
            # The write may land long before its reply, so no earlier heartbeat counts from here.
            self._since_heartbeat = _never
            self._write(replace(self.record, runner=""))
            self._lost = Lost(f"This process has let go of {self.record.id}.")

    def delete(self) -> None:
        def delete() -> None:
            self.beat()
            self._api.delete(self._kind, self.config_map, guarded=True)

        with self._mutex:
            compare_and_swap(delete, self._clock)

    @contextlib.contextmanager
    def beating(self, also: Callable[[], None] = lambda: None) -> Iterator[None]:
        """In the background, because one call to a provider can block for minutes."""
        stopped = threading.Event()

        def keep_beating() -> None:
            while True:
                self._clock.sleep(self.record.lease_seconds / 4, stopped)
                # Until a heartbeat gets through, `fence` holds the runner back.
                with contextlib.suppress(OpskitError):
                    with self._mutex:
                        if stopped.is_set() or self._lost or not self.record.open:
                            return
                        self.beat()
                    also()

        self._clock.spawn("opskit-heartbeat", keep_beating)
        try:
            yield
        finally:
            stopped.set()

    def _is_stale(self) -> bool:
        return self._since_heartbeat() > self.record.lease_seconds / 2

    def _write(self, wanted: S) -> None:
        def swap() -> None:
            nonlocal wanted
            since = self._clock.stopwatch()
            wanted = replace(wanted, heartbeat=self._clock.now())
            try:
                body = body_of(wanted, self._config)
                self.config_map = self._api.patch(self._kind, self.config_map, body)
            except (Conflict, NotFound):
                # If it is still ours, a reply was lost, or someone has asked us to stop.
                stored = self._reread()
                if not stored.open:  # We have ended it, and must not open it again.
                    self.record = stored if wanted.open else wanted
                    return
                self.record = replace(self.record, stop_requested_by=stored.stop_requested_by)
                wanted = replace(wanted, stop_requested_by=stored.stop_requested_by)
                raise
            self.record = wanted
            self._since_heartbeat = since

        if self._lost:
            raise self._lost
        if self.record.open:
            compare_and_swap(swap, self._clock)

    def _reread(self) -> S:
        found = self._api.get(self._kind, self.record.id, self.config_map.namespace)
        if found is None or found.uid != self.config_map.uid:
            raise self._lose("deleted", abandoned=True)
        try:
            theirs = read_stored(type(self.record), found)
        except InvalidInput:
            raise self._lose("overwritten", abandoned=True) from None
        if theirs.runner != self._me:
            raise self._lose(f"taken over by {theirs.runner or 'someone else'}")
        self.config_map = found
        return theirs

    def _lose(self, how: str, abandoned: bool = False) -> Lost:
        self._lost = Lost(
            f"{self.record.id} was {how}, so this process has stopped working on it. "
            "See `opskit actions`.",
            abandoned,
        )
        return self._lost


def stays_silent(cluster: LiveCluster, seen: ConfigMap, seconds: float) -> bool:
    """Whether nobody writes it for that long. Clocks differ, so no timestamp is trusted."""
    api = cluster.api
    clock = cluster.api.clock
    deadline = clock.monotonic() + seconds
    while (left := deadline - clock.monotonic()) > 0:
        clock.sleep(min(left, cluster.config.timeouts.poll))
        if cluster.leaving.is_set():
            raise HandedOver(seen.name)
        if patiently(cluster, lambda: api.get(CONFIG_MAPS, seen.name, seen.namespace)) != seen:
            return False
    return True


def used() -> ActionRefused:
    return ActionRefused("This plan has been used. Make a new one.", [Code.USED])


def no_such_namespace(namespace: str) -> str:
    return (
        f"The lock namespace {namespace!r} does not exist. Create it, or set `lock_namespace` for "
        "this context in opskit.toml."
    )
