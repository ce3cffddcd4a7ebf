"""What a plan says to a request that is mistaken, or less than it seems."""

import pytest

import opskit
from opskit.errors import InvalidInput, NotFound
from opskit.remediation import prune
from opskit.sandbox import manifests as m
from tests.simulation.people import act, outcome_of


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda c: opskit.plan("drain", "n1", c), "The first argument is a cluster"),
        (lambda c: opskit.plan(c, "drain", "n1", overrides=True), "no override 'True'"),
        (lambda c: opskit.plan(c, "drain", "n1", reserve="no"), "True or False"),
        (lambda c: opskit.plan(c, "drain", "n1", route="csp"), "done one way"),
        (lambda c: opskit.plan_rollout(c, "drain", "n1"), "such as ['n1']"),
        (lambda c: opskit.plan_rollout(c, "drain", []), "The list of nodes is empty"),
        (lambda c: opskit.plan_rollout(c, "drain", selector={"a": "b"}), "A selector is text"),
        (lambda c: prune(c, 90), "timedelta(days=90)"),
    ],
)
def test_a_mistaken_argument_is_named(world, call, said):
    error = outcome_of(world, call)
    assert isinstance(error, InvalidInput | NotFound)
    assert said in str(error)


@pytest.mark.parametrize(
    ("gpus", "noted"), [("0000:99:00.0", True), ("0000:53:00.0", False), ("all", False)]
)
def test_a_reset_of_another_gpu_than_the_faulty_one(world, gpus, noted):
    world.admin.set_conditions("n1", m.xid("n1", 119, "GSP timeout", "COMPONENT_RESET"))
    notes = outcome_of(world, lambda c: opskit.plan(c, "gpu-reset", "n1", gpus=gpus).notes)
    assert any("which this does not reset" in note for note in notes) is noted


def test_a_rollouts_notes_say_which_node_they_are_about(world):
    outcome_of(world, act("reboot"))
    plan = outcome_of(world, lambda c: opskit.plan_rollout(c, "reboot", ["a-spare", "n1"]))
    assert [note for note in plan.notes if note.startswith("n1: The last reboot")]
    assert "Route: csp" in repr(plan)


def test_a_second_cordon_says_that_it_replaces_the_reason(world):
    def twice(cluster):
        act("cordon")(cluster)
        return opskit.plan(cluster, "cordon", "n1").notes

    assert any("in place of your last" in note for note in outcome_of(world, twice))
