"""An assay gives the same figures in a document, a project, a script, a recipe and a batch."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from documents import measured, run, with_image
from drawn import noise
from drawn_cells import CENTRES, discs, dna, foci, save_channels, translocated
from studies import rows_of

from napari_mmseg import Assay, Cells, Positive, Ratio, Ring, Spots, load_project, segment, steering
from napari_mmseg.analysis.clumps import deleted
from napari_mmseg.batch import Job, Objects, Recipe, load_recipe, save_recipe, segment_files
from napari_mmseg.cli import main
from napari_mmseg.document.commands import assay, fits, layers, objects
from napari_mmseg.document.commands.inputs import set_channels
from napari_mmseg.document.document import Document
from napari_mmseg.document.jobs import with_result
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.opening import open_layers
from napari_mmseg.document.project.file import write_project
from napari_mmseg.document.recipes import corrected_recipe, recipe_to_fit
from napari_mmseg.document.scripts import script_of

NAME = "=1+1 <b>/..\\x"


@pytest.fixture
def document(tmp_path):
    document = Document()
    for each in open_layers(save_channels(tmp_path / "plate", "A01", dapi=dna(), gfp=translocated(2), h2ax=foci())):
        layers.add_layer(document, Layer.of(*each))
    set_channels(document, [each for each in document.work.inputs.offered if each.name.endswith("dapi")])
    objects.want_objects(run(document))
    assay.set_assay_options(document, subtract_background=True)
    assay.add_step(document, Ring(width=3, gap=2))
    assay.add_step(document, Spots(diameter=4, channel="h2ax", name=NAME))
    assay.add_step(document, Ratio("net mean gfp", "ring net mean gfp"))
    assay.add_step(document, Positive(f"{NAME} count", 4))
    return document


@pytest.mark.parametrize("is_edited", [False, True])
def test_every_route_gives_the_same_tables(document, tmp_path, is_edited):
    shown = measured(document)
    if is_edited:
        objects.edit_objects(document, shown.objects, deleted(shown.objects, CENTRES[0]))
        shown = measured(document)
    assert shown.table["ratio"] == pytest.approx([2] * (15 - is_edited), abs=0.08)
    write_project(document.work, tmp_path / "study.mmseg")
    project = load_project(tmp_path / "study.mmseg")
    exec(script_of(document.work.own).text(), script := {})
    save_recipe(corrected_recipe(document.work), tmp_path / "recipe.json")
    applied = load_recipe(tmp_path / "recipe.json").apply(tmp_path / "plate/A01_dapi.tif")
    for table, sets in [
        (project.object_table, project.object_sets),
        (script["table"], script["sets"]),
        (applied.tables["objects"], applied.sets),
    ]:
        np.testing.assert_equal(list(table.values()), list(shown.table.values()))
        np.testing.assert_equal(
            [each.objects for each in sets.values()], [each.objects for each in shown.sets.values()]
        )


def test_a_batch_writes_each_set_and_keeps_names_as_text(document, tmp_path):
    save_channels(tmp_path / "plate", "A02", dapi=dna(1), gfp=translocated(0.5), h2ax=dna(2))
    save_recipe(corrected_recipe(document.work), tmp_path / "recipe.json")
    command = [
        "segment",
        f"{tmp_path}/plate",
        "-o",
        str(out := tmp_path / "out"),
        "--recipe",
        f"{tmp_path}/recipe.json",
    ]
    assert main(command) == 0
    rows = [row for row in rows_of(out / "summary.csv") if row["objects"]]
    assert [float(row["% positive"]) for row in rows] == pytest.approx([100 * 4 / 15, 0])
    assert [float(row["median ratio"]) for row in rows] == pytest.approx([2, 0.5], abs=0.06)
    assert [row[f"'{NAME} count"] for row in rows] == ["33", "0"]
    assert len(rows_of(out / "objects-ring.csv")) == 30
    spots, nuclei = (tifffile.imread(out / f"A01.objects{kind}.tif") for kind in ("-_1_1__b_____x", ""))
    for row in rows_of(out / "A01.objects-_1_1__b_____x.csv"):
        assert set(nuclei[spots == int(row["object"])]) == {int(row["parent"])}
    assert "<b>" not in (report := (out / "report.html").read_text(encoding="utf-8"))
    assert "net mean gfp divided by ring net mean gfp" in report
    job = Job.of(load_recipe(tmp_path / "recipe.json"))
    assert {outcome.status for outcome in segment_files([tmp_path / "plate"], out, job)} == {"skipped"}


def test_renaming_carries_along_and_what_is_in_use_cannot_go(document):
    before = measured(document).table
    assay.change_step(document, 0, name="cytoplasm")
    assay.change_step(document, 1, name="foci")
    np.testing.assert_equal(list(measured(document).table.values()), list(before.values()))
    with pytest.raises(ValueError, match="“ratio” uses cytoplasm net mean gfp"):
        assay.remove_step(document, 0)
    with pytest.raises(ValueError, match="“ratio” uses net mean gfp"):
        assay.set_assay_options(document, subtract_background=False)
    document.undo(2)
    assert list(measured(document).table) == list(before)


def test_cells_stay_in_their_class_when_its_label_changes():
    levels = 100 * (np.arange(210) > 100)
    document = with_image(np.where(discs([1] * 15, 17), 300 + discs([400] * 15, 8), levels) + 3 * noise((130, 210)))
    source, settings = document.work.inputs.source(), document.work.settings
    fits.run_with(document.work, source, settings.changed(n_classes=4)).run(document)
    objects.set_object_options(document, label=4)
    assay.add_step(document, Cells(classes=(3,)))
    areas = measured(document).table["cell area (px²)"]
    assert areas == pytest.approx([np.pi * 17**2] * 15, rel=0.1)
    merged = document.work.result.edited(steering.merge, [1, 2])
    document.do("merging", with_result(document.work, merged))
    assert assay.assay_of(document.work).steps[0].classes == (2,)
    assert measured(document).table["cell area (px²)"] == areas
    objects.want_objects(document)
    with pytest.raises(ValueError, match="needs the classes of this result"):
        recipe_to_fit(document.work)


def test_lengths_follow_the_unit_and_a_film_has_figures_per_frame(tmp_path):
    film = np.stack([dna(), dna(1) + discs([200] * 3 + [0] * 12, 11)]).astype(np.uint16)
    tifffile.imwrite(tmp_path / "film.tif", film, metadata={"axes": "TYX"})
    options = Objects("bright", assay=Assay([Ring(width=1.5), Positive("mean", 600)]))
    in_um = Recipe(spacing=(0.5,), unit="µm", objects=options, size_unit="µm")
    first, second = (each.apply(tmp_path / "film.tif") for each in (in_um, replace(in_um, spacing=(500,), unit="nm")))
    np.testing.assert_array_equal(first.sets["ring"].objects, second.sets["ring"].objects)
    assert [each for each in first.tables["frames"]["% positive"] if each is not None] == [0, 20]
    assert first.figures["% positive"] == 10


def test_in_tiles_thresholds_work_and_the_rest_is_refused():
    result = segment(dna(), n_classes=2, tiled=True)
    assert Objects(2, assay=Assay([Positive("mean", 300)])).measure(result)[1]["positive"] == [True] * 15
    with pytest.raises(ValueError, match="fits in memory"):
        Objects(2, assay=Assay([Ring(width=2)])).measure(result)
