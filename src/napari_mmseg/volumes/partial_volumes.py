"""Partial-volume fractions: the voxels at a border between two classes count in part for each.

A voxel near a border is taken to be a mix of its own class and of the nearest other class, its *partner*. Its value
is then the same mix of the two classes' pure values, which are measured away from all borders. K is the number of
classes, and C that of channels.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.analysis.classes import measured_axes, pixel_measure
from napari_mmseg.core.moments import LabelMoments, channel_suffixes, label_moments
from napari_mmseg.core.regions import Region, relative
from napari_mmseg.core.state import State, Steps
from napari_mmseg.kernels.compiled import exact_kernel
from napari_mmseg.methods.base import outcome
from napari_mmseg.volumes.blocks import Blocks, class_rows, shares
from napari_mmseg.volumes.lighting import EvenLight

_REACH = 2  # A voxel may be mixed if another class lies within this many voxels along every axis.
_LEAST_PURE = 30  # voxels, to measure a pure value on
_LEAST_CONTRAST = 2.0  # between two pure values, in standard deviations within the classes


def partial_volume_table(
    state: State, unit: str | None = None, pure_values: ArrayLike | None = None
) -> dict[str, list]:
    """Measure each class's share, counting the mixed voxels at its borders in part.

    This is nearer the truth than counting labels where a class is thin and the values mix linearly, as in X-ray CT. A
    border is left as it is labelled if its two classes are about equally bright, or if one has no pure voxels.

    Parameters
    ----------
    state : State
        The result, in memory or in tiles.
    unit : str, optional
        The unit of the image's spacing, such as "µm", for the headings.
    pure_values : array_like, optional
        The value of each class where it fills a voxel, as (classes,) or (classes, channels). Those that are NaN are
        measured, as all are by default. Give the value of a class that is nowhere three voxels thick.

    Returns
    -------
    dict of str to list
        Columns with one row per class, and in a time-lapse per frame: label, name, share (by counting labels),
        "partial-volume share", the "unmixed area" or volume of that share, "borders unmixed" (the fraction of the
        class's border voxels that could be unmixed), and the pure value in each channel.

    Raises
    ------
    ValueError
        If `pure_values` does not have a value for each class and channel.

    Examples
    --------
    >>> porosity = partial_volume_table(result)["partial-volume share"][0]
    """
    return outcome(partial_volume_steps(state, unit, pure_values))


def partial_volume_steps(
    state: State, unit: str | None = None, pure_values: ArrayLike | None = None
) -> Steps[dict[str, list]]:
    """Yield the progress of `partial_volume_table`, and return its table."""
    return (yield from unmixing_steps(state, pure_values)).table(unit)


def partial_volume_maps(state: State, pure_values: ArrayLike | None = None) -> Any:
    """Return the fraction of each voxel that each class fills.

    Parameters
    ----------
    state : State
        The result, in memory or in tiles.
    pure_values : array_like, optional
        As for `partial_volume_table`.

    Returns
    -------
    array of float32
        The fractions, with the class axis first. They lie from 0 to 1 and sum to 1, or to 0 where the label is 0. It is
        a dask array for a result in tiles.

    Examples
    --------
    >>> pore_fraction = partial_volume_maps(result)[0]
    """
    unmixing = outcome(unmixing_steps(state, pure_values))
    return unmixing.blocks.maps(unmixing.fractions, state.n_classes)


@dataclass(frozen=True, eq=False)
class Unmixing:
    """The arrays are indexed by label, so that index 0 is for no class."""

    blocks: Blocks
    light: EvenLight
    frames: list[LabelMoments]  # of the groups that `_groups` numbers
    pure: np.ndarray  # (K + 1, C); NaN where a class has none
    # (K + 1, K + 1, C) by label and partner. The partner's fraction of a voxel is weights · (value − own pure value).
    weights: np.ndarray

    def table(self, unit: str | None) -> dict[str, list]:
        state, measured = self.blocks.state, []
        heading, pixel = pixel_measure(state.image, unit)
        for moments in self.frames:
            counts, means, _ = _by_group(moments, state.n_classes)
            # The fraction is linear in the value, so a group's mean gives its sum. Fractions are not clipped here,
            # since noise would then count only in one direction.
            excess = (counts[..., None] * (means - np.nan_to_num(self.pure)[:, None])).sum(axis=0)
            moved, pairs = (excess * self.weights).sum(axis=-1), counts.sum(axis=0)
            pixels = pairs.sum(axis=1)[1:]
            filled = np.maximum(pixels + (moved.sum(axis=0) - moved.sum(axis=1))[1:], 0)
            unmixed = (pairs * self.weights.any(axis=-1)).sum(axis=1)
            columns = {
                "share": shares(pixels, pixels.sum()),
                "partial-volume share": shares(filled, filled.sum()),
                f"unmixed {heading}": shares(filled, filled.sum()) * pixels.sum() * pixel,
                "borders unmixed": shares(unmixed, pairs[:, 1:].sum(axis=1))[1:],
            }
            suffixes = channel_suffixes(self.pure.shape[1], state.model.channel_names or None)
            measured.append(columns | {f"pure value{end}": self.pure[1:, n] for n, end in enumerate(suffixes)})
        return class_rows(state, measured)

    def fractions(self, region: Region) -> np.ndarray:
        """Return the (K, *shape) fractions of a region."""
        labels, partners, _ = _borders(self.blocks, region)
        values = self.light.read(region).reshape(self.pure.shape[1], -1)
        fractions = np.zeros((len(self.pure) - 1, labels.size), np.float32)
        _unmix(labels.ravel(), partners.ravel(), values, np.nan_to_num(self.pure), self.weights, fractions)
        return fractions.reshape(-1, *labels.shape)


def unmixing_steps(state: State, pure_values: ArrayLike | None = None) -> Steps[Unmixing]:
    """Measure the pure values and the borders, in one pass."""
    n_classes, n_channels, time = state.n_classes, state.image.n_channels, state.image.time_axis
    given = _checked_values(pure_values, n_classes, n_channels)
    light = EvenLight(state)
    blocks = light.blocks
    frames: dict[int, LabelMoments] = {}

    def measure(region: Region) -> LabelMoments:
        groups = _groups(*_borders(blocks, region), n_classes)
        return label_moments(groups, light.values(region), 2 * (n_classes + 1) ** 2 - 1)

    def gather(region: Region, moments: LabelMoments) -> None:
        frame = 0 if time is None else region[time].start
        frames[frame] = frames[frame] + moments if frame in frames else moments

    yield from blocks.prepare()
    yield from blocks.run("unmixing the borders", measure, blocks.regions(), gather)
    pure, variances = _pure_values(reduce(add, frames.values()), n_classes)
    pure[1:] = np.where(np.isnan(given), pure[1:], given)
    # Each thread has the maps of one block in hand, and those of another waiting to be written.
    for_maps = Blocks(state, blocks.pixel_bytes + 8 * n_classes)
    return Unmixing(for_maps, light, [frames[frame] for frame in sorted(frames)], pure, _weights(pure, variances))


def _checked_values(pure_values: ArrayLike | None, n_classes: int, n_channels: int) -> np.ndarray:
    if pure_values is None:
        return np.full((n_classes, n_channels), np.nan)
    values = np.asarray(pure_values, float)
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != (n_classes, n_channels) or np.isinf(values).any():
        raise ValueError(f"The pure values must be {n_classes} rows, one per class, of {n_channels} finite value(s).")
    return values


def _borders(blocks: Blocks, region: Region) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a region's labels, each voxel's partner or else 0, and whether the voxel touches another class."""
    image = blocks.state.image
    axes = measured_axes(image)
    wide = tuple(
        slice(max(part.start - _REACH, 0), min(part.stop + _REACH, size)) if axis in axes else part
        for axis, (part, size) in enumerate(zip(region, image.shape, strict=True))
    )
    around, core = blocks.labels(wide), relative(region, wide)
    labels = np.ascontiguousarray(around[core])
    # Negating a byte reverses the order of the classes and leaves label 0 the least, so both maxima ignore it.
    highest, lowest = around, -around
    partners, touches = np.zeros_like(labels), np.zeros(labels.shape, bool)
    for distance in range(1, _REACH + 1):
        highest, lowest = _dilated(highest, axes), _dilated(lowest, axes)
        for nearby in (highest[core], -lowest[core]):
            partners += nearby * ((nearby != labels) & (partners == 0) & (labels != 0))
        if distance == 1:
            touches = partners != 0
    return labels, partners, touches


def _dilated(values: np.ndarray, axes: list[int]) -> np.ndarray:
    """Return the maximum over each voxel's neighbours and itself. On bytes, SciPy's filter is many times slower."""
    for axis in axes:
        head, tail = ((slice(None),) * axis + (part,) for part in (slice(None, -1), slice(1, None)))
        wider = values.copy()
        np.maximum(wider[head], values[tail], out=wider[head])
        np.maximum(wider[tail], values[head], out=wider[tail])
        values = wider
    return values


def _groups(labels: np.ndarray, partners: np.ndarray, touches: np.ndarray, n_classes: int) -> np.ndarray:
    """Number the voxels by whether they touch another class, then by label, and then by partner. Label 0 gives 0."""
    side = np.min_scalar_type(2 * (n_classes + 1) ** 2).type(n_classes + 1)
    return (touches * side + labels) * side + partners


def _by_group(moments: LabelMoments, n_classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the counts as (2, K + 1, K + 1) in the order of `_groups`, and the means and squares with C more."""
    shape = (2, n_classes + 1, n_classes + 1)
    means, squares = (np.pad(each.T, ((1, 0), (0, 0))).reshape(*shape, -1) for each in (moments.means, moments.squares))
    return np.pad(moments.pixels, (1, 0)).reshape(shape), means, squares


def _pure_values(moments: LabelMoments, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (K + 1, C) means and variances of the voxels that have no partner.

    If a class has too few of those, all its voxels that do not touch another class are taken.
    """
    counts, means, squares = (each[0] for each in _by_group(moments, n_classes))
    is_used = np.ones(counts.shape, bool)
    is_used[counts[:, 0] >= _LEAST_PURE, 1:] = False
    weights = (counts * is_used)[..., None]
    totals = np.where(weights.sum(axis=1) >= _LEAST_PURE, weights.sum(axis=1), np.nan)
    pure = (weights * means).sum(axis=1) / totals
    return pure, (is_used[..., None] * squares + weights * (means - pure[:, None]) ** 2).sum(axis=1) / totals


def _weights(pure: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the least-squares weights for each pair of classes, which are 0 if the pair cannot be told apart."""
    contrast = np.nan_to_num(pure[None] - pure[:, None])
    # A class whose pure value was given may have no variance of its own, and a drawn image has no noise at all.
    noise = (np.fmax(variances[None], variances[:, None]) + np.fmin(variances[None], variances[:, None])) / 2
    noise = np.maximum(np.nan_to_num(noise), 1e-12 * np.square(contrast).max() or 1)
    squared_distance = (contrast**2 / noise).sum(axis=-1, keepdims=True)
    return contrast / noise / np.where(squared_distance >= _LEAST_CONTRAST**2, squared_distance, np.inf)


@exact_kernel
def _unmix(
    labels: np.ndarray, partners: np.ndarray, values: np.ndarray, pure: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for voxel in range(len(labels)):
        own, other, moved = labels[voxel], partners[voxel], 0.0
        if other:
            for channel in range(len(values)):
                moved += weights[own, other, channel] * (values[channel, voxel] - pure[own, channel])
            moved = min(max(moved, 0.0), 1.0)
            out[other - 1, voxel] = moved
        if own:
            out[own - 1, voxel] = 1 - moved
