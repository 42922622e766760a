"""Images to try, all of which work offline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_mmseg.samples.phantoms import mondrian, three_classes


@dataclass(frozen=True)
class SampleImage:
    load: Callable[[], np.ndarray]
    preset: str = "default"  # the one that suits it
    pixel_size: float | None = None  # in µm
    truth: Callable[[], np.ndarray] | None = None  # returns the true labels of a drawn image


def _nuclei() -> np.ndarray:
    """From the image set BBBC038 of the Broad Bioimage Benchmark Collection (Caicedo et al. 2019), CC0."""
    from imageio.v3 import imread

    return imread(Path(__file__).with_name("nuclei.png"))


def _bundled_with_skimage(name: str) -> Callable[[], np.ndarray]:
    def load() -> np.ndarray:
        from skimage import data

        return getattr(data, name)()

    return load


SAMPLES = {
    "nuclei": SampleImage(_nuclei),
    "histology": SampleImage(_bundled_with_skimage("immunohistochemistry")),
    "cell": SampleImage(_bundled_with_skimage("cell"), pixel_size=0.107),
    "retina": SampleImage(_bundled_with_skimage("retina")),
    "coins": SampleImage(_bundled_with_skimage("coins")),
    "coffee": SampleImage(_bundled_with_skimage("coffee"), preset="photo"),
    "three-classes": SampleImage(lambda: three_classes()[0], preset="mm-paper", truth=lambda: three_classes()[1]),
    "mondrian": SampleImage(lambda: mondrian()[0], preset="mm-paper", truth=lambda: mondrian()[1]),
}


def load_sample(name: str) -> np.ndarray:
    """Grey, or with red, green and blue on a last axis."""
    if name not in SAMPLES:
        raise ValueError(f"There is no sample named {name}. Choose from: {', '.join(SAMPLES)}.")
    return SAMPLES[name].load()
