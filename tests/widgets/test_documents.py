"""The buttons that write a handover and an RMA packet, and a view's own failure."""

import pytest

import opskit
from opskit import widgets
from opskit.errors import NotCaptured, NotFound
from tests.support.incidents import Rank, dump, xid
from tests.support.objects import node, pod, recording


@pytest.fixture
def incident(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return dump([Rank("bye")] * 2, node("n1", xid(79, -7200)))


def test_the_handover_button(show, incident, tmp_path):
    screen = show(widgets.Header(incident))
    screen.press("Handover")
    screen.says("1 faulty node can still be given work", "Saved handover-", "the latest first (2)")
    assert {path.suffix for path in tmp_path.glob("handover-*")} == {".html", ".md"}
    screen.enter("since", "1h")
    screen.says("the latest first (1)")
    screen.enter("since", "tuesday")
    screen.says("is not a time")
    screen.enter("since", "3h")
    screen.says("the latest first (2)")
    screen.press("Close")
    screen.lacks("faulty")


def test_the_rma_button_is_for_the_node_on_screen(show, incident, tmp_path):
    screen = show(widgets.NodeDetail(incident, "n1"))
    screen.press("RMA packet")
    screen.says("Saved rma-n1-", "The latest fault: XID 79")
    (page,) = tmp_path.glob("rma-n1-*.html")
    assert screen.press(page.name)["file"]["text"] == page.read_text()
    screen.enter("node", "n0")
    screen.lacks("rma-n1")


def test_a_machine_of_another_cluster_gets_no_buttons_among_the_offenders(show, incident, tmp_path):
    theirs = dump([Rank("bye")] * 2, began=-9000)
    theirs._capture.cluster_uid, incident._capture.cluster_uid = "b" * 8, "a" * 8
    opskit.snapshot(theirs, tmp_path / "theirs.json.gz")
    view = show(widgets.RepeatOffenders(incident, tmp_path / "theirs.json.gz")).view
    view.select("cluster", [theirs.name])
    assert list(view.selected["node"]) == ["", ""]


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda cluster: widgets.JobTriage(cluster, "ml/nothing"), NotFound),
        (lambda cluster: widgets.NodeDetail(cluster, "nothing"), NotFound),
        (lambda cluster: widgets.FleetHealth(cluster, "rack=nothing"), NotFound),
        (lambda _: widgets.FleetHealth(recording(pod("p"))), NotCaptured),
        (lambda _: widgets.console(recording(node("n"))), NotCaptured),
    ],
)
def test_a_view_that_has_no_subject_can_fail_its_runbook(show, incident, make, error):
    view = show(make(incident)).view
    with pytest.raises(error):
        view.raise_if_failed()


def test_a_gap_does_not_fail_it_and_nor_does_a_mistake_that_was_put_right(show, incident):
    screen = show(widgets.JobTriage(incident, "ml/nothing"))
    screen.enter("find", "train")
    screen.says("Verdict:", "Not captured")
    assert screen.view.raise_if_failed() is None
