import io
import json
import zipfile

import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QApplication

from napari_mmseg import api
from napari_mmseg.document.recipes import recipe_of


def save(user, path):
    user.open_tab("Save")
    user.press_and_name_file("Save project…", path)
    assert user.status == f"Saved {path}"


def reopen(user, path, *answers):
    """By File > Open, in the same window."""
    with user.answering(*answers):
        user.open(path)
        user.follow()


def test_the_slider_names_hand_edits_objects_and_layers_of_no_file_come_back(user, image, tmp_path):
    user.viewer.add_image(np.stack([image, image[::-1]]), name="<b>rock</b>", scale=(1, 0.5, 0.5), units="um")
    user.viewer.add_shapes([[[1, 1], [1, 45], [33, 45], [33, 1]]], name="roi", units="um")
    user.press("Channels, axes and mask")
    user.untick("channel 2")
    user.choose(user.panels.inputs.mask, "roi")
    user.set(smoothness=2)
    user.run()
    found = user.state.labels
    user.drag(user.panels.count.slider, 4)
    user.rename(4, "=grain")
    user.layer("labels").paint((10, 10), 4)
    user.open_tab("Objects")
    user.press("Drop at border")
    user.press("Find objects")
    user.layer("objects").paint((60, 10), 9)
    user.follow()

    def seen():
        layers = {layer.name: np.array(layer.data).tolist() for layer in user.viewer.layers}
        controls = user.panels.count.slider.value(), user.panels.count.slider.mark, user.work.settings
        tables = user.panels.objects.table.content.columns, user.panels.classes.model.columns
        return layers, controls, repr(tables), recipe_of(user.work).objects, user.panels.image.summary.text()

    before = seen()
    save(user, tmp_path / "a.mmseg")
    user.viewer.layers.clear()
    reopen(user, tmp_path / "a.mmseg")
    user.open_tab("Objects")
    assert seen() == before
    assert not user.document.is_unsaved
    user.open_tab("Classes")
    user.press("Found")
    user.pause_for(0.5)
    user.settle()
    assert np.mean(user.state.labels == found) > 0.995


def test_strokes_on_two_images_go_on_teaching_one_model(done, image, tmp_path):
    done.open_tab("Paint")
    done.paint(4, (5, 5), (5, 20))
    done.viewer.add_image(image[::-1].copy(), name="next")
    done.paint(1, (30, 5), (40, 5))
    done.paint(1, (30, 5), (40, 5))
    labels = done.state.labels
    save(done, tmp_path / "a.mmseg")
    reopen(done, tmp_path / "a.mmseg", "OK")
    assert np.array_equal(done.state.labels, labels)
    assert [own.strokes.brushes for own in done.work.images.values()] == [[4], [1]]
    done.open_tab("Paint")
    done.press("Apply strokes")
    assert np.array_equal(done.state.labels, labels)
    done.press("Undo")
    assert [own.strokes.brushes for own in done.work.images.values()] == [[4], [1]]


def test_strokes_before_any_run_are_asked_about_even_after_the_dock_is_closed(user, image, tmp_path):
    user.viewer.add_image(image, name="rock")
    user.press("Paint first")
    user.stroke((5, 5), (5, 20))
    strokes, window = user.layer("strokes").data.copy(), user.dock.window()
    user.press("Settings")
    user.press_and_name_file("Save project…", tmp_path / "a.mmseg")
    user.press("Settings")
    user.stroke((50, 5), (50, 20))
    reopen(user, tmp_path / "a.mmseg", "Cancel")
    assert user.layer("strokes").data.sum() > strokes.sum()
    with user.answering("Save", "Cancel"):  # no file is named, so nothing is closed
        assert not window.close()
    user.frame.destroyOnClose()
    with user.answering("Cancel"):
        assert not window.close()


def test_a_changed_image_gets_its_strokes_but_no_result_and_a_lost_one_closes_nothing(user, image, tmp_path):
    tifffile.imwrite(tmp_path / "rock.tif", image)
    user.open(tmp_path / "rock.tif")
    user.run()
    user.open_tab("Paint")
    user.paint(1, (5, 5), (5, 20))
    save(user, tmp_path / "a.mmseg")
    (tmp_path / "rock.tif").unlink()
    reopen(user, tmp_path / "a.mmseg")
    assert "needs the image" in user.status
    assert user.work.result is not None
    tifffile.imwrite(tmp_path / "rock.tif", image[::-1])
    reopen(user, tmp_path / "a.mmseg", "OK")
    assert "has changed" in user.status
    assert [layer.name for layer in user.viewer.layers] == ["rock", "rock saved strokes"]


def test_a_damaged_newer_or_pickled_project_is_refused_and_closes_nothing(done, tmp_path):
    save(done, tmp_path / "a.mmseg")
    with zipfile.ZipFile(tmp_path / "a.mmseg") as file:
        members = {name: file.read(name) for name in file.namelist()}
    document, pickled = json.loads(members["project.json"]), io.BytesIO()
    np.save(pickled, np.array([{}], object), allow_pickle=True)
    changes = [
        ("newer", {"project.json": json.dumps(document | {"version": 3})}),
        ("damaged", {"0.npy": pickled.getvalue()}),
        ("damaged", {"project.json": json.dumps(document | {"layers": [{}]})}),
        ("damaged", {"project.json": json.dumps(document | {"images": {document["current"]: {}}})}),
    ]
    for words, change in changes:
        with zipfile.ZipFile(tmp_path / "b.mmseg", "w") as file:
            for name, content in (members | change).items():
                file.writestr(name, content)
        reopen(done, tmp_path / "b.mmseg")
        assert words in done.status
    (tmp_path / "b.mmseg").write_bytes((tmp_path / "a.mmseg").read_bytes()[:999])
    reopen(done, tmp_path / "b.mmseg")
    assert "damaged" in done.status
    assert [layer.name for layer in done.viewer.layers] == ["rock", "rock labels"]


@pytest.mark.parametrize("kind", ["photo", "texture", "preview", "tiles"])
def test_other_kinds_of_result_come_back(user, image, tmp_path, monkeypatch, kind):
    colours = np.clip(image[..., None] * [1, 0.7, 0.4], 0, 255).astype(np.uint8)
    tifffile.imwrite(tmp_path / "rock.tif", colours)
    user.open(tmp_path / "rock.tif")
    if kind == "tiles":
        monkeypatch.setattr(api, "_needs_tiles", lambda *_: True)
    if kind == "preview":
        user.viewer.scene.camera.zoom *= 2
        user.pause_for(0.2)
        user.press("Preview here")
        assert user.work.result.source.is_part
    else:
        user.choose_preset("default" if kind == "tiles" else kind)
        user.run()
    labels, model = np.asarray(user.state.labels), user.state.model
    save(user, tmp_path / "a.mmseg")
    reopen(user, tmp_path / "a.mmseg", "OK")
    assert not user.panels.run.status.is_problem, user.status
    assert np.array_equal(np.asarray(user.state.labels), labels)
    assert user.state.model.colours == model.colours
    user.open_tab("Save")
    user.press("Copy as Python")
    if kind != "photo":
        exec(QApplication.clipboard().text(), names := {})
        assert np.array_equal(np.asarray(names["result"].labels), labels)
