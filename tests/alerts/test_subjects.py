"""The labels that real exporters and scrapes put on alerts."""

import pytest

from opskit.alerts.body import Alert
from opskit.alerts.subjects import Subjects
from opskit.errors import InvalidInput
from opskit.sandbox import manifests as m
from tests.support.objects import node, pod, recording


def owned_by(kind, name, host, ip, gpus=0):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "x", "uid": "x", "controller": True}
    status = m.running() | {"podIP": ip}
    return pod(name, host, status=status, gpus=gpus, namespace="mon", ownerReferences=[owner])


def subjects(config=None):
    address = [{"type": "InternalIP", "address": "10.1.0.2"}]
    return Subjects(
        recording(
            node("n1.example.com"),
            node("n2", addresses=address),
            owned_by("DaemonSet", "dcgm-1", "n2", "10.0.0.1"),
            owned_by("ReplicaSet", "state-1", "n1.example.com", "10.0.0.2"),
            owned_by("ReplicaSet", "serving-1", "n2", "10.0.0.3", gpus=1),
            owned_by("StatefulSet", "shard-0", "n2", "10.0.0.4"),
            config=config,
        )
    )


STATE = {"namespace": "mon", "pod": "state-1", "instance": "10.0.0.2:8080"}
DCGM = {"namespace": "mon", "pod": "dcgm-1", "instance": "10.0.0.1:9400"}


@pytest.mark.parametrize(
    ("labels", "about"),
    [
        ({"namespace": "ml", "job_name": "train", "job": "kube-state-metrics"}, ["ml/train"]),
        ({"namespace": "ml", "job_name": "train", "pod": "state-1"}, ["ml/train"]),
        ({"namespace": "ml", "pod": "train-3", "node": "n2"}, ["ml/train-3", "n2"]),
        (STATE | {"exported_namespace": "ml", "job_name": "train"}, ["ml/train"]),
        (STATE | {"node": "n2"}, ["n2"]),
        (DCGM | {"Hostname": "n2"}, ["n2"]),
        (DCGM, ["n2"]),
        (
            DCGM | {"exported_namespace": "ml", "exported_pod": "t-0", "Hostname": "n2"},
            ["ml/t-0", "n2"],
        ),
        (DCGM | {"instance": "10.0.0.2:8080"}, ["mon/dcgm-1"]),  # That pod itself is in trouble.
        ({"namespace": "mon", "pod": "serving-1", "instance": "10.0.0.3:80"}, ["mon/serving-1"]),
        ({"instance": "10.1.0.2:9100", "job": "node"}, ["n2"]),
        ({"namespace": "mon", "pod": "nvidia-dcgm-exporter-gone", "Hostname": "n2"}, ["n2"]),
        (STATE | {"pod": "shard-0", "node": "n2"}, ["n2"]),
        ({"namespace": "ml", "pod": "", "node": " n2 "}, ["n2"]),
    ],
)
def test_an_exporters_own_pod_is_not_the_subject(labels, about):
    assert list(map(str, subjects().of(Alert(labels)))) == about


@pytest.mark.parametrize("labels", [{}, {"job": "train"}, {"job_name": "train"}, STATE])
def test_one_that_names_nothing_says_what_it_needs(labels):
    with pytest.raises(InvalidInput, match=r"names no job and no node.*job_name.*\[alerts\]"):
        subjects().of(Alert(labels))


def test_a_team_names_its_own_labels(tmp_path):
    (settings := tmp_path / "s.toml").write_text(
        '[alerts]\nnamespace_labels = ["team"]\njob_labels = ["run"]\nnode_labels = ["box"]'
    )
    labels = {"team": "ml", "run": "train", "box": "n2", "node": "other"}
    assert list(map(str, subjects(settings).of(Alert(labels)))) == ["ml/train", "n2"]


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("n1", "n1.example.com"),
        ("n2.lan", "n2"),
        ("10.1.0.2:9100", "n2"),
        ("dcgm-1", "n2"),
        ("x", "x"),
    ],
)
def test_a_node_is_known_by_what_exporters_call_it(host, name):
    assert subjects().node_named(host) == name
