"""A team's own settings and modules, without what belongs to its real clusters."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from opskit.config import load_config, read_toml
from opskit.model.decoding import Json, without_nulls

# Its machines take seconds, it has one user, and it simulates one reset Job and one scheduler.
_FIXED_BY_THE_SANDBOX = ("timeouts", "approval", "gpu_reset", "reservations")


def without_clusters(path: Path) -> Json:
    """The keys that the file sets, with whole paths, so that they hold in any folder.

    Every address, credential and folder of a real cluster is under `contexts`, which is left out.
    """
    loaded = msgspec.to_builtins(load_config(path))
    written = read_toml(path)
    written.pop("contexts", None)
    return dict(_only(written, without_nulls(loaded)))


def _only(written: object, loaded: Any) -> Any:
    if not isinstance(written, dict):
        return loaded
    return {key: _only(value, loaded[key]) for key, value in written.items()}


def laid_over(sandbox: Json, team: Json) -> Json:
    """The sandbox's settings, with each key that the team has set in the place of its own."""
    usable = {key: value for key, value in team.items() if key not in _FIXED_BY_THE_SANDBOX}
    return _merged(sandbox, usable)


def _merged(below: Json, above: Json) -> Json:
    merged = dict(below)
    for key, value in above.items():
        merged[key] = _merged(below.get(key, {}), value) if isinstance(value, dict) else value
    return merged


def to_toml(settings: Json) -> str:
    """The standard library only reads TOML. Its inline form differs from JSON in the tables."""
    return "".join(f"{key} = {_inline(value)}\n" for key, value in settings.items())


def _inline(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_inline(key)} = {_inline(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def python_path(settings: Path) -> str:
    """The PYTHONPATH with which another process imports the modules beside the settings."""
    folders = [str(settings.parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return os.pathsep.join(dict.fromkeys(filter(None, folders)))


@contextlib.contextmanager
def importable(settings: Path) -> Iterator[None]:
    """Meanwhile, this process imports the modules beside the settings."""
    folder = str(settings.parent)
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # A test may have put back an earlier list.
            sys.path.remove(folder)
