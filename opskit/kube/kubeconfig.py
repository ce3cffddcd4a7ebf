"""Which cluster to talk to, and as whom, decided as kubectl decides it."""

import os
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from opskit.errors import InvalidInput, did_you_mean
from opskit.kube.kubeconfig_schema import SECTIONS
from opskit.model.decoding import Json, without_nulls
from opskit.support.strict import read_text
from opskit.support.yaml_text import yaml_documents

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_MERGE = "Keep each kubeconfig in a file of its own, and list them all in KUBECONFIG."


class EntryLocation(NamedTuple):
    """Where an entry of a kubeconfig is written."""

    path: Path
    name: str


@dataclass(frozen=True)
class Target:
    """One resolved context. Later edits to the kubeconfig do not move it."""

    context: str
    namespace: str
    cluster: Json = field(repr=False)
    user: Json = field(repr=False)
    user_place: EntryLocation | None = None

    @property
    def server(self) -> str:
        server = str(self.cluster["server"]).strip().rstrip("/")
        return server if "://" in server else f"https://{server}"

    @property
    def secure(self) -> bool:
        """Whether credentials may be sent to it."""
        return self.server.lower().startswith("https://")


def resolve(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Target:
    paths = [Path(kubeconfig).expanduser()] if kubeconfig else default_paths()
    if not paths:
        if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
            return _in_cluster()
        looked = os.environ.get("KUBECONFIG") or "~/.kube/config"
        raise InvalidInput(
            f"There is no kubeconfig at {looked}. Set KUBECONFIG or pass kubeconfig=; "
            "to try opskit without a cluster, run `opskit lab --demo`."
        )
    files = _Files(paths)
    context = context or files.current_context()
    chosen, _ = files.pick("context", context)
    cluster, _ = files.pick("cluster", chosen.get("cluster", ""))
    if not cluster.get("server"):
        raise InvalidInput(f"The cluster of context {context!r} has no server. Add its URL.")
    user, place = files.pick("user", chosen["user"]) if chosen.get("user") else ({}, None)
    return Target(context, chosen.get("namespace") or "default", cluster, user, place)


class _Files:
    """For every name, and for current-context, the first file wins."""

    def __init__(self, paths: list[Path]) -> None:
        self._documents = {path: read_document(path) for path in paths}

    def current_context(self) -> str:
        for document in self._documents.values():
            if name := document.get("current-context"):
                return str(name)
        names = ", ".join(self._names("context")) or "none"
        raise InvalidInput(f"The kubeconfig has no current context. Choose one (it has: {names}).")

    def pick(self, section: str, name: str) -> tuple[Json, EntryLocation]:
        for path, document in self._documents.items():
            if found := entries(document, section, path).get(name):
                if any(other != found[0] for other in found):
                    raise InvalidInput(f"{path} has two {section}s named {name!r}. Remove one.")
                place = EntryLocation(path.absolute(), name)
                return _anchored(_checked(found[0], section, place), place.path.parent), place
        raise InvalidInput(
            f"There is no {section} {name!r} in {', '.join(map(str, self._documents))}."
            f"{did_you_mean(name, self._names(section))} See `kubectl config get-contexts`."
        )

    def _names(self, section: str) -> list[str]:
        listed = (entries(document, section, path) for path, document in self._documents.items())
        return list(dict.fromkeys(name for each in listed for name in each))


def default_paths() -> list[Path]:
    names = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = (Path(name).expanduser() for name in names if name)
    return [path for path in paths if path.is_file()]


def context_names(path: Path) -> list[str]:
    return list(entries(read_document(path), "context", path))


def read_document(path: Path) -> Json:
    repeated: list[str] = []
    documents = yaml_documents(read_text(path), path, repeated.append) or [{}]
    if not isinstance(documents[0], dict):
        raise InvalidInput(f"{path} is not a kubeconfig. Check the path.")
    if len(documents) > 1:
        raise InvalidInput(f"{path} holds {len(documents)} YAML documents. {_MERGE}")
    if repeated:
        warnings.warn(f"{repeated[0]} The last one counts, as in kubectl. {_MERGE}", stacklevel=2)
    return documents[0]


def entries(document: Json, section: str, path: Path) -> dict[str, list[Json]]:
    """The document's own clusters, users or contexts, by name."""
    named = defaultdict(list)
    try:
        for item in document.get(f"{section}s") or []:
            named[str(item["name"])].append(item.get(section) or {})
    except (TypeError, KeyError, AttributeError):
        raise InvalidInput(f"{path}: `{section}s` must list named entries. Repair it.") from None
    return named


def _checked(entry: Json, section: str, place: EntryLocation) -> Json:
    try:
        return dict(msgspec.convert(without_nulls(entry), SECTIONS[section], strict=False))
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{place.path}: {section} {place.name!r}: {error}. Repair it.") from None


def _anchored(entry: Json, folder: Path) -> Json:
    """Relative paths in a kubeconfig are relative to that file."""
    for key in _FILE_KEYS:
        if entry.get(key):
            entry[key] = str(folder / entry[key])
    if os.sep in entry.get("exec", {}).get("command", ""):
        entry["exec"]["command"] = str(folder / entry["exec"]["command"])
    return entry


def _in_cluster() -> Target:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    cluster = {
        "server": f"https://{f'[{host}]' if ':' in host else host}:{port or 443}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    namespace = os.environ.get("POD_NAMESPACE") or read_text(SERVICE_ACCOUNT / "namespace").strip()
    return Target("in-cluster", namespace, cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")})
