"""One watch request, as a stream of typed changes."""

import contextlib
from collections.abc import Iterator
from typing import Generic, cast

import msgspec
from google.protobuf.message import DecodeError

from opskit.errors import Unreachable
from opskit.kube import protobuf, wire_pb2
from opskit.kube.transport import Params, Transport, status_error
from opskit.model.decoding import decode
from opskit.model.kinds import R


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Watch(Generic[R]):
    """Yields (ADDED | MODIFIED | DELETED | BOOKMARK, record) until the server ends the request."""

    def __init__(
        self,
        transport: Transport,
        record: type[R],
        path: str,
        params: Params,
        accept: str,
        seconds: int,
    ) -> None:
        # The server ends a healthy watch after `seconds`, so a longer silence is a dead link.
        patience = seconds + min(seconds, 5)
        params = {**params, "watch": 1, "allowWatchBookmarks": 1, "timeoutSeconds": seconds}
        self._record = record
        self._response = transport.open("GET", path, params, None, {"Accept": accept}, patience)
        self._chunks = transport.chunks(self._response, transport.clock.monotonic() + 2 * patience)

    def __iter__(self) -> Iterator[tuple[str, R]]:
        framed = "protobuf" in self._response.headers.get("Content-Type", "")
        try:
            yield from self._protobuf_events() if framed else self._json_events()
        except (msgspec.DecodeError, DecodeError):
            raise Unreachable("The watch stream was garbled. Check for a proxy.") from None
        finally:
            self._response.close()

    def close(self) -> None:
        """Wake the reading thread at once."""
        with contextlib.suppress(ValueError, RuntimeError, OSError):  # It had already ended.
            self._response.shutdown()

    def _json_events(self) -> Iterator[tuple[str, R]]:
        rest = b""
        for chunk in self._chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            for line in filter(None, lines):
                event = msgspec.json.decode(line, type=_Event)
                if event.type == "ERROR":
                    raise status_error(msgspec.json.decode(event.object))
                yield event.type, decode(self._record, event.object)

    def _protobuf_events(self) -> Iterator[tuple[str, R]]:
        buffer = bytearray()
        for chunk in self._chunks:
            buffer += chunk
            while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
                event = wire_pb2.WatchEvent.FromString(bytes(buffer[4:end]))
                del buffer[:end]
                if event.type == "ERROR":
                    raise status_error(protobuf.status(event.object.raw))
                message = wire_pb2.Pod.FromString(protobuf.unwrap(event.object.raw))
                yield event.type, cast(R, protobuf.pod(message))
