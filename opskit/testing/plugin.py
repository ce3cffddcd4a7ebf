"""pytest fixtures, and a cluster for nbval to run notebooks on."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from opskit.cluster.base import Cluster
from opskit.sandbox.sandbox import Sandbox

_NOTEBOOKS = pytest.StashKey[Sandbox]()


def pytest_configure(config: pytest.Config) -> None:
    if getattr(config.option, "nbval_sanitize_with", "") is None:
        config.option.nbval_sanitize_with = str(Path(__file__).with_name("nbval.cfg"))


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Sandbox]:
    """A real control plane with the demo fleet, shared by the whole run."""
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as started:
        yield started


@pytest.fixture
def cluster(sandbox: Sandbox) -> Iterator[Cluster]:
    """A writable connection to the sandbox."""
    with sandbox.connect() as connected:
        yield connected


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Notebooks get a sandbox of their own, or the snapshot in OPSKIT_FROM: never your cluster."""
    if hasattr(item, "output_timeout"):  # nbval's own 5 s is too short on a busy machine.
        item.output_timeout = 60
    if item.path.suffix != ".ipynb" or _NOTEBOOKS in item.config.stash:
        return
    patch = pytest.MonkeyPatch()
    item.config.add_cleanup(patch.undo)
    if snapshot := os.environ.get("OPSKIT_FROM"):
        patch.setenv("OPSKIT_FROM", str(Path(snapshot).resolve()))
        patch.setenv("KUBECONFIG", os.devnull)
        return
    folder = tempfile.TemporaryDirectory(prefix="opskit-")
    item.config.add_cleanup(folder.cleanup)
    started = item.config.stash[_NOTEBOOKS] = Sandbox(folder.name).start()
    item.config.add_cleanup(started.stop)
    for name, value in started.environment.items():
        patch.setenv(name, value)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    """The notebooks' servers stop after the last cell, or they would slow the tests that follow."""
    if item.path.suffix != ".ipynb" or _NOTEBOOKS not in item.config.stash:
        return
    cells = (each for each in reversed(item.session.items) if each.path.suffix == ".ipynb")
    if item is next(cells):
        item.config.stash[_NOTEBOOKS].stop()
        del item.config.stash[_NOTEBOOKS]
