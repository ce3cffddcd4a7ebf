"""What the docstrings of public names lack. In Jupyter, `plan?` is the manual.

`python -m scripts.docstrings [PREFIX...]` lists it, and a test keeps the list empty.
"""

import ast
import builtins
import importlib
import inspect
import re
import sys
import textwrap
from pathlib import Path

import docstring_parser

import opskit
from scripts import public_names

SURFACE = Path(__file__).parent.parent / "tests" / "fixtures" / "surface.txt"
# Beside every function of `opskit` itself.
MAIN_CALLS = {
    "opskit.CelDetector",
    "opskit.cachedebug.CacheDebugger",
    "opskit.cachedebug.explain_pending",
    "opskit.cachedebug.parse_dump",
    "opskit.csp.CspClient",
    "opskit.discovery.search",
    "opskit.evidence.EvidenceSource",
    "opskit.investigation.node_timeline",
    "opskit.nodeclaims.audit",
    "opskit.nodeclaims.list_claims",
    "opskit.remediation.ActionSpec",
    "opskit.remediation.abort",
    "opskit.remediation.resume",
    "opskit.reservations.holds",
    "opskit.testing.mock_csp",
    "opskit.widgets.JobTriage",
    "opskit.widgets.Table",
}
# A function that takes one of these meets the outside world, and so can fail.
_OUTSIDE = {"cluster", "clusters", "path", "dump"}


def parse(text):
    return docstring_parser.parse(text, docstring_parser.DocstringStyle.GOOGLE)


def entries(docstring, section):
    """By name, the text of each entry under `Args` ("param") or `Attributes` ("attribute")."""
    found = (each for each in docstring.params if each.args[0] == section)
    return {each.arg_name.lstrip("*"): each.description for each in found}


def docstring_of(owner, name, function):
    """A method that has none takes that of the method which it overrides, as `help` does."""
    return inspect.getdoc(function) or inspect.getdoc(getattr(owner, name)) or ""


def raised_by(function):
    """The errors that it, or a private function of its module that it calls, raises by name."""
    names = set()
    seen = set()
    waiting = [inspect.unwrap(function)]
    while waiting:
        each = waiting.pop()
        if each in seen or not each.__code__.co_filename.endswith(".py"):
            continue
        seen.add(each)
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(each)))):
            if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
                names.add(ast.unparse(node.exc.func))
            if isinstance(node, ast.Name) and node.id.startswith("_"):
                waiting += filter(inspect.isfunction, [each.__globals__.get(node.id)])
    return names & known_errors().keys()


def known_errors():
    every = (*public_names.errors(), *public_names.exported())
    return {
        each.name: each.item
        for each in every
        if inspect.isclass(each.item) and issubclass(each.item, opskit.OpskitError)
    }


def pinned_columns(name):
    """The columns and `attrs` of the table that a function or an attribute gives."""
    owner = name.rpartition(".")[0]
    is_a_member = owner.rpartition(".")[2][:1].isupper()  # `Clusters.jobs` is not `jobs`.
    lines = re.findall(r"^table (\S+) (?:column \d+|attrs) (.+)", SURFACE.read_text(), re.MULTILINE)
    return [
        column
        for table, column in lines
        if name.endswith(f".{table}") and table[0].isupper() == is_a_member
    ]


def column_problems(name, text, is_a_table):
    columns = pinned_columns(name)
    if is_a_table and not columns:
        yield "Its table's columns are not pinned. Add it to `tables` in tests/support/surface.py."
    # A table may be described as another's, and then that one has the words.
    for other in re.findall(r"[Aa]s `(?:opskit\.)?([\w.]+)` gives", text):
        columns = [each for each in columns if each not in pinned_columns(f"opskit.{other}")]
    for column in columns:
        if not re.search(rf'[`"]{re.escape(column)}[`"]', text):
            yield f"It does not describe the column or attr `{column}`."


def argument_problems(function, documented):
    taken = [each.name for each in public_names.parameters(function)]
    yield from (f"`Args` lacks `{name}`." for name in taken if not documented.get(name))


def error_problems(function, docstring):
    ours = known_errors()
    named = {each.type_name for each in docstring.raises}
    for name in sorted(named - ours.keys() - vars(builtins).keys()):
        yield f"`Raises` names {name}, which is no known error."
    covered = tuple(ours[name] for name in named if name in ours)
    for name in sorted(raised_by(function)):
        if not issubclass(ours[name], covered):
            yield f"`Raises` lacks {name}."


def function_problems(name, function, text):
    if not text:
        yield "It has no docstring."
        return
    docstring = parse(text)
    taken = {each.name for each in public_names.parameters(function)}
    documented = entries(docstring, "param")
    yield from argument_problems(function, documented)
    yield from (
        f"`Args` names `{each}`, which it does not take." for each in documented.keys() - taken
    )
    result = str(function.__annotations__.get("return"))
    # A view's selection has whatever columns its table has.
    is_a_table = "DataFrame" in result and not name.endswith(".selected")
    # Without arguments, the first line is about the result.
    if taken and result != "None" and not docstring.returns:
        yield "It has no `Returns`."
    yield from column_problems(name, text, is_a_table=is_a_table)
    yield from error_problems(function, docstring)
    if taken & _OUTSIDE and not docstring.raises and "raises nothing" not in " ".join(text.split()):
        yield 'It has no `Raises`, and does not say that it "raises nothing".'


def class_problems(name, cls):
    text = inspect.cleandoc(vars(cls).get("__doc__") or "")
    if not text or text.startswith(f"{cls.__name__}("):  # A dataclass makes that one up.
        yield name, "It has no docstring."
        return
    docstring = parse(text)
    attributes = {}
    for base in public_names.own_bases(cls):
        attributes |= entries(parse(inspect.getdoc(base) or ""), "attribute")
    for member, value in public_names.members(cls).items():
        function = public_names.as_function(value)
        full = f"{name}.{member}"
        if member == "__init__":
            found = [*argument_problems(function, attributes | entries(docstring, "param"))]
            found += error_problems(function, docstring)
        elif function:
            found = function_problems(full, function, docstring_of(cls, member, function))
        elif attributes.get(member):
            found = column_problems(full, attributes[member], is_a_table=False)
        else:
            found = ["The class's `Attributes` lacks it."]
        yield from ((full, problem) for problem in found)


def problems_of(public):
    name = public.full_name
    item = public.item
    if inspect.isclass(item):
        yield from class_problems(name, item)
    elif inspect.isfunction(item):
        found = function_problems(name, item, inspect.getdoc(item))
        yield from ((name, problem) for problem in found)
    elif not public_names.constant_docstring(public):
        yield name, "It has no docstring under its assignment."
    is_main = name in MAIN_CALLS or (public.package == "opskit" and inspect.isfunction(item))
    if is_main and ">>> " not in (inspect.getdoc(item) or ""):
        yield name, "It has no `Example`."


def described():
    """Each public name once, where it is first exported."""
    every = (*public_names.exported(), *public_names.errors(), *public_names.records())
    return [public for public in every if not public.first_in]


def problems():
    found = [f"{name}: {problem}" for each in described() for name, problem in problems_of(each)]
    modules = map(importlib.import_module, public_names.PACKAGES)
    return found + [
        f"{each.__name__}: It has no docstring." for each in modules if not each.__doc__
    ]


if __name__ == "__main__":
    prefixes = tuple(sys.argv[1:]) or ""
    sys.exit("\n".join(line for line in problems() if line.startswith(prefixes)) or None)
