"""One 2-D mask serves every slice of a volume."""

import pickle

import nibabel
import numpy as np
import pytest
import zarr
from PIL import Image

from napari_mmseg import read_image, segment
from napari_mmseg.core.source import open_source
from napari_mmseg.files.masks import read_mask

DISC = np.hypot(*np.ogrid[-24:24, -32:32]) < 22


@pytest.mark.parametrize("tiled", [False, True])
def test_every_slice_is_labelled_within_it(core, tiled):
    labels = np.asarray(segment(core[0], mask=DISC, n_classes=2, tiled=tiled).labels)
    assert ((labels > 0) == DISC).all()


@pytest.mark.parametrize(
    ("shape", "time_axis", "mask", "expected"),
    [
        ((48, 64, 5), None, DISC, DISC[..., None]),
        ((48, 5, 64), None, zarr.create_array({}, data=DISC), DISC[:, None]),
        ((48, 48, 64), None, DISC[:, None], DISC[:, None]),
        ((48, 5, 48, 64), 0, DISC, DISC),
        ((48, 48, 64), 1, DISC, DISC[:, None]),
    ],
)
def test_its_shape_says_which_axis_it_runs_through(shape, time_axis, mask, expected):
    source = open_source(np.ones(shape), None, time_axis, mask, None)
    region = tuple(slice(1, size - 1) for size in shape)
    assert (source.whole().inside == expected).all()
    assert np.array_equal(source.read(region).inside, np.broadcast_to(expected, shape)[region])


def test_a_shape_that_fits_two_ways_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"mask\[None, :, :\] or mask\[:, None, :\] does"):
        segment(np.ones((48, 48, 64)), mask=DISC)
    with pytest.raises(ValueError, match="The mask has shape"):
        segment(np.ones((5, 64, 48)), mask=DISC)


def test_it_is_never_copied_to_full_size():
    volume = zarr.create_array({}, shape=(10**6, 48, 64), chunks=(100, 48, 64), dtype="u1")
    source = open_source(volume, None, None, np.broadcast_to(DISC, volume.shape), None)
    sent = pickle.dumps(source)
    assert len(sent) < 20_000
    assert (pickle.loads(sent).read((slice(500, 503), slice(0, 48), slice(0, 64))).inside == DISC).all()


def test_a_picture_masks_y_and_x_of_a_file_in_any_order(tmp_path):
    nibabel.Nifti1Image(np.ones((64, 48, 64), np.uint8), np.eye(4)).to_filename(tmp_path / "xyz.nii")
    Image.fromarray(DISC).save(tmp_path / "disc.png")
    mask = read_mask(tmp_path / "disc.png", read_image(tmp_path / "xyz.nii"))
    assert (mask.shape, mask.strides[2]) == ((64, 48, 64), 0)
    assert np.array_equal(mask[..., 9], DISC.T)
