import json
import re
import shutil
import zipfile
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import tifffile
from analysis.made_up import balls, state_with
from studies import core, rows_of, save_stained, stained

from napari_mmseg import Settings, segment, steering
from napari_mmseg.analysis.shapes import local_thickness
from napari_mmseg.batch import Job, MaskStep, Objects, Range, Recipe, load_recipe, save_recipe, segment_files
from napari_mmseg.batch.corrections import Correction, pixel_digest
from napari_mmseg.batch.review import ranked
from napari_mmseg.batch.summary import comparable
from napari_mmseg.cli import main
from napari_mmseg.files.read import read_image, read_labels

COUNTS = {"a": 3, "b": 7, "c": 12}


@pytest.fixture(autouse=True)
def stained_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, count) in enumerate(COUNTS.items()):
        save_stained(Path(f"in/{name}.ome.tif"), count, seed, ("GFP", "DAPI") if name == "b" else ("DAPI", "GFP"))


@pytest.fixture
def nuclei():
    return steering.rename(segment(stained(7)[0], n_classes=2), 2, "nuclei").model


def statuses(job, folder="in", to="out"):
    return [outcome.status for outcome in segment_files([folder], to, job)]


@pytest.mark.parametrize("options", ["--objects 2", "--objects bright", "--objects bright --shared"])
def test_one_channel_is_segmented_and_the_other_measured(options):
    assert main(f"segment in -o out --channels DAPI --spacing 0.5 --unit um {options}".split()) == 0
    every = rows_of(Path("out/objects.csv"))
    for name, count in COUNTS.items():
        own = rows_of(Path(f"out/{name}.objects.csv"))
        assert [{key: row[key] for key in own[0]} for row in every if row["file"] == f"{name}.ome.tif"] == own
        assert sorted(float(row["mean GFP"]) for row in own) == [10 + 100 * n for n in range(1, count + 1)]
        assert [float(row["area (µm²)"]) for row in own] == pytest.approx([np.pi * 5.5**2] * count, rel=0.07)
        assert read_labels(f"out/{name}.objects.tif").max() == count
    assert read_image("out/a.objects.tif").spacing == (0.5, 0.5)
    assert [row["objects"] for row in rows_of(Path("out/summary.csv")) if row["objects"]] == ["3", "7", "12"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--objects nuclei", "no one class nuclei"),
        ("--channels RFP", "no channel RFP"),
        ("--channels 3", "no channel 3"),
        ("--splitting 0.3", "Add --objects"),
        ("--objects 2 --splitting 2", "from 0 to 1"),
        ("--recipe in/a.ome.tif", "not a recipe"),
    ],
)
def test_a_bad_option_is_one_line_and_writes_no_result(options, cause, capsys):
    assert main(f"segment in/a.ome.tif -o out {options}".split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(Path().glob("out/[!.]*"))


def test_a_saved_recipe_runs_alike_in_python_and_on_the_command_line(nuclei):
    objects = Objects("nuclei", keep=(Range("mean GFP", 150, 650),))
    recipe = Recipe(spacing=(2,), unit="µm", channels=("DAPI",), model=nuclei, objects=objects, thickness=True)
    save_recipe(recipe, "recipe.json")
    assert main(["segment", "in", "-o", "out", "--recipe", "recipe.json"]) == 0
    assert statuses(Job.of(recipe)) == ["skipped"] * 3
    measured = load_recipe("recipe.json").apply("in/c.ome.tif")
    assert sorted(measured.tables["objects"]["mean GFP"]) == [210, 310, 410, 510, 610]
    assert np.array_equal(measured.objects, read_labels("out/c.objects.tif"))
    assert [float(row["diameter (µm)"]) for row in rows_of(Path("out/c.objects.csv"))] == measured.tables["objects"][
        "diameter (µm)"
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "newer"),
        ({"objects": {"label": 2, "splitting": "much"}}, "damaged"),
        ({"drawn": {"shape": [10**9, 10**9], "bytes": 1, "values": ""}}, "does not fit in memory"),
        ({"drawn": {"shape": [4, 4], "bytes": 1, "values": "AAAA"}}, "damaged"),
        ({"within": [{}]}, "lacks"),
    ],
)
def test_a_damaged_recipe_is_refused(change, cause):
    save_recipe(Recipe(), "recipe.json")
    Path("recipe.json").write_text(json.dumps(json.loads(Path("recipe.json").read_text()) | change))
    with pytest.raises(ValueError, match=cause):
        load_recipe("recipe.json")


def test_a_mask_step_follows_each_slices_own_core():
    Path("rock").mkdir()
    slices = [core(seed, radius) for seed, radius in enumerate((70, 58, 64))]
    for number, (image, _) in enumerate(slices):
        tifffile.imwrite(f"rock/{number}.tif", image)
    step = MaskStep(segment(slices[0][0], n_classes=2).model, Objects(2), "hull")
    save_recipe(Recipe(Settings(n_classes=2), within=(step,), thickness=True), "rock.json")
    assert statuses(Job.of(load_recipe("rock.json")), "rock") == ["done"] * 3
    pores = [row for row in rows_of(Path("out/summary.csv")) if row["label"] == "1"]
    for row, (_, phases) in zip(pores, slices, strict=True):
        assert float(row["share"]) == pytest.approx(np.mean(phases[phases > 0] == 1), abs=0.01)
        sizes = local_thickness(phases == 1, (1, 1))[phases == 1]
        assert float(row["mean thickness"]) == pytest.approx(sizes.mean(), rel=0.05)
    assert {row["result"] for row in rows_of(Path("out/thickness.csv"))} == {"0", "1", "2"}


