"""The RMA packet: one machine's record, for a ticket to its vendor."""

import os
from collections.abc import Iterable

import pandas as pd

from opskit.cluster.base import Cluster
from opskit.cluster.reader import read_journals
from opskit.cluster.sameness import Fingerprint
from opskit.detection.gpu_faults import read_fault
from opskit.evidence.node_history import EVENTS
from opskit.evidence.observations import UNNAMED_GPU, Meaning, Observation
from opskit.evidence.repairs import JOURNALS
from opskit.investigation.offenders import snapshots_in
from opskit.investigation.past_attempts import PastAttempt
from opskit.investigation.report import Chapter, Quote, Report
from opskit.metrics.series import PROMETHEUS
from opskit.model.gaps import Cause, Gap
from opskit.model.journal import Journal, SignalOutcome
from opskit.reports.document import Document, chapter
from opskit.reports.machine import gpu_rows, identity, sampled_gpus
from opskit.reports.machine_history import MachineHistory, find_machine
from opskit.reports.outsider import Outsider
from opskit.support.frames import Row, frame, texts
from opskit.support.text import count, stamp

FilePath = str | os.PathLike[str]
_SOURCES = {PROMETHEUS: "metrics", EVENTS: "a node event", JOURNALS: "a monitor, before a repair"}
_ASKED_FOR = ("System UUID", "Kernel", "Driver")
_NONE = "None is on record."
_UNKNOWN = "They could not be read."
_LEFT_OUT = (
    "Users, reasons, the names of jobs and of other machines, addresses and jobs' logs are left "
    "out."
)


def rma(cluster: Cluster, node: str, *history: FilePath) -> "RmaPacket":
    """One machine's record, for a ticket to its vendor or its cloud. It only reads.

    It has the machine's identity, its GPUs' UUIDs, its faults, the repairs and burn-ins that were
    tried, and the jobs that failed on it. It is redacted for an outsider: there is no user, reason,
    job name, job log, address or other machine's name in it. Read it before you send it.

    What an earlier machine did under the same node name is left out.

    Args:
        cluster: A live cluster or a recording.
        node: The node's name. It may have been deleted, if an action's journal remembers it.
        *history: Snapshots or folders of them, for faults and failed jobs that the cluster has
            forgotten. Those of another cluster are left out.

    Returns:
        An `RmaPacket`, which a notebook shows as a page, and whose `report` writes one.

    Raises:
        NotFound: There is no such node, and no record of one.
        InvalidInput: One of `history` cannot be used.
        Unavailable: The nodes cannot be read. Anything else that cannot is a gap.

    Example:
        >>> packet = opskit.rma(cluster, "gpu-017")
        >>> packet.faults["what"][0]
        'XID 79 (GPU fell off the bus)'
    """
    journals, gaps = read_journals(cluster)
    record = MachineHistory(cluster, find_machine(cluster, node.strip(), journals), journals)
    record.gaps += gaps
    record.has_journals = bool(journals) or not gaps
    record.read_the_cluster()
    here = Fingerprint.of(cluster)
    for snapshot in (each for path in history for each in snapshots_in(path)):
        there = Fingerprint.of(snapshot)
        if there.is_blank or here.is_same(there):
            record.read_a_snapshot(snapshot)
        else:
            detail = f"A snapshot of {snapshot.name} is of another cluster, and was left out."
            record.gaps.append(Gap("snapshots", Cause.PARTIAL, detail))
    return RmaPacket(record)


