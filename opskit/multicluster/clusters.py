"""One question, put to several clusters at once."""

import concurrent.futures
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.detection import scan
from opskit.discovery import jobs
from opskit.discovery.matches import jobs_matching
from opskit.errors import (
    InvalidInput,
    NotFound,
    OpskitError,
    Unavailable,
    Unreachable,
    did_you_mean,
)
from opskit.investigation import fleet
from opskit.investigation.offenders import Source, TrackRecord, ranked, track_records
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.multicluster.members import Member, in_background
from opskit.support.text import count, name_list

T = TypeVar("T")
PATIENCE = 10.0


class _NotOneCluster(InvalidInput, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


@dataclass
class Answers(Generic[T]):
    """Both are by the cluster's name."""

    given: dict[str, T] = field(default_factory=dict)
    missing: dict[str, Gap] = field(default_factory=dict)
    caveats: list[Gap] = field(default_factory=list)

    def miss(self, name: str, error: BaseException) -> None:
        if not isinstance(error, OpskitError):
            raise error
        self.missing[name] = gap_from(name, error)._replace(detail=f"{name}: {error}")

    def mark(self, table: pd.DataFrame, inner_gaps: Iterable[Gap]) -> pd.DataFrame:
        table.attrs["answered"] = tuple(self.given)
        table.attrs["missing"] = tuple(self.missing)
        table.attrs["gaps"] = (*self.missing.values(), *self.caveats, *inner_gaps)
        return table


class Clusters:
    """Several clusters, which are read in parallel. `connect_all` opens them by context.

    Every table has a column `cluster` with the cluster's `name`, which tells apart even those that
    share a context's name. `attrs["answered"]` and `attrs["missing"]` name the clusters that are
    in the table and those that are not, and `attrs["gaps"]` says why. Two contexts that lead to
    one cluster count once.

    An action or a verdict belongs to one cluster, which `clusters[name]` gives. `name` is a value
    of that column, or a context that only one of them has. A loop gives those that answer.

    Args:
        clusters: Connections or recordings, each from `connect` or `load`.
        timeout: The seconds that a cluster has to show that it is up, before each answer.

    Raises:
        InvalidInput: There is none, or one is not a cluster.
    """

    def __init__(self, clusters: Iterable[Cluster], *, timeout: float = PATIENCE) -> None:
        given = list(clusters) if isinstance(clusters, Iterable) else []
        if not given or not all(isinstance(each, Cluster) for each in given):
            raise InvalidInput(
                "Give a list of clusters, each from opskit.connect() or opskit.load(). To open "
                "them by their contexts' names, use opskit.connect_all()."
            )
        self._begin([_as_member(each) for each in given], timeout)

    @classmethod
    def of_members(cls, members: list[Member], timeout: float) -> Self:
        made = cls.__new__(cls)
        made._begin(members, timeout)  # noqa: SLF001 - it is of this class
        return made

    def _begin(self, members: list[Member], timeout: float) -> None:
        if not timeout > 0:
            raise InvalidInput("`timeout` is in seconds, and must be above 0.")
        self._members = members
        self._timeout = timeout
        self._reached: dict[str, Cluster] = {}

    def find(self, job: str) -> pd.DataFrame:
        """Which clusters have a job.

        Args:
            job: The name of a job or of one of its pods, with or without `namespace/`.

        Returns:
            A row for each attempt, as `opskit.jobs` gives it, after `cluster`. It is empty if no
            cluster that answered has the job. Its attrs are "answered", "missing" and "gaps".

        Raises:
            Unavailable: No cluster answered.
        """
        return self.table(lambda cluster: jobs_matching(cluster, job))

    def jobs(self, namespace: str | None = None, *, failed: bool = False) -> pd.DataFrame:
        """Every cluster's jobs.

        Args:
            namespace: Only this one. By default, all.
            failed: Only the attempts that have failed.

        Returns:
            The rows as `opskit.jobs` gives them, after `cluster`. Its attrs are "answered",
            "missing" and "gaps".

        Raises:
            Unavailable: No cluster answered.
        """
        return self.table(lambda cluster: jobs(cluster, namespace, failed=failed))

    def fleet(self, *, usage: bool = True) -> pd.DataFrame:
        """The state and the health of every cluster's nodes.

        Args:
            usage: Whether to count the GPUs in use, which reads every pod.

        Returns:
            The rows as `opskit.fleet` gives them, after `cluster`. Its attrs are "answered",
            "missing" and "gaps".

        Raises:
            Unavailable: No cluster answered.
        """
        return self.table(lambda cluster: fleet(cluster, usage=usage))

    def scan(self) -> pd.DataFrame:
        """Every cluster's findings, as `opskit.scan` gives them, after `cluster`.

        Its attrs are "answered", "missing" and "gaps". Nodes that no monitor reports on are a gap.

        Raises:
            Unavailable: No cluster answered.
        """
        return self.table(scan)

    def repeat_offenders(self, *history: Source) -> pd.DataFrame:
        """One ranking of the machines of all the clusters.

        Args:
            *history: More sources, such as folders of snapshots. Each counts for its own cluster.

        Returns:
            The rows as `opskit.repeat_offenders` gives them. It has the attrs "answered" and
            "missing" too.

        Raises:
            InvalidInput: One of `history` cannot be used.
            Unavailable: No cluster answered.
        """
        answers = self.ask(TrackRecord.of)
        records = [record._replace(cluster=name) for name, record in answers.given.items()]
        table = ranked([*records, *(each for source in history for each in track_records(source))])
        return answers.mark(table, table.attrs["gaps"])

    def close(self) -> None:
        """Close every connection."""
        for member in self._members:
            if member.cluster:
                member.cluster.close()

    def __getitem__(self, name: str) -> Cluster:
        reached = self._reach()
        if name in reached.given:
            return reached.given[name]
        fitting = {each.name: each for each in self._members if name in (each.name, each.context)}
        if len(fitting) > 1:
            raise InvalidInput(
                f"{name!r} is the context of {name_list(fitting)}. Name one of them."
            )
        for member in fitting.values():
            if member.cluster is None or member.name in reached.missing:
                raise Unreachable(reached.missing[member.name].detail)
            return member.cluster
        names = [*reached.given, *reached.missing]
        advice = did_you_mean(str(name), names) or f" They are: {name_list(names, 8)}."
        raise NotFound(f"None of these clusters is named {name!r}.{advice}")

    def __iter__(self) -> Iterator[Cluster]:
        return iter(self._reach().given.values())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Clusters {name_list((each.name for each in self._members), 8)}>"

    if not TYPE_CHECKING:  # Hidden, or a type checker would accept any misspelt name.

        def __getattr__(self, name: str) -> object:
            if not name.startswith("_") and name in (*dir(Cluster), *Cluster.__annotations__):
                raise _NotOneCluster(
                    "This takes one cluster, which `clusters[name]` gives. For all of them, use "
                    "their own methods, such as `clusters.fleet()`."
                )
            raise AttributeError(f"'Clusters' object has no attribute {name!r}")

    def last_reached(self, name: str) -> Cluster:
        """For opskit's own packages: the cluster of a row, with no request."""
        return self._reached[name]

    def ask(self, question: Callable[[Cluster], T]) -> Answers[T]:
        """For opskit's own packages. Raises `Unavailable` if none answers."""
        reached = self._reach()
        answers = Answers[T](missing=reached.missing, caveats=reached.caveats)
        asked = {
            name: in_background(partial(question, cluster))
            for name, cluster in reached.given.items()
        }
        for name, answer in asked.items():
            if error := answer.exception():
                answers.miss(name, error)
            else:
                answers.given[name] = answer.result()
        if not answers.given:
            why = " ".join(gap.detail for gap in answers.missing.values())
            raise Unavailable(f"No cluster answered. {why}")
        return answers

    def _reach(self) -> Answers[Cluster]:
        reaching = [member.reach() for member in self._members]
        concurrent.futures.wait(reaching, self._timeout)
        silent = Unreachable(f"It did not answer within {self._timeout:g} s. Check its server.")
        reached = Answers[Cluster]()
        answered = [each.result() for each in reaching if each.done() and not each.exception()]
        times_named = Counter[str]()
        for member, future in zip(self._members, reaching, strict=True):
            if error := future.exception() if future.done() else silent:
                reached.miss(member.name, error)
                continue
            cluster = future.result()
            if any(_gives_way_to(cluster, other, reached) for other in answered):
                continue
            # Two dumps in folders of one name have nothing else to go by.
            times_named[member.name] += 1
            number = times_named[member.name]
            name = member.name if number == 1 else f"{member.name} #{number}"
            reached.given[name] = cluster
            if member.caveat:
                reached.caveats.append(Gap(name, Cause.PARTIAL, f"{name}: {member.caveat}"))
        self._reached |= reached.given
        return reached

    def table(self, question: Callable[[Cluster], pd.DataFrame]) -> pd.DataFrame:
        """For opskit's own packages: each cluster's rows, one under another."""
        answers = self.ask(question)
        gaps = [gap for name, table in answers.given.items() for gap in _gaps_of(name, table)]
        tables = []
        for name, table in answers.given.items():
            table.attrs = {}
            table.insert(0, "cluster", name)
            tables.append(table)
        # An empty table has no types, and would take those of the others away.
        with_rows = [table for table in tables if len(table)]
        return answers.mark(pd.concat(with_rows or tables[:1], ignore_index=True), gaps)


def _as_member(cluster: Cluster) -> Member:
    return Member(cluster.name, cluster.context, lambda: cluster)


def _gives_way_to(cluster: Cluster, other: Cluster, reached: Answers[Cluster]) -> bool:
    """Of two contexts for one cluster, that with settings stands, and otherwise the first."""
    if not _is_same(cluster, other):
        return False
    if other in reached.given.values():
        return True
    return other.context in other.config.contexts and cluster.context not in cluster.config.contexts


def _is_same(one: Cluster, other: Cluster) -> bool:
    if one.uid and other.uid:
        return one.uid == other.uid
    return one is other or (one.live and other.live and one.server == other.server)


def _gaps_of(name: str, table: pd.DataFrame) -> Iterator[Gap]:
    for gap in table.attrs["gaps"]:
        yield gap._replace(detail=f"{name}: {gap.detail}")
    if unwatched := table.attrs.get("not_monitored"):
        detail = f"{name}: GPU health is not monitored on {count(len(unwatched), 'node')}."
        yield Gap("GPU monitors", Cause.PARTIAL, detail)
