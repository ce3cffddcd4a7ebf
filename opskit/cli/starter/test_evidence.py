"""These need no server: `failed_job` makes a recording of the job test/train."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from our_sources import Power

import opskit
from opskit.testing import failed_job


def test_a_wrong_checksum_blames_its_node():
    cluster = failed_job({"gpu-1": "", "gpu-2": "selfcheck: checksum differs on device 3"})
    ours = Path(__file__).with_name("signatures.yaml")
    why = opskit.investigate(cluster, "test", "train", signatures=[ours])
    assert why.verdict == "node"
    assert why.suspects.node[0] == "gpu-2"


def test_a_failed_power_supply_blames_its_node(tmp_path):
    just_before = datetime.now(UTC) - timedelta(seconds=70)  # The job failed a minute ago.
    alarms = tmp_path / "alarms.csv"
    alarms.write_text(f"time,node\n{just_before.isoformat()},gpu-2\n")
    cluster = failed_job({"gpu-1": "", "gpu-2": ""})
    why = opskit.investigate(cluster, "test", "train", sources=[Power(alarms)])
    assert why.verdict == "node"
    assert why.suspects.node[0] == "gpu-2"
