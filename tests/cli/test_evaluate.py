import csv
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from scipy.io import savemat

from napari_mmseg.cli import main
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.write import write_labels

HALVES = np.tile(np.repeat(np.uint8([1, 2]), 20), (30, 1))
WHOLE = np.ones_like(HALVES)
PICTURE = np.uint8([[0, 0, 0], [200, 30, 30], [30, 30, 200]])[HALVES]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["evaluate", *arguments])
        out, err = capsys.readouterr()
        return err if status else {line.split()[0]: line.split()[1:] for line in out.splitlines()}

    return run


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_mat(path, *people):
    cells = np.empty((1, len(people)), object)
    cells[0] = [{"Segmentation": labels.astype(np.uint16), "Boundaries": labels * 0} for labels in people]
    savemat(made(path), {"groundTruth": cells})


def write_seg(path, rows=30):
    runs = "".join(f"0 {row} 0 19\n1 {row} 20 39\n" for row in range(rows))
    made(path).write_text(f"format ascii cr\nimage 7\nwidth 40 # pixels\nheight 30\nsegments 2\ndata\n{runs}")


def test_several_references_are_averaged_whether_files_or_pages(run):
    tifffile.imwrite("found.tif", HALVES)
    iio.imwrite("a.png", HALVES)
    iio.imwrite("b.png", WHOLE)
    tifffile.imwrite("pages.tif", np.stack([HALVES, WHOLE]))

    table = run("found.tif", "a.png", "b.png")

    assert table["name"] == ["PRI", "VI", "GCE", "BDE", "covering", "references"]
    assert table["found"] == ["0.750", "0.500", "0.000", "0.000", "0.750", "2"]
    assert run("found.tif", "pages.tif") == table


def test_bsds500_as_distributed(run, tmp_path):
    for part, name in (("train", "7"), ("test", "8")):
        iio.imwrite(made(tmp_path / f"data/images/{part}/{name}.jpg"), PICTURE, quality=100, subsampling=0)
        write_mat(tmp_path / f"data/groundTruth/{part}/{name}.mat", HALVES, HALVES, HALVES)
    (tmp_path / "data/images/test/Thumbs.db").write_bytes(b"x")
    savemat(made(tmp_path / "data/ucm2/test/8.mat"), {"ucm2": WHOLE})

    table = run("data", "--preset", "photo", "--n-classes", "2")

    assert table["7"] == table["8"] == ["1.000", "0.000", "0.000", "0.000", "1.000", "3"]
    assert table["mean"][0] == "1.000"
    assert "add --preset" in run("data")


def test_bsds300_scores_saved_labels_against_the_colour_segmentations(run, tmp_path):
    for folder in ("color/1102", "color/1105", "gray/1107"):
        write_seg(tmp_path / f"BSDS300/human/{folder}/7.seg")
    tifffile.imwrite(made(tmp_path / "out/7.labels.tif"), HALVES)
    iio.imwrite("out/7.overlay.png", PICTURE)

    assert run("out", "BSDS300")["7"] == ["1.000", "0.000", "0.000", "0.000", "1.000", "2"]


def test_what_mmseg_segment_writes_is_paired_with_its_reference(run, tmp_path):
    iio.imwrite(made(tmp_path / "set/a.image.png"), PICTURE)
    tifffile.imwrite("set/a.truth.tif", HALVES)
    main(["segment", "set/a.image.png", "-o", "out", "--preset", "photo", "--n-classes", "2"])

    assert run("out", "set")["a"][0] == "1.000"


def test_zero_is_background_in_a_mask_and_unlabelled_otherwise(run):
    tifffile.imwrite("found.tif", WHOLE)
    iio.imwrite("mask.png", (HALVES - 1) * 255)
    partly = HALVES.copy()
    partly[15:] = 0
    iio.imwrite("partly.png", partly)

    assert run("found.tif", "mask.png")["found"][1] == "1.000"
    assert run("found.tif", "partly.png")["found"][1] == "1.000"
    assert "Pixels" in run("found.tif", "partly.png")
    assert run("found.tif", "partly.png", "--zero-is-label")["found"][1] == "1.500"


def test_the_table_is_saved_but_never_over_a_file_unasked(run, tmp_path):
    tifffile.imwrite("=found.tif", HALVES)
    run("=found.tif", "=found.tif", "-o", "scores.csv")

    (row,) = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert (row["name"], float(row["PRI"])) == ("'=found", 1)
    assert "--overwrite" in run("=found.tif", "=found.tif", "-o", "scores.csv")


def test_problems_are_named(run, tmp_path):
    tifffile.imwrite(made(tmp_path / "out/a.labels.tif"), HALVES)
    tifffile.imwrite(made(tmp_path / "truth/b.tif"), HALVES.T)
    tifffile.imwrite("soft.tif", HALVES / 3)
    write_seg(tmp_path / "short.seg", rows=10)
    (tmp_path / "bad.mat").write_bytes(b"nothing")

    assert "no reference named a" in run("out", "truth")
    assert "shape (40, 30)" in run("out/a.labels.tif", "truth/b.tif")
    assert "not a label image" in run("out/a.labels.tif", "soft.tif")
    assert "does not cover" in run("out/a.labels.tif", "short.seg")
    assert "not a BSDS500 file" in run("out/a.labels.tif", "bad.mat")
    assert "no file or folder" in run("out", "missing")
    assert "Add --preset" in run("out", "truth", "--seed", "1")


@pytest.mark.parametrize("shape", [(12, 12), (12, 12, 12), (5, 12, 18)])
def test_one_result_scores_1_against_itself_in_any_two_formats(run, shape):
    labels = np.broadcast_to(1 + np.arange(shape[-1], dtype=np.uint8) // 6, shape)
    for name in ("a.tif", "a.nii.gz", "a.zarr"):
        write_labels(name, labels, Calibration("ZYX"[-len(shape) :]))
    for pair in (
        ("a.tif", "a.nii.gz"),
        ("a.nii.gz", "a.zarr"),
        ("a.nii.gz", "a.tif", "--preset", "default", "--n-classes", str(labels.max())),
    ):
        assert run(*pair)["a"][0] == "1.000"


@pytest.mark.parametrize("output", ["truth.tif", "labels.tif", "link.csv"])
def test_the_table_never_replaces_an_input(tmp_path, output):
    for name in ("truth.tif", "labels.tif"):
        tifffile.imwrite(tmp_path / name, np.eye(8, dtype=np.uint8) + 1)
    link = Path.hardlink_to if sys.platform == "win32" else Path.symlink_to  # There a symbolic link needs a privilege.
    link(tmp_path / "link.csv", tmp_path / "truth.tif")
    before = (tmp_path / output).read_bytes()
    paths = [str(tmp_path / name) for name in ("labels.tif", "truth.tif", output)]
    assert main(["evaluate", *paths[:2], "-o", paths[2], "--overwrite"]) == 1
    assert (tmp_path / output).read_bytes() == before
