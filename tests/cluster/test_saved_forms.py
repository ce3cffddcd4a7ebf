"""Dumps that are cut, or that something other than `kubectl get -o json` wrote."""

import inspect
import json
import pprint
import re
import textwrap
from types import SimpleNamespace

import pytest
import yaml
from kubernetes import client

import opskit
from opskit.cluster.importers.snake_case import camel_case
from opskit.errors import InvalidInput
from opskit.model import kinds
from tests.support.objects import as_list, node, pod, typed

NODES = [typed(node(f"n{number}")) for number in range(3)]
FAILED = pod(
    "p1",
    "n1",
    status={
        "phase": "Failed",
        "containerStatuses": [
            {
                **{"name": "main", "image": "i", "imageID": "i", "ready": False, "restartCount": 2},
                "state": {"terminated": {"exitCode": 137, "finishedAt": "2026-03-02T12:00:00Z"}},
            }
        ],
    },
)
FAILED = typed(FAILED)
FAILED["metadata"] |= {"labels": {"team_name": "a_b"}}
for stored in (*NODES, FAILED):
    stored["metadata"]["creationTimestamp"] = "2026-03-01T00:00:00Z"


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "dump").write_text(text)
        return opskit.load(tmp_path / "dump")

    return from_text


def names(cluster):
    return [each.name for each in cluster.nodes()]


def silent(load, texts):
    """The clusters that load with neither an error nor a note."""
    for text in texts:
        try:
            cluster = load(text)
        except InvalidInput:
            continue
        if not cluster.notes:
            yield cluster


def test_a_yaml_list_cut_anywhere_loses_no_object_silently(load):
    text = yaml.safe_dump(as_list(*NODES[:2]) | {"metadata": {}})
    places = [*range(0, len(text), 7), *range(len(text) - 30, len(text) + 1)]
    loaded = list(silent(load, (text[:place] for place in places)))
    assert {tuple(names(cluster)) for cluster in loaded} == {("n0", "n1")}
    with pytest.raises(InvalidInput, match=r"cut off.*kind: List"):
        load(text[: text.rindex("- apiVersion")])


@pytest.mark.parametrize(
    "before", ["", "apiVersion: v1\nkind: List\nitems:\n"], ids=["documents", "kind first"]
)
def test_an_object_that_lost_its_status_is_noted(load, before):
    text = before + yaml.safe_dump([FAILED] if before else FAILED)
    loaded = list(silent(load, (text[:place] for place in range(len(text) + 1))))
    assert {cluster.pods()[0].phase for cluster in loaded} == {"Failed"}


