"""Credentials that stay valid in a kernel that lives for days, chosen in client-go's order."""

import base64
import copy
import functools
import threading
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from opskit.errors import Unauthenticated
from opskit.kube.exec_plugin import run_plugin
from opskit.kube.kubeconfig import Target
from opskit.kube.oidc import Oidc
from opskit.kube.tls import material, read_named
from opskit.support.text import to_text, utcnow

_REREAD = timedelta(minutes=1)


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)
    client_pem: bytes = field(default=b"", repr=False)
    expires: datetime | None = None


class Credentials:
    def __init__(self, target: Target, timeout: float) -> None:
        self._target = target
        self._timeout = timeout
        self._lock = threading.Lock()
        self._current: Credential | None = None
        self._token = str(target.user.get("token", "")).strip()

    def get(self, rejected: Credential | None = None) -> Credential:
        """The current credential, renewed if it has expired or is the one that was rejected."""
        with self._lock:
            held = self._current
            if held is None or held is rejected or (held.expires and held.expires <= utcnow()):
                held = self._current = self._obtain()
            return held

    def _obtain(self) -> Credential:
        if not self._target.secure:
            return Credential()
        user = self._target.user
        pem = material(user, "client-certificate")
        pem = pem and pem + b"\n" + material(user, "client-key")
        if user.get("tokenFile"):
            return Credential(f"Bearer {self._from_token_file()}", pem, utcnow() + _REREAD)
        if self._token:
            return Credential(f"Bearer {self._token}", pem)
        if user.get("username"):
            pair = f"{user['username']}:{user.get('password', '')}".encode()
            return Credential(f"Basic {base64.b64encode(pair).decode()}", pem)
        if user.get("auth-provider"):
            return self._from_auth_provider(pem)
        if user.get("exec") and not pem:
            return self._from_plugin()
        return Credential("", pem)

    def _from_token_file(self) -> str:
        """While the file is being replaced, the token that was last known serves."""
        name = self._target.user["tokenFile"]
        try:
            self._token = to_text(read_named(name)).strip() or self._token
        except Unauthenticated:
            if not self._token:
                raise
        if not self._token:
            raise Unauthenticated(f"The kubeconfig's tokenFile {name} is empty. Fetch a token.")
        return self._token

    def _from_plugin(self) -> Credential:
        status = run_plugin(self._target, self._timeout)
        pem = status.client_certificate_data
        pem = pem and f"{pem}\n{status.client_key_data}"
        expires = status.expiration_timestamp
        if expires and expires.year == 1:  # Go's zero time, which means "not set".
            expires = None
        return Credential(status.token and f"Bearer {status.token}", pem.encode(), expires)

    def _from_auth_provider(self, pem: bytes) -> Credential:
        name = self._target.user["auth-provider"].get("name", "")
        if name == "oidc":
            token, expires = self._oidc.token()
            return Credential(f"Bearer {token}", pem, expires)
        if name == "gcp":
            return Credential(self._from_gcp(), pem, utcnow() + _REREAD)
        plugin = "kubelogin" if name == "azure" else "an exec plugin"
        raise Unauthenticated(
            f"The kubeconfig's auth-provider is {name!r}, which kubectl does not run either. "
            f"Use {plugin} in its place."
        )

    @functools.cached_property
    def _oidc(self) -> Oidc:
        return Oidc(self._target, self._timeout)

    @functools.cached_property
    def _gcp_kubeconfig(self) -> dict[str, object]:
        """The stock client keeps the token that it renews in here."""
        user = {"auth-provider": copy.deepcopy(self._target.user["auth-provider"])}
        return {
            "clusters": [{"name": "it", "cluster": {"server": self._target.server}}],
            "users": [{"name": "it", "user": user}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        }

    def _from_gcp(self) -> str:
        # Imported here: it takes over a second, and only this older mechanism needs it.
        from kubernetes import client, config

        settings = client.Configuration()
        try:
            config.load_kube_config_from_dict(
                self._gcp_kubeconfig, "it", settings, persist_config=False
            )
            return str(next(iter(settings.api_key.values())))
        except Exception as error:  # Its message may quote a token.
            raise Unauthenticated(
                f"The kubeconfig's gcp auth-provider gave no token ({type(error).__name__}). "
                "Log in with gcloud, or use gke-gcloud-auth-plugin in its place."
            ) from None
