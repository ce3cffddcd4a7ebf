"""Plotly figures. Each is made once, and then updated in place."""

import html
import math
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

Trace = dict[str, Any]
_GREY, _GRID = "#8a8f98", "rgba(138,143,152,0.2)"
_RED, _AMBER, _GREEN, _BLUE = "#e5383b", "#e69500", "#3fa66b", "#3d7eea"
_NODE_STYLES = {
    "elsewhere": ("square-open", _GREY),
    "healthy": ("square", _GREEN),
    "cordoned": ("circle", _BLUE),
    "warning": ("triangle-up", _AMBER),
    "error": ("diamond", _AMBER),
    "failed": ("x", _RED),
}
_EVENT_STYLES = {
    "exit": ("circle", _GREY),
    "event": ("diamond-open", _GREY),
    "log": ("diamond", _AMBER),
    "disruption": ("triangle-up", _AMBER),
    "action": ("square", _BLUE),
    "fault": ("x", _RED),
}
_BAR_STYLES = ((_BLUE, ""), (_AMBER, "/"), (_GREEN, "."), (_RED, "x"), (_GREY, "-"))
_LEAST_MARGIN = pd.Timedelta(seconds=5)


def _text(value: object) -> str:
    """Plotly reads HTML in labels, and MathJax reads dollar signs."""
    return html.escape(str(value)[:200], quote=False).replace("$", "&#36;")


class _Figure(go.FigureWidget):
    """The browser asks for plotly's script, and for the figure's state once it has that."""

    _esm = Path(__file__).with_name("static") / "figure.js"


class Plot:
    def __init__(self, title: str, on_node: Callable[[str], None] | None = None) -> None:
        axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True}
        self.widget = _Figure(
            layout={
                "template": "none",
                "title": {"text": title, "x": 0, "y": 0.99, "font": {"size": 13, "weight": 600}},
                "font": {"color": _GREY, "size": 11, "family": "system-ui, sans-serif"},
                "paper_bgcolor": "rgba(0,0,0,0)",
                "plot_bgcolor": "rgba(0,0,0,0)",
                "height": 250,
                "margin": {"l": 4, "r": 8, "t": 46, "b": 4},
                "legend": {
                    "orientation": "h",
                    "x": 0,
                    "y": 1,
                    "yanchor": "bottom",
                },
                "hovermode": "closest",
                "barmode": "stack",
                "xaxis": axis,
                "yaxis": axis,
            }
        )
        self.widget._config = {"displayModeBar": False, "responsive": True}  # noqa: SLF001
        self._on_node = on_node
        self._traces: list[Trace] = []
        self._layout: Trace = {}
        self._lock = threading.Lock()
        self.widget.on_msg(self._answer)

    def draw(self, traces: list[Trace], layout: Trace) -> None:
        with self._lock:
            self._update(traces, layout)

    def _answer(self, figure: _Figure, message: dict[str, str], _: object) -> None:
        if message.get("ask") == "script":
            figure.send({"answer": "script"}, [str(go.FigureWidget._esm).encode()])  # noqa: SLF001
        elif message.get("ask") == "state":
            with self._lock:
                figure._repr_mimebundle_()  # Here plotly brings its synced state up to date.
                figure.send_state(["_widget_data", "_widget_layout"])
                figure.send({"answer": "state"})
        elif "clicked" in message and self._on_node:
            self._on_node(message["clicked"])

    def _update(self, traces: list[Trace], layout: Trace) -> None:
        figure = self.widget
        if [t["name"] for t in traces] != [t["name"] for t in self._traces]:
            figure.data = ()
            figure.add_traces(traces)
            self._traces = traces
        with figure.batch_update():
            for drawn, old, new in zip(figure.data, self._traces, traces, strict=True):
                if old != new:
                    drawn.update(new)
            if layout != self._layout:
                figure.update_layout(layout)
        self._traces, self._layout = traces, layout


def _markers(
    name: str, style: tuple[str, str], size: float, points: list[tuple[Any, ...]]
) -> Trace:
    """A point is x, y, its node and its tooltip."""
    x, y, nodes, tips = map(list, zip(*points, strict=True)) if points else ([], [], [], [])
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": x,
        "y": y,
        "customdata": [] if name == "selected" else nodes,  # A ring is not there to be clicked.
        "hovertext": tips,
        "hoverinfo": "skip" if name == "selected" else "text",
        "showlegend": bool(points) and name != "selected",
        "marker": {
            "symbol": style[0],
            "color": style[1],
            "size": size,
            "line": {"width": 2 * (name == "selected")},
        },
    }


