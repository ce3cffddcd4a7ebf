"""A DataFrame of your own in opskit's table."""

from collections.abc import Callable, Iterable

import pandas as pd

from opskit.widgets.grid import Grid
from opskit.widgets.panel import Panel


class Selecting(Panel):
    """A view with a main table, whose selection can drive other views."""

    _grid: Grid

    @property
    def selected(self) -> pd.DataFrame:
        return self._grid.selected

    def select(self, column: str, values: Iterable[object]) -> None:
        """Select the rows that have one of these values in this column."""
        self._grid.select(column, [values] if isinstance(values, str) else values)

    def on_select(self, listener: Callable[[pd.DataFrame], None]) -> None:
        """Call `listener` with the selected rows whenever they change."""
        self._grid.on_select(lambda: listener(self.selected))


class Table(Selecting):
    """Rows are known by the column `key`, which defaults to `uid` or else `node`."""

    def __init__(self, data: pd.DataFrame, title: str = "Rows", *, key: str | None = None) -> None:
        super().__init__("", None)
        self._grid = Grid(title, key=key, height=12)
        self._grid.show(data)
        self._open(self._grid)

    def show(self, data: pd.DataFrame) -> None:
        """Replace the rows, keeping the selection, order, filter and scroll position."""
        self._grid.show(data)
