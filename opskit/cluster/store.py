"""The objects of one kind, with indexes that are built on first use and then kept current."""

import threading
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from typing import Generic

from opskit.model.kinds import R

Index = Callable[[R], Iterable[Hashable]]
"""Gives the values that an object is filed under. Equal callables share one index."""


class Store(Generic[R]):
    def __init__(
        self, items: Iterable[R] = (), key: Callable[[R], str] = attrgetter("key")
    ) -> None:
        self._lock = threading.Lock()
        self._key = key
        self._items = {key(item): item for item in items}
        self._indexes: dict[Index[R], dict[Hashable, dict[str, R]]] = {}

    def get(self, key: str) -> R | None:
        return self._items.get(key)

    def all(self) -> list[R]:
        with self._lock:
            return list(self._items.values())

    def lookup(self, index: Index[R], value: Hashable) -> list[R]:
        with self._lock:
            return list(self._buckets(index).get(value, {}).values())

    def has(self, index: Index[R], value: Hashable) -> bool:
        with self._lock:
            return value in self._buckets(index)

    def count(self, index: Index[R], value: Hashable) -> int:
        with self._lock:
            return len(self._buckets(index).get(value, ()))

    def counts(self, index: Index[R]) -> dict[Hashable, int]:
        with self._lock:
            return {value: len(items) for value, items in self._buckets(index).items()}

    def groups(self, index: Index[R]) -> dict[Hashable, list[R]]:
        with self._lock:
            return {value: list(items.values()) for value, items in self._buckets(index).items()}

    def _buckets(self, index: Index[R]) -> dict[Hashable, dict[str, R]]:
        if index not in self._indexes:
            buckets: dict[Hashable, dict[str, R]] = {}
            for key, item in self._items.items():
                for found in index(item):
                    buckets.setdefault(found, {})[key] = item
            self._indexes[index] = buckets
        return self._indexes[index]

    def replace(self, items: Iterable[R]) -> None:
        """Swap in a whole list, so that nobody sees half of one."""
        fresh = {self._key(item): item for item in items}
        with self._lock:
            self._items = fresh
            self._indexes = {}

    def put(self, item: R) -> R | None:
        """Add or update an object, and return the one that it displaces."""
        key = self._key(item)
        with self._lock:
            old = self._unindex(key)
            self._items[key] = item
            for index, buckets in self._indexes.items():
                for value in index(item):
                    buckets.setdefault(value, {})[key] = item
            return old

    def remove(self, key: str) -> R | None:
        with self._lock:
            self._unindex(key)
            return self._items.pop(key, None)

    def _unindex(self, key: str) -> R | None:
        if (old := self._items.get(key)) is not None:
            for index, buckets in self._indexes.items():
                for value in set(index(old)):
                    del buckets[value][key]
                    if not buckets[value]:
                        del buckets[value]
        return old
