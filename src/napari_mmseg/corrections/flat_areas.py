"""Areas of one exact value, from which `padding` and `marks` pick those that were drawn and not measured.

A detector also gives flat areas, where it saturates or clips to black. The values beside such an area come right up to
its own, while a drawn area ends in a step. C is the number of channels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from napari_mmseg.core.exclusion import Artefact
from napari_mmseg.core.image import Image, at
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.core.sites.noise import is_drawing, rounding_errors

_STEP = 0.12  # the least height of a step, as a share of the median distance of the other pixels from the value
_STEP_OVER_NOISE = 2.0  # the same, as a multiple of the median difference between neighbours
_STEP_OVER_ROUNDING = 9.0  # the same, in standard deviations of rounding, which is two and a half grey levels
_STEPPED = 0.8  # the share of an area's outline that must be a step
_LETTERING = 0.01  # an island within a drawn area belongs to it, if it is less than this share of the other pixels
_FEWEST_LINKS = 32  # Fewer cannot show that the other pixels are noisy.
_LEAST_DIFFERING = 0.1  # the share of the links whose two pixels must differ, even if the noise is under a grey level
_POINTS = 1 << 14


@dataclass(frozen=True, eq=False)
class Outline:
    """The links between the flat areas and the other pixels, along one axis."""

    areas: np.ndarray  # (links,) the number of the area at one end of each link
    places: np.ndarray  # (links,) the position of the link along the axis
    steps: np.ndarray  # (links,) the distance of the pixel at the other end from the areas' value


@dataclass(frozen=True, eq=False)
class FlatAreas:
    """The connected areas of an image that have one (C,) value. They are numbered from 1."""

    image: Image
    value: np.ndarray

    @cached_property
    def mask(self) -> np.ndarray:
        mask = self.image.inside.copy()
        for plane, level in zip(self.image.channels, self.value, strict=True):
            mask &= plane == level
        return mask

    @cached_property
    def numbers(self) -> np.ndarray:
        return connected_pieces(self.mask, self.image)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The pixel count of each area, by its number. Entry 0 is 0."""
        return np.bincount(self.numbers[self.mask], minlength=1)

    @cached_property
    def rest(self) -> np.ndarray:
        return self.image.inside & ~self.mask

    @cached_property
    def outlines(self) -> list[Outline]:
        outlines = []
        for axis in self.image.spatial_axes:
            flat, rest = np.moveaxis(self.mask, axis, 0), np.moveaxis(self.rest, axis, 0)
            first = np.nonzero((flat[:-1] & rest[1:]) | (rest[:-1] & flat[1:]))
            second = (first[0] + 1, *first[1:])
            numbers, channels = np.moveaxis(self.numbers, axis, 0), np.moveaxis(self.image.channels, axis + 1, 1)
            steps = _distances(at(channels, first), at(channels, second))
            outlines.append(Outline(numbers[first] + numbers[second], first[0], steps))
        return outlines

    @cached_property
    def contrast(self) -> float:
        """The median distance of the other pixels from the areas' value."""
        return float(np.median(_distances(self._neighbour_pairs[0], self.value[:, None])))

    def is_amid_noise(self) -> bool:
        """Tell whether the other pixels were measured. In a drawing, a flat area is a class like any other."""
        first, second = self._neighbour_pairs
        if first.shape[1] < _FEWEST_LINKS or (first != second).any(axis=0).mean() < _LEAST_DIFFERING:
            return False
        grid = Grid(self.rest, self.image.couplings, threads=1)
        return not is_drawing(grid, grid.flat(self.image.intensity[None], np.float64))

    def ends_in_step(self, least: float = _STEP) -> np.ndarray:
        """Tell for each area whether most of its outline is a step of at least this share of the contrast."""
        first, second = self._neighbour_pairs
        noise = np.median(_distances(first, second))
        rounding = rounding_errors(first.astype(np.float64)).max()
        height = max(least * self.contrast, _STEP_OVER_NOISE * noise, _STEP_OVER_ROUNDING * rounding)
        areas = np.concatenate([outline.areas for outline in self.outlines])
        is_step = np.concatenate([outline.steps for outline in self.outlines]) > height
        return np.bincount(areas, is_step, len(self.sizes)) > _STEPPED * np.bincount(areas, None, len(self.sizes))

    def as_artefact(self, kind: str, is_chosen: np.ndarray) -> Artefact:
        """Return the chosen areas, together with any lettering inside them."""
        mask = is_chosen[self.numbers]
        islands = connected_pieces(self.image.inside & ~mask, self.image)
        sizes = np.bincount(islands.ravel())
        is_lettering = sizes < _LETTERING * sizes[1:].sum()
        is_lettering[0] = False
        # The pieces of a mask that the user gave are islands too, but they do not touch the chosen areas.
        touched = np.unique(islands[scipy.ndimage.binary_dilation(mask, _neighbourhood(self.image))])
        is_lettering &= np.isin(np.arange(len(sizes)), touched)
        return Artefact(kind, mask | is_lettering[islands], self.value, self.value)

    @cached_property
    def _neighbour_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The (C, N) values at both ends of some links between the other pixels."""
        axis = self.image.spatial_axes[-1]
        rest, channels = np.moveaxis(self.rest, axis, 0), np.moveaxis(self.image.channels, axis + 1, 1)
        links = np.flatnonzero(rest[:-1] & rest[1:])
        first = np.unravel_index(links[:: len(links) // _POINTS + 1], rest.shape)
        return at(channels, first), at(channels, (first[0] + 1, *first[1:]))


def connected_pieces(mask: np.ndarray, image: Image) -> np.ndarray:
    """Number the connected pieces of a mask from 1. Corners connect, but frames do not."""
    return scipy.ndimage.label(mask, _neighbourhood(image))[0]


def _neighbourhood(image: Image) -> np.ndarray:
    structure = np.zeros((3,) * len(image.shape), bool)
    structure[*(slice(None) if axis in image.spatial_axes else 1 for axis in range(structure.ndim))] = True
    return structure


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the largest difference in any channel, between (C, N) values."""
    return np.abs(np.subtract(first, second, dtype=np.float64)).max(axis=0)
