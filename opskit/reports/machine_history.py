"""All that is known of one machine, and of no other that has had its name."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from opskit.cluster.base import Cluster
from opskit.cluster.reader import read_journals
from opskit.detection.findings import faults_of
from opskit.detection.gpu_faults import read_fault
from opskit.errors import NotFound, Unavailable
from opskit.evidence.collect import site_vocabulary
from opskit.evidence.device_events import sampled_history, without_repeats
from opskit.evidence.node_history import node_history
from opskit.evidence.observations import UNNAMED_GPU, Meaning, Observation
from opskit.evidence.repairs import JOURNALS
from opskit.evidence.xids import gpu_of
from opskit.investigation.past_attempts import PastAttempt, PastAttempts, distinct
from opskit.model.gaps import Cause, Gap, gap_from
from opskit.model.journal import Fault, Journal
from opskit.model.kinds import NODES, PODS
from opskit.reports.machine import Machine
from opskit.reports.out_of_service import GpuCounts
from opskit.reports.outsider import Outsider

_FAULTS = (Meaning.FAULT, Meaning.SETUP, Meaning.LINK, Meaning.MISSING_GPU, Meaning.DOWN)
_COMMON_NAMESPACES = ("default", "gpu", "nvidia", "dcgm", "test", "system")
"""These give nothing away, and are words that a vendor needs to read."""


def find_machine(cluster: Cluster, name: str, journals: list[Journal]) -> Machine:
    try:
        node = cluster.node(name)
    except NotFound:
        planned = [each.node for each in journals if each.node.name == name]
        if not planned:
            raise
        last = planned[-1]
        return Machine(name, last.uid, last.provider_id, last.gpus, None)
    gpus = GpuCounts(cluster)
    return Machine(name, node.uid, node.provider_id, gpus.installed(node), node, gpus.offered(node))


class MachineHistory:
    """Nothing here is redacted yet."""

    def __init__(self, cluster: Cluster, machine: Machine, journals: list[Journal]) -> None:
        self.cluster = cluster
        self.machine = machine
        self.gaps: list[Gap] = []
        self._journals = {each.id: each for each in journals}
        self._seen: list[Observation] = []
        self._sampled: list[Observation] = []
        self._registrations: list[datetime | None] = []
        self.has_journals = True
        self.has_jobs = True
        self._past = PastAttempts(node=machine.name)

    def read_the_cluster(self) -> None:
        cluster = self.cluster
        self._seen += self._node_history(cluster)
        self._sampled, gaps = sampled_history(cluster, self.machine.name)
        self.gaps += gaps
        days = timedelta(days=cluster.config.evidence.offender_days)
        try:
            self._past.read_history(cluster, cluster.now() - days)
        except Unavailable as error:
            self.gaps.append(gap_from("jobs", error))
            self.has_jobs = False
        self.gaps += self._past.gaps

    def read_a_snapshot(self, snapshot: Cluster) -> None:
        self._journals = {each.id: each for each in read_journals(snapshot)[0]} | self._journals
        then = snapshot.read(NODES).get(self.machine.name)
        if then and self.machine.is_behind(then):
            self._registrations.append(then.metadata.creation_timestamp)
            self._seen += self._node_history(snapshot)
            self._past.read(snapshot)

    def _node_history(self, cluster: Cluster) -> list[Observation]:
        name = self.machine.name
        words, gaps = site_vocabulary(cluster.config)
        history = node_history(cluster, words, {name})
        self.gaps += (*gaps, *history.gaps, *history.gaps_of(name))
        if name in history.not_monitored:
            self.gaps.append(Gap("GPU monitors", Cause.PARTIAL, "No monitor reports on its GPUs."))
        return history.seen.get(name, [])

    def journals(self) -> list[Journal]:
        own = filter(self.machine.is_in, self._journals.values())
        return sorted(own, key=lambda each: each.start_time)

    def failed_attempts(self) -> list[PastAttempt]:
        machine = self.machine
        failed = [each for each in distinct(self._past.attempts) if each.judged.failed]
        own = [each for each in failed if self._ran_on_it(each)]
        if machine.node is None:  # The attempts of a Node that has been deleted name no machine.
            is_its_time = self._is_its_time()
            unnamed = (each for each in failed if not each.machines[machine.name])
            own += (each for each in unnamed if is_its_time(each.judged.failed_at))
        return sorted(own, key=lambda each: each.judged.failed_at or self.cluster.now())

    def faults(self, failed: list[PastAttempt]) -> list[Observation]:
        """Its going down under a repair is none."""
        is_its_time = self._is_its_time()
        journals = self.journals()
        messages = _fault_messages(journals)
        told = [_with_its_message(seen, messages) for seen in self._seen if is_its_time(seen.time)]
        from_jobs = (seen for each in failed for seen in each.judged.faults)
        # From the most exact time to the least: a week of series is read in steps of minutes.
        told += without_repeats((s for s in from_jobs if s.node == self.machine.name), told)
        told += without_repeats((s for s in self._sampled if is_its_time(s.time)), told)
        told += (_with_its_message(seen, messages) for seen in _undated_and_repaired(journals))
        told = [seen for seen in told if seen.meaning in _FAULTS]
        now = self.cluster.now()
        repairs = [  # A condition's time has no fraction of a second.
            (each.signal.intended.replace(microsecond=0), each.completion_time or now)
            for each in journals
            if each.signal
        ]
        # One record of a fault may name its GPU where another does not.
        named = {(seen.time, seen.text): seen.gpu for seen in reversed(told) if _names_a_gpu(seen)}
        kept: dict[object, Observation] = {}
        for seen in told:
            is_repaired = seen.time and any(start <= seen.time <= end for start, end in repairs)
            if not (is_repaired and seen.meaning is Meaning.DOWN):
                gpu = seen.gpu if _names_a_gpu(seen) else named.get((seen.time, seen.text))
                kept.setdefault((seen.time, seen.text, gpu), seen)
        return sorted(kept.values(), key=lambda seen: seen.time or now)

    def _ran_on_it(self, attempt: PastAttempt) -> bool:
        machine = self.machine
        return attempt.machines[machine.name] == (machine.provider_id or machine.name)

    def _is_its_time(self) -> Callable[[datetime | None], bool]:
        """A test of whether the name was already this machine's at some time."""
        bounds = [
            each.completion_time or each.start_time
            for each in self._journals.values()
            if each.node.name == self.machine.name and not self.machine.is_in(each)
        ]
        if first_seen := self.first_seen():
            bounds.append(first_seen)
        return lambda time: time is None or all(time >= bound for bound in bounds)

    def first_seen(self) -> datetime | None:
        """It may have worked, failed and been repaired under an earlier Node."""
        if (node := self.machine.node) is None:
            return None
        times = [node.metadata.creation_timestamp, *self._registrations]
        times += (condition.last_transition_time for condition in node.status.conditions)
        times += (each.started for each in self._past.attempts if self._ran_on_it(each))
        for journal in self.journals():
            times += (journal.start_time, *(fault.since for fault in journal.faults))
        return min(filter(None, times), default=None)

    def present_state(self) -> str:
        machine = self.machine
        if (node := machine.node) is None:
            return "It is no longer in the cluster."
        is_faulty = any(each.outcome == "failed" for each in faults_of(self.cluster.config, node))
        gpus = f", and offers {machine.gpus_offered} of {machine.gpus} GPUs" if machine.gpus else ""
        fault = " A fault is still reported." if is_faulty else ""
        return f"Now it is {node.state}{gpus}.{fault}"

    def may_be_anothers_before(self, failed: list[PastAttempt]) -> datetime | None:
        """When its Node was made, if there are older failures that only its name ties to it."""
        node = self.machine.node
        joined = node.metadata.creation_timestamp if node else None
        times = (each.judged.failed_at for each in failed)
        has_older = joined and any(time < joined for time in times if time)
        return joined if has_older and not self.machine.has_a_telling_id else None

    def outsider(self) -> Outsider | None:
        """None if the names that must not leave are not all known."""
        cluster = self.cluster
        present = cluster.read(PODS)
        if present.gaps:
            return None
        names = {cluster.context: "[cluster]"}
        pods = [*present.all(), *(p for j in self._journals.values() for p in j.pods)]
        jobs = [each.job.split("/", 1) for each in self._past.attempts]
        spaces = {pod.namespace for pod in pods} | {namespace for namespace, _ in jobs}
        names |= dict.fromkeys(spaces.difference(_COMMON_NAMESPACES), "[namespace]")
        names |= {pod.name: "[pod]" for pod in pods}
        names |= {name: "[job]" for _, name in jobs}
        for journal in self._journals.values():
            peer = journal.details.burn_in.peer if journal.details.burn_in else ""
            names |= {journal.user: "[user]", journal.unverified_user: "[user]"}
            names |= {journal.node.name: "[node]", peer: "[node]"}
        names |= {node.name.partition(".")[0]: "[node]" for node in cluster.nodes()}
        names.pop(self.machine.name.partition(".")[0], None)
        return Outsider(names, keep=self.machine.name)


def _undated_and_repaired(journals: list[Journal]) -> Iterator[Observation]:
    """A verdict has no use for these, so the node's history leaves them out."""
    for journal in journals:
        for fault in journal.faults:
            if fault.since is None:
                yield Observation(JOURNALS, "repaired", Meaning.FAULT, fault.text)


def _fault_messages(journals: list[Journal]) -> dict[Fault, str]:
    messages: dict[Fault, str] = {}
    for journal in journals:
        for fault in journal.faults:
            if message := journal.details.fault_messages.get(fault.text):
                messages.setdefault(fault, message)
    return messages


def _with_its_message(seen: Observation, messages: Mapping[Fault, str]) -> Observation:
    """Of a fault that a repair has cleared, only its journal still knows the GPU."""
    message = messages.get(Fault(seen.text, seen.time))
    if message and not seen.quote:
        return replace(seen, quote=message, gpu=gpu_of(read_fault(message)))
    return seen


def _names_a_gpu(seen: Observation) -> bool:
    return seen.gpu not in ("", UNNAMED_GPU)
