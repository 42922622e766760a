import numpy as np
import pytest
from file_samples import stripes

from napari_mmseg import segment
from napari_mmseg.core.limits import parse_size
from napari_mmseg.scale.state import TiledState


class Unreadable:
    dtype = np.dtype("u1")

    def __init__(self, *shape):
        self.shape = shape

    def __getitem__(self, region):
        raise AssertionError("It was read.")


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (Unreadable(10**6, 10**6), {}, "past the limit"),
        (Unreadable(9, 9, 5000), {"channel_axis": 2}, "5,000 channels"),
        (Unreadable(10**5, 10**5), {"preset": "mm-paper"}, "cannot work in tiles"),
        (Unreadable(10**5, 10**5), {"mask": Unreadable(9, 9)}, "mask has shape"),
        (Unreadable(9, 9), {"n_classes": 256}, "n_classes"),
    ],
)
def test_what_is_past_a_limit_is_refused_unread(image, options, cause):
    with pytest.raises(ValueError, match=cause):
        segment(image, **options)


def test_the_route_follows_the_memory_limit(monkeypatch):
    image, truth = stripes((500, 600))
    whole = segment(image)
    assert not isinstance(whole, TiledState)
    monkeypatch.setenv("MMSEG_MEMORY", "12MiB")
    for result in (segment(image), whole.model.apply(image)):
        assert result.labels.npartitions > 1
        assert np.array_equal(result.labels.compute(), truth)
    monkeypatch.setenv("MMSEG_MEMORY", "1KB")
    for run in (segment, whole.model.apply):
        with pytest.raises(ValueError, match="Raise --memory"):
            run(image)


def test_sizes():
    assert [parse_size(text) for text in ("2GiB", "2g", "1.5 MB")] == [2**31, 2**31, 1_500_000]
