"""A view with no browser. It reads the tree that was sent, and sends what a browser would."""

import contextlib
import threading

import pytest

from opskit.sandbox.process import until
from opskit.widgets.kit.elements import Element
from opskit.widgets.kit.section import SCREEN


def walk(element, path=()):
    """Each element on screen, with its keys."""
    if "hidden" not in element.attributes:
        path = (*path, element.key) if element.key else path
        yield element, path
        for child in element.children:
            if isinstance(child, Element):
                yield from walk(child, path)


def text_of(tree):
    if isinstance(tree, str):
        return tree
    if "hidden" in tree.attributes:
        return ""
    if tree.page:
        rows = (" ".join(text for text, _ in row["cells"]) for row in tree.page["rows"])
        return "\n".join((tree.page["tally"], *rows, tree.page["empty"]))
    inline = tree.tag in ("a", "span", "strong", "code")
    return "".join(map(text_of, tree.children)) + ("" if inline else " ")


class Screen:
    def __init__(self, view):
        self.view = view
        self.replies = []
        view._canvas.send = lambda message: "id" in message and self.replies.append(message)

    @property
    def text(self):
        return " ".join(text_of(self.view._tree).split())

    def says(self, *texts):
        try:
            until(lambda: all(text in self.text for text in texts), "the text")
        except Exception:
            pytest.fail(f"{texts} is not in: {self.text}")

    def lacks(self, text):
        until(lambda: text not in self.text, f"{text!r} to go")

    def settle(self):
        """Until every button's work is done and drawn."""
        until(lambda: not any(each.name == "opskit-click" for each in threading.enumerate()))
        self.view.saved()
        return self

    def find(self, fits):
        return [(element, path) for element, path in walk(self.view._tree) if fits(element)]

    def controls(self, label):
        def fits(element):
            named = element.attributes.get("aria-label", "").partition(": ")[0]
            names = (text_of(element).strip(), named, element.attributes.get("name"))
            return element.tag in ("a", "button", "input", "select", "textarea") and label in names

        return self.find(fits)

    def is_enabled(self, label):
        return any("disabled" not in each.attributes for each, _ in self.controls(label))

    def path(self, label):
        def enabled():
            return [
                path for each, path in self.controls(label) if "disabled" not in each.attributes
            ]

        try:
            return until(enabled, label)[0]
        except Exception:
            pytest.fail(f"{label!r} cannot be pressed: {self.text}")

    def send(self, path, content=b"", **data):
        """Returns the kernel's reply."""
        self.view._receive({"id": "1", "path": list(path), "data": data}, [content])
        return self.replies[-1]

    def press(self, label, **values):
        self.path(label)
        with SCREEN:  # Or the screen could change in between, as it can for a user.
            reply = self.send(self.path(label), values=values)
        assert "refusal" not in reply
        return reply

    def enter(self, name, value):
        assert "refusal" not in self.send(self.path(name), value=value)

    def confirm(self, what, typed, reason="a test", **values):
        self.press(f"Confirm: {what}", typed=typed, reason=reason, **values)

    def act(self, label, node):
        self.press(label)
        self.confirm(f"{label} {node}", node)

    def grid(self, title):
        return until(lambda: self.find(lambda each: each.page and each.key == title), title)[0]

    def rows(self, title):
        return [[text for text, _ in row["cells"]] for row in self.grid(title)[0].page["rows"]]

    def in_grid(self, title, type, **message):
        return self.send(self.grid(title)[1], type=type, **message)

    def pick(self, title, text):
        def keys():
            rows = self.grid(title)[0].page["rows"]
            return [row["key"] for row in rows if any(cell == text for cell, _ in row["cells"])]

        self.in_grid(title, "pick", key=until(keys, f"a row with {text}")[0], mode="only")


@contextlib.contextmanager
def screens():
    with contextlib.ExitStack() as stack:
        yield lambda view: Screen(stack.enter_context(contextlib.closing(view)))
