"""What was done by hand to one image. A model cannot repeat it, so it is kept for that image alone."""

import hashlib
from dataclasses import dataclass

import numpy as np

from napari_mmseg.analysis.painting import with_labels
from napari_mmseg.core.image import Image
from napari_mmseg.core.state import State


@dataclass(frozen=True, eq=False)
class Correction:
    image: str  # its `pixel_digest`, so that the file may move or be renamed
    labels: np.ndarray | None = None  # 0 where the model decides
    objects: np.ndarray | None = None  # in place of those that would be found

    def of(self, state: State) -> State:
        if self.labels is None:
            return state
        labels = np.where(self.labels > 0, self.labels, state.labels)
        return state if np.array_equal(labels, state.labels) else with_labels(state, labels)


def pixel_digest(image: Image) -> str:
    """Of the values that are segmented, whatever type holds them."""
    image = image.with_artefacts()  # What is left out depends on the settings, and not on the file alone.
    digest = hashlib.sha256(repr(image.shape).encode() + np.packbits(image.inside).tobytes())
    for plane in image.channels:
        digest.update(plane[image.inside].astype(np.float32).tobytes())
    return digest.hexdigest()
