"""The widget that draws an element tree."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import traitlets

from opskit.widgets.elements import Child, Element, to_html

STATIC = Path(__file__).with_name("static")


class Gesture(NamedTuple):
    """A click or an edit, with the value of every field at that moment."""

    action: str
    argument: str
    values: dict[str, Any]


class View(anywidget.AnyWidget):
    # As text, or anywidget would start a file watcher for each in an editable install.
    _esm = (STATIC / "view.js").read_text(encoding="utf-8")
    _css = (STATIC / "style.css").read_text(encoding="utf-8")
    tree = traitlets.List[Element]().tag(sync=True)
    beats = traitlets.Bool().tag(sync=True)
    beat = traitlets.Int().tag(sync=True)

    def __init__(self, handle: Callable[[Gesture], None], beats: bool = False) -> None:
        super().__init__(beats=beats)
        self.on_msg(lambda _, message, __: handle(Gesture(**message)))

    def show(self, *children: Child) -> None:
        self.tree = [child for child in children if isinstance(child, Element)]

    def saved(self) -> str:
        return "".join(map(to_html, self.tree))
