"""What has been released stays: the public surface, and every stored format."""

import json
import shutil

import pytest
from msgspec.json import decode, encode
from msgspec.structs import replace

import opskit
from opskit.cluster.cases import CaseName
from opskit.config import load_config
from opskit.model.journal import Journal, Rollout
from opskit.model.journal_encoding import as_data, read_stored
from opskit.model.kinds import CONFIG_MAPS, JOURNALS, ROLLOUT_PAGES, ROLLOUTS
from opskit.model.pages import Page
from opskit.remediation.engine.approval import answer_in
from opskit.remediation.engine.detached import RUNNERS, Presence
from opskit.remediation.engine.records import locate, read_rollout
from tests.support.bed import LOCKS, ROOT
from tests.support.surface import surface

FIXTURES = ROOT / "tests" / "fixtures"


def test_the_public_surface_is_the_pinned_one(bed, request):
    path, found = FIXTURES / "surface.txt", surface(bed)
    pinned = path.read_text().splitlines()
    assert sorted({*pinned} - {*found}) == [], "These were released, and must keep working"
    if request.config.getoption("pin_surface"):
        path.write_text("".join(f"{line}\n" for line in found))
    else:
        assert sorted({*found} - {*pinned}) == [], "If these are meant, run with --pin-surface"


def test_snapshot_format_1():
    cluster = opskit.load(FIXTURES / "snapshot-1.json.gz")
    assert (cluster.notes, len(cluster.nodes()), len(cluster.pods())) == ((), 3, 2)
    assert opskit.investigate(cluster, "ml", "train").suspects["node"][0] == "broken"
    assert set(opskit.actions(cluster)["state"]) == {"succeeded"}
    assert len(opskit.nodeclaims.audit(cluster)) == len(opskit.reservations.holds(cluster)) == 1


def test_snapshot_format_1_is_not_asked_for_what_it_could_not_hold():
    table = opskit.fleet(opskit.load(FIXTURES / "snapshot-1.json.gz"))
    assert (table.attrs["unchecked"], table.attrs["gaps"]) == ({}, ())


def test_snapshot_format_1_with_a_deleted_pod_and_its_log():
    cluster = opskit.load(FIXTURES / "snapshot-1-logs.json.gz")
    found = opskit.investigate(cluster, "ml", "train")
    assert (len(cluster.pods()), len(found.placement)) == (2, 3)
    assert (found.verdict, found.suspects["node"][0]) == ("node", "n1")


def test_journal_and_rollout_format_1_lose_nothing():
    cluster = opskit.load(FIXTURES / "snapshot-1.json.gz")
    stored = [
        (record, each)
        for record, kind in ((Journal, JOURNALS), (Rollout, ROLLOUTS))
        for each in cluster.require(kind).all()
    ]
    assert len(stored) == 4
    for record, each in stored:
        again = json.loads(as_data(read_stored(record, each))["record.json"])
        assert again == json.loads(each.data["record.json"])


def test_details_format_1_loses_nothing():
    stored = opskit.load(FIXTURES / "snapshot-1.json.gz").require(JOURNALS).all()[0]
    text = (FIXTURES / "details-1.json").read_text()
    journal = read_stored(Journal, replace(stored, data=stored.data | {"details.json": text}))
    assert json.loads(as_data(journal)["details.json"]) == json.loads(text)


@pytest.fixture
def unattended(bed):
    """The ConfigMaps of an approved rollout that a runner has half done, two nodes to a page."""
    for each in json.loads((FIXTURES / "rollout-2.json").read_text()):
        data = {key: json.dumps(part) for key, part in each["data"].items()}
        metadata = each["metadata"] | {"namespace": LOCKS}
        bed.admin.create({"kind": "ConfigMap", "metadata": metadata, "data": data})
    return bed.connect()


def test_rollout_format_2_with_its_pages_and_approval(unattended):
    stored = locate(unattended, "opskit-rollout-5c090534f6")
    rollout = read_rollout(unattended, stored)
    table = opskit.remediation.rollout_nodes(unattended, rollout.id)
    assert dict(zip(table["node"], table["state"], strict=True)) == {
        "m0": "succeeded",
        "m1": "skipped",
        "m2": "stalled",
    }
    assert answer_in(stored, rollout, unattended.now()) == ("sre-2", "")


def test_a_runners_records_lose_nothing(unattended):
    def parts(data):
        return {key: json.loads(text) for key, text in data.items()}

    for record, kind in ((Journal, JOURNALS), (Rollout, ROLLOUTS)):
        for each in unattended.api.all(kind, LOCKS):
            assert parts(as_data(read_stored(record, each))) == parts(each.data)
    runners = unattended.api.get(CONFIG_MAPS, RUNNERS, LOCKS)
    others = [*((Page, page) for page in unattended.api.all(ROLLOUT_PAGES)), (Presence, runners)]
    assert len(others) == 3
    for record, each in others:
        (text,) = each.data.values()
        assert json.loads(encode(decode(text, type=record))) == json.loads(text)


def test_binding_format_1(bed):
    cluster = bed.connect(context={"cluster_uid": ""})
    cluster.binding.bind()
    shutil.copy(FIXTURES / "binding-1.json", cluster.binding._store())
    (blocker,) = opskit.plan(cluster, "cordon", bed.node()).blockers
    assert "first used on another cluster (https://prod.invalid)" in blocker.message


def test_settings_and_rules_format_1():
    config = load_config(FIXTURES / "settings-1.toml")
    assert (
        config.contexts["prod-gpu"].writable,
        config.guards.rack_budget,
        config.jobs[0].framework,
    ) == (True, "25%", "Our launcher")
    assert [rule.action for rule in opskit.load_rules(config.rules[0])] == ["inspect"]


def test_a_newer_journal_says_to_upgrade(bed):
    meta = {"name": "opskit-x", "namespace": "nvsentinel", "labels": {"opskit.dev/journal": "open"}}
    bed.admin.create(
        {"kind": "ConfigMap", "metadata": meta, "data": {"record.json": '{"format": 2}'}}
    )
    assert list(opskit.actions(bed.connect())["state"]) == ["unreadable"]
    with pytest.raises(opskit.OpskitError, match="Upgrade opskit"):
        opskit.plan(bed.connect(), "cordon", bed.node(), reason="x").run()
    with pytest.raises(opskit.OpskitError, match="Upgrade opskit"):
        opskit.remediation.abort(bed.connect(), "opskit-x")


def test_case_file_and_metrics_format_1():
    (path,) = (FIXTURES / "cases-1").iterdir()
    case = opskit.load(path)
    namespace = CaseName.parse(path.name).namespace
    found = opskit.investigate(case, namespace, "train")
    assert ("XID 79 (GPU fell off the bus) on GPU 2" in found.summary, found.gaps) == (True, ())
    assert (len(found.log_groups), found.activity["gpu"].nunique()) == (1, 8)


def test_snapshot_with_metrics_format_1():
    cluster = opskit.load(FIXTURES / "snapshot-1-metrics.json.gz")
    found = opskit.investigate(cluster, "ml", "train")
    assert (found.verdict, list(found.suspects["blamed"]), found.gaps) == (
        "node",
        [True, False],
        (),
    )
