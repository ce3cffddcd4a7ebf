"""One consistent list, fetched a page at a time."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, cast

import msgspec
from google.protobuf.message import DecodeError

from opskit.errors import Expired, Unreachable
from opskit.kube import protobuf, wire_pb2
from opskit.model.decoding import decode
from opskit.model.kinds import R

PAGE_SIZE = 500
"""Of the first page. etcd counts all that is left for each page, so later ones are larger."""
_PAGE_BYTES = 12 * 2**20
_PAGE_SECONDS = 2
Progress = Callable[[int, int | None], None]
"""Called with the number of objects so far and, when the server says, the total."""


@dataclass(frozen=True)
class Listing(Generic[R]):
    items: list[R]
    resource_version: str


class _Meta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")
    remaining_item_count: int = 0


class _JsonPage(msgspec.Struct):
    metadata: _Meta
    items: list[msgspec.Raw] | None


def list_all(
    record: type[R], fetch: Callable[[int | None, str], bytes], progress: Progress | None
) -> Listing[R]:
    """`fetch(limit, token)` gives one page's body."""
    try:
        return _list(record, fetch, PAGE_SIZE, progress)
    except Expired:  # etcd compacted between two pages. One unpaged list cannot expire.
        return _list(record, fetch, None, progress)


def _list(
    record: type[R],
    fetch: Callable[[int | None, str], bytes],
    limit: int | None,
    progress: Progress | None,
) -> Listing[R]:
    items: list[R] = []

    def fetch_page(limit: int | None, token: str) -> tuple[bytes, int | None]:
        began = time.monotonic()
        body = fetch(limit, token)
        return body, limit and _next_limit(limit, len(body), time.monotonic() - began)

    body, limit = fetch_page(limit, "")
    with ThreadPoolExecutor(1, "opskit-list") as pool:
        while True:
            meta, records = _page(record, body)
            # The server encodes the next page while this one is decoded.
            token = meta.continue_token
            ahead = pool.submit(fetch_page, limit, token) if token else None
            items.extend(records)
            if ahead is None:
                return Listing(items, meta.resource_version)
            if progress:
                left = meta.remaining_item_count
                progress(len(items), len(items) + left if left else None)
            body, limit = ahead.result()


def _next_limit(limit: int, size: int, seconds: float) -> int:
    """Twice as many, while that would be neither much to hold nor long to wait for."""
    return limit * 2 if size * 2 <= _PAGE_BYTES and seconds * 2 <= _PAGE_SECONDS else limit


def _page(record: type[R], body: bytes) -> tuple[_Meta | wire_pb2.ListMeta, Iterable[R]]:
    try:
        if protobuf.is_protobuf(body):
            pods = wire_pb2.PodList.FromString(protobuf.unwrap(body))
            return pods.metadata, cast(Iterable[R], map(protobuf.pod, pods.items))
        page = msgspec.json.decode(body, type=_JsonPage)
    except (msgspec.DecodeError, DecodeError):
        raise Unreachable(
            f"The answer is not a list of {record.__name__}s. Check that the kubeconfig's server "
            "is the API server and not a login page or proxy."
        ) from None
    return page.metadata, (decode(record, item) for item in page.items or ())
