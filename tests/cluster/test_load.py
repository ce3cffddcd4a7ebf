import gzip
import io
import json
import re
import tarfile
import zipfile

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import opskit
from opskit.errors import InvalidInput, NotCaptured, ReadOnly
from opskit.model.kinds import JOURNALS, RECORDED
from tests.support.objects import as_list, at, node, pod, recording

LIST = as_list(node("n1"), pod("p1", "n1"))
NODE, POD = LIST["items"]
JSON, YAML = json.dumps(LIST, indent=4), yaml.safe_dump(LIST)
LOGS = (
    "\n==== START logs for container c of pod a/b ====\n"
    f"{json.dumps(NODE | {'metadata': {'name': 'log'}})}\n==== END logs for container c "
    "of pod a/b ====\n"
)


def bare(item):
    return {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}


def typed_list(item):
    return {"apiVersion": "v1", "kind": f"{item['kind']}List", "items": [bare(item)]}


BUNDLE = {
    "b/cluster-resources/nodes.json": json.dumps(typed_list(NODE)),
    "b/namespaces/ml/core/pods.yaml": yaml.safe_dump(typed_list(POD)),
    "b/ml/p1/logs.txt": json.dumps(NODE | {"metadata": {"name": "log"}}),
    "b/longhorn.yaml": yaml.safe_dump(
        [{"apiVersion": "longhorn.io/v1beta1", "kind": "Node", "metadata": {"name": "x"}}]
    ),
}


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, text in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


FORMS = {
    "json": JSON,
    "yaml": YAML,
    "documents": yaml.safe_dump_all([NODE, POD]),
    "two yaml outputs": yaml.safe_dump(NODE) + yaml.safe_dump(POD),
    "concatenated": json.dumps(NODE) + json.dumps(POD, indent=2),
    "json lines": f"{json.dumps(NODE)}\n{json.dumps(POD)}\n",
    "array": json.dumps([NODE, POD]),
    "no kinds": json.dumps({"items": [bare(NODE), bare(POD)]}),
    "cluster-info stdout": json.dumps(typed_list(NODE), indent=4)
    + LOGS
    + json.dumps(typed_list(POD), indent=4)
    + LOGS,
    "prompt": f"user@host:~$ kubectl get nodes,pods -o json\n{JSON}\nuser@host:~$ ",
    "yaml prompt": f"$ kubectl get nodes,pods -o yaml\n{YAML}$ ",
    "bom": JSON.encode("utf-8-sig"),
    "yaml bom": YAML.encode("utf-8-sig"),
    "powershell": f"PS C:\\> kubectl get\n{JSON}".replace("\n", "\r\n").encode("utf-16"),
    "crlf": YAML.replace("\n", "\r\n"),
    "gzip": gzip.compress(JSON.encode()),
    "tar": tarred(BUNDLE),
    "tgz": gzip.compress(tarred(BUNDLE)),
    "zip": zipped(BUNDLE),
}


def load(folder, content):
    (path := folder / "dump").write_bytes(content.encode() if isinstance(content, str) else content)
    return opskit.load(path)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cluster(tmp_path, form):
    cluster = load(tmp_path, FORMS[form])
    assert [(n.name, n.gpus, n.ready) for n in cluster.nodes()] == [("n1", 8, True)]
    assert [(p.key, p.gpus) for p in cluster.pods_on("n1")] == [("ml/p1", 8)]
    assert (cluster.notes, cluster.now()) == ((), at(-3600))


def test_a_folder_with_a_broken_file_loads_and_says_so(tmp_path):
    for name, text in (BUNDLE | {"b/cut.json": JSON[:200]}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    cluster = opskit.load(tmp_path / "b")
    assert (len(cluster.nodes()), len(cluster.pods())) == (1, 1)
    assert "cut.json is cut off" in cluster.notes[0]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ('{"kind": "Table", "rows": []}', "Table response.*kubectl get"),
        ("NAME     STATUS   ROLES\nn1   Ready   <none>\n", "text output.*kubectl get"),
        ("", "is empty"),
        (JSON[:-40], "cut off"),
        (JSON.replace('"Node"', "Node"), r"not valid JSON at line \d+"),
        ("apiVersion: v1\nkind: [Pod\npassword: hunter2", "not valid YAML at line"),
        ('{"apiVersion": "longhorn.io/v1beta1", "kind": "Node"}', "only longhorn.io"),
        (gzip.compress(JSON.encode())[:-20], "damaged or cut archive"),
        ("[" * 10**5 + "]" * 10**5, "nests too deeply"),
        ("kind: " + "[" * 10**4 + "]" * 10**4, "nests deeper|nesting depth"),
        (
            "kind: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "aliases expand",
        ),
        (gzip.compress(gzip.compress(b" " * 2**26)), "expands past the limit"),
        ('{"kind": "OpskitSnapshot", "header": {"format": 99}}', "Upgrade opskit"),
    ],
    ids=range(13),
)
def test_refusals_name_the_cause(tmp_path, content, error):
    with pytest.raises(InvalidInput, match=error) as caught:
        load(tmp_path, content)
    assert "hunter2" not in str(caught.value)


