"""Printing, such that cluster text cannot steer the terminal."""

import re
import sys
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, TextIO

from opskit.support.frames import Row, cell_text, texts, to_csv
from opskit.support.text import aligned

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def say(text: object, file: TextIO | None = None) -> None:
    print(_CONTROL.sub("?", str(text)), file=file or sys.stdout, flush=True)


def show(table: "pd.DataFrame", output: Format, empty: str = "None.", wide: str = "uid") -> None:
    """The columns in `wide` appear only in JSON and CSV."""
    if output is Format.JSON:
        return say(table.to_json(orient="records", date_format="iso", date_unit="s", indent=2))
    if output is Format.CSV:
        return say(to_csv(table).replace("\r\n", "\n").removesuffix("\n"))
    if table.empty:
        return say(empty, sys.stderr)
    return show_rows(texts(table), wide)


def show_rows(rows: Sequence[Row], wide: str) -> None:
    columns = [name for row in rows[:1] for name in row if name not in wide.split()]
    lines = [[name.upper() for name in columns]]
    lines += [[cell_text(row[name]) for name in columns] for row in rows]
    say("\n".join(aligned(lines)))


def say_gaps(table: "pd.DataFrame") -> None:
    from opskit.investigation.notes import about_the_gaps

    missing = table.attrs.get("missing", ())
    for gap in table.attrs["gaps"]:
        if gap.source in missing:
            say(f"Left out: {gap.detail}", sys.stderr)
    for note in about_the_gaps([gap for gap in table.attrs["gaps"] if gap.source not in missing]):
        say(note, sys.stderr)
