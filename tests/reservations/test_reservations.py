import copy
import json
import time

import pytest

from opskit import reservations as r
from opskit.errors import Conflict, InvalidInput, NotFound
from opskit.model.base import Reference
from opskit.model.decoding import from_json
from opskit.sandbox import manifests as m
from tests.support.objects import at, node, recording

PLACED, REFUSED = (
    m.condition("Scheduled", "True"),
    m.condition("Scheduled", "False", "Unschedulable", "0/3 fit"),
)
EXPIRED = m.condition("Ready", "False", "Expired")
PREDICATES = (
    r.is_pending,
    r.is_scheduled,
    r.is_available,
    r.is_succeeded,
    r.is_failed,
    r.is_expired,
    r.unschedulable_condition,
)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CONTROLLER = {
    "apiVersion": "apps/v1",
    "kind": "ReplicaSet",
    "name": "rs",
    "uid": "u",
    "controller": True,
}


def hold(phase="", host="", *conditions, **status):
    return from_json(
        r.Reservation,
        {"status": {"phase": phase, "nodeName": host, "conditions": conditions, **status}},
    )


@pytest.mark.parametrize(
    ("reservation", "truths"),
    [
        (None, "FFFFFFF"),
        (r.Reservation(), "TFFFFFF"),
        (hold("Pending", "", REFUSED), "TFFFFFT"),
        (hold("Waiting", "n", PLACED), "FTFFFFF"),
        (hold("Available", "n", PLACED), "FTTFFFF"),
        (hold("Available", "n"), "FFTFFFF"),
        (hold("Available", "", PLACED), "FFFFFFF"),
        (hold("Succeeded", "n", PLACED), "FTFTFFF"),
        (hold("Failed", "n", PLACED, EXPIRED), "FTFFTTF"),
        (hold("Failed", "", EXPIRED), "FFFFTTF"),
        (hold("Failed", "", REFUSED, EXPIRED), "FFFFTTT"),
        (hold("Failed", "n", PLACED), "FTFFTFF"),
    ],
)
def test_the_truth_table(reservation, truths):
    assert "".join("T" if predicate(reservation) else "F" for predicate in PREDICATES) == truths


def test_the_view():
    view = hold("Succeeded", "n", REFUSED, PLACED, currentOwners=[{"name": "a"}, {"name": "b"}])
    assert (view.phase, view.node_name, view.bound_pod.name, hold().bound_pod) == (
        "Succeeded",
        "n",
        "a",
        None,
    )
    assert (view.needs_preemption, view.preempted_pods, view.owners, hold().conditions) == (
        False,
        (),
        (),
        (),
    )
    assert [r.find_condition(view, "Scheduled", why).status for why in ("", "Scheduled")] == [
        "False",
        "True",
    ]
    assert r.find_condition(view, "Ready") is None
    assert r.name_of(Reference(namespace="ns", name="x")) == ("ns", "x")


@pytest.mark.parametrize(
    ("spec", "expiry"),
    [
        ({"ttl": "1h30m"}, at(5400)),
        ({"ttl": "1h", "expires": m.at(at(60))}, at(60)),
        ({"ttl": "0s", "expires": m.at(at(60))}, None),
    ],
)
def test_expiry(spec, expiry):
    assert (
        from_json(
            r.Reservation, {"metadata": {"creationTimestamp": m.at(at(0))}, "spec": spec}
        ).expiry
        == expiry
    )


def a_pod(host="n1", owners=(CONTROLLER,), status=None, **spec):
    return m.pod("ns/p", host, 8, spec, uid="pod-uid", ownerReferences=list(owners)) | {
        "status": status or {}
    }


@pytest.mark.parametrize(
    ("pod", "owners"),
    [
        (
            a_pod(
                status={"phase": "Pending", "conditions": [m.condition("PodScheduled", "False")]}
            ),
            [{"object": {"kind": "Pod", "namespace": "ns", "name": "p", "uid": "pod-uid"}}],
        ),
        (a_pod(status={"phase": "Pending"}), [{"controller": CONTROLLER | {"namespace": "ns"}}]),
        (a_pod(owners=[CONTROLLER | {"controller": False}]), []),
        (a_pod(owners=[]), []),
    ],
)
def test_owners(pod, owners):
    assert r.owners_for(pod) == owners


