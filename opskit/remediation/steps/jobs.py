"""A batch Job that an action runs on one node, made from a site's template."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from opskit.errors import ApiError, Forbidden, InvalidInput, NotFound
from opskit.kube.transport import without_advice
from opskit.model.base import is_true
from opskit.model.decoding import Json
from opskit.model.kinds import BATCH_JOBS, EVENTS, PODS, RUNTIME_CLASSES
from opskit.model.pod import Pod
from opskit.model.workloads import BatchJob
from opskit.remediation.engine.blocker import Blocker, Code, Note
from opskit.remediation.engine.draft import Draft, Remark
from opskit.remediation.engine.outages import is_outage
from opskit.remediation.engine.run import Run
from opskit.support.strict import read_text
from opskit.support.yaml_text import yaml_documents

_KEPT_AT_LEAST = 3600
"""In seconds. The finished Job is the only proof that it ran."""


def from_template(path: Path, image: str, node: str, env: Mapping[str, str | Json]) -> Json:
    """A Job whose one pod runs once, on that node. A value in `env` may be a `valueFrom`."""
    try:
        job: Json = yaml_documents(read_text(path), path)[0]
        pod = job["spec"]["template"]["spec"]
        container = container_of(job)
        listed = container.get("env") or ()
    except (LookupError, TypeError, AttributeError):
        raise InvalidInput(
            f"{path} is not a Job with spec.template.spec.containers. Correct the template."
        ) from None
    try:
        theirs = [item for item in listed if item["name"] not in env]
    except (LookupError, TypeError):
        raise InvalidInput(
            f"{path}: `env` must be a list, with a `name` in each item. Correct the template."
        ) from None
    container["env"] = theirs + [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in env.items()
    ]
    container["image"] = image or container.get("image")
    pod |= {"nodeName": node, "restartPolicy": "Never"}
    if isinstance(kept := job["spec"].get("ttlSecondsAfterFinished"), int):
        job["spec"]["ttlSecondsAfterFinished"] = max(kept, _KEPT_AT_LEAST)
    job["spec"] |= {"backoffLimit": 0, "parallelism": 1, "completions": 1}
    return job


def container_of(job: Json) -> Json:
    container: Json = job["spec"]["template"]["spec"]["containers"][0]
    return container


def try_out(draft: Draft, spec: Callable[[], Json], what: str, setting: str) -> Iterator[Remark]:
    """Whatever would stop the Job that `spec` makes. `setting` names its template."""
    try:
        made = spec()
        if draft.cluster.writable:
            yield from _dry_run(draft, made, what, setting)
    except InvalidInput as error:
        yield Blocker(Code.ROUTE, str(error))
    except NotFound:
        pass  # The lock namespace is missing, and the plan says so already.
    except ApiError as error:
        if is_outage(error):
            raise
        refused = f"The {what} pod would be refused: {without_advice(error)}"
        yield Blocker(Code.ROUTE, f"{refused} Mend that, or change the pod with `{setting}`.")


def _dry_run(draft: Draft, spec: Json, what: str, setting: str) -> Iterator[Remark]:
    """Admission sees the Job and then, with other rules, its pod."""
    api = draft.api
    namespace = draft.cluster.lock_namespace
    pod = spec["template"]
    metadata = {"generateName": "opskit-dry-run-", "namespace": namespace}
    if api.allows("create", BATCH_JOBS, namespace):
        api.dry_run(BATCH_JOBS, {"metadata": metadata, "spec": spec})
    if api.allows("create", PODS, namespace):
        api.dry_run(PODS, {"metadata": pod.get("metadata", {}) | metadata, "spec": pod["spec"]})
        return
    yield Note(f"The {what} pod was not checked: you may not create pods in {namespace}.")
    runtime = pod["spec"].get("runtimeClassName")
    if runtime and api.allows("get", RUNTIME_CLASSES) and not api.get(RUNTIME_CLASSES, runtime):
        message = f"There is no RuntimeClass {runtime}. Change the pod with `{setting}`."
        yield Blocker(Code.ROUTE, message)


def has_ended(job: BatchJob) -> bool:
    return any(is_true(job.status.conditions, each) for each in ("Complete", "Failed"))


def pod_of(run: Run, job: BatchJob, node: str) -> Pod | None:
    pods = run.api.pods_on(node)
    return next((pod for pod in pods if pod.controller and pod.controller.uid == job.uid), None)


def why_no_pod(run: Run, job: str) -> str:
    about = {"involvedObject.name": job, "reason": "FailedCreate"}
    try:
        events = run.api.listing(EVENTS, run.namespace, about).items
    except Forbidden:
        return ""
    return events[-1].text if events else ""
