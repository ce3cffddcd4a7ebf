"""Write docs/api/ from the docstrings of the public names and commands. See `make reference`."""

import importlib
import inspect
import re
import textwrap
from pathlib import Path

import typer

from opskit.cli import app
from scripts import docstrings, public_names

FOLDER = Path(__file__).parent.parent / "docs" / "api"
_NOTICE = "<!-- Written by `make reference`. Edit the docstrings, and not this file. -->"
_SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Example):\n", re.MULTILINE)
_TITLES = {"Args": "Arguments", "Raises": "Errors"}
_RECORDS = "The records that results hold. They are frozen, and need no import."


def as_markdown(docstring):
    """A docstring's prose is Markdown already, so only its sections need turning."""
    introduction, *rest = _SECTION.split(f"{docstring}\n")
    blocks = [introduction.strip()]
    for name, indented in zip(rest[::2], rest[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if name == "Example":
            body = f"```pycon\n{body}\n```"
        elif name in ("Args", "Attributes", "Raises"):
            body = re.sub(r"^(\*{0,2}\w+):", r"- `\1`:", body, flags=re.MULTILINE)
        blocks.append(f"**{_TITLES.get(name, name)}**\n\n{body}")
    return "\n\n".join(blocks)


def call(name, function):
    """Without types, which the docstring gives in words."""
    plain = [
        each.replace(annotation=each.empty, default=_shown(each.default))
        for each in public_names.parameters(function)
    ]
    return f"`{name}{inspect.Signature(plain)}`"


def _shown(default):
    """The text of any other object may change from one run or one library to the next."""
    is_plain = default is None or type(default) in (bool, int, float, str) or default == ()
    return default if is_plain or default is inspect.Parameter.empty else _Elided()


class _Elided:
    def __repr__(self):
        return "..."


def of_class(public):
    cls = public.item
    members = public_names.members(cls)
    yield call(public.name, members["__init__"]) if members.get("__init__") else ""
    yield as_markdown(inspect.getdoc(cls))
    for name, member in members.items():
        function = public_names.as_function(member)
        if function is None or name == "__init__" or _is_every_views(cls, name):
            continue
        is_called = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        label = f"{public.name}.{name}"
        yield f"### {call(label, function) if is_called else f'`{label}`'}"
        yield as_markdown(docstrings.docstring_of(cls, name, function))


def _is_every_views(cls, member):
    """What the views inherit is described once, under `Table`."""
    is_a_view = cls.__module__.startswith("opskit.widgets") and cls.__name__ != "Table"
    return is_a_view and member not in vars(cls)


def of_name(public):
    yield f"## {public.name}"
    if public.first_in:
        place = f"{public.first_in}.md#{public.name.lower()}"
        yield f"See [`{public.first_in}.{public.name}`]({place})."
    elif inspect.isclass(public.item):
        yield from of_class(public)
    elif inspect.isfunction(public.item):
        yield call(public.name, public.item)
        yield as_markdown(inspect.getdoc(public.item))
    else:
        yield public_names.constant_docstring(public)


def of_package(title, introduction, names):
    anchors = [each.name.lower() for each in names]
    # A class and the function that makes it may differ only in case. The second gets a number.
    anchors = [
        f"{each}-1" if each in anchors[:place] else each for place, each in enumerate(anchors)
    ]
    links = ", ".join(
        f"[{each.name}](#{anchor})" for each, anchor in zip(names, anchors, strict=True)
    )
    return page(title, introduction, links, *(block for each in names for block in of_name(each)))


def of_command(name, command):
    if below := getattr(command, "commands", None):
        for word, each in sorted(below.items()):
            yield from of_command(f"{name} {word}", each)
        return
    yield f"## {name}"
    yield inspect.cleandoc(command.help)
    rows = []
    for each in command.params:
        is_an_option = each.opts[0].startswith("-")
        label = ", ".join(each.opts) if is_an_option else each.metavar or each.name.upper()
        has_default = each.default not in (None, False, "") and type(each.default) in (
            int,
            float,
            str,
        )
        about = (each.help or "") + (f" By default `{each.default}`." if has_default else "")
        about += " It is required." if is_an_option and each.required else ""
        rows.append(f"| `{label}` | {about.strip().replace('|', ' or ')} |")
    yield "\n".join(["| It takes | |", "|---|---|", *rows]) if rows else ""


def page(title, *blocks):
    return "\n\n".join(filter(None, (_NOTICE, f"# {title}", *blocks))) + "\n"


def pages():
    """By file name, each page's text."""
    every = [*public_names.exported(), *public_names.errors()]
    written = {}
    for package in (*public_names.PACKAGES, "opskit.errors"):
        introduction = inspect.getdoc(importlib.import_module(package))
        names = [each for each in every if each.package == package]
        written[f"{package}.md"] = of_package(f"`{package}`", introduction, names)
    written["records.md"] = of_package("Records", _RECORDS, list(public_names.records()))
    written["commands.md"] = page("Commands", *of_command("opskit", typer.main.get_command(app)))
    return written


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
