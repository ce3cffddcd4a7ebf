"""Telling the team's webhook what an alert came to."""

from collections.abc import Sequence

from opskit.alerts.outcome import Outcome
from opskit.config import Config
from opskit.errors import InvalidInput
from opskit.support.text import utcnow
from opskit.webhook import Webhook

FORMAT = 1
_MOST_NODES = 20
_MOST_PROBLEMS = 5


def post(
    config: Config, context: str, outcomes: Sequence[Outcome], problems: Sequence[str], report: str
) -> None:
    """One post for each cluster, however many alerts there were. Raises if it was lost."""
    settings = config.contexts.get(context)
    if settings is None or settings.webhook is None:
        raise InvalidInput(f'--post needs [contexts."{context}".webhook] in opskit.toml.')
    cluster = settings.webhook.name or context
    lines = [
        f"{each.subject} in {cluster}: {each.verdict}. {each.summary} Next: {each.next_step}"
        for each in outcomes
    ]
    lines += (f"Could not investigate in {cluster}. {each}" for each in problems[:_MOST_PROBLEMS])
    facts = {
        "format": FORMAT,
        "event": "verdict",
        "cluster": cluster,
        "time": utcnow().isoformat(timespec="seconds"),
        "verdicts": list(map(_as_facts, outcomes)),
        "problems": list(problems[:_MOST_PROBLEMS]),
        "report": report,
    }
    Webhook(settings.webhook).send("\n".join([*lines, f"Report: {report}"]), facts)


def _as_facts(outcome: Outcome) -> dict[str, object]:
    return {
        "job" if outcome.is_a_job else "node": outcome.subject,
        "verdict": outcome.verdict,
        "summary": outcome.summary,
        "next_step": outcome.next_step,
        "nodes": list(outcome.nodes[:_MOST_NODES]),
    }
