"""The YAML files that ship with opskit. Tests check them, so reading them can be quick."""

from pathlib import Path
from typing import Any

import yaml

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def packaged(path: Path) -> Any:
    return yaml.load(path.read_bytes(), _Loader)
