"""Whose line it is. Launchers print the lines of processes that run in other pods."""

import re

from opskit.discovery.attempts import Attempt, Member
from opskit.discovery.directory import Directory

_RANK = re.compile(r"\[rank(\d{1,7})\]")
_MPI_RANK = re.compile(r"\[(?:\d+,)?(\d{1,7})\]<std(?:out|err)>")
_RAY = re.compile(r"\((?:[^()]{1,80} )?pid=(\d+)(?:, ip=([\w.:]+))?[^()]{0,200}\)")
_LOCAL_RANK = re.compile(r"\[default(\d+)\]")
_HOST = re.compile(r"([\w.-]+):(?:\d+:\d+ \[| )")
_RELAYS = ("launcher", "submitter", "head", "driver")


def relays(attempt: Attempt, member: Member) -> bool:
    """Whether the pod prints the lines of processes that run in other pods."""
    runs_mpirun = member.role == "master" and member.rank is None and not member.pod.gpus
    return len(attempt.members) > 1 and (member.role in _RELAYS or runs_mpirun)


def speaker_of(
    attempt: Attempt, directory: Directory, member: Member, line: str
) -> tuple[Member | None, int | None, str]:
    """The pod in which the line's process ran, if that is known, and its rank and identity."""
    relayed = relays(attempt, member)
    own = _RANK.search(line)
    rank = int(own[1]) if own else None
    if mpi := _MPI_RANK.search(line):
        return directory.rank(int(mpi[1])).member, int(mpi[1]), mpi[0]
    if ray := _RAY.search(line):
        if ray[2]:
            return directory.host(ray[2]).member, rank, f"{ray[2]}/{ray[1]}"
        return (None if member.role == "submitter" else member), rank, ray[1]
    local = _LOCAL_RANK.match(line)
    process = (own[0] if own else "") or (local[0] if local else "")
    if not relayed:
        return member, rank, process
    if (host := _HOST.match(line)) and (named := directory.host(host[1]).member):
        return named, rank, process or host[0]
    return (None if rank is None else directory.rank(rank).member), rank, process