def test_a_node_cut_within_its_conditions_is_noted_and_a_manifest_is_not(load):
    text = yaml.safe_dump_all(NODES)
    (note,) = load(text[: text.rindex("  conditions:")]).notes
    assert "may be cut off: at its end, Node n2 has no status.nodeInfo" in note
    assert load("apiVersion: v1\nkind: Node\nmetadata: {name: n}").notes == ()


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda value: json.dumps(value, indent=4)])
def test_a_list_that_lost_its_beginning_loses_no_object_silently(load, dump):
    lines = dump(as_list(*NODES)).splitlines(keepends=True)
    loaded = list(silent(load, ("".join(lines[first:]) for first in range(len(lines)))))
    assert {len(cluster.nodes()) for cluster in loaded} == {3}
    with pytest.raises(InvalidInput, match="cut off at its beginning"):
        load("".join(lines[len(lines) // 2 :]))


@pytest.mark.parametrize("key", ["continue", "_continue"])
def test_one_page_of_a_list_is_noted(load, key):
    assert "one page" in load(json.dumps(as_list(*NODES) | {"metadata": {key: "x"}})).notes[0]
    assert load(json.dumps(as_list(*NODES) | {"metadata": {key: ""}})).notes == ()


def test_a_dump_cut_within_a_log_is_noted(load):
    text = f"{json.dumps(as_list(*NODES))}\n==== START logs for container c of pod a/b ====\nstep 1"
    assert "cut off within a log" in load(text).notes[0]


def test_yaml_after_json_is_read(load):
    assert names(load(f"{json.dumps(NODES[0])}\n{yaml.safe_dump(NODES[1])}")) == ["n0", "n1"]


def test_keys_may_come_in_any_order(load):
    cluster = load(yaml.safe_dump(dict(reversed(FAILED.items())), sort_keys=False))
    assert cluster.pods() == load(json.dumps(FAILED)).pods()


def test_a_repeated_key_in_a_dump_is_noted(load):
    cluster = load("apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n  name: b\n")
    assert names(cluster) == ["b"]
    assert "'name' twice, at lines 4 and 5" in cluster.notes[0]


def kyaml(value):
    return re.sub(r'"(\w+)":', r"\1:", json.dumps(value, indent=2)).replace("\n}", ",\n}")


@pytest.mark.parametrize("marker", ["---\n", ""])
def test_kyaml_is_read_and_refused_when_cut(load, marker):
    text = marker + kyaml(as_list(*NODES))
    assert [json.loads(each.json) for each in load(text).nodes()] == NODES
    with pytest.raises(InvalidInput, match="cut off"):
        load(text[: len(text) // 2])


@pytest.mark.parametrize(
    "dump",
    [
        yaml.safe_dump_all,
        lambda events: "\n".join(map(json.dumps, events)),
        lambda events: "".join(f"---\n{kyaml(event)}\n" for event in events),
    ],
    ids=["yaml", "json", "kyaml"],
)
def test_a_watch_gives_its_last_state_and_keeps_its_deleted_pods(load, dump):
    cordoned = NODES[1] | {"spec": {"unschedulable": True}}
    changes = [
        *(("ADDED", each) for each in (*NODES, FAILED)),
        ("MODIFIED", cordoned),
        ("BOOKMARK", {"apiVersion": "v1", "kind": "Node", "metadata": {}}),
        ("DELETED", NODES[2]),
        ("DELETED", FAILED),
    ]
    cluster = load(dump([{"type": change, "object": each} for change, each in changes]))
    assert [(n.name, n.cordoned) for n in cluster.nodes()] == [("n0", False), ("n1", True)]
    assert (list(cluster.pods()), cluster.notes) == ([], ())
    assert [each.name for each in cluster.past(kinds.PODS).all()] == ["p1"]


def test_a_watch_that_ended_in_an_error_is_noted(load):
    events = [{"type": "ADDED", "object": NODES[0]}, {"type": "ERROR", "object": {"code": 410}}]
    assert "ended in an error" in load("\n".join(map(json.dumps, events))).notes[0]


def from_the_client(item):
    """A list's `to_dict()`, whose items have no kind."""
    bare = {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}
    listed = {"apiVersion": item["apiVersion"], "kind": f"{item['kind']}List", "items": [bare]}
    kind = f"V1{listed['kind']}".replace("V1Event", "CoreV1Event")
    deserialize = client.ApiClient().deserialize
    if "content_type" in inspect.signature(deserialize).parameters:
        saved = deserialize(json.dumps(listed), kind, "application/json").to_dict()
    else:  # The client at its lower bound.
        saved = deserialize(SimpleNamespace(data=json.dumps(listed)), kind).to_dict()
    assert "api_version" in saved
    return saved


INFO = (
    "architecture bootID containerRuntimeVersion kernelVersion kubeProxyVersion kubeletVersion "
    "machineID operatingSystem osImage systemUUID"
)
WHOLE_NODE = typed(node("n1", nodeInfo=dict.fromkeys(INFO.split(), "x")))
WHOLE_NODE["spec"] = {"providerID": "aws:///i-1", "podCIDRs": ["10.0.0.0/24"]}
EVENT = {
    **{"apiVersion": "v1", "kind": "Event", "reason": "Xid", "metadata": FAILED["metadata"]},
    **{"involvedObject": {"kind": "Node", "name": "n1"}, "lastTimestamp": "2026-03-02T12:00:00Z"},
}
JOB = {
    **{"apiVersion": "batch/v1", "kind": "Job", "metadata": FAILED["metadata"]},
    "status": {"startTime": "2026-03-02T12:00:00Z"},
}


@pytest.mark.parametrize(
    "dump",
    [
        yaml.safe_dump,
        lambda saved: json.dumps(saved, default=str),
        lambda saved: json.dumps(saved if "Job" in saved["kind"] else saved["items"], default=str),
    ],
    ids=["yaml", "json", "items"],
)
@pytest.mark.parametrize(
    ("kind", "item"), [(kinds.PODS, FAILED), (kinds.EVENTS, EVENT), (kinds.BATCH_JOBS, JOB)]
)
def test_the_python_clients_dump_gives_the_same_record(load, dump, kind, item):
    cluster = load(dump(from_the_client(item)))
    assert cluster.require(kind).all() == load(json.dumps(item)).require(kind).all()
    assert cluster.notes == ()


def test_a_rule_sees_the_python_clients_node_as_the_api_spells_it(load):
    (found,) = load(json.dumps(from_the_client(WHOLE_NODE), default=str)).nodes()
    whole = json.loads(found.json)
    assert (found.provider_id, found.boot_id) == ("aws:///i-1", "x")
    assert whole["spec"] == WHOLE_NODE["spec"]
    assert whole["status"]["nodeInfo"] == WHOLE_NODE["status"]["nodeInfo"]


@pytest.mark.parametrize(
    "model",
    [
        *("V1ObjectMeta", "V1NodeSpec", "V1NodeStatus", "V1NodeSystemInfo", "V1NodeCondition"),
        *("V1PodStatus", "V1ContainerStatus", "V1JobSpec", "V1JobStatus", "CoreV1Event"),
    ],
)
def test_fields_get_the_names_in_the_clients_own_tables(model):
    table = getattr(client, model).attribute_map
    assert list(camel_case(dict.fromkeys(table))) == list(table.values())


def test_what_python_prints_is_refused_with_the_call_to_use(load):
    with pytest.raises(InvalidInput, match=r"json\.dump"):
        load(pprint.pformat(from_the_client(FAILED)))


def test_yaml_in_a_code_fence_is_read(load):
    cluster = load(f"From the ticket:\n```yaml\n{yaml.safe_dump(as_list(*NODES))}```\n")
    assert (len(cluster.nodes()), cluster.notes) == (3, ())


def test_a_json_error_says_what_is_wrong(load):
    with pytest.raises(InvalidInput, match=r"line 2 \(trailing comma"):
        load('{"kind":\n"Node",}')


@pytest.mark.parametrize(
    ("type_", "advice"),
    [({"apiVersion": "v1", "kind": "pod"}, "`kind: Pod`"), ({"kind": "Job"}, "batch/v1")],
)
def test_a_kind_that_is_nearly_known_is_not_skipped_silently(load, type_, advice):
    assert advice in load(json.dumps([NODES[0], type_ | {"metadata": {"name": "x"}}])).notes[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("as_json", [True, False])
def test_a_dump_loads_in_any_encoding(tmp_path, encoding, as_json):
    item = NODES[0] | {"metadata": {"name": "n0", "annotations": {"owner": "José"}}}
    text = json.dumps(item, ensure_ascii=False) if as_json else yaml.dump(item, allow_unicode=True)
    (tmp_path / "dump").write_text(text, encoding)
    owner = opskit.load(tmp_path / "dump").node("n0").annotations["owner"]
    assert owner == ("Jos\N{REPLACEMENT CHARACTER}" if encoding == "cp1252" else "José")


def applied(item):
    """As `kubectl apply` leaves it: with an older copy of itself, in a block of JSON."""
    older = json.dumps({key: item[key] for key in ("apiVersion", "kind", "metadata")})
    key = "kubectl.kubernetes.io/last-applied-configuration"
    text = yaml.safe_dump(item | {"metadata": item["metadata"] | {"annotations": {key: "OLDER"}}})
    return text.replace("OLDER", f"|\n      {older}")


def applied_list(*items):
    listed = "".join(f"- {textwrap.indent(applied(item), '  ').lstrip()}" for item in items)
    return f"apiVersion: v1\nitems:\n{listed}kind: List\nmetadata:\n  resourceVersion: ''\n"


def test_a_list_that_lost_its_beginning_is_never_read_from_its_last_applied_copies(load):
    lines = applied_list(*NODES).splitlines(keepends=True)
    assert [each.gpus for each in load("".join(lines)).nodes()] == [8, 8, 8]
    for first in range(2, lines.index("kind: List\n") + 1):
        with pytest.raises(InvalidInput, match="cut off at its beginning"):
            load("".join(lines[first:]))


def test_an_object_that_lost_its_name_is_never_read_from_its_last_applied_copy(load):
    lines = applied(FAILED).splitlines(keepends=True)
    for first in range(lines.index("metadata:\n") + 1, len(lines)):
        with pytest.raises(InvalidInput):
            load("".join(lines[first:]))


@pytest.mark.parametrize(
    "text", [applied(NODES[0]), applied_list(*NODES), json.dumps(NODES)], ids=range(3)
)
def test_what_a_ticket_indented_is_read(load, text):
    pasted = load(f"Here it is:\n\n{textwrap.indent(text, '    ')}")
    assert (pasted.nodes(), pasted.notes) == (load(text).nodes(), ())


@pytest.mark.parametrize("before", ["", "apiVersion: v1\nitems: []\nkind: List\n"])
def test_a_saved_error_of_kubectl_is_named(load, before):
    error = 'Error from server (Forbidden): nodes is forbidden: User "a" cannot list them\n'
    with pytest.raises(InvalidInput, match=f"of kubectl's at line {len(before.splitlines()) + 1}"):
        load(before + error)


@pytest.mark.parametrize("write", [str, yaml.dump])
def test_the_python_clients_own_object_is_refused_with_the_call_to_use(load, write):
    with pytest.raises(InvalidInput, match=r"to_dict\(\)"):
        load(write(client.V1NodeList(api_version="v1", items=[client.V1Node()])))
