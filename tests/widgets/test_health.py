"""What the pages say of nodes that nothing watches, of unknown conditions and of devices."""

from opskit import widgets
from opskit.sandbox import manifests as m
from tests.support.incidents import Rank, dump
from tests.support.objects import node, published, recording, unwatched

EFA = "vpc.amazonaws.com/efa"


def unticked(screen):
    return [each.key for each, _ in screen.find(lambda each: "unwatched" in each.classes)]


def test_the_fleet_does_not_call_an_unwatched_node_healthy(show):
    cluster = recording(node("a"), unwatched("b"), unwatched("cpu", capacity={}))
    screen = show(widgets.FleetHealth(cluster))
    screen.says("1 not monitored", "2 healthy", "not monitored on 1 of 2 GPU nodes")
    assert [row[:2] for row in screen.rows("Nodes")][:2] == [
        ["b", "not monitored"],
        ["a", "healthy"],
    ]
    assert unticked(screen) == ["b"]
    screen.pick("Nodes", "b")
    assert list(screen.view.selected["health"]) == ["healthy"], "As `fleet` has it"
    assert list(screen.view.selected)[-3:] == ["remarks", "in use", "health shown"]
    assert "node,health,rack," in str(screen.in_grid("Nodes", "csv"))


def test_a_fleet_with_no_monitor_has_one_quiet_notice(show):
    down = unwatched("z")
    down["status"]["conditions"][0]["status"] = "False"
    screen = show(widgets.FleetHealth(recording(down, *(unwatched(f"n{n}") for n in range(200)))))
    screen.says("not monitored on any of these nodes", "1 failed")
    assert screen.text.count("opskit doctor") == 1
    assert not screen.find(lambda each: "warn" in each.classes and "monitor" in str(each.children))
    assert screen.rows("Nodes")[0][:2] == ["z", "failed"]


def test_the_notice_and_the_chips_add_up(show):
    down = unwatched("z", m.condition("Ready", "False"))
    screen = show(widgets.FleetHealth(recording(node("a"), unwatched("b"), down)))
    screen.says("1 failed", "1 not monitored", "2 of 3 GPU nodes (1 with a finding)")


def test_a_large_map_opens_unwatched_racks_before_healthy_ones(show):
    def racked(number):
        make = unwatched if number == 199 else node
        return make(f"n{number}", labels={"topology.kubernetes.io/rack": f"r{number // 10}"})

    assert "n199" in unticked(show(widgets.FleetHealth(recording(*map(racked, range(200))))))


def test_a_nodes_page_says_so_in_place_of_no_findings(show):
    screen = show(widgets.NodeDetail(recording(unwatched("n")), "n"))
    screen.says("not monitored on this node")
    assert "No findings" not in screen.settle().text


def test_a_jobs_nodes_say_so(show):
    screen = show(widgets.JobTriage(dump([Rank(), Rank()], unwatched("n1")), "ml/train"))
    screen.says("not monitored on n1")
    assert sorted(row[:2] for row in screen.rows("Placement")) == [
        ["n0", "healthy"],
        ["n1", "not monitored"],
    ]


def test_an_unknown_condition_is_a_finding_where_it_differs_and_is_listed_everywhere(show):
    wet, dry = m.condition("Coolant", "True", "", "<b>wet</b>"), m.condition("Coolant", "False")
    cluster = recording(node("a", wet), node("b", dry), node("c", dry))
    show(widgets.FleetHealth(cluster)).says("1 warning", "Coolant=True, unlike 2 nodes")
    show(widgets.NodeDetail(cluster, "a")).says("Coolant=True, unlike 2 nodes", "<b>wet</b>")
    show(widgets.NodeDetail(cluster, "b")).says("3 conditions", "Coolant False")


def test_a_nodes_devices(show):
    short = node("efa", capacity={m.GPU: "8", EFA: "32"}, allocatable={m.GPU: "8", EFA: "31"})
    cluster = recording(short, unwatched("dra", capacity={}), published("dra"))
    show(widgets.NodeDetail(cluster, "efa")).says("8 of 8 GPUs", f"31 of 32 {EFA}")
    show(widgets.NodeDetail(cluster, "dra")).says("2 GPUs usable")
