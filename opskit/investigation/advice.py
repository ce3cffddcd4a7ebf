"""A judgement in words: what happened, and what to do next."""

from collections.abc import Iterator, Sequence

from opskit.evidence.collect import quotable
from opskit.evidence.kernel_log import EARLIER_BOOT
from opskit.evidence.observations import (
    PACE,
    SERIES_UNREAD,
    USED_SINCE,
    Meaning,
    Observation,
    is_a_mend,
)
from opskit.investigation.burn_ins import what_would_settle_the_network
from opskit.investigation.case import Case
from opskit.investigation.sentences import sentence, who
from opskit.investigation.verdict import Judgement, Suspect, Verdict
from opskit.investigation.weights import Weight
from opskit.support.text import count, name_list

_REPAIRS = {
    "gpu-reset": "Reset the GPUs of {node}, then restart the job.",
    "reboot": "Reboot {node}, then restart the job.",
    "terminate": "Replace {node}, then restart the job.",
}
_INSPECT = "Cordon {node} and have it inspected, then restart the job."
_USUAL = {
    Verdict.WORKLOAD: "Send the report to the job's owner, and leave the hardware alone.",
    Verdict.ENVIRONMENT: "Restarting on other nodes is unlikely to help.",
    Verdict.DISRUPTION: "Find out who stopped it if that was not planned, and restart the job.",
    Verdict.NETWORK: "Give the nodes and the time to whoever runs the network. Reboot nothing.",
    Verdict.HUNG: "A stall proves no fault of the machine's.",
}
_ONE_OR_ALL = "If the same image runs well on other nodes, the fault is this one's."
_DUMPS = (
    "Attach the flight-recorder dumps, which show the rank that the others waited for. To keep "
    "them, set TORCH_NCCL_DUMP_ON_TIMEOUT=1 and point TORCH_FR_DUMP_TEMP_FILE at a volume."
)


def summary(case: Case, judged: Judgement) -> str:
    lead = judged.deciding[0] if judged.deciding else None
    if judged.verdict is Verdict.NODE:
        first, *others = (suspect for suspect in judged.suspects if suspect.blamed)
        also = (
            f" {name_list(each.node for each in others)} also failed around then." if others else ""
        )
        did = "stalled" if case.attempt.state == "Running" and not case.endings else "killed"
        return f"{first.node} {did} it. {first.clues[0].text}{also}"
    if judged.verdict is Verdict.NOT_FAILED:
        return _unfailed(case, judged.suspects)
    if judged.verdict is Verdict.INCONCLUSIVE or lead is None:
        undated = _undated_fault(judged)
        also = f" {undated.node} has a fault with no date: {undated.text}." if undated else ""
        also += " Prometheus could not be read, and may know more." if _outage(case) else ""
        return f"Not enough evidence. {_best_lead(case, lead)}{also}"
    if judged.verdict is Verdict.NETWORK:
        nodes = [seen.node for seen in judged.deciding if seen.node]
        where = f"{count(len(nodes), 'node')}: {name_list(nodes)}"
        return f"{lead.text} on {where}. No one of them is to blame."
    if judged.verdict in (Verdict.HUNG, Verdict.SLOW):
        rest = list(dict.fromkeys(map(who, judged.deciding)))[1:]
        where = _where_it_is_held_up(judged.verdict, lead)
        return f"{where} {sentence(lead)}" + (f" Likewise {name_list(rest)}." if rest else "")
    if lead.meaning is Meaning.NOTICE:
        return f"{lead.node} was taken away with notice: {lead.text}."
    return f"{sentence(lead)} No node is to blame."


def _where_it_is_held_up(verdict: Verdict, lead: Observation) -> str:
    if verdict is Verdict.SLOW:
        return f"{lead.node} holds it back."
    if lead.node:
        return f"It stalled on {lead.node}."
    return "It has stalled." if lead.meaning is Meaning.STUCK else "Its ranks gave up waiting."


def _pace(case: Case) -> Observation | None:
    """What comparing its GPUs showed, or why it showed nothing."""
    return next((seen for seen in case.observations if seen.code == PACE), None)


def _outage(case: Case) -> str:
    return next((seen.advice for seen in case.observations if seen.code == SERIES_UNREAD), "")


def _unfailed(case: Case, suspects: Sequence[Suspect]) -> str:
    state = case.attempt.state
    text = f"No pod has failed; the job is {state}."
    if pace := _pace(case):
        text += f" {pace.text}."
    if suspects and state in ("Running", "Pending"):
        faulty = name_list(suspect.node for suspect in suspects)
        text += f" If it has stopped making progress, look at the faults on {faulty}."
    return text


