"""The JSON or YAML documents in one file, whatever was saved or pasted around them."""

import re
from collections.abc import Iterator

import msgspec

from opskit.cluster.importers.capture import GET_OBJECTS
from opskit.cluster.importers.cuts import is_cut_list, is_end_of_list, missing_end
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
_INDENTED_YAML = re.compile(rb"^( +)apiVersion: \S+\r?\n\1(?:items|kind):", re.MULTILINE)
# An annotation such as last-applied-configuration: under a `|`, or with YAML's next key below it.
_ABOVE_A_BLOCK = re.compile(rb": \|[-+]?\r?\n\Z")
_LINE_OF_A_BLOCK = re.compile(rb" .*\n +[\w./-]+:\s")
_PYTHON_TEXT = re.compile(rb"^(?:\[?\{'\w+': |api_version=|(?:- )?!!python/)", re.MULTILINE)
_KUBECTL_ERROR = re.compile(
    rb"^(?:Error from server|error: |Unable to connect to the server|The connection to the server)",
    re.MULTILINE,
)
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
    as_json = _JSON_START.search(head)
    as_yaml = _YAML_START.search(head)
    json_first = as_json and not (as_yaml and as_yaml.start() < as_json.start())
    if as_json and json_first and not _is_in_yaml(head, as_json.start()):
        yield from _json(data, as_json.start(), name, note)
    elif as_yaml:
        yield from _yaml(data, as_yaml.start(), name, note)
    elif (indented := _INDENTED_YAML.search(head)) and not _is_in_yaml(head, indented.start()):
        start = indented.start()  # A ticket or a chat indents what is pasted into it.
        flush = re.sub(b"(?m)^" + indented[1], b"", data[start:])
        yield from _yaml(data[:start] + flush, start, name, note)
    else:
        raise _lost_beginning(name) if as_json else _no_data(head, name)


def _is_in_yaml(head: bytes, start: int) -> bool:
    """A field's text can look like a whole object, and is then an old copy with no status."""
    below_a_bar = _ABOVE_A_BLOCK.search(head, max(start - 8, 0), start)
    return bool(
        below_a_bar or (_JSON_START.match(head, start) and _LINE_OF_A_BLOCK.match(head, start))
    )


def _no_data(head: bytes, name: str) -> InvalidInput:
    if _PYTHON_TEXT.search(head):
        return InvalidInput(
            f"{name} is Python's own text for an object, which is not JSON. "
            "Save it with `json.dump(result.to_dict(), file, default=str)`."
        )
    if _COLUMNS.search(head):
        return InvalidInput(
            f"{name} is kubectl's text output, which holds no objects. {GET_OBJECTS}"
        )
    if error := _kubectl_failed(head, name):
        return error
    what = "neither JSON nor YAML from Kubernetes" if head.strip() else "empty"
    return InvalidInput(f"{name} is {what}. {GET_OBJECTS}")


def _kubectl_failed(data: Data, name: str) -> InvalidInput | None:
    if not (found := _KUBECTL_ERROR.search(data)):
        return None
    line = data[: found.start()].count(b"\n") + 1
    return InvalidInput(
        f"{name} holds an error of kubectl's at line {line}, so what it asked for was not saved. "
        "Mend what that line says, and save it again."
    )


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
    try:
        found = yaml_documents(text, name, lambda twice: note(f"{twice} The last one counts."))
    except InvalidInput as error:
        raise _kubectl_failed(text.encode(), name) or error from None
    if found and is_end_of_list(found[0]):
        raise _lost_beginning(name)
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
