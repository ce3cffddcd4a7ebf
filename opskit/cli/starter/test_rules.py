from pathlib import Path

import opskit


def test_our_rules_leave_a_healthy_node_alone(cluster):
    rules = opskit.load_rules(Path(__file__).with_name("rules.yaml"))
    assert not any(rule.detect(cluster.node("gpu-040")).failed for rule in rules)
