"""A page for a colleague, as HTML or Markdown, in which cluster text stays text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from opskit.errors import InvalidInput
from opskit.support.files import replacing
from opskit.support.text import aligned


class Quote(NamedTuple):
    text: str
    source: str


@dataclass(frozen=True)
class Chapter:
    """Its rows map headings to text. A column with nothing in it is left out."""

    heading: str
    paragraphs: Sequence[str] = ()
    quotes: Sequence[Quote] = ()
    rows: Sequence[Mapping[str, str]] = ()

    @property
    def columns(self) -> list[str]:
        names = self.rows[0] if self.rows else ()
        return [name for name in names if any(row[name] for row in self.rows)]

    def __bool__(self) -> bool:
        return bool(self.paragraphs or self.quotes or self.rows)


@dataclass(frozen=True)
class Report:
    title: str
    origin: str
    headline: str
    next_step: str
    chapters: Sequence[Chapter]
    parts: Sequence["Report"] = ()
    """Whole reports that follow it on the same page."""

    def html(self, *, whole_page: bool) -> str:
        import jinja2  # The command line seldom needs it.

        source = Path(__file__).with_name("report.html").read_text("utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        return str(template.render(reports=[self, *self.parts], page=whole_page))

    def markdown(self) -> str:
        blocks = [
            f"# {_plain(self.title)}",
            _plain(self.origin),
            _plain(self.headline),
        ]
        if self.next_step:
            blocks.append(f"Next: {_plain(self.next_step)}")
        for chapter in filter(None, self.chapters):
            blocks += [f"## {chapter.heading}", *map(_plain, chapter.paragraphs)]
            blocks += (f"> {_plain(text)}\n\n{_plain(source)}" for text, source in chapter.quotes)
            if columns := chapter.columns:
                cells = ([row[name] for name in columns] for row in chapter.rows)
                lines = (columns, ["---"] * len(columns), *cells)
                blocks.append("\n".join(f"| {' | '.join(map(_plain, line))} |" for line in lines))
        return "\n".join(["\n\n".join(blocks) + "\n", *(part.markdown() for part in self.parts)])

    def text(self) -> str:
        """For a terminal."""
        blocks = [f"{self.title}. {self.origin}", self.headline]
        if self.next_step:
            blocks.append(f"Next: {self.next_step}")
        for chapter in filter(None, self.chapters):
            lines = [*chapter.paragraphs]
            for quote in chapter.quotes:
                lines += [quote.source, *(f"  > {line}" for line in quote.text.splitlines())]
            if columns := chapter.columns:
                lines += aligned([columns, *([row[c] for c in columns] for row in chapter.rows)])
            blocks.append("\n  ".join([chapter.heading.upper(), *lines]))
        return "\n\n".join(blocks)

    def write(self, path: Path) -> Path:
        path = path.expanduser()
        if path.suffix not in (".md", ".html"):
            raise InvalidInput(f"The format of {path} is unclear. End its name in .md or .html.")
        text = self.markdown() if path.suffix == ".md" else self.html(whole_page=True)
        with replacing(path) as file:
            file.write(text.encode())
        return path


def _plain(text: str) -> str:
    """Also breaks what would become a link by itself."""
    return re.sub(r"[\\`*_\[\]<>|&#~$!@]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
