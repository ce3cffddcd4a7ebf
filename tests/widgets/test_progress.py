"""Progress comes from the journal, so whoever looks sees the same."""

import threading

import opskit
from opskit import widgets
from opskit.errors import Forbidden, Unreachable
from opskit.sandbox.process import until
from opskit.widgets.actions.board import board
from opskit.widgets.kit.elements import h
from opskit.widgets.kit.links import Place, Target
from tests.remediation.test_endings import store
from tests.support.faults import intercept, kill
from tests.support.screen import text_of, walk


def test_a_refusal_in_mid_action_is_shown_and_journalled(bed, show):
    host, cluster = bed.node(), bed.connect()

    def forbid(method, path, send):
        if method == "PATCH" and "/nodes/" in path:
            raise Forbidden("A webhook said no.", 403)
        return send()

    screen = show(widgets.ActionPanel(cluster, [host]))
    screen.press("Cordon")
    screen.path(f"Confirm: Cordon {host}")
    intercept(cluster, forbid)
    screen.confirm(f"Cordon {host}", host)
    screen.says("A webhook said no.")
    until(lambda: list(opskit.actions(cluster)["state"]) == ["failed"])


def test_in_an_outage_this_kernels_action_is_not_called_dead_and_can_be_cancelled(bed, show):
    host, cluster, out = bed.node(), bed.connect(lease=2), threading.Event()
    release = bed.slow_pod(host)

    def outage(method, path, send):
        if out.is_set():
            raise Unreachable("No answer.")
        return send()

    intercept(cluster, outage)
    screen = show(widgets.ActionPanel(cluster, [host]))
    screen.act("Reboot", host)
    screen.says("with finalizers")
    out.set()
    screen.says("is still running it")
    assert "stalled" not in screen.text
    screen.press("Cancel")
    release()
    out.clear()
    screen.says("Cancelled by")
    assert bed.signals(host) == 0


def test_a_link_to_an_action_that_is_gone_shows_no_other(bed, show):
    id = opskit.plan(bed.connect(), "cordon", bed.node(), reason="x").submit().id
    screen = show(widgets.ActionLog(bed.connect()))
    screen.pick("Journal", "cordon")
    screen.says(id)
    screen.view._frame.open(Target(Place.ACTION, "opskit-pruned"))
    screen.says("There is no journal opskit-pruned")
    assert not screen.controls("Abort…")


def test_a_board_of_5000_nodes_is_small_and_leads_with_trouble():
    nodes = [{"node": f"n{n}", "state": "waiting", "why": "", "action": ""} for n in range(5000)]
    nodes[-1] |= {"state": "failed", "why": "It broke."}
    drawn = h("", *board(nodes))
    assert text_of(drawn).index("n4999") < text_of(drawn).index("n0")
    assert ("n4998" in text_of(drawn), len(list(walk(drawn))) < 1000) == (True, True)


def test_a_cordon_ticks_no_step_that_lifts_it(bed, show):
    host = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [host]))
    screen.act("Cordon", host)
    screen.says("Cordoned.", "Release the lock")
    assert "Lift our cordon" not in screen.text


def test_an_old_result_gives_way_to_a_new_plan(bed, show):
    host = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [host]))
    screen.act("Cordon", host)
    screen.says("Cordoned.")
    screen.press("Uncordon")
    screen.lacks("Cordoned.")


def test_the_result_stays_when_its_node_has_gone(bed, show):
    host = bed.node()
    for_one, for_all = widgets.NodeDetail(bed.connect(), host), widgets.FleetHealth(bed.connect())
    for_all.select("node", [host])
    screens = [show(for_one), show(for_all)]
    release = bed.slow_pod(host)
    screens[0].act("Terminate", host)
    screens[1].says("with finalizers")
    release()
    for screen, gone in zip(screens, ("There is no node", "has no nodes"), strict=True):
        screen.says(gone, "Verified.")


