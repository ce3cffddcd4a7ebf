"""The other pages, the links between them, and what each says when it cannot look."""

import json

import pytest
from msgspec.structs import replace

import opskit
from opskit import widgets
from opskit.cachedebug import SchedulerLog
from opskit.cli.jupyter import RECORDING
from opskit.sandbox import manifests as m
from opskit.widgets.kit.elements import Tone, notice
from opskit.widgets.kit.figures import MEDIA_TYPE
from opskit.widgets.kit.saved import to_html
from opskit.widgets.pages.racks import RackMap, Tile
from tests.support.objects import at, node, pod, recording
from tests.support.screen import text_of, walk

VIEWS = [name for name in widgets.__all__ if name != "Table"]
RACK = "topology.kubernetes.io/rack"


@pytest.mark.parametrize("name", VIEWS)
def test_every_view_opens_when_forbidden_empty_or_not_captured(bed, show, name):
    sources = (
        bed.connect(bed.user()),
        bed.connect(),
        recording(node("n")),
        recording(pod("p", "n")),
    )
    shown = [show(getattr(widgets, name)(source)).view.saved() for source in sources]
    assert all(shown)
    assert not any("Unexpected" in text or "Loading" in text for text in shown)
    assert "forbidden" in shown[0] or name == "Header"


@pytest.mark.parametrize("name", VIEWS)
def test_no_view_of_a_recording_advises_what_only_works_live(demo, show, name):
    text = show(getattr(widgets, name)(demo)).text
    assert [each for each in ("connect(", "right context", "pathlib") if each in text] == []


def test_stale_data_turns_every_button_off(bed, show):
    host, cluster = bed.node(), bed.connect()
    header, fleet = show(widgets.Header(cluster)), show(widgets.FleetHealth(cluster))
    fleet.press(host)
    fleet.press("Cordon")
    confirm = fleet.path(f"Confirm: Cordon {host}")
    cluster.close()
    # At once, and so before the view has had time to notice.
    assert "refusal" in fleet.send(confirm, values={"reason": "x", "typed": host})
    for screen in (header, fleet):
        screen.says("Stale. This is how things stood at")
        assert screen.find(lambda each: each.key == "pages" and "stale" in each.classes)
    assert not header.is_enabled("Save snapshot")


def test_the_worst_nodes_come_first(show):
    warned = node("a", m.xid("a", 13, "an application's", "NONE", at(0)))
    failed = node("z", m.xid("z", 79, "fell off the bus", "RESTART_BM", at(0)))
    screen = show(widgets.FleetHealth(recording(node("0"), warned, failed)))
    assert [row[1] for row in screen.rows("Nodes")] == ["failed", "warning", "healthy"]


def test_the_map_selects_a_node_a_rack_or_one_more(demo, show):
    screen = show(widgets.FleetHealth(demo))
    screen.press("rack-5")
    assert len(screen.view.selected) == 8
    screen.press("gpu-017")
    screen.send(screen.path("gpu-039"), adding=True)
    assert list(screen.view.selected["node"]) == ["gpu-017", "gpu-039"]


def test_a_selector_starts_afresh_and_a_wrong_one_can_be_mended(demo, show):
    screen = show(widgets.FleetHealth(demo))
    screen.press("gpu-017")
    screen.enter("selector", f"{RACK}=rack5")
    screen.says("No node matches", f"Did you mean '{RACK}=rack-5'")
    assert list(screen.view.selected["rack"]) == []
    assert "never means every node" in screen.send(screen.path("Select all of these"))["refusal"]
    screen.press("Select all of these", selector=f"{RACK}=rack-6")
    assert set(screen.settle().view.selected["rack"]) == {"rack-6"}


def buttons(drawn):
    return [each for each, _ in walk(drawn) if each.tag == "button"]


