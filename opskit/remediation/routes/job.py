"""Reset GPUs with a Job on the node, while the GPU Operator's services are stopped."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from opskit.cluster.journal_labels import NODE_UID
from opskit.config import GpuReset
from opskit.errors import InvalidInput
from opskit.model.base import find_condition
from opskit.model.decoding import Json
from opskit.model.journal import Options, SignalOutcome
from opskit.model.kinds import BATCH_JOBS
from opskit.model.pod import Pod
from opskit.model.workloads import BatchJob
from opskit.remediation.engine.blocker import Note
from opskit.remediation.engine.draft import Draft, Remark, needs
from opskit.remediation.engine.run import Run
from opskit.remediation.engine.spec import Done, Route, Step, Stop, Wait
from opskit.remediation.steps import jobs, services, signal
from opskit.remediation.steps.health import unchanged_and_healthy
from opskit.support.text import duration_text


def job_spec(settings: GpuReset, node: str, options: Options) -> Json:
    path = Path(settings.template or Path(__file__).with_name("reset_job.yaml"))
    assert options.gpus or options.all_gpus  # To the reset image, an empty list means every GPU.
    ours = {"NVIDIA_GPU_RESETS": ",".join(options.gpus), "NODE_NAME": node}
    job = jobs.from_template(path, settings.image, node, ours)
    if not jobs.container_of(job)["image"]:
        raise InvalidInput(
            "No reset image is set, and opskit will not guess one to run privileged. Set "
            "`gpu_reset.image` in opskit.toml to the gpu-reset image of an NVSentinel release."
        )
    return dict(job["spec"])


def _check(draft: Draft) -> Iterator[Remark]:
    if draft.is_for_a_runner:
        return
    yield from needs("get create delete", BATCH_JOBS, draft.cluster.lock_namespace)
    spec = partial(job_spec, draft.config.gpu_reset, draft.node.name, draft.options)
    yield from jobs.try_out(draft, spec, "reset", "gpu_reset.template")
    if not (draft.config.gpu_reset.template or any(_is_driver(f.pod) for f in draft.fates)):
        yield Note("No driver pod runs here. If the host has the driver, set `gpu_reset.template`.")
    if not draft.config.gpu_reset.services.keys() & draft.node.labels.keys():
        yield Note("No GPU service here can be stopped. One that holds a GPU would fail the reset.")


def _is_driver(pod: Pod) -> bool:
    return "driver" in pod.labels.get("app", "") + pod.labels.get("app.kubernetes.io/component", "")


def _create(run: Run) -> Done:
    def manifest() -> Json:
        labels = {NODE_UID: run.target.uid}
        metadata = {"name": run.journal.id, "namespace": run.namespace, "labels": labels}
        spec = job_spec(run.config.gpu_reset, run.target.name, run.options)
        return {"metadata": metadata, "spec": spec}

    return signal.create_once(run, BATCH_JOBS, manifest)


def _job(run: Run) -> BatchJob | None:
    return run.api.get(BATCH_JOBS, run.journal.id, run.namespace)


def _has_a_pod(run: Run, job: BatchJob) -> bool:
    return jobs.pod_of(run, job, run.target.name) is not None


def _no_job(run: Run) -> Stop:
    """It may have run and been deleted. While their services are off, GPUs cannot be judged."""
    message = f"There is no reset Job. {signal.UNKNOWN}. Plan again if it is still needed."
    ran = signal.signal_of(run).outcome is SignalOutcome.ACCEPTED
    if not ran and unchanged_and_healthy(run):
        return Stop(message, keep_cordon=False)
    advice = f"If not, check the GPUs, then run `opskit act uncordon {run.target.name}`."
    return Stop(f"{message} {advice}", keep_cordon=True)


def _await(run: Run) -> Done | Wait:
    job = _job(run)
    seconds = run.timeouts.gpu_reset
    advice = f"See `kubectl logs -n {run.namespace} job/{run.journal.id}`."
    if job is None:
        raise _no_job(run)
    no_pod = "" if _has_a_pod(run, job) else jobs.why_no_pod(run, job.name)
    if no_pod:
        advice = f"Its pod cannot be created: {no_pod}"
    if failure := find_condition(job.status.conditions, "Failed"):
        then = "" if no_pod else " Try a reboot."
        raise Stop(f"The reset Job failed ({failure.reason}). {advice}{then}")
    if jobs.has_ended(job):
        return Done("The Job succeeded")
    late = Stop(f"The reset Job did not finish in {duration_text(seconds)}. {advice}")
    return Wait(
        advice if no_pod else "Waiting: the reset Job has not finished", seconds, expired=late
    )


def _restore(run: Run) -> Done | Wait:
    """Services must not come back in mid-reset, and a Job that never began must not begin later."""
    job = _job(run) if run.journal.signal else None
    if job is None or jobs.has_ended(job):
        return services.start_services(run)

    def delete_it() -> Done:
        run.api.delete(BATCH_JOBS, job)
        run.remark("The reset Job was unfinished, and has been deleted.")
        return services.start_services(run)

    if not _has_a_pod(run, job):
        return delete_it()
    return Wait("Waiting: the reset Job is running", run.timeouts.gpu_reset, expired=delete_it)


ROUTE = Route(
    "job",
    "a privileged Job on the node",
    (
        Step(
            "stop-services",
            "Stop the GPU Operator's services",
            services.stop_services,
            undo=Step("restore-services", "Restore their labels", _restore),
        ),
        Step(signal.SIGNAL, "Start the reset Job", _create, check=_check),
        Step("reset", "Wait for the reset", _await),
        Step("start-services", "Start the services again", services.start_services),
    ),
)
