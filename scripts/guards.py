"""Remove each guard of `guards.yaml` in turn, in a copy of the project, and see its test fail.

Arguments narrow the list: a promise's number, or words from a guard's name.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import yaml

ROOT = Path(__file__).parent.parent
_TESTS_FAILED = 1
_NOT_SOURCE = shutil.ignore_patterns(".*", "build")  # `make test-oldest` leaves an environment.
_PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider", "-m", ""]


class Guard(NamedTuple):
    promise: int
    name: str
    file: str
    code: str
    instead: str
    test: str

    def source_without_it(self):
        source = (ROOT / "opskit" / self.file).read_text()
        if source.count(self.code) != 1:
            raise LookupError(f"{self.name}: {self.file} must have {self.code!r} exactly once.")
        return source.replace(self.code, self.instead)

    def test_id(self):
        definition = f"def {self.test.partition('[')[0]}("
        files = [path for path in ROOT.glob("tests/**/*.py") if definition in path.read_text()]
        if len(files) != 1:
            raise LookupError(f"{self.name}: there must be exactly one {self.test}.")
        return f"{files[0].relative_to(ROOT)}::{self.test}"


def guards():
    listed = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    return [
        Guard(promise, name, **fields)
        for promise, its_guards in listed.items()
        for name, fields in its_guards.items()
    ]


def run_tests(tests, without=None):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT, folder, ignore=_NOT_SOURCE, dirs_exist_ok=True)
        if without:
            Path(folder, "opskit", without.file).write_text(without.source_without_it())
        options = ["--exitfirst", "--timeout=120"] if without else ["--numprocesses=2"]
        command = [*_PYTEST, *options, *tests]
        env = os.environ | {"GIT_DIR": str(ROOT / ".git")}  # The first release comes from there.
        env["PYTHONPATH"] = folder  # Or a test's own subprocess would import the whole original.
        return subprocess.run(
            command, cwd=folder, env=env, capture_output=True, text=True, check=False
        )


def survives(guard):
    result = run_tests([guard.test_id()], without=guard)
    # An error in a fixture would show nothing about the guard.
    failed = result.returncode == _TESTS_FAILED and "\nFAILED " in result.stdout
    why = re.search(r"^(?:E +|/\S+:\d+: )(.*)", result.stdout, re.MULTILINE)
    detail = why[1][:110] if why else result.stdout.strip().rpartition("\n")[2]
    verdict = "caught  " if failed else "SURVIVED"
    print(f"{verdict} {guard.promise:>2} {guard.name}\n{'':12}{guard.test}: {detail}", flush=True)
    return not failed


def is_among(guard, wanted):
    return any(str(guard.promise) == each or each in guard.name for each in wanted)


def main(wanted):
    chosen = [guard for guard in guards() if not wanted or is_among(guard, wanted)]
    if not chosen:
        sys.exit(f"No guard matches {' or '.join(wanted)}. See scripts/guards.yaml.")
    intact = run_tests(sorted({guard.test_id() for guard in chosen}))
    if intact.returncode:
        sys.exit(
            f"These tests must pass with every guard in place.\n{intact.stdout}{intact.stderr}"
        )
    with ThreadPoolExecutor(2) as pool:
        survivors = sum(pool.map(survives, chosen))
    print(f"{len(chosen)} guards were removed, and {survivors} survived.")
    sys.exit(bool(survivors))


if __name__ == "__main__":
    main(sys.argv[1:])
