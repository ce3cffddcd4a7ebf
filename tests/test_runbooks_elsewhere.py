"""The runbooks run unchanged on a snapshot, and from an alert. nbval runs them on the sandbox."""

import nbformat
import papermill
import pytest

from opskit.cli.jupyter import RECORDING
from opskit.cli.scaffold import runbooks
from opskit.widgets.cells import Cell

pytestmark = pytest.mark.e2e


def problems_of(section):
    return [section.problem, *(each for part in section.parts() for each in problems_of(part))]


@pytest.mark.parametrize("path", runbooks(), ids=lambda path: path.stem)
def test_on_a_snapshot(path, monkeypatch):
    views = []
    monkeypatch.setattr("opskit.widgets.cells.enter", lambda view, _: views.append(view) or Cell())
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert cells[0].metadata.tags == ["parameters"]
    names = {}
    exec(cells[0].source, names)
    names["dump"] = RECORDING
    for cell in cells[1:]:
        exec(cell.source, names)
    problems = [each for view in views for each in problems_of(view._frame)]
    for view in views:
        view.close()
    assert set(problems) == {None}


def under_papermill(folder, **parameters):
    parameters["dump"] = str(RECORDING)
    papermill.execute_notebook(
        runbooks()[0], folder / "out.ipynb", parameters, cwd=folder, progress_bar=False
    )


def test_under_papermill_a_job_that_does_not_exist_is_a_failure(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="No job or pod is named 'nothing'"):
        under_papermill(tmp_path, job="research/nothing")


@pytest.mark.soak  # CI runs this runbook without a person through `opskit triage`.
def test_under_papermill_it_leaves_a_finished_investigation(tmp_path):
    under_papermill(tmp_path, job="research/tokenizer", report="r.md")
    for name in ("out.ipynb", "r.md"):
        assert "tokenizer-0 ran out of memory" in (tmp_path / name).read_text()
    assert (tmp_path / "out.ipynb").stat().st_size < 1_000_000