def _undated_fault(judged: Judgement) -> Observation | None:
    """One that would be blamed, if it were known to have come at the right time."""
    clues = (c for s in judged.suspects for c in s.clues if c.weight >= Weight.POSSIBLE)
    seen = (clue.seen for clue in clues if clue.seen and not clue.seen.pod)
    return next((each for each in seen if each.meaning is Meaning.FAULT and not each.time), None)


def _best_lead(case: Case, lead: Observation | None) -> str:
    if not case.failed:
        return "Its pods are gone, and how they ended is not on record."
    if lead and lead.meaning is Meaning.FAULT and not lead.node:
        return f"{sentence(lead)} Nothing says on which node."
    if lead and lead.meaning is Meaning.HINT:
        return sentence(lead)
    if lead and lead.node:
        return f"It began on {lead.node}, which may not be at fault. {sentence(lead)}"
    if lead:
        return f"{sentence(lead)} That is a symptom, and nothing shows its cause."
    first = case.endings[0]
    if not first.pod:
        return f"{sentence(first)} Nothing that is left says why."
    return (
        f"{first.pod} {first.text} first, but it may be a victim, and no node is known to have "
        "failed around then."
    )


def action_for(case: Case, suspect: Suspect) -> str:
    """The repair that its evidence asks for, unless the machine has had one since."""
    for clue in suspect.clues:
        seen = clue.seen
        if seen and seen.action and (seen.until or not _may_be_over(case, suspect, seen)):
            return seen.action
    return ""


def _may_be_over(case: Case, suspect: Suspect, seen: Observation) -> bool:
    return _dealt_with(case, suspect.node) or _is_in_use_again(case, suspect.node, [seen])


def _is_in_use_again(case: Case, node: str, faults: Sequence[Observation]) -> bool:
    """Whether other pods have since worked on the GPUs that had these faults."""
    later = (sign for sign in case.signs.get(node, ()) if (case.offset(sign.time) or 0) > 0)
    used = {sign.gpu for sign in later if sign.code == USED_SINCE}
    # A log names a GPU by its number or its PCI address, which cannot be matched.
    named = {seen.gpu for seen in faults if seen.gpu.startswith("GPU-")}
    return bool(used) and named <= used


def _dealt_with(case: Case, node: str) -> bool:
    mends = filter(is_a_mend, case.signs.get(node, ()))
    return case.is_gone(node) or any((case.offset(sign.time) or 0) > 0 for sign in mends)


def _is_rebooting(case: Case, node: str) -> bool:
    return any(sign.code == "rebooting" for sign in case.signs.get(node, ()))


def next_step(case: Case, judged: Judgement) -> str:
    lead = judged.deciding[0] if judged.deciding else None
    if judged.verdict is Verdict.NODE:
        # An undated fault's advice is on how to date it, which no longer matters.
        is_told = lead and lead.meaning is Meaning.FAULT and (lead.time or lead.pod)
        own = quotable(lead.advice) if lead and is_told else ""
        return f"{_for_a_node(case, judged)} {own}".strip()
    if judged.verdict is Verdict.NOT_FAILED:
        return _for_no_failure(case)
    if judged.verdict is Verdict.INCONCLUSIVE or lead is None:
        return _what_would_settle_it(case, judged)
    if judged.verdict is Verdict.SLOW:
        return quotable(lead.advice or f"Compare {who(lead)} with its peers.")
    if judged.verdict is Verdict.HUNG and (lead.meaning is Meaning.TIMEOUT or not who(lead)):
        return lead.advice or _DUMPS
    if judged.verdict is Verdict.HUNG and not lead.advice:
        return " ".join([*_for_a_stall(case, lead), _USUAL[Verdict.HUNG]])
    if lead.meaning is Meaning.SETUP or lead.code == "no-gpu":
        return f"{lead.advice} {_ONE_OR_ALL}".lstrip()
    usual = f"{lead.advice} {_USUAL[judged.verdict]}"
    if judged.verdict is Verdict.NETWORK:
        nodes = [seen.node for seen in judged.deciding if seen.node]
        usual += f" {what_would_settle_the_network(case, nodes)}" if nodes else ""
    return quotable(usual)


def next_action(case: Case, judged: Judgement) -> str:
    """The kind of action that the first suspect needs. An inspection begins with a cordon."""
    if judged.verdict is Verdict.SLOW:
        return "cordon" if judged.deciding[0].action else ""
    if judged.verdict is not Verdict.NODE or case.is_gone((suspect := judged.suspects[0]).node):
        return ""
    if _is_rebooting(case, suspect.node):
        return ""
    if action := action_for(case, suspect):
        return action if action in _REPAIRS else "cordon"
    in_repair = any(sign.meaning is Meaning.REPAIR for sign in case.signs.get(suspect.node, ()))
    is_in_use = _is_in_use_again(case, suspect.node, _faults_of(suspect))
    return "" if in_repair or is_in_use or _dealt_with(case, suspect.node) else "cordon"


