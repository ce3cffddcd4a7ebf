import json
import sys
import tracemalloc

import msgspec
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import opskit
from opskit import CelDetector
from opskit.detection.cel import interpreted as interpreted_engine
from opskit.detection.cel.interpreted import Interpreted
from opskit.detection.cel.native import Native
from opskit.detection.cel.program import Program, as_document, sieve
from opskit.detection.cel.projection import projector
from opskit.detection.rules import Rule, builtin_rules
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
def test_projected_results_equal_whole_ones_and_both_engines_agree(expression, fleet):
    ours, interpreted = Program(expression, trusted=True), Interpreted(expression)
    assert isinstance(ours._engine, Native)
    # In cel-python, && and || do not absorb an error from inside these.
    stricter = any(macro in expression for macro in (".filter(", ".map(", ".exists_one("))
    for each in fleet:
        result = outcome(ours.matches, each)
        assert result == outcome(ours.evaluate, each)
        other = outcome(lambda node: interpreted.run(as_document(node)), each)
        assert result == other or (stricter and other == "error")
        projected = projector(interpreted.root)(json.dumps(each).encode())
        assert projected == ours._project(json.dumps(each).encode())


@settings(max_examples=100, phases=[Phase.generate])
@given(st.lists(expressions, min_size=1, max_size=3), st.lists(nodes, min_size=3, max_size=6))
def test_a_sieve_lets_through_only_what_no_rule_matches_or_fails_on(sources, fleet):
    programs = [Program(source, trusted=True) for source in sources]
    catches = sieve(programs)
    for each in fleet:
        alone = [outcome(program.evaluate, each) for program in programs]
        assert outcome(catches, each) == any(alone)


@pytest.fixture(params=["cel-cpp", "cel-python"])
def compile_(request):
    return lambda expression: Program(expression, trusted=request.param == "cel-cpp")


def labelled(count):
    return json.dumps(node("n", labels={f"l{n}": "true" for n in range(count)})).encode()


MISSING = "node.metadata.annotations['absent']"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f"node.metadata.labels.exists(k, {MISSING} == k)", "error"),
        (f"node.metadata.labels.all(k, {MISSING} == k)", "error"),
        (f"node.metadata.labels.exists(k, k == 'l96' || {MISSING} == k)", True),
        (f"node.metadata.labels.all(k, k != 'l96' && {MISSING} == k)", False),
        (f"node.metadata.labels.exists(k, has(node.a.b) || {MISSING} == k)", "error"),
        (" || ".join([f"{MISSING} == 'a'"] * 40), "error"),
        (" && ".join([f"{MISSING} == 'a'"] * 40), "error"),
    ],
    ids=range(7),
)
def test_errors_do_not_pile_up(compile_, expression, expected):
    program = compile_(expression)
    tracemalloc.start()
    result = program.evaluate(labelled(97))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ("error" if isinstance(result, str) else result) == expected
    assert peak < 50 * 2**20


LABELS = "node.metadata.labels"


@pytest.mark.parametrize(
    "expression",
    [
        f"{LABELS}.all(a, {LABELS}.all(b, a != b))",
        f"[{LABELS}].all(m, m.all(a, m.all(b, m.all(c, a != b + c))))",
        "size([node.metadata.name]" + ".map(x, x + x)" * 20 + "[0]) > 0",
        "size([[1]]" + ".map(x, [x, x])" * 20 + ") > 0",
        "".join(f"[1, 2, 3, 4, 5, 6].all(v{n}, " for n in range(8)) + "true" + ")" * 8,
    ],
    ids=range(5),
)
def test_a_rule_past_the_stated_cost_is_refused_before_it_runs(compile_, expression):
    with pytest.raises(InvalidRule, match=r"over 20,000 steps|nests too deeply"):
        compile_(expression)


def test_a_loop_over_the_names_of_each_image_is_affordable(compile_):
    program = compile_("node.status.images.exists(i, i.names.exists(n, n.contains('nccl')))")
    assert program.matches(b'{"status": {"images": [{"names": ["cuda", "nccl-tests"]}]}}')


def test_loops_are_bounded_on_a_node_with_more_labels_than_estimated(compile_, monkeypatch):
    monkeypatch.setattr(interpreted_engine, "MOST_TURNS", 500)  # It is slow to reach 10,000.
    program = compile_(f"{LABELS}.all(a, [1, 2, 3, 4, 5].all(b, a != '' && b != 0))")
    assert program.matches(labelled(15))
    with pytest.raises(RuleError, match="over 10,000 turns on this node"):
        program.matches(labelled(2000))


def test_has_below_a_missing_field_is_false_as_it_was_released():
    assert not Program("has(node.spec.configSource.configMap.name)").matches(labelled(1))


@pytest.mark.parametrize("rule", builtin_rules(), ids=lambda rule: rule.name)
def test_a_built_in_rule_passes_every_check_of_a_users_and_its_examples_on_both_engines(rule):
    rule.validate()
    Rule(**msgspec.structs.asdict(rule)).validate()


def test_built_in_rules_run_where_the_native_engine_is_not_built(monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    assert Program(f"size({LABELS}) > 3", trusted=True).matches(labelled(5))


def test_one_equals_sign_is_told_to_be_two():
    with pytest.raises(InvalidRule, match="Compare with =="):
        opskit.CelDetector("node.metadata.name = 'a'").validate()


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("int(node.status.capacity.memory) > 1", "takes only digits"),
        ("timestamp(node.metadata.name) > timestamp('2026-01-01T00:00:00Z')", "number or time"),
        ("node.spec.taints[0].key == 'a'", "no item at that index"),
        ("1 / size(node.spec.taints) > 1", "divides by zero"),
    ],
)
def test_an_error_that_is_no_missing_field_is_named_for_what_it_is(expression, cause):
    (message,) = opskit.scan(recording(node("a")), [opskit.CelDetector(expression)])["message"]
    assert (cause in message, "has()" in message) == (True, False)
