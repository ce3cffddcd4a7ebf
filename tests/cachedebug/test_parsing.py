import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opskit.cachedebug import (
    CachedNode,
    CachedPod,
    Dump,
    compare_nodes,
    compare_pods,
    parse_dump,
    parse_dumps,
)
from opskit.errors import InvalidInput
from opskit.model.base import Metadata
from opskit.model.node import Node
from opskit.model.pod import Pod

STAMP = "2026-03-01T03:00:00.123456789Z"
STRUCT = (
    "&{MilliCPU:2000 Memory:1024 EphemeralStorage:0 AllowedPodNumber:0 New:1 "
    "ScalarResources:map[%s]}"
)


@pytest.mark.parametrize(
    ("actual", "placed", "queued", "missed", "redundant"),
    [
        ("ab", "bac", "", "", "c"),
        ("abc", "a", "b", "c", ""),
        ("ab", "a", "b", "", ""),
        ("a", "a", "a", "", "a"),
        ("ba", "zy", "", "ab", "yz"),
    ],
)
def test_the_comparers_vectors(actual, placed, queued, missed, redundant):
    def cached(uids):
        return [CachedPod("p", "ns", uid) for uid in uids]

    pods = [Pod(Metadata(uid=uid)) for uid in actual]
    assert compare_pods(pods, cached(queued), {"n": CachedNode("n", pods=cached(placed))}) == (
        list(missed),
        list(redundant),
    )


def test_nodes_are_compared_by_name_placeholders_included():
    cached = {"gone": CachedNode("gone", deleted=True), "a": CachedNode("a")}
    assert compare_nodes([Node(Metadata(name)) for name in "ab"], cached) == (["b"], ["gone"])


def test_the_public_logs(data):
    logs = sorted((data / "scheduler-dumps").glob("*.log"))
    assert len(logs) == 14
    for log in logs:
        dump = parse_dump(log)
        assert dump.complete, log.name
        if "empty" in log.name:
            assert (dump.nodes, dump.queue) == ({}, [])
            continue
        assert (len(dump.nodes), len(dump.queue), dump.logged["redundant nodes"]) == (
            3,
            3,
            ["gpu-gone"],
        )
        assert [node.name for node in dump.nodes.values() if node.deleted] == ["gpu-gone"]
        assert (dump.nodes["gpu-a"].gpus, sum(len(node.pods) for node in dump.nodes.values())) == (
            8,
            3,
        )
        text = log.read_text()
        for end in range(
            text.index("Dump of cached") + 30, text.index("Dump of scheduling queue"), 37
        ):
            assert not any(cut.complete for cut in parse_dumps(text[:end]))


@pytest.fixture(scope="module")
def real(sandbox):
    return sandbox._plane.scheduler_dump()


def split_by_the_runtime(line):
    pieces = [line[start : start + 50] for start in range(0, len(line), 50)] or [""]
    return "\n".join(
        f"{STAMP} stderr {'F' if n == len(pieces) else 'P'} {p}"
        for n, p in enumerate(pieces, start=1)
    )


