"""A record in a ConfigMap that one process at a time may write.

Every write is compare-and-swap, and a takeover is a write, so a runner that was paused and has
lost its record finds out before it does anything else.
"""

import contextlib
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace as narrowed
from typing import Any, Generic, Self, TypeVar

import msgspec
from msgspec.structs import replace

from opskit.config import Timeouts
from opskit.errors import ActionRefused, Conflict, NotFound, OpskitError, Unauthenticated
from opskit.kube.api import Api
from opskit.kube.transport import is_transient
from opskit.model.decoding import Json
from opskit.model.journal import DATA_KEY, Journal, S, Stored, read_stored
from opskit.model.kinds import JOURNALS, ROLLOUTS, Kind
from opskit.model.objects import ConfigMap
from opskit.support.text import stamp, utcnow

T = TypeVar("T")
NODE_UID = "opskit.dev/node-uid"


class Lost(OpskitError):
    """This process may no longer write the record, nor act for it."""


def new_id(kind: str) -> str:
    return f"opskit-{kind}-{secrets.token_hex(5)}"


def new_runner() -> str:
    return f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(3)}"


def kind_of(record: type[Stored]) -> Kind[ConfigMap]:
    return JOURNALS if record is Journal else ROLLOUTS


def list_stored(api: Api, record: type[S], namespace: str, selector: str = "") -> list[S]:
    """Fresh from the server. `selector` continues the kind's own label, as in `=open`."""
    kind = kind_of(record)
    found = api.all(narrowed(kind, label=kind.label + selector), namespace)
    return [read_stored(record, config_map) for config_map in found]


def body_of(record: Stored) -> Json:
    labels = {kind_of(type(record)).label: "open" if record.open else "finished"}
    if isinstance(record, Journal):
        labels[NODE_UID] = record.node.uid
    return {
        "metadata": {"labels": labels},
        "data": {DATA_KEY: msgspec.json.encode(record).decode()},
    }


def may_pass(error: Exception) -> bool:
    """An outage or an expired login: nothing about the action itself has gone wrong."""
    return is_transient(error) or isinstance(error, Unauthenticated)


def through_outage(timeouts: Timeouts, call: Callable[[], T]) -> T:
    """Repeat a call that is safe to repeat, for as long as an outage is tolerated."""
    deadline = None
    while True:
        try:
            return call()
        except OpskitError as error:
            deadline = deadline or time.monotonic() + timeouts.api_outage
            if not may_pass(error) or time.monotonic() > deadline:
                raise
            time.sleep(min(timeouts.poll, 2))


