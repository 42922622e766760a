import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy
from studies import rows_of, save_channels

from napari_mmseg import Settings
from napari_mmseg.batch import Job, Objects, Recipe, load_recipe, save_recipe, segment_files
from napari_mmseg.batch.condition_plots import condition_plots
from napari_mmseg.cli import main

COUNTS = {"A01_s1": 2, "A01_s2": 4, "A02_s1": 5, "B01_s1": 9, "C05_s1": 1}
NUCLEI = Recipe(Settings(n_classes=2), channels=("dapi",), objects=Objects("bright"), plate_map="layout.csv")


@pytest.fixture(autouse=True)
def in_a_folder_with_a_plate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, count) in enumerate(COUNTS.items()):
        save_channels(Path("plate"), name + "_{}", count, seed)
    Path("plate/layout.csv").write_text("well;=drug;pixels\nA1;=1+1;1\nA2;=1+1;1\nB1;<b>x;2\n")


def run(path="plate", **options):
    return list(segment_files([path], "out", Job.of(NUCLEI, **options)))


def test_every_table_and_the_report_have_the_conditions_as_text():
    Path("plate/B02_s1_dapi.tif").write_bytes(b"")
    assert "no row for it" in run()[-1].message
    images = rows_of(Path("out/images.csv"))
    assert [(row["result"], row["well"], row["'=drug"], row["objects"]) for row in images] == [
        ("A01_s1", "A01", "'=1+1", "2"),
        ("A01_s2", "A01", "'=1+1", "4"),
        ("A02_s1", "A02", "'=1+1", "5"),
        ("B01_s1", "B01", "<b>x", "9"),
        ("C05_s1", "C05", "", "1"),
        ("B02_s1", "B02", "", ""),
    ]
    assert [float(row["average mean signal"]) for row in images[:2]] == [160, 260]
    assert images[0]["share of Class 2"] == rows_of(Path("out/A01_s1.classes.csv"))[1]["share"]
    assert "no file for the channel signal" in images[-1]["error"]
    for table in ("objects", "summary"):
        row = rows_of(Path(f"out/{table}.csv"))[0]
        assert (list(row)[-3:], row["'=drug"], row["pixels of image"]) == (
            ["well", "'=drug", "pixels of image"],
            "'=1+1",
            "1",
        )
    report = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x, 2" in report
    assert "<b>x" not in report


def test_a_changed_map_segments_nothing_again_and_leaves_another_plate_alone():
    run()
    save_channels(Path("next"), "P2_A01_{}", 3)
    save_recipe(Job.of(NUCLEI, plate_map=Path("plate/layout.csv").absolute()), "recipe.json")
    with pytest.raises(ValueError, match="no plate map"):
        list(segment_files(["next"], "out", Job.of(load_recipe("recipe.json"))))
    Path("next/layout.csv").write_text("well,=drug\nA1,other")
    assert main(["segment", "next", "-o", "out", "--recipe", "recipe.json"]) == 0
    Path("new.csv").write_text("file,=drug\nA01_s1_signal.tif,new")
    assert {each.status for each in run(plate_map="new.csv")} == {"skipped"}
    assert [row["'=drug"] for row in rows_of(Path("out/images.csv"))] == ["new", "", "", "", "", "other"]


def test_a_map_of_another_plate_is_refused_and_none_is_overwritten():
    Path("wrong.csv").write_text("well,drug\nH12,a")
    with pytest.raises(ValueError, match="none of the images"):
        run(plate_map="wrong.csv")
    Path("out").mkdir()
    shutil.copy("plate/layout.csv", "out/images.csv")
    with pytest.raises(ValueError, match="would change an input"):
        run(plate_map="out/images.csv", overwrite=True)


def test_the_interval_is_over_wells_and_doses_are_in_order():
    values = {"a1": 1, "a2": 3, "a3": 5, "b": 7, "c": 8, "d": 2}
    columns = {name: {"well": name[0], "dose": "0.25" if name == "d" else "0.5", "replicate": name} for name in values}
    (plot,) = condition_plots({name: {"n": value} for name, value in values.items()}, columns)["plots"]
    low, high = scipy.stats.ttest_1samp([3, 7, 8], 0).confidence_interval()
    assert [(row["title"], row["n"], row["mean"]) for row in plot["rows"]] == [("0.25", 1, 2), ("0.5", 3, 6)]
    assert plot["rows"][0]["half"] is None
    np.testing.assert_allclose(plot["rows"][1]["half"], (high - low) / 2)
