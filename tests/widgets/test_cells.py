"""What becomes of a view when its cell is run again, and what a saved notebook keeps of it."""

import gc
import itertools
import threading
import weakref
from types import SimpleNamespace

import ipywidgets
import pandas as pd
import pytest
from IPython.core.events import EventManager, available_events

import opskit
from opskit import widgets
from opskit.cli.jupyter import RECORDING
from opskit.errors import InvalidInput
from opskit.sandbox.process import until
from tests.support.objects import node, recording

_requests = itertools.count()


@pytest.fixture
def run(monkeypatch, request):
    """Begins a run of the cell with this name, as JupyterLab would."""
    shell = SimpleNamespace(user_ns={})
    shell.events = EventManager(shell, available_events)
    monkeypatch.setattr("opskit.widgets.panel.get_ipython", lambda: shell)

    def begin(cell, deleted=()):
        named = [f"{request.node.name} {each}" for each in (cell, *deleted)]
        metadata = {"cellId": named[0], "deletedCells": named[1:]}
        shell.parent_header = {
            "msg_type": "execute_request",
            "msg_id": str(next(_requests)),
            "metadata": metadata,
        }
        shell.events.trigger("pre_run_cell", None)

    begin.variables = shell.user_ns
    return begin


def in_use():
    threads = (each for each in threading.enumerate() if each.name == "opskit-panel")
    return {*threads, *ipywidgets.widgets.widget._instances}


@pytest.mark.parametrize("name", [name for name in widgets.__all__ if name != "Table"])
def test_a_rerun_frees_the_threads_the_widgets_and_the_recording(run, name):
    before = in_use()
    run("a")
    cluster = opskit.load(RECORDING)
    kept_by_ipython = getattr(widgets, name)(cluster)
    recording = weakref.ref(cluster)
    del cluster
    run("a")
    until(lambda: (gc.collect(), in_use() <= before and recording() is None)[1])
    assert repr(kept_by_ipython).startswith("<")


def test_running_a_cell_again_closes_its_old_views(bed, show, run):
    host, cluster = bed.node(), bed.connect(watch=25)
    run("a")
    old = show(widgets.ActionPanel(cluster, [host]))
    old.press("Cordon")
    confirm = old.path(f"Confirm: Cordon {host}")
    for _ in range(3):
        run("a")
        show(widgets.ActionPanel(cluster, [host]))
    assert "refusal" in old.send(confirm, values={"reason": "x", "typed": host})
    assert (bed.cordoned(host), len(cluster.cache._listeners)) == (False, 1)
    run("b", deleted=["a"])
    assert cluster.cache._listeners == []


@pytest.mark.parametrize("otherwise", ["title", "cluster"])
def test_buttons_follow_the_table_that_takes_their_tables_place(demo, show, run, otherwise):
    def scan(title="Ours"):
        run("scan")
        return show(widgets.Table(pd.DataFrame({"node": ["gpu-041", "gpu-042"]}), title))

    table = scan()
    run("buttons")
    buttons = show(widgets.ActionPanel(demo, table.view))
    table.pick("Ours", "gpu-041")
    assert "on gpu-041" in buttons.text
    run("scan")  # This run fails before it makes a table.
    assert "gpu-041" not in buttons.text
    scan().pick("Ours", "gpu-042")
    assert "on gpu-042" in buttons.text
    if otherwise == "title":
        scan("Something else").pick("Something else", "gpu-041")
    else:
        run.variables["cluster"] = recording(node("gpu-041"))
        scan().pick("Ours", "gpu-041")
    assert "gpu-04" not in buttons.text


def test_a_view_that_refuses_its_arguments_leaves_nothing_open(demo, show):
    table = show(widgets.Table(pd.DataFrame({"host": ["a"]})))
    before = in_use()
    with pytest.raises(InvalidInput, match="no `node` column"):
        widgets.ActionPanel(demo, table.view)
    until(lambda: in_use() <= before)


def test_the_saved_copy_follows_the_screen_and_says_when(demo, show, monkeypatch):
    copies = []

    def display(bundle, **how):
        copies.extend([(bundle["text/html"], how)] if "display_id" in how else [])

    monkeypatch.setattr("opskit.widgets.panel.display", display)
    screen = show(widgets.NodeDetail(demo, "gpu-017"))
    screen.view._ipython_display_()
    screen.view.show("gpu-039")
    screen.settle()
    (first, shown), (last, updated) = copies[0], copies[-1]
    assert ("XID 79" in first, "XID 79" in last, "XID 119" in last) == (True, False, True)
    assert (updated["update"], updated["display_id"]) == (True, shown["display_id"])
    assert f"as of {demo.now():%Y-%m-%d %H:%M:%S} UTC" in last