def test_the_shapes_of_a_mask():
    labels = np.ones((30, 40), int)
    labels[5:25, 5:25], labels[10:13, 10:13], labels[5:8, 15:17], labels[28, 38] = 2, 1, 1, 2  # hole, bay, crumb
    state = state_with(labels)
    shapes = "class", "filled", "hull", "objects"
    assert [MaskStep(state.model, Objects(2), shape).mask(state).sum() for shape in shapes] == [386, 395, 400, 385]


def test_bright_is_every_class_above_the_background_and_never_what_was_set_aside():
    labels = balls((40, 130), [(20, 20)], 9) + 2 * (balls((40, 130), [(20, 60)], 9) - 1)
    labels[10:30, 95:115], labels[20, 20] = 4, 4
    state = steering.rename(state_with(labels), 4, "Set aside")
    assert Objects("bright").measure(state)[1]["pixels"] == [253, 253]
    assert Objects("bright").measure(state_with(np.ones((9, 9))))[1]["pixels"] == []
    assert Objects("dark").measure(state_with(3 - balls((40, 40), [(20, 20)], 9)))[1]["pixels"] == [253]


def test_a_correction_follows_its_image_and_no_other(nuclei):
    recipe = Recipe(channels=("DAPI",), model=nuclei, objects=Objects(2))
    first, second = recipe.apply("in/a.ome.tif"), recipe.apply("in/b.ome.tif")
    corrections = (
        Correction(pixel_digest(first.result.image), labels=(first.objects == 1).astype(np.uint8)),
        Correction(pixel_digest(second.result.image), objects=second.objects * (second.objects > 2)),
    )
    save_recipe(replace(recipe, corrections=corrections), "recipe.json")
    shutil.move("in/b.ome.tif", "in/b2.ome.tif")
    assert statuses(Job.of(load_recipe("recipe.json"), posterior=True)) == ["done"] * 3
    assert [row["objects"] for row in rows_of(Path("out/summary.csv")) if row["objects"]] == ["2", "5", "12"]
    assert (read_labels("out/a.labels.tif")[first.objects == 1] == 1).all()


def test_an_update_replaces_results_of_other_settings_but_no_edited_file(nuclei):
    job = Job(channels=("DAPI",), model=nuclei, objects=Objects(2))
    statuses(job)
    Path("out/b.objects.csv").write_text("my notes")
    assert statuses(replace(job, objects=Objects(2, min_size=5), update=True)) == ["done", "failed", "done"]
    assert Path("out/b.objects.csv").read_text() == "my notes"
    assert {row["result"] for row in rows_of(Path("out/objects.csv"))} == {"a", "c"}


def test_the_image_that_the_model_suits_least_comes_first(nuclei):
    Path("grey").mkdir()
    for seed in range(5):
        image = stained(7, seed)[0]
        image[:, 100:] += np.uint16(200 * (seed == 3))  # a haze, halfway between the classes
        tifffile.imwrite(f"grey/{seed}.tif", image)
    statuses(Job(model=nuclei), "grey")
    first, *others = ranked(comparable(Path("out"), None)[0])
    assert (first.name, bool(first.reasons)) == ("3", True)
    assert not any(verdict.reasons for verdict in others)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_whole_in_itself_and_names_stay_text():
    name = '=<script>alert("x")</script>{{ 7 * 7 }}'
    shutil.move("in/a.ome.tif", "in/=a&amp;b.ome.tif")
    Path("in/bad.tif").touch()
    model = steering.rename(segment(stained(7)[0], n_classes=2), 2, name).model
    statuses(Job(channels=("DAPI",), model=model, objects=Objects(2), thickness=True))
    page = Page("out/report.html")
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe"}
    targets = [value for _, own in page.tags for key, value in own.items() if key in ("src", "href")]
    assert all(re.match("data:image/jpeg|#", target) for target in targets)
    assert sum(tag == "img" for tag, _ in page.tags) == 3
    for words in (name, "=a&amp;b.ome.tif", "bad.tif", "Objects: 22", "on the channel DAPI", "Sfikas", "numpy version"):
        assert words in page.text
    assert rows_of(Path("out/objects.csv"))[0]["file"] == "'=a&amp;b.ome.tif"
    assert f"'{name}" in {row["name"] for row in rows_of(Path("out/thickness.csv"))}


def test_a_folder_of_the_first_release_is_taken_up_except_for_a_file_that_it_misread():
    """It took the 1200 dpi of printed.tif for a pixel size."""
    with zipfile.ZipFile(Path(__file__).with_name("release-0.1.zip")) as archive:
        archive.extractall("old")
    before, job = rows_of(Path("old/out/summary.csv")), Job(Settings(n_classes=3))
    plain, printed, sized = segment_files(["old/in"], "old/out", job)
    assert (plain.status, printed.status, sized.status) == ("skipped", "failed", "skipped")
    assert "read the file differently" in printed.message
    assert statuses(replace(job, overwrite=True), "old/in", "old/out") == ["skipped", "done", "skipped"]
    after = rows_of(Path("old/out/summary.csv"))
    assert (after[:3], after[6:]) == (before[:3], before[6:])
    assert (after[3]["area"], after[3]["area (µm²)"]) == ("128.0", "")


def test_an_image_has_figures_as_a_whole():
    figures = Recipe(channels=("DAPI",), objects=Objects("bright")).apply("in/a.ome.tif").figures
    assert (figures["objects"], figures["average mean GFP"]) == (3, 210)
