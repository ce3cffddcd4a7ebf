"""The journal's account of evictions, which a lost reply or a crash must not falsify."""

from collections.abc import Iterable

from opskit.model.journal import Journal
from opskit.model.pod import Pod
from opskit.remediation.engine.run import Run
from opskit.support.text import count, name_list


def intend(run: Run, pods: Iterable[Pod]) -> None:
    """Stored before they are asked to leave."""
    intended = dict.fromkeys((pod.uid for pod in pods), run.now())
    run.amend_details(evicting=run.journal.details.evicting | intended)
    run.owned.beat()
    run.check_cancelled()  # That write is also how an abort is heard.


def answered(run: Run, uid: str, evicted: bool) -> None:
    evicting = dict(run.journal.details.evicting)
    asked = evicting.pop(uid, run.now())
    if evicted:
        run.owned.amend(evicted=run.journal.evicted | {uid: asked})
    run.amend_details(evicting=evicting)


def settle(run: Run, pods: Iterable[Pod]) -> None:
    """Given the node's pods: one that has since left did so because it was asked to."""
    untouched = {pod.uid for pod in pods if not pod.terminating}
    for uid in run.journal.details.evicting.keys() - untouched:
        answered(run, uid, evicted=True)


def in_words(journal: Journal) -> str:
    names = [pod.key for pod in journal.pods if pod.uid in journal.evicted]
    which = f" ({name_list(names)})" if names else ""
    return f"Evicted {count(len(journal.evicted), 'pod')}{which}." if journal.evicted else ""