@pytest.mark.parametrize("racked", [True, False])
def test_a_map_of_5000_nodes_opens_on_its_worst_and_reaches_them_all(racked):
    tiles = [
        Tile(f"gpu-{n:05}", f"rack-{n // 18}" * racked, Tone.BAD if n == 4007 else Tone.GOOD, "")
        for n in range(5000)
    ]
    racks, reached = RackMap(lambda *_: None), set()
    racks.show(tiles)
    first = buttons(racks.draw(()))
    assert ("04007" in [text_of(each).strip() for each in first[:73]], len(first) < 400) == (
        True,
        True,
    )
    for summary in (each for each in first if not each.attributes.get("aria-label")):
        summary.handle(None)
        reached |= {each.key for each in buttons(racks.draw(()))}
    assert reached >= {tile.node for tile in tiles}


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["gpu-009", "gpu-010"], ["009", "010"]),
        (["ip-10-0-1-7.ec2.internal", "ip-10-0-2-7.ec2.internal"], ["1-7", "2-7"]),
        (["a.east", "a.west"], ["a.east", "a.west"]),
        (["10.0.0.1", "10.0.0.2"], ["10.0.0.1", "10.0.0.2"]),
        (["only"], ["only"]),
    ],
)
def test_a_tile_keeps_the_part_of_its_name_that_differs(names, labels):
    racks = RackMap(lambda *_: None)
    racks.show([Tile(name, "r", Tone.GOOD, "") for name in names])
    assert [text_of(each).strip() for each in buttons(racks.draw(()))[1:]] == labels


def test_a_link_opens_over_its_view_and_back_returns_to_it_as_it_was(cluster, show):
    screen = show(widgets.JobTriage(cluster))
    screen.press("Reboot gpu-017…")
    confirm = screen.path("Confirm: Reboot gpu-017")
    screen.press("gpu-005")
    screen.says("Suggested: Cordon")
    assert "refusal" in screen.send(confirm, values={})
    screen.press("← Job triage")
    assert screen.path("Confirm: Reboot gpu-017") == confirm


def test_the_consoles_node_tab_follows_the_selection(demo, show):
    screen = show(widgets.console(demo))
    screen.press("Node")
    screen.says("sandbox:///gpu-017")
    screen.press("Jobs")
    screen.pick("Placement", "gpu-015")
    screen.press("Rules")
    screen.press("Node")
    assert "gpu-017" not in screen.text
    screen.says("sandbox:///gpu-015")
    screen.press("research/llama-70b")
    screen.says("gpu-017 killed it")


def test_a_mistyped_node_is_never_acted_on(cluster, show):
    screen = show(widgets.NodeDetail(cluster, "gpu-017"))
    screen.enter("node", "gpu017")
    screen.says("There is no node 'gpu017'")
    assert not screen.is_enabled("Reboot")
    screen.press("gpu-017")
    screen.says("Suggested: Reboot")


def test_repeat_offenders_in_plain_words(demo, show):
    rows = show(widgets.RepeatOffenders(demo, "")).rows("Machines")
    assert rows[0][:3] == ["gpu-054", "worse than the fleet", "5 of 5, in 5 jobs"]
    assert rows[1][1] == "may be chance"


def test_offenders_across_clusters_are_told_in_the_same_words(demo, show):
    screen = show(widgets.AllClusters(opskit.Clusters([demo])))
    screen.press("Rank them")
    screen.says("worse than the fleet", "may be chance")


def test_a_replacement_does_not_answer_for_the_machine_that_had_its_name(show):
    new = node("a")
    new["metadata"]["creationTimestamp"] = m.at(at(9000))
    crashed = m.exited(1, "", at(-600), at(0))
    pods = (pod(f"p{n}", "a", {"job-name": f"j{n}"}, crashed) for n in range(3))
    screen = show(widgets.RepeatOffenders(recording(new, *pods)))
    screen.pick("Machines", "a (gone or replaced)")
    assert (list(screen.view.selected["node"]), screen.controls("a")) == ([""], [])


