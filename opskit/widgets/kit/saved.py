"""A tree as plain HTML, which is what a saved notebook keeps."""

import html
from typing import Any

from opskit.widgets.kit.elements import Element, Tone, h

_MOST_ROWS = 40
_CONTROLS = ("button", "label", "input", "textarea")
_BLOCKS = ("div", "p", "tr", "li", "details")
# Jupyter strips style sheets from a notebook that is not trusted, and leaves these.
_EDGES = {Tone.BAD: "#d33", Tone.WARN: "#d80", Tone.GOOD: "#2a5", Tone.BUSY: "#37d"}
_STYLES = {"td": "text-align:left", "th": "text-align:left", "pre": "white-space:pre-wrap"}


def to_html(tree: Element | str) -> str:
    """Without controls and drawings, which would be dead there."""
    if isinstance(tree, str):
        return html.escape(tree)
    classes = tree.classes
    if tree.tag in _CONTROLS or "hidden" in tree.attributes or "live" in classes:
        return ""
    if tree.page:
        return to_html(_rows_of(tree.page))
    inner = (" · " if "row" in classes else "").join(filter(None, map(to_html, tree.children)))
    tag = {"h3": "strong", "h4": "strong", "a": "", "span": ""}.get(tree.tag, tree.tag)
    if not tag or not (inner or tag in ("td", "th")):
        return inner
    style = _STYLES.get(tag, "")
    if "notice" in classes:
        colour = next((_EDGES[tone] for tone in _EDGES if tone in classes), "#888")
        style = f"border-left:3px solid {colour};padding-left:8px"
    if "headline" in classes:
        inner = f"<strong>{inner}</strong>"
    attributes = f' style="{style}"' if style else ""
    if "open" in tree.attributes:
        attributes += " open"
    end = "\n" if tag in _BLOCKS else ""
    return f"<{tag}{attributes}>{inner}</{tag}>{end}"


def _rows_of(page: dict[str, Any]) -> Element:
    rows = page["rows"]
    # Where there are too many, those around the selection.
    first = next((place for place, row in enumerate(rows) if row["selected"]), 0)
    kept = rows[max(first - _MOST_ROWS + 1, 0) :][:_MOST_ROWS]
    lines = (
        h(
            "tr",
            *(h("td", h("strong", text) if row["selected"] else text) for text, _ in row["cells"]),
        )
        for row in kept
    )
    head = h("tr", *(h("th", column["heading"]) for column in page["columns"]))
    left_out = page["total"] - len(kept)
    return h(
        "",
        h("p", h("strong", page["title"]), f" {page['tally']}"),
        h("table", head, *lines) if kept else h("p", page["empty"]),
        left_out > 0 and h("p", f"and {left_out:,} more"),
    )
