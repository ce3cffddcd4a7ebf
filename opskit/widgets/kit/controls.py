"""Buttons and fields. Each holds the function that it calls."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from opskit.widgets.kit.elements import Child, Element, Gesture, h

Values = Mapping[str, str]
"""By name, what is in each field of a form. A ticked box is "on", and an unticked one empty."""


class Chunk(NamedTuple):
    """A part of a file that is being uploaded."""

    name: str
    size: int
    offset: int
    content: bytes
    last: bool
    """Whether it ends the files that were chosen together."""


def button(
    label: str,
    on_press: Callable[[], object],
    *,
    key: str = "",
    style: str = "",
    why_not: str = "",
    pressed: bool = False,
    offline: bool = False,
) -> Element:
    drawn = h(
        f"button.{style}",
        label,
        key=key or label,
        data_on="click",
        disabled=bool(why_not),
        title=why_not,
        aria_pressed=pressed and "true",
    )
    return replace(drawn, handle=lambda _: on_press(), offline=offline)


def form(*children: Child, key: str) -> Element:
    return h(".form", *children, key=key)


def submit(
    label: str,
    on_press: Callable[[Values], object],
    *,
    key: str,
    style: str = "",
    why_not: str = "",
) -> Element:
    """A button that reports the fields of its `form` as they stood when it was pressed."""
    drawn = button(label, lambda: None, key=key, style=style, why_not=why_not)
    return replace(drawn, handle=lambda gesture: on_press(gesture.data.get("values", {})))


def _input(
    tag: str,
    name: str,
    value: str,
    on: Callable[[str], object] | None,
    when: str,
    *children: Child,
    key: str = "",
    **attributes: str,
) -> Element:
    """The browser takes `value` only when it changes, and never over what is being typed."""

    def handle(gesture: Gesture) -> object:
        return on(str(gesture.data["value"])) if on else None

    drawn = h(
        tag,
        *children,
        key=key or name,
        name=name,
        data_value=value,
        data_on=when if on else "",
        **attributes,
    )
    return replace(drawn, handle=handle if on else None, offline=True)


def field(
    label: Child,
    name: str,
    value: str = "",
    *,
    on_enter: Callable[[str], object] | None = None,
    hint: str = "",
    key: str = "",
    also_on_leaving: bool = False,
) -> Element:
    when = "leave" if also_on_leaving else "enter"
    quiet = {"autocomplete": "off", "spellcheck": "false", "placeholder": hint}
    control = _input("input", name, value, on_enter, when, key=key, **quiet)
    return h("label.grow", label, control)


def editor(
    label: str, value: str, on_edit: Callable[[str], object] | None, *, rows: int
) -> Element:
    """Text of several lines, which is reported as it is typed."""
    return _input(
        "textarea",
        label,
        value,
        on_edit,
        "input",
        aria_label=label,
        rows=str(rows),
        spellcheck="false",
    )


def checkbox(
    label: str,
    name: str,
    *,
    checked: bool = False,
    on_change: Callable[[str], object] | None = None,
    key: str = "",
) -> Element:
    value = "on" if checked else ""
    return h(
        "label", _input("input", name, value, on_change, "change", key=key, type="checkbox"), label
    )


def choice(
    label: str, name: str, options: Iterable[str], chosen: str, on_change: Callable[[str], object]
) -> Element:
    listed = (h("option", option) for option in options)
    return h("label", label, _input("select", name, chosen, on_change, "change", *listed))


def upload(label: str, on_chunk: Callable[[Chunk], object], most_bytes: int) -> Element:
    """Files from the user's own computer. Of one past `most_bytes`, only the size is sent."""

    def handle(gesture: Gesture) -> object:
        data = gesture.data
        where = data["name"], data["size"], data["offset"]
        return on_chunk(Chunk(*where, gesture.content, data["last"]))

    drawn = h(
        "input", key=label, type="file", multiple=True, data_on="upload", data_most=str(most_bytes)
    )
    return h("label.upload", label, replace(drawn, handle=handle, offline=True))
