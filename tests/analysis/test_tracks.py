import dask.array
import numpy as np
import pytest
from drawn import disc

from napari_mmseg import track_objects
from napari_mmseg.analysis import linking
from napari_mmseg.analysis.tracks import track_labels


def film(*frames, shape=(80, 120)):
    """Each frame lists (y, x, radius), or None for an object that is absent. The objects are numbered in that order."""
    return np.stack(
        [
            sum((n * disc(shape, at[:2], at[2]) for n, at in enumerate(frame, 1) if at), np.zeros(shape, int))
            for frame in frames
        ]
    )


def lineages(table):
    """Return each track as its (frame, object) pairs, with the last pair of its parent."""
    tracks = {}
    for frame, number, track in sorted(zip(table["frame"], table["object"], table["track"], strict=True)):
        tracks.setdefault(track, []).append((frame, number))
    parents = dict(zip(table["track"], table["parent track"], strict=True))
    return {tuple(rows): tracks[parents[track]][-1] if parents[track] else None for track, rows in tracks.items()}


def test_the_mother_is_the_object_midway_between_the_daughters_and_not_the_nearest():
    before = [(40, 40, 7), (52, 55, 5)]
    table = track_objects(film(before, before, [(40, 26, 5), (52, 55, 5), (40, 54, 5)]))
    assert lineages(table) == {
        ((0, 1), (1, 1)): None,
        ((0, 2), (1, 2), (2, 2)): None,
        ((2, 1),): (1, 1),
        ((2, 3),): (1, 1),
    }


def test_daughters_that_land_far_from_their_mother_are_hers():
    others = [(10, 10, 5), (70, 10, 5), (70, 110, 5)]
    table = track_objects(film([*others, (35, 60, 6)], [*others, (35, 40, 4), (35, 80, 4)]))
    assert [lineages(table)[(1, number),] for number in (4, 5)] == [(0, 4), (0, 4)]


def test_neither_a_newcomer_nor_a_missed_frame_nor_a_brief_merge_is_a_division():
    pair = [(40, 40, 6), (40, 53, 6)]
    for frames in ([pair[:1], pair[:1], pair], [pair, [pair[0], None], [], pair], [pair, [(40, 46, 9)], pair]):
        table = track_objects(film(*frames))
        assert (set(table["track"]), set(table["parent track"])) == ({1, 2}, {0})


def test_objects_that_pass_each_other_keep_their_course():
    frames = [[(35, 10 + 14 * t, 3), (43, 108 - 14 * t, 3)] for t in range(8)]
    table = track_objects(film(*frames))
    assert table["track"] == table["object"]
    assert len(set(track_objects(film(*frames), max_step=5)["track"])) > 2


def test_many_points_on_a_jolting_stage_are_linked_alike_in_tiles(monkeypatch):
    random = np.random.default_rng(0)
    points = np.indices((20, 20)).reshape(2, -1).T * 24 + random.integers(20, 36, (400, 2))
    objects = np.zeros((3, 540, 540), np.int32)
    for frame, shift in zip(objects, ([0, 0], [13, -9], [2, 14]), strict=True):
        for number, (y, x) in enumerate(points + shift + random.integers(0, 2, points.shape), 1):
            frame[y : y + 5, x : x + 5] = number
    monkeypatch.setattr(linking, "_TILE", 30)
    assert set(lineages(track_objects(objects))) == {((0, n), (1, n), (2, n)) for n in range(1, 401)}


def test_the_numbering_the_place_of_the_time_axis_and_the_unit_change_nothing():
    objects = film([(40, 40, 7), (20, 90, 6)], [(22, 91, 6), (40, 31, 5), (40, 49, 5)])
    table = track_objects(objects)
    expected = track_labels(objects, table, 0)
    moved = dask.array.from_array(np.moveaxis(np.array([0, 2**40, 7, 3])[objects], 0, -1), 50)
    other = track_objects(moved, time_axis=-1, spacing=(1e-7, 1e-7))
    np.testing.assert_array_equal(np.moveaxis(track_labels(moved, other, 2), -1, 0), expected)
    assert (expected[0, 20, 90], expected.max()) == (expected[1, 22, 91], 4)
    assert track_objects(objects * 0)["track"] == []


@pytest.mark.parametrize(
    "arguments",
    [
        (np.ones((4, 4), int),),
        (np.ones((2, 4, 4)),),
        (np.ones((2, 4, 4), int), 3),
        (np.ones((2, 4, 4), int), 0, [1]),
        (np.ones((2, 4, 4), int), 0, None, 0),
    ],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match="must be"):
        track_objects(*arguments)
