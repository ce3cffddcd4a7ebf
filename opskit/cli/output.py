"""Printing, such that cluster text cannot steer the terminal."""

import re
import sys
from typing import TYPE_CHECKING, TextIO

from opskit.cli.options import Format

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: object, file: TextIO | None = None) -> None:
    print(_CONTROL.sub("?", str(text)), file=file or sys.stdout, flush=True)


def show(table: "pd.DataFrame", output: Format, empty: str = "None.", wide: str = "uid") -> None:
    """The columns in `wide` appear only in JSON and CSV."""
    from opskit.support.frames import cell_text, to_csv

    if output is Format.JSON:
        return say(table.to_json(orient="records", date_format="iso", date_unit="s", indent=2))
    if output is Format.CSV:
        return say(to_csv(table).replace("\r\n", "\n").removesuffix("\n"))
    if table.empty:
        return say(empty, sys.stderr)
    table = table.drop(columns=wide.split(), errors="ignore")
    rows = [[str(name).upper() for name in table.columns]]
    rows += [[" ".join(cell_text(v).split()) for v in row] for row in table.itertuples(index=False)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
