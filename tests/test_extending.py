"""A newcomer can follow the manual's pages on extending and testing, as they are written."""

import operator
import re
import subprocess
import sys

import opskit
import opskit.testing
from opskit.cli.scaffold import STARTER, write_team_folder
from tests.support.bed import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text()


def files_in(name):
    return re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def test_each_extension_passes_its_test(tmp_path):
    write_team_folder(tmp_path)
    files = dict(files_in("extending.md"))
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    tests = [name for name in files if name.startswith("test_")]
    command = [sys.executable, "-m", "pytest", "-q", "test_evidence.py", *tests]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "\n7 passed in" in said, said


def test_the_page_on_testing_quotes_the_starter():
    ((name, text),) = files_in("testing.md")
    assert text in (STARTER / name).read_text()


def test_each_name_that_is_given_for_an_upstream_one_exists():
    package = ""
    found = []
    for theirs, ours in re.findall(r"(?m)^\| (.*?) \| (.*) \|$", page("upstream.md")):
        if theirs == "Upstream":
            package = ours.strip("`").removeprefix("opskit")
        else:
            names = (f"{package}.{name}".lstrip(".") for name in re.findall("`(.*?)`", ours))
            found += (operator.attrgetter(name)(opskit) for name in names)
    assert len(found) > 90
