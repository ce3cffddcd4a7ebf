"""PyTorch's flight-recorder dumps: which ranks the others are waiting for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from opskit.errors import InvalidInput
from opskit.evidence.collectives import MISMATCH_ADVICE
from opskit.evidence.log_times import Lifetime
from opskit.evidence.observations import Meaning, Observation
from opskit.evidence.pickles import PickleReader
from opskit.model.gaps import Cause, Gap
from opskit.support.text import count, name_list, stamp

NAME = "flight recorder"
_RANK_IN_NAME = re.compile(r"(\d{1,7})(?:\.[A-Za-z]+)*$")
_EQUAL_SIZES = re.compile(r"all_?reduce|broadcast|_base$")


class _Entry(msgspec.Struct):
    process_group: list[str] = []
    collective_seq_id: int = 0
    seq_id: int = 0
    """What `collective_seq_id` was called before PyTorch 2.4."""
    is_p2p: bool = False
    profiling_name: str = ""
    input_sizes: list[list[int]] = []
    state: str = ""
    time_created_ns: int | None = None


class _Group(msgspec.Struct):
    ranks: str | list[int] = ""


class _File(msgspec.Struct):
    version: str
    pg_config: dict[str, _Group] = {}
    entries: list[_Entry] = []


class Call(NamedTuple):
    number: int
    operation: str
    size: str
    """Empty for an operation whose sizes may differ between ranks."""

    def __str__(self) -> str:
        return f"{self.operation} #{self.number}" + (f" (size {self.size})" if self.size else "")


@dataclass
class RankDump:
    """What one rank's file says, by the name of each process group."""

    members: dict[str, list[int]] = field(default_factory=dict)
    waiting: dict[str, Call] = field(default_factory=dict)
    """Its oldest unfinished collective."""
    finished: dict[str, int] = field(default_factory=dict)
    """The number of its latest finished collective."""
    is_gloo: bool = False
    busy: bool = False
    """It has any operation outstanding, also a point-to-point one."""
    written: datetime | None = None


def is_pickle(data: bytes) -> bool:
    return data[:1] == b"\x80"


def is_dump(data: bytes) -> bool:
    return is_pickle(data) or (
        data.lstrip()[:1] == b"{" and (b'"pg_config"' in data or b'"pg_status"' in data)
    )


def rank_of(name: str) -> int:
    if found := _RANK_IN_NAME.search(name):
        return int(found[1])
    raise InvalidInput(
        f"{name} is a flight-recorder dump, but only a dump's name gives its rank. "
        "End the name with it, as in trace_12."
    )


def ranks_of_the_like(names: Iterable[str], dumps: Iterable[str]) -> set[int]:
    """The ranks of the files that are named as those dumps are."""
    stems = {_RANK_IN_NAME.sub("", name) for name in dumps}
    like = (name for name in names if _RANK_IN_NAME.sub("", name) in stems)
    return {int(found[1]) for found in map(_RANK_IN_NAME.search, like) if found}


def read_dump(name: str, data: bytes, pickles: PickleReader) -> RankDump:
    try:
        plain = pickles.as_json(data) if is_pickle(data) else data
        file = msgspec.json.decode(plain, type=_File, strict=False)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(
            f"{name} is not a flight-recorder dump that can be read ({error}). Copy it again."
        ) from None
    dump = RankDump()
    for group, config in file.pg_config.items():
        dump.members[group] = [int(rank) for rank in re.findall(r"\d{1,7}", str(config.ranks))]
    for entry in file.entries:
        _add(dump, entry)
    newest = max((entry.time_created_ns or 0 for entry in file.entries), default=0)
    if 0 < newest < 2**63:
        dump.written = datetime.fromtimestamp(newest / 1e9, UTC)
    return dump


def _add(dump: RankDump, entry: _Entry) -> None:
    backend, _, operation = entry.profiling_name.rpartition(":")
    unfinished = entry.state != "completed"
    dump.busy |= unfinished and backend != "gloo"
    if (
        entry.is_p2p
        or not entry.process_group
        or operation.startswith(("send", "recv", "coalesced"))
    ):
        return
    group = entry.process_group[0]
    number = entry.collective_seq_id or entry.seq_id
    size = (
        "x".join(str(n) for shape in entry.input_sizes for n in shape)
        if _EQUAL_SIZES.search(operation)
        else ""
    )
    call = Call(number, operation.lstrip("_"), size)
    known = dump.waiting.get(group)
    if backend == "gloo":  # Its entries never change state, so the last is the one that it is in.
        dump.is_gloo = True
        dump.waiting[group] = max(known or call, call)
    elif unfinished:
        dump.waiting[group] = min(known or call, call)
    else:
        dump.finished[group] = max(dump.finished.get(group, 0), number)


