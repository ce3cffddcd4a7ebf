"""The kernel's side of each view. A gesture here is what the browser would send."""

import contextlib
import threading
from types import SimpleNamespace

import pytest

import opskit
from opskit import widgets
from opskit.errors import Forbidden
from opskit.sandbox.process import until
from opskit.sandbox.stories.claims import claim
from opskit.widgets.acting import ClaimActions
from opskit.widgets.view import Gesture
from tests.remediation.test_endings import store
from tests.support.faults import intercept
from tests.support.objects import node, pod, recording

VIEWS = [name for name in widgets.__all__ if name != "Table"]


@pytest.fixture
def opened():
    with contextlib.ExitStack() as stack:
        yield lambda panel: stack.enter_context(contextlib.closing(panel))


def do(panel, action, argument="", **values):
    panel._handle(Gesture(action, argument, values))


def says(panel, text):
    return until(lambda: text in panel.saved(), f"{text!r} to be shown")


def settled():
    until(lambda: not any(thread.name == "opskit-click" for thread in threading.enumerate()))


def planned(panel, kind):
    do(panel, "plan", kind)
    return until(lambda: panel._draft.plan).id


def test_two_clicks_send_one_signal(bed, opened):
    host = bed.node()
    panel = opened(widgets.ActionPanel(bed.connect(), [host]))
    id_ = planned(panel, "reboot")
    for _ in range(2):
        do(panel, "confirm", id_, reason="x", typed=host)
    says(panel, "Verified.")
    assert (bed.signals(host), panel._error) == (1, "")


def test_confirming_takes_a_reason_the_name_and_each_override(bed, opened):
    host = bed.node({"dgxc.nvidia.com/nvsentinel-state": "draining"})
    panel = opened(widgets.ActionPanel(bed.connect(), host))
    id_ = planned(panel, "cordon")
    for values, refusal in (
        ({"typed": host}, "Give a reason"),
        ({"reason": "x", "typed": "other"}, f"Type {host} to confirm"),
        ({"reason": "x", "typed": host, "override:other-actor": False}, "Will not cordon"),
    ):
        do(panel, "confirm", id_, **values)
        says(panel, refusal)
    assert not bed.cordoned(host)
    do(panel, "confirm", id_, reason="x", typed=host, **{"override:other-actor": True})
    says(panel, "Cordoned.")


def test_a_late_click_does_not_land_on_another_node(bed, opened):
    first, second = bed.node(), bed.node()
    panel = opened(widgets.ActionPanel(bed.connect(), [first]))
    old = planned(panel, "cordon")
    panel.target([second])
    planned(panel, "cordon")
    for typed in (first, second):
        do(panel, "confirm", old, reason="x", typed=typed)
    settled()
    assert (bed.cordoned(first), bed.cordoned(second)) == (False, False)


def test_running_a_cell_again_closes_its_old_views(bed, opened, monkeypatch):
    host, cluster = bed.node(), bed.connect(watch=25)

    def run_cell(number):
        request = {
            "msg_type": "execute_request",
            "msg_id": str(number),
            "metadata": {"cellId": "c"},
        }
        monkeypatch.setattr(
            "opskit.widgets.panel.get_ipython", lambda: SimpleNamespace(parent_header=request)
        )
        return opened(widgets.ActionPanel(cluster, [host]))

    old = run_cell(0)
    id_ = planned(old, "cordon")
    for number in range(1, 5):
        run_cell(number)
    do(old, "confirm", id_, reason="x", typed=host)
    settled()
    assert (bed.cordoned(host), len(cluster.cache._listeners)) == (False, 1)


def test_a_refusal_in_mid_action_is_shown_and_journalled(bed, opened):
    host, cluster = bed.node(), bed.connect()

    def forbid(method, path, send):
        if method == "PATCH" and "/nodes/" in path:
            raise Forbidden("A webhook said no.", 403)
        return send()

    panel = opened(widgets.ActionPanel(cluster, [host]))
    id_ = planned(panel, "cordon")
    intercept(cluster, forbid)
    do(panel, "confirm", id_, reason="x", typed=host)
    says(panel, "A webhook said no.")
    until(lambda: list(opskit.actions(cluster)["state"]) == ["failed"])


