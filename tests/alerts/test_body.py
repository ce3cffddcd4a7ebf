import json

import pytest

from opskit.alerts.body import read_body
from opskit.errors import InvalidInput
from opskit.support.strict import MOST_BYTES
from tests.support.alerts import alert, body

CLEAN = body(alert(began="2026-03-01T04:00:00.123456789+01:00", node="n1"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_it_reads_the_same_however_it_was_saved(encoding):
    pretty = json.dumps(json.loads(CLEAN), indent=2).replace("\n", "\r\n")
    assert read_body(pretty.encode(encoding), "a") == read_body(CLEAN.encode(), "a")


def test_times_are_gos():
    (dated,) = read_body(CLEAN.encode(), "a").firing
    (undated,) = read_body(body(alert()).encode(), "a").firing
    assert (dated.began.timestamp() // 1, undated.began) == (1772334000, None)


def test_only_what_fires_counts_and_it_has_the_common_labels():
    text = body(alert(node="a"), alert(status="resolved"), commonLabels={"node": "b", "x": "y"})
    (firing,) = read_body(text.encode(), "a").firing
    assert (firing.labels["node"], firing.labels["x"]) == ("a", "y")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (" \n", "is empty"),
        (CLEAN[:-20], "is not JSON: Input data was truncated"),
        (f"```json\n{CLEAN}\n```", "a Markdown code fence"),
        (CLEAN.replace('"n1"', "\u201cn1\u201d"), "curly quotes"),
        (json.dumps([alert()]), "Expected `object`, got `array`"),
        (json.dumps(alert()), "missing required field `alerts`"),
        (body(), "has no alerts"),
        (body(alert(began="yesterday")), r"alerts\[0\].startsAt"),
        ('{"alerts": [], "x": ' + "[" * 100_000, "is not JSON"),
        (" " * (MOST_BYTES + 1), "over 4 MiB"),
    ],
    ids=lambda each: each[:20],
)
def test_what_is_no_alert_says_why(text, says):
    with pytest.raises(InvalidInput, match=says):
        read_body(text.encode(), "alert.json")
