"""The values that `opskit.testing` hands to a team's tests."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from grpc import StatusCode

import opskit
from opskit.csp import CspError
from opskit.errors import InvalidInput
from opskit.testing import MockCspBehavior, mock_csp, new_condition


def answers(client):
    found = []
    for call in (client.reboot, client.terminate, lambda node: client.is_node_ready(node, "")):
        try:
            found.append(call("n1"))
        except CspError as error:
            found.append(error.code)
    return found


def test_a_behaviour_replaces_every_answer():
    mixed = MockCspBehavior(terminate_request_id="t", reboot_error=(StatusCode.NOT_FOUND, "no"))
    with mock_csp() as (mock, client):
        assert mock.behavior == MockCspBehavior.success()
        assert answers(client) == ["mock-reboot", "mock-terminate", True]
        mock.set_behavior(MockCspBehavior.failure())
        assert answers(client) == [StatusCode.INTERNAL] * 3
        mock.set_behavior(mixed)
        assert answers(client) == [StatusCode.NOT_FOUND, "t", False]
        mock.reboot_succeeds("r")
        assert mock.behavior == dataclasses.replace(mixed, reboot_request_id="r", reboot_error=None)
        with pytest.raises(InvalidInput, match="Give a MockCspBehavior"):
            mock.set_behavior(MockCspBehavior.success)


def test_a_call_under_way_keeps_the_behaviour_that_it_met():
    both = threading.Barrier(2, timeout=30)
    with mock_csp() as (mock, client), ThreadPoolExecutor(1) as pool:
        mock.on_call = lambda *_: (both.wait(), both.wait())
        call = pool.submit(client.reboot, "n1")
        both.wait()
        mock.set_behavior(MockCspBehavior.failure())
        both.wait()
        assert call.result() == "mock-reboot"


@pytest.mark.parametrize("error", ["no", StatusCode.INTERNAL, (13, "no"), (StatusCode.OK, "")])
def test_an_error_is_a_failing_code_with_a_message(error):
    with pytest.raises(InvalidInput, match="is not an error"):
        MockCspBehavior(reboot_error=error)


def test_a_condition_is_written_as_kubernetes_wants_it():
    since = datetime.fromisoformat("2026-03-01T05:00:00+02:00")
    made = new_condition("Complete", True, "GPUResetSucceeded", "Done", since=since)
    assert made == {
        "type": "Complete",
        "status": "True",
        "reason": "GPUResetSucceeded",
        "message": "Done",
        "lastTransitionTime": "2026-03-01T03:00:00Z",
    }
    rule = opskit.CelDetector("node.status.conditions.exists(c, c.status == 'False')")
    assert rule.detect({"status": {"conditions": [new_condition("Fan", False, "Stopped")]}}).failed


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"type_": ""}, "needs a type"),
        ({"status": "true"}, "Give True, False"),
        ({"reason": "fan stopped"}, "not one word"),
        ({"reason": ""}, "not one word"),
        ({"since": datetime.fromisoformat("2026-03-01")}, "no time zone"),
    ],
)
def test_a_condition_that_kubernetes_would_refuse(given, said):
    with pytest.raises(InvalidInput, match=said):
        new_condition(**{"type_": "Fan", "status": True, "reason": "Stopped"} | given)
