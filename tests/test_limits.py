import numpy as np
import pytest
from file_samples import stripes

from napari_mmseg import segment
from napari_mmseg.core import limits
from napari_mmseg.core.limits import memory_limit, parse_size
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


@pytest.mark.parametrize(
    ("line", "top", "name", "unlimited"),
    [("0::", ".", "memory.max", "max"), ("5:cpuset:/\n4:memory:", "memory", "memory.limit_in_bytes", 2**63 - 4096)],
)
@pytest.mark.parametrize("limited", [".", "slurm/job_7", "slurm/job_7/step_0"])
def test_the_limit_of_any_cgroup_above_the_process_counts(tmp_path, monkeypatch, line, top, name, unlimited, limited):
    (tmp_path / top / "slurm/job_7/step_0").mkdir(parents=True)
    for group in (".", "slurm", "slurm/job_7", "slurm/job_7/step_0"):
        (tmp_path / top / group / name).write_text(f"{2**26 if group == limited else unlimited}\n")
    (tmp_path / "own").write_text(f"{line}/slurm/job_7/step_0\n")
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    assert memory_limit() == 2**25
