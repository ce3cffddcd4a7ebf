"""The one table. The kernel owns rows, order, filter and selection; the browser gets a window."""

import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any

import anywidget
import numpy as np
import pandas as pd
import traitlets

from opskit.errors import InvalidInput, did_you_mean
from opskit.support.frames import cell_text, to_csv
from opskit.widgets.elements import h, listing, to_html, tone_of
from opskit.widgets.view import STATIC

_WINDOW, _WIDEST = 80, 34


class Grid(anywidget.AnyWidget):
    _esm = (STATIC / "table.js").read_text(encoding="utf-8")
    title = traitlets.Unicode().tag(sync=True)
    height = traitlets.Int().tag(sync=True)
    page = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        title: str,
        *,
        key: str | None = None,
        many: bool = True,
        height: int = 10,
        empty: str = "None.",
        hidden: Collection[str] = (),
    ) -> None:
        super().__init__(title=title, height=height)
        self._key, self._many, self._empty, self._hidden = key, many, empty, {"uid", *hidden}
        self._mutex = threading.RLock()
        self._all = self._rows = pd.DataFrame()
        self._chosen: set[str] = set()
        self._listeners: list[Callable[[], None]] = []
        self._sort, self._descending, self._filter = "", False, ""
        self._anchor = self._cursor = ""
        self._start = self._revision = 0
        self._reveal = (0, 0)
        self._widths: list[int] = []
        self.on_msg(lambda _, message, __: self._receive(**message))
        self._publish()

    def show(self, data: pd.DataFrame) -> None:
        """Replace the rows. The selection stays with its keys, and loses those that are gone."""
        rows = _keyed(data, self._key)
        with self._mutex:
            if rows.equals(self._all):
                return
            self._all, before = rows, self._chosen
            self._chosen = {key for key in before if key in rows.index}
            sample = pd.concat([rows.head(100), rows.iloc[:: max(len(rows) // 100, 1)]])
            self._widths = [_width(name, sample[name]) for name in self._columns]
            self._arrange()
        self._settle(before)

    @property
    def selected(self) -> pd.DataFrame:
        """The selected rows, also those that the filter hides."""
        with self._mutex:
            return self._all[self._all.index.isin(self._chosen)].reset_index(drop=True)

    def values_of(self, column: str) -> list[str]:
        rows = self.selected
        return sorted(set(map(cell_text, rows[column])) - {""}) if column in rows else []

    def select(self, column: str, values: Iterable[object]) -> None:
        with self._mutex:
            before, rows = self._chosen, self._all
            keys = list(rows.index[rows[column].isin(list(values))]) if column in rows else []
            self._chosen = set(keys if self._many else keys[:1])
            self._anchor = keys[0] if keys else ""
            self._point_at(self._anchor)
        self._settle(before)

    def on_select(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def saved(self) -> str:
        shown = listing(self._rows[self._columns], most=40) or h("p", self._empty)
        return to_html(h("", h("h4", self.title), shown))

    @property
    def _columns(self) -> list[str]:
        return [name for name in self._all.columns if name not in self._hidden]

    def _receive(self, type: str, **message: Any) -> None:
        with self._mutex:
            before = self._chosen
            match type:
                case "window":
                    self._start = int(message["start"])
                case "sort":
                    self._descending = self._sort == message["column"] and not self._descending
                    self._sort = message["column"]
                    self._arrange()
                case "filter":
                    self._filter = message["text"]
                    self._arrange()
                    self._start, self._reveal = 0, (self._reveal[0] + 1, 0)
                case "pick":
                    self._pick(message["key"], message["mode"])
                case "move" if len(self._rows):
                    place = min(
                        max(self._place(self._cursor) + message["by"], 0), len(self._rows) - 1
                    )
                    self._pick(self._rows.index[place], "range" if message["extend"] else "only")
                    self._point_at(self._cursor)
                case "all" if self._many:
                    self._chosen = set(self._rows.index)
                case "clear":
                    self._chosen = set()
                case "csv":
                    self.send({"csv": to_csv(self._rows[self._columns])})
        self._settle(before)

    def _place(self, key: str) -> int:
        return int(self._rows.index.get_indexer(pd.Index([key]))[0])

    def _pick(self, key: str, mode: str) -> None:
        if (place := self._place(key)) < 0:  # It left between the click and now.
            return
        self._cursor, anchor = key, self._place(self._anchor)
        if mode == "range" and self._many and anchor >= 0:
            self._chosen = set(self._rows.index[min(place, anchor) : max(place, anchor) + 1])
        else:
            self._chosen = self._chosen ^ {key} if mode == "toggle" and self._many else {key}
            self._anchor = key

    def _point_at(self, key: str) -> None:
        if (place := self._place(key)) >= 0:
            self._cursor, self._reveal = key, (self._reveal[0] + 1, place)
            self._start = max(place - _WINDOW // 2, 0)

    def _arrange(self) -> None:
        rows = self._all
        for word in self._filter.lower().split():
            found = np.zeros(len(rows), dtype=bool)
            for name in self._columns:
                codes, distinct = pd.factorize(rows[name].astype(str))
                found |= np.array([word in text.lower() for text in distinct] + [False])[codes]
            rows = rows[found]
        if self._sort in rows:
            rows = rows.sort_values(
                self._sort,
                ascending=not self._descending,
                kind="stable",
                key=lambda column: column.map(cell_text) if column.dtype == object else column,
            )
        self._rows = rows

    def _settle(self, before: set[str]) -> None:
        self._publish()
        for listener in self._listeners if self._chosen != before else ():
            listener()

    def _publish(self) -> None:
        with self._mutex:
            columns, total = self._columns, len(self._rows)
            start = max(min(self._start, total - _WINDOW), 0)
            rows = []
            for key, *values in self._rows[columns].iloc[start : start + _WINDOW].itertuples():
                cells = [cell_text(value)[:2000] for value in values]
                tones = [tone_of(name, text) for name, text in zip(columns, cells, strict=True)]
                rows.append(
                    {"key": key, "cells": cells, "tones": tones, "selected": key in self._chosen}
                )
            self._revision += 1  # An unchanged page is still an answer.
            self.page = {
                "revision": self._revision,
                "columns": columns,
                "widths": " ".join(_track(width) for width in self._widths),
                "width": sum(
                    min(width, 20) if width >= _WIDEST else width for width in self._widths
                ),
                "start": start,
                "total": total,
                "rows": rows,
                "sort": self._sort,
                "descending": self._descending,
                "filter": self._filter,
                "reveal": self._reveal,
                "tally": self._tally(),
                "empty": ""
                if total
                else "No row passes the filter."
                if len(self._all)
                else self._empty,
            }

    def _tally(self) -> str:
        shown, everything = len(self._rows), len(self._all)
        hidden = len(self._chosen) - int(self._rows.index.isin(self._chosen).sum())
        parts = (
            f"{shown:,} of {everything:,}" if shown != everything else f"{everything:,}",
            f"{len(self._chosen):,} selected" if self._chosen else "",
            f"{hidden:,} of them hidden by the filter" if hidden else "",
        )
        return " · ".join(filter(None, parts))


def _width(name: str, values: "pd.Series[Any]") -> int:
    texts = list(map(cell_text, values))
    symbol = 2 * any(tone_of(name, text) for text in texts)
    longest = max((len(text) * 0.93 + symbol for text in texts), default=0)
    return min(round(max(longest, len(name) + 0.5) + 2.5), 3 * _WIDEST)


def _track(width: int) -> str:
    return f"minmax(20ch, {width * 8}fr)" if width >= _WIDEST else f"minmax({width}ch, {width}fr)"


def _keyed(data: pd.DataFrame, key: str | None) -> pd.DataFrame:
    """Indexed by something that stays with a row when others come and go: never its position."""
    if not isinstance(data, pd.DataFrame):
        raise InvalidInput(f"A table shows a DataFrame, not {type(data).__name__}. Convert it.")
    rows = data.reset_index(drop=not any(data.index.names)).rename(columns=str)
    if not rows.columns.is_unique:
        raise InvalidInput("Two columns of the DataFrame have one name. Rename one.")
    if key and key not in rows:
        raise InvalidInput(f"There is no column {key!r}.{did_you_mean(key, rows.columns)}")
    key = key or next((name for name in ("uid", "node") if name in rows), None)
    keys = (
        rows[key].astype(str).fillna("")
        if key
        else pd.util.hash_pandas_object(rows.astype(str), index=False).astype(str)
    )
    if not keys.is_unique:
        keys += keys.groupby(keys).cumcount().map(lambda again: f"#{again}" if again else "")
    return rows.set_axis(pd.Index(keys.tolist(), dtype=object))
