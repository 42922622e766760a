"""Whole jobs, by mouse and keyboard alone."""

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QComboBox, QLineEdit
from scipy import ndimage
from studies import rows_of

from napari_mmseg.files.read import read_image, read_labels


def test_count_and_measure_nuclei(user, tmp_path):
    apart = [(25, 25), (25, 80), (25, 130), (75, 30), (125, 125), (130, 30)]
    touching, cut_off = [(85, 85), (85, 106)], [(158, 80)]
    rows, columns = np.indices((160, 160))
    nuclei = np.any([np.hypot(rows - y, columns - x) <= 12 for y, x in apart + touching + cut_off], axis=0)
    nuclei[60:63, 140:143] = True  # debris
    image = np.random.default_rng(0).poisson(ndimage.gaussian_filter(20.0 + 100 * nuclei, 0.7)).astype(np.uint16)
    user.viewer.add_image(image, name="dapi", scale=(0.5, 0.5), units="um")

    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    assert user.panels.objects.summary.text().startswith("9 of 10 objects")
    assert user.panels.objects.summary.text().endswith("Dropped: 1 speck.")
    user.press("Split touching")
    assert user.panels.objects.summary.text().startswith("8 of 9 objects")
    user.press("Split touching")
    user.press("Drop at border")
    user.type_into(user.panels.objects.smallest, 20)
    user.settle()
    assert user.panels.objects.summary.text().startswith("8 of 10 objects")
    user.click_cell(user.panels.objects.table, 0)
    np.testing.assert_allclose(user.viewer.scene.camera.center[-2:], (12.5, 12.5), atol=0.2)
    assert user.layer("objects").show_selected_label
    user.press_and_name_file("Save table…", tmp_path / "nuclei.csv")
    user.press_and_name_file("Save objects…", tmp_path / "nuclei.tif")

    table = rows_of(tmp_path / "nuclei.csv")
    centres = [(round(float(row["y (µm)"]) * 2), float(row["x (µm)"]) * 2) for row in table]
    # The cut takes a cap from each of the touching discs, which moves their centroids apart.
    np.testing.assert_allclose(sorted(centres), sorted([*apart, (85, 84.7), (85, 106.3)]), atol=0.5)
    assert [float(row["area (µm²)"]) for row in table] == pytest.approx([np.pi * 6**2] * 8, rel=0.1)
    assert [float(row["mean"]) for row in table] == pytest.approx([117] * 8, abs=6)
    np.testing.assert_array_equal(read_labels(tmp_path / "nuclei.tif"), user.layer("objects").data)


def test_phase_fractions_of_one_slice_and_its_model_on_the_next(user, tmp_path):
    rng = np.random.default_rng(1)
    first, second = (ndimage.gaussian_filter(rng.normal(size=(3, 128, 128)), (0, 6, 6)).argmax(0) + 1 for _ in "12")
    second[second == 1] = 2  # no pores, so that a new fit would number the phases differently
    slices = [(60 * phases + rng.normal(0, 8, phases.shape)).astype(np.uint8) for phases in (first, second)]
    user.viewer.add_image(slices[0], name="slice 1")

    user.run()
    for label, name in enumerate(("pore", "clay", "quartz"), 1):
        user.rename(label, name)
    user.open_tab("Save")
    user.press_and_name_file("Class table…", tmp_path / "first.csv")
    user.press_and_name_file("Save model…", tmp_path / "rock.json")
    user.viewer.add_image(slices[1], name="slice 2")
    user.press("Apply to the chosen image")
    user.press_and_name_file("Class table…", tmp_path / "second.csv")

    for name, phases in (("first", first), ("second", second)):
        shares = {row["name"]: float(row["share"]) for row in rows_of(tmp_path / f"{name}.csv")}
        expected = {"pore": (phases == 1).mean(), "clay": (phases == 2).mean(), "quartz": (phases == 3).mean()}
        assert shares == pytest.approx(expected, abs=0.01)
    assert (user.viewer.layers["slice 1 labels"].data == first).mean() > 0.99
    applied = user.viewer.layers["slice 2 labels"].data.copy()
    user.run()
    assert user.state.n_classes == 2
    user.press_and_name_file("Apply a saved model…", tmp_path / "rock.json")
    np.testing.assert_array_equal(user.viewer.layers["slice 2 labels"].data, applied)

    (tmp_path / "damaged.json").write_text((tmp_path / "rock.json").read_text()[:80])
    user.press_and_name_file("Apply a saved model…", tmp_path / "damaged.json")
    assert user.panels.run.status.is_problem
    assert user.state.model.names == ("pore", "clay", "quartz")


