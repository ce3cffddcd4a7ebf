"""The fields of a kubeconfig that opskit reads, and their types. Others are passed over."""

from typing import Any, Required, TypedDict


class Context(TypedDict, total=False):
    cluster: str
    user: str
    namespace: str


class _Extension(TypedDict, total=False):
    name: str
    extension: Any


class _Variable(TypedDict, total=False):
    name: Required[str]
    value: str


class _Exec(TypedDict, total=False):
    apiVersion: str
    command: Required[str]
    args: list[str]
    env: list[_Variable]
    installHint: str
    provideClusterInfo: bool


class _AuthProvider(TypedDict, total=False):
    name: str
    config: dict[str, Any]


Cluster = TypedDict(
    "Cluster",
    {
        "server": str,
        "certificate-authority": str,
        "certificate-authority-data": str,
        "insecure-skip-tls-verify": bool,
        "tls-server-name": str,
        "proxy-url": str,
        "disable-compression": bool,
        "extensions": list[_Extension],
    },
    total=False,
)
User = TypedDict(
    "User",
    {
        "client-certificate": str,
        "client-certificate-data": str,
        "client-key": str,
        "client-key-data": str,
        "token": str,
        "tokenFile": str,
        "username": str,
        "password": str,
        "exec": _Exec,
        "auth-provider": _AuthProvider,
        "as": str,
        "as-uid": str,
        "as-groups": list[str],
        "as-user-extra": dict[str, list[str]],
    },
    total=False,
)
SECTIONS: dict[str, Any] = {"cluster": Cluster, "user": User, "context": Context}
