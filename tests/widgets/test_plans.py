"""From a button to a confirmed plan. A button acts on what is on screen, or not at all."""

import inspect

import pytest

import opskit
from opskit import widgets
from opskit.errors import InvalidInput, Unreachable
from opskit.sandbox.stories.claims import claim
from tests.support.bed import LOCKS
from tests.support.faults import intercept

RACK_5 = "topology.kubernetes.io/rack=rack-5"
RACK = {"topology.kubernetes.io/rack": "r1"}


def test_two_clicks_send_one_signal(bed, show):
    host = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [host]))
    screen.press("Reboot")
    confirm = screen.path(f"Confirm: Reboot {host}")
    replies = [screen.send(confirm, values={"reason": "x", "typed": host}) for _ in range(2)]
    screen.says("Verified.")
    assert (bed.signals(host), ["refusal" in reply for reply in replies]) == (1, [False, True])


def test_each_card_names_the_cluster_and_draws_with_no_request(bed, show):
    host, cluster = bed.node(), bed.connect(context={"cluster_uid": ""})
    name = bed.connect().name
    asked_while_drawing = []

    def note(method, path, send):
        if any(frame.function == "draw" for frame in inspect.stack(0)):
            asked_while_drawing.append(path)
        return send()

    intercept(cluster, note)
    screen = show(widgets.ActionPanel(cluster, [host]))
    screen.press("Cordon")
    screen.enter("detach", "on")
    screen.says(f"Cordon {host} in {name}?", "No runner is alive")
    screen.confirm(f"Cordon {host}", host)
    screen.press("Abort…")
    screen.says(f"Abort “Cordon {host}” in {name}?")
    assert asked_while_drawing == []


def test_confirming_takes_a_reason_the_name_and_each_override(bed, show):
    host = bed.node({"dgxc.nvidia.com/nvsentinel-state": "draining"})
    screen = show(widgets.ActionPanel(bed.connect(), host))
    screen.press("Cordon")
    ticked = {"override other-actor": "on"}
    for typed, reason, ticks, refusal in (
        (host, " ", ticked, "Give a reason"),
        ("other", "x", ticked, f"Type “{host}” to confirm."),
        (host, "x", {"override other-actor": ""}, "To go on, tick: Act although another"),
    ):
        screen.confirm(f"Cordon {host}", typed, reason, **ticks)
        assert refusal in screen.text
    assert not bed.cordoned(host)
    screen.confirm(f"Cordon {host}", host, **ticked)
    screen.says("Cordoned.")


def test_a_late_click_does_not_land_on_another_node(bed, show):
    first, second = bed.node(), bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [first]))
    cordon = screen.path("Cordon")
    screen.press("Cordon")
    confirm = screen.path(f"Confirm: Cordon {first}")
    screen.view.target([second])
    assert "refusal" in screen.send(cordon)
    screen.press("Cordon")
    screen.path(f"Confirm: Cordon {second}")
    for typed in (first, second):
        assert (
            "did nothing" in screen.send(confirm, values={"reason": "x", "typed": typed})["refusal"]
        )
    screen.settle()
    assert (bed.cordoned(first), bed.cordoned(second)) == (False, False)


def test_a_click_on_one_plan_does_not_confirm_the_next(bed, show):
    host = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [host]))
    screen.press("Reboot")
    confirm = screen.path(f"Confirm: Reboot {host}")
    screen.enter("route", "manual")
    screen.says("Route: manual")
    values = {"reason": "x", "typed": host, "route": "manual"}
    assert "refusal" in screen.send(confirm, values=values)


def test_a_new_plan_keeps_what_was_typed_and_an_unsent_option_is_never_ignored(bed, show):
    host = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [host]))
    screen.press("Reset GPUs")
    screen.says("Resets every GPU.")
    fields = screen.path("reason"), screen.path("typed")
    screen.confirm(f"Reset GPUs on {host}", host, gpus="0000:53:00.0")
    screen.says("Resets 0000:53:00.0.", "An option was changed")
    assert (screen.path("reason"), screen.path("typed")) == fields
    assert opskit.actions(bed.connect()).empty
    screen.confirm(f"Reset GPUs on {host}", host, gpus="")
    screen.says("Name the GPUs to reset")
    screen.enter("gpus", "the third")
    screen.says("neither a whole GPU UUID")
    assert screen.path("reason") == fields[0]
    assert not screen.is_enabled(f"Confirm: Reset GPUs on {host}")


def test_a_plan_is_withdrawn_when_someone_else_acts(bed, show):
    host = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [host]))
    screen.press("Reboot")
    screen.path(f"Confirm: Reboot {host}")
    reason, typed = screen.path("reason"), screen.path("typed")
    opskit.plan(bed.connect(), "cordon", host, reason="theirs").run()
    screen.says("Plan again if it is still needed")
    assert not screen.is_enabled(f"Confirm: Reboot {host}")
    assert (screen.path("reason") == reason, screen.path("typed") == typed) == (True, False)


def test_a_plan_is_withdrawn_when_work_lands_on_its_node(bed, show):
    host = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [host]))
    screen.press("Drain")
    screen.says("No pod is evicted")
    screen.says(f"{bed.pod(host, 8)} arrived")
    assert "No pod is evicted" not in screen.text


