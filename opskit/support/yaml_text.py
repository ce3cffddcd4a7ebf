"""YAML read as Kubernetes means it: into nothing but what JSON can hold."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import yaml

from opskit.errors import InvalidInput
from opskit.support.strict import NO_BREAK_SPACE, paste_damage, require_version
from opskit.support.text import to_text
from opskit.support.yaml_limits import check_limits

_TAG = "tag:yaml.org,2002:"
_TEXT = f"{_TAG}str"
_NULL = f"{_TAG}null"
_BOOL = f"{_TAG}bool"
_INT = f"{_TAG}int"
_FLOAT = f"{_TAG}float"
_MERGE = f"{_TAG}merge"
_BINARY = f"{_TAG}binary"
_AS_WRITTEN = frozenset(f"{_TAG}{name}" for name in ("timestamp", "value", "merge"))
_COLLECTIONS = frozenset(f"{_TAG}{name}" for name in ("map", "seq", "set", "omap", "pairs"))
_NUMBER_IN_DOUBT = re.compile(r":|^[-+]?0\d")  # Base 60, or octal to some readers only.

# Where only text can stand, `no` and `1.10` mean what they spell, and not false and 1.1.
_TEXT_FIELD = re.compile(
    # Kubernetes objects
    r"name|namespace|uid|key|value|reason|message|note|type|host|address|phase|holder_?[iI]dentity"
    r"|\w+(?:Name|_name|ID|_id|Version|_version)"
    r"|labels|annotations|match_?[lL]abels|node_?[sS]elector|data|finalizers|args|command"
    # kubeconfigs
    r"|current-context|cluster|user|token|username|password|as|as-uid|as-groups|client-(?:id|secret)"
    # rules and signatures
    r"|expression|code|says|pattern|advice|examples|counterexamples"
)
# A kubeconfig's `cluster` and `user` are a name in one place and a section in another.
_TEXT_MAP = re.compile(r"labels|annotations|match_?[lL]abels|node_?[sS]elector|data")
# A value that holds `: `, or goes on after what YAML takes for its end, as CEL often does.
_UNQUOTED = re.compile(
    r"""[\s-]*[\w-]+: +(?:!|[^\s'"\[{].*: |(?:'[^']*'|"[^"]*"|\[.*\]) *[^\s#'"])"""
)
_MISREAD_VALUE = ("mapping values are not", "did not find expected key", "expected <block end>")
_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def yaml_documents(
    text: str, source: object, on_duplicate: Callable[[str], None] | None = None
) -> list[Any]:
    """Every document that is not empty. Keys, times and numbers in doubt stay text.

    A key that one mapping has twice is an error. With `on_duplicate`, that is told of it instead,
    and the last value wins, as in kubectl.
    """
    builder = _Builder(source, on_duplicate)
    try:
        check_limits(_keeping_negation(yaml.parse(text, _Loader)), source)
        documents = [builder.value(node) for node in yaml.compose_all(text, _Loader)]
    except yaml.YAMLError as error:
        raise _malformed(error, text, source) from None
    return [document for document in documents if document is not None]


def versioned_document(text: str, source: object, what: str, key: str, version: int) -> Any:
    """The one document of a file of opskit's own, which lists things under `key`."""
    documents = yaml_documents(text, source)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InvalidInput(f"{source} is not {what}. Write one document with a `{key}:` list.")
    return require_version(documents[0], version, source)


def _keeping_negation(events: Iterable[yaml.Event]) -> Iterator[yaml.Event]:
    """YAML takes the `!` of `! has(x)` for a tag and drops it, which turns a rule around."""
    for event in events:
        if isinstance(event, yaml.ScalarEvent) and event.tag == "!" and not event.style:
            mark: Any = event.start_mark  # The C parser has a class of its own for it.
            raise _unknown_tag(yaml.ScalarNode("!", event.value, mark))
        yield event


