import pandas as pd
import pytest

from opskit import widgets
from opskit.errors import InvalidInput
from opskit.widgets.grid import Grid


def nodes(*names, **columns):
    return pd.DataFrame({"node": list(names), **columns})


def shown(grid):
    return [row["cells"][0] for row in grid.page["rows"]]


@pytest.fixture
def grid():
    made = Grid("Nodes")
    made.show(nodes(*"abcde", load=[3, 1, 2, 5, 4]))
    return made


def test_the_selection_follows_its_key_through_sorting_changes_and_removals(grid):
    grid._receive("sort", column="load")
    grid._receive("pick", key="a", mode="only")
    grid.show(nodes(*"acde", load=[3, 9, 0, 4]))
    assert (shown(grid), grid.values_of("node")) == (list("daec"), ["a"])
    grid.show(nodes(*"cde", load=[9, 0, 4]))
    grid._receive("pick", key="a", mode="only")
    assert grid.selected.empty


def test_a_node_that_is_replaced_under_its_name_is_deselected(grid):
    grid.show(nodes("a", uid=["old"]))
    grid.select("node", ["a"])
    grid.show(nodes("a", uid=["new"]))
    assert grid.selected.empty


def test_ranges_toggles_and_keys_go_by_the_order_on_screen(grid):
    for _ in range(2):
        grid._receive("sort", column="load")
    grid._receive("pick", key="e", mode="only")
    grid._receive("pick", key="c", mode="range")
    assert grid.values_of("node") == list("ace")
    grid._receive("pick", key="a", mode="toggle")
    assert grid.values_of("node") == list("ce")
    grid._receive("move", by=1, extend=True)
    assert grid.values_of("node") == list("ac")


def test_the_filter_owns_up_to_hidden_selections(grid):
    grid.select("node", ["a"])
    grid._receive("filter", text="D 5")
    assert (shown(grid), grid.page["tally"]) == (
        ["d"],
        "1 of 5 · 1 selected · 1 of them hidden by the filter",
    )


def test_only_a_window_is_sent():
    grid = Grid("Pods")
    grid.show(nodes(*map(str, range(20_000))))
    grid._receive("window", start=15_000)
    assert (len(shown(grid)), shown(grid)[0], grid.page["total"]) == (80, "15000", 20_000)


def test_any_dataframe_can_be_shown():
    odd = pd.DataFrame({"a": [[1], None, {"x": 1}], 2: [pd.NaT, pd.NaT, pd.NaT]}).rename_axis("n")
    table = widgets.Table(odd)
    table._grid._receive("sort", column="a")
    assert len(table._grid.page["rows"]) == 3
    table.close()
    with pytest.raises(InvalidInput, match="Did you mean 'node'"):
        widgets.Table(nodes("a"), key="nod")
