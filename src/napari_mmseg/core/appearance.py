"""What a model's classes looked like in the image's own values, and how another image is brought to that scale."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from napari_mmseg.core.image import Image, at
from napari_mmseg.core.moments import deviations

_SAMPLE, _ROUNDS = 1 << 13, 12


@dataclass(frozen=True, eq=False)
class Appearance:
    """G groups of pixels in C channels, whatever features the model itself uses."""

    shares: Annotated[np.ndarray, "G"]
    means: Annotated[np.ndarray, "G C"]
    spreads: Annotated[np.ndarray, "G C"]

    @classmethod
    def of(cls, image: Image, labels: np.ndarray) -> "Appearance":
        pixels = some_pixels(image.inside)
        values, groups = at(image.channels, pixels).T.astype(np.float64), labels[pixels]
        scaled = (values - values[0]) / (np.ptp(values, axis=0).max() or 1)
        # Another image's pixels will go to the nearest mean, so these must too, or this one would not match itself.
        for _ in range(_ROUNDS):
            means = np.array([scaled[groups == group].mean(axis=0) for group in np.unique(groups)])
            groups = (np.square(means).sum(axis=1) - 2 * scaled @ means.T).argmin(axis=1)
        parts = [values[groups == group] for group in np.unique(groups)]
        return cls(
            np.array([len(part) / len(values) for part in parts]),
            np.array([part.mean(axis=0) for part in parts]),
            np.array([deviations(part, axis=0) for part in parts]),
        )


@dataclass(frozen=True)
class Reading:
    """fitted = (recorded[channels] − offset) / gain"""

    channels: tuple[int, ...] | None = None  # from 0; None is all of them
    gain: float = 1.0
    offset: float = 0.0

    @property
    def rescales(self) -> bool:
        return (self.gain, self.offset) != (1, 0)

    def dtype(self, recorded: np.dtype) -> np.dtype:
        return np.promote_types(recorded, np.float32) if self.rescales else recorded

    def of(self, image: Image) -> Image:
        """The image as it is fitted. It keeps the recorded channels, which are what is measured."""
        if self == Reading():
            return image
        channels = image.channels if self.channels is None else image.channels[list(self.channels)]
        if self.rescales:
            channels = (channels.astype(self.dtype(channels.dtype)) - self.offset) / self.gain
        return replace(image, channels=channels, original=image.recorded, gain=image.gain * self.gain)


def some_pixels(inside: np.ndarray, count: int = _SAMPLE) -> tuple[np.ndarray, ...]:
    """Indices of about `count` pixels inside, without a list of them all unless the mask is small."""
    if inside.size > 16 * count:
        drawn = np.unravel_index(np.random.default_rng(0).integers(inside.size, size=16 * count), inside.shape)
        if len(kept := np.flatnonzero(inside[drawn])[:count]) == count:
            return tuple(axis[kept] for axis in drawn)
    flat = np.flatnonzero(inside)
    return np.unravel_index(np.random.default_rng(0).permutation(flat)[:count], inside.shape)
