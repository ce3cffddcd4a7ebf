"""Credentials that stay valid in a kernel that lives for days.

Exec plugins are run here because the stock client gives them no deadline and, when one fails,
carries on as the anonymous user.
"""

import base64
import json
import os
import subprocess
import threading
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from opskit.errors import Unauthenticated
from opskit.kube.kubeconfig import Target
from opskit.kube.tls import material, read_named
from opskit.model.decoding import Json
from opskit.support.text import utcnow

_REREAD = timedelta(minutes=1)


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)
    client_pem: bytes = field(default=b"", repr=False)
    expires: datetime | None = None


class Credentials:
    def __init__(self, target: Target, timeout: float) -> None:
        self._target, self._timeout = target, timeout
        self._lock = threading.Lock()
        self._current: Credential | None = None

    def get(self, rejected: Credential | None = None) -> Credential:
        """The current credential, renewed if it has expired or is the one that was rejected."""
        with self._lock:
            held = self._current
            if held is None or held is rejected or (held.expires and held.expires <= utcnow()):
                held = self._current = self._obtain()
            return held

    def _obtain(self) -> Credential:
        user = self._target.user
        pem = material(user, "client-certificate")
        pem = pem and pem + b"\n" + material(user, "client-key")
        if user.get("tokenFile"):
            token = read_named(user["tokenFile"]).decode().strip()
            return Credential(f"Bearer {token}", pem, utcnow() + _REREAD)
        if user.get("token"):
            return Credential(f"Bearer {str(user['token']).strip()}", pem)
        if user.get("auth-provider"):
            return Credential(self._from_auth_provider(), pem, utcnow() + _REREAD)
        if user.get("exec") and not pem:
            return self._from_plugin(user["exec"])
        if user.get("username"):
            pair = f"{user['username']}:{user.get('password', '')}".encode()
            return Credential(f"Basic {base64.b64encode(pair).decode()}", pem)
        return Credential("", pem)

    def _from_plugin(self, plugin: Json) -> Credential:
        name = Path(plugin.get("command", "")).name
        spec: Json = {"interactive": False}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = self._cluster_info()
        request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        env = {item["name"]: str(item.get("value", "")) for item in plugin.get("env", [])}
        log_in = f"Log in with `kubectl --context {self._target.context} get nodes`, then retry."
        try:
            done = subprocess.run(
                [plugin.get("command", ""), *map(str, plugin.get("args", []))],
                env={**os.environ, **env, "KUBERNETES_EXEC_INFO": json.dumps(request)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._timeout,
            )
        except OSError as error:
            hint = plugin.get("installHint", "Install it or put it on PATH.")
            raise Unauthenticated(
                f"Cannot run the credential plugin {name}: {error.strerror}. {hint}"
            ) from None
        except subprocess.TimeoutExpired:
            raise Unauthenticated(
                f"The credential plugin {name} gave no answer in {self._timeout:g} s. {log_in}"
            ) from None
        if done.returncode:  # What it printed may hold a token, so it is not repeated.
            raise Unauthenticated(
                f"The credential plugin {name} exited with status {done.returncode}. {log_in}"
            )
        try:
            status = json.loads(done.stdout)["status"]
            until = status.get("expirationTimestamp")
            expires = datetime.fromisoformat(until).astimezone() if until else None
            if status.get("token"):
                return Credential(f"Bearer {status['token']}", b"", expires)
            pem = f"{status['clientCertificateData']}\n{status['clientKeyData']}"
            return Credential("", pem.encode(), expires)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Unauthenticated(
                f"The credential plugin {name} printed no ExecCredential. {log_in}"
            ) from None

    def _cluster_info(self) -> Json:
        info = dict(self._target.cluster)
        if authority := material(info, "certificate-authority"):
            info["certificate-authority-data"] = base64.b64encode(authority).decode()
        info.pop("certificate-authority", None)
        for extension in info.pop("extensions", []):
            if extension.get("name") == "client.authentication.k8s.io/exec":
                info["config"] = extension.get("extension")
        return info

    def _from_auth_provider(self) -> str:
        # Imported here: it takes over a second, and only this older mechanism needs it.
        from kubernetes import client, config

        settings = client.Configuration()
        document = {
            "clusters": [{"name": "it", "cluster": {"server": self._target.server}}],
            "users": [{"name": "it", "user": self._target.user}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        }
        try:
            config.load_kube_config_from_dict(document, "it", settings, persist_config=False)
            return str(next(iter(settings.api_key.values())))
        except Exception as error:
            raise Unauthenticated(
                f"The kubeconfig's auth-provider gave no token ({type(error).__name__}). "
                "Log in with kubectl, then connect again."
            ) from None
