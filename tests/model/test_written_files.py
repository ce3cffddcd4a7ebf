"""Settings, rules and other YAML, as people type and save them."""

import pytest

import opskit
from opskit.config import load_config
from opskit.errors import InvalidInput
from opskit.evidence import load_signatures
from opskit.support.yaml_text import yaml_documents

RULE = "- name: hot\n  expression: 'true'\n"
SIGNATURE = "- {code: x, meaning: job-error, says: y, pattern: boom, examples: [boom]}\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def read(text):
    return yaml_documents(text, "it")[0]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "text",
    ["0x_", "0b_", "._", "=", "<<", "12:30:45", "0123", ".inf", ".nan", "1.0e+999", "2026-13-45"],
)
def test_a_scalar_that_is_no_plain_number_stays_text(text):
    assert read(f"a: {text}") == {"a": text}


def test_a_number_too_long_to_hold_stays_text():
    assert read(f"[{'9' * 5000}, {'9' * 20}]") == ["9" * 5000, "9" * 20]


def test_plain_scalars_keep_their_type():
    assert read("[8, -1.5, 0x1f, 1_000, true, off, ~, '8']") == [
        *(8, -1.5, 31, 1000),
        *(True, False, None, "8"),
    ]


@pytest.mark.parametrize("text", ["no", "on", "1.10", "0x1f", "1_000", "True", "7"])
def test_what_can_only_be_text_is_read_as_spelt(text):
    document = f"{{name: {text}, labels: {{{text}: {text}}}, key: a, values: [{text}]}}"
    assert read(document) == {"name": text, "labels": {text: text}, "key": "a", "values": [text]}


def test_a_job_templates_exit_codes_stay_numbers():
    assert read("onExitCodes: {operator: In, values: [42]}")["onExitCodes"]["values"] == [42]


def test_a_merged_key_may_be_overridden():
    found = read("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {<<: [*a, *b], z: 3}")
    assert found["c"] == {"x": 1, "w": 2, "z": 3}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a:\n\tb: hunter2\n", "line 2 .a tab"),
        ("a: 1\nb: \x1b[0mhunter2\n", "line 2 .a control character"),
        ("expression: !has(hunter2)\n", "starts with `!` needs quotes"),
        ("a: {{ hunter2 }}\n", "template"),
        ("a: !!python/object/apply:os.getcwd []\n", "a Python object"),
        ("a: {<<: hunter2}\n", "only mappings"),
        ("a: 'hunter2", "may be cut off"),
        ("a: &a [*a]", "aliases expand"),
        (f"a: &a {'x' * 200_000}\nb: [{'*a,' * 5000}]", "aliases expand"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300)), "deeper"),
        ("expression: ! has(hunter2)\n", "starts with `!` needs quotes"),
        ("- expression: ! (hunter2)\n    && b\n", "line 1 .a value that starts with `!`"),
        ("expression: ! 'hunter2' in labels\n", "needs quotes"),
        ("- expression: 'hunter2' in labels\n", "needs quotes around the whole"),
        ("expression: [1, 2].all(hunter2, true)\n", "needs quotes around the whole"),
        ("expression: hunter2 ? true : false\n", "needs quotes around the whole"),
        ("a: 1\n  b: hunter2\n", "line 2 .mapping values"),
    ],
    ids=range(17),
)
def test_bad_yaml_is_refused_with_its_cause_and_is_not_quoted(text, error):
    with pytest.raises(InvalidInput, match=error) as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("load", "text", "error"),
    [
        (opskit.load_rules, f"rules:\n{RULE}rules:\n{RULE}", "'rules' twice, at lines 1 and 4"),
        (opskit.load_rules, f"rules:\n{RULE}  expression: 'false'\n", "'expression' twice"),
        (opskit.load_rules, f"rules:\n{RULE}  'name': cold\n", "'name' twice"),
        (load_signatures, f"signatures:\n{SIGNATURE}" * 2, "'signatures' twice"),
    ],
)
def test_a_repeated_key_hides_nothing(saved, load, text, error):
    with pytest.raises(InvalidInput, match=error):
        load(saved(text))


@pytest.mark.parametrize("version", ["1", '"1"', "1.0"])
def test_a_version_may_be_in_quotes(saved, version):
    assert load_config(saved(f"version = {version}")).version == 1
    assert len(opskit.load_rules(saved(f"version: {version}\nrules:\n{RULE}"))) == 1


@pytest.mark.parametrize(
    ("version", "advice"), [("2", "Upgrade"), ("0", "Set `version`"), ('"v1"', "Set `version`")]
)
def test_only_a_newer_version_asks_for_an_upgrade(saved, version, advice):
    with pytest.raises(InvalidInput, match=advice):
        load_config(saved(f"version = {version}"))


@pytest.mark.parametrize("encoding", UNICODE)
def test_every_unicode_encoding_gives_the_same_text(saved, encoding):
    rules = saved(f"rules:\n{RULE}  message: 90 °C\n".replace("\n", "\r\n"), encoding)
    assert opskit.load_rules(rules)[0].message == "90 °C"
    assert list(load_config(saved('[contexts."prüfung"]\r\n', encoding)).contexts) == ["prüfung"]


@pytest.mark.filterwarnings("error")
def test_a_legacy_encoding_loads_and_warns_only_where_it_matters(saved):
    assert opskit.load_rules(saved(f"# By José\nrules:\n{RULE}", "cp1252"))[0].name == "hot"
    with pytest.warns(UserWarning, match="not UTF-8 at line 4"):
        (rule,) = opskit.load_rules(saved(f"rules:\n{RULE}  message: 90 °C\n", "cp1252"))
    assert rule.message == "90 \N{REPLACEMENT CHARACTER}C"


@pytest.mark.parametrize(
    ("load", "text", "error"),
    [
        (opskit.load_rules, f"```yaml\nrules:\n{RULE}```\n", "line 1 .a Markdown code fence"),
        (opskit.load_rules, f"version:\xa01\nrules:\n{RULE}", "line 1 .a no-break space"),
        (opskit.load_rules, f"rules:\n{RULE}\xa0 message: x\n", "line 4 .a no-break space"),
        (load_config, "```toml\nversion = 1\n```\n", "code fence .at line 1"),
        (load_config, "version = 1\nrules =\xa0[]\n", "no-break space.*line 2"),
        (load_config, "[gpu_reset]\nimage = \u201cx\u201d\n", "curly quotes.*line 2"),
    ],
)
def test_what_pasting_left_behind_is_named(saved, load, text, error):
    with pytest.raises(InvalidInput, match=error):
        load(saved(text))


def test_the_bare_tag_that_some_writers_put_before_quoted_text_is_read():
    assert read("a: ! 'b: c'") == {"a": "b: c"}