def options(pod, ttl="", template=None, **keywords):
    given = {"template": template or {}, "reservationRef": {"name": "ref"}, "preemptionOptions": {}}
    job = {"metadata": {"uid": "job-uid"}, "spec": {"ttl": ttl, "reservationOptions": given}}
    before = copy.deepcopy((job, pod))
    built = r.reservation_options(job, pod, **keywords)
    assert (job, pod) == before
    assert built.keys() == given.keys()
    return built["template"]


def avoiding(name):
    return [{"key": "metadata.name", "operator": "NotIn", "values": [name]}]


def test_what_is_filled_in():
    began, built = time.time() * 1000, options(a_pod(priority=7), "5m")
    labels, spec = built["metadata"]["labels"], built["spec"]
    assert (built["metadata"]["name"], spec["ttl"], spec["allocateOnce"]) == ("job-uid", "5m", True)
    assert labels["app.kubernetes.io/created-by"] == "koord-descheduler"
    assert (
        began - 1
        <= int(labels["scheduling.koordinator.sh/reservation-order"])
        <= time.time() * 1000
    )
    assert spec["owners"] == r.owners_for(a_pod())
    assert (spec["template"]["metadata"]["uid"], spec["template"]["spec"]["priority"]) == (
        "pod-uid",
        7,
    )
    assert "nodeName" not in spec["template"]["spec"]
    assert spec["template"]["spec"]["affinity"]["nodeAffinity"][REQUIRED] == {
        "nodeSelectorTerms": [{"matchFields": avoiding("n1")}]
    }


