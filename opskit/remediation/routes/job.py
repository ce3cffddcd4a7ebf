"""Reset GPUs with a Job on the node, while the GPU Operator's services are stopped."""

from collections.abc import Collection
from pathlib import Path

from opskit.config import GpuReset
from opskit.errors import InvalidInput
from opskit.model.base import find_condition, is_true
from opskit.model.decoding import Json
from opskit.model.journal import Options, State
from opskit.model.kinds import BATCH_JOBS
from opskit.model.node import Node
from opskit.model.pod import Pod
from opskit.remediation.engine.context import Context, Stop, Task
from opskit.remediation.steps.health import present, shortfall, wait_for
from opskit.remediation.steps.signal import UNKNOWN, as_it_was, create_once
from opskit.support.strict import read_text
from opskit.support.text import some, span
from opskit.support.yaml_text import yaml_documents


def job_spec(settings: GpuReset, node: str, options: Options) -> Json:
    path = Path(settings.template or Path(__file__).with_name("reset_job.yaml"))
    assert options.gpus or options.all_gpus  # To the reset image, an empty list means every GPU.
    ours = {"NVIDIA_GPU_RESETS": ",".join(options.gpus), "NODE_NAME": node}
    try:
        spec: Json = yaml_documents(read_text(path), path)[0]["spec"]
        pod = spec["template"]["spec"]
        container = pod["containers"][0]
        env = [item for item in container.get("env", []) if item["name"] not in ours]
    except (LookupError, TypeError, AttributeError):
        raise InvalidInput(
            f"{path} is not a Job with spec.template.spec.containers. Correct the template."
        ) from None
    container["env"] = env + [{"name": name, "value": value} for name, value in ours.items()]
    container["image"] = settings.image or container.get("image")
    if not container["image"]:
        raise InvalidInput(
            "No reset image is set, and opskit will not guess one to run privileged. Set "
            "`gpu_reset.image` in opskit.toml to the gpu-reset image of an NVSentinel release."
        )
    pod |= {"nodeName": node, "restartPolicy": "Never"}
    return spec | {"backoffLimit": 0, "parallelism": 1, "completions": 1}


def _services(context: Context, pods: Collection[Pod]) -> list[Pod]:
    """The pods that run only while one of the labels that we switched off is on."""
    labels = context.journal.earlier_labels
    apps = {context.config.gpu_reset.services.get(label) for label in labels} - {None, ""}
    return [
        pod
        for pod in pods
        if not pod.finished
        and (pod.labels.get("app") in apps or not labels.keys().isdisjoint(pod.spec.node_selector))
    ]


def _stop_services(context: Context) -> str:
    node = context.before_harm()
    if not context.journal.earlier_labels:  # Recorded first, so that whoever resumes can restore.
        switches = context.config.gpu_reset.services
        context.owned.update(
            earlier_labels={k: "true" for k in switches if node.labels.get(k) == "true"}
        )
    earlier = context.journal.earlier_labels

    def switch_off(node: Node) -> Json | None:
        labels = {key: "false" for key, value in earlier.items() if node.labels.get(key) == value}
        return {"metadata": {"labels": labels}} if labels else None

    def obstacle() -> str:
        running = _services(context, context.api.pods_on(node.name))
        return f"{some(pod.name for pod in running)} still running" if running else ""

    context.edit_node(switch_off)
    if why := wait_for(context, context.timeouts.gpu_services, obstacle):
        raise Stop(State.FAILED, f"The GPU services did not stop, so nothing was reset: {why}.")
    return (
        f"Stopped {some(key.rpartition('.')[2] for key in earlier)}" if earlier else "None run here"
    )


def _create_job(context: Context) -> str:
    def body() -> Json:
        metadata = {"name": context.journal.id, "namespace": context.namespace}
        spec = job_spec(context.config.gpu_reset, context.machine.name, context.options)
        return {"metadata": metadata, "spec": spec}

    return create_once(context, BATCH_JOBS, body)


def _unfinished(context: Context) -> str:
    job = context.api.get(BATCH_JOBS, context.journal.id, context.namespace)
    ended = job is None or any(is_true(job.status.conditions, c) for c in ("Complete", "Failed"))
    return "" if ended else "the reset Job has not finished"


def _await_job(context: Context) -> str:
    name, seconds = context.journal.id, context.timeouts.gpu_reset
    logs = f"See `kubectl logs -n {context.namespace} job/{name}`."
    if wait_for(context, seconds, lambda: _unfinished(context)):
        raise Stop(State.FAILED, f"The reset Job did not finish in {span(seconds)}. {logs}")
    job = context.api.get(BATCH_JOBS, name, context.namespace)
    if job is None:
        message = f"There is no reset Job. {UNKNOWN}. Plan again if it is still needed."
        raise Stop(
            State.FAILED,
            message,
            keep_cordon=None if _accepted(context) else not as_it_was(context),
        )
    if failure := find_condition(job.status.conditions, "Failed"):
        raise Stop(State.FAILED, f"The reset Job failed ({failure.reason}). {logs} Try a reboot.")
    return "The Job succeeded"


def _accepted(context: Context) -> bool:
    return bool(context.journal.signal and context.journal.signal.outcome == "accepted")


def _restore_services(context: Context) -> str:
    def switch_on(node: Node) -> Json | None:
        # A value that is no longer our "false" belongs to someone else, such as a driver upgrade.
        earlier = context.journal.earlier_labels
        labels = {key: value for key, value in earlier.items() if node.labels.get(key) == "false"}
        return {"metadata": {"labels": labels}} if labels else None

    # Services must not come back in mid-reset, and a Job that never began must not begin later.
    seconds = context.timeouts.gpu_reset
    overdue = context.journal.signal and wait_for(context, seconds, lambda: _unfinished(context))
    if overdue and (job := context.api.get(BATCH_JOBS, context.journal.id, context.namespace)):
        context.owned.fence()
        context.api.delete(BATCH_JOBS, job)
    return "" if context.edit_node(switch_on) else "Nothing to restore"


def _verify(context: Context) -> str:
    def obstacle() -> str:
        now = _services(context, context.api.pods_on(context.machine.name))
        before = _services(context, context.journal.pods)
        missing = {_family(p) for p in before} - {_family(p) for p in now if p.ready} - {""}
        return (
            f"{some(sorted(missing))} not Ready"
            if missing
            else shortfall(context, present(context))
        )

    if why := wait_for(context, context.timeouts.gpu_services, obstacle):
        raise Stop(State.FAILED, f"The reset ran, but {why}. Try a reboot.")
    return f"{present(context).gpus} of {context.machine.gpus} GPUs"


def _family(pod: Pod) -> str:
    owner = pod.controller
    return owner.name if owner and owner.kind == "DaemonSet" else ""


STOP_SERVICES = Task("stop-services", "Stop the GPU Operator's services", _stop_services)
CREATE_JOB = Task("signal", "Start the reset Job", _create_job)
AWAIT_JOB = Task("reset", "Wait for the reset", _await_job)
START_SERVICES = Task("start-services", "Start the services again", _restore_services)
RESTORE_SERVICES = Task("restore-services", "Restore their labels", _restore_services, cleanup=True)
GPUS_BACK = Task("verify", "Verify that the GPUs are back", _verify)
