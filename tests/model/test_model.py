from decimal import Decimal

import pandas as pd
import pytest

from opskit.config import load_config
from opskit.errors import InvalidInput
from opskit.model.decoding import from_json
from opskit.model.pod import Pod
from opskit.model.quantity import quantity
from opskit.model.selectors import parse_selector
from opskit.support.frames import to_csv


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1E", 10**18),
        ("1E3", 1000),
        ("1.5Gi", 1536 * 2**20),
        ("500m", "0.5"),
        ("5n", "5e-9"),
        (".5", "0.5"),
    ],
)
def test_quantities(text, value):
    assert quantity(text) == Decimal(value)


@pytest.mark.parametrize("text", ["1K", "1KB", "1e3Mi", "", "1 Gi", "1Zi"])
def test_bad_quantities(text):
    with pytest.raises(InvalidInput):
        quantity(text)


def test_a_request_is_the_larger_of_start_up_and_steady_state():
    def container(cpu, **fields):
        return {"resources": {"requests": {"cpu": str(cpu)}}, **fields}

    init = [
        container(1, restartPolicy="Always"),
        container(4),
        container(2, restartPolicy="Always"),
    ]
    spec = {"initContainers": init, "containers": [container(1)], "overhead": {"cpu": "250m"}}
    assert from_json(Pod, {"spec": spec}).request("cpu") == Decimal("5.25")


@pytest.mark.parametrize(
    ("whole", "resource", "expected"),
    [
        ({"requests": {"cpu": "6"}}, "cpu", "6.25"),
        ({"requests": {"cpu": "6"}}, "memory", "0"),
        ({"requests": {"memory": "1k"}}, "cpu", "2.25"),
        ({"limits": {"cpu": "8"}}, "cpu", "2.25"),
        ({"limits": {"memory": "1k"}}, "memory", "1000"),
    ],
)
def test_a_request_of_the_whole_pod_replaces_its_containers(whole, resource, expected):
    containers = [{"resources": {"requests": {"cpu": "2"}}}]
    spec = {"containers": containers, "resources": whole, "overhead": {"cpu": "250m"}}
    assert from_json(Pod, {"spec": spec}).request(resource) == Decimal(expected)


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("a=1", True),
        ("a!=1", False),
        ("a in (1, 2),!b", True),
        ("b notin (1)", True),
        ("a,b", False),
    ],
)
def test_selectors(selector, matches):
    assert parse_selector(selector).matches({"a": "1"}) == matches


def test_csv_holds_no_formula():
    table = pd.DataFrame({"=h": ["=1+1", " @x", "-cmd", "\tx", "safe"], "n": [-1, 2, 3, 4, 5]})
    assert to_csv(table).splitlines() == [
        "'=h,n",
        "'=1+1,-1",
        "' @x,2",
        "'-cmd,3",
        "'\tx,4",
        "safe,5",
    ]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[gaurds]", "Did you mean 'guards'"),
        ("[contexts.prod]\nwriteable = true", "Did you mean 'writable'"),
        ("[contexts.prod.csp]\nadress = 'x:1'", "Did you mean 'address'"),
        ("[contexts.prod]\nwritable = 'yes'", "Expected `bool`"),
        ("[timeouts]\ndrain = -1", "timeouts.drain"),
        ("[guards]\nexclude = ['']", "selector is empty"),
        ("[webhook]\nurl_file = 'a'", "It belongs under `contexts.NAME`"),
        ("[approval]\nwait = '1h'", "in seconds"),
        ("version = 2", "Upgrade opskit"),
        ("a = ", "not valid TOML"),
    ],
)
def test_bad_settings(tmp_path, text, error):
    (path := tmp_path / "opskit.toml").write_text(text)
    with pytest.raises(InvalidInput, match=error):
        load_config(path)


def test_settings_are_found_in_a_parent_folder_in_any_encoding(tmp_path, monkeypatch):
    (tmp_path / "opskit.toml").write_text("rules = ['ours.yaml']\r\n", encoding="utf-16")
    (tmp_path / "below").mkdir()
    monkeypatch.delenv("OPSKIT_CONFIG")
    monkeypatch.chdir(tmp_path / "below")
    assert load_config().rules == (str(tmp_path / "ours.yaml"),)
