"""Drawn versions of three usual cell assays, by clicks."""

import numpy as np
import pytest
import tifffile
from drawn import noise
from drawn_cells import CENTRES, MITOTIC, by_place, discs, dna, foci, mitotic_mark, save_channels, translocated
from gui.assays import add, click_examples, columns, find_nuclei
from studies import rows_of

from napari_mmseg.cells.steps import Positive


def figures(out, heading):
    return [float(row[heading]) for row in rows_of(out / "summary.csv") if row["objects"]]


def fits_without_scrolling(user):
    user.viewer.window.resize(1366, 720)
    user.pause_for(0.1)
    return user.dock.verticalScrollBar().maximum() == 0 and user.dock.width() <= 1366 // 3


def test_the_share_of_mitotic_nuclei(user, tmp_path):
    find_nuclei(user, save_channels(tmp_path / "plate", "A01", dapi=dna(), ph3=mitotic_mark()), ["ph3"])
    editor, panel = add(user, "Positive", "<b>mitotic"), user.panels.objects.assay
    assert panel.note.text() == "<b>mitotic: 3 of 15 objects, or 20.0%."
    assert [user.layer("assay").data[at] for at in CENTRES] == [1 + (n in MITOTIC) for n in range(15)]

    user.drag_on_plot(editor.plot, panel.step.threshold, 400, 1)
    assert panel.step.threshold == pytest.approx(400, abs=10)
    user.click_plot(editor.plot, 750, 1)
    assert panel.step.threshold == pytest.approx(750, abs=10)
    assert sum(columns(user)["<b>mitotic"]) == 1
    click_examples(user, [CENTRES[MITOTIC[1]]], [CENTRES[MITOTIC[0]]])
    assert by_place(columns(user), "<b>mitotic") == [n in MITOTIC[1:] for n in range(15)]
    click_examples(user, [CENTRES[0]], [])
    assert user.status.endswith("The best gets 1 wrong.")
    assert fits_without_scrolling(user)
    user.type_into(editor.threshold, "1,5")
    assert "not a number" in user.status
    assert float(editor.threshold.text()) == panel.step.threshold
    user.type_into(editor.threshold, 5000)
    user.press("Undo")
    user.type_into(editor.threshold, 180)
    user.settle()
    assert len(columns(user)["object"]) == 15

    user.run_folder(tmp_path / "plate", tmp_path / "out")
    assert figures(tmp_path / "out", "% <b>mitotic") == [20]
    assert user.layer("assay") is None
    assert user.layer("objects").contour == 0


def test_the_ratio_of_nucleus_to_ring_in_two_wells(user, tmp_path):
    save_channels(tmp_path / "plate", "A12", dapi=dna(1), gfp=translocated(0.8))
    find_nuclei(user, save_channels(tmp_path / "plate", "A01", dapi=dna(), gfp=translocated(1.8)), ["gfp"])
    add(user, "Ring")
    assert fits_without_scrolling(user)
    user.press("Subtract background")
    add(user, "Ratio")
    assert columns(user)["ratio"] == pytest.approx([1.8] * 15, abs=0.1)

    panel = user.panels.objects.assay
    user.choose(panel.which, "1. ring")
    user.press("Remove")
    assert user.status == "“ratio” uses ring net mean gfp. Change or remove that first."
    user.type_into(panel.editors[type(panel.step)].band, 0.1)
    user.settle()
    assert "less than one pixel" in user.panels.objects.summary.text()
    assert not columns(user)
    user.press("Undo")
    user.press_and_name_file("Its table…", tmp_path / "rings.csv")
    user.press_and_name_file("Its labels…", tmp_path / "rings.tif")

    user.run_folder(tmp_path / "plate", out := tmp_path / "out")
    assert figures(out, "median ratio") == pytest.approx([1.8, 0.8], abs=0.07)
    saved, written = (rows_of(path) for path in (tmp_path / "rings.csv", out / "A01.objects-ring.csv"))
    assert [list(row.values()) for row in saved] == [list(row.values()) for row in written]


def test_the_foci_in_each_nucleus(user, tmp_path):
    find_nuclei(user, save_channels(tmp_path / "plate", "A01", dapi=dna(), h2ax=foci()), ["h2ax"])
    editor = add(user, "Spots", "foci")
    assert by_place(columns(user), "foci count") == [n % 6 for n in range(15)]
    assert user.layer("assay").data.max() == 33
    assert fits_without_scrolling(user)
    user.type_into(editor.contrast, 5000)
    user.settle()
    assert user.panels.objects.assay.note.text() == "No spots."
    user.press("Undo")
    assert (editor.contrast.text(), sum(columns(user)["foci count"])) == ("", 33)

    editor = add(user, "Cells")
    user.choose(editor.within, "where h2ax is stained")
    user.settle()
    assert max(columns(user)["cell area (px²)"]) < np.pi * 14**2
    user.run_folder(tmp_path / "plate", tmp_path / "out")
    assert figures(tmp_path / "out", "foci per object") == [33 / 15]


def test_dab_positive_nuclei_in_a_colour_image(user):
    densities = np.dstack([discs([0.7] * 15, 11), discs([0.35 * (n in MITOTIC) for n in range(15)], 11)])
    light = 240 * 10 ** -(densities @ [[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]])
    user.viewer.add_image((light + 2 * noise(light.shape)).astype(np.uint8), rgb=True)
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    user.press("Assay")
    user.choose(user.panels.objects.assay.stains, "H-DAB stains")
    user.settle()
    add(user, "Positive")
    assert isinstance(step := user.panels.objects.assay.step, Positive)
    assert step.column == "mean DAB"
    assert by_place(columns(user), "positive") == [n in MITOTIC for n in range(15)]


def test_an_assay_on_a_film_outlasts_a_new_run_and_a_project(user, tmp_path):
    film = np.stack([dna(), dna(1) + discs([200] * 3 + [0] * 12, 11)])
    tifffile.imwrite(tmp_path / "film.tif", film.astype(np.uint16), metadata={"axes": "TYX"})
    user.open(tmp_path / "film.tif")
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    add(user, "Cells")
    add(user, "Positive")
    user.viewer.dims.set_current_step(0, 1)
    click_examples(user, [(1, *CENTRES[0])], [(1, *CENTRES[5])])
    assert user.layer("assay").data[:, *CENTRES[1]].tolist() == [1, 2]
    before = columns(user)
    user.run()
    user.open_tab("Objects")
    assert columns(user) == before

    user.open_tab("Save")
    user.press_and_name_file("Save project…", tmp_path / "film.mmseg")
    with user.answering("Open"):
        user.open(tmp_path / "film.mmseg")
    user.open_tab("Objects")
    user.follow()
    assert columns(user) == before
    assert user.panels.objects.assay.note.text() == "positive: 3 of 30 objects, or 10.0%."
    assert user.layer("assay").data[:, *CENTRES[1]].tolist() == [1, 2]
