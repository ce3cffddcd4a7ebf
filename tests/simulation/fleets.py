"""Small fleets for rollouts, and the trouble that they can have."""

from opskit.sandbox import manifests as m
from opskit.sandbox.simulated.cloud import INCURABLE
from tests.simulation.referee import LOCKS


def fleet(world, size, budget=100):
    world.referee.budget = budget
    return [world.add_node(f"m{number}") for number in range(size)]


def tainted(world):
    nodes = world.server.all("nodes")
    return [node["metadata"]["name"] for node in nodes if node["spec"].get("taints")]


def pods(world, job):
    found = (pod for pod in world.server.all("pods") if pod["metadata"]["name"].startswith(job))
    return [pod["status"]["phase"] for pod in found]


def spoil(world, name):
    world.admin.patch("Node", name, {"metadata": {"annotations": {INCURABLE: "yes"}}})
    world.admin.set_conditions(name, m.xid(name, 79, "gone", "RESTART_BM"))


def lock(world, name, seconds=None):
    world.admin.create({"kind": "Lease", "metadata": m.metadata(f"{LOCKS}/{name}")})
    if seconds:
        world.at(seconds, lambda: world.admin.delete("Lease", f"{LOCKS}/{name}"))


def the_rollout(world):
    return next(iter(world.referee.rollouts))
