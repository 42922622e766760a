import numpy as np
from napari.layers import Tracks
from PIL import Image
from qtpy.QtWidgets import QApplication
from studies import rows_of, save_channels, save_film

from napari_mmseg import load_project
from napari_mmseg.cli import main


def tracks_layers(user):
    return [layer for layer in user.viewer.layers if isinstance(layer, Tracks)]


def test_tracked_objects_keep_their_colour_and_get_a_tracks_layer(user, tmp_path):
    save_film(tmp_path / "in" / "a.tif")
    user.open(tmp_path / "in" / "a.tif")
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")
    user.press("Track")
    assert user.panels.objects.tracks.summary.text() == "4 tracks, 1 division."
    objects, (tracks,) = user.layer("objects"), tracks_layers(user)

    def colours(*places):
        return {tuple(objects.get_color(objects.data[place])) for place in places}

    path = [(0, 60, 40), (1, 50, 52), (2, 40, 64), (3, 30, 76)]
    assert (len(colours(*path)), len(colours((3, 18, 29), (3, 46, 31), path[3]))) == (1, 3)
    assert (tracks.graph, tracks.scale.tolist()) == ({3: [1], 4: [1]}, [1, 0.5, 0.5])
    np.testing.assert_allclose(tracks.data[tracks.data[:, 0] == 2, 1:], path, atol=0.5)
    np.testing.assert_allclose(tracks.track_colors[tracks.data[:, 0] == 2], [*colours(*path)] * 4, atol=0.01)

    user.press_and_name_file("Save table…", tmp_path / "window.csv")
    user.open_tab("Save")
    user.press("Copy as Python")
    exec(QApplication.clipboard().text(), script := {})
    user.press_and_name_file("Save project…", tmp_path / "film.mmseg")
    assert "tracks" not in user.status
    expected = [int(row["track"]) for row in rows_of(tmp_path / "window.csv")]
    assert script["table"]["track"] == load_project(tmp_path / "film.mmseg").object_table["track"] == expected
    user.run_folder(tmp_path / "in", tmp_path / "out")
    assert (tmp_path / "out" / "a.objects.csv").read_bytes() == (tmp_path / "window.csv").read_bytes()

    user.frame.raise_()
    user.open_tab("Objects")
    user.press("Track")
    assert (tracks_layers(user), len(colours(*path))) == ([], 4)
    user.press("Undo")
    assert len(tracks_layers(user)) == 1
    user.viewer.layers.remove("a")
    user.settle()
    assert tracks_layers(user) == []


def test_the_window_a_batch_and_the_command_line_write_the_same_exports(user, tmp_path):
    save_channels(tmp_path / "in", "A01_{}", 5)
    user.open(tmp_path / "in" / "A01_dapi.tif")
    user.press("Channels, axes and mask")
    user.untick("signal")
    user.run()
    user.open_tab("Save")
    assert not user.button("For QuPath…").isEnabled()
    user.open_tab("Objects")
    user.press("Find objects")
    assert not user.panels.objects.tracks.isVisible()
    user.viewer.layers["A01 dapi"].colormap = "blue"
    user.viewer.layers["A01 signal"].visible = False
    user.open_tab("Save")
    files = {"Figure…": "A01.figure.png", "For QuPath…": "A01.objects.geojson", "For Fiji…": "A01.rois.zip"}
    for button, name in files.items():
        user.press_and_name_file(button, tmp_path / name)
    red, green, blue = np.asarray(Image.open(tmp_path / "A01.figure.png"))[24 * 5, 20 * 5]
    assert (red, green, blue > 150) == (0, 0, True)
    batch = user.run_folder(tmp_path / "in", tmp_path / "out")
    for text in ("Figures", "For QuPath", "For Fiji", "Run batch"):
        user.press(text, within=batch)
    user.wait_until(lambda: not batch.busy)
    user.frame.raise_()
    user.press_and_name_file("Save recipe…", tmp_path / "recipe.json")
    assert (
        main(["segment", str(tmp_path / "in"), "-o", str(tmp_path / "cli"), "--recipe", str(tmp_path / "recipe.json")])
        == 0
    )
    for name in files.values():
        ours = (tmp_path / name).read_bytes().replace(b" (px)", b"").replace(rb" (px\u00b2)", b"")
        assert ours == (tmp_path / "out" / name).read_bytes() == (tmp_path / "cli" / name).read_bytes()
