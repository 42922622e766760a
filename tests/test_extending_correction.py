"""A new correction takes one file, which is the class below, and one entry in `CORRECTIONS`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pytest
import tifffile
from drawn import ari, noisy, regions

from napari_mmseg import load_model, segment
from napari_mmseg.cli import main
from napari_mmseg.core.image import Image
from napari_mmseg.corrections.base import Correction
from napari_mmseg.corrections.registry import CORRECTIONS
from napari_mmseg.corrections.survey import Survey


@dataclass(frozen=True, eq=False)
class Seam(Correction):
    """The right half of a sensor reads higher than the left half."""

    name = "seam"
    activity = "removing the sensor's seam"

    step: float

    @classmethod
    def estimate(cls, survey: Survey) -> Self | None:
        plane = survey.overview.image.channels[0]
        middle = plane.shape[-1] // 2
        step = float(np.median(plane[..., middle] - plane[..., middle - 1]))
        return cls(step) if abs(step) > 1 else None

    def apply(self, channels: np.ndarray, image: Image) -> None:
        channels -= self.step * (image.positions[-1] > 0)


def with_seam(truth):
    return noisy(truth, 5) + np.float32(5) * (np.arange(truth.shape[1]) >= truth.shape[1] // 2)


TRUTH = regions(2)


@pytest.fixture
def registered():
    CORRECTIONS.insert(0, Seam)
    yield
    CORRECTIONS.remove(Seam)


def test_the_seam_spoils_the_classes_until_its_correction_is_registered():
    assert ari(segment(with_seam(TRUTH)).labels, TRUTH) < 0.8


@pytest.mark.usefixtures("registered")
def test_the_correction_is_a_step_in_the_history():
    for image, outcome in (with_seam(TRUTH), "corrected"), (noisy(TRUTH, 5), "no change"):
        result = segment(image)
        assert ari(result.labels, TRUTH) > 0.98
        assert {step.name: step.outcome for step in result.history.steps}[Seam.activity] == outcome


@pytest.mark.usefixtures("registered")
def test_a_saved_model_corrects_another_image_whole_in_tiles_and_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    segment(with_seam(TRUTH)).model.save("model.json")
    truth = np.tile(TRUTH, (16, 32))
    labels = load_model("model.json").apply(with_seam(truth)).labels
    assert ari(labels, truth) > 0.98

    tifffile.imwrite("other.tif", with_seam(truth))
    assert main(["segment", "other.tif", "--model", "model.json", "-o", "out"]) == 0
    assert np.array_equal(tifffile.imread("out/other.labels.tif"), labels)

    monkeypatch.setenv("MMSEG_MEMORY", "200MiB")
    tiled = load_model("model.json").apply(with_seam(truth)).labels
    assert tiled.npartitions > 1
    assert np.mean(np.asarray(tiled) != labels) < 1e-5
