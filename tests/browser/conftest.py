import contextlib

import pytest

from opskit.cli.scaffold import copy_missing, runbooks
from opskit.testing import Sandbox
from tests.support.browser import Lab, NoBrowser, chromium


@pytest.fixture(scope="package")
def browser():
    try:
        with chromium() as launched:
            yield launched
    except NoBrowser as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    """The tests that share it act on different nodes."""
    with Sandbox(tmp_path_factory.mktemp("demo"), reboot_seconds=0.6) as sandbox:
        yield sandbox


@pytest.fixture(scope="package")
def lab(browser, demo, tmp_path_factory):
    with Lab(browser, tmp_path_factory.mktemp("runbooks"), demo.environment) as started:
        yield started


@pytest.fixture
def run_all(lab, demo):
    """Opens a runbook as it ships, and runs it. The test fails if the page logs an error."""
    lab.problems.clear()
    with contextlib.ExitStack() as stack:

        def open_(name, run=True):
            (lab.folder / f"{name}.ipynb").unlink()  # An earlier test may have saved it.
            copy_missing(runbooks(), lab.folder)
            before = demo.writes()
            page = stack.enter_context(lab.open(f"{name}.ipynb", run=run))
            assert demo.writes() == before, "Run All changed the cluster"
            return page

        yield open_
        problems = list(lab.problems)
    assert problems == []