def test_a_failed_load_greys_the_plan_and_keeps_its_form(bed, show, monkeypatch):
    def fail(*_):
        raise Unreachable("It did not answer.")

    host = bed.node()
    screen = show(widgets.FleetHealth(bed.connect()))
    screen.press(host)
    screen.press("Cordon")
    confirm, reason = screen.path(f"Confirm: Cordon {host}"), screen.path("reason")
    monkeypatch.setattr("opskit.widgets.pages.fleet.fleet", fail)
    bed.node()
    screen.says("It did not answer.")
    assert ("refusal" in screen.send(confirm), screen.path("reason")) == (True, reason)


def test_buttons_leave_a_linked_page_when_their_table_moves_on(cluster, show):
    fleet = show(widgets.FleetHealth(cluster))
    buttons = show(widgets.ActionPanel(cluster, fleet.view))
    fleet.pick("Nodes", "gpu-041")
    buttons.press("gpu-041")
    buttons.says("sandbox:///gpu-041")
    fleet.pick("Nodes", "gpu-042")
    assert ("gpu-041" in buttons.text, "on gpu-042" in buttons.text) == (False, True)
    buttons.view.target("gpu-043")
    fleet.in_grid("Nodes", "sort", column="rack")
    assert "on gpu-043" in buttons.text


def test_buttons_follow_no_view_of_another_cluster(bed, cluster, show):
    with pytest.raises(InvalidInput, match="Give both the same cluster"):
        widgets.ActionPanel(bed.connect(), show(widgets.FleetHealth(cluster)).view)


def test_the_notice_of_a_lock_ends_with_the_lock(bed, show):
    host = bed.node()
    screen = show(widgets.ActionPanel(bed.connect(), [host]))
    screen.press("Cordon")
    screen.path(f"Confirm: Cordon {host}")
    lease = {"metadata": {"name": host, "namespace": LOCKS}, "spec": {"holderIdentity": "rival"}}
    bed.admin.create({"kind": "Lease", **lease})
    screen.confirm(f"Cordon {host}", host)
    screen.says("is locked by rival")
    bed.admin.delete("Lease", f"{LOCKS}/{host}")
    screen.says("has been released")
    assert "is locked by" not in screen.text


def test_a_blocked_plan_leads_with_its_cost_and_says_each_thing_once(cluster, show):
    screen = show(widgets.ActionPanel(cluster, ["gpu-052"]))
    screen.press("Drain")
    screen.says("will not clear by itself", "The deadline for evictions is 20 s")
    text = screen.text
    assert text.index("Evicts 1 pod") < text.index("PodDisruptionBudget serving/embeddings")
    assert (text.count("will not clear by itself"), "Lift our cordon" in text) == (1, False)


@pytest.mark.parametrize(
    ("node", "said", "button"),
    [
        ("gpu-039", "Suggested: Reset GPUs.", "Reset GPUs"),
        ("gpu-005", "Suggested: Cordon, then have it inspected.", "Cordon"),
    ],
)
def test_every_suggestion_has_its_button(cluster, show, node, said, button):
    screen = show(widgets.ActionPanel(cluster, [node]))
    assert said in screen.text
    assert "primary" in screen.controls(button)[0][0].classes


def test_a_finding_preselects_the_gpus(cluster, show):
    screen = show(widgets.ActionPanel(cluster, ["gpu-039"]))
    screen.press("Reset GPUs")
    screen.says(f"Resets {opskit.scan(cluster, nodes=['gpu-039'])['gpu_uuid'].item()}.")


def test_a_rollout_at_its_budget_offers_no_override(bed, show):
    down, *hosts = (bed.node(RACK) for _ in range(3))
    bed.admin.patch("Node", down, {"spec": {"unschedulable": True}})
    cluster = bed.connect(guards={"rack_budget": 1})
    screen = show(widgets.ActionPanel(cluster, hosts))
    screen.press("Reboot")
    screen.says("The budget of rack r1 is 1", "A rollout never exceeds a budget")
    assert ("Override" in screen.text, screen.is_enabled("Confirm: Reboot 2 nodes")) == (
        False,
        False,
    )
    screen.view.target(hosts[0])
    screen.press("Reboot")
    screen.says("Override: Exceed the budget of nodes out of service")


def test_a_rollouts_preview(cluster, show):
    screen = show(widgets.FleetHealth(cluster, RACK_5))
    screen.press("Select all of these", selector=RACK_5)
    screen.press("Reboot")
    screen.says("then 2 waves of up to 4", ", rack-5 may have 4 out", "Route: csp", "About 45 min")
    assert screen.text.count("No pod is evicted") == 1


def test_a_claim_with_no_node_shows_its_machine_and_has_one_button(bed, show):
    name = bed.admin.create(claim("never-joined", []))["metadata"]["name"]
    screen = show(widgets.NodeClaims(bed.connect()))
    screen.pick("Claims", name)
    screen.says("Provider ID sandbox:///never-joined")
    assert not screen.controls("Terminate")
    screen.act("End claim", name)
    screen.says("The claim is gone.", "Karpenter has no claims.")
