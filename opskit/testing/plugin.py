"""pytest fixtures, and a cluster for nbval to run notebooks on.

The whole run has the team's own settings, and can find none of its real clusters.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from opskit.cluster.base import Cluster
from opskit.errors import InvalidInput
from opskit.sandbox import team
from opskit.sandbox.sandbox import Sandbox

_OPTION = "opskit_settings"
_USUAL_SETTINGS = "opskit.toml"
_ISOLATION = pytest.StashKey[contextlib.ExitStack]()
_NOTEBOOKS = pytest.StashKey[contextlib.ExitStack]()
"""Closing it stops the notebooks' sandbox."""


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "the team's settings, relative to pytest's root folder. Empty for none"
    parser.addini(_OPTION, about, default=_USUAL_SETTINGS)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before a team's conftest.py, which may connect as it is imported."""
    _isolate(early_config)


def pytest_configure(config: pytest.Config) -> None:
    if getattr(config.option, "nbval_sanitize_with", "") is None:
        config.option.nbval_sanitize_with = str(Path(__file__).with_name("nbval.cfg"))
    _isolate(config)  # A plugin that a conftest.py names comes too late for the hook above.


def _isolate(config: pytest.Config) -> None:
    if _ISOLATION in config.stash:
        return
    stack = config.stash[_ISOLATION] = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    try:
        _hide_real_clusters(_team_settings(config), stack)
    except InvalidInput as error:
        raise pytest.UsageError(str(error)) from None


def _team_settings(config: pytest.Config) -> Path | None:
    """Only the project's own file: never one that OPSKIT_CONFIG or the user's folder has."""
    name = config.getini(_OPTION)
    path = config.rootpath / name
    if not name or (name == _USUAL_SETTINGS and not path.exists()):
        return None
    return Path(path)


def _hide_real_clusters(settings: Path | None, stack: contextlib.ExitStack) -> None:
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="opskit-"))
    copy = Path(folder, _USUAL_SETTINGS)
    copy.write_text(team.to_toml(team.without_clusters(settings)) if settings else "", "utf-8")
    patch = stack.enter_context(pytest.MonkeyPatch.context())
    patch.setenv("OPSKIT_CONFIG", str(copy))
    patch.setenv("KUBECONFIG", os.devnull)
    patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)  # Tests may run in a pod.
    if snapshot := os.environ.get("OPSKIT_FROM"):  # A kernel starts in its notebook's folder.
        patch.setenv("OPSKIT_FROM", str(Path(snapshot).expanduser().resolve()))
    if settings:
        stack.enter_context(team.importable(settings))
        patch.setenv("PYTHONPATH", team.python_path(settings))


@pytest.fixture(scope="session")
def sandbox(
    tmp_path_factory: pytest.TempPathFactory, pytestconfig: pytest.Config
) -> Iterator[Sandbox]:
    """A real control plane with the demo fleet and your settings, shared by the whole run."""
    folder = tmp_path_factory.mktemp("sandbox")
    with Sandbox(folder, settings=_team_settings(pytestconfig)) as started:
        yield started


@pytest.fixture
def cluster(sandbox: Sandbox) -> Iterator[Cluster]:
    """A writable connection to the sandbox."""
    with sandbox.connect() as connected:
        yield connected


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Notebooks get a sandbox of their own, unless OPSKIT_FROM names a snapshot."""
    if hasattr(item, "output_timeout"):  # nbval's own 5 s is too short on a busy machine.
        item.output_timeout = 60
    config = item.config
    if item.path.suffix != ".ipynb" or _NOTEBOOKS in config.stash or os.environ.get("OPSKIT_FROM"):
        return
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="opskit-"))
        started = stack.enter_context(Sandbox(folder, settings=_team_settings(config)))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in started.environment.items():
            patch.setenv(name, value)
        config.stash[_NOTEBOOKS] = stack.pop_all()
    config.add_cleanup(config.stash[_NOTEBOOKS].close)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    """The notebooks' servers stop after the last cell, or they would slow the tests that follow."""
    if item.path.suffix != ".ipynb" or _NOTEBOOKS not in item.config.stash:
        return
    cells = (each for each in reversed(item.session.items) if each.path.suffix == ".ipynb")
    if item is next(cells):
        item.config.stash[_NOTEBOOKS].close()
        del item.config.stash[_NOTEBOOKS]
