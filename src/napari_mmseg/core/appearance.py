"""What a model's classes looked like in the image's own values, and how another image is brought to that scale."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from napari_mmseg.core.image import Image, at
from napari_mmseg.core.moments import deviations

_SAMPLE, _ROUNDS = 1 << 13, 12


@dataclass(frozen=True, eq=False)
class Appearance:
    """The means and spreads of G groups of pixels in the image's C channels, whatever features the model uses."""

    shares: Annotated[np.ndarray, "G"]
    means: Annotated[np.ndarray, "G C"]
    spreads: Annotated[np.ndarray, "G C"]

    @classmethod
    def of(cls, image: Image, labels: np.ndarray) -> "Appearance":
        """Measure a sample of the image, starting from its labels."""
        pixels = some_pixels(image.inside)
        values, groups = at(image.channels, pixels).T.astype(np.float64), labels[pixels]
        scaled = (values - values[0]) / (np.ptp(values, axis=0).max() or 1)
        # Matching assigns pixels to the nearest mean. Regroup them in that way, so that this image matches itself.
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
    """Which channels of an image are fitted, and at what exposure: fitted = (recorded[channels] − offset) / gain."""

    channels: tuple[int, ...] | None = None  # from 0; None is all of them
    gain: float = 1.0
    offset: float = 0.0

    @property
    def rescales(self) -> bool:
        return (self.gain, self.offset) != (1, 0)

    def dtype(self, recorded: np.dtype) -> np.dtype:
        return np.promote_types(recorded, np.float32) if self.rescales else recorded

    def of(self, image: Image) -> Image:
        """Return the image as it is fitted. It keeps its recorded channels too, for tables to measure."""
        if self == Reading():
            return image
        channels = image.channels if self.channels is None else image.channels[list(self.channels)]
        if self.rescales:
            channels = (channels.astype(self.dtype(channels.dtype)) - self.offset) / self.gain
        gain, offset = image.gain * self.gain, image.offset + image.gain * self.offset
        return replace(image, channels=channels, original=image.recorded, gain=gain, offset=offset)


def some_pixels(inside: np.ndarray, count: int = _SAMPLE) -> tuple[np.ndarray, ...]:
    """Return the indices of about `count` random pixels inside the mask, without listing all of a large mask."""
    if inside.size > 16 * count:
        drawn = np.unravel_index(np.random.default_rng(0).integers(inside.size, size=16 * count), inside.shape)
        if len(kept := np.flatnonzero(inside[drawn])[:count]) == count:
            return tuple(axis[kept] for axis in drawn)
    flat = np.flatnonzero(inside)
    return np.unravel_index(np.random.default_rng(0).permutation(flat)[:count], inside.shape)