def test_a_finding_preselects_the_gpus(cluster, opened):
    panel = opened(widgets.ActionPanel(cluster, ["gpu-039"]))
    assert "Suggested: reset gpus" in panel.saved()
    planned(panel, "gpu-reset")
    assert (
        panel._draft.options["gpus"]
        == opskit.scan(cluster).query("node == 'gpu-039'")["gpu_uuid"].item()
    )


def test_the_log_aborts_only_after_asking(bed, opened):
    running = opskit.plan(
        bed.connect(lease=2), "reboot", bed.node(), reason="x", route="manual"
    ).start()
    log, id_ = opened(widgets.ActionLog(bed.connect())), running.record.id
    until(lambda: (log.select("id", id_), len(log.selected))[1])
    do(log, "confirm", f"abort {id_}")
    settled()
    assert not running.done
    do(log, "ask", f"abort {id_}")
    says(log, "cannot be taken back")
    do(log, "confirm", f"abort {id_}")
    assert running.wait().state == "cancelled"
    settled()


def test_the_log_closes_a_damaged_journal(bed, opened):
    store(bed, "opskit-x", "{cut")
    log = opened(widgets.ActionLog(bed.connect(lease=0.2)))
    until(lambda: (log.select("id", "opskit-x"), len(log.selected))[1])
    says(log, "it can only be aborted")
    for action in ("ask", "confirm"):
        do(log, action, "abort opskit-x")
        settled()
    says(log, "as it could not be read")


def test_a_rollout_shows_each_node_on_its_card_and_in_the_log(bed, opened):
    hosts = sorted(bed.node() for _ in range(2))
    release = bed.slow_pod(hosts[0])
    panel = opened(widgets.ActionPanel(bed.connect(), hosts))
    log = opened(widgets.ActionLog(bed.connect()))
    id_ = planned(panel, "drain")
    do(panel, "confirm", id_, reason="x", typed="2 nodes")
    until(lambda: (log.select("id", id_), len(log.selected))[1])
    for view in (panel, log):
        says(view, "with finalizers")
        says(view, "1 running, 1 waiting")
    release()
    says(panel, "2 of 2 nodes done")


def test_a_claim_with_no_node_has_one_button(bed, opened):
    name = bed.admin.create(claim("never-joined", []))["metadata"]["name"]
    claims = opened(widgets.NodeClaims(bed.connect()))
    panel = opened(ClaimActions(bed.connect(), claims))
    until(lambda: (claims.select("claim", name), len(claims.selected))[1])
    until(lambda: panel._draft.nodes == [name])
    assert [spec.label for spec in panel._offered()] == ["End claim"]
    do(panel, "confirm", planned(panel, "end-claim"), reason="x", typed=name)
    says(panel, "The claim is gone.")


@pytest.mark.parametrize("name", VIEWS)
def test_every_view_opens_when_forbidden_empty_or_not_captured(bed, opened, name):
    sources = (
        bed.connect(bed.user()),
        bed.connect(),
        recording(node("n")),
        recording(pod("p", "n")),
    )
    shown = [opened(getattr(widgets, name)(source)).saved() for source in sources]
    assert all(shown)
    assert not any("Unexpected" in text for text in shown)
    assert "forbidden" in shown[0] or name in ("Header", "ActionPanel")


def test_a_view_says_when_it_is_stale_and_why_a_button_is_off(bed, opened):
    cluster = bed.connect()
    header = opened(widgets.Header(cluster))
    cluster.close()
    says(header, "Stale. As of")
    assert "This is a recording" in opened(widgets.ActionPanel(recording(node("n")), ["n"])).saved()
