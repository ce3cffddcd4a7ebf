"""A kind of action of your own.

To offer it, name it under `actions` in opskit.toml, and put this folder on PYTHONPATH.
"""

import subprocess

from opskit.remediation import (
    CORDON,
    DRAIN,
    PROTECT,
    SOAK,
    ActionSpec,
    Blocker,
    Done,
    Step,
    Wait,
    signal_step,
)


def cycle_the_power(node):
    """The one call that reaches real hardware, so a test replaces it."""
    subprocess.run(["bmc-power", "cycle", node], check=True, timeout=60)


def has_a_bmc(draft):
    if draft.node.labels.get("example.com/bmc") != "true":
        yield Blocker("no-bmc", f"{draft.node.name} has no BMC. Reboot it instead.")


def send(run):
    cycle_the_power(run.journal.node.name)
    return ""


def is_back(run):
    node = run.node()
    if node.ready and node.boot_id != run.journal.node.boot_id:
        return Done("It has a new boot ID")
    return Wait("Waiting for it to boot", timeout=1800)


POWER_CYCLE = ActionSpec(
    "power-cycle",
    "Power cycle",
    steps=(
        PROTECT,
        CORDON,
        DRAIN,
        signal_step("Cycle the power through the BMC", send, check=has_a_bmc),
        Step("boot", "Wait for a new boot", is_back, proves=True),
        SOAK,
    ),
    summary="Verified.",
    repair=True,
)
