"""What an API server sends is read in every spelling that it allows, and is never repaired."""

import pytest

from opskit.errors import Unavailable, Unreachable
from opskit.model.decoding import decode, from_json
from opskit.model.node import Node
from opskit.model.pod import Pod


def test_null_is_absent_and_a_quantity_may_be_a_number():
    status = {"capacity": {"nvidia.com/gpu": 8}, "conditions": None}
    found = from_json(Node, {"metadata": {"name": "a", "labels": None}, "status": status})
    assert (found.gpu_capacity, found.labels, found.status.conditions) == (8, {}, ())


def test_a_field_of_another_form_is_named_and_not_dropped():
    with pytest.raises(Unavailable, match=r"Pod ml/a: .*spec\.containers"):
        from_json(Pod, {"metadata": {"name": "a", "namespace": "ml"}, "spec": {"containers": 1}})


def test_a_login_page_is_no_object():
    with pytest.raises(Unreachable, match="login page"):
        decode(Pod, b"<html>Sign in</html>")
