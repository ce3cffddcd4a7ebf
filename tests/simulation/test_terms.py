"""A rollout's windows and deadline, and terms that make no sense."""

from datetime import timedelta

import pytest

import opskit
from opskit.errors import InvalidInput
from tests.simulation.fleets import fleet, lock, tainted
from tests.simulation.people import (
    Person,
    outcome_of,
    roll,
)


def test_nodes_begin_only_in_a_window_of_its_own_time_zone(world):
    def look(cluster):
        return opskit.actions(cluster)["message"].tolist(), tainted(world)

    # The simulation begins at midnight UTC, which is 09:00 in Tokyo.
    window = "Thu 09:10-09:12 Asia/Tokyo; Thu 09:30-12:00 Asia/Tokyo"
    onlooker = Person(world, look, start=1200)
    ended, table = outcome_of(world, roll("reboot", fleet(world, 6, 1), window=window, jobs="wait"))
    minutes = sorted(moment.minute for moment in table["started"])
    assert (ended.state, minutes[0], set(minutes) & {*range(12, 30)}) == ("succeeded", 10, set())
    assert minutes[-1] >= 30
    messages, taints = onlooker.outcome
    assert ("which opens at 2026-01-01 00:30:00 UTC" in messages[0], taints) == (True, [])


def test_a_node_whose_job_outlasts_the_window_is_not_rebooted_outside_it(world):
    world.add_job("train", fleet(world, 1), seconds=400)
    cordoned = []
    world.at(350, lambda: cordoned.append(world.node("m0").cordoned))
    window = ["00:00-00:05 UTC", "00:20-01:00 UTC"]
    _, table = outcome_of(world, roll("reboot", ["m0"], window=window, jobs="wait"))
    assert (cordoned, table["started"]["m0"].minute, table["state"]["m0"]) == (
        [False],
        20,
        "succeeded",
    )


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"jobs": "wiat"}, "Did you mean 'wait'?"),
        ({"jobs": "wait", "reserve": True}, "nothing to reserve"),
        ({"jobs": "wait", "deadline": "2 days"}, "such as 90m or 48h"),
        ({"deadline": 0}, "is no deadline"),
        ({"deadline": float("nan")}, "is no deadline"),
        ({"max_failures": -1}, "a whole number"),
        ({"max_failures": "10%"}, "a whole number"),
        ({"window": "22:00-06:00"}, "has no time zone"),
        ({"detach": "no"}, "True or False"),
        ({"peer": "a-spare"}, "A peer is for a burn-in"),
        ({"burn_in": "dgcm"}, "Did you mean 'dcgm'?"),
        ({"burn_in": "nccl", "peer": "n1"}, "both the peer and one of the nodes"),
        ({"kind": "cordon", "jobs": "wait"}, "takes no policy for jobs"),
        ({"kind": "drain", "burn_in": "dcgm"}, "takes no burn-in"),
        ({"kind": "drain", "accept_reboots": True}, "cannot count as a drain"),
    ],
)
def test_terms_that_make_no_sense_are_named(world, options, said):
    asked = {"kind": "reboot", "nodes": ["n1"]} | options
    error = outcome_of(world, lambda cluster: opskit.plan_rollout(cluster, **asked))
    assert (type(error), said in str(error)) == (InvalidInput, True)


@pytest.mark.parametrize(
    "deadline", [5400, "5400", "90m", "1h30m", " 90 min ", timedelta(hours=1.5)]
)
def test_a_deadline_as_people_write_it(world, deadline):
    plan = outcome_of(
        world, lambda c: opskit.plan(c, "drain", "n1", jobs="wait", deadline=deadline)
    )
    assert "90 min at most" in plan.terms[0]


def test_time_outside_its_windows_does_not_count_against_the_deadline(world):
    lock(world, *fleet(world, 1), seconds=3700)
    window = "00:00-00:05 UTC; 01:00-02:00 UTC"
    assert (
        outcome_of(world, roll("reboot", ["m0"], window=window, deadline="30m"))[0].state
        == "succeeded"
    )
