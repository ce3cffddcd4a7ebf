"""Whose line it is. Launchers print the lines of processes that run in other pods."""

import re
from typing import NamedTuple

from opskit.discovery.attempts import Attempt, Member
from opskit.discovery.directory import Directory

_RANK = re.compile(r"\[rank(\d{1,7})\]")
_MPI_RANK = re.compile(r"\[(?:\d+,)?(\d{1,7})\]<std(?:out|err)>")
_RAY = re.compile(r"\((?:[^()]{1,80} )?pid=(\d+)(?:, ip=([\w.:]+))?[^()]{0,200}\)")
_LOCAL_RANK = re.compile(r"\[default(\d+)\]")
_HOST = re.compile(r"([\w.-]+):(?:\d+:\d+ \[| )")
"""As NCCL or pdsh begins a line."""
_PDSH = re.compile(rb"(?m)^(?:\S+Z )?((?:[a-z][\w.-]*|[\d.]{6,})\d): ")
# PyTorch's checkpointing and Ray raise one process's error again in others, under such a heading.
_TRACEBACK = re.compile(
    rb"Traceback \(most recent call last\):(?: \(RANK (\d{1,7})\))?"
    rb"|ray::[^\n]{1,200}?\(pid=\d+, ip=([\w.:]+)"
)
_RELAYS = ("launcher", "submitter", "head", "driver")


class Speaker(NamedTuple):
    member: Member | None
    """The pod in which the process ran, if that is known."""
    rank: int | None
    process: str
    """Something that tells it from the log's other processes."""


def relays(attempt: Attempt, member: Member) -> bool:
    """Whether the pod's job is to print the lines of processes that run in other pods."""
    runs_mpirun = member.role == "master" and member.rank is None and not member.pod.gpus
    return len(attempt.members) > 1 and (member.role in _RELAYS or runs_mpirun)


def speaker_of(
    attempt: Attempt, directory: Directory, member: Member, line: str, before: bytes
) -> Speaker:
    """`line` is in the log of `member`, and `before` is what leads up to it."""
    own = _RANK.search(line)
    rank = int(own[1]) if own else None
    if mpi := _MPI_RANK.search(line):
        return Speaker(directory.rank(int(mpi[1])).member, int(mpi[1]), mpi[0])
    if ray := _RAY.search(line):
        if ray[2]:
            return Speaker(directory.host(ray[2]).member, rank, f"{ray[2]}/{ray[1]}")
        return Speaker(None if member.role == "submitter" else member, rank, ray[1])
    local = _LOCAL_RANK.match(line)
    process = (own[0] if own else "") or (local[0] if local else "")
    relayed = relays(attempt, member)
    # A pod that does work of its own may relay too, as DeepSpeed's first pod does.
    if host := _HOST.match(line):
        named = directory.host(host[1]).member
        if named and (relayed or named.pod.node_name != member.pod.node_name):
            return Speaker(named, rank, process or host[0])
        if not (named or relayed) and _one_of_many_hosts(line, before):
            return Speaker(None, None, host[0])
    if not relayed:
        return Speaker(member, rank, process)
    return Speaker(None if rank is None else directory.rank(rank).member, rank, process)


def first_raiser(directory: Directory, before: bytes) -> Speaker | None:
    """Where an error first arose, if the traceback that leads up to it is another process's."""
    headings = _TRACEBACK.findall(before)
    rank, address = headings[-1] if headings else (b"", b"")
    if rank:
        return Speaker(None, int(rank), f"[rank{int(rank)}]")
    if address:
        return Speaker(directory.host(address.decode()).member, None, address.decode())
    return None


def _one_of_many_hosts(line: str, before: bytes) -> bool:
    own = _PDSH.match(line.encode())
    return bool(own and set(_PDSH.findall(before)) - {own[1]})
