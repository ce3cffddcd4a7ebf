"""DataFrames that keep their columns and types even when empty, and leave safely as CSV.

Importing pandas takes longer than answering most questions, so it waits for the first frame.
"""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]


def frame(
    rows: Iterable[Mapping[str, Any]], columns: str, *, integers: str = "", times: str = ""
) -> "pd.DataFrame":
    """Each argument after the rows is a list of column names, divided by spaces."""
    import pandas as pd

    table = pd.DataFrame(list(rows), columns=columns.split())
    for column in integers.split():
        table[column] = table[column].astype("Int64")
    for column in times.split():
        table[column] = pd.to_datetime(table[column], utc=True)
    return table


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    if _is_missing(value):
        return ""
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC) if value.tzinfo else value:%Y-%m-%d %H:%M:%S}"
    return f"{value:.3g}" if isinstance(value, float) and abs(value) < 100 else str(value)


def _is_missing(value: Any) -> bool:
    if value is None or type(value) in (bool, int, datetime):
        return value is None
    import pandas as pd

    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def texts(table: "pd.DataFrame") -> list[dict[str, str]]:
    """Each row by column, as `cell_text` words it."""
    columns = list(map(str, table.columns))
    rows = table.itertuples(index=False, name=None)
    return [dict(zip(columns, map(cell_text, row), strict=True)) for row in rows]


def to_csv(table: "pd.DataFrame") -> str:
    """CSV in which a spreadsheet finds no formula: risky text gets a leading apostrophe."""

    def defused(value: Any) -> Any:
        if isinstance(value, list | tuple):
            value = cell_text(value)
        risky = isinstance(value, str) and (
            value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
        )
        return f"'{value}" if risky else value

    return table.astype(object).map(defused).rename(columns=defused).to_csv(index=False)
