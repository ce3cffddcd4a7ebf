"""A job that failed in the way that a test needs, with no server."""

import os
from collections.abc import Mapping
from datetime import datetime, timedelta

import msgspec

from opskit.cluster.base import Cluster
from opskit.cluster.importers.capture import Capture
from opskit.cluster.importers.logs import SavedLog
from opskit.cluster.recorded import RecordedCluster
from opskit.config import load_config
from opskit.errors import InvalidInput
from opskit.model.decoding import Json
from opskit.model.kinds import RECORDED
from opskit.sandbox import manifests as m
from opskit.support.text import utcnow

_NAMESPACE = "test"
_JOB = "train"
_LABELS = {
    "batch.kubernetes.io/job-name": _JOB,
    "batch.kubernetes.io/job-completion-index": "{index}",
}


def failed_job(
    logs: Mapping[str, str],
    *,
    labels: Mapping[str, str] | None = None,
    config: str | os.PathLike[str] | None = None,
) -> Cluster:
    """Make a recording of healthy nodes on which the job `test/train` has just failed.

    The job has one pod with 8 GPUs on each node. It ran for two hours, and a minute ago all of its
    pods exited with code 1. So only your logs, sources and detectors can tell why.

    Args:
        logs: For each node, by name, the log of its pod. The pods are `train-0`, `train-1` and so
            on, in this order, and have the addresses 10.0.0.0, 10.0.0.1 and so on.
        labels: The pods' labels, in place of those of a batch Job, to test a framework of your
            own. `{index}` in a value becomes the pod's number.
        config: A settings file. By default it is found as `opskit.load` finds it.

    Returns:
        A read-only cluster, which needs no server.

    Raises:
        InvalidInput: `logs` is empty or is not text by node, or the settings cannot be read.

    Example:
        >>> from opskit.testing import failed_job
        >>> error = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
        >>> why = opskit.investigate(failed_job({"a": "", "b": error}), "test", "train")
        >>> print(why.verdict, why.suspects.node[0])
        node b
    """
    _require_text_by_node(logs)
    ended = utcnow().replace(microsecond=0) - timedelta(minutes=1)
    began = ended - timedelta(hours=2)
    capture = Capture("failed_job")
    for kind in RECORDED:  # There is none of these, which differs from their not being captured.
        capture.objects[kind] = {}
    objects = []
    for index, (node, log) in enumerate(logs.items()):
        pod = _pod(index, node, labels or _LABELS, began, ended)
        objects += [m.node(node, since=began - timedelta(days=7)), pod]
        meta = pod["metadata"]
        dated = "".join(f"{m.at(ended)} {line}\n" for line in log.splitlines())
        capture.logs.add_saved(SavedLog(_NAMESPACE, meta["name"], meta["uid"], "main", dated))
    capture.add(msgspec.Raw(msgspec.json.encode(objects)), "failed_job", ("v1", ""))
    capture.finish()
    return RecordedCluster(capture, load_config(config))


def _require_text_by_node(logs: object) -> None:
    if isinstance(logs, Mapping) and logs:
        words = [*logs.keys(), *logs.values()]
        if all(isinstance(word, str) for word in words) and "" not in logs:
            return
    raise InvalidInput(
        "`logs` must give the text of a log for each node's name, as in "
        '{"gpu-1": "", "gpu-2": "CUDA error: ..."}.'
    )


def _pod(
    index: int, node: str, labels: Mapping[str, str], began: datetime, ended: datetime
) -> Json:
    key = f"{_NAMESPACE}/{_JOB}-{index}"
    pod = m.pod(
        key,
        node,
        gpus=8,
        uid=m.stable_id(key),
        creationTimestamp=m.at(began),
        labels={name: str(value).replace("{index}", str(index)) for name, value in labels.items()},
    )
    address = f"10.0.{index // 256}.{index % 256}"
    return pod | {"status": m.exited(1, "", began, ended) | {"podIP": address}}
