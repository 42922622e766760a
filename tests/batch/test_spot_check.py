import csv
from dataclasses import replace
from pathlib import Path

import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from napari_mmseg import Settings, read_image, segment, steering
from napari_mmseg.batch import FolderSpotCheck, Job, segment_files
from napari_mmseg.batch import spot_check as folder_check


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def drawn(shape, seed=0, cut=0.0):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 3)
    return (100.0 * (field > cut * field.std()) + rng.normal(50, 3, shape)).astype(np.float32)


def run(job):
    assert {outcome.status for outcome in segment_files(["in"], "out", job)} <= {"done", "skipped"}


def true_labels(check, axes=None):
    files = {point.file: read_image(point.file, axes) for point in set(check.points)}
    places = ((files[point.file], point._asdict()) for point in check.points)
    return [1 + int(file.data[*(at[letter] for letter in file.axes.lower())] > 100) for file, at in places]


def table_on_disk():
    return list(csv.DictReader(Path("out/spot-check.csv").read_text("utf-8-sig").splitlines()))


@pytest.fixture
def job():
    for seed, (shape, cut) in enumerate([((40, 60), 1.0), ((90, 70), -0.5), ((30, 30), 0.0)]):
        tifffile.imwrite(f"in/{seed}.tif", drawn(shape, seed, cut))
    job = Job(model=steering.rename(segment(drawn((50, 50)), n_classes=2), 2, "=<i>grain").model)
    run(job)
    return job


def test_the_shares_are_those_of_all_the_pixels_together(job):
    check = FolderSpotCheck("out")
    check.save(true_labels(check))
    pixels = np.concatenate([tifffile.imread(path).ravel() for path in Path("in").iterdir()])
    assert check.table()["share"] == pytest.approx([np.mean(pixels <= 100), np.mean(pixels > 100)], abs=1e-3)
    assert check.table()["accuracy"] == pytest.approx([1, 1])
    assert {point.result for point in check.points} == {"0", "1", "2"}


@pytest.mark.parametrize("label_format", ["tif", "nii", "zarr"])
@pytest.mark.parametrize("kind", ["mrc", "nifti", "film"])
def test_a_point_is_the_same_pixel_in_the_labels_and_in_the_image(kind, label_format, monkeypatch):
    monkeypatch.setattr(folder_check, "BLOCK_PIXELS", 3000)
    volume = drawn((12, 30, 41))
    if kind == "mrc":
        mrcfile.write("in/a.mrc", volume, voxel_size=2)
    elif kind == "nifti":
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([1, 1, 3, 1])), "in/a.nii")
    else:
        tifffile.imwrite("in/a.tif", volume, imagej=True, metadata={"axes": "TYX"})
    run(Job(Settings(n_classes=2), format=label_format))
    check = FolderSpotCheck("out", 60)
    check.save(true_labels(check))
    assert check.table()["accuracy"][0] > 0.95


def test_the_answers_reach_the_tables_and_hold_only_for_their_labels(job):
    check = FolderSpotCheck("out", 40)
    check.save(true_labels(check)[:25])
    assert FolderSpotCheck("out", 100, seed=5).points == check.points
    run(job)
    assert [float(row["low"]) for row in table_on_disk()] == pytest.approx(check.table()["low"])
    assert table_on_disk()[1]["name"] == "'=<i>grain"
    assert "By 25 answers" in (report := Path("out/report.html").read_text("utf-8"))
    assert "<i>grain" not in report

    tifffile.imwrite("in/0.tif", (earlier := tifffile.imread("in/0.tif"))[::-1])
    run(replace(job, overwrite=True))
    assert "no spot check" in table_on_disk()[0]["error"]
    assert "Spot check" not in Path("out/report.html").read_text("utf-8")
    assert FolderSpotCheck("out").answers == []
    tifffile.imwrite("in/0.tif", earlier)
    run(replace(job, overwrite=True))
    assert FolderSpotCheck("out").answers == check.answers


def test_what_cannot_be_checked_is_refused(job):
    with pytest.raises(ValueError, match="no results"):
        FolderSpotCheck("in")
    tifffile.imwrite("out/1.labels.tif", np.ones((90, 70), np.uint8))
    with pytest.raises(ValueError, match=r"1\.labels\.tif has been changed"):
        FolderSpotCheck("out")
    tifffile.imwrite("in/3.tif", drawn((60, 60)) + 300 * (drawn((60, 60), 7) > 100))
    run(Job(overwrite=True))
    with pytest.raises(ValueError, match="same classes"):
        FolderSpotCheck("out")