def compare_dumps(
    dumps: dict[int, RankDump], damaged: set[int], life: Lifetime
) -> Iterator[Observation | Gap]:
    """A volume keeps the dumps of earlier runs, wherever this one wrote none over them."""
    dated = {rank: dump.written for rank, dump in dumps.items() if dump.written}
    stale = {rank for rank, written in dated.items() if not life.holds(written)}
    if stale and len(stale) == len(dated):
        when = f"end at {stamp(max(dated.values()))}, when this attempt was not running"
        yield Gap(NAME, Cause.STALE, f"The flight-recorder dumps {when}. They decide nothing.")
        for seen in _compare(dumps, damaged):
            if isinstance(seen, Observation) and seen.rank is not None:
                text = f"{seen.text}, by dumps that {when}"
                advice = "Check that the dumps are this attempt's, and that its clocks are right."
                yield replace(seen, meaning=Meaning.HINT, text=text, advice=advice)
        return
    if stale:
        ranks = name_list(map(str, sorted(stale)))
        yield Gap(
            NAME, Cause.STALE, f"The dump of rank {ranks} is another run's, and was left out."
        )
    fresh = {rank: dump for rank, dump in dumps.items() if rank not in stale}
    latest = max((dated[rank] for rank in dated.keys() - stale), default=None)
    for seen in _compare(fresh, damaged):
        yield replace(seen, latest=latest) if isinstance(seen, Observation) else seen
    until = f", which end at {stamp(latest)}" if latest else ""
    text = f"Read the flight-recorder dumps of {count(len(fresh), 'rank')}{until}"
    yield Observation(NAME, "dumps-read", Meaning.NOTE, text)


def _compare(dumps: dict[int, RankDump], damaged: set[int]) -> Iterator[Observation | Gap]:
    """Ranks are joined by the name of their group, since its id is each process's own."""
    members: dict[str, set[int]] = defaultdict(set)
    for rank, dump in dumps.items():
        for group in dump.waiting:
            members[group].add(rank)
            members[group].update(dump.members.get(group, ()) if len(members[group]) == 1 else ())
    found: dict[int, Observation] = {}
    excused: dict[int, Observation] = {}
    for group, ranks in sorted(members.items(), key=lambda item: -len(item[1])):
        for seen in _compare_group(group, ranks - (damaged - dumps.keys()), dumps):
            rank = seen.rank or 0
            waits_elsewhere = seen.code == "never-arrived" and rank in dumps and dumps[rank].busy
            (excused if waits_elsewhere else found).setdefault(rank, seen)
    # If every absent rank only waits in another group, they wait for each other.
    yield from (found or excused).values()
    world = set().union(*members.values(), *(r for d in dumps.values() for r in d.members.values()))
    if lacking := sorted(world - dumps.keys() - damaged):
        detail = f"No flight-recorder dump of rank {name_list(map(str, lacking))} was attached."
        yield Gap(NAME, Cause.PARTIAL, detail)
    if not (found or excused):
        text = f"The dumps of {count(len(dumps), 'rank')} show no rank that is behind the others"
        advice = "The dumps cannot tell the fabric from a GPU."
        advice = "Attach the other ranks' dumps." if lacking else advice
        yield Observation(NAME, "dumps-agree", Meaning.NOTE, text, advice=advice)


def _compare_group(
    group: str, ranks: set[int], dumps: dict[int, RankDump]
) -> Iterator[Observation]:
    calls = {
        rank: dumps[rank].waiting[group]
        for rank in ranks & dumps.keys()
        if group in dumps[rank].waiting
    }
    front = max(call.number for call in calls.values())
    usual = Counter(call for call in calls.values() if call.number == front).most_common(1)[0][0]
    others = f"others in group {group} wait at {usual}"
    # Dumps are lost with their pods, and people attach a few. Many missing ones say nothing.
    few_are_missing = 4 * len(ranks - dumps.keys()) <= max(len(ranks), 4) and len(dumps) > 1

    def stuck(rank: int, code: str, text: str) -> Observation:
        return Observation(NAME, code, Meaning.STUCK, f"{text}, while {others}", rank=rank)

    for rank in sorted(ranks):
        call = calls.get(rank)
        dump = dumps.get(rank)
        if dump is None:
            if few_are_missing:
                yield stuck(rank, "no-dump", "It left no dump")
        elif call is None:
            if dump.finished.get(group, 0) < front:
                yield stuck(rank, "never-arrived", "It never arrived")
        elif call.number < front and dump.is_gloo:
            yield stuck(rank, "never-arrived", f"It never got past {call}")
        elif call.number < front:
            yield stuck(rank, "stuck-on-gpu", f"Its GPU is stuck at {call}")
        elif call != usual:
            text = f"It called {call}, while {others}"
            yield Observation(
                NAME,
                "collective-mismatch",
                Meaning.WORKLOAD,
                text,
                rank=rank,
                advice=MISMATCH_ADVICE,
            )
