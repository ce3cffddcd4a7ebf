"""What a connection's watch of nodes and pods would hold, a little behind the server."""

import msgspec

from opskit.cluster.reader import Found
from opskit.cluster.store import Store
from opskit.model.decoding import decode
from opskit.model.kinds import NODES, PODS

WATCHED = {kind.plural: kind for kind in (NODES, PODS)}


class Changes(list):
    """Each is (when, plural, key, the record or None)."""

    def __init__(self, server, scheduler):
        def note(plural, old, new):
            if plural in WATCHED:
                record = decode(WATCHED[plural].record, msgspec.json.encode(new or old))
                self.append((scheduler.now, plural, record.key, record if new else None))

        server.listeners.append(note)


class Watches:
    def __init__(self, changes, scheduler, lag):
        self._changes, self._scheduler, self.lag = changes, scheduler, lag
        self._stores = {plural: Store() for plural in WATCHED}
        self._next = 0

    def found(self, kind, namespace):
        until = self._scheduler.now - (self.lag if self._next else 0)  # It begins with a list.
        while self._next < len(self._changes) and self._changes[self._next][0] <= until:
            _, plural, key, record = self._changes[self._next]
            self._stores[plural].put(record) if record else self._stores[plural].remove(key)
            self._next += 1
        return Found(self._stores[kind.plural], namespace)
