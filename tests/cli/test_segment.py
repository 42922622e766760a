import io
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from file_samples import save_stripes

from napari_mmseg import Settings, cli
from napari_mmseg.cli import main


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MMSEG_MEMORY", "")  # so that what --memory sets is undone
    return save_stripes(Path("a.tif"))


def test_every_setting_is_an_option(capsys):
    assert main(["segment", "--help"]) == 0
    shown = capsys.readouterr().out
    assert [name for name in Settings.model_fields if f"--{name.replace('_', '-')}" not in shown] == []


def test_options_reach_the_fit(truth):
    assert main(["segment", "a.tif", "-o", "out", "--n-classes", "2", "--no-use-local-weights"]) == 0
    assert tifffile.imread("out/a.labels.tif").max() == 2
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["a.classes.csv", "a.labels.tif"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.tif", "no such file"),
        ("text.tif", "cannot be read"),
        ("nan.tif", "no usable pixel"),
        ("complex.tif", "complex"),
        ("empty", "no image directly in"),
        ("a.tif --mask nan.tif", "mask has shape"),
        ("a.tif --n-classes 0", "n_classes"),
        ("a.tif --n-classes many", "--n-classes"),
        ("a.tif --preset best", "--preset"),
        ("a.tif --preset photo --smoothness 2", "no effect"),
        ("a.tif --preset photo --tiled", "cannot work in tiles"),
        ("a.tif --preset photo --shared", "one picture"),
        ("a.tif --spacing 0,5", "decimal point"),
        ("a.tif --unit um", "--spacing"),
        ("a.tif --memory lots", "8GiB"),
        ("a.tif --features filters", "for strokes"),
        ("a.tif --model text.tif", "model"),
        ("a.tif --model text.tif --seed 3", "own preset and settings"),
        ("a.tif --no-such-option", "--no-such-option"),
    ],
)
def test_bad_input_is_one_line_and_a_failure(capsys, arguments, cause):
    Path("text.tif").write_text("not an image")
    Path("empty").mkdir()
    tifffile.imwrite("nan.tif", np.full((8, 8), np.nan))
    tifffile.imwrite("complex.tif", np.ones((8, 8), complex))
    assert main(["segment", "-o", "out", *arguments.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(Path("out").glob("*.tif"))


def test_it_needs_no_qt_and_starts_without_the_heavy_libraries(truth):
    absent = [
        "PyQt5",
        "PyQt6",
        "qtpy",
        "napari",
        "dask",
        "zarr",
        "nibabel",
        "skimage.color",
        "skimage.segmentation",
        "scipy.optimize",
        "pandas",
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); import napari_mmseg.__main__"
    subprocess.run([sys.executable, "-c", script, "segment", "a.tif", "-o", "out", "--n-classes", "3"], check=True)
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), truth)


def test_a_batch_that_is_killed_is_finished_by_a_rerun(truth):
    for index in range(30):
        save_stripes(Path(f"in/{index}.tif"), seed=index)
    arguments = ["segment", "in", "-o", "out", "--n-classes", "3"]
    with subprocess.Popen([sys.executable, "-m", "napari_mmseg", *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("out/2.labels.tif").exists():
            time.sleep(0.001)
        process.kill()
    assert not Path("out/summary.csv").exists()
    assert all(np.array_equal(tifffile.imread(path), truth) for path in Path("out").glob("*.tif"))
    assert main(arguments) == 0
    assert len(list(Path("out").glob("*.labels.tif"))) == 30
    assert not list(Path("out").rglob("*.partial-*"))


@pytest.mark.parametrize("command", [[], ["segment"], ["evaluate"], ["view"]])
def test_help_goes_into_a_pipe_with_a_code_page(monkeypatch, command):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", pipe)
    assert main([*command, "--help"]) == 0
    pipe.flush()
    assert b"--help" in pipe.buffer.getvalue()


def test_on_windows_wildcards_stand_for_files_but_not_in_a_pattern(monkeypatch):
    for name in ("plate [1]/b.tif", "plate [1]/c.tif", "plate 1/d.tif"):
        save_stripes(Path(name))
    arguments = ["mmseg", "segment", "plate [1]/*.tif", "-o", "out", "--n-classes", "3", "--pattern", "*"]
    monkeypatch.setattr(sys, "argv", arguments)
    monkeypatch.setattr(cli, "sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
    assert main() == 0
    assert sorted(path.name for path in Path("out").glob("*.tif")) == ["b.labels.tif", "c.labels.tif"]