def test_mangled_input_gives_a_cluster_or_a_clear_error(tmp_path):
    loaded = []

    @settings(max_examples=400)
    @given(
        st.sampled_from(sorted(FORMS)), st.floats(0, 1), st.integers(0, 30), st.binary(max_size=4)
    )
    def check(form, where, cut, inserted):
        content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
        place = int(where * len(content))
        try:
            cluster = load(tmp_path, content[:place] + inserted + content[place + cut :])
            loaded.append((opskit.jobs(cluster), opskit.fleet(cluster)))
        except opskit.OpskitError as error:
            loaded.append(
                None if re.search(r"\. ", str(error)) else pytest.fail(f"No next step: {error}")
            )

    check()
    assert None in loaded
    assert any(loaded)


def test_odd_values_lose_no_object():
    odd = node(
        "odd",
        images=[{"names": None}],
        addresses=None,
        capacity={"nvidia.com/gpu": 8, "cpu": "lots"},
    )
    odd["metadata"]["creationTimestamp"] = "yesterday"
    cluster = recording(odd, pod("p", status={"phase": "CrashLoopBackOff", "conditions": [None]}))
    assert (cluster.node("odd").gpu_capacity, cluster.pods()[0].phase) == (8, "CrashLoopBackOff")
    assert len(cluster.notes) == 2


def test_not_captured_is_not_none(tmp_path):
    with pytest.raises(NotCaptured, match="did not capture pods"):
        opskit.placed_nodes(recording(node("n1")), "ml", "job")
    cluster = load(
        tmp_path,
        json.dumps(NODE) + json.dumps({"apiVersion": "v1", "kind": "PodList", "items": []}),
    )
    assert opskit.placed_nodes(cluster, "ml", "job") == []
    status = dict(opskit.inventory(cluster)[["kind", "status"]].values)
    assert (status["nodes"], status["pods"], status["events"]) == (
        "present",
        "none",
        "not captured",
    )
    assert "node-events" in opskit.scan(cluster).attrs["unchecked"]
    with pytest.raises(ReadOnly, match="recording"):
        opskit.plan(cluster, "reboot", "n1")


def test_a_failed_snapshot_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "out" / "s.gz").parent.mkdir()
    path.write_text("old")
    monkeypatch.setattr("os.fsync", lambda _: open("/", "w"))  # noqa: PTH123, SIM115
    with pytest.raises(InvalidInput, match="Cannot write"):
        opskit.snapshot(recording(node("n1")), path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def test_public_samples_load_with_their_counts_and_no_false_failure(data):
    samples, folder, checked = data / "samples", None, 0
    for line in (samples / "SOURCES.md").read_text().splitlines():
        folder = samples / line[3:] if line.startswith("## ") else folder
        if not (listed := re.match(r"- `(.+?)`: ([^;]+)", line)):
            continue
        counts = {kind: int(n) for n, kind in re.findall(r"(\d+) ([^,]+)", listed[2])}
        wanted = {k: counts[k.name] for k in RECORDED if k.name in counts}
        if wanted:
            cluster = opskit.load(folder / listed[1])
            assert {kind: len(cluster.require(kind).all()) for kind in wanted} == wanted
            assert "Node" not in counts or "failed" not in set(opskit.scan(cluster)["outcome"])
        else:
            with pytest.raises(InvalidInput, match="kubectl get"):
                opskit.load(folder / listed[1])
        checked += 1
    assert checked == 36
    bundle = opskit.load(samples / "sbctl-bundle")
    assert (len(bundle.nodes()), len(bundle.pods())) == (3, 55)


def test_the_command_for_missing_journals_copies_no_other_config_map():
    with pytest.raises(NotCaptured, match=r"capture journals.*configmaps -l opskit.dev/journal -A"):
        recording(node("n")).require(JOURNALS)
