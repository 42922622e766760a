import pytest

from napari_mmseg.core.state import Progress
from napari_mmseg.core.time_left import TimeLeft


def lines(*steps):
    """Each step is a time, an activity and a fraction."""
    times = (step[0] for step in steps)
    estimate = TimeLeft(times.__next__)
    return [estimate.describe(Progress(*step[1:])) for step in steps]


@pytest.mark.parametrize(("seconds", "left"), [(3, "25 s"), (20, "3 min"), (1000, "2.5 h")])
def test_a_steady_pace_is_extrapolated(seconds, left):
    said = lines((0, "labelling", 0), (seconds, "labelling", 0.1))
    assert said == ["Labelling: 0%", f"Labelling: 10%, about {left} left"]


def test_another_activity_starts_afresh():
    said = lines((0, "reading", 0), (10, "reading", 0.5), (11, "saving A.tif", 0.6), (21, "saving A.tif", 0.8))
    assert said[2:] == ["Saving A.tif: 60%", "Saving A.tif: 80%, about 10 s left"]


def test_the_quick_start_of_resumed_work_is_forgotten():
    slow = [(1 + 10 * step, "labelling", 0.5 + step / 100) for step in range(11)]
    assert lines((0, "labelling", 0), *slow)[-1] == "Labelling: 60%, about 7 min left"


def test_nothing_is_promised_without_progress_or_at_the_end():
    assert lines((0, "a", 0.2), (50, "a", 0.2), (60, "a", 1)) == ["A: 20%", "A: 20%", "A: 100%"]