def test_two_users_see_one_rollout_through_pause_and_resume(bed, show):
    hosts = sorted(bed.node() for _ in range(3))
    releases = [bed.slow_pod(host) for host in hosts[:2]]
    mine = show(widgets.ActionPanel(bed.connect(), hosts))
    theirs = show(widgets.ActionLog(bed.connect()))
    mine.press("Drain")
    mine.confirm("Drain 3 nodes", "3 nodes")
    theirs.pick("Journal", "3 nodes")
    for screen in (mine, theirs):
        screen.says("1 running", "2 waiting", "with finalizers")
    mine.press("Pause")
    for screen in (mine, theirs):
        screen.says("Pausing after this wave")
    releases[0]()
    mine.path("Resume…")
    theirs.press("Resume…")
    theirs.says(
        "Resume “Drain 3 nodes”",
        f"Still to drain in {bed.connect().name}: {hosts[1]}, {hosts[2]}.",
        "Evicts 1 pod",
    )
    theirs.press("Confirm: resume")
    for screen in (mine, theirs):
        screen.says("1 running", "2 succeeded")
        screen.lacks("paused")
    mine.press("Abort…")
    mine.says(f"perhaps left cordoned: {hosts[1]}.")
    releases[1]()
    mine.says("3 of 3 nodes done")


def test_an_aborted_rollout_leads_with_what_it_left(bed, show):
    canary, *hosts = sorted(bed.node() for _ in range(3))
    for host in hosts:
        bed.slow_pod(host)
    screen = show(widgets.ActionPanel(bed.connect(), [canary, *hosts]))
    screen.press("Drain")
    screen.confirm("Drain 3 nodes", "3 nodes")
    until(lambda: screen.text.count("with finalizers") == 2)
    screen.press("Abort…")
    screen.press("Confirm: abort")
    screen.says(f"1 of 3 nodes done. Cut short, and not verified: {hosts[0]}, {hosts[1]}.")
    screen.settle()


def test_the_journal_folds_a_rollouts_nodes_and_finds_it_by_any(bed, show):
    hosts = sorted(bed.node() for _ in range(2))
    opskit.plan_rollout(bed.connect(), "cordon", hosts, reason="x").run()
    screen = show(widgets.ActionLog(bed.connect()))
    screen.in_grid("Journal", "filter", text=hosts[1])
    until(lambda: [row[2] for row in screen.rows("Journal")] == ["2 nodes"])
    screen.enter("unfold", "on")
    until(lambda: {row[2] for row in screen.rows("Journal")} == {"2 nodes", hosts[1]})


def test_a_stalled_action_leads_its_nodes_page(bed, show):
    host, dying = bed.node(), bed.connect(lease=1)
    running = opskit.plan(dying, "reboot", host, reason="x", route="manual").start()
    kill(dying)
    screen = show(widgets.NodeDetail(bed.connect(), host))
    screen.says(f"Locked: Reboot {host}, by sandbox-user, is stalled.")
    assert "No findings" not in screen.text
    screen.path("Resume…")
    until(lambda: running.done)


def test_the_log_aborts_only_after_asking(bed, show):
    host = bed.node()
    running = opskit.plan(bed.connect(lease=2), "reboot", host, reason="x", route="manual").start()
    screen = show(widgets.ActionLog(bed.connect()))
    screen.pick("Journal", "reboot")
    screen.press("Abort…")
    screen.says(f"Abort “Reboot {host}”", "cannot be taken back")
    confirm = screen.path("Confirm: abort")
    screen.press("Leave it")
    assert ("refusal" in screen.send(confirm), running.done) == (True, False)
    screen.press("Abort…")
    screen.press("Confirm: abort")
    assert running.wait().state == "cancelled"
    screen.settle().says("Cancelled by")


def test_the_log_closes_a_damaged_journal(bed, show):
    store(bed, "opskit-x", "{cut")
    screen = show(widgets.ActionLog(bed.connect(lease=0.2)))
    screen.pick("Journal", "unreadable")
    screen.press("Abort…")
    assert not screen.controls("Resume…")
    screen.press("Confirm: abort")
    screen.settle().says("as it could not be read")


def test_a_read_only_user_can_watch_and_not_press(bed, show):
    host = bed.node()
    id = opskit.plan(bed.connect(), "cordon", host, reason="x").submit().id
    screen = show(widgets.NodeDetail(bed.connect(writable=False), host))
    screen.says("No runner has begun it", id)
    assert (screen.is_enabled("Resume…"), screen.is_enabled("Abort…")) == (False, False)
