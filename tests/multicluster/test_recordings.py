"""Several clusters, as far as recordings show it."""

import pandas as pd
import pytest

import opskit
from opskit import widgets
from opskit.cluster.sameness import Fingerprint
from opskit.errors import InvalidInput, NotFound, Unavailable
from tests.support.incidents import Rank, member, xid
from tests.support.objects import node, recording, rows


def site(name, *conditions, provider=""):
    """Every site has the same names, and no provider IDs."""
    items = [node("n0", *conditions), member(0, Rank())]
    items[0]["spec"]["providerID"] = provider
    for item in items:
        item["metadata"]["uid"] = f"{name}-{item['kind']}"
    return recording(*items)


def test_dumps_that_share_every_name_are_told_apart():
    clusters = opskit.Clusters([site("a", xid(79, -5)), site("b")])
    first, second = "dump.json", "dump.json #2"
    assert rows(clusters.fleet(), "cluster", "health") == [(first, "failed"), (second, "healthy")]
    assert rows(clusters.scan(), "cluster", "node") == [(first, "n0")]
    assert (
        list(clusters.find("train-0")["cluster"])
        == list(clusters.jobs()["cluster"])
        == [first, second]
    )
    assert rows(clusters.repeat_offenders(), "cluster", "attempts") == [(first, 1), (second, 1)]
    assert clusters.find("trian").empty
    assert opskit.scan(clusters[second]).empty


def test_offenders_merge_one_clusters_sources_and_never_two_clusters():
    assert rows(opskit.repeat_offenders(site("a"), site("a")), "node", "attempts") == [("n0", 1)]
    assert (
        rows(opskit.repeat_offenders(site("a"), site("b")), "node", "attempts") == [("n0", 1)] * 2
    )


def test_a_provider_id_joins_two_dumps_only_if_it_is_more_than_the_nodes_name():
    for provider, machines in (("aws:///zone/i-1", 1), ("k3s://n0", 2)):
        sources = (site(name, provider=provider) for name in "ab")
        assert len(opskit.repeat_offenders(*sources)) == machines


def test_a_table_of_attempts_is_the_only_clusters_or_else_nobodys():
    table = pd.DataFrame({"job": ["x"], "attempt": [1], "machine": ["n0"], "failed": [True]})
    assert list(opskit.repeat_offenders(table, site("a"))["attempts"]) == [2]
    assert list(opskit.repeat_offenders(table, site("a"), site("b"))["attempts"]) == [1, 1, 1]


def fingerprint(uid="", server="", node="", provider=""):
    return Fingerprint(uid, *({each} - {""} for each in (server, node, provider)))


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (fingerprint("u", "s1"), fingerprint("u", "s2"), True),
        (fingerprint("u", "s", "n"), fingerprint("v", "s", "n"), False),
        (fingerprint("u", "tunnel:1", "n"), fingerprint("", "tunnel:2", "n"), True),
        (fingerprint("", "s", "n"), fingerprint("", "s", "m"), True),
        (fingerprint("", "s1", "n", "kind://n"), fingerprint("", "s2", "m", "kind://n"), False),
        (fingerprint("u", "s", "n", "aws://i"), fingerprint("", "", "m", "aws://i"), True),
    ],
)
def test_what_shows_that_two_sources_are_one_cluster(one, other, is_same):
    assert one.is_same(other) == other.is_same(one) == is_same


def test_one_that_cannot_answer_is_a_gap_and_none_answering_is_an_error():
    only_nodes = recording(node("n0"))
    table = opskit.Clusters([site("a"), only_nodes]).jobs()
    assert (len(table), table.attrs["missing"]) == (1, ("dump.json #2",))
    assert table.attrs["gaps"][0].cause == "not captured"
    with pytest.raises(Unavailable, match="No cluster answered"):
        opskit.Clusters([only_nodes]).jobs()


@pytest.mark.parametrize(
    "call",
    [
        lambda clusters: opskit.plan(clusters, "reboot", "n0"),
        lambda clusters: opskit.investigate(clusters, "ml", "train"),
        opskit.fleet,
        opskit.handover,
        widgets.FleetHealth,
    ],
)
def test_what_belongs_to_one_cluster_says_how_to_choose_it(call):
    with pytest.raises(InvalidInput, match=r"`clusters\[name\]`"):
        call(opskit.Clusters([site("a")]))


def test_bad_arguments_say_what_to_give():
    for given in ([], ["prod"], site("a")):
        with pytest.raises(InvalidInput, match="connect_all"):
            opskit.Clusters(given)
    with pytest.raises(NotFound, match=r"They are: dump\.json"):
        opskit.Clusters([site("a")])["prod"]
