import json
import sys

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import opskit
from opskit import CelDetector
from opskit.detection.cel import program
from opskit.detection.cel.program import Program
from opskit.errors import InvalidRule, RuleError
from opskit.sandbox.process import until
from tests.support.objects import node, recording, rows


def test_nvcres_cases(data):
    cases = json.loads((data / "nvcre-cel-cases.json").read_text())
    assert cases
    for case in cases:
        detector = CelDetector(case["expression"])
        if case["expected"] == "error":
            with pytest.raises(InvalidRule):
                detector.validate()
        else:
            assert detector.detect(case["node"]).failed == case["expected"], case["name"]


def test_the_result_has_nvcres_words_and_its_defaults():
    result = CelDetector("node.spec.unschedulable == true || size(node.spec.taints) > 0").detect(
        {"metadata": {"name": "n"}}
    )
    assert result == opskit.DetectionResult(
        False, "n", "CELExpressionMatched", "CEL expression evaluated to false for node n"
    )


@pytest.mark.parametrize(
    ("expression", "error", "place"),
    [
        ("node.spec.unschedulable == ", "Syntax error", None),
        ("true && nod.spec == 1", "Did you mean 'node'", "nod."),
        ("data.all(x, x > 0)", "Unknown name 'data'", "data"),
        ("node.metadata.name.lowerAscii() == 'a'", "Unknown function", None),
        ("node.spec.unschedulable", "must be true or false", None),
        ("size(node.spec.taints)", "of type int", None),
        ("node.metadata.name.matches('(')", "RE2", "'('"),
    ],
)
def test_validate_points_at_the_mistake(expression, error, place):
    with pytest.raises(InvalidRule, match=error) as caught:
        CelDetector(expression).validate()
    *_, source, caret = str(caught.value).splitlines()
    assert expression.strip() in source
    assert place is None or source[caret.index("^") :].startswith(place)


def test_an_error_is_a_row_and_the_scan_goes_on():
    cluster = recording(node("a"), node("b", labels={"x": "1"}), node("c", labels={"x": "2"}))
    table = opskit.scan(cluster, [CelDetector("node.metadata.labels['x'] == '1'")])
    assert rows(table, "node", "outcome") == [("b", "failed"), ("a", "error")]


def test_optional_syntax(monkeypatch):
    expression = "node.metadata.labels[?'x'].orValue('') == '1' && node.?nope.orValue(true) == true"
    assert CelDetector(expression).detect(node("n", labels={"x": "1"})).failed
    assert not CelDetector(expression).detect(node("n")).failed
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    with pytest.raises(InvalidRule, match=r"cel-native.*has\(a.b\)"):
        Program(expression)


def test_a_rescan_evaluates_only_changed_nodes(bed, monkeypatch):
    names, cluster, judged = [bed.node() for _ in range(3)], bed.connect(), []
    rule, real = CelDetector("node.spec.unschedulable == true"), Program.matches
    monkeypatch.setattr(
        Program, "matches", lambda self, node: (judged.append(node), real(self, node))[1]
    )
    opskit.scan(cluster, [rule])
    bed.admin.patch("Node", names[1], {"metadata": {"labels": {"x": "y"}}})
    until(lambda: "x" in cluster.node(names[1]).labels)
    opskit.scan(cluster, [rule])
    assert len(judged) == 4


word = st.sampled_from(["a", "b", "Ready", ""])
quoted = word.map(repr)
pairs = st.dictionaries(word, word, max_size=3)
entries = st.lists(
    st.fixed_dictionaries({"type": word}, optional={"status": word, "key": word}), max_size=3
)
nodes = st.fixed_dictionaries(
    {
        "metadata": st.fixed_dictionaries({"name": word}, optional={"labels": pairs}),
        "spec": st.fixed_dictionaries(
            {}, optional={"taints": entries, "unschedulable": st.booleans(), "x": pairs}
        ),
        "status": st.fixed_dictionaries({}, optional={"conditions": entries, "capacity": pairs}),
    }
)


def form(template, *parts):
    return st.builds(template.format, *parts)


maps = st.sampled_from(["node.metadata.labels", "node.status.capacity", "node.spec.x"])
lists = st.sampled_from(["node.spec.taints", "node.status.conditions"])
field = st.sampled_from(["type", "status", "key"])
inner = st.one_of(
    form("c.{} == {}", field, quoted),
    form("has(c.{})", field),
    form("c.type.startsWith({})", quoted),
    st.just("size(c) > 1"),
)
atoms = st.one_of(
    form("{} in {}", quoted, maps),
    form("{}[{}] == {}", maps, quoted, quoted),
    st.just("has(node.metadata.labels.a)"),  # Below a missing field, has() differs: see the docs.
    form("size({}) > {}", maps | lists, st.integers(0, 2)),
    form("{}.{}(c, {})", lists, st.sampled_from(["exists", "all", "exists_one"]), inner),
    form("{}.filter(c, {}).exists(c, {})", lists, inner, inner),
    form("{} in {}.map(c, c.{})", quoted, lists, field),
    form("{0}.exists(k, {0}[k] == {1})", maps, quoted),
    form("{}[0].type == node.metadata.name", lists),
    form("{} == {}", maps, maps),
    st.just("node.spec.unschedulable == true"),
)
expressions = st.recursive(
    atoms,
    lambda e: (
        form("({} && {})", e, e)
        | form("({} || {})", e, e)
        | form("!({})", e)
        | form("({} ? {} : {})", e, e, e)
    ),
    max_leaves=3,
)


def outcome(evaluate, document):
    try:
        result = evaluate(json.dumps(document).encode())
    except RuleError:
        return "error"
    return "error" if isinstance(result, str) else result


@settings(max_examples=150, phases=[Phase.generate])
@given(expressions, st.lists(nodes, min_size=3, max_size=6))
def test_projected_results_equal_whole_ones_and_those_of_the_native_engine(expression, fleet):
    ours, oracle = Program(expression), Program("true")
    oracle._run = program._native(expression, 0)
    # In cel-python, && and || do not absorb an error from inside these.
    stricter = any(macro in expression for macro in (".filter(", ".map(", ".exists_one("))
    for each in fleet:
        result = outcome(ours.matches, each)
        assert result == outcome(ours.evaluate, each)
        assert result == outcome(oracle.evaluate, each) or (stricter and result == "error")


def test_one_equals_sign_is_told_to_be_two():
    with pytest.raises(InvalidRule, match="Compare with =="):
        opskit.CelDetector("node.metadata.name = 'a'").validate()
