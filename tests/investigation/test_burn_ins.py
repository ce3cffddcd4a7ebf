"""What a burn-in that was run after a failure does to the verdict."""

import pytest

from opskit.model.journal import BurnIn, Details, Journal, Options, PlannedNode, State
from opskit.model.journal_encoding import as_data
from opskit.sandbox import manifests as m
from tests.support.incidents import OWN, TIMEOUT, Rank, answer, no_answer_from, why
from tests.support.objects import at

NETWORK = [Rank(no_answer_from(index)) for index in (2, 3, 0, 1)]
SILENT = [Rank(""), Rank("")]


def burn_in(node, result, peer="good", seconds=1800):
    test = BurnIn(
        "nccl" if peer else "dcgm", peer, result=result, finished=at(seconds), log="a\nbad link"
    )
    journal = Journal(
        format=1,
        id=f"opskit-burn-in-{node}-{peer}",
        kind="burn-in",
        user="sre",
        options=Options("x"),
        start_time=at(seconds - 60),
        completion_time=at(seconds),
        state=State.SUCCEEDED if result == "passed" else State.FAILED,
        node=PlannedNode(node, node),
        steps=(),
        details=Details(1, burn_in=test),
    )
    metadata = m.metadata(f"opskit/{journal.id}", labels={"opskit.dev/journal": "finished"})
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": as_data(journal)}


def test_a_network_verdict_says_what_would_settle_it():
    found = why(NETWORK)
    assert (found.verdict, "with a good node as its peer would settle it" in found.next_step) == (
        "network",
        True,
    )


def test_a_failed_pair_test_settles_it():
    found = why(NETWORK, burn_in("n1", "passed"), burn_in("n2", "failed"))
    assert answer(found) == ("node", "n2", ["n2"])
    assert "It failed the nccl burn-in with good, 30 min after" in found.summary
    assert "bad link" in "".join(found.evidence["quote"])


def test_a_peer_that_fails_with_everyone_convicts_nobody():
    found = why(NETWORK, burn_in("n1", "failed"), burn_in("n2", "failed"))
    assert (answer(found)[::2], "Test n1, n2 with another peer" in found.next_step) == (
        ("network", []),
        True,
    )


@pytest.mark.parametrize(
    ("tests", "blamed"),
    [
        ("n1 failed a, n1 passed b", []),
        ("n1 failed a, n2 failed b, n3 failed c", []),
        ("n1 failed a, n2 failed a, n1 passed b", []),
        ("n1 failed a, n2 failed a, n1 passed b, n2 failed b", ["n2"]),
        ("n1 failed a, n2 failed a, n1 failed b", []),
        ("n1 failed a, n2 failed a, n1 failed b, n3 passed c", ["n1"]),
        ("n1 failed a, n2 failed a, n3 passed a", ["n1", "n2"]),
    ],
)
def test_every_pair_test_is_weighed(tests, blamed):
    run = (burn_in(*each.split(), 600 * n) for n, each in enumerate(tests.split(", "), start=1))
    assert sorted(answer(why(NETWORK, *run))[2]) == blamed


def test_nodes_that_all_pass_are_cleared():
    found = why(NETWORK, *(burn_in(f"n{index}", "passed") for index in range(4)))
    assert (answer(found)[::2], "Each has passed a pair test" in found.next_step) == (
        ("network", []),
        True,
    )


@pytest.mark.parametrize(
    "test",
    [
        burn_in("n2", "timed out"),
        burn_in("n2", "could not run"),
        burn_in("n2", "failed", seconds=-9000),
        burn_in("n2", "failed", seconds=4 * 86400),
    ],
)
def test_one_with_no_result_or_of_another_time_changes_nothing(test):
    assert answer(why(NETWORK, test))[::2] == ("network", [])


def test_a_failed_test_convicts_where_nothing_else_explains_it():
    assert why(SILENT).verdict == "inconclusive"
    assert answer(why(SILENT, burn_in("n1", "failed", peer=""))) == ("node", "n1", ["n1"])


@pytest.mark.parametrize("peer", ["", "good"])
def test_it_does_not_outrank_the_jobs_own_error(peer):
    found = why([Rank(OWN), Rank(TIMEOUT, ended=600)], burn_in("n1", "failed", peer))
    assert answer(found)[::2] == ("workload", [])
    assert "It failed the" in "".join(found.timeline["what"])