WRAPPERS = {
    "crlf": lambda line: f"{line}\r",
    "timestamps": lambda line: f"[pod/s/c] {STAMP} {line}",
    "cri": split_by_the_runtime,
    "docker": lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr", "time": STAMP}),
    "trimmed": str.strip,
    "noisy": lambda line: (
        f'I0301 03:00:00.000001 1 x.go:1] "Bound" pods="name: x"\n{line}'
        if line[:1] == "I"
        else line
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_real_dump_in_any_wrapping(real, wrapper):
    plain, wrapped = (
        parse_dump(real),
        parse_dump("\n".join(map(WRAPPERS[wrapper], real.splitlines()))),
    )
    assert (wrapped.nodes, wrapped.queue, wrapped.complete, len(plain.nodes)) == (
        plain.nodes,
        plain.queue,
        True,
        64,
    )


def test_files_bytes_and_our_own_text(real, tmp_path):
    (path := tmp_path / "log").write_text(real, encoding="utf-16")
    dump = parse_dump(real)
    assert (
        parse_dump(path).nodes
        == parse_dump(real.encode()).nodes
        == parse_dump(bytes(4096) + real.encode()).nodes  # After logrotate's copytruncate.
        == parse_dump(str(dump)).nodes
        == dump.nodes
    )
    with pytest.raises(InvalidInput, match="SIGUSR2"):
        parse_dump(str(path))


def test_of_several_dumps_the_last_complete_one_counts(real):
    head_lost, tail_lost = real[len(real) // 2 :], real[: len(real) // 2]
    log = f"{head_lost}{real}{real.replace('gpu-001', 'renamed')}{tail_lost}"
    assert [dump.complete for dump in parse_dumps(log)] == [False, True, True, False]
    assert "renamed" in parse_dump(log).nodes


def test_a_cut_at_any_character_invents_no_node_and_changes_none():
    amounts = {"cpu": 1, "memory": 2, "ephemeral-storage": 0, "pods": 0}
    nodes = [
        CachedNode("gpu-1", False, amounts, amounts, [CachedPod("p", "ns", "U1")]),
        CachedNode("gpu-10", True, amounts, amounts),
    ]
    whole = Dump({node.name: node for node in nodes})
    text = str(whole)
    for end in range(text.index("Node name"), text.index("Dump of scheduling queue")):
        cut = parse_dump(text[:end])
        assert not cut.complete
        assert set(cut.nodes) <= set(whole.nodes)
        assert all(node.deleted == whole.nodes[name].deleted for name, node in cut.nodes.items())
        if end >= text.index("Node name: gpu-10"):
            assert cut.nodes["gpu-1"] == whole.nodes["gpu-1"]


def test_a_node_of_which_only_the_name_is_left_makes_the_dump_incomplete():
    text = str(Dump()).replace("NodeInfo", "NodeInfo\nNode name: gpu-1\nDeleted: false")
    assert parse_dump(text).incomplete == "The entry of gpu-1 is cut or garbled."


def as_block(text):
    """How klog writes a value that holds a newline."""
    return "<\n" + "".join(f"\t{line}\n" for line in text.splitlines()) + " >"


def godel(binder, write=as_block):
    def record(message, pairs=""):
        return f"I0301 03:00:00.000001 1 dumper.go:1] {json.dumps(message)}{pairs}\n"

    entry = (
        "name: %s, namespace: ns, uid: %s, phase: Running, nominated node: \n"
        "ResourceRequest:\ncpu: 100\nmemory: 2\n"
    )
    block = (
        "\nNode name: a\nDeleted: false\n Gauranteed Requested Resources: "
        f"{STRUCT % 'nvidia.com/gpu:4'}\n"
        f"Gauranteed Allocatable Resources:{STRUCT % 'hugepages-2Mi:0 nvidia.com/gpu:8'}\n"
        f"Best-effort Requested Resources: {STRUCT % ''}\nBest-effort Allocatable "
        f"Resources:{STRUCT % ''}\n"
        f"Scheduled Pods(number: 1):\nNuma Id: 0\nResourceName: cpu\n{entry % ('p', 'U1')}"
    )
    waiting = entry % ("q", "U2")
    if not binder:
        return (
            record("WARN: cache mismatch", ' numMissedPods=["x","y"] numRedundantPods=[]')
            + record("Dumped the node info in scheduler cache", " numNodes=1")
            + record(block)
            + record("Dumped the pending pod info in scheduler cache", " numPendingPods=1")
            + record(
                "Dumped the pending pod detail in scheduler cache",
                f" pendingPodsDetail={write(waiting)}",
            )
        )
    return (
        record("WARN: Cache mismatch", ' missedPods=["x","y"] redundantPods=[]')
        + record("Dump of cached NodeInfo")
        + record("The number of nodes which were cached in binder cache", " numberOfNodes=1")
        + record(block)
        + record("Dump of binder queue")
        + record("The number of  pods which were cached in the binder queue", " numberOfPods=1")
        + record(waiting)
    )


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    ("binder", "write"), [(True, as_block), (False, as_block), (False, json.dumps)]
)
def test_godel(binder, write, wrapper):
    lines = godel(binder, write).splitlines()
    dump = parse_dump("\n".join(map(WRAPPERS[wrapper], lines)))
    assert (dump.complete, dump.source) == (True, "godel-binder" if binder else "godel-scheduler")
    node = dump.nodes["a"]
    assert (node.gpus_requested, node.gpus, node.requested["cpu"]) == (4, 8, 2000)
    assert (
        [p.uid for p in node.pods],
        [p.uid for p in dump.queue],
        dump.logged["missed pods"],
    ) == (["U1"], ["U2"], ["x", "y"])
    assert not parse_dump(godel(binder, write)[:-30]).complete


HEAD = "I0301 03:00:00.000001 1 dumper.go:1] "
WAITING = "name: q, namespace: ns, uid: U2, phase: Pending, nominated node: \n"
ONE_NODE = (
    f"Node name: a\nRequested Resources: {STRUCT % ''}\n"
    f"Allocatable Resources:{STRUCT % ''}\nScheduled Pods(number: 0):\n"
)


def test_a_block_may_have_any_key_and_be_followed_by_more_values():
    note = as_block("one\n > two\nthree=<")
    log = (
        f'{HEAD}"Dump of cached NodeInfo" k8s.io/node_infos-2={as_block(ONE_NODE)}\n'
        f'{HEAD}"Dump of scheduling queue" note={note} pods={as_block(WAITING)} '
        'summary="activeQ:1"\n'
    )
    dump = parse_dump(log)
    assert (dump.complete, list(dump.nodes), dump.summary) == (True, ["a"], {"activeQ": 1})
    assert [pod.uid for pod in dump.queue] == ["U2"]


def test_the_block_of_an_unrelated_record_is_no_part_of_a_dump():
    diff = as_block("name: cut\nNode name: b\nDump of cached NodeInfo")
    unrelated = f'{HEAD}"Updated" object={{a b}} diff={diff}\n'
    log = godel(False).replace(HEAD, unrelated + HEAD)
    assert [(dump.complete, list(dump.nodes)) for dump in parse_dumps(log)] == [(True, ["a"])]


def test_a_record_from_another_stream_may_fall_inside_a_block():
    log = godel(False).replace("\tResourceRequest", f'{HEAD}"Bound"\n\tResourceRequest')
    dump = parse_dump(log)
    assert (dump.complete, len(dump.queue)) == (True, 1)


def test_a_block_with_no_end_spoils_only_its_own_dump():
    nodes = f'{HEAD}"Dump of cached NodeInfo" nodes={as_block(ONE_NODE)}\n'
    queue = f'{HEAD}"Dump of scheduling queue" pods={as_block(WAITING)}\n'
    log = nodes.removesuffix(" >\n") + queue + nodes + queue.removesuffix(" >\n") + nodes + queue
    assert [dump.incomplete for dump in parse_dumps(log)] == [
        "Its list of nodes has no end.",
        "It ends before the end of its queue.",
        "",
    ]


def lines_run(log):
    """A count of work that, unlike a time, is the same on every machine."""
    total = 0

    def trace(*_):
        nonlocal total
        total += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        dumps = parse_dumps(log)
    finally:
        sys.settrace(earlier)
    return total, dumps


def test_mangled_input_gives_a_result_with_work_in_proportion_to_its_size(real):
    short = real[: real.index("\tNode name", 3000)] + real[real.index("\n >\n") + 1 :]
    junk = st.text(max_size=8) | st.sampled_from(
        ['"', "\\", "=<\n", "[", "{", "\n >\n", "Node name: ", "9" * 5000]
    )

    @settings(max_examples=200)
    @given(
        st.sampled_from([short, godel(True), godel(False)]),
        st.floats(0, 1),
        st.integers(0, 400),
        junk,
    )
    def check(log, where, cut, inserted):
        place = int(where * len(log))
        mangled = log[:place] + inserted + log[place + cut :] + "\n"
        (once, dumps), (fourfold, _) = lines_run(mangled), lines_run(mangled * 4)
        assert fourfold <= 6 * once
        assert all(dump.incomplete or str(dump) for dump in dumps)

    check()
    assert all(
        not dump.complete
        for end in range(0, len(short) - 3, 41)
        for dump in parse_dumps(short[:end])
    )


@pytest.mark.parametrize(
    "unit", ['"', '\\"', " a=", " a=[", "name: ", "[pod/", "Requested Resources: &{"]
)
def test_a_huge_hostile_line_ends(unit):
    """With a backtracking pattern, two megabytes of these would outlast the test's deadline."""
    line = unit * (2**21 // len(unit))
    head = 'I0301 03:00:00.000001 1 x.go:1] "Dump of cached NodeInfo"'
    assert not parse_dump(
        f"{head}{line}\nNode name: a\nScheduled Pods(number: 1):\n{line}\n"
    ).complete
