import pandas as pd
import pytest

from opskit import widgets
from opskit.errors import InvalidInput


def nodes(*names, **columns):
    return pd.DataFrame({"node": list(names), **columns})


def shown(screen):
    return [row[0] for row in screen.rows("Rows")]


def selected(screen):
    return sorted(screen.view.selected["node"])


@pytest.fixture
def table(show):
    return show(widgets.Table(nodes(*"abcde", load=[3, 1, 2, 5, 4])))


def test_the_selection_follows_its_key_through_sorting_changes_and_removals(table):
    table.in_grid("Rows", "sort", column="load")
    table.pick("Rows", "a")
    table.view.show(nodes(*"acde", load=[3, 9, 0, 4]))
    assert (shown(table), selected(table)) == (list("daec"), ["a"])
    table.view.show(nodes(*"cde", load=[9, 0, 4]))
    table.in_grid("Rows", "pick", key="a", mode="only")
    assert selected(table) == []


def test_a_node_that_is_replaced_under_its_name_is_deselected(table):
    told = []
    table.view.on_select(lambda rows: told.append(list(rows["node"])))
    table.view.show(nodes("a", uid=["old"]))
    table.view.select("node", ["a"])
    table.view.show(nodes("a", uid=["new"]))
    assert told == [["a"], []]


def test_ranges_toggles_and_keys_go_by_the_order_on_screen(table):
    for _ in range(2):
        table.in_grid("Rows", "sort", column="load")
    table.pick("Rows", "e")
    table.in_grid("Rows", "pick", key="c", mode="range")
    assert selected(table) == list("ace")
    table.in_grid("Rows", "pick", key="a", mode="toggle")
    assert selected(table) == list("ce")
    table.in_grid("Rows", "move", by=1, extend=True)
    assert selected(table) == list("ac")


def test_the_filter_owns_up_to_hidden_selections(table):
    table.view.select("node", ["a"])
    table.in_grid("Rows", "filter", text="D 5")
    assert shown(table) == ["d"]
    table.says("1 of 5 · 1 selected · 1 of them hidden by the filter")


def test_states_sort_from_the_worst(show):
    table = show(widgets.Table(nodes(*"abc", health=["healthy", "warning", "failed"])))
    table.in_grid("Rows", "sort", column="health")
    assert shown(table) == list("cba")


def test_only_a_window_is_sent(show):
    table = show(widgets.Table(nodes(*map(str, range(20_000)))))
    table.in_grid("Rows", "window", start=15_000)
    assert (len(shown(table)), shown(table)[0]) == (80, "15000")


def test_a_huge_cell_says_where_the_rest_is(show):
    table = show(widgets.Table(nodes("a", log=["x" * 5000 + "end"])))
    assert table.rows("Rows")[0][1].endswith("(the CSV has the rest)")
    assert table.in_grid("Rows", "csv")["file"]["text"].endswith("xend\n")


def test_any_dataframe_can_be_shown(show):
    odd = pd.DataFrame({"a": [[1], None, {"x": 1}], 2: [pd.NaT, pd.NaT, pd.NaT]}).rename_axis("n")
    table = show(widgets.Table(odd))
    table.in_grid("Rows", "sort", column="a")
    assert len(shown(table)) == 3
    show(widgets.Table(pd.DataFrame())).says("There are no rows.")
    with pytest.raises(InvalidInput, match="Did you mean 'node'"):
        widgets.Table(nodes("a"), key="nod")
