"""A DataFrame of your own."""

from collections.abc import Iterable

import pandas as pd

from opskit.widgets.kit.elements import Child
from opskit.widgets.kit.grid import Grid
from opskit.widgets.kit.page import Page
from opskit.widgets.kit.section import Host


class TablePage(Page):
    leads = False

    def __init__(self, host: Host, data: pd.DataFrame, title: str, key: str | None) -> None:
        super().__init__(host)
        self.title = title
        self._grid = Grid(title, key=key, height=12)
        self._grid.show(data)

    @property
    def grid(self) -> Grid:
        return self._grid

    def bar(self) -> Iterable[Child]:
        return ()

    def draw(self) -> Iterable[Child]:
        return [self._grid.draw()]