def _faults_of(suspect: Suspect) -> list[Observation]:
    return [clue.seen for clue in suspect.clues if clue.seen and clue.seen.action]


def _for_a_node(case: Case, judged: Judgement) -> str:
    node = judged.suspects[0].node
    if action := next_action(case, judged):
        return _REPAIRS.get(action, _INSPECT).format(node=node)
    if case.is_gone(node):
        return f"The machine that was {node} is already gone. Restart the job."
    if _is_rebooting(case, node):
        return (
            f"A reboot of {node} was called off after its signal, and may be under way. Wait for "
            "it, and restart the job elsewhere."
        )
    if _dealt_with(case, node):
        return f"{node} has been rebooted or repaired since. Check its health, and restart the job."
    if _is_in_use_again(case, node, _faults_of(judged.suspects[0])):
        return (
            f"Another pod has since worked on that GPU of {node}, so it may have been reset. Check "
            "its health before any repair, and restart the job."
        )
    return f"Leave {node} to the agent that is repairing it, and restart the job elsewhere."


def _for_a_stall(case: Case, lead: Observation) -> Iterator[str]:
    if any(pod.name == lead.pod and not pod.finished for pod in case.attempt.pods):
        yield f"Take the stack of {who(lead)} with py-spy, before it is stopped."
    else:
        yield f"Ask the job's owner what {who(lead)} was doing then."
    if lead.node:
        yield _kernel_logs(case, [lead.node])


def _kernel_logs(case: Case, nodes: Sequence[str]) -> str:
    if unread := [node for node in nodes if node not in case.kernel_logs]:
        return f"Attach the kernel log of {name_list(unread) if len(unread) < 4 else 'its nodes'}."
    if late := [node for node in nodes if node in case.late_kernel_logs]:
        return f"Attach a kernel log of {name_list(late)} that covers the failure. {EARLIER_BOOT}"
    signs = (sign for node in nodes for sign in case.signs.get(node, ()))
    read = (s for s in signs if case.is_from_the_kernel(s) and s.quote)
    if leads := [sign for sign in read if sign.time is None or case.is_timely(sign)]:
        said = " ".join(list(dict.fromkeys(f"{sign.text}." for sign in leads))[:3])
        whose = name_list(sorted({sign.node for sign in leads}))
        return quotable(f"Follow up what the kernel log of {whose} shows: {said}")
    return f"Nothing in the kernel log of {name_list(nodes)} explains it."


def _for_no_failure(case: Case) -> str:
    if (pace := _pace(case)) and pace.advice:
        return pace.advice
    if case.attempt.state == "Running":
        unseen = "" if pace else " A hang or a straggler shows by itself only with Prometheus."
        return "If it has stopped making progress, attach its flight-recorder dumps." + unseen
    if case.attempt.state in ("Pending", "Suspended"):
        return (
            "To see what it waits for, look at its queue, open the runbook 07-scheduler-cache, "
            "or call `opskit.cachedebug.explain_pending`."
        )
    return "There is nothing to do."


def _dumps_agree(case: Case) -> bool:
    return any(seen.code == "dumps-agree" for seen in case.observations)


def _what_would_settle_it(case: Case, judged: Judgement) -> str:
    lead = judged.deciding[0] if judged.deciding else None
    remarks = (s for s in case.observations if s.meaning is Meaning.NOTE and s.advice)
    notes = (seen.advice for seen in remarks if seen.code != SERIES_UNREAD)
    steps = [quotable(step) for step in ([lead.advice] if lead and lead.advice else notes)][:1]
    if not steps and any(seen.meaning is Meaning.TIMEOUT for seen in case.symptoms):
        steps.append(_DUMPS)
    if lead and lead.pod and lead.pod not in case.last_lines:
        steps.insert(0, f"Attach the log of {lead.pod} from your log store.")
    elif len(case.last_lines) < max(len(case.attempt.members), case.attempt.expected, 1):
        steps.append("Attach the pod logs that are missing, from your log store.")
    if undated := _undated_fault(judged):
        date = undated.advice or "Its monitor's own records may say."
        steps.insert(0, quotable(f"Find out when {undated.node} had that fault. {date}"))
    elif lead and lead.node and lead.meaning is Meaning.AMBIGUOUS:
        steps.insert(0, _kernel_logs(case, [lead.node]))
    elif not steps or _dumps_agree(case):
        nodes = [suspect.node for suspect in judged.suspects[:3]] or case.attempt.nodes
        steps += [_kernel_logs(case, nodes)] if nodes else []
        steps.append("Look for repeat offenders among its nodes.")
    if case.attempt.unplaced:
        steps.append("Next time, save a snapshot before its events expire.")
    return " ".join(filter(None, (_outage(case), *steps)))
