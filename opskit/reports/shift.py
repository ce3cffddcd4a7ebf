"""The handover: what whoever is on call next has to know."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.detection.findings import findings
from opskit.detection.monitors import not_monitored
from opskit.discovery import jobs
from opskit.errors import Unavailable
from opskit.evidence.collect import site_vocabulary
from opskit.evidence.node_history import node_history
from opskit.evidence.observations import Observation, is_a_mend
from opskit.investigation.answer import Answer
from opskit.investigation.past_attempts import PastAttempt, PastAttempts, distinct
from opskit.investigation.report import Report
from opskit.investigation.running_jobs import RunningJobs, examine_running
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.model.journal import Person
from opskit.remediation import actions
from opskit.reports import changes
from opskit.reports.cordons import Cordon, cordons_of
from opskit.reports.document import Document
from opskit.reports.out_of_service import GpuCounts, out_of_service
from opskit.reports.shift_page import age_text, page_of
from opskit.support.frames import frame
from opskit.support.text import count, name_list
from opskit.support.times import past_moment

_ACTION_COLUMNS = "id kind node state step user reason started message"
_NEEDS_SOMEONE = ("stalled", "unreadable", "expired", "awaiting approval", "paused")
_MOST_RUNNING_JOBS = 8


def handover(cluster: Cluster, since: datetime | str = "12h") -> "Handover":
    """What whoever is on call next has to know. It only reads.

    That is what has changed, the actions that are open or stalled, each cordon with its owner and
    age, and the GPUs that are out of service.

    Args:
        cluster: A live cluster or a recording.
        since: When the shift began: a time, which is UTC unless it has a zone, or an age such as
            "8h". It limits only the list of changes.

    Returns:
        A `Handover`, which a notebook shows as a page, and whose `report` writes one.

    Raises:
        InvalidInput: `since` is no time in the past.
        Unavailable: The nodes cannot be read. Anything else that cannot is a gap.

    Example:
        >>> shift = opskit.handover(cluster, since="8h")
        >>> "gpu-017" in set(shift.out_of_service["node"])
        True
    """
    return Handover(cluster, past_moment(since, cluster.now()))


class Handover(Document):
    """One cluster as it stood when `handover` was called.

    Attributes:
        cluster: The cluster's `name`.
        since: Where the list of changes begins.
        until: When this was made, or for a recording its time of capture.
        summary: The counts, in sentences.
        actions: The open actions and rollouts, those that need someone first: `id`, `kind`,
            `node`, `state`, `step`, `user`, `reason`, `started` and `message`.
        ailing_jobs: Of the eight largest running jobs, those that hang or lag: `job`, `verdict`,
            `summary` and `next_step`. That takes Prometheus.
        cordons: A row for each owner of each cordon, the oldest first: `node`, `owner`, `since`,
            `age` and `reason`. `since` and `age` are missing where nothing dates it.
        out_of_service: The GPU nodes that are cordoned, down, short of GPUs or faulty: `node`,
            `rack`, `state`, the `gpus` that it should have, how many are `out`, its `faults`, the
            repair that it `needs`, and whether it still `takes_work`.
        changes: Oldest first: `time`, `kind` (fault, job, action or node), its `subject`, and
            `what` happened.
        changes_in_brief: The same `time`, `kind`, `subject` and `what`, but with one row for many
            nodes that did one thing at once.
        gaps: A `Gap` for each thing that could not be read.
    """

    def __init__(self, cluster: Cluster, since: datetime) -> None:
        self.cluster = cluster.name
        self.since = since
        self.until = cluster.now()
        self._gaps: list[Gap] = []
        nodes = cluster.nodes()
        words, unread = site_vocabulary(cluster.config)
        history = node_history(cluster, words, None)
        found = findings(cluster)
        self._gaps += [*unread, *history.gaps, *found.gaps]
        self._gaps += (gap for gaps in history.errors.values() for gap in gaps)
        unwatched = found.not_monitored
        if unwatched:
            self._gaps.append(Gap("GPU monitors", Cause.PARTIAL, not_monitored(unwatched)))
        every_action = self._read_actions(cluster)
        lately = self._read_failures(cluster)
        failed = [each for each in lately if (each.judged.failed_at or since) >= since]
        cordons = [c for node in nodes for c in cordons_of(node, history.seen.get(node.name, []))]
        counts = GpuCounts(cluster)
        to_repair = dict(_still_blamed(lately, history.seen))
        rows = out_of_service(cluster, counts, found.by_node(), to_repair)
        seen = [each for of_a_node in history.seen.values() for each in of_a_node]
        happened = [
            *changes.of_nodes(cluster, seen, every_action, since),
            *changes.of_exporters(found.found, since),
            *changes.of_jobs(failed),
            *changes.of_actions(every_action, since),
            *changes.of_anonymous_cordons(cordons, since),
        ]
        running = self._examine_running_jobs(cluster)
        self._coverage = running.coverage
        self.ailing_jobs = _ailing_table(running.ailing)
        self.actions = _open_ones(every_action)
        self.cordons = _cordon_table(cordons, self.until)
        self.out_of_service = frame(rows, "node rack state gpus out faults needs takes_work")
        self.changes = _change_table(happened)
        self.changes_in_brief = _change_table(changes.folded(happened))
        self.gaps = tuple(dict.fromkeys(self._gaps))
        sentences = (
            self._about_gpus(sum(map(counts.installed, nodes)), len(unwatched)),
            self._about_actions(),
            self._about_cordons(),
            self._about_jobs(failed),
        )
        self.summary = " ".join(sentences)

    def _read_actions(self, cluster: Cluster) -> pd.DataFrame:
        self._has_actions = True
        try:
            table = actions(cluster)
        except Unavailable as error:
            self._has_actions = False
            self._gaps.append(gap_from("actions", error))
            return frame((), f"{_ACTION_COLUMNS} finished rollout", times="started finished")
        people = table[["user", "unverified_user"]].fillna("").itertuples(index=False)
        return table.assign(user=[str(Person(*each)) for each in people])

    def _read_failures(self, cluster: Cluster) -> list[PastAttempt]:
        self._has_jobs = True
        # A node that a verdict blamed before this shift may still be waiting for its repair.
        start = min(self.since, self.until - timedelta(days=cluster.config.evidence.lookback_days))
        past = PastAttempts(failed_since=start)
        try:
            past.read_history(cluster, start)
        except Unavailable as error:
            self._has_jobs = False
            self._gaps.append(gap_from("jobs", error))
        self._gaps += past.gaps
        return distinct(past.attempts)

    def _examine_running_jobs(self, cluster: Cluster) -> RunningJobs:
        if not self._has_jobs:
            return RunningJobs([], "", [])
        running = examine_running(cluster, jobs(cluster), _MOST_RUNNING_JOBS)
        self._gaps += running.gaps
        return running

    def _about_jobs(self, failed: list[PastAttempt]) -> str:
        if not self._has_jobs:
            return "Jobs are not known."
        said = f"{count(len({each.job for each in failed}), 'job')} failed."
        if ailing := list(self.ailing_jobs["job"]):
            said += f" Stuck or slow now: {name_list(ailing)}."
        return said

    def _about_gpus(self, installed: int, unwatched: int) -> str:
        table = self.out_of_service
        said = f"{int(table['out'].sum()):,} of {count(installed, 'GPU')} out of service."
        if faulty := self._faulty_at_work():
            said += f" {count(len(faulty), 'faulty node')} can still be given work."
        if unwatched:
            said += f" GPU health is not monitored on {count(unwatched, 'node')}."
        return said

    def _faulty_at_work(self) -> list[str]:
        table = self.out_of_service
        return list(table.loc[table["takes_work"].astype(bool) & (table["faults"] != ""), "node"])

    def _about_actions(self) -> str:
        if not self._has_actions:
            return "Actions are not known."
        states = self.actions["state"].value_counts()
        stuck = [f"{states[state]:,} {state}" for state in _NEEDS_SOMEONE if state in states]
        return count(len(self.actions), "open action") + (
            f" ({', '.join(stuck)})." if stuck else "."
        )

    def _about_cordons(self) -> str:
        said = f"{count(self.cordons['node'].nunique(), 'node')} cordoned"
        ages = self.cordons["age"].dropna()
        return said + (f", the longest for {age_text(ages.max())}." if len(ages) else ".")

    def _next_step(self) -> str:
        steps = []
        if stuck := list(self.actions.loc[self.actions["state"].isin(_NEEDS_SOMEONE), "id"]):
            steps.append(f"Someone has to decide on {name_list(stuck)}.")
        if faulty := self._faulty_at_work():
            steps.append(f"Repair or cordon {name_list(faulty, 6)}.")
        return " ".join(steps)

    def _page(self) -> Report:
        return page_of(self, self._next_step(), self._coverage, has_actions=self._has_actions)


def _still_blamed(
    attempts: list[PastAttempt], seen: Mapping[str, list[Observation]]
) -> Iterator[tuple[str, PastAttempt]]:
    """Each node with its attempt. A case file's verdict knows nothing of a later repair."""
    for each in attempts:
        failed_at = each.judged.failed_at
        for node in each.judged.blamed:
            mends = (sign.time for sign in seen.get(node, ()) if is_a_mend(sign))
            is_mended = failed_at and any(time > failed_at for time in mends if time)
            if each.judged.repair and each.machines.get(node) and not is_mended:
                yield node, each