class Owned(Generic[S]):
    def __init__(self, api: Api, timeouts: Timeouts, record: S, config_map: ConfigMap) -> None:
        self.record, self.config_map = record, config_map
        self.listener: Callable[[S], None] = lambda record: None
        self._api, self._timeouts, self._me = api, timeouts, record.runner
        self._kind = kind_of(type(record))
        self._lock = threading.RLock()
        self._written = (0.0, 0.0)

    @classmethod
    def create(cls, api: Api, timeouts: Timeouts, namespace: str, record: S) -> Self:
        record = replace(record, runner=new_runner(), lease_seconds=timeouts.lease)
        kind, body = kind_of(type(record)), body_of(record)
        body["metadata"] |= {"name": record.id, "namespace": namespace}

        def create() -> ConfigMap:
            try:
                return api.create(kind, body)
            except NotFound:
                raise ActionRefused(
                    f"The lock namespace {namespace!r} does not exist. Create it, or set "
                    "`lock_namespace` for this context in opskit.toml."
                ) from None
            except Conflict:  # Either a reply was lost, or the plan has been used.
                found = api.get(kind, record.id, namespace)
                if found and read_stored(type(record), found).runner == record.runner:
                    return found
                raise ActionRefused("This plan has been used. Make a new one.", ["used"]) from None

        return cls(api, timeouts, record, through_outage(timeouts, create))

    @classmethod
    def take_over(
        cls, api: Api, timeouts: Timeouts, seen: ConfigMap, record: type[S], user: str
    ) -> Self:
        """Wait out a whole lease with no change. Clocks differ, so no timestamp is trusted."""
        kind, held = kind_of(record), read_stored(record, seen)
        deadline = time.monotonic() + (held.lease_seconds if held.runner else 0)
        note = f"{user} at {stamp(utcnow())}"
        mine = replace(held, runner=new_runner(), takeovers=(*held.takeovers, note))
        mine = replace(mine, lease_seconds=timeouts.lease, heartbeat=utcnow())
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, timeouts.poll))
            if through_outage(timeouts, lambda: api.get(kind, seen.name, seen.namespace)) != seen:
                break
        else:
            with contextlib.suppress(Conflict, NotFound):
                return cls(api, timeouts, mine, api.patch(kind, seen, body_of(mine)))
        raise ActionRefused(
            f"{held.id} is alive: its runner ({held.runner or 'a new one'}) has just written to "
            "it. Follow it with `opskit actions`, or abort it.",
            ["alive"],
        )

    def update(self, change: Callable[[S], S] | None = None, **fields: Any) -> None:
        with self._lock:
            wanted = replace(change(self.record) if change else self.record, **fields)
            through_outage(self._timeouts, lambda: self._write(wanted))
        if change or fields:
            self.listener(self.record)

    def amend(self, **fields: Any) -> None:
        """Change the record here. It is stored with the next write."""
        with self._lock:
            self.record = replace(self.record, **fields)

    def _write(self, wanted: S) -> None:
        while True:
            began = time.monotonic(), time.time()
            wanted = replace(wanted, heartbeat=utcnow())
            try:
                self.config_map = self._api.patch(self._kind, self.config_map, body_of(wanted))
            except (Conflict, NotFound):
                found = self._api.get(self._kind, wanted.id, self.config_map.namespace)
                theirs = found and read_stored(type(wanted), found)
                if not (found and theirs and theirs.runner == self._me):
                    what = (
                        f"taken over by {theirs.runner or 'someone else'}" if theirs else "deleted"
                    )
                    raise Lost(
                        f"{wanted.id} was {what}, so this process has stopped working on it. "
                        "See `opskit actions`."
                    ) from None
                # Still ours: a reply was lost, or someone has asked us to stop.
                self.config_map = found
                wanted = replace(wanted, stop_requested_by=theirs.stop_requested_by)
            else:
                self.record, self._written = wanted, began
                return

    def fence(self) -> None:
        """Call just before any write. Nobody can take over within a lease of our last heartbeat."""
        # Both clocks: the monotonic one stops while a laptop sleeps, and the other can be set back.
        while self.record.lease_seconds / 2 < max(
            time.monotonic() - self._written[0], time.time() - self._written[1]
        ):
            self.update()

    def let_go(self, **fields: Any) -> None:
        """Leave the record open for anyone to resume at once, if the server can still be told."""
        with self._lock, contextlib.suppress(OpskitError):
            self._write(replace(self.record, runner="", **fields))

    def delete(self) -> None:
        with self._lock:
            self._api.delete(self._kind, self.config_map, guarded=True)

    @contextlib.contextmanager
    def beating(self, also: Callable[[], None] = lambda: None) -> Iterator[None]:
        """A thread of its own, because one provider call can block for minutes."""
        stopped = threading.Event()

        def beat() -> None:
            while not stopped.wait(self.record.lease_seconds / 4):
                try:
                    with self._lock:
                        if self.record.open and self.record.runner and not stopped.is_set():
                            self._write(self.record)
                    also()
                except Lost:
                    return
                except OpskitError:
                    continue  # `fence` holds the runner back until a heartbeat gets through.

        threading.Thread(target=beat, name="opskit-heartbeat", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()
