"""Signatures: what a line of a log, an event or a status means."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from opskit.errors import InvalidInput, InvalidRule
from opskit.evidence.observations import Meaning, Observation
from opskit.support.packaged import packaged
from opskit.support.patterns import Pattern, PatternSet, compile_pattern
from opskit.support.redaction import redact
from opskit.support.strict import Strict, convert, read_text
from opskit.support.yaml_text import versioned_document

FORMAT = 1
MOST_QUOTED = 400
# The first signature that matches a line wins, so the catch-alls come last.
_BUILT_IN = ("kubernetes", "kernel", "cuda", "network", "storage", "launchers", "job")
_SHORTHAND = {
    "{peer}": r"\[?(?P<peer>[\w.:%-]*\w)\]?",
    # Where a program's own text begins: after a timestamp, a launcher's prefix or a colour code.
    "{start}": r"(?:^|\dZ\s|:00\s|std(?:out|err) F |\]: ?|\] |>: ?|\) |\x1b\[[\d;]*m ?|\r)",
}
_NAMED_GROUP = re.compile(r"\(\?P?<\w+>")
_COLOUR = re.compile(rb"\x1b\[[\d;]*[A-Za-z]")
_AROUND = 2000
"""Bytes kept on each side of a match. A progress bar can make a line of megabytes."""


class Where(StrEnum):
    LOG = "log"
    KERNEL = "kernel"
    NODE = "node"
    POD = "pod"
    WORKLOAD = "workload"


class Signature(Strict, frozen=True):
    code: str
    meaning: Meaning
    says: str
    pattern: str | tuple[str, ...]
    examples: tuple[str, ...]
    counterexamples: tuple[str, ...] = ()
    where: Where = Where.LOG
    action: Literal["", "gpu-reset", "reboot", "inspect", "terminate"] = ""
    advice: str = ""
    widespread: Meaning | None = None
    at_start: Meaning | None = None
    only_first: bool = False

    @property
    def patterns(self) -> list[str]:
        listed = [self.pattern] if isinstance(self.pattern, str) else list(self.pattern)
        for word, meaning in _SHORTHAND.items():
            listed = [pattern.replace(word, meaning) for pattern in listed]
        return listed

    def observed(self, source: str, quote: str = "") -> Observation:
        return Observation(
            source,
            self.code,
            self.meaning,
            self.says,
            quote=quote,
            action=self.action,
            advice=self.advice,
            widespread=self.widespread,
        )


class LineMatch(NamedTuple):
    signature: Signature
    fields: dict[str, str]
    """The pattern's named groups."""


class Hit(NamedTuple):
    match: LineMatch
    line: str
    start: int
    """Where its line begins in the text."""


class Signatures:
    """The signatures for one kind of text."""

    def __init__(self, signatures: Iterable[Signature]) -> None:
        self._each = [(each, pattern) for each in signatures for pattern in each.patterns]
        self._set = PatternSet([pattern for _, pattern in self._each])
        # Most of a job's pods end with the same words.
        self._first_match = functools.lru_cache(maxsize=16)(self._set.first_match)
        self._searches: dict[frozenset[str], Pattern] = {}
        progress = [p for each, p in self._each if each.meaning is Meaning.PROGRESS]
        self._progress = _any_of(progress)

    def match(self, line: str | bytes) -> LineMatch | None:
        data = line if isinstance(line, bytes) else " ".join(line.split()).encode(errors="replace")
        if (place := self._first_match(data)) is None:
            return None
        signature, pattern = self._each[place]
        fields = {}
        if (compiled := compile_pattern(pattern)).groupindex:
            named = compiled.search(data).groupdict().items()
            fields = {name.decode(): text.decode(errors="replace") for name, text in named if text}
        return LineMatch(signature, fields)

    def search(
        self, text: bytes, start: int = 0, end: int | None = None, *, most: int | None = None
    ) -> Iterator[Hit]:
        """The lines that match, in order. Progress is left out.

        With `most`, a signature is dropped after that many lines, so that a flood costs nothing.
        """
        end = len(text) if end is None else end
        counts = Counter[str]()
        dropped: frozenset[str] = frozenset()
        while start < end and (found := self._search(dropped).search(text, start, end)):
            begin = text.rfind(b"\n", 0, found.start()) + 1
            stop = text.find(b"\n", found.start(), end)
            stop = end if stop < 0 else stop
            start = stop + 1
            line = _COLOUR.sub(b"", _near(text, begin, found.start(), stop))
            match = self.match(line)
            if match is None or match.signature.meaning is Meaning.PROGRESS:
                continue
            code = match.signature.code
            if code not in dropped:
                yield Hit(match, line.decode(errors="replace"), begin)
            counts[code] += 1
            if most and counts[code] == most:
                dropped |= {code}
            if most and counts.total() > 50 * most:  # A catch-all keeps finding dropped lines.
                return

    def excerpt(self, line: str) -> str:
        """A long line from shortly before its match, so that a quote of it shows what matched."""
        if len(line) <= MOST_QUOTED:
            return line
        data = " ".join(redact(line).split()).encode(errors="replace")
        place = self._set.first_match(data)
        end = 0 if place is None else compile_pattern(self._each[place][1]).search(data).end()
        begin = end - MOST_QUOTED // 2 if end > MOST_QUOTED - 50 else 0
        rest = data[begin:].decode(errors="ignore")
        return f"…{rest}" if begin else rest

    def last_progress(self, text: bytes, end: int) -> int | None:
        """Where the last line that shows progress begins, before `end`."""
        greedy = compile_pattern(f"(?s:.*)(?m:{self._progress})")
        size = 2**12
        while True:  # It is nearly always close to the end.
            start = max(end - size, 0)
            if found := greedy.match(text, start, end):
                return text.rfind(b"\n", 0, found.end() - 1) + 1
            if start == 0:
                return None
            size *= 16

    def _search(self, dropped: frozenset[str]) -> Pattern:
        if dropped not in self._searches:
            if len(self._searches) > 64:
                self._searches.clear()
            wanted = (
                pattern
                for each, pattern in self._each
                if each.code not in dropped and each.meaning is not Meaning.PROGRESS
            )
            self._searches[dropped] = compile_pattern.__wrapped__(f"(?m:{_any_of(wanted)})")
        return self._searches[dropped]