def rack_map(
    fleet: pd.DataFrame, selected: Collection[str], focus: Collection[str] | None = None
) -> tuple[list[Trace], Trace]:
    """A column for each rack. Nodes outside `focus` are drawn faintly."""
    racks: dict[str, list[tuple[str, ...]]] = {}
    for row in zip(
        *(fleet[c].tolist() for c in ("rack", "node", "health", "state", "findings")), strict=True
    ):
        racks.setdefault(row[0] or "no rack", []).append(row[1:])
    tall = min(max(map(len, racks.values()), default=1), 18)
    columns = [
        (r, racks[r][i : i + tall]) for r in sorted(racks) for i in range(0, len(racks[r]), tall)
    ]
    bands = math.ceil(len(columns) / 100) or 1
    wide = math.ceil(len(columns) / bands) or 1
    points: dict[str, list[tuple[Any, ...]]] = {name: [] for name in (*_NODE_STYLES, "selected")}
    for number, (rack, nodes) in enumerate(columns):
        band, x = divmod(number, wide)
        for slot, (node, health, state, findings) in enumerate(nodes):
            look = "cordoned" if health == "healthy" and "cordoned" in state else health
            look = look if focus is None or node in focus else "elsewhere"
            tip = f"{_text(node)} in {_text(rack)}: {state}<br>{_text(findings) or health}"
            for name in (look, "selected") if node in selected else (look,):
                points[name].append((x, band * (tall + 2) + slot, node, tip))
    rows, size = bands * (tall + 2) - 2, 13 if wide <= 24 and tall <= 10 else 8 if bands == 1 else 5
    traces = [_markers(name, style, size, points[name]) for name, style in _NODE_STYLES.items()]
    traces.append(_markers("selected", ("square-open", _BLUE), size + 7, points["selected"]))
    labels = [_text(rack[-14:]) for rack, _ in columns] if len(columns) <= 40 else []
    return traces, {
        "height": max(250, 80 + rows * (size + 3)),
        "xaxis": {
            "tickvals": list(range(len(labels))),
            "ticktext": labels,
            "showgrid": False,
            "range": [-0.6, wide - 0.4],
        },
        "yaxis": {"visible": False, "range": [rows - 0.3, -0.7]},
    }


def timeline(events: pd.DataFrame, selected: Collection[str]) -> tuple[list[Trace], Trace]:
    """A lane for each kind, zoomed to the first failure; the table has what lies outside."""
    dated = events[events["time"].notna()]
    last_exit = dated.loc[dated["kind"].isin(["exit", "disruption"]), "offset"].max()
    near = dated[dated["offset"].between(-2400, last_exit + 300).fillna(False)]
    shown = near if len(near) else dated
    points: dict[str, list[tuple[Any, ...]]] = {name: [] for name in (*_EVENT_STYLES, "selected")}
    for time, kind, node, pod, what in shown[["time", "kind", "node", "pod", "what"]].values:
        tip = f"{time:%H:%M:%S} {_text(node)}<br>{_text(f'{pod} {what}'.strip())}"
        for name in (kind, "selected") if node in selected else (kind,):
            points[name].append((f"{time:%Y-%m-%d %H:%M:%S}", kind, node, tip))
    traces = [_markers(name, style, 10, points[name]) for name, style in _EVENT_STYLES.items()]
    traces.append(_markers("selected", ("square-open", _BLUE), 19, points["selected"]))
    lanes = {"type": "category", "categoryarray": list(_EVENT_STYLES), "autorange": True}
    return traces, {"showlegend": False, "xaxis": _time_axis(shown["time"]), "yaxis": lanes}


def _time_axis(times: "pd.Series[pd.Timestamp]") -> Trace:
    """The range is always stated, or the figure would keep the last job's range or zoom."""
    if times.empty:
        return {"type": "date", "autorange": True}
    first, last = times.min(), times.max()
    margin = max((last - first) / 20, _LEAST_MARGIN)
    ends = [f"{end:%Y-%m-%d %H:%M:%S}" for end in (first - margin, last + margin)]
    return {"type": "date", "autorange": False, "range": ends}


def bars(series: Mapping[str, Mapping[str, float]], unit: str) -> tuple[list[Trace], Trace]:
    """Stacked bars, from the value of each category in each series."""
    traces = []
    for number, (name, values) in enumerate(series.items()):
        colour, pattern = _BAR_STYLES[number % len(_BAR_STYLES)]
        traces.append(
            {
                "type": "bar",
                "name": _text(name),
                "x": [_text(category or "none") for category in values],
                "y": list(values.values()),
                "marker": {
                    "color": colour,
                    "pattern": {"shape": pattern, "solidity": 0.2, "fillmode": "overlay"},
                },
            }
        )
    xaxis = {"type": "category", "categoryorder": "category ascending"}
    return traces, {"showlegend": True, "xaxis": xaxis, "yaxis": {"title": {"text": unit}}}
