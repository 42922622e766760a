"""A filter bank per cell: brightness, and at each scale the slopes, ridges, spots, contrast and anisotropy."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import scipy

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import Image
from napari_mmseg.core.sites.cells import Cells
from napari_mmseg.core.sites.grid import reaches
from napari_mmseg.kernels.compiled import kernel, map_on_threads

_FINEST_BLUR = 0.6  # σ in pixels; it doubles from scale to scale, up to this share of a cell
_MOST_BANDS = 4
_FAINT = 1e-3  # of the range from black to white: a response that is no texture


def texture_features(
    cells: Cells, exposure: Exposure, threads: int | None, blur_steps: int = 0
) -> dict[str, np.ndarray]:
    """Planes with a value per cell, by name. All but brightness and anisotropy are logarithms of energies.

    With `blur_steps`, each energy is a mean over a window of cells. That is easier to look at, and worse to fit.
    """
    levels = _mirrored_over_gaps(exposure.levels(cells.image), cells.image)
    bands = [run.mean(axis=0) for run in np.array_split(levels, min(len(levels), _MOST_BANDS))]
    banks = map_on_threads(lambda band: dict(_bank(band, cells, blur_steps)), bands, threads)
    features = {}
    for number, level in enumerate(levels, 1):
        sums = np.bincount(cells.index.ravel() + 1, level.ravel(), cells.areas.size + 1)[1:]
        features[_of_band("brightness", number, len(levels))] = cells.means(sums[None])[0]
    for number, bank in enumerate(banks, 1):
        features |= {_of_band(name, number, len(banks)): plane for name, plane in bank.items()}
    return features


def _bank(band: np.ndarray, cells: Cells, blur_steps: int) -> Iterator[tuple[str, np.ndarray]]:
    image, blurred_by = cells.image, 0.0
    directions, n_axes = _directions(image), len(image.spatial_axes)
    for sigma in [0.0, *_FINEST_BLUR * 2.0 ** np.arange(max(cells.pitch, 2).bit_length())] * bool(n_axes):
        band = scipy.ndimage.gaussian_filter(
            band, np.sqrt(sigma**2 - blurred_by**2) * np.array(image.couplings), truncate=3
        )
        blurred_by, offsets = sigma, directions * reaches(max(int(sigma), 1), image.couplings)
        energies = cells.blurred(cells.means(_summed_energies(band, cells, offsets, n_axes)), blur_steps)
        slopes, ridges, spots = np.split(energies, [len(offsets), 2 * len(offsets)])
        lengths = np.linalg.norm(offsets * image.spacing, axis=1).reshape(-1, *[1] * band.ndim)
        steepness = slopes * (lengths.min() / lengths).astype(np.float32) + _FAINT
        yield f"contrast σ={sigma:g}", np.log(steepness.mean(axis=0))
        yield f"anisotropy σ={sigma:g}", steepness.std(axis=0) / steepness.mean(axis=0)
        names = [f"{kind} along {tuple(way.tolist())}" for kind in ("slopes", "ridges") for way in directions]
        names += ["dark spots", "bright spots", "strong dark spots", "strong bright spots"]
        for name, plane in zip(names, [*slopes, *ridges, *spots[:2], *np.sqrt(spots[2:])], strict=True):
            yield f"{name} σ={sigma:g}", np.log(plane + _FAINT)


def _directions(image: Image) -> np.ndarray:
    """(directions, axes): a step along each spatial axis, then along the diagonals of each pair."""
    units = np.eye(len(image.shape), dtype=int)[list(image.spatial_axes)]
    return np.array([*units, *(one + sign * other for one, other in combinations(units, 2) for sign in (1, -1))])


def _summed_energies(band: np.ndarray, cells: Cells, offsets: np.ndarray, n_axes: int) -> np.ndarray:
    margins = [(margin, margin) for margin in np.abs(offsets).max(axis=0)]
    padded, index = np.pad(band, margins, mode="reflect"), np.pad(cells.index, margins, constant_values=-1)
    padded = np.ascontiguousarray(padded)
    sums = np.zeros((cells.areas.size, 2 * len(offsets) + 4), np.float32)
    _add_energies(padded.ravel(), index.ravel(), offsets @ padded.strides // padded.itemsize, n_axes, sums)
    return sums.T


@kernel
def _add_energies(values: np.ndarray, cells: np.ndarray, strides: np.ndarray, n_axes: int, sums: np.ndarray) -> None:
    """Per cell: |first| and |second| differences along each stride, then each sign of the Laplacian, and its square."""
    count, zero = len(strides), np.float32(0)
    for n, cell in enumerate(cells):
        if cell < 0:
            continue
        laplacian = zero
        for d, stride in enumerate(strides):
            ahead, behind = values[n + stride] - values[n], values[n - stride] - values[n]
            sums[cell, d] += abs(ahead - behind)
            sums[cell, count + d] += abs(ahead + behind)
            laplacian += ahead + behind if d < n_axes else zero
        sign = 2 * count + (laplacian < 0)
        sums[cell, sign] += abs(laplacian)
        sums[cell, sign + 2] += laplacian * laplacian


def _mirrored_over_gaps(levels: np.ndarray, image: Image) -> np.ndarray:
    """Outside the mask the pattern goes on as in a mirror, so that the mask's own edge is no texture."""
    if image.inside.all():
        return levels
    steps = 1 / np.maximum(image.couplings, 1e-6)
    nearest = scipy.ndimage.distance_transform_edt(~image.inside, steps, return_distances=False, return_indices=True)
    beyond = [2 * near - here for near, here in zip(nearest, np.indices(image.shape, sparse=True), strict=True)]
    mirror = np.ravel_multi_index(beyond, image.shape, mode="clip")
    sources = np.where(image.inside.ravel()[mirror], mirror, np.ravel_multi_index(nearest, image.shape))
    return levels.reshape(len(levels), -1)[:, sources]


def _of_band(name: str, number: int, count: int) -> str:
    return name if count == 1 else f"band {number} {name}"
