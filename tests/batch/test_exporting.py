import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import roifile
import tifffile
from instrument_samples import save_mrc
from skimage.measure import points_in_poly
from studies import rows_of, save_channels, save_film, stained

from napari_mmseg import Assay, Display, Positive, Ring, Settings, read_image, track_objects, write_rois
from napari_mmseg.batch import Job, Objects, Recipe, load_recipe, save_recipe, segment_files
from napari_mmseg.cli import main

TWO = Settings(n_classes=2)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def features(path):
    return json.loads(Path(path).read_text())["features"]


@pytest.mark.parametrize("more", [[], ["--tiled"]])
def test_a_film_is_tracked_and_exported_from_the_command_line(more, capsys):
    save_film(Path("in/a.tif"))
    options = ["--n-classes", "2", "--objects", "bright", "--track", "--figure", "--geojson", "--rois"]
    assert main(["segment", "in", "-o", "out", *options, *more]) == 0
    assert "4 tracks, 1 division" in capsys.readouterr().out
    objects, tracks = (tifffile.imread(f"out/a.{kind}.tif") for kind in ("objects", "tracks"))
    assert [frame[at] for frame, at in zip(tracks, [(60, 40), (50, 52), (40, 64), (30, 76)], strict=True)] == [2] * 4
    table, rows = track_objects(objects), rows_of(Path("out/a.objects.csv"))
    for heading in ("object", "frame", "track", "parent track"):
        assert [int(row[heading]) for row in rows] == table[heading]
    assert [(row["tracks"], row["divisions"]) for row in rows_of(Path("out/images.csv"))] == [("4", "1")]
    assert [roi.t_position - 1 for roi in roifile.roiread("out/a.rois.zip")] == table["frame"]
    assert [each["properties"]["measurements"]["track"] for each in features("out/a.objects.geojson")] == table["track"]


def test_what_cannot_be_tracked_or_exported_says_why(capsys):
    save_film(Path("in/a.tif"), "ZYX")
    for options, words in (
        (["--objects", "2", "--track"], "Only a time-lapse"),
        (["--track"], "Add --objects"),
        (["--rois"], "Add --objects"),
        (["--objects", "2", "--max-step", "3"], "Add --track"),
    ):
        assert main(["segment", "in/a.tif", "-o", "out", *options]) == 1
        assert words in capsys.readouterr().err


def test_objects_that_were_found_slice_by_slice_are_exported_in_their_slices():
    save_film(Path("in/a.tif"), "ZYX")
    list(segment_files(["in"], "out", Job(TWO, slices=0, objects=Objects(2), exports=("geojson",))))
    found = features("out/a.objects.geojson")
    assert [each["geometry"].get("plane", {"z": 0})["z"] for each in found] == [0, 0, 1, 1, 2, 2, 2, 3, 3, 3]


def test_an_assay_is_exported_by_class_and_a_new_display_only_redraws_the_figure():
    save_channels(Path("in"), "A01_{}", 4)
    assay = Assay([Ring(width=3, name="=rim"), Positive("mean signal", 300, name="<on>")])
    display = (Display("dapi", ("#000000", "#0000ff"), 0, 500),)
    recipe = Recipe(TWO, channels=(1,), objects=Objects(2, assay=assay), exports=("figure", "geojson"), display=display)
    save_recipe(recipe, "recipe.json")
    assert (load_recipe("recipe.json").exports, load_recipe("recipe.json").display) == (recipe.exports, display)

    def run(recipe):
        (outcome,) = segment_files(["in"], "out", Job.of(recipe))
        return outcome.status, Path("out/A01.figure.png").read_bytes()

    _, first = run(recipe)
    classes = [each["properties"]["classification"]["name"] for each in features("out/A01.objects.geojson")]
    assert classes == ["Class 2, <on>"] * 2 + ["Class 2"] * 2 + ["=rim"] * 4
    assert float(rows_of(Path("out/images.csv"))[0]["% <on>"]) == 50
    assert "<h3>% &lt;on&gt;</h3>" in Path("out/report.html").read_text(encoding="utf-8")
    assert run(recipe) == ("skipped", first)
    status, second = run(replace(recipe, display=()))
    assert (status, second != first) == ("done", True)


def test_the_outlines_of_an_mrc_lie_on_its_rows_as_fiji_and_qupath_show_them():
    """Both read an MRC through Bio-Formats, which reverses its rows."""
    save_mrc(Path("a.mrc"), stained(3)[0])
    list(segment_files(["a.mrc"], "out", Job(TWO, objects=Objects(2), exports=("geojson", "rois"))))
    file = read_image("a.mrc")
    objects = read_image("out/a.objects.tif").data
    write_rois("again.zip", objects, file.calibration, "Class 2")
    assert Path("again.zip").read_bytes() == Path("out/a.rois.zip").read_bytes()
    centres = np.indices(objects.shape).reshape(2, -1).T[:, ::-1] + 0.5
    rois = [roi.coordinates() for roi in roifile.roiread("out/a.rois.zip")]
    polygons = [each["geometry"]["coordinates"][0] for each in features("out/a.objects.geojson")]
    for rings in (rois, polygons):
        shown = sum(number * points_in_poly(centres, ring) for number, ring in enumerate(rings, 1))
        np.testing.assert_array_equal(shown.reshape(objects.shape), objects[::-1])
        assert file.data[::-1].ravel()[shown > 0].mean() > 5 * file.data.mean() / 2