def test_exports_keep_the_pixel_size_and_hand_edits(user, image, tmp_path):
    user.viewer.add_image(image, scale=(0.25, 0.25), units="um")
    user.run()
    user.layer("labels").paint((5, 5), 3)
    user.open_tab("Save")
    for button, name in [("Labels…", "labels"), ("Posteriors…", "posterior"), ("Overlay…", "overlay")]:
        user.press_and_name_file(button, tmp_path / name)
        assert user.status == f"Saved {tmp_path / name}.tif"
        saved = read_image(tmp_path / f"{name}.tif")
        assert (saved.spacing, saved.unit) == ((0.25, 0.25), "µm")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "labels.tif"), user.layer("labels").data)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "posterior.tif"), user.state.posterior)
    user.press_and_name_file("Class table…", tmp_path / "table")
    pixels = np.bincount(user.layer("labels").data.ravel())[1:]
    assert [int(row["pixels"]) for row in rows_of(tmp_path / "table.csv")] == pixels.tolist()

    user.open_tab("Objects")
    user.press("Find objects")
    assert user.panels.objects.summary.text().startswith("2 objects")
    user.layer("objects").fill((5, 5), 0)
    user.press_and_name_file("Save table…", tmp_path / "objects")
    assert [row["object"] for row in rows_of(tmp_path / "objects.csv")] == ["2"]
    user.open_tab("Save")
    assert user.layer("labels").visible
    user.press("Copy as Python")
    exec(QApplication.clipboard().text(), names := {})
    np.testing.assert_array_equal(names["result"].labels, user.layer("labels").data)


def test_the_name_follows_the_format_that_is_chosen(done, tmp_path, monkeypatch):
    def answer():
        dialog = QApplication.activeModalWidget()
        box = dialog.findChild(QComboBox, "fileTypeCombo")
        box.setFocus()
        done.choose(box, "NIfTI (*.nii.gz)")
        QTest.keyClick(dialog.findChild(QLineEdit, "fileNameEdit"), Qt.Key.Key_Return)

    monkeypatch.chdir(tmp_path)
    done.open_tab("Save")
    button = done.button("Labels…")
    QTimer.singleShot(0, answer)
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    done.settle()
    assert [path.name for path in tmp_path.iterdir()] == ["rock.labels.nii.gz"]


def test_a_folder_with_the_current_classes(done, image, tmp_path):
    for name in ("a", "b"):
        tifffile.imwrite(tmp_path / f"{name}.tif", image)
    (tmp_path / "bad.tif").write_text("not an image")
    done.rename(3, "grain")
    done.open_tab("Save")
    done.press("A whole folder…")
    dock = next(dock for name, dock in done.viewer.window.dock_widgets.items() if name.startswith("Batch"))
    batch = dock.panel
    done.type_into(batch.images, tmp_path)
    done.type_into(batch.results, tmp_path / "out")
    done.choose(batch.classes, "Those of the current result")
    for expected in ("2 done, 1 failed", "1 failed, 2 skipped"):
        done.press("Run batch", within=dock)
        done.wait_until(lambda: not dock.panel.busy)
        assert batch.status.text().startswith(expected)
    done.click_cell(batch.table, 0)
    assert batch.status.text().startswith("bad.tif: The file cannot be read")
    assert sum(row["name"] == "grain" for row in rows_of(tmp_path / "out" / "summary.csv")) == 2
