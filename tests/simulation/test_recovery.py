"""Resuming and aborting when the world has moved on."""

import grpc
import pytest

from opskit.provider.server import Failure
from opskit.remediation import abort
from opskit.sandbox import manifests as m
from tests.simulation.memory_api import Refusal
from tests.simulation.people import act, after, die, outcome_of, submit, take_over, the_action
from tests.simulation.referee import LOCKS


def aborting(world):
    return lambda cluster: abort(cluster, the_action(world))


def trip_the_breaker(world):
    metadata = m.metadata(f"{LOCKS}/circuit-breaker")
    world.admin.create({"kind": "ConfigMap", "metadata": metadata, "data": {"status": "TRIPPED"}})


def lose_the_provider(world):
    def unknown(*_):
        raise Failure(grpc.StatusCode.UNAUTHENTICATED, "The token is stale.")

    world.cloud.preflight = unknown


@pytest.mark.parametrize(
    ("change", "code"), [(trip_the_breaker, "circuit-breaker"), (lose_the_provider, "route")]
)
def test_a_resume_refuses_before_it_evicts(world, change, code):
    outcome_of(world, submit("reboot"))
    change(world)
    refusal = outcome_of(world, take_over(world))
    assert (refusal.codes, "It stays open" in str(refusal)) == ({code}, True)
    assert (len(world.api.pods_on("n1")), world.node("n1").cordoned) == (2, False)
    assert outcome_of(world, aborting(world)).state == "cancelled"


def test_an_abort_gets_through_a_freeze_on_nodes(world):
    def freeze(request):
        if (request.method, request.plural) == ("PATCH", "nodes"):
            raise Refusal(403, "admission webhook denied the request: change freeze")

    outcome_of(world, submit("drain"))
    world.server.admit = freeze
    assert outcome_of(world, aborting(world)).state == "cancelled"
    assert world.server.all("leases") == []


def damage(world):
    id = the_action(world)
    # The referee goes by journals, and cannot judge this.
    world.server.listeners.remove(world.referee._changed)
    world.referee.write_begins = lambda *_: None
    world.admin.patch("ConfigMap", f"{LOCKS}/{id}", {"data": {"details.json": "{oops"}})
    return id


def test_closing_a_damaged_journal_does_not_set_the_janitor_off(world):
    outcome_of(world, act("reboot", route="janitor"), after("POST", "rebootnodes", die))
    id, boot = damage(world), world.node("n1").boot_id
    assert f"RebootNode/{id} is deleted." in outcome_of(world, aborting(world)).message
    outcome_of(world, lambda cluster: cluster.api.clock.sleep(60))
    assert (world.node("n1").boot_id, world.server.all("leases")) == (boot, [])
    assert "{oops" in world.server.get("configmaps", id, LOCKS)["data"]["damaged.txt"]


@pytest.mark.parametrize(
    ("script", "plural", "remedy"),
    [
        (act("gpu-reset", gpus="all", route="job"), "jobs", f"kubectl delete -n {LOCKS} job"),
        (act("migrate", route="holds"), "reservations", "kubectl delete reservations -l"),
        (act("migrate", route="koordinator"), "podmigrationjobs", "delete podmigrationjobs -l"),
    ],
)
def test_closing_a_damaged_journal_names_what_goes_on(world, script, plural, remedy):
    def die_and_stand_still(process):
        world.controllers = []
        die(process)

    outcome_of(world, script, after("POST", plural, die_and_stand_still))
    damage(world)
    assert remedy in outcome_of(world, aborting(world)).message
