"""Files that people write (settings, rule packs): a misspelt key is an error with a suggestion."""

import re
import warnings
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect as mi

from opskit.errors import InvalidInput, did_you_mean
from opskit.support.text import LOST, to_text

T = TypeVar("T")
MOST_BYTES = 4 * 2**20
_NO_NUMBER = "Expected `float`, got `str`"
NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_LOST_OUTSIDE_A_COMMENT = re.compile(f"^[^#\n]*{LOST}", re.MULTILINE)


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A section of a hand-written file."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MOST_BYTES:
        raise InvalidInput(f"{path} is over {MOST_BYTES // 2**20} MiB. Is it the right file?")
    text = to_text(data)
    if lost := _LOST_OUTSIDE_A_COMMENT.search(text):
        line = text.count("\n", 0, lost.end()) + 1
        warnings.warn(
            f"{path} is not UTF-8 at line {line}, where a character was read as {LOST}. "
            "Save the file as UTF-8.",
            stacklevel=2,
        )
    return text


def paste_damage(line: str) -> str:
    """What a chat or a web page left in a line that does not parse, or nothing."""
    if line.lstrip().startswith("```"):
        return "a Markdown code fence"
    if NO_BREAK_SPACE in line:
        return "a no-break space, which only looks like a space"
    if re.search(r"[:=]\s*[\u2018\u201c]", line):
        return "curly quotes, where straight ones are needed"
    return ""


def require_version(document: dict[str, Any], version: int, source: object) -> dict[str, Any]:
    """The document, with its version as a number even if it was written in quotes."""
    found = str(document.get("version", version)).removesuffix(".0")
    if found == str(version):
        return document | {"version": version}
    newer = re.fullmatch(r"[0-9]{1,9}", found) and int(found) > version
    advice = "Upgrade opskit." if newer else f"Set `version` to {version}, or leave it out."
    raise InvalidInput(
        f"{source} has version {found[:20]!r}; this opskit reads version {version}. {advice}"
    )


def convert(value: object, into: type[T], source: object) -> T:
    try:
        return msgspec.convert(value, into)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        where = f" in {place.replace('$.', '')}" if place else ""
        if unknown := re.search(r"unknown field `(.*)`", problem):
            keys = _keys_at(mi.type_info(into), place)
            hint = did_you_mean(unknown[1], keys) or f" The keys there are: {', '.join(keys)}."
            if not place and (table := _table_with(unknown[1], into)):
                hint = f" It belongs under `{table}`."
            elif place and unknown[1] in getattr(into, "__struct_encode_fields__", ()):
                hint = " It belongs at the top of the file, before any section."
            raise InvalidInput(f"{source}: unknown key {unknown[1]!r}{where}.{hint}") from None
        if problem.startswith("Invalid enum value") and (choices := _choices_at(into, place)):
            raise InvalidInput(f"{source}: {problem}{where}. Use one of {choices}.") from None
        fix = "Give a plain number, with any time in seconds" if _NO_NUMBER in problem else ""
        raise InvalidInput(
            f"{source}: {problem}{where}. {fix or 'Correct it and try again'}."
        ) from None


def _table_with(key: str, into: type) -> str:
    for field in getattr(mi.type_info(into), "fields", ()):
        entry = field.type.value_type if isinstance(field.type, mi.DictType) else None
        if isinstance(entry, mi.StructType) and key in _keys_at(entry, ""):
            return f"{field.encode_name}.NAME"
        if isinstance(field.type, mi.StructType) and key in _keys_at(field.type, ""):
            return str(field.encode_name)
    return ""


def _keys_at(info: Any, place: str) -> list[str]:
    return [field.encode_name for field in _struct(_type_at(info, place)).fields]


def _choices_at(into: type, place: str) -> str:
    info = _type_at(mi.type_info(into), place)
    info = info.types[0] if isinstance(info, mi.UnionType) else info
    values = info.cls if isinstance(info, mi.EnumType) else getattr(info, "values", ())
    return ", ".join(str(value) for value in values if value)


def _type_at(info: Any, place: str) -> Any:
    for name in re.findall(r"\.(\w+)", place):
        info = next(field.type for field in _struct(info).fields if field.encode_name == name)
    return info


def _struct(info: Any) -> Any:
    while not isinstance(info, mi.StructType):
        if isinstance(info, mi.UnionType):
            info = info.types[0]
        else:
            info = getattr(info, "item_type", None) or info.value_type
    return info
