"""A model's filters keep their physical size on an image with other pixels."""

import documents
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from napari_mmseg import load_model, load_project, segment, steering
from napari_mmseg.api import run_model
from napari_mmseg.batch import Recipe
from napari_mmseg.document.commands import fits, layers
from napari_mmseg.document.project.file import write_project
from napari_mmseg.methods.base import finish

WIDTH = 96  # µm


def specimen(step, seed=0):
    """Return an image whose left half has a finer grain than its right half, and the labels 1 and 2 of those."""
    side, rng = round(WIDTH / step), np.random.default_rng(seed)
    truth = 1 + (np.indices((side, side))[1] >= side / 2)
    fine, coarse = (ndimage.gaussian_filter(rng.normal(size=(side, side)), size / step) for size in (0.6, 1.3))
    return (1000 + 100 * np.where(truth == 1, fine / fine.std(), coarse / coarse.std())).astype(np.float32), truth


def strokes_on(truth):
    side, strokes = len(truth), np.zeros(truth.shape, np.uint8)
    for column in (side // 4, 3 * side // 4):
        strokes[10:-10, column : column + 5] = truth[0, column]
    return strokes


def agreement(labels, truth):
    return np.mean(np.asarray(labels) == truth)


def saved(path, step, unit="µm", factor=1):
    sizes = {f"PhysicalSize{axis}": step * factor for axis in "XY"} | {f"PhysicalSize{axis}Unit": unit for axis in "XY"}
    image, truth = specimen(step, seed=1)
    tifffile.imwrite(path, image, ome=True, metadata={"axes": "YX"} | sizes)
    return truth


@pytest.fixture(scope="module")
def taught():
    image, truth = specimen(0.5)
    result = segment(image, strokes=strokes_on(truth), spacing=(0.5, 0.5), features="filters")
    assert agreement(result.labels, truth) > 0.95
    return result


@pytest.mark.parametrize("step", [0.25, 0.7])
def test_a_saved_model_follows_the_pixel_size(taught, step, tmp_path):
    taught.model.save(tmp_path / "model.json")
    model, (image, truth) = load_model(tmp_path / "model.json"), specimen(step, seed=1)
    assert agreement(model.apply(image, spacing=(step, step)).labels, truth) > 0.9
    assert agreement(model.apply(image).labels, truth) < 0.85  # Without a size, the filters stay as they are.


def test_a_model_that_has_followed_one_size_follows_the_next(taught):
    finer = taught.model.apply(specimen(0.25)[0], spacing=(0.25, 0.25)).model
    image = specimen(0.5, seed=1)[0]
    again, direct = (model.apply(image, spacing=(0.5, 0.5)).labels for model in (finer, taught.model))
    assert np.array_equal(again, direct)


def test_tiles_follow_it_too(taught):
    image = specimen(0.3, seed=1)[0]
    whole, tiled = (finish(run_model(taught.model, image, spacing=(0.3, 0.3), tiled=each)) for each in (False, True))
    assert agreement(tiled.labels, whole.labels) > 0.999


def test_a_suggestion_follows_it():
    model = segment(specimen(0.5)[0], spacing=(0.5, 0.5), preset="roughness", n_classes=2).model
    image, truth = specimen(0.25, seed=1)
    assert model.apply(image, spacing=(0.25, 0.25)).model.features.zoom == 2
    assert agreement(model.apply(image, spacing=(0.25, 0.25)).labels, truth) > 0.85


def test_a_size_that_the_features_cannot_follow_is_refused(taught):
    image = specimen(0.5)[0]
    with pytest.raises(ValueError, match=r"pixel size of 0\.5, and this image's is 2, but its filters"):
        taught.model.apply(image, spacing=(2, 2))
    texture = segment(image, spacing=(0.5, 0.5), preset="texture", n_classes=2).model
    with pytest.raises(ValueError, match="preset texture cannot follow"):
        texture.apply(image, spacing=(0.25, 0.25))


def test_classes_of_plain_values_take_any_size():
    image = documents.cells()
    result = segment(image, spacing=(0.5, 0.5))
    assert np.array_equal(result.model.apply(image, spacing=(40, 40)).labels, result.labels)


def test_strokes_on_images_of_two_sizes_train_one_model(taught):
    image, truth = specimen(0.25, seed=1)
    carried = taught.model.apply(image, spacing=(0.25, 0.25))
    one_class = np.where(truth == 1, strokes_on(truth), 0)
    *_, result = steering.refine(carried, one_class, others=[(taught, strokes_on(specimen(0.5)[1]))])
    assert agreement(result.labels, truth) > 0.9
    image, truth = specimen(0.5, seed=2)
    assert agreement(result.model.apply(image, spacing=(0.5, 0.5)).labels, truth) > 0.9


def test_the_window_and_its_recipe_convert_the_units(tmp_path):
    first, second = saved(tmp_path / "a.ome.tif", 0.5), saved(tmp_path / "b.ome.tif", 0.25, "nm", 1000)
    document = documents.with_file(tmp_path / "a.ome.tif")
    documents.run(document)
    for label in (1, 2):
        documents.paint(document, label, np.flatnonzero(strokes_on(first) == label))
    documents.teach(document)
    write_project(document.work, tmp_path / "a.mmseg")
    recipe = load_project(tmp_path / "a.mmseg").recipe
    assert agreement(Recipe(model=recipe.model).apply(tmp_path / "b.ome.tif").result.labels, second) > 0.9

    (layer,) = documents.with_file(tmp_path / "b.ome.tif").work.layers.values()
    layers.add_layer(document, layer)
    layers.choose_image(document, layer.id)
    fits.carry_to_chosen(document.work).run(document)
    assert agreement(document.work.result.state.labels, second) > 0.9
    write_project(document.work, tmp_path / "b.mmseg")
    assert np.array_equal(load_project(tmp_path / "b.mmseg").result.labels, document.work.result.state.labels)