class _Builder:
    """PyYAML's own constructor sees no repeated key, and no field's name when it types a value."""

    def __init__(self, source: object, on_duplicate: Callable[[str], None] | None) -> None:
        self._source = source
        self._on_duplicate = on_duplicate

    def value(self, node: yaml.Node, field: str = "") -> Any:
        if node.tag == _TEXT and isinstance(node, yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node, field)
        if node.tag not in _COLLECTIONS:
            raise _unknown_tag(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, field) for item in node.value]
        return self._mapping(node, field)

    def _mapping(self, node: yaml.Node, field: str) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        keys: dict[str, yaml.Node] = {}
        all_text = _TEXT_MAP.fullmatch(field)
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key is a list or a mapping; is a {{ template }} left in?")
            if key.tag == _MERGE:
                merged |= self._merged(item, field)
                continue
            name = key.value
            if NO_BREAK_SPACE in name and not key.style:  # It would be another key, unseen.
                raise _fault(key, paste_damage(name))
            if name in keys:
                self._duplicate(keys[name], key)
            keys[name] = key
            # A selector's `values` follow its `key`. Others, such as exit codes, are numbers.
            is_text = all_text or (name == "values" and "key" in keys)
            own[name] = self.value(item, "value" if is_text else name)
        return merged | own if merged else own

    def _merged(self, node: yaml.Node, field: str) -> dict[str, Any]:
        parts = node.value if isinstance(node, yaml.SequenceNode) else [node]
        merged: dict[str, Any] = {}
        for part in reversed(parts):  # The first one wins.
            if not isinstance(part, yaml.MappingNode):
                raise _fault(part, "`<<` can merge only mappings")
            merged |= self._mapping(part, field)
        return merged

    def _duplicate(self, first: yaml.Node, second: yaml.Node) -> None:
        lines = f"{first.start_mark.line + 1} and {second.start_mark.line + 1}"
        found = f"{self._source} has the key {first.value[:80]!r} twice, at lines {lines}."
        if self._on_duplicate is None:
            raise InvalidInput(f"{found} One would hide the other: merge them, or remove one.")
        self._on_duplicate(found)


def _scalar(node: yaml.ScalarNode, field: str) -> object:
    text: str = node.value
    if node.tag == _NULL:
        return None
    if node.tag in _AS_WRITTEN:
        return text
    if node.tag == _BINARY:  # How PyYAML writes bytes, such as a kubeconfig's certificate.
        return to_text(yaml.constructor.SafeConstructor().construct_yaml_binary(node))
    if node.tag not in (_BOOL, _INT, _FLOAT):
        raise _unknown_tag(node)
    if _TEXT_FIELD.fullmatch(field):
        return text
    if node.tag == _BOOL:
        return yaml.SafeLoader.bool_values.get(text.lower(), text)
    if not _NUMBER_IN_DOUBT.search(text):
        with contextlib.suppress(ValueError):
            digits = text.replace("_", "")
            number = int(digits, 0) if node.tag == _INT else float(digits)
            if abs(number) < (2**63 if node.tag == _INT else math.inf):
                return number
    return text


def _unknown_tag(node: yaml.Node) -> yaml.YAMLError:
    if node.tag.startswith(f"{_TAG}python/"):
        return _fault(node, "a Python object; write it with `yaml.safe_dump(result.to_dict())`")
    return _fault(node, "a value that starts with `!` needs quotes")


def _fault(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.constructor.ConstructorError(problem=problem, problem_mark=node.start_mark)


def _malformed(error: yaml.YAMLError, text: str, source: object) -> InvalidInput:
    # The parser's own message quotes the line, which may hold a secret.
    mark = getattr(error, "problem_mark", None)
    line = mark.line + 1 if mark else 1
    problem = getattr(error, "problem", "")
    if isinstance(error, yaml.reader.ReaderError):
        line = text.count("\n", 0, text.find(chr(max(error.character, 0)))) + 1
        problem = "a control character, such as a terminal's colour code"
    elif problem.startswith("found character") and "\t" in _line(text, line):
        problem = "a tab, where YAML needs spaces"
    elif damaged := _pasted_near(text, line):
        line, problem = damaged
    elif problem.startswith(_MISREAD_VALUE) and _UNQUOTED.match(_line(text, line)):
        problem = "its value needs quotes around the whole of it, or a line of its own under `>-`"
    elif line > text.count("\n") and not isinstance(error, yaml.constructor.ConstructorError):
        problem += "; it ends there, so it may be cut off"
    return InvalidInput(
        f"{source} is not valid YAML at line {line} ({problem}). "
        "Correct the file, or save it again."
    )


def _pasted_near(text: str, line: int) -> tuple[int, str] | None:
    """The parser may stumble only on the line after the damage."""
    for number in (line - 1, line):
        if number and (damage := paste_damage(_line(text, number))):
            return number, damage
    return None


def _line(text: str, number: int) -> str:
    return "".join(text.split("\n", number)[number - 1 : number])
