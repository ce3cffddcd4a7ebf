"""YAML read as Kubernetes reads it, with limits on nesting and on alias expansion."""

import re
from typing import Any

import yaml

from opskit.errors import InvalidInput

MOST_DEPTH = 200
_MOST_EXPANSION = 1_000_000
_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    """Times, `=` and base-60 numbers stay text."""


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)
for _tag in ("int", "float"):
    _Loader.add_constructor(
        f"tag:yaml.org,2002:{_tag}",
        lambda loader, node, tag=_tag: (
            node.value
            if re.search(r":|^0\d|inf|nan", node.value, re.IGNORECASE)
            else getattr(loader, f"construct_yaml_{tag}")(node)
        ),
    )


def yaml_documents(text: str, source: object) -> list[Any]:
    try:
        _check_limits(text, source)
        return [found for found in yaml.load_all(text, _Loader) if found is not None]
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "")
        place = f" at line {mark.line + 1}" if mark else ""
        raise InvalidInput(
            f"{source} is not valid YAML{place} ({problem or 'unreadable character'}). "
            "Correct the file, or save it again."
        ) from None


def versioned_document(text: str, source: object, what: str, key: str, version: int) -> Any:
    """The one document of a file of opskit's own, which lists things under `key`."""
    documents = yaml_documents(text, source)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InvalidInput(f"{source} is not {what}. Write one document with a `{key}:` list.")
    if (found := documents[0].get("version", version)) != version:
        raise InvalidInput(
            f"{source} has version {found!r}; this opskit reads version {version}. Upgrade opskit."
        )
    return documents[0]


def _check_limits(text: str, source: object) -> None:
    """Walk the events first: building a deep or self-multiplying document could crash Python."""
    sizes: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    size = expansion = 0
    for event in yaml.parse(text, _Loader):
        size += 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            sizes[event.anchor or ""] = _MOST_EXPANSION + 1  # Until it ends, an alias is a cycle.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor or ""] = size - start
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor or "", 1)
            expansion += sizes.get(event.anchor or "", 1)
        if len(opened) > MOST_DEPTH or expansion > _MOST_EXPANSION:
            raise InvalidInput(
                f"{source} nests deeper than {MOST_DEPTH} levels, or its aliases expand past "
                f"{_MOST_EXPANSION:,} values. No Kubernetes object does: check where it came from."
            )
