"""Element trees, drawn by view.js or saved as HTML. A string in a tree is always text."""

import html
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from opskit.support.frames import cell_text

_TONES = {
    "bad": "failed error notready blocked confirmed stalled unreadable blamed",
    "warn": "warning pending gone transient unconfirmed paused cancelled refused evict unknown",
    "good": "healthy succeeded available",
    "busy": "running move waiting submitted",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}
_STATUS_COLUMNS = ("health", "phase", "state", "outcome", "status", "fate", "finding")


class Element(NamedTuple):
    tag: str
    attributes: dict[str, str]
    children: list["Element | str"]


Child = Element | str | None


def h(selector: str, *children: Child, **attributes: str | bool) -> Element:
    """`h("p.muted", "text", data_key="a")`. Empty children and false attributes are left out."""
    tag, *classes = selector.split(".")
    named = {k.replace("_", "-"): "" if v is True else v for k, v in attributes.items() if v}
    if classes:
        named["class"] = " ".join(f"ok-{name}" for name in classes if name)
    return Element(tag or "div", {k: str(v) for k, v in named.items()}, [c for c in children if c])


def tone_of(column: str, text: str) -> str:
    if (column == "problem" and text) or text == "above the fleet":
        return "warn"
    if column not in _STATUS_COLUMNS:
        return ""
    return _TONE_OF.get(text.lower().partition(",")[0], "warn" if "cordoned" in text else "")


def notice(tone: str, text: str) -> Element | None:
    role = "alert" if tone == "bad" else "status"
    return h(f"p.notice.{tone}", text, role=role) if text else None


def button(
    label: str,
    action: str,
    argument: str = "",
    *,
    style: str = "",
    why_not: str = "",
    on: bool = False,
) -> Element:
    return h(
        f"button.{style}",
        label,
        data_action=action,
        data_argument=argument,
        data_key=f"{action}/{argument}",
        disabled=bool(why_not),
        title=why_not,
        aria_pressed=on and "true",
    )


def field(label: str, name: str, value: str = "", *, action: str = "", hint: str = "") -> Element:
    """With an `action`, Enter sends it. A new `value` replaces whatever was typed."""
    control = h(
        "input",
        name=name,
        value=value,
        placeholder=hint,
        autocomplete="off",
        spellcheck="false",
        data_key=f"{name}={value}",
        data_action=action,
        data_on=action and "change",
    )
    return h("label.grow", label, control, data_key=name)


def checkbox(label: str, name: str, *, checked: bool = False, action: str = "") -> Element:
    on = action and "change"
    box = h("input", type="checkbox", name=name, checked=checked, data_action=action, data_on=on)
    return h("label", box, label, data_key=name)


def choice(label: str, name: str, options: Iterable[str], chosen: str, action: str) -> Element:
    listed = (h("option", option, selected=option == chosen) for option in options)
    control = h("select", *listed, name=name, data_action=action, data_on="change", data_key=chosen)
    return h("label", label, control, data_key=name)


def listing(table: pd.DataFrame, most: int = 50) -> Element | None:
    """A short table whose last column wraps."""
    if table.empty:
        return None
    columns = list(map(str, table.columns))
    rows = [list(map(cell_text, row)) for row in table.head(most).itertuples(index=False)]
    lines = (
        h("tr", *(h(f"td.{tone_of(c, text)}", text) for c, text in zip(columns, row, strict=True)))
        for row in rows
    )
    rest = h("p.muted", f"and {len(table) - most:,} more") if len(table) > most else None
    return h("", h("table", h("tr", *(h("th", column) for column in columns)), *lines), rest)


def to_html(tree: Element | str) -> str:
    """Without controls, which would do nothing in a saved notebook."""
    if isinstance(tree, str):
        return html.escape(tree)
    if tree.tag in ("button", "label", "input", "textarea", "details"):
        return ""
    inner = (" · " if "ok-row" in tree.attributes.get("class", "") else "").join(
        filter(None, map(to_html, tree.children))
    )
    end = "\n" * (tree.tag in ("tr", "p", "div"))
    style = ' style="text-align:left"' * (tree.tag in ("td", "th"))
    return f"<{tree.tag}{style}>{inner}</{tree.tag}>{end}" if inner or tree.tag == "td" else ""
