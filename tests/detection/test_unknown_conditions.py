"""A condition that no rule knows shows where it sets a node apart, and fails nothing."""

import pytest

import opskit
from opskit.sandbox import manifests as m
from tests.support.incidents import Rank, answer, why
from tests.support.objects import at, node, recording, rows

c = m.condition
TYPE = "node.kubernetes.io/instance-type"


def fleet_of(type_, statuses):
    """A letter for each node: True, False, Unknown, or a dash where it lacks the condition."""
    words = {"T": "True", "F": "False", "U": "Unknown"}
    return [
        node(f"n{index}", *([c(type_, words[letter], since=at(-60))] if letter in words else []))
        for index, letter in enumerate(statuses)
    ]


def shown(*items, config=None):
    table = opskit.scan(recording(*items, config=config))
    return [*table.loc[table["reason"] == "UnknownCondition", "node"]]


@pytest.mark.parametrize(
    ("type_", "statuses", "odd"),
    [
        ("Coolant", "FFTF", "2"),
        ("Coolant", "TTFT", "2"),
        ("Coolant", "FUFF", "1"),
        ("Coolant", "FT", "1"),
        ("Coolant", "--T-", "2"),
        ("Coolant", "-F", "1"),
        ("Coolant", "TTTT", ""),
        ("Coolant", "T", ""),
        ("Coolant", "FFF-", ""),
        ("Coolant", "FFFFF-----", ""),
        ("CoolantProblem", "TTFT", "013"),
        ("CoolantProblem", "T", "0"),
        ("CoolantProblem", "--F-", ""),
        ("example.com/coolant-ready", "FT", "0"),
        ("CoolantNotReady", "FT", "1"),
        ("ProblemDetectorReady", "T---", ""),
        ("GPUECCRemapPending", "FTF", "1"),
    ],
)
def test_the_side_of_a_difference_that_is_shown(type_, statuses, odd):
    assert shown(*fleet_of(type_, statuses)) == [f"n{index}" for index in odd]


def test_between_two_nodes_the_reason_decides_and_then_the_later_change():
    def two(first, second):
        return shown(
            node("a", c("Coolant", "False", *first)), node("b", c("Coolant", "True", *second))
        )

    assert two(["CheckFailed"], ["CheckPassed"]) == ["a"]
    assert two(["", "", at(0)], ["", "", at(-600)]) == ["a"]


def test_it_is_a_warning_with_its_own_words_also_when_asked_of_one_node():
    odd = node("odd", c("Coolant", "True", "Leak", "Tray 3 is wet", at(0)))
    cluster = recording(odd, *fleet_of("Coolant", "FFF"))
    for nodes in (None, ["odd"]):
        table = opskit.scan(cluster, nodes=nodes)
        assert rows(table, "node", "outcome", "action", "since", "raw") == [
            ("odd", "warning", "none", at(0), "Coolant=True Leak: Tray 3 is wet")
        ]
    [(health, said, action)] = rows(opskit.fleet(cluster, ["odd"]), "health", "findings", "action")
    assert (health, action) == ("warning", "")
    assert said.startswith("Coolant=True, unlike 3 nodes")


def test_peers_are_of_the_same_type_and_a_type_of_one_is_held_against_the_rest():
    def typed(type_, status, number):
        labels = {TYPE: type_}
        return [node(f"{type_}{n}", c("Swap", status), labels=labels) for n in range(number)]

    assert shown(*typed("big", "False", 5), *typed("small", "True", 2)) == []
    assert shown(*typed("big", "False", 5), *typed("small", "True", 1)) == ["small0"]
    others = [node(name, labels={TYPE: "plain"}) for name in "abc"]
    assert shown(*others, *typed("small", "False", 1)) == []
    assert shown(*others, *typed("small", "True", 1)) == ["small0"]
    master = node(
        "m", c("EtcdIsVoter", "True"), labels={"node-role.kubernetes.io/control-plane": ""}
    )
    assert shown(master, node("a"), node("b")) == []


def test_a_status_that_kubernetes_does_not_define_is_unknown():
    assert shown(node("odd", c("Coolant", "Wet")), *fleet_of("Coolant", "FF")) == ["odd"]


def test_trouble_that_every_node_has_is_said_once():
    table = opskit.scan(recording(*fleet_of("CoolantProblem", "T" * 30)))
    assert table.empty
    assert "30 nodes" in table.attrs["unchecked"]["CoolantProblem=True"]


@pytest.mark.parametrize("type_", ["GpuEcc", "KernelReady", "GpuNewWatch", "DiskPressure"])
@pytest.mark.parametrize("statuses", ["TTTF", "FFFT", "--F-", "FFU"])
def test_a_built_in_rule_speaks_for_its_own_conditions(type_, statuses):
    assert shown(*fleet_of(type_, statuses)) == []


def test_nvsentinel_speaks_for_a_check_that_it_has_just_added():
    bad = c("Coolant", "True", "CoolantIsNotHealthy")
    assert shown(node("a", bad), node("b", bad), node("c", m.check("Coolant"))) == []


@pytest.mark.parametrize("test", ["c.type == 'Coolant'", "c.type.startsWith('Cool')"])
def test_so_does_a_teams_rule(tmp_path, test):
    expression = f"node.status.conditions.exists(c, {test} && c.status == 'True')"
    (tmp_path / "r.yaml").write_text(f'rules: [{{name: ours, expression: "{expression}"}}]')
    (config := tmp_path / "opskit.toml").write_text('rules = ["r.yaml"]')
    assert shown(*fleet_of("Coolant", "TTTF")) == ["n3"]
    assert shown(*fleet_of("Coolant", "TTTF"), config=config) == []


def test_a_verdict_notes_it_and_blames_nobody_whatever_it_says():
    said = "NVRM: Xid (PCI:0000:53:00): 79, GPU has fallen off the bus. password=hunter2hunter2"
    odd = [node(name, c("SiteProblem", "True", "Seen", said, at(-5))) for name in ("n1", "other")]
    found = why([Rank(), Rank(), Rank()], *odd)
    assert answer(found) == answer(why([Rank(), Rank(), Rank()]))
    [note] = [note for note in found.notes if "SiteProblem" in note]
    assert note.startswith("On n1: SiteProblem=True, unlike 2 nodes")
    assert "fallen off the bus" in note
    assert "hunter2" not in repr(found)
