"""Meshes, shares and maps of a volume, by clicks."""

import csv
import threading

import dask.array
import numpy as np
import pytest
from napari.layers import Surface
from scipy import ndimage

from napari_mmseg import api, class_mesh, connectivity_table, read_image
from napari_mmseg.volumes import blocks, lighting

SPACING = (2.0, 1.0, 1.0)
DISC = np.hypot(*np.ogrid[-24:24, -32:32]) < 22


@pytest.fixture
def pores():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 48, 64)), (2, 4, 4))
    return field < np.quantile(field, 0.3)


@pytest.fixture
def volume(pores):
    light = np.linspace(0.8, 1.2, 64)
    return (np.where(pores, 400, 1000) * light + np.random.default_rng(1).normal(0, 30, pores.shape)).astype("u2")


@pytest.fixture(params=["in memory", "in tiles"])
def core(request, user, volume, monkeypatch):
    """A user with a result on a volume that a flat disc masks."""
    if request.param == "in tiles":
        monkeypatch.setattr(api, "memory_needed", lambda *_: 2**50)
        volume = dask.array.from_array(volume, 32)
    user.viewer.add_image(volume, name="core", scale=SPACING, units="um", axis_labels=tuple("zyx"), translate=(4, 0, 0))
    user.viewer.add_labels(DISC.astype(np.uint8), name="disc", units="um", visible=False)
    user.press("Channels, axes and mask")
    user.choose(user.panels.inputs.mask, "disc")
    user.press("Channels, axes and mask")
    user.press("Settings")
    user.set(n_classes=2)
    user.press("Settings")
    user.run()
    assert user.work.result.is_tiled == (request.param == "in tiles")
    return user


def surfaces(user):
    return [layer for layer in user.viewer.layers if isinstance(layer, Surface)]


