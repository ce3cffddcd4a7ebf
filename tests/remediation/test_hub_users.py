"""On a JupyterHub many people share one identity. The hub's name is shown, and decides nothing."""

import json

import pytest

import opskit
from opskit.errors import ActionRefused
from opskit.model.journal import Journal
from opskit.model.journal_encoding import as_data, read_stored
from opskit.model.objects import ConfigMap
from opskit.remediation import abort, cordoned_by, resume, review, statuses
from opskit.remediation.recovery import describe
from opskit.sandbox.process import until
from tests.support.bed import ROOT
from tests.support.hook import webhook

RULES = {"sections": {"approval": {"kinds": ["cordon"]}}}


@pytest.fixture
def log_in(monkeypatch):
    def as_(name):
        monkeypatch.setenv("JUPYTERHUB_USER", name)
        return f"sandbox-user (unverified hub user: {name})"

    return as_


def test_whoever_starts_is_named_as_unverified_wherever_it_shows(bed, log_in):
    first, node = log_in("sre-1"), bed.node()
    with webhook(bed.folder, format="json") as hook:
        cluster = bed.connect(context={"webhook": hook.settings})
        journal = opskit.plan(cluster, "cordon", node, reason="x").run()
        post = until(lambda: hook.posts)[0]
    row = opskit.actions(cluster).iloc[0]
    (status,) = statuses(cluster, finished=True)
    for each in (journal, row, status):
        assert (each.user, each.unverified_user) == ("sandbox-user", "sre-1")
    assert (post["user"], post["unverified_user"]) == ("sandbox-user", "sre-1")
    event = bed.admin.get("Event", f"default/{journal.id}.started")["message"]
    owner = cordoned_by(bed.connect().node(node))
    texts = (status.requester, post["text"], describe(cluster, journal.id), owner, event)
    assert [text for text in texts if first not in text] == []


def test_whoever_resumes_or_aborts_is_named_too(bed, log_in):
    first, cluster = log_in("sre-1"), bed.connect()
    nodes = [bed.node(), bed.node()]
    ids = [opskit.plan(cluster, "cordon", node, reason="x").submit().id for node in nodes]
    rollout = opskit.plan_rollout(cluster, "cordon", [bed.node()], reason="x", detach=True).run()
    second = log_in("sre-2")
    assert f"locked by {first}" in opskit.plan(cluster, "drain", nodes[0]).blockers[0].message
    resumed = resume(cluster, ids[0]).result()
    assert (resumed.requester, resumed.takeovers[0].startswith(second)) == (first, True)
    assert f"Cancelled by {second}." in abort(cluster, ids[1]).message
    aborted = abort(cluster, rollout.id)
    assert (aborted.requester, f"Aborted by {second}." in aborted.message) == (first, True)


def test_a_colleagues_cordon_is_pointed_out_before_it_is_lifted(bed, log_in):
    first, cluster, node = log_in("sre-1"), bed.connect(), bed.node()
    opskit.plan_rollout(cluster, "cordon", [node], reason="x").run()
    assert opskit.plan(cluster, "uncordon", node).notes == ()
    log_in("sre-2")
    plan = opskit.plan(cluster, "uncordon", node)
    assert (plan.blockers, f"lifts the cordon of {first}" in plan.notes[0]) == ((), True)


def test_a_name_on_the_hub_makes_no_second_person(bed, log_in):
    first, shared = log_in("sre-1"), bed.connect(**RULES)
    id = opskit.plan(shared, "cordon", bed.node(), reason="x").submit().id
    log_in("sre-2")
    with pytest.raises(ActionRefused, match="unverified, and does not count"):
        review(shared, id).approve()
    log_in("sre-1")
    approver = bed.connect(bed.user("reader", "operator"))
    request = review(approver, id)
    assert request.facts[0].startswith(f"{first} asks")
    request.approve()
    note = resume(shared, id).result().step("approval").note
    assert note == f"Approved by {approver.identity} (advisory)"


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("a\x1b[2J\nApproved\udcff by\u202e b", "a [2J Approved by b"),
        ("x" * 5000, "x" * 100),
        ("sandbox-user", ""),
        (" ", ""),
    ],
    ids=["controls", "long", "the identity", "blank"],
)
def test_the_name_is_one_short_line_of_text(bed, log_in, given, kept):
    log_in(given)
    journal = opskit.plan(bed.connect(), "cordon", bed.node(), reason="x").submit()
    assert (journal.unverified_user, "unverified" in journal.requester) == (kept, bool(kept))


def test_a_stored_name_still_opens():
    parts = json.loads((ROOT / "tests/fixtures/hub-user-1.json").read_text())
    journal = read_stored(Journal, ConfigMap(data={k: json.dumps(v) for k, v in parts.items()}))
    assert journal.requester == "jupyter (unverified hub user: sre-1)"
    assert {key: json.loads(text) for key, text in as_data(journal).items()} == parts
