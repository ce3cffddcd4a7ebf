"""Making a machine's own messages fit for someone outside the company.

An RMA packet leaves out users, reasons, jobs' names and jobs' logs whole. This is for the little
free text that a vendor does need: what the kernel, a monitor or a burn-in said.
"""

import re
from collections.abc import Mapping
from functools import partial

from opskit.support.redaction import redact

_LONGEST = 8000
_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_HEX = "[0-9a-fA-F]{1,4}"
_IPV6 = rf"{_HEX}(?::{_HEX}){{7}}|{_HEX}(?::{_HEX}){{0,6}}::(?:{_HEX}(?::{_HEX}){{0,6}})?"
_DOMAINS = (
    "internal|local|lan|corp|svc|com|net|org|edu|gov|dev|cloud|(?!py|so|sh|cc|cu|go|ko)[a-z]{2}"
)
_SHAPES = {
    r"\b[a-z][a-z0-9+]{1,15}://\S+": "[url]",
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*": "[user]",
    r"\bsystem:serviceaccount:\S+": "[user]",
    # Not a longer row of numbers, such as a VBIOS version.
    rf"(?<![\w.]){_OCTET}(?:\.{_OCTET}){{3}}(?!\w|\.\w)": "[address]",
    # A PCI id has colons too, but never eight groups and never two in a row.
    rf"(?<![\w:])(?:{_IPV6})(?![\w:])": "[address]",
    # How an Xid's line, an oops and the OOM killer name a process.
    r"(?:(?<=\bname=)|(?<=\bComm: )|(?<=\btask=))[^\s,]+": "[program]",
    r"(?<=\d \()(?!PCI|GPU)[\w.:+-]{1,15}(?=\))": "[program]",
    r"(?<![\w/.])/(?!dev/|sys/|proc/)[\w.~-]+(?:/[\w.~-]+)+": "[path]",
    rf"(?<![\w.-])(?:[\w-]+\.)+(?:{_DOMAINS})\b(?![/.-]\w)": "[host]",
}
_WORD = re.compile(r"\w(?:[\w.-]*\w)?")


class Outsider:
    """`names` gives what to say in place of each name that must not leave. `keep` stays."""

    def __init__(self, names: Mapping[str, str], keep: str) -> None:
        self._names = {name: alias for name, alias in names.items() if name not in ("", keep)}
        self._keep = keep

    def may_read(self, text: str) -> str:
        text = redact(text)[-_LONGEST:]
        for shape, alias in _SHAPES.items():
            text = re.sub(shape, partial(self._hidden, alias), text)
        return _WORD.sub(lambda word: self._alias(word[0]), text)

    def _hidden(self, alias: str, found: re.Match[str]) -> str:
        """A node's own name may look like a host's or an address."""
        return found[0] if found[0] == self._keep else alias

    def _alias(self, word: str) -> str:
        """A pod's name begins with its job's."""
        if word == self._keep:
            return word
        ends = [found.start() for found in re.finditer(r"[.-]", word[:254])]
        starts = (word[:end] for end in (len(word), *reversed(ends)))
        return next((self._names[start] for start in starts if start in self._names), word)
