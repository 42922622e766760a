"""SLIC superpixels as sites: what is measured on them, who neighbours whom, and the way back to the pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import skimage

from napari_mmseg.core.colour import Exposure, lab
from napari_mmseg.core.image import Image
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.borders import border_map, find_borders
from napari_mmseg.core.sites.canvas import Canvas, assembled, canvases
from napari_mmseg.kernels.compiled import kernel, map_on_threads

_COMPACTNESS = 20.0  # the ΔE that counts as much as the distance between two superpixels
_BLUR = 1.0
_ROUNDS = 4
_MEDOID_CANDIDATES = 1024  # a larger superpixel is thinned evenly to this many pixels


@dataclass(frozen=True, eq=False)
class Tiling:
    """The superpixels of one frame."""

    canvas: Canvas
    colours: np.ndarray  # (planes, Z, Y, X) Lab
    sites: np.ndarray  # (Z, Y, X) from 0, filled outside the mask
    count: int

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum (rows, pixels inside) values over each superpixel, giving (rows, sites)."""
        sites = self.sites[self.canvas.inside]
        return np.array([np.bincount(sites, row, self.count) for row in values])

    @cached_property
    def areas(self) -> np.ndarray:
        return np.bincount(self.sites[self.canvas.inside]).astype(float)

    @cached_property
    def pairs(self) -> np.ndarray:
        """The (edges, 2) pairs of superpixels that touch."""
        return find_borders(self.sites, self.canvas.inside).ends

    def centres(self) -> np.ndarray:
        """Return the (3, sites) centroids, as fractions of the canvas's sides."""
        means = self.sums(np.array(np.nonzero(self.canvas.inside))) / self.areas
        return (means + 0.5) / np.array(self.sites.shape)[:, None]

    def medoids(self) -> np.ndarray:
        """Return (planes, sites): in each superpixel, the colour with the least total distance to all the others."""
        inside = self.canvas.inside
        colours = np.ascontiguousarray(self.colours[:, inside][:, np.argsort(self.sites[inside], kind="stable")])
        return _medoids(colours, np.append(0, np.cumsum(self.areas)).astype(int))


class Superpixels:
    """The superpixels of all frames, numbered one frame after another."""

    def __init__(self, image: Image, exposure: Exposure, settings: Settings) -> None:
        self.image = image
        drawn = canvases(exposure.levels(image), image)
        self.tilings = map_on_threads(lambda canvas: _tile(canvas, settings.n_superpixels), drawn, settings.threads)
        counts = [tiling.count for tiling in self.tilings]
        self.count = sum(counts)
        self.firsts = np.cumsum(counts) - counts

    @cached_property
    def pairs(self) -> np.ndarray:
        """The (edges, 2) pairs of superpixels that touch within a frame."""
        return np.concatenate([tiling.pairs + first for tiling, first in zip(self.tilings, self.firsts, strict=True)])

    @cached_property
    def index(self) -> np.ndarray:
        """Each pixel's superpixel, counted from 1, and 0 outside the mask."""
        lifted = [
            tiling.canvas.lifted(tiling.sites) + np.int32(first + 1)
            for tiling, first in zip(self.tilings, self.firsts, strict=True)
        ]
        return assembled([tiling.canvas for tiling in self.tilings], lifted, self.image)

    def medoids(self) -> np.ndarray:
        """Return the medoid Lab colour of each superpixel, as (planes, sites)."""
        return np.hstack([tiling.medoids() for tiling in self.tilings])

    def painted(self, values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """Paint (..., sites) values on the pixels, giving (..., *shape) with 0 outside the mask."""
        return np.insert(values.astype(dtype), 0, 0, axis=-1).take(self.index, axis=-1)

    def averaged(self, planes: np.ndarray) -> np.ndarray:
        """Average (rows, *shape) planes over each superpixel, giving (rows, sites)."""
        index = self.index.ravel()
        sums = np.array([np.bincount(index, plane.ravel(), self.count + 1) for plane in planes])
        return (sums / np.maximum(np.bincount(index, minlength=self.count + 1), 1))[:, 1:]

    def painted_edges(self, strengths: np.ndarray) -> np.ndarray:
        """Draw one value for each of `pairs` along the border of its two superpixels."""
        borders = find_borders(self.index, self.image.inside)
        known, wanted = (ends @ [self.count, 1] for ends in (self.pairs, borders.ends - 1))
        drawn = np.zeros(len(wanted))
        # `pairs` lacks superpixels that touch only across time, or only at the image's own size. They get 0.
        _, among_known, among_wanted = np.intersect1d(known, wanted, assume_unique=True, return_indices=True)
        drawn[among_wanted] = strengths[among_known]
        return border_map(borders, drawn, self.image.shape)


def _tile(canvas: Canvas, asked: int) -> Tiling:
    colours, inside = lab(canvas.levels), canvas.inside
    sites = skimage.segmentation.slic(
        colours,
        n_segments=min(round(asked / inside.mean()), inside.size),
        compactness=_COMPACTNESS / (np.ptp(colours) or 1),  # slic stretches its input to a range of 1
        sigma=_BLUR * (np.array(inside.shape) > 1),
        spacing=canvas.spacing,
        max_num_iter=_ROUNDS,
        convert2lab=False,
        start_label=0,
        channel_axis=0,
    )
    used = np.bincount(sites[inside], minlength=sites.max() + 1) > 0
    return Tiling(canvas, colours, canvas.filled((np.cumsum(used, dtype=np.int32) - 1)[sites]), int(used.sum()))


@kernel
def _medoids(colours: np.ndarray, starts: np.ndarray) -> np.ndarray:
    medoids = np.empty((len(colours), len(starts) - 1))
    for site in range(len(starts) - 1):
        step = -(-(starts[site + 1] - starts[site]) // _MEDOID_CANDIDATES)
        members = colours[:, starts[site] : starts[site + 1] : step].copy()
        squares, least = np.empty(members.shape[1], np.float32), 1e300
        for candidate in range(len(squares)):
            squares[:] = 0
            for plane in range(len(members)):
                row, value = members[plane], members[plane, candidate]
                for other in range(len(squares)):
                    squares[other] += (row[other] - value) ** 2
            total = np.float32(0)
            for other in range(len(squares)):
                total += np.sqrt(squares[other])
            if total < least:
                least, medoids[:, site] = float(total), members[:, candidate]
    return medoids
