"""Cut a canvas into watershed superpixels, and measure them and their borders. Lengths are in canvas pixels.

A word is a cluster of colours or of filter responses, as in a bag of visual words.
"""

import numpy as np
import scipy
import skimage

from napari_mmseg.core.colour import lab
from napari_mmseg.core.sites.borders import Borders, find_borders
from napari_mmseg.core.sites.canvas import Canvas
from napari_mmseg.features.words import N_WORDS, Words, colour_words, emphasised, slopes, texture_words
from napari_mmseg.methods.photo.merging import RegionGraph

_EDGE_SCALES = (1.0, 2.0)
_BASIN_BLUR, _BASIN_WIDTH = 1.5, 5  # about a thousand superpixels on a photograph
_CLEAR_STEP = 6.0  # ΔE
_NEARBY = 4  # how far apart two pixels are when their colours count as seen together
_CELL = 4  # the pitch at which the sides of a border are sampled
_SIDE_BLUR, _SIDE_OFFSET = 9.0, 13.5


def measure(canvas: Canvas, seed: int) -> tuple[np.ndarray, RegionGraph]:
    """Return a (Y, X) map of superpixels, numbered from 0, and their region adjacency graph.

    The superpixels are grown over the gaps in the mask, so that the graph is connected.
    """
    colours, inside = lab(canvas.levels[:, 0]), canvas.inside[0]
    superpixels = canvas.filled(_basins(gradient(colours), inside)[None])[0]
    borders, count = find_borders(superpixels), int(superpixels.max()) + 1
    rng = np.random.default_rng(seed)
    colour, texture = colour_words(colours, inside, rng), texture_words(colours[0], inside, rng)
    areas = np.bincount(superpixels[inside]).astype(float)
    colour_shares, texture_shares = (
        words.counts(superpixels, count, inside) / areas[:, None] for words in (colour, texture)
    )
    sides = _side_cells(borders, inside.shape)
    contrasts = [
        _step(colours, borders, canvas.zoom),
        _surprise(colour.of_pixels, inside, colour_shares, borders),
        _side_contrast(colour, inside, sides),
        _side_contrast(texture, inside, sides),
    ]
    histograms = np.sqrt(np.stack([colour_shares @ colour.sharing, texture_shares], axis=1))
    return superpixels, RegionGraph(borders.ends, borders.lengths, np.stack(contrasts, axis=1), areas, histograms)


def gradient(colours: np.ndarray) -> np.ndarray:
    """Return the magnitude of the colour gradient, summed over two scales."""
    planes, total = emphasised(colours), np.zeros(colours.shape[1:], np.float32)
    for sigma in _EDGE_SCALES:
        down, across = slopes(scipy.ndimage.gaussian_filter(planes, sigma, axes=(1, 2), truncate=3))
        total += np.sqrt((down * down + across * across).sum(axis=0))
    return total


def _basins(relief: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return the watershed basins of the smoothed relief's minima, numbered from 0.

    A piece of the mask that has no minimum of its own joins a basin across the gap.
    """
    smooth = np.where(inside, scipy.ndimage.gaussian_filter(relief, _BASIN_BLUR), np.inf)
    markers = scipy.ndimage.label(inside & (smooth == scipy.ndimage.minimum_filter(smooth, _BASIN_WIDTH)))[0]
    basins = skimage.segmentation.watershed(relief, markers, mask=inside)
    if (missed := inside & (basins == 0)).any():
        basins[missed] = skimage.segmentation.watershed(relief, basins)[missed]
    return basins - 1


def _step(colours: np.ndarray, borders: Borders, zoom: float) -> np.ndarray:
    """Return the mean colour difference across each border, between adjacent pixels of the image."""
    first, second = (colours.reshape(len(colours), -1)[:, side] for side in borders.pixels)
    return borders.mean(np.linalg.norm(first - second, axis=0)) * max(zoom, 1) / _CLEAR_STEP


def _surprise(words: np.ndarray, inside: np.ndarray, shares: np.ndarray, borders: Borders) -> np.ndarray:
    """Score each border by how rarely the colours on its two sides occur near each other in this picture.

    The score is relative to how often each side's own colours do. A zebra's black and white are often together, so the
    borders of its stripes score low.
    """
    together = np.ones((N_WORDS, N_WORDS))
    for along, used in ((words, inside), (words.T, inside.T)):
        pairs = (along[_NEARBY:] * N_WORDS + along[:-_NEARBY])[used[_NEARBY:] & used[:-_NEARBY]]
        counts = np.bincount(pairs, minlength=N_WORDS**2).reshape(together.shape)
        together += counts + counts.T
    expected = shares @ (together / np.outer(together.sum(axis=0), together.sum(axis=0)))
    own = (expected * shares).sum(axis=1)
    first, second = borders.ends.T
    across = (expected[first] * shares[second]).sum(axis=1)
    return np.maximum(np.log(np.sqrt(own[first] * own[second]) / across), 0)


def _side_cells(borders: Borders, shape: tuple[int, ...]) -> np.ndarray:
    """Return the cells a short way to either side of each border's middle, as (2 sides, 2 axes, borders)."""
    first, second = (np.array([borders.mean(along) for along in np.divmod(side, shape[1])]) for side in borders.pixels)
    outwards = _SIDE_OFFSET * (second - first) / np.maximum(np.hypot(*(second - first)), 1e-9)
    points = (first + second) / 2 + np.array([-outwards, outwards])
    return np.clip(np.rint(points).astype(int), 0, np.array(shape)[:, None] - 1) // _CELL


def _side_contrast(words: Words, inside: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return the χ² distance between the histograms of words on the two sides of each border."""
    rows, columns = (np.arange(size) // _CELL for size in inside.shape)
    height, width = rows[-1] + 1, columns[-1] + 1
    counts = words.counts(rows[:, None] * width + columns, height * width, inside).reshape(height, width, N_WORDS)
    around = scipy.ndimage.gaussian_filter(counts.astype(np.float32), _SIDE_BLUR / _CELL, axes=(0, 1), truncate=2.5)
    first, second = (around[*side] @ words.sharing for side in sides)
    totals = [side.sum(axis=1, keepdims=True) for side in (first, second)]
    first, second = first / np.maximum(totals[0], 1e-9), second / np.maximum(totals[1], 1e-9)
    distance = 2 * ((first - second) ** 2 / (first + second + 1e-9)).sum(axis=1)
    # A side that lies wholly outside the mask says nothing.
    return distance * (np.minimum(*totals)[:, 0] > 0)
