"""The folder's limits, and reading one that is not as it should be."""

import gzip
import json
import random
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opskit
from opskit.cli.doctor import examine
from opskit.cluster.cases import CaseName, Cases, case_files
from opskit.cluster.contents import Contents
from opskit.cluster.importers.capture import SnapshotHeader
from opskit.cluster.importers.logs import SavedLog
from opskit.errors import InvalidInput
from opskit.model.gaps import Gap
from opskit.recorder.folder import Folder, Limits
from opskit.recorder.meters import Meters
from opskit.recorder.race import tail
from tests.support.objects import T0, at

DAY = 86400


@pytest.fixture
def place(tmp_path):
    (tmp_path / "cases").mkdir()
    return tmp_path / "cases"


def name(seconds, job="train"):
    return CaseName(at(seconds), "ml", job, "0123abcd")


def contents(size=0, uid="ours"):
    log = SavedLog("ml", "p", "u", "main", random.Random(0).randbytes(size).hex())
    return Contents(SnapshotHeader(1, T0, cluster_uid=uid, job="ml/train"), {}, [], [], [log], None)


def folder(path, size=2**30, days=30):
    made = Folder(path, Limits(size, timedelta(days=days)), Meters())
    made.tidy(T0)
    return made


def kept(path):
    return [file.name for file in case_files(path)]


def test_the_oldest_failures_go_first_and_are_not_written_again(place):
    cases = folder(place, size=30_000)
    for seconds in (-2, -4, -1, -3):
        cases.write(name(seconds), contents(10_000))
    assert kept(place) == [name(-2), name(-1)]
    assert (cases.would_keep(at(-3), T0), cases.would_keep(at(0), T0)) == (False, True)


def test_it_deletes_only_old_cases_and_its_own_drafts(place):
    others = ["notes.txt", "incident.json.gz", ".notes.txt.0123abcd"]
    for each in (*others, name(-31 * DAY), name(-29 * DAY), f".{name(0)}.0123abcd"):
        (place / str(each)).touch()
    folder(place)
    assert {path.name for path in place.iterdir()} == {*others, str(name(-29 * DAY))}


def test_a_write_that_fails_leaves_the_file_as_it_was(place, monkeypatch):
    cases = folder(place)
    before = (path := cases.write(name(0), contents(10))).read_bytes()

    def no_room(_, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Contents, "write", no_room)
    with pytest.raises(InvalidInput, match="No space left"):
        cases.write(name(0), contents(20))
    assert (list(place.iterdir()), path.read_bytes()) == ([path], before)


@given(st.text(min_size=1, max_size=11))
def test_any_jobs_name_stays_within_the_folder(job):
    text = str(name(0, job))
    assert "/" not in text
    assert CaseName.parse(text) == name(0, job)


def test_a_log_is_cut_between_lines():
    assert tail(b"password=hunter2\nlast\n", 10) == b"last\n"


def read(path):
    found = list(Cases(path, lambda: "ours").read(lambda _: True))
    gaps = [each.detail for each in found if isinstance(each, Gap)]
    return len(found) - len(gaps), gaps


def test_a_listing_reads_no_logs_and_the_file_is_one_json_array(place):
    path = folder(place).write(name(0), contents(10))
    ((_, case),) = Cases(place, lambda: "ours").read(lambda _: True)
    assert not case.logs
    assert json.loads(gzip.decompress(path.read_bytes()))[-1]["kind"] == "OpskitLogs"
    assert opskit.load(path).notes == ("It is a case file, and holds only ml/train and its nodes.",)


@pytest.mark.parametrize("repack", [gzip.compress, bytes])
def test_a_file_that_was_unpacked_or_packed_again_is_read(place, repack):
    path = folder(place).write(name(0), contents(10))
    path.write_bytes(repack(gzip.decompress(path.read_bytes())))
    assert read(place) == (1, [])


def test_a_damaged_file_and_another_clusters_are_gaps(place):
    cases = folder(place)
    cases.write(name(0), contents())
    cut = cases.write(name(1), contents())
    cut.write_bytes(cut.read_bytes()[:40])
    cases.write(name(2), contents(uid="theirs"))
    whole, (damaged, foreign) = read(place)
    assert (whole, cut.name in damaged, "another cluster" in foreign) == (1, True, True)


def test_a_folder_that_is_not_there_is_a_gap_and_fails_doctor(bed):
    cluster = bed.connect(context={"cases": "nowhere"})
    assert "Check `cases`" in opskit.jobs(cluster).attrs["gaps"][0].detail
    assert examine(lambda: cluster, None).set_index("check")["result"]["case files"] == "failed"


def test_the_folder_is_not_taken_for_one_dump(place):
    cases = folder(place)
    for number in range(2):
        cases.write(name(number), contents())
    with pytest.raises(InvalidInput, match="set `cases` to the folder"):
        opskit.load(cases.path)
