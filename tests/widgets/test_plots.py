from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from opskit.evidence import Meaning, Observation
from opskit.investigation.timeline import timeline
from opskit.widgets import plots

FAILURE = datetime(2026, 1, 1, 3, tzinfo=UTC)


def draw(plot, offsets, selected=()):
    """Exits at these seconds from the failure."""
    times = [FAILURE + timedelta(seconds=offset) for offset in offsets]
    exits = [
        Observation("pods", "exit", Meaning.EXIT, "exited", time=time, node="n0", ending=True)
        for time in times
    ]
    plot.draw(*plots.timeline(timeline(exits, first=FAILURE), selected))


def zoom(plot):
    plot.widget.update_xaxes(autorange=False, range=["2020-01-01", "2020-01-02"])
    plot.widget.update_yaxes(autorange=False, range=[7, 8])


@pytest.mark.parametrize("zoomed", [False, True])
@pytest.mark.parametrize("before", [[], [-900], [-900, -800]])
@pytest.mark.parametrize("now", [[0], [0, 0], [0, 6], [-2000, 0, 600], [-9000, 0]])
def test_a_timeline_frames_its_own_points_whatever_it_showed_before(before, zoomed, now):
    plot = plots.Plot("Timeline")
    draw(plot, before)
    if zoomed:
        zoom(plot)
    draw(plot, now)
    layout = plot.widget.layout
    start, end = map(pd.Timestamp, layout.xaxis.range)
    points = [pd.Timestamp(x) for trace in plot.widget.data for x in trace.x]
    assert start < min(points) <= max(points) < end
    assert timedelta(seconds=10) <= end - start <= timedelta(hours=1)
    assert (layout.xaxis.autorange, layout.yaxis.autorange) == (False, True)


def test_selecting_a_node_keeps_the_zoom():
    plot = plots.Plot("Timeline")
    draw(plot, [0, 6])
    zoom(plot)
    draw(plot, [0, 6], selected={"n0"})
    assert plot.widget.layout.xaxis.range == ("2020-01-01", "2020-01-02")
