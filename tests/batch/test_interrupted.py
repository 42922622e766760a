import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from file_samples import stripes

from napari_mmseg import Settings
from napari_mmseg.batch import Job, segment_files
from napari_mmseg.files.read import read_labels
from napari_mmseg.scale import state, tiles


@pytest.fixture
def labelled(tmp_path, monkeypatch):
    """The blocks that have been worked on, of a time-lapse in many small tiles."""
    monkeypatch.chdir(tmp_path)
    save(seed=0)
    blocks, label = [], state._label_block
    monkeypatch.setattr(tiles, "_TILE_PIXELS", 2**12)
    monkeypatch.setattr(state, "_label_block", lambda *given: (blocks.append(given[-1]), label(*given))[1])
    return blocks


def save(seed):
    tifffile.imwrite("a.tif", stripes((2, 128, 256), noise=25, seed=seed)[0], imagej=True, metadata={"axes": "TYX"})


def run(folder, stop_at=None, n_classes=3, threads=1, **options):
    def watch(progress):
        if (progress.activity, progress.fraction) == ("labelling", stop_at):
            raise KeyboardInterrupt

    job = Job(Settings(n_classes=n_classes, threads=threads), tiled=True, **options)
    (outcome,) = segment_files(["a.tif"], folder, job, watch)
    assert outcome.status == "done", outcome.message


def interrupt(labelled, **options):
    with pytest.raises(KeyboardInterrupt):
        run("out", stop_at=0.75, **options)
    assert not list(Path("out").glob("a.*"))
    labelled.clear()


def assert_same_results(ending=".tif"):
    assert np.array_equal(*(np.asarray(read_labels(f"{folder}/a.labels{ending}")) for folder in ("out", "unbroken")))
    for table in ("a.classes.csv", "a.frames.csv"):
        assert Path("out", table).read_bytes() == Path("unbroken", table).read_bytes()
    # On Windows, filelock deletes a lock's file when it releases it.
    lock = [] if sys.platform == "win32" else ["lock"]
    assert sorted(path.name for path in Path("out/.mmseg").iterdir()) == ["a.json", *lock]


@pytest.mark.parametrize(("format", "ending"), [("tif", ".tif"), ("zarr", ".ome.zarr")])
def test_a_large_image_goes_on_from_its_finished_tiles(labelled, format, ending):
    run("unbroken", format=format)
    blocks = labelled.copy()
    interrupt(labelled, format=format)
    run("out", format=format, threads=2)
    # A block that was under way at the interruption may end after it.
    assert {repr(block) for block in labelled} == {repr(block) for block in blocks[len(blocks) * 3 // 4 :]}
    assert_same_results(ending)


@pytest.mark.parametrize("change", ["pixels", "settings"])
def test_tiles_of_other_pixels_or_settings_are_not_used(labelled, change):
    interrupt(labelled)
    save(seed=int(change == "pixels"))
    for folder in ("out", "unbroken"):
        run(folder, n_classes=2 if change == "settings" else 3)
    assert_same_results()


def test_a_damaged_block_is_labelled_again(labelled):
    run("unbroken")
    interrupt(labelled)
    saved = sorted(Path("out").rglob("*.npz"))
    whole = saved[0].read_bytes()
    for path, content in zip(saved, (b"", whole[:-40], whole[:300] + bytes(50) + whole[350:]), strict=False):
        path.write_bytes(content)
    assert len(saved) >= 3
    run("out")
    assert_same_results()