def _open_ones(table: pd.DataFrame) -> pd.DataFrame:
    """A paused rollout has a time of ending, and yet waits for someone."""
    needs_someone = table["state"].isin(_NEEDS_SOMEONE)
    is_open = table["finished"].isna() | (table["state"] == "paused")
    chosen = pd.concat([table[is_open & needs_someone], table[is_open & ~needs_someone]])
    return chosen[_ACTION_COLUMNS.split()].reset_index(drop=True)


def _ailing_table(ailing: list[Answer]) -> pd.DataFrame:
    rows = (
        {
            "job": each.case.attempt.key,
            "verdict": str(each.judged.verdict),
            "summary": each.summary,
            "next_step": each.next_step,
        }
        for each in ailing
    )
    return frame(rows, "job verdict summary next_step")


def _cordon_table(cordons: list[Cordon], now: datetime) -> pd.DataFrame:
    table = frame((each._asdict() for each in cordons), "node owner since reason", times="since")
    table.insert(3, "age", pd.Timestamp(now) - table["since"])
    return table.sort_values(["since", "node"], na_position="first", ignore_index=True)


def _change_table(happened: list[changes.Change]) -> pd.DataFrame:
    rows = (each._asdict() for each in dict.fromkeys(happened))
    table = frame(rows, "time kind subject what", times="time")
    return table.sort_values(["time", "subject"], ignore_index=True)
