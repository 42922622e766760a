import threading

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import LocalCluster
from qtpy.QtCore import Qt

from napari_mmseg import segment
from napari_mmseg.document.axes import Role, guess_roles
from napari_mmseg.files.read import read_labels
from napari_mmseg.gui.napari_layers import transform_of

LETTERS = {Role.SPACE: "s", Role.CHANNEL: "c", Role.TIME: "t"}


@pytest.mark.parametrize(
    ("shape", "names", "scale", "expected"),
    [
        ((64, 64), "", None, "ss"),
        ((3, 64), "", None, "ss"),
        ((30, 64, 64), "", None, "sss"),
        ((2, 64, 64), "", None, "css"),
        ((64, 64, 2), "", None, "ssc"),
        ((2, 64, 64), "zyx", None, "sss"),
        ((3, 64, 64), "", (5, 1, 1), "sss"),
        ((30, 64, 64), "tyx", None, "tss"),
        ((25, 2, 50, 50), "", None, "scss"),
        ((10, 25, 50, 50), "", None, "tsss"),
        ((10, 25, 6, 50, 50), "", None, "tscss"),
        ((1, 1, 25, 50, 50), "", None, "sssss"),
    ],
)
def test_guesses(shape, names, scale, expected):
    roles = guess_roles(shape, names or ["-1"] * len(shape), scale or [1] * len(shape), rgb=False)
    assert "".join(LETTERS[role] for role in roles) == expected


def test_layers_take_the_units_and_the_whole_transform(user, image):
    affine = np.array([[2, 0.3, 5], [0, 2, -7], [0, 0, 1]])
    layer = user.viewer.add_image(
        image, scale=(0.5, 0.25), translate=(3, 4), rotate=30, shear=[0.2], affine=affine, units="um"
    )
    user.run()
    user.add_maps()
    assert len(user.viewer.layers) >= 5
    for output in user.viewer.layers:
        for pixel in ((0, 0), (5, 0), (3, 7)):
            np.testing.assert_allclose(output.data_to_world(pixel), layer.data_to_world(pixel), atol=1e-9)
            np.testing.assert_allclose((transform_of(output).to_world() @ [*pixel, 1])[:2], layer.data_to_world(pixel))
        assert output.units == layer.units
    assert "area (µm²)" in user.panels.classes.model.headings


def test_a_guess_is_shown_and_can_be_overruled(user, image):
    stack = np.stack([image, image[::-1, ::-1], image[:, ::-1]])
    user.viewer.add_image(stack)
    assert user.panels.image.summary.text() == "Image 72 × 96, 3 channels: channel 1, channel 2, channel 3"
    user.run()
    np.testing.assert_array_equal(user.layer("labels").data, segment(stack, channel_axis=0).labels)

    user.press("Channels, axes and mask")
    user.panels.inputs.channel_list.item(1).setCheckState(Qt.CheckState.Unchecked)
    user.run()
    np.testing.assert_array_equal(user.state.image.channels, stack[[0, 2]])

    for role, summary, axes in [
        (Role.TIME, "Image 72 × 96, 1 channel, 3 frames", {"time_axis": 0}),
        (Role.SPACE, "Volume 3 × 72 × 96, 1 channel", {}),
    ]:
        user.choose(user.panels.inputs.role_boxes[0], role.value)
        assert user.panels.image.summary.text() == summary
        user.run()
        np.testing.assert_array_equal(user.layer("labels").data, segment(stack, **axes).labels)


def test_an_inner_channel_axis_keeps_the_labels_on_their_slice(user, image):
    volume = np.stack([np.roll(image, 4 * z, axis=1) for z in range(6)])
    stack = np.stack([volume, 300 - volume[:, ::-1]], axis=1)
    user.viewer.add_image(stack, scale=(3, 1, 1, 1))
    user.run()
    labels = segment(stack, channel_axis=1, spacing=(3, 1, 1)).labels
    for channel in (0, 1):
        np.testing.assert_array_equal(user.layer("labels").data[:, channel], labels)
    user.layer("labels").paint((2, 1, 5, 5), 9)
    user.follow()
    assert user.work.own.painted().state.labels[2, 5, 5] == 9


