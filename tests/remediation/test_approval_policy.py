"""deploy/approval.yaml on the real API server."""

import json

import pytest

import opskit
from opskit.errors import Forbidden
from opskit.model.kinds import CONFIG_MAPS, JOURNALS, ROLLOUT_PAGES, ROLLOUTS
from opskit.remediation import resume, review
from opskit.remediation.engine import approval
from opskit.remediation.engine.approval import APPROVED_AT, APPROVED_BY, APPROVED_PLAN
from opskit.remediation.engine.records import REQUESTED_BY, find, locate
from opskit.sandbox import manifests as m
from opskit.sandbox.process import until
from tests.support.bed import LOCKS, RBAC
from tests.support.runner import shipped

RULES = {"sections": {"approval": {"kinds": ["reboot"]}}}


@pytest.fixture
def policy(bed):
    documents, cluster = shipped("approval.yaml"), bed.connect()
    for each in documents:
        bed.admin.create(each)
    until(lambda: approval.is_enforced(cluster), "the policy to take effect")
    yield
    for each in documents:
        bed.admin.delete(each["kind"], each["metadata"]["name"])
    until(lambda: not approval.is_enforced(cluster), "the policy to go")


def operator(bed):
    return bed.connect(bed.user("reader", "operator"), **RULES)


def request(bed, cluster):
    return opskit.plan(cluster, "reboot", bed.node(), reason="x").submit().id


def annotate(cluster, id, annotations):
    cluster.api.patch(CONFIG_MAPS, locate(cluster, id), {"metadata": {"annotations": annotations}})


def signed(cluster, id, name):
    digest = approval.digest(find(cluster, id))
    return {APPROVED_BY: name, APPROVED_PLAN: digest, APPROVED_AT: m.at()}


def test_a_second_person_approves_and_every_other_write_is_refused(bed, policy):
    alice, bob = operator(bed), operator(bed)
    id = request(bed, alice)
    forgeries = [
        (alice, signed(alice, id, alice.identity), "Nobody can approve their own"),
        (alice, signed(alice, id, bob.identity), "must name the user who gives it"),
        (bob, signed(bob, id, "carol"), "must name the user who gives it"),
        (alice, {REQUESTED_BY: bob.identity}, "cannot be changed"),
        (alice, {REQUESTED_BY: None}, "cannot be changed"),
    ]
    for who, annotations, said in forgeries:
        with pytest.raises(Forbidden, match=said):
            annotate(who, id, annotations)
    read = review(bob, id)
    assert (read.advisory, "advisory" in repr(read)) == (False, False)
    read.approve()
    for change in ({APPROVED_PLAN: "another"}, {APPROVED_AT: m.at()}):
        with pytest.raises(Forbidden, match="must name the user who gives it"):
            annotate(alice, id, change)
    ended = resume(alice, id).result()
    assert (ended.step("approval").note, bed.signals(ended.node.name)) == (
        f"Approved by {bob.identity}",
        1,
    )


def test_not_even_an_administrator_approves_their_own(bed, policy):
    admin = bed.connect(**RULES)
    id = request(bed, admin)
    with pytest.raises(Forbidden, match="Nobody can approve their own"):
        annotate(admin, id, signed(admin, id, admin.identity))


@pytest.mark.parametrize(
    "annotations",
    [
        lambda me: {REQUESTED_BY: "bob"},
        lambda me: {REQUESTED_BY: me, APPROVED_BY: "bob"},
        lambda me: {REQUESTED_BY: me, APPROVED_BY: me},
        lambda me: {APPROVED_BY: me},
    ],
)
def test_no_record_is_born_with_false_names_whatever_its_labels(bed, policy, annotations):
    cluster = bed.connect()
    metadata = m.metadata(f"{LOCKS}/forged", annotations=annotations(cluster.identity))
    with pytest.raises(Forbidden, match="opskit-approval"):
        cluster.api.create(CONFIG_MAPS, {"metadata": metadata})


def test_a_request_that_hides_its_requester_cannot_be_approved(bed, policy):
    alice = operator(bed)
    stored = locate(alice, request(bed, alice))
    record = json.loads(stored.data["record.json"]) | {"id": "opskit-reboot-x", "user": "carol"}
    data = stored.data | {"record.json": json.dumps(record)}
    metadata = m.metadata(f"{LOCKS}/opskit-reboot-x", labels=stored.labels)
    alice.api.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
    with pytest.raises(Forbidden, match="names no requester"):
        review(alice, "opskit-reboot-x").approve()


def test_the_right_to_write_config_maps_does_not_command_the_runner(bed, policy):
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}
    meta = m.metadata(f"{LOCKS}/{bed.namespace}")
    bed.admin.create({"apiVersion": RBAC, "kind": "Role", "metadata": meta, "rules": [rule]})
    binding = {"roleRef": {"kind": "Role", "name": bed.namespace}}
    binding["subjects"] = [{"kind": "User", "name": "helm"}]
    bed.admin.create({"apiVersion": RBAC, "kind": "RoleBinding", "metadata": meta, **binding})
    until(
        lambda: bed._may("helm", {"verb": "create", "resource": "configmaps", "namespace": LOCKS})
    )
    helm = bed.connect(bed.kubeconfig({"as": "helm"}))
    helm.api.create(CONFIG_MAPS, {"metadata": m.metadata(f"{LOCKS}/its-own")})
    for kind in (JOURNALS, ROLLOUTS, ROLLOUT_PAGES):
        metadata = m.metadata(f"{LOCKS}/forged", labels={kind.label: "open"})
        with pytest.raises(Forbidden, match="may patch nodes"):
            helm.api.create(CONFIG_MAPS, {"metadata": metadata})
    theirs = locate(helm, request(bed, operator(bed)))
    with pytest.raises(Forbidden, match="may patch nodes"):
        helm.api.patch(CONFIG_MAPS, theirs, {"data": {"record.json": "{}"}})


def test_without_the_policy_it_is_called_advisory(bed):
    alice, bob = operator(bed), operator(bed)
    assert "Approval is advisory here" in repr(opskit.plan(alice, "reboot", bed.node()))
    read = review(bob, request(bed, alice))
    assert "Approval is advisory here" in read.facts[-1]
    read.approve()
    assert resume(alice, read.id).result().step("approval").note.endswith("(advisory)")
