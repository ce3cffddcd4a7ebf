"""What ruff cannot check: whole docstrings, a current reference, and one idea a line."""

import inspect

import pytest

import opskit
from opskit.errors import InvalidInput
from scripts import docstrings, packed_lines, reference


def test_every_public_name_has_a_whole_docstring():
    assert docstrings.problems() == []


def test_the_reference_is_what_the_docstrings_say():
    written = {path.name: path.read_text() for path in reference.FOLDER.iterdir()}
    assert written == reference.pages(), "Run `make reference`"


def test_no_line_is_packed():
    assert packed_lines.problems() == []


def _checked(node):
    raise InvalidInput(node)


def careless(cluster, node) -> "DataFrame":  # noqa: F821
    """Does things.

    Args:
        name: A name.
    """
    return _checked(node)


def test_a_careless_docstring_is_caught():
    found = " ".join(
        docstrings.function_problems("opskit.compare", careless, inspect.getdoc(careless))
    )
    for lack in ("lacks `node`", "names `name`", "no `Returns`", "`before`", "lacks InvalidInput"):
        assert lack in found
    whole = docstrings.function_problems(
        "opskit.compare", opskit.compare, inspect.getdoc(opskit.compare)
    )
    assert list(whole) == []


@pytest.mark.parametrize(
    "line",
    [
        "a, b = 1, 2",
        "[b for a in c if (b := a)]",
        "for a in b if c else (): pass",
        "[a] * (b == c)",
    ],
)
def test_a_packed_line_is_caught(line):
    assert [number for number, _ in packed_lines.packed_lines(f"a, b = c\n{line}")] == [2]
