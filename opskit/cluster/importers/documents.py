"""The JSON or YAML documents in one file, whatever was saved or pasted around them."""

import re
from collections.abc import Iterator

import msgspec

from opskit.cluster.importers.capture import GET_OBJECTS
from opskit.errors import InvalidInput
from opskit.support.archives import Data
from opskit.support.text import to_text
from opskit.support.yaml_text import yaml_documents

MOST_YAML_BYTES = 512 * 2**20
_JSON_START = re.compile(rb'^[ \t]*(?:\{\s*["}]|\[\s*[{\]\[])', re.MULTILINE)
_YAML_START = re.compile(rb"^(?:---|(?:- )?(?:apiVersion|kind|items|metadata): ?)", re.MULTILINE)
_COLUMNS = re.compile(rb"^(?:NAMESPACE +)?(?:NAME|LAST SEEN) {2,}[A-Z]|^Name: {2,}\S", re.MULTILINE)
_PROMPT = re.compile(
    r"^(?:\S*[$%>\u276f] |\[\S+ \S+\][$#] |\S+@\S+# |PS \S+>|\S*\$\s*$).*", re.MULTILINE
)
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_AT_BYTE = re.compile(r"\(byte (\d+)\)")


def documents(data: Data, name: str) -> Iterator[msgspec.Raw]:
    head = data[: 2**16]
    as_json, as_yaml = _JSON_START.search(head), _YAML_START.search(head)
    if as_json and not (as_yaml and as_yaml.start() < as_json.start()):
        yield from _json(data, as_json.start(), name)
    elif as_yaml:
        yield from _yaml(data, as_yaml.start(), name)
    elif _COLUMNS.search(head):
        raise InvalidInput(
            f"{name} is kubectl's text output, which holds no objects. {GET_OBJECTS}"
        )
    elif head.strip():
        raise InvalidInput(f"{name} is neither JSON nor YAML from Kubernetes. {GET_OBJECTS}")
    else:
        raise InvalidInput(f"{name} is empty. {GET_OBJECTS}")


def _json(data: Data, start: int, name: str) -> Iterator[msgspec.Raw]:
    view = memoryview(data)
    while True:
        try:
            yield msgspec.json.decode(view[start:], type=msgspec.Raw)
            return
        except msgspec.DecodeError as error:
            if not (more := _TRAILING.search(str(error))):
                raise _malformed(data, start, name, error) from None
        end = start + int(more[1]) - 1
        yield msgspec.json.decode(view[start:end], type=msgspec.Raw)
        if (following := _next_json(data, end)) is None:
            return
        start = following


def _next_json(data: Data, position: int) -> int | None:
    if data[position : position + 1] == b"{":
        return position
    found = _JSON_START.search(data, position)
    return found.start() if found else None


def _malformed(data: Data, start: int, name: str, error: Exception) -> InvalidInput:
    if at := _AT_BYTE.search(str(error)):
        line = data[: start + int(at[1])].count(b"\n") + 1
        return InvalidInput(f"{name} is not valid JSON at line {line}. Save it again.")
    return InvalidInput(f"{name} is cut off in the middle of its JSON. Save or copy it again.")


def _yaml(data: Data, start: int, name: str) -> Iterator[msgspec.Raw]:
    if len(data) > MOST_YAML_BYTES:
        raise InvalidInput(f"{name} is over 512 MiB of YAML. Save it with `-o json` instead.")
    # What stands above the data becomes blank lines, so that errors give the file's line numbers.
    text = "\n" * data[:start].count(b"\n") + to_text(data[start:])
    for document in yaml_documents(_split_repeats(_PROMPT.sub("---", text)), name):
        try:
            yield msgspec.Raw(msgspec.json.encode(document))
        except (TypeError, OverflowError):
            raise InvalidInput(
                f"{name} holds YAML that is no Kubernetes object. {GET_OBJECTS}"
            ) from None


def _split_repeats(text: str) -> str:
    """Two outputs in a row have no `---` between them; YAML would keep only the second."""
    seen: set[str] = set()

    def mark(match: re.Match[str]) -> str:
        again = match[0] in seen
        if again or match[0] == "---":
            seen.clear()
        if match[0] != "---":
            seen.add(match[0])
        return f"---\n{match[0]}" if again else match[0]

    return re.sub(r"^(?:---|apiVersion:|kind:|items:|metadata:)", mark, text, flags=re.MULTILINE)
