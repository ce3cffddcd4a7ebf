"""Running a kubeconfig's credential plugin.

The stock client gives a plugin no deadline and, when one fails, carries on as the anonymous user.
"""

import base64
import json
import os
import subprocess
from pathlib import Path

import msgspec

from opskit.errors import Unauthenticated
from opskit.kube.kubeconfig import Target
from opskit.kube.tls import material
from opskit.model.base import Record, Time
from opskit.model.decoding import Json, without_nulls
from opskit.support.text import to_text


class ExecStatus(msgspec.Struct, frozen=True, rename="camel"):
    """A token, a certificate with its key, or both."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Time | None = None

    def __repr__(self) -> str:
        return "ExecStatus(...)"


class _Answer(Record, frozen=True):
    status: ExecStatus


def run_plugin(target: Target, timeout: float) -> ExecStatus:
    """Raises `Unauthenticated`. What the plugin printed may hold a token, so is never quoted."""
    printed = _output(target, timeout)
    try:
        status = msgspec.convert(without_nulls(json.loads(to_text(printed))), _Answer).status
    except (ValueError, msgspec.DecodeError):
        raise _failure(target, "printed no ExecCredential") from None
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise _failure(target, "gave only one of a certificate and its key")
    if not (status.token or status.client_certificate_data):
        raise _failure(target, "gave neither a token nor a certificate")
    return status


def _output(target: Target, timeout: float) -> bytes:
    plugin = target.user["exec"]
    try:
        done = subprocess.run(
            [plugin["command"], *plugin.get("args", [])],
            env=_environment(target),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # An agent that it leaves running would hold a pipe open.
            timeout=timeout,
        )
    except OSError as error:
        hint = plugin.get("installHint") or "Install it or put it on PATH."
        raise Unauthenticated(
            f"Cannot run the credential plugin {_name(target)}: {error.strerror}. {hint}"
        ) from None
    except subprocess.TimeoutExpired:
        raise _failure(target, f"gave no answer in {timeout:g} s") from None
    if done.returncode:
        raise _failure(target, f"exited with status {done.returncode}")
    return done.stdout


def _environment(target: Target) -> dict[str, str]:
    plugin = target.user["exec"]
    spec: Json = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(target.cluster)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    own = {item["name"]: item.get("value", "") for item in plugin.get("env", [])}
    return {**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(request)}


def _cluster_info(cluster: Json) -> Json:
    info = dict(cluster)
    if authority := material(info, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    info.pop("certificate-authority", None)
    for extension in info.pop("extensions", []):
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info


def _name(target: Target) -> str:
    return Path(target.user["exec"]["command"]).name


def _failure(target: Target, problem: str) -> Unauthenticated:
    return Unauthenticated(
        f"The credential plugin {_name(target)} {problem}. "
        f"Log in with `kubectl --context {target.context} get nodes`, then retry."
    )