def test_several_layers_as_channels(user, image):
    user.viewer.add_image(image[::-1, ::-1], name="actin")
    user.viewer.add_image(np.zeros((5, 5)), name="other size")
    user.viewer.add_image(image, name="dapi")
    channels = user.panels.inputs.channel_list
    assert [channels.item(n).text() for n in range(channels.count())] == ["actin", "dapi"]
    channels.item(0).setCheckState(Qt.CheckState.Checked)
    user.run()
    np.testing.assert_array_equal(user.state.image.channels, [image[::-1, ::-1], image])
    assert {"mean actin", "sd dapi"} <= set(user.panels.classes.model.headings)

    user.press("Channels, axes and mask")
    channels.selectAll()
    user.click_cell(channels, 0, x=10)
    user.press("Run")
    assert "No channel is ticked" in user.status


def test_transparent_pixels_are_left_out(user, image):
    rgba = np.clip(image[..., None] * [1, 0.7, 0.4, 9], 0, 255).astype(np.uint8)
    rgba[:10, :, 3] = 0
    user.viewer.add_image(rgba)
    user.run()
    assert len(user.state.image.channels) == 3
    np.testing.assert_array_equal(user.layer("labels").data > 0, rgba[..., 3] > 0)


def test_grey_stored_as_rgb_is_one_channel(user, image):
    user.viewer.add_image(np.dstack([image.astype(np.uint8)] * 3))
    user.run()
    np.testing.assert_array_equal(user.state.image.channels, [image.astype(np.uint8)])


def test_a_duplicate_of_our_labels_can_be_the_mask(done):
    data, style, _ = done.layer("labels").as_layer_data_tuple()
    done.viewer.add_labels(data * (data > 1), **style | {"name": "copy"})
    done.choose(done.panels.inputs.mask, "copy")
    done.run()
    assert done.state.n_classes == 2


def test_masks_count_as_they_are_seen(user, image):
    viewer, picker = user.viewer, user.panels.inputs.mask
    viewer.add_image(np.stack([image] * 6), scale=(2, 0.5, 0.5), translate=(0, 10, 10))
    expected = np.zeros((6, 72, 96), bool)
    expected[:, 20:41, 30:61] = True

    corners = np.array([[19.9, 24.9], [19.9, 40.1], [30.1, 40.1], [30.1, 24.9]])
    viewer.add_shapes([corners], shape_type="rectangle", name="flat")
    viewer.add_shapes([np.column_stack([[4] * 4, corners])], shape_type="rectangle", name="on a slice")
    viewer.add_labels(expected[0].astype(np.uint8), scale=(0.5, 0.5), translate=(10, 10), name="same grid")
    viewer.add_labels(np.pad(expected, [(0, 0), (20, 3), (20, 0)]).astype(np.uint8), scale=(2, 0.5, 0.5), name="wider")
    for name in ("flat", "on a slice", "same grid", "wider"):
        user.choose(picker, name)
        user.run()
        np.testing.assert_array_equal(user.layer("labels").data > 0, expected, name)

    viewer.add_shapes([corners], shape_type="ellipse", name="oval")
    user.choose(picker, "oval")
    user.run()
    assert user.state.image.inside.sum() == pytest.approx(6 * np.pi / 4 * 20.4 * 30.4, rel=0.02)

    viewer.add_labels(np.ones((5, 5), np.uint8), name="small")
    viewer.add_labels(np.zeros((6, 72, 96), np.uint8), scale=(2, 0.5, 0.5), translate=(0, 10, 10), name="blank")
    viewer.add_shapes(name="none drawn")
    for name, words in [("small", "does not cover"), ("blank", "mask is empty"), ("none drawn", "no rectangle")]:
        user.choose(picker, name)
        user.press("Run")
        assert words in user.status


