"""Files whose NaN, axis order or unit must not change what is measured, in a batch or in the window's document."""

import json
from dataclasses import replace
from pathlib import Path

import documents
import nibabel
import numpy as np
import pytest
import tifffile
from analysis.made_up import balls
from studies import rows_of

from napari_mmseg import Settings, class_table, segment
from napari_mmseg.batch import Job, MaskStep, Objects, Range, Recipe, load_recipe, save_recipe, segment_files
from napari_mmseg.cli import main
from napari_mmseg.document.commands import objects as commands
from napari_mmseg.document.commands import recipes
from napari_mmseg.document.recipes import recipe_of
from napari_mmseg.document.scripts import script_of

TWO = Settings(n_classes=2)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def picture(labels):
    return np.random.default_rng(0).normal(100.0 * labels, 3).astype(np.float32)


def two_sizes(ndim=2):
    """A ball with a radius of 4 pixels, and one of 8."""
    shape, middle = (24, 40, 64)[-ndim:], (12, 20)[1 - ndim :]
    return np.maximum(balls(shape, [(*middle, 14)], 4), balls(shape, [(*middle, 44)], 8))


def save(name, image, step=None, unit=None, **metadata):
    metadata.setdefault("axes", "ZYX"[-image.ndim :])
    for axis in metadata["axes"] if step else ():
        metadata |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": unit}
    tifffile.imwrite(path := Path(f"in/{name}.ome.tif"), image, photometric="minisblack", metadata=metadata)
    return path


def in_window(path, recipe):
    document = documents.with_file(path)
    recipes.set_up(document, recipe)
    recipes.run_recipe(document.work, recipe, None).run(document)
    return document


def with_nan(ndim):
    """The second channel is 5, except in the whole of the small ball and in part of the large one."""
    labels = two_sizes(ndim)
    ratio = np.where(np.arange(64) < 42, np.nan, 5.0) * np.ones(labels.shape)
    image = np.stack([picture(labels), ratio]).astype(np.float32)
    return labels, save("a", image, axes="C" + "ZYX"[-ndim:], Channel={"Name": ["DAPI", "ratio"]})


@pytest.mark.parametrize("ndim", [2, 3])
def test_nan_in_a_measured_channel_removes_nothing(ndim):
    labels, path = with_nan(ndim)
    recipe = Recipe(TWO, channels=("DAPI",), objects=Objects(2, drop_border=True, exact=True))
    measured, document = recipe.apply(path), in_window(path, recipe)
    result = document.work.result
    state, names = result.source.measured(result.state)
    for classes in (measured.tables["classes"], class_table(state, None, names)):
        assert classes["pixels"] == np.bincount(labels.ravel())[1:].tolist()
        assert (classes["mean ratio"], classes["sd ratio"]) == ([5, 5], [0, 0])
    for table in (measured.tables["objects"], documents.measured(document).table):
        np.testing.assert_array_equal(np.sort(table["median ratio"]), [5, np.nan])
    masking = Recipe(within=(MaskStep(measured.result.model, Objects(2), channels=("DAPI",)),))
    np.testing.assert_array_equal(document.work.inputs.whole().mask_by(masking), labels == 2)


def test_nan_in_a_measured_channel_removes_nothing_from_tiles():
    labels, path = with_nan(2)
    (outcome,) = segment_files([path], "out", Job(TWO, channels=("DAPI",), tiled=True))
    rows = rows_of(Path(f"out/{outcome.name}.classes.csv"))
    assert [int(row["pixels"]) for row in rows] == np.bincount(labels.ravel())[1:].tolist()
    assert [float(row["mean ratio"]) for row in rows] == [5, 5]


@pytest.mark.parametrize(
    ("shape", "centre"), [((40, 30, 20), (25, 12, 8)), ((40, 30, 1), (25, 12, 0)), ((40, 1, 20), (25, 0, 8))]
)
def test_the_centroid_is_along_the_files_own_axes(shape, centre):
    volume = nibabel.Nifti1Image(picture(balls(shape, [centre], 5)), np.diag([1, 2, 3, 1]))
    volume.header.set_xyzt_units("mm")
    nibabel.save(volume, "a.nii")
    recipe = Recipe(TWO, objects=Objects(2, split_touching=False, exact=True))
    document, copied = in_window("a.nii", recipe), {}
    exec(script_of(document.work.own).text(), copied)
    places = zip("xyz", centre, (1, 2, 3), shape, strict=True)
    expected = {f"{axis} (mm)": [at * step] for axis, at, step, size in places if size > 1}
    for table in (recipe.apply("a.nii").tables["objects"], documents.measured(document).table, copied["table"]):
        assert {name: table[name] for name in table if name[0] in "xyz"} == expected


