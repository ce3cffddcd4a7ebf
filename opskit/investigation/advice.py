"""A judgement in words: what happened, and what to do next."""

from collections.abc import Sequence

from opskit.evidence.collect import quotable
from opskit.evidence.observations import Meaning, Observation
from opskit.investigation.case import Case
from opskit.investigation.verdict import Judgement, Suspect, Verdict
from opskit.investigation.wording import sentence, who
from opskit.support.text import count, some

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
    Verdict.HUNG: "That locates the stall, and proves no fault of the machine's.",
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
        also = f" {some(each.node for each in others)} also failed around then." if others else ""
        return f"{first.node} killed it. {first.clues[0].text}{also}"
    if judged.verdict is Verdict.NOT_FAILED:
        return _unfailed(case, judged.suspects)
    if judged.verdict is Verdict.INCONCLUSIVE or lead is None:
        return f"Not enough evidence. {_best_lead(case, lead)}"
    if judged.verdict is Verdict.NETWORK:
        nodes = [seen.node for seen in judged.deciding if seen.node]
        where = f"{count(len(nodes), 'node')}: {some(nodes)}"
        return f"{lead.text} on {where}. No one of them is to blame."
    if judged.verdict is Verdict.HUNG:
        rest = list(dict.fromkeys(map(who, judged.deciding)))[1:]
        return f"The job hung. {sentence(lead)}" + (f" Likewise {some(rest)}." if rest else "")
    if lead.meaning is Meaning.NOTICE:
        return f"{lead.node} was taken away with notice: {lead.text}."
    return f"{sentence(lead)} No node is to blame."


def _unfailed(case: Case, suspects: Sequence[Suspect]) -> str:
    state = case.attempt.state
    text = f"No pod has failed; the job is {state}."
    if suspects and state in ("Running", "Pending"):
        faulty = some(suspect.node for suspect in suspects)
        text += f" If it has stopped making progress, look at the faults on {faulty}."
    return text


def _best_lead(case: Case, lead: Observation | None) -> str:
    if not case.failed:
        return "Its pods are gone, and how they ended is not on record."
    if lead and lead.meaning is Meaning.FAULT and not lead.node:
        return f"{sentence(lead)} Nothing says on which node."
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
        if seen and seen.action and (seen.until or not _dealt_with(case, suspect.node)):
            return seen.action
    return ""


def _dealt_with(case: Case, node: str) -> bool:
    signs = case.signs.get(node, ())
    since = (s for s in signs if s.meaning is Meaning.REBOOT or s.code == "cured")
    return case.is_gone(node) or any((case.offset(sign.time) or 0) > 0 for sign in since)


def next_step(case: Case, judged: Judgement) -> str:
    lead = judged.deciding[0] if judged.deciding else None
    if judged.verdict is Verdict.NODE:
        return _for_a_node(case, judged.suspects[0])
    if judged.verdict is Verdict.NOT_FAILED:
        return _for_no_failure(case)
    if judged.verdict is Verdict.INCONCLUSIVE or lead is None:
        return _what_would_settle_it(case, judged)
    if judged.verdict is Verdict.HUNG and lead.meaning is Meaning.TIMEOUT:
        return lead.advice or _DUMPS
    if lead.meaning is Meaning.SETUP:
        return f"{lead.advice} {_ONE_OR_ALL}".lstrip()
    return quotable(f"{lead.advice} {_USUAL[judged.verdict]}")


def _for_a_node(case: Case, suspect: Suspect) -> str:
    node = suspect.node
    if case.is_gone(node):
        return f"The machine that was {node} is already gone. Restart the job."
    if action := action_for(case, suspect):
        return _REPAIRS.get(action, _INSPECT).format(node=node)
    if _dealt_with(case, node):
        return f"{node} has been rebooted or repaired since. Check its health, and restart the job."
    if any(sign.meaning is Meaning.REPAIR for sign in case.signs.get(node, ())):
        return f"Leave {node} to the agent that is repairing it, and restart the job elsewhere."
    return _INSPECT.format(node=node)


def _for_no_failure(case: Case) -> str:
    if case.attempt.state == "Running":
        return "If it has stopped making progress, attach its flight-recorder dumps."
    if case.attempt.state in ("Pending", "Suspended"):
        return "To see what it waits for, look at its queue, or use `explain_pending`."
    return "There is nothing to do."


def _what_would_settle_it(case: Case, judged: Judgement) -> str:
    lead = judged.deciding[0] if judged.deciding else None
    notes = (s.advice for s in case.observations if s.meaning is Meaning.NOTE and s.advice)
    steps = [quotable(step) for step in ([lead.advice] if lead and lead.advice else notes)][:1]
    if not steps and any(seen.meaning is Meaning.TIMEOUT for seen in case.symptoms):
        steps.append(_DUMPS)
    if lead and lead.pod and lead.pod not in case.last_lines:
        steps.insert(0, f"Attach the log of {lead.pod} from your log store.")
    elif len(case.last_lines) < max(len(case.attempt.members), case.attempt.expected, 1):
        steps.append("Attach the pod logs that are missing, from your log store.")
    if not steps:
        nodes = some(suspect.node for suspect in judged.suspects[:3]) or "its nodes"
        steps.append(f"Attach the kernel log of {nodes}, and look for repeat offenders.")
    if case.attempt.unplaced:
        steps.append("Next time, save a snapshot before its events expire.")
    return " ".join(steps)