class RmaPacket(Document):
    """One machine as it stood when `rma` was called. All but `gaps` is redacted for an outsider.

    Attributes:
        node: The node's name.
        summary: The counts, in a sentence or two.
        identity: What is known of it, such as "Provider ID", "System UUID" and "Driver".
        gpus: Those that Prometheus, HAMi or a fault has named: `uuid`, `index`, `model`, `pci_id`,
            and how many `faults` were that GPU's.
        faults: Oldest first: `time`, `gpu`, `what`, its `source`, and the `message` of the kernel
            or the monitor. A line from a job's log is never quoted.
        repairs: The reboots, resets and the like that it was sent: `time`, `kind`, `gpus` and
            `result`.
        burn_ins: `time`, `test`, `result`, whether it was in a `pair`, and the end of its `log`.
        failed_jobs: The attempts that failed while they had it: `time`, the `job` as a number,
            how many `nodes` it had, its `verdict`, and whether that `blamed` this machine.
        gaps: A `Gap` for each thing that could not be read. The report leaves their words out.
    """

    def __init__(self, record: MachineHistory) -> None:
        machine = record.machine
        outsider = record.outsider()
        journals = record.journals()
        failed = record.failed_attempts()
        faults = record.faults(failed)
        self._has_messages = outsider is not None
        self._has_journals = record.has_journals or bool(journals)
        self._has_jobs = record.has_jobs or bool(failed)
        self._doubt = record.may_be_anothers_before(failed)
        series, unread = sampled_gpus(record.cluster, machine, record.first_seen())
        self.node = machine.name
        self.identity = identity(machine)
        self.gpus = frame(gpu_rows(machine, series, faults), "uuid index model pci_id faults")
        rows: Iterable[Row] = (_fault_row(seen, outsider) for seen in faults)
        self.faults = frame(rows, "time gpu what source message", times="time")
        self.repairs = frame(_repair_rows(journals), "time kind gpus result", times="time")
        rows = _burn_in_rows(journals, outsider)
        self.burn_ins = frame(rows, "time test result pair log", times="time")
        rows = _job_rows(failed, machine.name)
        self.failed_jobs = frame(rows, "time job nodes verdict blamed", times="time")
        self.gaps = tuple(dict.fromkeys((*record.gaps, *unread)))
        own = [seen for seen in faults if seen.time and seen.meaning is not Meaning.DOWN]
        self._latest = _fault_row(own[-1], outsider)["what"] if own else ""
        self._present = record.present_state()
        self._made = record.cluster.now()
        self._machine = machine
        self.summary = self._summary()

    def _summary(self) -> str:
        failed_tests = int((self.burn_ins["result"] == "failed").sum())
        blamed = int(self.failed_jobs["blamed"].sum())
        known = [count(len(self.faults), "fault")]
        unknown = []
        if self._has_journals:
            known.append(count(len(self.repairs), "repair"))
            known.append(f"{count(len(self.burn_ins), 'burn-in')} ({failed_tests} failed)")
        else:
            unknown += ["repairs", "burn-ins"]
        if self._has_jobs:
            known.append(f"{count(len(self.failed_jobs), 'failed job')} ({blamed} blamed on it)")
        else:
            unknown.append("failed jobs")
        counts = f"On record: {', '.join(known)}."
        if unknown:
            counts += f" Not known: {', '.join(unknown)}."
        latest = f" The latest fault: {self._latest.rstrip('.')}." if self._latest else ""
        return f"{counts}{latest} {self._present}"

    def _page(self) -> Report:
        known = [{"Fact": name, "Value": value} for name, value in self.identity.items()]
        messages = [
            Quote(row["message"], f"{row['what']}, at {row['time'] or 'an unknown time'}.")
            for row in texts(self.faults)
            if row["message"]
        ]
        messages += (
            Quote(row["log"], f"The {row['test']} burn-in of {row['time']}, which {row['result']}.")
            for row in texts(self.burn_ins)
            if row["log"]
        )
        yes_or_no = {True: "yes", False: "no"}
        return Report(
            title=f"RMA packet: {self.node}",
            origin=f"As of {stamp(self._made)}. All times are UTC.",
            headline=self.summary,
            next_step="",
            chapters=(
                Chapter("The machine", rows=known),
                chapter(
                    "Its GPUs",
                    self.gpus,
                    {
                        "index": "Index",
                        "uuid": "UUID",
                        "model": "Model",
                        "pci_id": "PCI id",
                        "faults": "Faults",
                    },
                    "No UUID is on record.",
                ),
                chapter(
                    "Faults",
                    self.faults,
                    {"time": "Time", "what": "What", "gpu": "GPU", "source": "Seen in"},
                    _NONE,
                ),
                chapter(
                    "Repairs that were tried",
                    self.repairs,
                    {"time": "Time", "kind": "Repair", "gpus": "GPUs", "result": "Result"},
                    _NONE if self._has_journals else _UNKNOWN,
                ),
                chapter(
                    "Burn-ins",
                    self.burn_ins.assign(pair=self.burn_ins["pair"].map(yes_or_no)),
                    {"time": "Time", "test": "Test", "pair": "With a peer", "result": "Result"},
                    _NONE if self._has_journals else _UNKNOWN,
                ),
                chapter(
                    "Jobs that failed on it",
                    self.failed_jobs.assign(verdict=_causes(self.failed_jobs)),
                    {
                        "time": "Time",
                        "job": "Job number",
                        "nodes": "Nodes",
                        "verdict": "Cause",
                    },
                    _NONE if self._has_jobs else _UNKNOWN,
                ),
                Chapter("The machine's own messages", quotes=messages),
                Chapter("What this leaves out", list(self._omissions())),
            ),
        )

    def _omissions(self) -> Iterable[str]:
        yield _LEFT_OUT
        if not self._has_messages:
            yield "So are the machine's own messages, since the names to hide are not known."
        if self._doubt:
            yield (
                f"It joined at {stamp(self._doubt)}. Only its name ties earlier failures to it, so "
                "they may have been another machine's."
            )
        if len(self.gpus) < self._machine.gpus:
            yield f"The UUIDs of only {len(self.gpus)} of its {self._machine.gpus} GPUs are known."
        if self._machine.gpus and self._machine.node is None:
            yield "Its GPUs are counted as Kubernetes did, which counts a shared one several times."
        if (self.faults["gpu"] == "").any():
            yield "A fault with no GPU is one whose source named none."
        if (self.faults["source"] == _SOURCES[PROMETHEUS]).any():
            yield "A time from metrics may be some minutes late."
        if lacking := [name for name in _ASKED_FOR if name not in self.identity]:
            yield f"The cluster does not say: {', '.join(lacking)}."
        yield "Serial numbers are not known here. nvidia-bug-report.sh on the machine has them."
        if self.gaps:
            yield "Some records could not be read, so there may be more than is listed."