def test_what_the_caller_gave_is_kept_or_overwritten():
    terms = [
        {"matchExpressions": [{"key": "a", "operator": "Exists"}]},
        {"matchFields": avoiding("n0")},
    ]
    pod_spec = {
        "nodeName": "pinned",
        "priority": 1,
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}},
    }
    spec = {
        "owners": [{"labelSelector": {}}],
        "allocateOnce": False,
        "expires": "x",
        "template": {"spec": pod_spec},
    }
    meta = {"name": "mine", "labels": {"app.kubernetes.io/created-by": "me"}}
    built = options(a_pod(), "5m", {"metadata": meta, "spec": spec})
    kept = built["spec"]["template"]["spec"]
    assert (built["metadata"]["name"], built["spec"]["owners"], kept["priority"]) == (
        "mine",
        spec["owners"],
        1,
    )
    assert (built["spec"]["allocateOnce"], "ttl" in built["spec"], "nodeName" in kept) == (
        True,
        False,
        False,
    )
    assert "me" not in built["metadata"]["labels"].values()
    fields = [
        term["matchFields"]
        for term in kept["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    ]
    assert fields == [avoiding("n1"), avoiding("n0") + avoiding("n1")]


def test_ttl_and_an_unbound_pod():
    built = options(a_pod(""), "0s")["spec"]
    assert "ttl" not in built
    assert "affinity" not in built["template"]["spec"]
    with pytest.raises(InvalidInput, match="Use h, m and s"):
        options(a_pod(), "1d")


@pytest.mark.parametrize("volume_claims", [True, False])
def test_secrets_and_stale_marks_are_trimmed(volume_claims):
    container = {"name": "c", "env": [{"name": "K", "value": "hunter2"}], "command": ["hunter2"]}
    volumes = [
        {"name": "v", "persistentVolumeClaim": {}},
        {"name": "w", "flexVolume": {"options": {"p": "hunter2"}}},
    ]
    pod = a_pod(containers=[container], initContainers=[container], volumes=volumes)
    keys = (
        "kubectl.kubernetes.io/last-applied-configuration",
        "scheduling.koordinator.sh/device-allocated",
    )
    pod["metadata"]["annotations"] = dict.fromkeys(keys, "hunter2")
    built = json.dumps(options(pod, volume_claims=volume_claims))
    assert "hunter2" not in built
    assert ("persistentVolumeClaim" in built) == volume_claims


def test_the_interpreter(bed):
    koordinator = r.Koordinator(bed.connect())
    assert isinstance(koordinator, r.Interpreter)
    assert (koordinator.preemption, koordinator.reservation_type) == (None, r.Reservation)

    def job(pod, **keywords):
        return {"spec": {"reservationOptions": {"template": options(pod, **keywords)}}}

    with pytest.raises(InvalidInput, match="invalid reservationOptions"):
        koordinator.create({"spec": {}})
    with pytest.raises(InvalidInput, match="bare pod"):
        koordinator.create(job(a_pod(owners=[])))
    made = koordinator.create(job(a_pod()))
    assert koordinator.create(job(a_pod())).uid == made.uid
    with pytest.raises(Conflict, match="Someone else's"):
        koordinator.create(job(a_pod(), creator="other"))
    assert (
        koordinator.get(Reference(name="job-uid", namespace="ignored", uid="ignored")).uid
        == made.uid
    )
    koordinator.delete(None)
    koordinator.delete(made.name)
    with pytest.raises(NotFound):
        koordinator.delete(made.name)


def koordinator(kind, status, spec=None, **meta):
    meta = m.metadata("x", creationTimestamp=m.at(at(-7200)), **meta)
    made = {"apiVersion": "scheduling.koordinator.sh/v1alpha1", "kind": kind, "metadata": meta}
    return recording(
        made | {"spec": spec or {}, "status": status},
        node("n", m.condition("Ready", "True", since=at(0))),
    )


@pytest.mark.parametrize(
    ("status", "why"),
    [
        ({}, "Is default-scheduler running"),
        ({"conditions": [REFUSED]}, "No node fits: 0/3 fit. It is past its TTL"),
        ({"phase": "Waiting"}, "not free yet"),
        ({"phase": "Failed", "conditions": [EXPIRED]}, "expired"),
    ],
)
def test_why_a_hold_is_stuck(status, why):
    assert why in r.holds(koordinator("Reservation", status, {"ttl": "1h"}))["why"][0]


@pytest.mark.parametrize(
    ("status", "why"),
    [
        ({}, "arbitration"),
        (
            {"phase": "Running", "conditions": [m.condition("Eviction", "False", "Evicting")]},
            "PodDisruptionBudget",
        ),
        ({"phase": "Running", "conditions": [REFUSED]}, "Unschedulable: 0/3 fit"),
        ({"phase": "Failed", "reason": "ForbiddenMigratePod"}, "ForbiddenMigratePod"),
    ],
)
def test_why_a_migration_is_stuck(status, why):
    assert why in r.migration_jobs(koordinator("PodMigrationJob", status))["why"][0]


def stored(name):
    container = {"name": "c", "image": "i", "env": [{"name": "KEY", "value": "hunter2"}]}
    template = {
        "metadata": {"annotations": {"api-token": "hunter2", "team": "ml"}},
        "spec": {"containers": [container], "schedulerName": "nobody"},
    }
    return {
        "apiVersion": "scheduling.koordinator.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": {
            "name": name,
            "labels": {r.LABEL_CREATED_BY: r.DEFAULT_CREATOR},
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"},
        },
        "spec": {"template": template, "allocatePolicy": "Restricted", "ttl": "1h"},
    }


def test_a_manifest_becomes_a_record():
    manifest = stored("h") | {"status": {"phase": "Available", "nodeName": "n"}}
    before = copy.deepcopy(manifest)
    made = r.from_manifest(manifest)
    assert r.is_available(made)
    assert made.labels == {"app.kubernetes.io/created-by": "koord-descheduler"}
    assert made.spec.template.annotations == {"team": "ml"}
    assert manifest == before


@pytest.mark.parametrize("given", ["h", None, {"kind": "Pod"}, {"kind": "List", "items": []}])
def test_only_a_reservation_becomes_one(given):
    with pytest.raises(InvalidInput, match="Give one Reservation"):
        r.from_manifest(given)


def test_the_whole_object_has_what_the_record_lacks_and_no_secret(bed):
    bed.admin.create(stored("whole"))
    koordinator = r.Koordinator(bed.connect())
    manifest = koordinator.manifest("whole")
    assert manifest["spec"]["allocatePolicy"] == "Restricted"
    assert "hunter2" not in json.dumps(manifest)
    assert r.from_manifest(manifest).uid == koordinator.get("whole").uid
    with pytest.raises(NotFound):
        koordinator.manifest("another")


def test_a_recordings_object_is_its_record():
    koordinator = r.Koordinator(recording(stored("h")))
    assert r.from_manifest(koordinator.manifest("h")) == koordinator.get("h")
