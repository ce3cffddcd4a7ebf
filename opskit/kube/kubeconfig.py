"""Which cluster to talk to, and as whom, decided as kubectl decides it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from opskit.errors import InvalidInput, did_you_mean
from opskit.model.decoding import Json, without_nulls
from opskit.support.strict import read_text

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Target:
    """One resolved context. Later edits to the kubeconfig do not move it."""

    context: str
    namespace: str
    cluster: Json = field(repr=False)
    user: Json = field(repr=False)

    @property
    def server(self) -> str:
        server = str(self.cluster["server"]).rstrip("/")
        return server if "://" in server else f"https://{server}"


def resolve(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Target:
    paths = [Path(kubeconfig).expanduser()] if kubeconfig else _default_paths()
    if not paths:
        if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
            return _in_cluster()
        looked = os.environ.get("KUBECONFIG") or "~/.kube/config"
        raise InvalidInput(
            f"There is no kubeconfig at {looked}. Set KUBECONFIG or pass kubeconfig=; "
            "to try opskit without a cluster, run `opskit lab --demo`."
        )
    sections: dict[str, dict[str, Json]] = {"cluster": {}, "user": {}, "context": {}}
    for path in paths:  # For every name, and for current-context, the first file wins.
        document = _read(path)
        context = context or document.get("current-context")
        for section, entries in sections.items():
            for name, entry in _entries(document, section, path):
                entries.setdefault(name, entry)

    def pick(section: str, name: str) -> Json:
        if name not in sections[section]:
            raise InvalidInput(
                f"There is no {section} {name!r} in {', '.join(map(str, paths))}."
                f"{did_you_mean(name, sections[section])} See `kubectl config get-contexts`."
            )
        return sections[section][name]

    if not context:
        names = ", ".join(sections["context"]) or "none"
        raise InvalidInput(f"The kubeconfig has no current context. Choose one (it has: {names}).")
    chosen = pick("context", str(context))
    cluster = pick("cluster", str(chosen.get("cluster", "")))
    if not cluster.get("server"):
        raise InvalidInput(f"The cluster of context {context!r} has no server. Add its URL.")
    user = pick("user", str(chosen["user"])) if chosen.get("user") else {}
    return Target(str(context), chosen.get("namespace") or "default", cluster, user)


def _default_paths() -> list[Path]:
    names = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return [path for name in names if name and (path := Path(name).expanduser()).is_file()]


def _read(path: Path) -> Json:
    try:
        document = yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        line = f" near line {mark.line + 1}" if mark else ""
        raise InvalidInput(f"{path} is not valid YAML{line}. Repair the file.") from None
    if not isinstance(document, dict):
        raise InvalidInput(f"{path} is not a kubeconfig. Check the path.")
    return document


def _entries(document: Json, section: str, path: Path) -> list[tuple[str, Json]]:
    try:
        return [
            (str(item["name"]), _anchored(without_nulls(item.get(section) or {}), path.parent))
            for item in document.get(f"{section}s") or []
        ]
    except (TypeError, KeyError, AttributeError):
        raise InvalidInput(f"{path}: `{section}s` must list named entries. Repair it.") from None


def _anchored(entry: Any, folder: Path) -> Json:
    """Relative paths in a kubeconfig are relative to that file."""
    for key in _FILE_KEYS:
        if entry.get(key):
            entry[key] = str(folder.absolute() / entry[key])
    if os.sep in entry.get("exec", {}).get("command", ""):
        entry["exec"]["command"] = str(folder.absolute() / entry["exec"]["command"])
    return dict(entry)


def _in_cluster() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT")
    cluster = {
        "server": f"https://{f'[{host}]' if ':' in host else host}:{port or 443}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    namespace = read_text(SERVICE_ACCOUNT / "namespace").strip()
    return Target("in-cluster", namespace, cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")})
