import numpy as np
import pytest
from scipy import ndimage

from napari_mmseg import SparseLabels, class_table, segment, steering
from napari_mmseg.api import run_model
from napari_mmseg.core.limits import MEMORY_VARIABLE
from napari_mmseg.core.regions import whole_of
from napari_mmseg.learning import lazy_features
from napari_mmseg.methods.base import finish, outcome
from napari_mmseg.scale import tiles
from napari_mmseg.scale.looking import has_drafts, look_at, within_memory
from napari_mmseg.scale.state import TiledState


class Counted:
    """A lazy array that counts the pixels which are read from it."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.n_read = array, array.shape, array.dtype, 0

    def __getitem__(self, index):
        self.n_read += self.array[index].size
        return self.array[index]


def textures(shape):
    """Three bands along the last axis: a dark one, and two that are equally bright but differ in their grain."""
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    smooth = ndimage.gaussian_filter(noise, 1.5)
    truth = np.broadcast_to(1 + 3 * np.arange(shape[-1]) // shape[-1], shape)
    return np.choose(truth - 1, [50 + 10 * noise, 150 + 15 * noise, 150 + 15 * smooth / smooth.std()]), truth


def strokes_on(shape):
    """In a volume, the last stroke lies in another plane than the first two."""
    strokes, sixth = SparseLabels(shape), shape[-1] // 6
    for label in 1, 2, 3:
        across = slice((2 * label - 1) * sixth - 4, (2 * label - 1) * sixth + 4)
        place = (slice(10, 40), 20) if label == 3 else (5 * label, slice(10, 40))
        strokes[*(place if len(shape) == 3 else [slice(10, 70)]), across] = label
    return strokes


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_PIXELS", 2**17)
    monkeypatch.setattr(tiles, "_HALOS", 1)
    monkeypatch.setattr(lazy_features, "_BLOCK_PIXELS", 2**14)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("shape", [(300, 900), (48, 48, 240)])
def test_a_learnt_model_gives_the_same_labels_in_tiles(shape):
    (image, _), mask = textures(shape), np.ones(shape, bool)
    mask[..., 44:47, 100:140] = False
    model = segment(image, mask=mask, strokes=strokes_on(shape), features="filters").model
    tiled = finish(run_model(model, image, mask=mask, tiled=True))
    assert tiled.labels.npartitions > 1
    assert np.mean(tiled.labels.compute() != model.apply(image, mask=mask).labels) < 1e-5


@pytest.mark.parametrize("shape", [(300, 900), (48, 48, 240)])
@pytest.mark.parametrize("comes_first", [True, False])
def test_strokes_in_any_plane_teach_a_result_in_tiles(shape, comes_first):
    (image, truth), strokes = textures(shape), strokes_on(shape)
    if comes_first:
        result = steering.in_stroke_order(segment(image, strokes=strokes, tiled=True))
    else:
        result = finish(steering.refine(segment(image, n_classes=2, tiled=True), strokes))
    assert isinstance(result, TiledState)
    assert np.mean(result.labels.compute() == truth) > 0.95


def test_a_painted_pixel_keeps_its_class_in_tiles():
    (image, _), strokes = textures((300, 900)), strokes_on((300, 900))
    strokes[200, 100] = 3
    result = finish(steering.refine(segment(image, n_classes=2, tiled=True), strokes))
    assert result.labels[200, 98:101].compute().tolist() == [1, 1, 3]
    assert outcome(look_at(result, np.s_[200:202, 98:101])).labels[0].tolist() == [1, 1, 3]


def test_a_further_stroke_reads_only_the_pixels_around_it():
    image, strokes = Counted(textures((1500, 1500))[0]), strokes_on((1500, 1500))
    result, view = finish(steering.refine(segment(image, n_classes=2, tiled=True), strokes)), np.s_[0:400, 600:1400]
    outcome(look_at(result, view))
    image.n_read, strokes[300:303, 1200:1240] = 0, 3
    result = finish(steering.refine(result, strokes))
    assert 0 < image.n_read < 250**2
    image.n_read = 0
    assert outcome(look_at(result, view)).labels[350, 700] == 3
    assert image.n_read == 0


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("is_learnt", [True, False])
def test_a_region_of_a_plane_has_the_maps_of_the_tiles(is_learnt):
    image, region = textures((300, 900))[0], np.s_[20:277, 250:700]
    result = segment(image, strokes=strokes_on(image.shape) if is_learnt else None, tiled=True)
    seen = outcome(look_at(result, region))
    assert not has_drafts(result)
    assert np.mean(seen.labels != result.labels[region].compute()) < 1e-4
    for name in "posterior", "local_weights", "edge_strength":
        assert np.abs(getattr(seen, name) - getattr(result, name)[..., *region].compute()).mean() < 1e-3


@pytest.mark.parametrize("axis", [0, 1])
def test_the_draft_of_a_slice_is_near_the_tiles(axis):
    image = textures((48, 48, 240))[0]
    result = segment(image, strokes=strokes_on(image.shape), tiled=True)
    region = tuple(slice(30, 31) if each == axis else part for each, part in enumerate(whole_of(image.shape)))
    assert has_drafts(result)
    assert np.mean(outcome(look_at(result, region)).labels == result.labels[region].compute()) > 0.99
    assert steering.next_stroke(result, region)[axis] == 30


def test_the_frames_of_a_film_in_tiles_train_one_model():
    image, truth = textures((4, 120, 300))
    strokes = SparseLabels(image.shape)
    for label in 1, 2, 3:
        strokes[label, 20:90, 100 * label - 54 : 100 * label - 46] = label
    result = steering.in_stroke_order(segment(image, time_axis=0, strokes=strokes, tiled=True))
    assert np.mean(result.labels[0].compute() == truth[0]) > 0.93


@pytest.mark.parametrize("has_learnt", [False, True])
def test_a_result_moves_to_tiles_when_its_features_would_not_fit(monkeypatch, has_learnt):
    (image, truth), strokes = textures((1500, 1500)), strokes_on((1500, 1500))
    result = segment(image, n_classes=2)
    if has_learnt:
        result = finish(steering.refine(result, strokes.with_values(np.minimum(strokes.values, 2))))
    monkeypatch.setenv(MEMORY_VARIABLE, "250MiB")
    result = finish(steering.refine(result, strokes))
    assert isinstance(result, TiledState)
    assert np.mean(result.labels[700:800].compute() == truth[700:800]) > 0.95
    assert class_table(result)["mean"] == pytest.approx([50, 150, 150], abs=1)
    assert within_memory(result, whole_of(image.shape))[0].start > 0


def test_strokes_outside_the_mask_teach_nothing():
    (image, truth), strokes = textures((300, 900)), strokes_on((300, 900))
    image[250:] = np.nan
    strokes[260:290, :300] = 3
    result = finish(steering.refine(segment(image, n_classes=2, tiled=True), strokes))
    labels = result.labels.compute()
    assert not labels[250:].any()
    assert np.mean(labels[:250] == truth[:250]) > 0.95


@pytest.mark.parametrize("comes_first", [True, False])
def test_a_value_that_lies_wholly_outside_the_mask_starts_no_class(comes_first):
    image, strokes = textures((300, 900))[0], strokes_on((300, 900))
    image[250:], strokes[260:290, :300] = np.nan, 4
    if comes_first:
        result = segment(image, strokes=strokes, n_classes=3, tiled=True)
    else:
        result = finish(steering.refine(segment(image, n_classes=2, tiled=True), strokes))
    assert result.n_classes == 3
