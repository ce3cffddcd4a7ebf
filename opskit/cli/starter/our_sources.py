"""Evidence from a system of your own.

To use it in every verdict, name it under [evidence] in opskit.toml, and put this folder on
PYTHONPATH.
"""

import csv
from datetime import datetime
from pathlib import Path

from opskit.evidence import Meaning, Observation


class Power:
    """Failed power supplies, from a CSV file with the columns `time` and `node`."""

    name = "power"

    def __init__(self, alarms="/var/log/power-alarms.csv"):
        self.alarms = Path(alarms)

    def observe(self, reader, attempt, window):
        # An exception, such as for a missing file, becomes a gap in the verdict.
        for alarm in csv.DictReader(self.alarms.read_text().splitlines()):
            time = datetime.fromisoformat(alarm["time"])
            if alarm["node"] in attempt.nodes:
                text = "A power supply failed"
                yield Observation(
                    "power", "psu", Meaning.FAULT, text, node=alarm["node"], time=time
                )