def test_a_doubled_claim_tells_its_nodes_apart_and_arms_nothing(cluster, show):
    screen = show(widgets.NodeClaims(cluster))
    screen.pick("Claims", "h100-gpu-062")
    screen.says("gpu-062 Ready yes", "gpu-063 Ready no", "--context opskit-sandbox delete node")
    assert not screen.is_enabled("Terminate")


def test_a_blocked_claim_says_by_what_and_what_to_do(cluster, show):
    screen = show(widgets.NodeClaims(cluster))
    screen.pick("Claims", "h100-gpu-058")
    screen.says("(nodes: 0, reasons: Drifted) allows 0 nodes", "Wait for the pool's budget")


def test_a_figure_is_a_small_bundle_and_is_sent_again_only_if_it_changes(demo, show):
    screen = show(widgets.NodeClaims(demo))
    before = screen.view.children[-1].outputs
    screen.pick("Claims", "h100-lost")
    assert screen.settle().view.children[-1].outputs is before
    assert 500 < len(json.dumps(before[0]["data"][MEDIA_TYPE])) < 10_000


def test_a_migration_names_its_old_and_new_pods(bed, show):
    host, _ = bed.movable()
    (old,) = bed.pods_on(host)
    opskit.plan(bed.connect(), "migrate", host, reason="x").run()
    (new,) = (each["metadata"]["name"] for each in bed.admin.items("Pod", bed.namespace))
    (row,) = show(widgets.Reservations(bed.connect())).rows("Reservations")
    assert (row[1], row[2], row[4][:2]) == (old["metadata"]["name"], new, "20")


def test_the_workbench_holds_its_expression(demo, show):
    screen = show(widgets.RuleWorkbench(demo))
    screen.enter("CEL expression", "nod.x")
    screen.says("Did you mean 'node'")
    screen.view.expression = "node.metadata.name == 'gpu-001'"
    screen.says("It matches 1 of 64")
    assert screen.controls("CEL expression")[0][0].attributes["data-value"].endswith("'gpu-001'")
    screen.enter("name", "ours")
    screen.says("name: ours")


def test_a_log_file_is_read_anew_and_an_error_takes_the_verdicts_place(cluster, show, tmp_path):
    (log := tmp_path / "scheduler.log").write_text(str(SchedulerLog(cluster).dump()))
    screen = show(widgets.SchedulerCache(cluster, str(log)))
    screen.says("ghost pod research/warmup", "The dump of")
    assert "redundant" not in screen.text
    log.write_text("nothing of use\n")
    screen.press("Read the log again")
    screen.says("scheduler.log holds no cache dump")
    assert [each for each in ("ghost", "pathlib") if each in screen.text] == []
    foreign = "Dump of cached NodeInfo\n\nDump of scheduling queue:\n"
    screen.press("Check this dump", **{"Scheduler log": foreign})
    screen.says("It is from another cluster")
    assert "No dump" not in screen.text


def test_a_racks_name_alone_is_offered_its_selector(demo, show):
    screen = show(widgets.FleetHealth(demo, "rack-5"))
    screen.says("Did you mean topology.kubernetes.io/rack=rack-5?")


def test_a_command_in_a_message_is_set_as_code():
    drawn = notice(Tone.BAD, "Run `opskit abort <id>`, or leave the ` alone.")
    assert "Run <code>opskit abort &lt;id&gt;</code>, or leave the ` alone." in to_html(drawn)


@pytest.mark.parametrize(
    ("files", "said"), [((), "name no rule file"), (("/etc/ours.yaml",), "to /etc/ours.yaml")]
)
def test_the_workbench_names_the_file_that_is_read(show, files, said):
    cluster = opskit.load(RECORDING)
    cluster.config = replace(cluster.config, rules=files)
    show(widgets.RuleWorkbench(cluster)).says(said)
