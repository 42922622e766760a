"""A new feature bank takes one file, which is the class below, and one call of `register_bank`."""

from collections.abc import Iterator

import numpy as np
import pytest
import tifffile
from drawn import ari, noise, regions

from napari_mmseg import load_model, segment, steering
from napari_mmseg.cli import main
from napari_mmseg.core.image import Image
from napari_mmseg.core.settings import BANK_DESCRIPTIONS, Settings, setting_field
from napari_mmseg.features.bank import Bank, Feature
from napari_mmseg.features.registry import BANKS, register_bank
from napari_mmseg.kernels.separable import gaussian


class Grain(Bank):
    """How strongly each colour axis varies from pixel to pixel."""

    name = "grain"
    description = "measures fine grain"
    reach = 4.0

    def features(self, image: Image, settings: Settings) -> Iterator[Feature]:
        factors = self.axis_factors(image.couplings)
        for number, plane in enumerate(self.colour_planes(image)):
            detail = np.abs(plane - gaussian(plane, factors))
            yield Feature(f"grain {number}", gaussian(detail, 3 * factors), scale=3)


def grainy(truth, seed=1):
    """The two classes have the same mean, and differ only in their noise."""
    return noise(truth.shape, seed) * (1 + 2 * truth).astype(np.float32)


TRUTH = regions(2, (128, 128), 40)
IMAGE, STROKES = grainy(TRUTH), np.where(np.indices(TRUTH.shape)[0] % 32 == 16, TRUTH + 1, 0)


@pytest.fixture
def registered(monkeypatch):
    for table in BANKS, BANK_DESCRIPTIONS:
        monkeypatch.setitem(table, "grain", None)  # This makes pytest remove the entry after the test.
    register_bank(Grain)


@pytest.fixture
def result(registered):
    return segment(IMAGE, strokes=STROKES, n_classes=2, features="grain")


def test_a_bank_is_refused_until_it_is_registered():
    with pytest.raises(ValueError, match=r"^features should be 'auto', 'values', 'filters' or 'deep', not 'grain'\.$"):
        Settings(features="grain")


def test_strokes_learn_from_the_bank(result):
    *_, refined = steering.refine(segment(IMAGE, n_classes=2), STROKES, features="grain")
    for state in result, refined:
        assert isinstance(state.model.features.bank, Grain)
        assert ari(state.labels, TRUTH) > 0.75


def test_a_saved_model_labels_another_image_in_python_and_on_the_command_line(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result.model.save("model.json")
    other = grainy(TRUTH.T, seed=2)
    labels = load_model("model.json").apply(other).labels
    assert np.array_equal(labels, result.model.apply(other).labels)
    assert ari(labels, TRUTH.T) > 0.75
    tifffile.imwrite("other.tif", other)
    assert main(["segment", "other.tif", "--model", "model.json", "-o", "out"]) == 0
    assert np.array_equal(tifffile.imread("out/other.labels.tif"), labels)


def test_tiles_give_the_labels_of_the_whole_image(result, monkeypatch):
    large = grainy(np.tile(TRUTH, (8, 16)))
    whole = result.model.apply(large).labels
    monkeypatch.setenv("MMSEG_MEMORY", "200MiB")
    tiled = result.model.apply(large).labels
    assert tiled.npartitions > 1
    assert np.mean(np.asarray(tiled) != whole) < 1e-5


def test_the_field_that_the_window_and_the_command_line_show_offers_the_bank(registered):
    field = setting_field("features")
    assert field.annotation.__args__ == ("auto", "values", "filters", "deep", "grain")
    assert field.description.endswith("grain measures fine grain.")
