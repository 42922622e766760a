"""The pixels of one image that are left out of its fit, such as padding or a scale bar. C is the number of channels."""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.core.regions import Region


@dataclass(frozen=True, eq=False)
class Artefact:
    """Pixels that were found on the overview, which for a large image holds only every few pixels."""

    kind: str  # a phrase for users, such as "padding"
    mask: np.ndarray  # bool, in the overview's shape
    # Between the overview's pixels, the artefact's outline follows the pixels whose channels are all in this range.
    low: np.ndarray  # (C,)
    high: np.ndarray  # (C,)


@dataclass(frozen=True, eq=False)
class Exclusion:
    """All the artefacts of an image. Each pixel is judged alone, so tiles agree with the whole image."""

    lattice: Region  # the overview's pixels in the whole image, as slices with steps
    artefacts: tuple[Artefact, ...]

    @property
    def description(self) -> str:
        """The kinds of artefact, as a phrase for users."""
        *others, last = dict.fromkeys(artefact.kind for artefact in self.artefacts)
        return f"{', '.join(others)} and {last}" if others else last

    def mask(self, channels: np.ndarray, corner: tuple[int, ...]) -> np.ndarray:
        """Return True for the excluded pixels of (C, *shape) channels, which begin at `corner` in the whole image."""
        excluded = np.zeros(channels.shape[1:], bool)
        for artefact in self.artefacts:
            everywhere = self._resampled(artefact.mask, corner, excluded.shape, np.logical_and)
            somewhere = self._resampled(artefact.mask, corner, excluded.shape, np.logical_or)
            on_outline = somewhere & ~everywhere
            values = channels[:, on_outline].T
            everywhere[on_outline] = ((values >= artefact.low) & (values <= artefact.high)).all(axis=1)
            excluded |= everywhere
        return excluded

    def _resampled(
        self, mask: np.ndarray, corner: tuple[int, ...], shape: tuple[int, ...], combine: np.ufunc
    ) -> np.ndarray:
        """Return a mask at full resolution. Each pixel combines the overview's pixels on either side of it."""
        for axis, part in enumerate(self.lattice):
            places = (corner[axis] + np.arange(shape[axis]) - part.start) / part.step
            before = mask.take(np.floor(places).astype(int), axis, mode="clip")
            after = mask.take(np.ceil(places).astype(int), axis, mode="clip")
            mask = combine(before, after)
        return mask
