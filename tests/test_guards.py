"""`make guards` is too slow for CI, so this keeps its list in step with the code."""

from scripts.guards import guards


def test_every_listed_guard_and_its_test_exist():
    for guard in guards():
        source = guard.source_without_it()
        if guard.file.endswith(".py"):
            compile(source, guard.file, "exec")
        assert guard.test_id()


def test_every_promise_has_a_guard():
    assert {guard.promise for guard in guards()} == set(range(1, 14))
