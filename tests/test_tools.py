"""CI runs no benchmark and few scripts, so a rename could break one unseen."""

import ast
import pkgutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TOOLS = sorted(path for folder in ("benchmarks", "scripts") for path in ROOT.glob(f"{folder}/*.py"))


def what_it_takes_from_the_project(source):
    """Dotted names: those that it imports, and the attributes that it reads of them."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("opskit", "tests"))
        for alias in node.names
    }
    yield from imported.values()
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in imported:
            yield f"{imported[node.value.id]}.{node.attr}"


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def missing(source):
    return [name for name in what_it_takes_from_the_project(source) if not exists(name)]


@pytest.mark.parametrize("path", TOOLS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_tool_uses_only_names_that_exist(path):
    assert missing(path.read_text()) == []


def test_a_name_that_is_gone_is_noticed():
    source = "from opskit.model import journal as stored, gone\nstored.Journal, stored.Gone"
    assert missing(source) == ["opskit.model.gone", "opskit.model.journal.Gone"]
