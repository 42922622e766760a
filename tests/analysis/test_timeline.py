import numpy as np
from analysis.made_up import state_with

from napari_mmseg.analysis.frames import Frame
from napari_mmseg.analysis.timeline import Timeline
from napari_mmseg.core.history import History


def frame(iteration, n_classes=2):
    model = state_with(np.ones((2, 2)), n_classes=n_classes).model
    return Frame(model, History(iterations=(None,) * iteration), {"labels": np.zeros(10, np.uint8)})


def iterations(timeline):
    return [kept.iteration for kept in timeline.frames]


def test_past_the_cap_frames_thin_out_evenly_and_a_lone_count_stays():
    timeline = Timeline(cap=100)
    for iteration in range(1, 101):
        timeline.add(frame(iteration, 4 if iteration < 37 else 3 if iteration == 37 else 2))
        assert timeline.nbytes <= 100
    assert {1, 37, 100} <= set(iterations(timeline))
    assert np.diff(iterations(timeline)).max() <= 22


def test_the_newest_frame_stays_even_if_it_alone_is_too_large():
    timeline = Timeline(cap=5)
    for iteration in (1, 2):
        timeline.add(frame(iteration))
    assert iterations(timeline) == [2]


def test_going_on_from_an_earlier_point_replaces_what_came_after():
    timeline = Timeline()
    for iteration in (1, 2, 3, 4, 3):
        timeline.add(frame(iteration))
    assert iterations(timeline) == [1, 2, 3]
