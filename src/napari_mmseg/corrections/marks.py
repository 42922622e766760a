"""Marks that were drawn on an image, such as a scale bar, a data bar or an arrow. C is the number of channels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.core.exclusion import Artefact
from napari_mmseg.core.image import Image, at
from napari_mmseg.corrections.flat_areas import FlatAreas

_KIND = "drawn marks"
_MOST_COLOURED = 0.05  # of the pixels of a grey picture, apart from its black ones
_MOST_RULED = 0.3  # of the pixels
_SHORTEST_EDGE = 12  # pixels in a straight line
_LETTER_STEP = 0.6  # the step that an area of the bar's colour needs to go with it, as a share of the contrast


def find_coloured_marks(image: Image) -> Iterator[Artefact]:
    """Yield the few coloured pixels of a picture whose red, green and blue are otherwise exactly equal."""
    if image.n_channels != 3:
        return
    red, green, blue = image.channels
    is_coloured = ((red != green) | (green != blue)) & image.inside
    if not is_coloured.any():
        return
    greys = red[image.inside & ~is_coloured]
    # Coloured objects on a plain black or white background are the specimen, so only the greys in between count.
    n_varying = np.count_nonzero((greys > greys.min()) & (greys < greys.max())) if greys.size else 0
    if np.count_nonzero(is_coloured) < _MOST_COLOURED * n_varying:
        yield Artefact(_KIND, is_coloured, np.full(3, -np.inf), np.full(3, np.inf))


def find_ruled_marks(image: Image) -> Iterator[Artefact]:
    """Yield the flat areas of an extreme colour that end in a step and have a long straight edge, with their text."""
    for value in _extreme_colours(image):
        areas = FlatAreas(image, value)
        n_pixels = np.count_nonzero(areas.mask)
        if not _SHORTEST_EDGE <= n_pixels <= _MOST_RULED * np.count_nonzero(image.inside) or not areas.is_amid_noise():
            continue
        is_ruled = areas.ends_in_step() & _has_straight_edge(areas)
        is_mark = is_ruled | areas.ends_in_step(_LETTER_STEP)
        # If most such areas are not ruled, they are a saturated phase, and a few of them are straight by chance.
        if 4 * areas.sizes[is_ruled].sum() > areas.sizes[is_mark].sum():
            artefact = areas.as_artefact(_KIND, is_mark)
            yield artefact
            image = replace(image, inside=image.inside & ~artefact.mask)


def _extreme_colours(image: Image) -> list[np.ndarray]:
    """Return the (C,) values of the brightest and darkest pixel and, in a colour image, of the most saturated ones."""
    planes = [image.intensity]
    if image.n_channels == 3:
        planes += [channel - image.intensity for channel in image.channels]
    sites = np.flatnonzero(image.inside)
    extremes = []
    for plane in planes:
        values = plane.ravel() if len(sites) == plane.size else plane.ravel()[sites]
        extremes += [sites[values.argmin()], sites[values.argmax()]]
    return list(np.unique(at(image.channels, np.unravel_index(extremes, image.shape)).T, axis=0))


def _has_straight_edge(areas: FlatAreas) -> np.ndarray:
    """Tell for each area whether one line or plane holds as much of its outline as a square or cube's side would."""
    longest = np.zeros(len(areas.sizes))
    for outline in areas.outlines:
        n_places = int(outline.places.max(initial=0)) + 1
        lines, counts = np.unique(outline.areas.astype(np.int64) * n_places + outline.places, return_counts=True)
        np.maximum.at(longest, lines // n_places, counts)
    side = areas.sizes ** (1 - 1 / len(areas.outlines))
    return longest >= np.maximum(side, _SHORTEST_EDGE)
