"""The manual's examples run, and what it points at exists."""

import doctest
import inspect
import re
import shlex
import tomllib

import msgspec
import pytest

import opskit
from opskit.config import Config, load_config
from opskit.evidence import load_signatures
from opskit.provider.settings import _Settings
from opskit.remediation.engine.blocker import OVERRIDES
from opskit.support.strict import convert
from opskit.testing import Sandbox
from opskit.widgets.panel import Panel
from scripts import docstrings
from tests.cli.conftest import run  # noqa: F401
from tests.support import surface
from tests.support.bed import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def changeable(tmp_path_factory):
    """A demo that the examples may change."""
    with Sandbox(tmp_path_factory.mktemp("manual"), reboot_seconds=0.3) as sandbox:
        yield sandbox


@pytest.fixture
def names(changeable, monkeypatch):
    """What an example may take for granted."""
    monkeypatch.chdir(changeable.folder)
    for name, value in changeable.environment.items():
        monkeypatch.setenv(name, value)
    given = {"opskit": opskit, "cluster": opskit.connect()}
    yield given
    close_views(given)


def close_views(names):
    for value in names.values():
        if isinstance(value, Panel):
            value.close()


@pytest.mark.e2e
def test_docstring_examples_print_what_they_say(names):
    """They leave the demo's stories as they found them, and so come before the pages' examples."""
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for public in docstrings.described():
        if inspect.isclass(public.item) or inspect.isfunction(public.item):
            for test in doctest.DocTestFinder().find(public.item, public.full_name, globs=names):
                runner.run(test, clear_globs=False)
                close_views(test.globs)
    assert runner.failures == 0
    assert runner.tries > 0


@pytest.mark.e2e
def test_commands_print_what_they_say(names, run):  # noqa: F811
    """A line of `...` stands for any lines."""
    sessions = [block for page in PAGES for block in blocks(page, "console")]
    commands = [each for block in sessions for each in re.split(r"^\$ ", block, flags=re.M)[1:]]
    for command in commands:
        line, _, expected = command.partition("\n")
        code, out, error = run(*shlex.split(line)[1:])
        pattern = re.escape(expected).replace(re.escape("...\n"), ".*").replace(r"\.\.\.", ".*")
        assert (code, bool(re.fullmatch(pattern, out, re.DOTALL))) == (0, True), (line, out, error)
    assert commands


@pytest.mark.e2e
def test_python_examples_print_what_they_say(names, capsys):
    # Those that change the cluster come last, so that the others see the story as it starts.
    examples = [block for page in PAGES for block in blocks(page, "python")]
    for block in sorted(examples, key=lambda block: ".run()" in block or ".result()" in block):
        exec(block, names)
        expected = re.findall(r"^ *# (.*)", block, re.MULTILINE)
        assert capsys.readouterr().out.splitlines() == expected, block
    assert len(examples) > 10


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_files_and_links(page, tmp_path):
    path = tmp_path / "example"
    for block in blocks(page, "toml"):
        path.write_text(block)
        assert (
            convert(tomllib.loads(block), _Settings, page)
            if "provider.toml" in block
            else load_config(path)
        )
    for block in blocks(page, "yaml"):
        path.write_text(block)
        assert (load_signatures if "signatures:" in block else opskit.load_rules)(path)
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_safety_page_names_real_tests():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "safety.md").read_text())
    assert named
    assert [name for name in named if f"def {name}(" not in tests] == []


def test_every_setting_and_override_is_in_the_manual():
    settings = (ROOT / "docs" / "configuration.md").read_text()
    schema = msgspec.json.schema(Config)
    keys = set(surface.keys("", schema, schema["$defs"]))
    last_words = {key.rpartition(".")[2] for key in keys if not key.startswith(".jobs.")}
    assert [word for word in last_words if not re.search(rf"[`.\[]{word}[`.\]]", settings)] == []
    actions = "".join(page.read_text() for page in PAGES)
    assert [code for code in OVERRIDES if f"`{code}`" not in actions] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
