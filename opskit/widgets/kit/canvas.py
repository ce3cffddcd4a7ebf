"""The widgets that carry a tree to the browser, and its gestures back."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from opskit.widgets.kit.elements import Element

_STATIC = Path(__file__).with_name("static")
# anywidget loads one module and there is no build step, so these share a scope.
_SCRIPTS = ("dom.js", "grid.js", "notebook.js", "canvas.js")

Receive = Callable[[dict[str, Any], list[memoryview]], None]


class _Model(ipywidgets.Widget):
    """State with no view of its own.

    anywidget drops every message to a model whose script takes over 2 s to load, for good.
    A plain model has no such limit, so a page that is late still draws and follows.
    """

    content = traitlets.Any().tag(sync=True)


class _Script(anywidget.AnyWidget):
    # As text, or anywidget would start a file watcher for each in an editable install.
    _esm = "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    _css = (_STATIC / "style.css").read_text(encoding="utf-8")
    root = traitlets.Unicode().tag(sync=True)
    leads = traitlets.Bool().tag(sync=True)


class Canvas:
    def __init__(self, receive: Receive, leads: bool) -> None:
        self._root = _Model(content={"trees": []})
        self._root.on_msg(lambda _, message, buffers: receive(message, buffers))
        self._islands: dict[tuple[str, ...], _Model] = {}
        self.widget = _Script(root=self._root.model_id, leads=leads)

    def show(self, tree: Element) -> None:
        before = self._islands
        self._islands = {}
        self._root.content = {"trees": [self._encode(tree, (), before)]}
        for path in before.keys() - self._islands.keys():
            before[path].close()

    def send(self, message: dict[str, Any]) -> None:
        self._root.send(message)

    def close(self) -> None:
        for model in (self._root, *self._islands.values()):
            model.close()
        self._islands = {}
        close_whole(self.widget)

    def _encode(
        self, tree: Element | str, path: tuple[str, ...], before: dict[tuple[str, ...], _Model]
    ) -> Any:
        if isinstance(tree, str):
            return tree
        path = (*path, tree.key) if tree.key else path
        children = [self._encode(child, path, before) for child in tree.children]
        if not tree.island:
            return [tree.tag, tree.attributes, children]
        content = {"grid": tree.page} if tree.page else {"trees": children}
        model = self._islands[path] = before.get(path) or _Model(content=content)
        model.content = content
        return [tree.tag, tree.attributes | {"data-island": model.model_id}, []]


def close_whole(widget: ipywidgets.DOMWidget) -> None:
    """ipywidgets keeps a widget's layout alive after the widget is closed."""
    widget.layout.close()
    widget.close()