def _any_of(patterns: Iterable[str]) -> str:
    # RE2 runs fastest with no group to capture. The last alternative never matches.
    plain = (f"(?:{_NAMED_GROUP.sub('(?:', pattern)})" for pattern in patterns)
    return "|".join([*plain, r"\z."])


def _near(text: bytes, begin: int, match: int, stop: int) -> bytes:
    """The line, with its timestamp and prefixes but without the bars that ran into it."""
    cut = max(text.rfind(b"\r", begin, match) + 1, match - _AROUND, begin)
    head = text[begin : min(begin + 40, cut)].partition(b" ")[0] + b" " if cut > begin else b""
    stamp = head if head[:4].isdigit() else b""
    return stamp + text[cut : min(stop, match + _AROUND)].rstrip(b"\r")


class Vocabulary:
    """Every signature, by the kind of text. A site's come first, and replace any of their code."""

    def __init__(self, own: tuple[Signature, ...]) -> None:
        codes = {each.code for each in own}
        self._all = (*own, *(each for each in builtin_signatures() if each.code not in codes))
        self._by_place: dict[Where, Signatures] = {}

    def __getitem__(self, where: Where) -> Signatures:
        if where not in self._by_place:
            self._by_place[where] = Signatures(each for each in self._all if each.where is where)
        return self._by_place[where]


vocabulary = functools.lru_cache(maxsize=8)(Vocabulary)


class _File(Strict, frozen=True):
    signatures: tuple[Signature, ...]
    version: int = FORMAT


def load_signatures(path: str | os.PathLike[str]) -> list[Signature]:
    """Read a signature file, compile each pattern, and check it against its examples.

    `investigate` loads the files that it is given by itself. Call this to test a file.

    Args:
        path: The YAML file.

    Returns:
        Its signatures, in order.

    Raises:
        InvalidInput: The file cannot be read, or has a key that is not known.
        InvalidRule: A pattern does not compile or disagrees with an example, or two signatures have
            one code.
    """
    return list(_parse(read_text(Path(path).expanduser()), str(path)))


@functools.cache
def builtin_signatures() -> tuple[Signature, ...]:
    """Their examples are checked by a test, and not at every start."""
    folder = Path(__file__).with_name("builtin")
    files = (msgspec.convert(packaged(folder / f"{name}.yaml"), _File) for name in _BUILT_IN)
    return tuple(each for file in files for each in file.signatures)


@functools.lru_cache(maxsize=32)
def _parse(text: str, source: str) -> tuple[Signature, ...]:
    document = versioned_document(text, source, "a signature file", "signatures", FORMAT)
    signatures = convert(document, _File, source).signatures
    if twice := [code for code, n in Counter(each.code for each in signatures).items() if n > 1]:
        raise InvalidRule(f"{source}: two signatures have the code {twice[0]!r}. Rename one.")
    for signature in signatures:
        try:
            _check(signature)
        except InvalidInput as error:
            raise InvalidRule(f"{source}: signature {signature.code!r}: {error}") from None
    return signatures


def _check(signature: Signature) -> None:
    patterns = [compile_pattern(pattern) for pattern in signature.patterns]

    def matches(line: str) -> bool:
        return any(pattern.search(line.encode()) for pattern in patterns)

    if not signature.examples:
        raise InvalidInput("it has no example. Add a line that it should match.")
    if matches(""):
        raise InvalidInput("its pattern matches every line. Make it narrower.")
    for number, line in enumerate(signature.examples, start=1):
        if not matches(line):
            raise InvalidInput(f"example {number} does not match. Correct it or the pattern.")
    for number, line in enumerate(signature.counterexamples, start=1):
        if matches(line):
            raise InvalidInput(f"counterexample {number} matches. Correct it or the pattern.")