def _fault_row(seen: Observation, outsider: Outsider | None) -> Row:
    is_from_a_job = bool(seen.pod or seen.witness)
    what = seen.text
    if outsider is None and seen.source == EVENTS:  # Unlike a rule's, its words are its sender's.
        what = read_fault(what).summary or seen.code
    by_shape = outsider or Outsider({}, seen.node)
    return {
        "time": seen.time,
        "gpu": "" if seen.gpu == UNNAMED_GPU else by_shape.may_read(seen.gpu),
        "what": by_shape.may_read(what),
        "source": "a job's log" if is_from_a_job else _SOURCES.get(seen.source, "a monitor"),
        "message": outsider.may_read(seen.quote) if outsider and not is_from_a_job else "",
    }


def _causes(jobs: pd.DataFrame) -> "pd.Series[str]":
    others = {"node": "another machine", "inconclusive": "not known", "workload": "the job itself"}
    return jobs["verdict"].replace(others).mask(jobs["blamed"].astype(bool), "this machine")


def _repair_rows(journals: list[Journal]) -> Iterable[Row]:
    for each in journals:
        if each.signal and each.signal.outcome is not SignalOutcome.REFUSED:
            yield {
                "time": each.signal.intended,
                "kind": each.kind,
                "gpus": ", ".join(each.options.gpus),
                "result": str(each.state),
            }


def _burn_in_rows(journals: list[Journal], outsider: Outsider | None) -> Iterable[Row]:
    for each in journals:
        test = each.details.burn_in
        if test and test.result:
            yield {
                "time": test.finished or each.start_time,
                "test": test.test,
                "result": str(test.result),
                "pair": bool(test.peer),
                "log": outsider.may_read(test.log) if outsider else "",
            }


def _job_rows(attempts: list[PastAttempt], node: str) -> Iterable[Row]:
    """A number in place of each job's name still shows whether different jobs failed."""
    numbers: dict[str, int] = {}
    for each in attempts:
        yield {
            "time": each.judged.failed_at,
            "job": numbers.setdefault(each.job, len(numbers) + 1),
            "nodes": len(each.machines),
            "verdict": str(each.judged.verdict),
            "blamed": node in each.judged.blamed,
        }
