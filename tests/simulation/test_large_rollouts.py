"""A rollout's records and its cost for each node do not grow with the fleet."""

from datetime import timedelta
from operator import itemgetter
from unittest.mock import patch

import msgspec
import pytest
from msgspec.structs import replace

import opskit
from opskit.model.journal import Options, PlannedNode, Rollout, State
from opskit.remediation import abort, prune, resume, rollout_nodes
from opskit.remediation.engine.budgets import Budgets
from opskit.remediation.engine.occupancy import Occupancy
from opskit.sandbox import manifests as m
from tests.simulation.people import (
    Person,
    detach,
    die,
    ending_of,
    finish,
    outcome_of,
    roll,
    stored,
    until,
)
from tests.simulation.referee import LOCKS
from tests.simulation.world import World


def eks_name(number):
    return f"ip-10-120-{number // 250}-{number % 250}.us-east-2.compute.internal"


def fleet(world, size):
    names = list(map(eks_name, range(size)))
    for number, name in enumerate(names):
        world.admin.create(m.node(name, {"topology.kubernetes.io/rack": f"nn-{number // 18:017x}"}))
    return names


def cost_for_each_node(size, budget):
    """Requests, bytes, and the largest ConfigMap that it ever stored."""

    def measure(plural, old, new):
        if plural == "configmaps" and new:
            sizes.append(sum(map(len, new.get("data", {}).values())))

    sizes = []
    with World(budget=budget) as world:
        names = fleet(world, size)
        for number in range(0, size, 10):
            world.add_job(f"job{number}", names[number : number + 2], seconds=60 + number / 4)
        world.server.listeners.append(measure)
        runner = world.runner()
        submitter = Person(world, detach("reboot", names, jobs="wait"))
        world.play()
        until(world, lambda: stored(world, submitter.outcome.id)["state"] != "running", 40_000)
        ended = ending_of(world, submitter.outcome)
        assert (ended.state, len(ended.done)) == ("succeeded", size)
        assert set(world.referee.signals.values()) == {1}
        world.referee.judge_the_end()
        assert world.referee.breaches == []
        both = (runner, submitter.process)
        return sum(p.requests for p in both) / size, sum(p.bytes for p in both) / size, max(sizes)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("small", "large", "budget"),
    [
        pytest.param(110, 220, 8, marks=pytest.mark.soak),
        pytest.param(500, 5000, 32, marks=pytest.mark.soak),
    ],
)
def test_a_large_rollout_fits_its_records_and_costs_no_more_for_each_node(small, large, budget):
    few, many = cost_for_each_node(small, budget), cost_for_each_node(large, budget)
    print(f"Requests and bytes for each node, and the largest record: {few}, {many}")
    assert many[2] < 2**16
    assert [b < 1.1 * a for a, b in zip(few, many, strict=True)] == [True] * 3


@pytest.mark.parametrize("budget", [1, 8])
@pytest.mark.parametrize("looking", [(Budgets, "fitting"), (Occupancy, "mates")], ids=itemgetter(1))
def test_a_forecast_looks_at_each_node_no_more_often_in_a_larger_fleet(budget, looking):
    def looks_for_each_node(size):
        with (
            World(budget=budget) as world,
            patch.object(*looking, autospec=True, side_effect=getattr(*looking)) as looks,
        ):
            names = fleet(world, size)
            planner = Person(world, lambda c: opskit.plan_rollout(c, "reboot", names, jobs="wait"))
            world.play()
        assert sum(map(len, planner.outcome.forecast.waves)) == size
        return looks.call_count / size

    assert looks_for_each_node(120) < 1.2 * looks_for_each_node(40)


@pytest.fixture
def paused(world):
    """Of 250 nodes, with two pages and a half."""
    world.referee.budget = 3
    return outcome_of(world, roll("cordon", fleet(world, 250)))[0]


