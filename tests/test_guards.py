"""`make guards` is too slow for CI, so this keeps its list in step with the code."""

import subprocess
import sys

from scripts.guards import ROOT, guards


def test_every_listed_guard_exists():
    for guard in guards():
        source = guard.source_without_it()
        if guard.file.endswith(".py"):
            compile(source, guard.file, "exec")


def test_every_listed_test_exists_with_its_parameters():
    listed = sorted({guard.test_id() for guard in guards()})
    collect = [sys.executable, "-m", "pytest", "--collect-only", "-qq", "-m", "", *listed]
    found = subprocess.run(collect, cwd=ROOT, capture_output=True, text=True, check=False)
    assert found.returncode == 0, found.stderr


def test_every_promise_has_a_guard():
    assert {guard.promise for guard in guards()} == set(range(1, 14))
