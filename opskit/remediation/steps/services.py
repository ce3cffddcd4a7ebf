"""The GPU Operator's services, which hold the GPUs open and so must stop for a reset."""

import dataclasses
from collections.abc import Iterable, Iterator

from opskit.cluster.journal_labels import NODE_UID
from opskit.config import Config
from opskit.model.decoding import Json
from opskit.model.kinds import BATCH_JOBS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Step, Stop, Wait
from opskit.remediation.steps.jobs import has_ended
from opskit.remediation.steps.switches import GPU_SERVICES
from opskit.support.text import name_list


def switched_on(config: Config, node: Node) -> list[str]:
    return [key for key in config.gpu_reset.services if node.labels.get(key) == "true"]


def left_off(config: Config, node: Node) -> list[str]:
    """The labels that an action switched off, and that nothing has switched on again."""
    earlier = GPU_SERVICES.earlier(node, config.gpu_reset.services)
    return [key for key in earlier if node.labels.get(key) == GPU_SERVICES.value]


def pods_of_services(run: Run, pods: Iterable[Pod]) -> list[Pod]:
    """Those that run only while one of the labels that this action switched off is on."""
    labels = run.journal.earlier_labels
    apps = {run.config.gpu_reset.services.get(label) for label in labels} - {None, ""}
    return [
        pod
        for pod in pods
        if not pod.finished
        and (pod.labels.get("app") in apps or not labels.keys().isdisjoint(pod.spec.node_selector))
    ]


def stop_services(run: Run) -> Done | Wait:
    node = run.before_harm()
    if not run.journal.earlier_labels:
        keys = [*switched_on(run.config, node), *left_off(run.config, node)]
        run.owned.update(earlier_labels=dict.fromkeys(keys, "true"))
    keys = list(run.journal.earlier_labels)

    def switch_off(node: Node) -> Json | None:
        ours = [key for key in keys if node.labels.get(key) in ("true", GPU_SERVICES.value)]
        return GPU_SERVICES.switch(node, ours)

    run.edit_node(switch_off)
    if running := pods_of_services(run, run.api.pods_on(node.name)):
        why = f"{name_list(pod.name for pod in running)} still running"
        late = Stop(f"The GPU services did not stop, so nothing was reset: {why}.")
        return Wait(f"Waiting: {why}", run.timeouts.gpu_services, expired=late)
    names = name_list(key.rpartition(".")[2] for key in keys)
    return Done(f"Stopped {names}" if keys else "None run here")


def start_services(run: Run) -> Done:
    def switch_on(node: Node) -> Json | None:
        keys = (*run.journal.earlier_labels, *left_off(run.config, node))
        return GPU_SERVICES.restore(node, dict.fromkeys(keys, "true"))

    return Done("" if run.edit_node(switch_on) else "Nothing to restore")


def _about_leftovers(draft: Draft) -> Iterator[Blocker | Note]:
    if keys := left_off(draft.config, draft.node):
        yield Note(f"An earlier reset left {', '.join(keys)} off. This switches that on again.")
    resets = dataclasses.replace(BATCH_JOBS, label=f"{NODE_UID}={draft.node.uid}")
    for job in draft.api.all(resets, draft.cluster.lock_namespace):
        if not has_ended(job):
            message = f"Its reset Job, {job.key}, is unfinished. Let it finish, or delete it."
            yield Blocker(Code.OTHER_ACTOR, message, job.key)


RESUME_SERVICES = Step(
    "resume-services",
    "Start the services that an earlier reset left off",
    start_services,
    check=_about_leftovers,
    when=lambda draft: GPU_SERVICES.memo in draft.node.annotations,
)