def test_preview_fits_what_is_on_screen_and_follows_the_settings(user, image):
    stack = np.stack([image + z for z in range(8)])
    layer = user.viewer.add_image(stack, scale=(1, 2, 2), translate=(0, 5, 5))
    user.viewer.dims.set_point(0, 6)
    user.viewer.scene.camera.zoom *= 2
    user.pause_for(0.3)
    user.press("Preview here")
    labels = user.layer("labels")
    z, y, x = np.rint(layer.world_to_data(labels.data_to_world((0, 0, 0)))).astype(int)
    depth, height, width = labels.data.shape
    assert (z, depth) == (6, 1)
    assert 0 < x < x + width < 96
    np.testing.assert_array_equal(user.state.image.channels[0], stack[6:7, y : y + height, x : x + width])
    assert user.status.startswith("Preview")

    user.set(n_classes=2)
    user.wait_until(lambda: user.state.n_classes == 2)
    user.viewer.dims.set_point(0, 2)
    user.wait_until(lambda: user.work.result.source.region[0] == slice(2, 3))
    user.settle()
    assert user.layer("labels") is labels
    assert labels.data_to_world((0, 0, 0))[0] == 2
    assert [step.title for step in user.document.past] == ["the preview", "changing the setting “Classes”"]
    user.run()
    assert user.layer("labels").data.shape == stack.shape


def test_lazy_multiscale_layers_with_singleton_axes_are_read_off_the_main_thread(user, image):
    readers = []

    def read(block):
        readers.append(threading.current_thread())
        return block

    fine = da.from_array(image[None, None], chunks=40).map_blocks(read, meta=np.empty((0,) * 4, np.float32))
    layer = user.viewer.add_image([fine, da.from_array(image[None, None, ::2, ::2])], contrast_limits=(0, 255))
    layer.visible = False  # so that napari itself reads nothing
    readers.clear()
    with dask.config.set(scheduler="synchronous"):
        user.run()
    assert readers
    assert threading.main_thread() not in readers
    np.testing.assert_array_equal(user.layer("labels").data[0, 0], segment(image).labels)


def test_an_image_beyond_memory_gives_a_lazy_layer(user, image, truth, monkeypatch, tmp_path):
    monkeypatch.setenv("MMSEG_MEMORY", "32MiB")
    user.viewer.add_image(da.from_array(np.tile(image, (2, 25)), chunks=256), contrast_limits=(0, 255))
    user.run()
    assert "tiles" in user.status
    fine, coarse = user.layer("labels").data
    assert isinstance(fine, da.Array)
    labels = fine.compute()
    assert (labels == np.tile(truth, (2, 25))).mean() > 0.99
    np.testing.assert_array_equal(coarse, labels[::2, ::2])
    assert user.display.view.frame.table["pixels"] == np.bincount(labels.ravel())[1:].tolist()
    user.rename(1, "pore")
    user.open_tab("Explore")
    assert user.panels.profiles.densities.plot.densities is not None
    user.open_tab("Objects")
    assert user.button("Find objects").isEnabled()
    assert not user.panels.object_sources.isVisible()
    user.open_tab("Save")
    user.press_and_name_file("Labels…", tmp_path / "big.zarr")
    np.testing.assert_array_equal(read_labels(tmp_path / "big.zarr"), labels)


def test_tiles_go_to_the_cluster_that_is_named(user, image, truth, monkeypatch):
    monkeypatch.setenv("MMSEG_MEMORY", "32MiB")
    user.viewer.add_image(da.from_array(np.tile(image, (2, 25)), chunks=256), contrast_limits=(0, 255))
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        user.type_into(user.panels.settings.cluster, cluster.scheduler_address)
        user.run()
        assert cluster.workers[0].state.executed_count > 1
    assert (user.layer("labels").data[0].compute() == np.tile(truth, (2, 25))).mean() > 0.99
