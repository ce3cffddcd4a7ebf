"""Logs exported as tables, as spreadsheets save them again."""

import pytest

from opskit.evidence.saved_logs import by_pod

TABLE = b"namespace,pod,message\nml ,train-0,boom\n"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("above", [b"", b"sep=,\n", b"Logs,,\n,,\n", b"# Exported today\n"])
def test_a_table_is_found_below_its_title(above, line_end):
    saved = by_pod((above + TABLE).replace(b"\n", line_end), "ml", {"train-0"})
    assert saved.logs == {"train-0": b"boom\n"}


def test_a_line_of_a_plain_log_is_no_heading():
    text = b"starting\nwriting checkpoint, log\nboom\n"
    assert by_pod(text, "ml", {"train-0"}).logs == {"": text}
