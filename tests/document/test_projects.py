"""Projects: those that earlier releases saved, those whose image has changed, and recovery after a crash."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from documents import cells, contents, paint, pixels_around, run, teach, with_file, with_image
from file_samples import save_ome_zarr

from napari_mmseg import load_project
from napari_mmseg.batch import load_recipe
from napari_mmseg.document.commands import classes, layers, painting
from napari_mmseg.document.project.file import read_project, write_project
from napari_mmseg.document.project.recovery import RecoveryFile, abandoned

# Beside each project is an .npz file of what the window showed when it was saved.
STORED = Path(__file__).with_name("projects")


def short(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.mmseg")), ids=short)
def test_a_stored_project_opens_whole_and_can_be_saved_again(path, tmp_path):
    shown, opened = dict(np.load(path.with_suffix(".npz"))), read_project(path)
    write_project(opened.work, tmp_path / "again.mmseg")
    for each in (path, tmp_path / "again.mmseg"):
        project, work = load_project(each), read_project(each).work
        if "labels" in shown:
            np.testing.assert_array_equal(project.result.labels, shown.get("painted", shown["labels"]))
            assert (project.model.names, project.model.colours) == (tuple(shown["names"]), tuple(shown["colours"]))
        else:
            assert project.result is None
        np.testing.assert_array_equal(project.objects, shown.get("objects"))
        painted = [(key, own) for key, own in work.images.items() if own.strokes]
        strokes = [
            own.strokes.as_labels(own.model or project.model).drawn(work.painting_source(key)) for key, own in painted
        ]
        expected = [values for name, values in shown.items() if name.startswith("strokes")]
        assert sorted(each.tobytes() for each in strokes) == sorted(each.tobytes() for each in expected)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.recipe.json")), ids=short)
def test_a_stored_recipe_and_that_of_its_project_give_what_the_window_showed(path):
    name = path.name.removesuffix(".recipe.json")
    shown = dict(np.load(path.with_name(f"{name}.npz")))
    image = path.with_name("rock.tif" if name == "mask-step" else "cells.ome.tif")
    for recipe in (load_recipe(path), load_project(path.with_name(f"{name}.mmseg")).recipe):
        measured = recipe.apply(image)
        assert np.mean(measured.result.labels == shown.get("painted", shown["labels"])) > 0.995
        assert measured.result.model.names == tuple(shown["names"])
        np.testing.assert_array_equal(measured.objects, shown.get("objects"))
        assert recipe.thickness == (name == "objects")


def test_the_inputs_settings_and_mask_steps_of_a_stored_project_come_back():
    work = read_project(STORED / "version-1-model-2" / "objects.mmseg").work
    assert [channel.name for channel in work.inputs.channels] == ["cells DAPI"]
    assert (work.settings.smoothness, work.result.source.unit, work.own.objects.options.drop_border) == (2, "µm", True)
    work = read_project(STORED / "version-1-model-2" / "mask-step.mmseg").work
    assert [step.shape for step in work.inputs.mask.made.masking.within] == ["hull"]
    assert work.result.state.hierarchy is not None
    assert read_project(STORED / "version-1-model-2" / "no-run.mmseg").work.inputs.mask.kind == "shapes"


@pytest.mark.parametrize("change", ["one pixel", "shape"])
@pytest.mark.parametrize("name", ["a.zarr", "a.tif"])
def test_old_labels_are_not_put_on_an_image_that_has_changed(tmp_path, name, change):
    def write(image):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        save_ome_zarr(tmp_path / name, [image], "yx", [1, 1]) if "zarr" in name else tifffile.imwrite(
            tmp_path / name, image
        )

    write(image := cells())
    document = run(with_file(tmp_path / name))
    paint(document, 2, pixels_around((10, 40)))
    write_project(document.work, tmp_path / "a.mmseg")
    assert load_project(tmp_path / "a.mmseg").result.n_classes == 3
    image[3, 3] += 1
    write(image if change == "one pixel" else image[:30])
    with pytest.raises(ValueError, match="a has changed"):
        _ = load_project(tmp_path / "a.mmseg").result
    work = read_project(tmp_path / "a.mmseg").work
    _, strokes = work.layers.values()
    assert (work.result, strokes.name, strokes.transform.translate) == (None, "a saved strokes", (9, 39))


def test_a_stored_project_without_a_digest_notices_another_lazy_image(tmp_path):
    shutil.copytree(STORED / "version-1-model-2", tmp_path / "moved")
    array = zarr.open_array(tmp_path / "moved" / "lazy.zarr" / "s0", mode="r+")
    array[:] = array[:][:, ::-1]
    assert list(read_project(tmp_path / "moved" / "lazy.mmseg").problems.values()) == [
        "lazy has changed since the project was saved"
    ]


def test_every_image_keeps_its_result_even_if_its_layer_has_been_given_other_pixels(tmp_path):
    document = run(with_image(cells()))
    classes.rename(document, 3, "bright")
    layers.update_layer(document, document.work.chosen, data=cells()[::-1].copy())
    run(with_image(cells(1), "next", document))
    write_project(document.work, tmp_path / "a.mmseg")
    assert contents(read_project(tmp_path / "a.mmseg").work) == contents(document.work)
    assert [each.model.names[2] for each in load_project(tmp_path / "a.mmseg").results.values()] == [
        "bright",
        "Class 3",
    ]


def test_a_reopened_project_learns_as_the_window_would_have(tmp_path):
    document = run(with_image(cells()))
    paint(document, 4, pixels_around((12, 24)))
    teach(document)
    write_project(document.work, tmp_path / "a.mmseg")
    reopened = with_image(cells())
    reopened.open(read_project(tmp_path / "a.mmseg").work, None)
    for each in (document, reopened):
        painting.clear_strokes(each)
        teach(each)
    assert np.mean(reopened.work.result.state.labels == document.work.result.state.labels) > 0.99


def test_a_copy_can_be_recovered_once_its_process_is_killed_and_not_before(tmp_path, recovery_folder):
    document = run(with_image(cells()))
    classes.rename(document, 1, "glass")
    write_project(document.work, tmp_path / "a.mmseg")
    code = (
        "import sys, pathlib; from napari_mmseg.document.project import file, recovery;"
        "copy = recovery.RecoveryFile(); copy.write(file.read_project(pathlib.Path(sys.argv[1])).work);"
        "print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a.mmseg"], stdin=-1, stdout=-1) as window:
        window.stdout.readline()
        assert list(recovery_folder.glob("*.mmseg"))
        assert not list(abandoned())
        window.kill()
    (copy,) = abandoned()
    assert contents(read_project(copy.path).work) == contents(document.work)
    copy.discard()
    assert not list(recovery_folder.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_only_the_user_can_read_the_copies(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEG_RECOVERY", str(tmp_path / "new"))
    RecoveryFile().write(with_image(cells()).work)
    assert (tmp_path / "new").stat().st_mode & 0o077 == 0