def test_porosity_and_a_mesh(core, pores, tmp_path):
    core.open_tab("Explore")
    sheet = core.panels.shares.sheet
    core.press("Connectivity")
    assert sheet.table.content.columns == connectivity_table(core.state)
    core.press("Partial volumes")
    assert sheet.table.content.columns["partial-volume share"][0] == pytest.approx(pores[:, DISC].mean(), abs=0.005)
    core.press("Slices")
    assert sheet.table.content.columns["share"][::2] == pytest.approx(pores[:, DISC].mean(axis=1), abs=0.01)
    assert len(sheet.plot.plotItem.listDataItems()) == 2
    core.choose(sheet.axis, "Along y")
    core.settle()
    core.press_and_name_file("Save table…", tmp_path / "slices")
    with (tmp_path / "slices.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["y (µm)"]) for row in csv.DictReader(file)][::2] == list(range(48))

    mesh = class_mesh(core.state, 1)
    for _ in range(2):
        core.press("Surface")
    (surface,) = surfaces(core)
    assert core.status == f"The surface of Class 1 has {mesh.describe()}."
    middle = len(mesh.vertices) // 2
    assert surface.data_to_world(surface.vertices[middle]) == pytest.approx(mesh.vertices[middle] + (4, 0, 0), abs=1e-4)
    assert core.viewer.dims.range[0] == (4, 62, 2)
    assert (core.viewer.dims.ndisplay, core.viewer.layers["core"].visible) == (3, False)
    core.press_and_name_file("Mesh…", tmp_path / "pores")
    assert core.status == f"Saved {tmp_path / 'pores.stl'}, with {mesh.describe()}."
    assert (tmp_path / "pores.stl").stat().st_size == 84 + 50 * len(mesh.faces)
    if core.work.result.is_tiled:
        core.open_tab("Classes")
    else:
        core.viewer.dims.ndisplay = 2
    assert [layer.name for layer in core.viewer.layers if not layer.visible and "left" not in layer.name] == ["disc"]


@pytest.mark.parametrize("core", ["in memory"], indirect=True)
def test_the_controls_of_a_volume_fit_a_small_screen(core):
    core.viewer.window.resize(1366, 700)
    for tab in ("Explore", "Save"):
        core.open_tab(tab)
        assert core.dock.horizontalScrollBar().maximum() == core.dock.verticalScrollBar().maximum() == 0


def test_the_surface_of_the_object_whose_row_is_clicked(core):
    core.open_tab("Objects")
    core.choose_classes(1)
    core.press("Find objects")
    core.click_cell(core.panels.objects.table, 0)
    layer = core.layer("objects")
    voxels = np.argwhere(np.asarray(layer.data[0] if layer.multiscale else layer.data) == layer.selected_label)
    core.open_tab("Explore")
    core.choose(core.panels.mesh.which, "The selected object")
    core.press("Surface")
    (surface,) = surfaces(core)
    assert surface.vertices.min(axis=0) == pytest.approx(voxels.min(axis=0), abs=0.51)
    assert surface.vertices.max(axis=0) == pytest.approx(voxels.max(axis=0), abs=0.51)


def test_maps_are_saved(core, pores, tmp_path):
    core.open_tab("Save")
    names = {"Posteriors…": "p.nii.gz", "Fractions…": "f.zarr", "Unshaded…": "u.tif", "Overlay…": "o.tif"}
    for button, name in names.items():
        core.press_and_name_file(button, tmp_path / name)
        assert core.status == f"Saved {tmp_path / name}"
    assert np.asarray(read_image(tmp_path / "f.zarr").data)[0].sum() == pytest.approx((pores & DISC).sum(), rel=0.05)
    assert np.asarray(read_image(tmp_path / "u.tif").data)[~pores & DISC].std() < 35


def test_a_long_save_shows_its_progress_and_can_be_stopped(user, volume, tmp_path, monkeypatch):
    user.viewer.add_image(volume, name="core")
    user.run()
    user.open_tab("Save")
    read, may_go_on, regions = lighting.EvenLight.read, threading.Event(), []

    def held_up(self, region):
        regions.append(region)
        if len(regions) > 6:
            may_go_on.wait(60)
        return read(self, region)

    monkeypatch.setattr(blocks, "BLOCK_PIXELS", 2**11)
    monkeypatch.setattr(lighting.EvenLight, "read", held_up)
    with user.answering(tmp_path / "even.tif"):
        user.press("Unshaded…", settle=False)
    user.wait_until(user.panels.chores.isVisible)
    assert user.status.startswith("Computing the unshaded image: ")
    task = user.session.chores.latest.task
    user.press("Stop saving")
    may_go_on.set()
    task.wait()
    assert (user.status, user.panels.chores.isVisible()) == ("Stopped saving.", False)
    assert len(regions) < 45 / 2
    assert not list(tmp_path.iterdir())


def test_the_selected_object_of_the_frame_on_screen(user):
    frames = np.random.default_rng(0).normal(50, 3, (2, 20, 2, 40, 40)).astype(np.float32)
    frames[0, 3:12, :, 5:15, 5:15] += 100
    frames[1, 8:17, :, 22:34, 20:30] += 100
    user.viewer.add_image(frames, name="cubes", axis_labels=tuple("tzcyx"))
    user.run()
    user.open_tab("Explore")
    user.choose(user.panels.mesh.which, "The selected object")
    user.press("Surface")
    assert "no objects yet" in user.status
    user.open_tab("Objects")
    user.press("Find objects")
    user.viewer.dims.set_point(0, 1)
    user.layer("objects").selected_label = int(user.layer("objects").data[1].max())
    user.open_tab("Explore")
    user.press("Surface")
    (surface,) = surfaces(user)
    assert surface.vertices.min(axis=0)[[0, 1, 3, 4]] == pytest.approx((1, 7.5, 21.5, 19.5), abs=0.01)
    assert surface.vertices.max(axis=0)[[0, 1, 3, 4]] == pytest.approx((1, 16.5, 33.5, 29.5), abs=0.01)
    assert set(user.viewer.dims.displayed) == {1, 3, 4}


def test_a_flat_image_offers_no_mesh(done):
    done.open_tab("Explore")
    assert not done.panels.mesh.isVisible()
    done.press("Connectivity")
    assert done.panels.shares.sheet.table.content.columns["connected along y"] == [1, 1, 0]
    done.layer("labels").paint((5, 5), 3)
    done.settle()
    assert done.panels.shares.sheet.isHidden()
