"""Logs are fetched when a pod fails, and not when its case file is written."""

import threading
from datetime import timedelta

import pytest

import opskit
from opskit.cluster.cases import case_files
from opskit.model.kinds import PODS
from opskit.recorder.folder import Folder, Limits
from opskit.recorder.meters import Meters
from opskit.recorder.recorder import Recorder
from opskit.recorder.triggers import JobKey
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from opskit.support.text import utcnow
from tests.support.faults import intercept
from tests.support.incidents import ECC, INDEX, STEPS, answer


class Idle:
    """A recorder that watches a job of two pods, and writes nothing until it is asked."""

    def __init__(self, bed, folder):
        self.bed, self.folder, self.meters = bed, folder, Meters()
        self.began = utcnow() - timedelta(hours=1)
        self.nodes = [bed.node(), bed.node()]
        self.pods = [self._pod(0, STEPS), self._pod(1, ECC)]
        self.cluster = bed.connect()
        limits = Limits(2**30, timedelta(days=1))
        self.recorder = Recorder(self.cluster, Folder(folder, limits, self.meters), self.meters)
        self.recorder.start()

    def _pod(self, index, log):
        labels = {"job-name": "train", INDEX: str(index)}
        node, status = self.nodes[index], m.running(self.began)
        return self.bed.pod(node, 8, status=status, labels=labels, annotations={m.LOG: log})

    def fail(self):
        # In the very second of its deletion, the exit would seem to be the deletion's doing.
        ended = utcnow() - timedelta(seconds=5)
        self.bed.admin.set_status("Pod", self.pods[1], m.exited(1, "", self.began, ended))

    def logs(self, outcome):
        return self.meters.registry.get_sample_value(
            "opskit_recorder_logs_total", {"outcome": outcome}
        )

    def verdict_once_the_pods_are_gone(self):
        for pod in self.pods:
            self.bed.admin.delete("Pod", pod)
        until(lambda: len(self.cluster.past(PODS).all()) == 2)
        until(lambda: not self.recorder._race.is_running(JobKey(self.bed.namespace, "train")))
        stop = threading.Event()
        stop.set()
        self.recorder.run(stop)
        (case,) = case_files(self.folder)
        return opskit.investigate(opskit.load(case.path), self.bed.namespace, "train")


@pytest.fixture
def idle(bed, tmp_path):
    return Idle(bed, tmp_path / "cases")


def test_pods_that_go_before_the_first_write_leave_their_logs(idle):
    idle.fail()
    until(lambda: idle.logs("caught") == 2, "the logs of the pod and of its peer")
    found = idle.verdict_once_the_pods_are_gone()
    assert answer(found) == ("node", idle.nodes[1], idle.nodes[1:])
    assert "Read the logs of 2 of 2 pods" in " ".join(found.notes)


def test_a_lost_race_leaves_the_nodes_and_blames_none(idle):
    def once_they_are_gone(method, path, send):
        if "/log" in path:
            until(lambda: not idle.bed.admin.items("Pod", idle.bed.namespace))
        return send()

    intercept(idle.cluster, once_they_are_gone)
    idle.fail()
    found = idle.verdict_once_the_pods_are_gone()
    assert (found.verdict, list(found.placement["node"])) == ("inconclusive", idle.nodes)
    assert "Read the logs of 0 of 2 pods" in " ".join(found.notes)
    assert (idle.logs("caught"), idle.logs("missed") > 0) == (0, True)
