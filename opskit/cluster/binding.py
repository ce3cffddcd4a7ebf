"""Which cluster a context's settings are for.

kubeadm, k3s and RKE2 give every cluster the same context name, so the name proves nothing.
`cluster_uid` pins the settings for everyone. Without it, each user's first action binds them.
"""

import contextlib
import hashlib
import logging
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import platformdirs

from opskit.config import ContextSettings, is_loopback
from opskit.errors import Forbidden, InvalidInput, Unavailable
from opskit.kube.api import Api
from opskit.kube.tls import authority_digest
from opskit.model.base import Record
from opskit.model.kinds import NAMESPACES
from opskit.support.files import replacing

FORMAT = 1


class OtherCluster(InvalidInput):
    """The settings of a context are pinned to another cluster than it leads to."""


class Identity(Record, frozen=True):
    format: int
    server: str
    uid: str = ""
    """Of `kube-system`. Empty for a user who may not read that."""
    authority: str = ""

    def is_same(self, other: "Identity") -> bool:
        if self.uid and other.uid:
            return self.uid == other.uid
        # A tunnel's port changes from day to day, and then the authority has to tell.
        hosts = (urlsplit(each.server).hostname or "" for each in (self, other))
        tunnelled = bool(self.authority) and all(map(is_loopback, hosts))
        return self.authority == other.authority and (tunnelled or self.server == other.server)


class Binding:
    def __init__(self, api: Api, settings: ContextSettings, file: Path | None) -> None:
        self._api = api
        self._settings = settings
        self._file = file.resolve() if file else None
        self._context = api.transport.target.context
        self._last_uid: str | None = None

    def identity(self) -> Identity:
        """Read afresh."""
        uid = ""
        with contextlib.suppress(Forbidden):
            system = self._api.get(NAMESPACES, "kube-system")
            uid = system.uid if system else ""
        self._last_uid = uid
        transport = self._api.transport
        return Identity(FORMAT, transport.server, uid, authority_digest(transport.target.cluster))

    def uid(self) -> str:
        """The cluster's, as last read. If it cannot be read, that which the settings expect."""
        if self._last_uid is None:
            self._last_uid = (
                ""  # Views ask as they draw, and must not wait for a server that is down.
            )
            with contextlib.suppress(Unavailable):
                self.identity()
        return self._last_uid or self._settings.cluster_uid

    def require_pinned(self) -> None:
        if self._settings.cluster_uid and (why := self._differs_from_pin(self.identity())):
            raise OtherCluster(why)

    def mismatch(self, here: Identity) -> str:
        """Why these settings are another cluster's, if they are."""
        if self.is_pinned(here):
            return self._differs_from_pin(here)
        bound = self._bound()
        if bound is None or bound.is_same(here):
            return ""
        again = f"delete {self._store()}"
        return (
            f"The settings of context {self._context!r} were first used on another cluster "
            f"({bound.server}), and this is {here.server}. Check KUBECONFIG. If they are meant "
            f"for this one, {self.how_to_pin(here) if here.uid else again}."
        )

    def is_pinned(self, here: Identity) -> bool:
        return bool(self._settings.cluster_uid and here.uid)

    def is_open(self, here: Identity) -> bool:
        """There are settings, and nothing yet says which cluster they are for."""
        return self._file is not None and not self.is_pinned(here) and self._bound() is None

    def bind(self) -> None:
        here = self.identity()
        if why := self.mismatch(here):
            raise InvalidInput(why)
        if self.is_open(here):
            try:
                self._store().parent.mkdir(parents=True, exist_ok=True)
                with replacing(self._store()) as file:
                    file.write(msgspec.json.encode(here))
            except (OSError, InvalidInput) as error:  # Plans then go on naming both ends.
                logging.getLogger("opskit").warning("Cannot bind the settings: %s", error)

    def how_to_pin(self, here: Identity) -> str:
        where = f'under [contexts."{self._context}"] in {self._file or "opskit.toml"}'
        return f'set cluster_uid = "{here.uid}" {where}'

    def _differs_from_pin(self, here: Identity) -> str:
        if here.uid in ("", self._settings.cluster_uid):
            return ""
        return (
            f"Context {self._context!r} points at {here.server}, whose cluster UID is {here.uid}, "
            f"but {self._file or 'opskit.toml'} expects {self._settings.cluster_uid}. Check "
            "KUBECONFIG. Another cluster needs a context name or an OPSKIT_CONFIG of its own. Only "
            "if this one was rebuilt, correct `cluster_uid` there."
        )

    def _bound(self) -> Identity | None:
        if self._file is None or not self._store().is_file():
            return None
        try:
            return msgspec.json.decode(self._store().read_bytes(), type=Identity)
        except (OSError, msgspec.DecodeError) as error:
            raise InvalidInput(
                f"{self._store()} says which cluster your settings are for, and cannot be read "
                f"({error}). Check KUBECONFIG, then delete it."
            ) from None

    def _store(self) -> Path:
        """In the user's own folder, since settings are often shared or read-only."""
        provider = self._settings.csp.address if self._settings.csp else ""
        key = repr((str(self._file), self._context, self._settings.server, provider))
        name = hashlib.sha256(key.encode()).hexdigest()[:24]
        return platformdirs.user_state_path("opskit") / "bound" / f"{name}.json"
