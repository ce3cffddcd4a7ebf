"""The question before an action is resumed, aborted or approved."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

from opskit.remediation import Status
from opskit.widgets.actions.basis import Basis
from opskit.widgets.actions.titles import title_of
from opskit.widgets.kit.controls import button
from opskit.widgets.kit.elements import Child, Tone, h, notice, row


@dataclass(frozen=True)
class Question:
    """It is withdrawn when the action changes state."""

    verb: str
    cluster: str
    """Its name, which is read beforehand since that may take a request."""
    facts: list[str]
    key: str
    do: Callable[[], object]
    basis: Basis | None = None
    """What its facts rest on, if they can go out of date."""
    plan: str = ""
    why_not: str = ""

    def draw(
        self,
        status: Status,
        context: str,
        latest_facts: list[str],
        on_confirm: Callable[[], None],
        on_withdraw: Callable[[], None],
    ) -> Child:
        verb = self.verb.lower()
        return h(
            ".card",
            h("p.headline", f"{self.verb} “{title_of(status)}” in {self.cluster}?"),
            *(h("p", fact) for fact in (*latest_facts, *self.facts)),
            self.plan and h("pre", self.plan, aria_label="The plan as its requester saw it"),
            notice(Tone.WARN, self.why_not),
            row(
                button(f"Confirm: {verb}", on_confirm, style="danger", why_not=self.why_not),
                button("Leave it", on_withdraw, offline=True),
                h("code", shlex.join(("opskit", verb, status.id, "--context", context))),
            ),
            key=self.key,
            data_reveal=True,
        )