def test_dropping_at_the_sides_keeps_what_spans_a_thin_stack():
    save("a", picture(np.stack([balls((40, 64), [(20, 20), (2, 50)], 7)] * 5)))
    for option, count in (("--drop-border", 0), ("--drop-sides", 1)):
        assert main(f"segment in -o out --n-classes 2 --objects 2 --splitting 0 --overwrite {option}".split()) == 0
        assert len(rows_of(Path("out/objects.csv"))) == count
    save_recipe(Recipe(objects=Objects(2, drop_border="sides")), "recipe.json")
    assert load_recipe("recipe.json").objects.drop_border == "sides"


def save_in_both_units(ndim=2):
    image = picture(two_sizes(ndim))
    return save("a", image, 500, "nm"), save("b", image, 0.5, "µm")


@pytest.mark.parametrize(("ndim", "heading"), [(2, "area (µm²)"), (3, "volume (µm³)")])
@pytest.mark.parametrize(("limit", "diameter"), [("--min-size 45", 8), ("--max-size 45", 4)])
def test_a_size_is_one_size_in_a_folder_of_two_units(ndim, heading, limit, diameter):
    save_in_both_units(ndim)
    assert main(f"segment in -o out --n-classes 2 --objects 2 --thickness {limit}".split()) == 0
    objects = rows_of(Path("out/objects.csv"))
    assert [float(row["diameter (µm)"]) for row in objects] == pytest.approx([diameter] * 2, abs=0.3)
    for name, column in (("objects", heading), ("summary", heading), ("thickness", "mean thickness (µm)")):
        rows = rows_of(Path(f"out/{name}.csv"))
        first, second = ([float(row[column]) for row in rows if row["result"] == result] for result in "ab")
        assert first == pytest.approx(second)
        assert not any("nm" in each for each in rows[0])


def test_results_stay_valid_when_an_image_in_another_unit_joins_them():
    job, image = Job(TWO, objects=Objects(2, keep=(Range("diameter", low=6),))), picture(two_sizes())
    save("b", image, 0.5, "µm")
    assert [outcome.status for outcome in segment_files(["in"], "out", job)] == ["done"]
    save("a", image, 500, "nm")
    save("c", image)
    outcomes = list(segment_files(["in"], "out", job))
    assert [outcome.status for outcome in outcomes] == ["done", "skipped", "failed"]
    assert "--spacing" in outcomes[2].message
    assert [row["result"] for row in rows_of(Path("out/objects.csv"))] == ["a", "b"]


def test_a_range_that_names_its_unit_and_a_mask_step_are_converted():
    model, large = segment(picture(two_sizes()), n_classes=2).model, Objects(2, keep=(Range("area (µm²)", low=45),))
    steps = MaskStep(model, large, "objects"), MaskStep(model, Objects(2, min_size=45), "objects")
    for path in save_in_both_units():
        assert len(Recipe(TWO, objects=large).apply(path).tables["objects"]["object"]) == 1
        for step in steps:
            masked = Recipe(Settings(n_classes=1), within=(step,), size_unit="um").apply(path)
            assert sum(masked.tables["classes"]["pixels"]) == pytest.approx(197, rel=0.05)


def test_the_windows_recipe_keeps_the_unit_of_its_sizes():
    in_nm, in_um = save_in_both_units()
    document = in_window(in_nm, Recipe(TWO, objects=Objects(2)))
    commands.set_object_options(document, min_size=45e6)
    save_recipe(recipe_of(document.work), "recipe.json")
    recipe = load_recipe("recipe.json")
    assert len(recipe.apply(in_um).tables["objects"]["object"]) == 1
    assert in_window(in_um, replace(recipe, model=None)).work.own.objects.options.min_size == 45

    stored = json.loads(Path("recipe.json").read_text())
    del stored["size_unit"]
    Path("recipe.json").write_text(json.dumps(stored))
    assert len(load_recipe("recipe.json").apply(in_nm).tables["objects"]["object"]) == 1
