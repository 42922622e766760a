import csv

import dask.array
import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_mmseg import SpotCheck, load_project
from napari_mmseg.batch import FolderSpotCheck
from napari_mmseg.core.limits import MEMORY_VARIABLE


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def shown_value(user, dialog):
    """The grey level under the cross, as it is drawn."""
    user.wait_until(lambda: dialog.is_ready)
    drawn = dialog.near.grab().toImage()
    return drawn.pixelColor(drawn.width() // 2, drawn.height() // 2).red()


def answer_by_eye(user, dialog, count):
    """Name one of three classes by the brightness on screen alone."""
    for _ in range(count):
        QTest.keyClick(dialog, str(1 + np.digitize(shown_value(user, dialog), (85, 170))))


def start(user):
    user.open_tab("Compare")
    user.press("Spot check…")
    return user.panels.spot_check.dialog


def test_the_answers_give_the_figures_of_python_in_the_window_the_tables_and_the_project(done, truth, tmp_path):
    done.rename(2, "=<b>clay</b>")
    dialog = start(done)
    answer_by_eye(done, dialog, 100)
    check = SpotCheck(done.state, 100)
    assert dialog.answers == truth[*check.points.T].tolist()
    table = check.table(dialog.answers)
    assert dialog.table.content.columns["high"] == [f"{high:.1%}" for high in table["high"]]
    assert dialog.table.content.columns["name"][1] == "=<b>clay</b>"
    with done.answering(tmp_path / "check.csv"):
        done.press("Save table…", within=dialog)
    assert [row["name"] for row in rows_of(tmp_path / "check.csv")][1] == "'=<b>clay</b>"
    done.press("Close", within=dialog)

    assert "100 answers, 100.0% of the pixels" in done.panels.spot_check.note.text()
    done.open_tab("Save")
    done.press_and_name_file("Class table…", tmp_path / "classes.csv")
    assert [float(row["checked low"]) for row in rows_of(tmp_path / "classes.csv")] == pytest.approx(table["low"])
    done.press_and_name_file("Save project…", tmp_path / "study.mmseg")
    assert load_project(tmp_path / "study.mmseg").spot_check == table


def test_the_other_keys_and_going_on_later(done):
    dialog = start(done)
    for key in ("0", Qt.Key.Key_Space, "7", "3", Qt.Key.Key_Backspace, "1"):
        done.wait_until(lambda: dialog.is_ready)
        QTest.keyClick(dialog, key)
    assert dialog.answers == [4, 0, 1]
    assert not dialog.table.isVisible()
    done.press("Show the figures", within=dialog)
    assert dialog.table.content.columns["answers"] == [1, 0, 0, 1]
    done.press("Close", within=dialog)
    done.press("Spot check…")
    done.wait_until(lambda: dialog.is_ready)
    assert dialog.heading.text().startswith("Point 4 of 100")
    dialog.close()


def test_a_check_counts_only_for_the_labels_that_it_was_made_of(done, tmp_path):
    dialog = start(done)
    answer_by_eye(done, dialog, 5)
    dialog.close()
    first, note = done.work.own.spot_check, done.panels.spot_check.note
    done.open_tab("Classes")
    done.rename(1, "pore")
    assert done.work.own.spot_check_table()["name"][0] == "pore"

    for row in (0, 1):
        done.click_cell(done.panels.classes.table, row, 2)
    done.press("Merge")
    assert "have changed" in note.text()
    done.open_tab("Save")
    done.press_and_name_file("Class table…", tmp_path / "classes.csv")
    assert "checked share" not in rows_of(tmp_path / "classes.csv")[0]
    done.session.undo()
    assert "By 5 answers" in note.text()

    done.layer("labels").paint((5, 5), 3)
    done.follow()
    assert "have changed" in note.text()
    start(done).close()
    assert not np.array_equal(done.work.own.valid_spot_check.sample.points, first.sample.points)


def test_a_volume_in_tiles_is_shown_at_the_points_own_slice(user, monkeypatch):
    truth = np.broadcast_to(1 + np.arange(36)[:, None, None] // 2 % 3, (36, 200, 200))
    volume = (60.0 * truth + np.random.default_rng(0).normal(0, 3, truth.shape)).astype(np.float32)
    monkeypatch.setenv(MEMORY_VARIABLE, "150MiB")
    user.viewer.add_image(dask.array.from_array(volume, chunks=(12, 100, 100)), contrast_limits=(50, 190))
    user.run()
    assert user.work.result.is_tiled
    dialog = start(user)
    answer_by_eye(user, dialog, 8)
    points = user.work.own.spot_check.sample.points
    assert dialog.answers == truth[*points[:8].T].tolist()

    key, step = (Qt.Key.Key_Up, 2) if points[8, 0] < 30 else (Qt.Key.Key_Down, -2)
    for _ in range(2):
        user.wait_until(lambda: dialog.is_ready)
        QTest.keyClick(dialog, key)
    assert 1 + np.digitize(shown_value(user, dialog), (85, 170)) == truth[points[8, 0] + step, 0, 0]
    dialog.close()


def test_a_folder_is_checked_from_the_batch_dock(user, image, truth, tmp_path):
    (tmp_path / "in").mkdir()
    turns = {"a": 0, "b": 1, "c": 2}
    for name, count in turns.items():
        tifffile.imwrite(tmp_path / "in" / f"{name}.tif", np.rot90(image, count))
    (tmp_path / "in" / "damaged.tif").write_text("no image")
    user.open(tmp_path / "in" / "a.tif")
    user.run()
    batch = user.run_folder(tmp_path / "in", out := tmp_path / "out", may_fail=True)
    user.type_into(batch.spot_check.count, 30)
    user.press("Spot check…", within=batch)
    answer_by_eye(user, dialog := batch.spot_check.dialog, 30)
    user.press("Close", within=dialog)

    check = FolderSpotCheck(out)
    assert check.answers == [np.rot90(truth, turns[point.result])[point.y, point.x] for point in check.points]
    assert [float(row["high"]) for row in rows_of(out / "spot-check.csv")] == pytest.approx(check.table()["high"])
    report = (out / "report.html").read_text("utf-8")
    assert "By 30 answers" in report
    assert "damaged.tif" in report
