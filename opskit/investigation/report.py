"""Paragraphs and tables as HTML or Markdown, in which cluster text stays text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import pandas as pd

from opskit.errors import InvalidInput
from opskit.support.files import replacing
from opskit.support.frames import cell_text

Tables = Mapping[str, pd.DataFrame]


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [list(map(cell_text, row)) for row in table.itertuples(index=False)]


def _html(title: str, lines: Sequence[str], tables: Tables, page: bool) -> str:
    source = Path(__file__).with_name("report.html").read_text()
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return str(template.render(title=title, lines=lines, tables=tables, rows=_rows, page=page))


def fragment(title: str, lines: Sequence[str], tables: Tables) -> str:
    return _html(title, lines, tables, page=False)


def _plain(text: str) -> str:
    """Also breaks what would become a link by itself."""
    return re.sub(r"[\\`*_\[\]<>|&#~$!@]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))


def _markdown(title: str, lines: Sequence[str], tables: Tables) -> str:
    blocks = [f"# {_plain(title)}", *map(_plain, lines)]
    for heading, table in tables.items():
        rows = [list(table.columns), ["---"] * table.shape[1], *_rows(table)]
        drawn = "\n".join(f"| {' | '.join(map(_plain, row))} |" for row in rows)
        blocks += [f"## {heading}", drawn if len(table) else "None."]
    return "\n\n".join(blocks) + "\n"


def write(path: Path, title: str, lines: Sequence[str], tables: Tables) -> Path:
    if path.suffix not in (".md", ".html"):
        raise InvalidInput(f"The format of {path} is unclear. End its name in .md or .html.")
    markdown = path.suffix == ".md"
    text = _markdown(title, lines, tables) if markdown else _html(title, lines, tables, page=True)
    with replacing(path) as file:
        file.write(text.encode())
    return path
