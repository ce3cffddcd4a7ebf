"""One action's steps, and the log of its burn-in."""

from opskit.model.journal import StepRecord
from opskit.remediation import Status
from opskit.widgets.kit.elements import Child, Element, Tone, fold, h, muted


def burn_in_log(status: Status) -> Child:
    title = "The end of its burn-in's log"
    log = h("pre", status.log)
    return fold("log", title, log, is_open=status.state == "failed")


def step_list(status: Status) -> Child:
    # After a failure, a tick beside "Lift our cordon" would say more than happened.
    tidied = Tone.GOOD if status.state in ("succeeded", "running") else Tone.IDLE
    going = Tone.BUSY if status.state == "running" else Tone.WARN
    lines = [
        *(_step(s, Tone.GOOD, going) for s in status.steps if status.open or s.started),
        *(_step(s, tidied, going) for s in status.clean_up if status.open or s.started),
    ]
    if status.open:
        return h("ol.steps", *lines)
    return bool(lines) and fold("steps", "Steps", h("ol.steps", *lines))


def _step(step: StepRecord, done: Tone, going: Tone) -> Element:
    tone = (
        Tone.BAD if step.failed else done if step.finished else going if step.started else Tone.IDLE
    )
    return h(f"li.{tone}", step.title, not step.failed and muted(step.note and f" · {step.note}"))
