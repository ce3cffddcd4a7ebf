"""The JSON or YAML documents in one file, whatever was saved or pasted around them."""

import re
from collections.abc import Iterator

import msgspec

from opskit.cluster.importers.capture import GET_OBJECTS
from opskit.cluster.importers.cuts import is_cut_list, missing_end
from opskit.cluster.importers.repair import Note
from opskit.errors import InvalidInput
from opskit.support.archives import Data
from opskit.support.text import to_text
from opskit.support.yaml_text import yaml_documents

MOST_YAML_BYTES = 512 * 2**20
_JSON_START = re.compile(rb'^[ \t]*(?:\{\s*["}]|\[\s*[{\]\[])', re.MULTILINE)
_YAML_START = re.compile(
    rb"""^(?: ---
      | (?:-\ )? ["']? (?:apiVersion|api_version|kind|items|metadata) ["']? \ ?:
      | (?:-\ )? (?:spec|status|object): \s*$
      | type: \ (?:ADDED|MODIFIED|DELETED)  # A watch event.
      | \{ \s* (?:apiVersion|kind|type):  # KYAML.
    )""",
    re.MULTILINE | re.VERBOSE,
)
_ONCE_IN_A_DOCUMENT = re.compile(
    r"^(?:---|(?:action|apiVersion|api_version|kind|items|metadata|object):)", re.MULTILINE
)
_YAML_OUTPUT = re.compile(rb"^apiVersion: ", re.MULTILINE)
_PYTHON_REPR = re.compile(rb"^\[?\{'\w+': ", re.MULTILINE)
# What follows an item of a list, where the list's own beginning was never seen.
_REST_OF_JSON = re.compile(rb"\s*[\]}]")
_REST_OF_YAML = re.compile(r"^kind: \w*List\s*$", re.MULTILINE)
_COLUMNS = re.compile(rb"^(?:NAMESPACE +)?(?:NAME|LAST SEEN) {2,}[A-Z]|^Name: {2,}\S", re.MULTILINE)
_PROMPT_OR_FENCE = re.compile(
    r"^(?:```|\S*[$%>\u276f] |\[\S+ \S+\][$#] |\S+@\S+# |PS \S+>|\S*\$\s*$).*", re.MULTILINE
)
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_AT_BYTE = re.compile(r"([^:]*) \(byte (\d+)\)")


def documents(data: Data, name: str, note: Note) -> Iterator[msgspec.Raw]:
    """Each as JSON. Raises `InvalidInput` for a file that is surely cut, and notes a doubt."""
    head = data[: 2**16]
    as_json, as_yaml = _JSON_START.search(head), _YAML_START.search(head)
    if as_json and not (as_yaml and as_yaml.start() < as_json.start()):
        yield from _json(data, as_json.start(), name, note)
    elif as_yaml:
        yield from _yaml(data, as_yaml.start(), name, note)
    elif _PYTHON_REPR.search(head):
        raise InvalidInput(
            f"{name} is what Python prints, which is not JSON. "
            "Save it with `json.dump(result.to_dict(), file, default=str)`."
        )
    elif _COLUMNS.search(head):
        raise InvalidInput(
            f"{name} is kubectl's text output, which holds no objects. {GET_OBJECTS}"
        )
    elif head.strip():
        raise InvalidInput(f"{name} is neither JSON nor YAML from Kubernetes. {GET_OBJECTS}")
    else:
        raise InvalidInput(f"{name} is empty. {GET_OBJECTS}")


def _json(data: Data, start: int, name: str, note: Note) -> Iterator[msgspec.Raw]:
    view = memoryview(data)
    while True:
        try:
            yield msgspec.json.decode(view[start:], type=msgspec.Raw)
            return
        except msgspec.DecodeError as error:
            if not (more := _TRAILING.search(str(error))):
                raise _malformed(data, start, name, error) from None
        end = start + int(more[1]) - 1
        if _REST_OF_JSON.match(data, end):
            raise _lost_beginning(name)
        yield msgspec.json.decode(view[start:end], type=msgspec.Raw)
        following = _next_json(data, end)
        if as_yaml := _YAML_OUTPUT.search(data, end, following or len(data)):
            yield from _yaml(data, as_yaml.start(), name, note)
            return
        if following is None:
            return
        start = following


def _next_json(data: Data, position: int) -> int | None:
    if data[position : position + 1] == b"{":
        return position
    found = _JSON_START.search(data, position)
    return found.start() if found else None


def _malformed(data: Data, start: int, name: str, error: Exception) -> InvalidInput:
    if at := _AT_BYTE.search(str(error)):
        line = data[: start + int(at[2])].count(b"\n") + 1
        problem = at[1].strip()
        return InvalidInput(f"{name} is not valid JSON at line {line} ({problem}). Save it again.")
    return InvalidInput(f"{name} is cut off in the middle of its JSON. Save or copy it again.")


def _lost_beginning(name: str) -> InvalidInput:
    return InvalidInput(
        f"{name} is cut off at its beginning, as a terminal's scrollback cuts it. {GET_OBJECTS}"
    )


def _yaml(data: Data, start: int, name: str, note: Note) -> Iterator[msgspec.Raw]:
    if len(data) > MOST_YAML_BYTES:
        raise InvalidInput(f"{name} is over 512 MiB of YAML. Save it with `-o json` instead.")
    # What stands above the data becomes blank lines, so that errors give the file's line numbers.
    text = "\n" * data[:start].count(b"\n") + to_text(data[start:])
    text = _split_repeats(_PROMPT_OR_FENCE.sub("---", text))
    if data[start : start + 2] == b"- " and _REST_OF_YAML.search(text.partition("\n---")[0]):
        raise _lost_beginning(name)
    found = yaml_documents(text, name, lambda twice: note(f"{twice} The last one counts."))
    if any(map(is_cut_list, found)):
        raise InvalidInput(
            f"{name} is cut off: its `items` are not followed by `kind: List`. Save or copy it "
            "again, or add that line to load what is there."
        )
    if lacking := missing_end(found):
        note(f"{name} may be cut off: at its end, {lacking}. If so, save or copy it again.")
    for document in found:
        yield msgspec.Raw(msgspec.json.encode(document))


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

    return _ONCE_IN_A_DOCUMENT.sub(mark, text)
