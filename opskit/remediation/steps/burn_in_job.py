"""The Job of a burn-in, and what a plan can find out about it."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from opskit import config
from opskit.detection.findings import faults_of
from opskit.errors import InvalidInput, did_you_mean
from opskit.kube.api import Api
from opskit.model.decoding import Json
from opskit.model.journal import Tested
from opskit.model.kinds import BATCH_JOBS, NODES, PODS
from opskit.model.node import Node
from opskit.model.policy import Policy
from opskit.model.quantity import is_gpu
from opskit.remediation.checks import guards
from opskit.remediation.checks.actors import other_actors
from opskit.remediation.engine import admission
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft, Need, Remark, needs
from opskit.remediation.engine.records import past_actions
from opskit.remediation.steps import jobs
from opskit.support.text import duration_text, name_list, stamp

ACTION = "opskit.dev/burn-in"
"""On its Jobs and their pods, with the action's id."""
PAIR = "opskit.dev/pair"
"""On a template that can test two nodes, and on the pods of such a test."""
_BUILT_IN = ("dcgm", "nccl")
_GPU = "nvidia.com/gpu"
_OWN_ADDRESS = {"fieldRef": {"fieldPath": "status.podIP"}}
_BACKSTOP = 120
"""Seconds past the timeout at which the cluster ends it, should its runner have died."""


def settings_of(settings: config.Config, name: str) -> config.BurnIn:
    if name in settings.burn_in:
        return settings.burn_in[name]
    hint = did_you_mean(name, settings.burn_in)
    add = f" Add [burn_in.{name or 'dcgm'}] with an `image` to opskit.toml."
    raise InvalidInput(f"No burn-in {f'named {name!r} ' if name else ''}is set up.{hint or add}")


def job_spec(settings: config.Config, policy: Policy, node: Node, id: str, first: str = "") -> Json:
    """`first` is the address of the peer's pod, for the second of a pair."""
    name = policy.burn_in
    test = settings_of(settings, name)
    env: dict[str, str | Json] = {key: str(value) for key, value in test.env.items()}
    env |= {
        "NODE_NAME": node.name,
        "GPUS": str(node.gpus),
        "NNODES": "2" if policy.peer else "1",
        "NODE_RANK": "1" if first else "0",
        "MASTER_ADDR": first or _OWN_ADDRESS,
    }
    job = _from_its_template(name, test, node.name, env)
    if policy.peer and PAIR not in ((job.get("metadata") or {}).get("annotations") or {}):
        raise InvalidInput(f"The {name} burn-in tests one node. Leave out the peer, or use nccl.")
    _give_it_the_gpus(job, node, name)
    template = job["spec"]["template"]
    metadata = template["metadata"] = template.get("metadata") or {}
    pair = {PAIR: "true"} if policy.peer else {}
    metadata["labels"] = {**(metadata.get("labels") or {}), ACTION: id, **pair}
    return {**job["spec"], "activeDeadlineSeconds": math.ceil(test.timeout) + _BACKSTOP}


def problems_with(settings: config.Config) -> Iterator[str]:
    """What would stop one of these settings' burn-ins on any node."""
    for name, test in settings.burn_in.items():
        try:
            _from_its_template(name, test, "", {})
        except InvalidInput as error:
            yield str(error)


def _from_its_template(
    name: str, test: config.BurnIn, node: str, env: Mapping[str, str | Json]
) -> Json:
    if not (test.template or name in _BUILT_IN):
        raise InvalidInput(f"Set `burn_in.{name}.template`. Only dcgm and nccl come with one.")
    path = Path(test.template or Path(__file__).with_name(f"burn_in_{name}.yaml"))
    job = jobs.from_template(path, test.image, node, env)
    if not jobs.container_of(job)["image"]:
        raise InvalidInput(f"Set `burn_in.{name}.image` in opskit.toml. opskit guesses no image.")
    return job


def _give_it_the_gpus(job: Json, node: Node, name: str) -> None:
    """All of them, unless the template asks for its own."""
    container = jobs.container_of(job)
    resources = container["resources"] = container.get("resources") or {}
    limits = resources["limits"] = resources.get("limits") or {}
    if any(map(is_gpu, limits)) or resources.get("claims"):
        return
    if _GPU not in node.status.capacity:
        raise InvalidInput(
            f"{node.name} offers no {_GPU}. Ask for its devices in `burn_in.{name}.template`."
        )
    limits[_GPU] = str(node.gpus)


def check(draft: Draft) -> Iterator[Remark]:
    policy = draft.options.policy
    namespace = draft.cluster.lock_namespace
    if policy.peer:
        yield from _about_the_peer(draft)
    if draft.is_for_a_runner:
        return
    yield from needs("get create delete", BATCH_JOBS, namespace)
    yield Need("get", PODS, namespace, "log")
    spec = partial(job_spec, draft.config, policy, draft.node, "dry-run")
    found = list(jobs.try_out(draft, spec, "burn-in", f"burn_in.{policy.burn_in}.template"))
    yield from found
    if not any(isinstance(each, Blocker) for each in found):
        limit = duration_text(settings_of(draft.config, policy.burn_in).timeout)
        yield Note(f"It stays cordoned unless the {policy.burn_in} burn-in passes within {limit}.")


def _about_the_peer(draft: Draft) -> Iterator[Blocker | Note]:
    policy = draft.options.policy
    peer = draft.api.get(NODES, policy.peer)
    if why := why_unfit(draft.config, draft.api, peer, draft.node):
        yield Blocker(Code.PEER, f"{policy.peer} is no good peer: {why}. Choose another.")
    if peer is None:
        return
    yield from guards.off_limits(draft.config, policy, peer)
    yield from admission.preview(draft.cluster, peer, policy, budgeted=False)
    busy = (each for each in other_actors(draft.api, peer, ()) if isinstance(each, Blocker))
    yield from (Blocker(Code.PEER, each.message) for each in busy)
    tests = (journal.details.burn_in for journal in past_actions(draft.cluster, peer.uid))
    last = next((each for each in reversed(list(tests)) if each and each.result), None)
    if last and last.result is Tested.FAILED:
        yield Blocker(Code.PEER, f"{peer.name} failed {last}, its last. Choose another peer.")
    proof = f"It passed {last} at {stamp(last.finished)}" if last else ""
    known = proof if last and last.result is Tested.PASSED else "That it is good is your word"
    yield Note(f"{peer.name} is locked for the test, and its GPUs are used. {known}.")


def why_unfit(settings: config.Config, api: Api, peer: Node | None, node: Node) -> str:
    if peer is None:
        return "there is no such node"
    if peer.uid == node.uid:
        return "it is the node under test"
    if not peer.ready or peer.cordoned:
        return "it is cordoned" if peer.ready else "it is not Ready"
    if faults := faults_of(settings, peer):
        return f"it has a fault ({name_list(each.detector for each in faults)})"
    if peer.gpus != max(node.gpus, node.gpu_capacity):
        return f"it has {peer.gpus} GPUs, and {node.name} has {node.gpu_capacity}"
    busy = [pod.key for pod in api.pods_on(peer.name) if pod.gpus and not pod.finished]
    return f"{name_list(busy)} has its GPUs" if busy else ""