def pages(world):
    maps = world.server.all("configmaps")
    return [each["metadata"]["name"] for each in maps if "page.json" in each.get("data", {})]


def test_its_pages_are_read_as_one_record_and_pruned_with_it(world, paused):
    assert (len(pages(world)), len(paused.nodes), len(paused.done)) == (3, 250, 3)
    ended = outcome_of(world, lambda cluster: abort(cluster, paused.id))
    assert (ended.nodes, ended.actions, set(ended.done)) == (
        paused.nodes,
        paused.actions,
        {*paused.done},
    )
    assert (
        outcome_of(world, lambda cluster: list(opskit.actions(cluster)["node"]))[0] == "250 nodes"
    )
    for id in list(world.referee.journals):
        world.admin.delete("ConfigMap", f"{LOCKS}/{id}")
    table = outcome_of(world, lambda cluster: rollout_nodes(cluster, paused.id))
    assert table["state"].value_counts().to_dict() == {"not begun": 247, "succeeded": 3}
    outcome_of(world, lambda cluster: prune(cluster, timedelta(0)))
    assert pages(world) == []


def test_a_rollout_with_a_lost_page_is_not_resumed_and_can_be_aborted(world, paused):
    world.admin.delete("ConfigMap", f"{LOCKS}/{pages(world)[1]}")
    assert "is missing. `opskit abort" in str(outcome_of(world, lambda c: resume(c, paused.id)))
    ended = outcome_of(world, lambda cluster: abort(cluster, paused.id))
    assert (ended.state, f"Left cordoned: {eks_name(0)}" in ended.message) == ("cancelled", True)


def test_pages_whose_submitter_died_are_pruned_in_time(world):
    def kill(*_):
        if pages(world):
            die(submitter.process)

    submitter = Person(world, roll("cordon", fleet(world, 101)))
    world.server.listeners.append(kill)
    world.play()
    for seconds, left in ((0, 1), (3700, 0)):
        outcome_of(world, lambda c, s=seconds: (c.api.clock.sleep(s), prune(c, timedelta(90))))
        assert len(pages(world)) == left


@pytest.mark.parametrize("how", ["resumed", "aborted"])
def test_a_record_that_the_first_release_filled_to_the_brim_can_be_ended(world, how):
    def refuse_what_is_too_large(request):
        assert sum(len(text or "") for text in request.body.get("data", {}).values()) <= 2**20

    def as_first_released(number):
        done = [
            PlannedNode(eks_name(n), m.stable_id(eks_name(n)), m.stable_id("boot"))
            for n in range(number)
        ]
        nodes = (*done, PlannedNode("n1", node.uid, node.boot_id, gpus=8))
        return Rollout(
            format=1,
            id="opskit-rollout-0123456789",
            kind="reboot",
            user="u",
            options=Options("x", "csp"),
            start_time=world.nature.now(),
            state=State.PAUSED,
            nodes=nodes,
            workloads=("work/n1",),
            actions={each.uid: f"opskit-reboot-{n:010x}" for n, each in enumerate(nodes)},
            done=tuple(each.uid for each in done),
        )

    node = world.node("n1")
    full = as_first_released(4000)
    spare = 2**20 - len(msgspec.json.encode(full))
    text = msgspec.json.encode(replace(full, message="x" * (spare - 20))).decode()
    assert 2**20 - 20 < len(text) <= 2**20
    metadata = m.metadata(f"{LOCKS}/{full.id}", labels={"opskit.dev/rollout": "open"})
    world.admin.create({"kind": "ConfigMap", "metadata": metadata, "data": {"record.json": text}})
    world.server.admit = refuse_what_is_too_large
    if how == "resumed":
        ended = outcome_of(world, lambda cluster: finish(cluster, resume(cluster, full.id)))
    else:
        ended = outcome_of(world, lambda cluster: abort(cluster, full.id))
    assert ended.message.startswith(f"{4000 + (how == 'resumed'):,} of 4,001 nodes done.")
