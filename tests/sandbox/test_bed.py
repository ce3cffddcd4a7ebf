"""The test bed's own clean-up, which runs beside live controllers."""

import pytest

from opskit.sandbox.admin import key_of


@pytest.mark.parametrize("vanishing", ["NodeClaim", "Pod"])
def test_clearing_survives_an_object_that_goes_once_it_is_listed(bed, monkeypatch, vanishing):
    node = bed.claimed_node()
    bed.pod(node, finalizers=["example.com/hold"])
    items = bed.admin.items

    def list_then_lose(kind, *scope):
        found = items(kind, *scope)
        if kind == vanishing:
            for each in found:
                bed.admin.patch(kind, key_of(each), {"metadata": {"finalizers": None}})
                bed.admin.delete(kind, key_of(each))
        return found

    with monkeypatch.context() as patch:
        patch.setattr(bed.admin, "items", list_then_lose)
        bed.clear()
    assert bed.get(node) is None
    assert items("NodeClaim") == items("Pod", bed.namespace) == []
