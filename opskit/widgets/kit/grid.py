"""The one table. The kernel owns rows, order, filter and selection; the browser gets a window."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opskit.errors import InvalidInput, did_you_mean
from opskit.support.frames import cell_text, to_csv
from opskit.widgets.kit.elements import Element, File, Gesture, Tone, h, tone_of, worst_first
from opskit.widgets.kit.links import Place, Target

_WINDOW = 80
_LONGEST_CELL = 4000
_STATE_COLUMNS = ("health", "phase", "state", "outcome", "status", "fate", "finding")

Row = Mapping[str, Any]
Mask = Callable[[pd.DataFrame], "pd.Series[bool]"]


@dataclass(frozen=True)
class Column:
    name: str
    heading: str = ""
    tone: Callable[[str], Tone | None] | None = None
    """With one, the column also sorts by it: the worst first."""
    link: Callable[[Row], Target | None] | None = None
    in_csv: str = ""
    """Its name there, if that is another."""


def column(name: str) -> Column:
    """One that is coloured if it holds states."""
    return Column(name, tone=tone_of if name in _STATE_COLUMNS else None)


def node_column(name: str = "node") -> Column:
    def target(row: Row) -> Target | None:
        text = cell_text(row[name])
        return Target(Place.NODE, text) if text and " " not in text else None

    return Column(name, link=target)


class Grid:
    """With no `columns`, it shows all that the rows have but `uid`.

    The filter also looks in the columns `searched`, which are not shown.
    """

    def __init__(
        self,
        title: str,
        columns: Sequence[Column | str] = (),
        *,
        key: str | None = None,
        many: bool = True,
        height: int = 10,
        empty: str = "There are no rows.",
        searched: Sequence[str] = (),
        on_select: Callable[[], None] = lambda: None,
    ) -> None:
        self.title = title
        self._given = [column(each) if isinstance(each, str) else each for each in columns]
        self._key = key
        self._many = many
        self._height = height
        self._empty = empty
        self._searched = searched
        self._on_select = on_select
        self._all = self._rows = pd.DataFrame(columns=[each.name for each in self._given])
        self._only: Mask | None = None
        self._chosen: frozenset[str] = frozenset()
        self._sort = ""
        self._descending = False
        self._filter = ""
        self._anchor = self._cursor = ""
        self._start = 0
        self._reveal = (0, 0)
        """A count of the requests to scroll, and the row of the last."""
        self._samples: list[list[str]] = []
        self._page: dict[str, Any] | None = None

    def show(self, data: pd.DataFrame) -> None:
        """Replace the rows. The selection stays with its keys, and loses those that are gone."""
        rows = _keyed(data, self._key)
        if rows.equals(self._all):
            return
        self._all = rows
        before = self._chosen
        self._chosen = frozenset(k for k in self._chosen if k in rows.index)
        sample = pd.concat([rows.head(100), rows.iloc[:: max(len(rows) // 100, 1)]])
        texts = ({cell_text(value)[:200] for value in sample[c.name]} for c in self._columns)
        self._samples = [sorted(sorted(each), key=len)[-3:] for each in texts]
        self._arrange()
        if self._chosen != before:
            self._on_select()

    def restrict(self, only: Mask | None, empty: str = "") -> None:
        """Hide rows as a filter does, so that they stay selected."""
        self._only = only
        self._empty = empty or self._empty
        self._arrange()

    @property
    def chosen(self) -> frozenset[str]:
        """The keys of the selected rows."""
        return self._chosen

    @property
    def selected(self) -> pd.DataFrame:
        """The selected rows, also those that are hidden."""
        return self._all[self._all.index.isin(self._chosen)].reset_index(drop=True)

    def values_of(self, name: str) -> list[str]:
        if not self._chosen or name not in self._all:
            return []
        return sorted(set(map(cell_text, self._all.loc[list(self._chosen), name])) - {""})

    def select(self, name: str, values: Iterable[object]) -> None:
        rows = self._all
        keys = list(rows.index[rows[name].isin(list(values))]) if name in rows else []
        self._anchor = keys[0] if keys else ""
        self._point_at(self._anchor)
        self._choose(keys if self._many else keys[:1])

    def pick_nodes(self, nodes: list[str], adding: bool) -> None:
        """As a click on the rack map does."""
        self.select("node", set(self.values_of("node")) ^ set(nodes) if adding else nodes)

    def draw(self) -> Element:
        self._page = self._page or self._window()
        drawn = h(".table", key=self.title)
        return replace(drawn, handle=self._receive, offline=True, island=True, page=self._page)

    @property
    def _columns(self) -> list[Column]:
        return self._given or [column(name) for name in self._all.columns if name != "uid"]

    def _receive(self, gesture: Gesture) -> Target | File | None:
        message = gesture.data
        self._page = None
        match message["type"]:
            case "window":
                self._start = int(message["start"])
            case "sort":
                self._descending = self._sort == message["column"] and not self._descending
                self._sort = message["column"]
                self._rearrange()
            case "filter":
                self._filter = message["text"]
                self._rearrange()
            case "pick":
                self._pick(message["key"], message["mode"])
            case "move" if len(self._rows):
                place = min(max(self._place(self._cursor) + message["by"], 0), len(self._rows) - 1)
                self._pick(self._rows.index[place], "range" if message["extend"] else "only")
                self._point_at(self._cursor)
            case "all" if self._many:
                self._choose(self._rows.index)
            case "clear":
                self._choose(())
            case "open":
                return self._target(message.get("key", self._cursor), message.get("column"))
            case "csv":
                names = [*(each.name for each in self._columns), *self._searched]
                renamed = {each.name: each.in_csv for each in self._columns if each.in_csv}
                text = to_csv(self._rows[names].rename(columns=renamed))
                return File(f"{self.title}.csv", text, "text/csv")
        return None

    def _target(self, key: str, name: str | None) -> Target | None:
        if key not in self._all.index:
            return None
        row = dict(zip(self._all.columns, self._all.loc[key], strict=True))
        links = (c.link(row) for c in self._columns if c.link and name in (None, c.name))
        return next(filter(None, links), None)

    def _choose(self, keys: Iterable[str]) -> None:
        before = self._chosen
        self._chosen = frozenset(keys)
        self._page = None
        if self._chosen != before:
            self._on_select()

    def _place(self, key: str) -> int:
        return int(self._rows.index.get_indexer(pd.Index([key]))[0])

    def _pick(self, key: str, mode: str) -> None:
        if (place := self._place(key)) < 0:  # It left between the click and now.
            return
        self._cursor = key
        anchor = self._place(self._anchor)
        if mode == "range" and self._many and anchor >= 0:
            self._choose(self._rows.index[min(place, anchor) : max(place, anchor) + 1])
        else:
            self._anchor = key
            self._choose(self._chosen ^ {key} if mode == "toggle" and self._many else {key})

    def _point_at(self, key: str) -> None:
        if (place := self._place(key)) >= 0:
            self._cursor = key
            self._reveal = (self._reveal[0] + 1, place)
            self._start = max(place - _WINDOW // 2, 0)

    def _rearrange(self) -> None:
        self._arrange()
        self._start = 0
        self._reveal = (self._reveal[0] + 1, 0)

    def _arrange(self) -> None:
        rows = self._all[self._only(self._all)] if self._only and len(self._all) else self._all
        names = [*(each.name for each in self._columns), *self._searched]
        words = self._filter.lower().split() if len(rows) else []
        for word in words:
            found = np.zeros(len(rows), dtype=bool)
            for name in names:
                codes, distinct = pd.factorize(rows[name].astype(str))
                found |= np.array([word in text.lower() for text in distinct] + [False])[codes]
            rows = rows[found]
        for by in (each for each in self._columns if each.name == self._sort):
            order = _sort_key(by, rows[by.name]).sort_values(
                ascending=not self._descending, kind="stable"
            )
            rows = rows.loc[order.index]
        self._rows = rows
        self._page = None

    def _window(self) -> dict[str, Any]:
        columns = self._columns
        total = len(self._rows)
        start = max(min(self._start, total - _WINDOW), 0)
        rows = self._rows.iloc[start : start + _WINDOW]
        values = (
            dict(zip(rows.columns, each, strict=True)) for each in rows.itertuples(index=False)
        )
        filtered = "No row passes the filter." if self._filter else self._empty
        return {
            "title": self.title,
            "many": self._many,
            "height": self._height,
            "columns": [
                {"name": c.name, "heading": c.heading or c.name, "samples": samples}
                | {"toned": c.tone is not None}
                for c, samples in zip(columns, self._samples or [[]] * len(columns), strict=True)
            ],
            "start": start,
            "total": total,
            "rows": [
                {"key": key, "selected": key in self._chosen, "cells": _cells(columns, row)}
                for key, row in zip(rows.index, values, strict=True)
            ],
            "cursor": self._cursor,
            "sort": self._sort,
            "descending": self._descending,
            "filter": self._filter,
            "reveal": self._reveal,
            "tally": self._tally(),
            "empty": "" if total else filtered,
        }

    def _tally(self) -> str:
        shown = len(self._rows)
        everything = len(self._all)
        hidden = len(self._chosen) - int(self._rows.index.isin(self._chosen).sum())
        parts = (
            f"{shown:,} of {everything:,}" if shown != everything else f"{everything:,}",
            f"{len(self._chosen):,} selected" if self._chosen else "",
            f"{hidden:,} of them hidden by the filter" if hidden else "",
        )
        return " · ".join(filter(None, parts))


def _cells(columns: Sequence[Column], row: Row) -> list[tuple[str, str]]:
    """Each one's text, and its look: a tone, "link" or nothing."""
    cells = []
    for each in columns:
        text = cell_text(row[each.name])
        look = "link" if each.link and each.link(row) else each.tone and each.tone(text)
        if len(text) > _LONGEST_CELL:
            text = f"{text[:_LONGEST_CELL]}… (the CSV has the rest)"
        cells.append((text, str(look or "")))
    return cells


def _sort_key(by: Column, values: "pd.Series[Any]") -> "pd.Series[Any]":
    if tone := by.tone:
        keys = {text: f"{worst_first(tone(text))} {text}" for text in set(map(cell_text, values))}
        return values.map(lambda value: keys[cell_text(value)])
    return values.map(cell_text) if values.dtype == object else values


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
    if key and "cluster" in rows:  # Two clusters may each have a gpu-017.
        keys = rows["cluster"].astype(str).fillna("") + "/" + keys
    if not keys.is_unique:
        keys += keys.groupby(keys).cumcount().map(lambda again: f"#{again}" if again else "")
    return rows.set_axis(pd.Index(keys.tolist(), dtype=object))
