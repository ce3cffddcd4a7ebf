"""PyTorch's flight-recorder dumps: which ranks the others are waiting for."""

import io
import pickle
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, NoReturn

import msgspec

from opskit.errors import InvalidInput
from opskit.evidence.collectives import MISMATCH_ADVICE
from opskit.evidence.observations import Meaning, Observation
from opskit.model.gaps import Cause, Gap
from opskit.support.text import count, some

NAME = "flight recorder"
_RANK_IN_NAME = re.compile(r"(\d{1,7})(?:\.[A-Za-z]+)*$")
_EQUAL_SIZES = re.compile(r"all_?reduce|broadcast|_base$")
STUCK_ADVICE = "Take its stack with py-spy if it still runs, and attach its node's kernel log."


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
    desc: str = ""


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
        return f"{self.operation} #{self.number}" + (f" of {self.size}" if self.size else "")


@dataclass
class Dump:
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


class _PlainData(pickle.Unpickler):
    """A pickle can run only what it can name, and here it can name nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for the code {module}.{name}, which is never run")


def is_dump(data: bytes) -> bool:
    is_pickle = data[:1] == b"\x80"
    return is_pickle or (
        data.lstrip()[:1] == b"{" and (b'"pg_config"' in data or b'"pg_status"' in data)
    )


def rank_of(name: str) -> int:
    if found := _RANK_IN_NAME.search(name):
        return int(found[1])
    raise InvalidInput(
        f"{name} is a flight-recorder dump, but only a dump's name gives its rank. "
        "End the name with it, as in trace_12."
    )


def read_dump(name: str, data: bytes) -> Dump:
    try:
        plain: Any = (
            _PlainData(io.BytesIO(data)).load()
            if data[:1] == b"\x80"
            else msgspec.json.decode(data)
        )
        file = msgspec.convert(plain, _File, strict=False)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        why = str(error) or type(error).__name__
        raise InvalidInput(
            f"{name} is not a flight-recorder dump that can be read ({why})."
        ) from None
    dump = Dump()
    for group, config in file.pg_config.items():
        dump.members[group] = [int(rank) for rank in re.findall(r"\d{1,7}", str(config.ranks))]
    for entry in file.entries:
        _add(dump, entry)
    newest = max((entry.time_created_ns or 0 for entry in file.entries), default=0)
    if 0 < newest < 2**63:
        dump.written = datetime.fromtimestamp(newest / 1e9, UTC)
    return dump


def _add(dump: Dump, entry: _Entry) -> None:
    backend, _, operation = entry.profiling_name.rpartition(":")
    unfinished = entry.state != "completed"
    dump.busy |= unfinished and backend != "gloo"
    if (
        entry.is_p2p
        or not entry.process_group
        or operation.startswith(("send", "recv", "coalesced"))
    ):
        return
    group, number = entry.process_group[0], entry.collective_seq_id or entry.seq_id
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


def compare_dumps(dumps: dict[int, Dump]) -> Iterator[Observation | Gap]:
    """Ranks are joined by the name of their group, since its id is each process's own."""
    members: dict[str, set[int]] = defaultdict(set)
    for rank, dump in dumps.items():
        for group in dump.waiting:
            members[group].add(rank)
            members[group].update(dump.members.get(group, ()) if len(members[group]) == 1 else ())
    found: dict[int, Observation] = {}
    excused: dict[int, Observation] = {}
    for group, ranks in sorted(members.items(), key=lambda item: -len(item[1])):
        for seen in _compare_group(group, ranks, dumps):
            rank = seen.rank or 0
            waits_elsewhere = seen.code == "never-arrived" and rank in dumps and dumps[rank].busy
            (excused if waits_elsewhere else found).setdefault(rank, seen)
    # If every absent rank only waits in another group, they wait for each other.
    yield from (found or excused).values()
    world = set().union(*members.values(), *(r for d in dumps.values() for r in d.members.values()))
    if lacking := sorted(world - dumps.keys()):
        detail = f"No flight-recorder dump of rank {some(map(str, lacking))} was attached."
        yield Gap(NAME, Cause.PARTIAL, detail)
    if not (found or excused):
        text = f"The dumps of {count(len(dumps), 'rank')} show no rank that is behind the others"
        advice = "They cannot tell the fabric from a GPU. Attach the nodes' kernel logs."
        yield Observation(NAME, "dumps-agree", Meaning.NOTE, text, advice=advice)


def _compare_group(group: str, ranks: set[int], dumps: dict[int, Dump]) -> Iterator[Observation]:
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
        return Observation(
            NAME, code, Meaning.STUCK, f"{text}, while {others}", rank=rank, advice=STUCK_ADVICE
        )

    for rank in sorted(ranks):
        call, dump = calls.get(rank), dumps.get(rank)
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
