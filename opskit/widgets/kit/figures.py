"""Plotly figures, as the plain data of their MIME bundle. JupyterLab's extension draws them."""

import html
from collections.abc import Mapping
from typing import Any

Figure = dict[str, Any]
MEDIA_TYPE = "application/vnd.plotly.v1+json"

# Grey on a clear ground reads in both themes.
_GREY = "#8a8f98"
_GRID = "rgba(138,143,152,0.25)"
_CLEAR = "rgba(0,0,0,0)"
_STYLES = (("#3d7eea", ""), ("#e69500", "/"), ("#3fa66b", "."), ("#e5383b", "x"), (_GREY, "-"))
_BAR_PX = 20


def _text(value: object) -> str:
    """Plotly reads HTML in labels, and MathJax reads dollar signs."""
    return html.escape(str(value)[:200], quote=False).replace("$", "&#36;")


def bars(title: str, series: Mapping[str, Mapping[str, float]], unit: str) -> Figure | None:
    """A stacked bar for each category, the longest first. With no data there is no figure."""
    categories = {category for values in series.values() for category in values}
    if not categories:
        return None
    traces = []
    for number, (name, values) in enumerate(series.items()):
        colour, pattern = _STYLES[number % len(_STYLES)]
        hatching = {"shape": pattern, "solidity": 0.2, "fillmode": "overlay"}
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": _text(name),
                "y": [_text(category or "none") for category in values],
                "x": [float(value) for value in values.values()],
                "marker": {"color": colour, "pattern": hatching},
            }
        )
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "fixedrange": True}
    layout = {
        "title": {"text": title, "x": 0, "y": 1, "yanchor": "top", "pad": {"t": 6}}
        | {"font": {"size": 13, "weight": 600}},
        "font": {"color": _GREY, "size": 11, "family": "system-ui, sans-serif"},
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "height": 110 + _BAR_PX * len(categories),
        "margin": {"l": 4, "r": 8, "t": 56, "b": 4},
        "barmode": "stack",
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "xaxis": axis | {"title": {"text": unit}},
        "yaxis": axis | {"type": "category", "categoryorder": "total ascending", "dtick": 1},
    }
    return {"data": traces, "layout": layout, "config": {"displayModeBar": False}}
