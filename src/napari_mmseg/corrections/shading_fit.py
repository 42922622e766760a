"""Decide whether an image is unevenly lit, and fit the field of its light.

A smooth field can also imitate a large object. What tells them apart is that light tilts the flat parts of an image,
while an object changes the brightness only at its edges. So the first fit is to the slopes between blocks of pixels,
with edges as outliers. The field counts as light only if removing it makes the histogram sharper.

All of this works on the brightness, which is the first principal component. N is the number of sample points, T that of
the polynomial's terms, and C that of the channels.
"""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from napari_mmseg.core.kmeans import bisecting_kmeans, nearest
from napari_mmseg.core.projection import project_points
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.noise import entropy
from napari_mmseg.corrections.survey import Survey

EXPOSURE_RANGE = (0.25, 4.0)

# The correction fades in between these falls of the histogram's entropy, in nats, so that it has no sharp threshold.
_NO_LIGHT, _CLEAR_LIGHT = 0.17, 0.27
_FINER_LIGHT = 0.3  # the further fall that a field of the higher degree must bring
_MOST_TILT = 1.4  # how much steeper the flattest tenth of the image may become
_CLUSTER_COUNTS = (1, 2, 3, 4, 6)
_POINTS, _BLUR_STEPS = 8192, 3
# The weight of the wider blur that orders equally bright pixels. A simple fraction would make new ties.
_TIE_WEIGHT = 0.0618034
_BLOCKS_ACROSS = 32  # the most blocks along a side
_MOST_BLOCKS, _SMALLEST_BLOCK = 4096, 4  # the most blocks in all, and their least side in pixels
_BINS_PER_DEVIATION = 24
_ROUNDS = 8
_OUTLIER = 4.0  # A point loses half its weight or more if its squared residual is this many times the usual.


class Light(NamedTuple):
    """The fields of `Shading` that are fitted."""

    coefficients: np.ndarray
    direction: np.ndarray
    gain: float


def fit_light(survey: Survey) -> Light | None:
    """Return the light of an image, or None if it is even."""
    n_axes = len(survey.overview.image.positions)
    if not n_axes or not survey.brightness.any():
        return None
    blurred = diffuse(survey.grid, survey.brightness[None], _BLUR_STEPS)[0]
    # Integer pixels give many equal values, whose order would depend on rounding. A wider blur breaks the ties.
    wider = diffuse(survey.grid, blurred[None], _BLUR_STEPS)[0]
    sites = survey.grid.ranked(blurred + _TIE_WEIGHT * wider, _POINTS)
    brightness = blurred[sites].astype(np.float64)
    field, benefit = _fit_field(survey, sites, brightness, degree=2, needed=_NO_LIGHT)
    needed = max(benefit, _NO_LIGHT) + _FINER_LIGHT
    finer, finer_benefit = _fit_field(survey, sites, brightness, degree=4 if n_axes < 3 else 3, needed=needed)
    if finer is not None:
        field, benefit = finer, finer_benefit
    if field is None:
        return None
    field = replace(field, amounts=field.amounts * np.interp(benefit, [_NO_LIGHT, _CLEAR_LIGHT], [0, 1]))

    coefficients = np.zeros((field.terms.max() + 1,) * n_axes)
    coefficients[*field.terms.T] = field.amounts
    coefficients.flat[0] = -field.term_means @ field.amounts
    return Light(coefficients, _direction(survey, sites, field), field.gain)


@dataclass(frozen=True, eq=False)
class _Field:
    """A field at the sample points, for which: brightness = even + field × (1 + gain × even)."""

    brightness: np.ndarray  # (N,)
    terms: np.ndarray  # (T, axes) the degree of each term along each axis
    term_means: np.ndarray  # (T,) over the points
    design: np.ndarray  # (N, T) the terms at the points, less their means
    amounts: np.ndarray  # (T,)
    gain: float = 0.0

    def exposure(self) -> np.ndarray:
        return np.clip(1 + self.gain * (self.design @ self.amounts), *EXPOSURE_RANGE)

    def evened(self) -> np.ndarray:
        return (self.brightness - self.design @ self.amounts) / self.exposure()

    def sharpening(self) -> float:
        """Return the fall in the histogram's entropy when the field is removed, in nats."""
        width = self.brightness.std() / _BINS_PER_DEVIATION + 1e-12
        # Dividing by the exposure shrinks the values, which alone must not count as sharper.
        shrinkage = np.log(self.exposure()).mean()
        return entropy(self.brightness / width) - entropy(self.evened() / width) - float(shrinkage)


def _fit_field(
    survey: Survey, sites: np.ndarray, brightness: np.ndarray, degree: int, needed: float
) -> tuple[_Field | None, float]:
    """Return a polynomial of this degree and the fall in entropy that it brings, if it is light and brings enough."""
    sample = survey.sample.image
    terms = _terms(survey.overview.image.positions, degree)
    if not len(terms):
        return None, 0
    term_steps, steps = _block_steps(survey, terms)
    if len(steps) < 5 * len(terms):
        return None, 0
    amounts = _robust_fit(term_steps, steps)
    # Removing real light leaves the flattest parts flat. Removing the imitation of an object tilts them.
    if np.quantile(np.abs(steps - term_steps @ amounts), 0.1) > _MOST_TILT * np.quantile(np.abs(steps), 0.1):
        return None, 0

    pixels = survey.grid.unravel(sites)
    design = _basis([np.broadcast_to(along, sample.shape)[pixels] for along in sample.positions], terms)
    rough = _Field(brightness, terms, design.mean(axis=0), design - design.mean(axis=0), amounts)
    # The refined field is free to tilt the image in any way that sharpens its histogram. So it is credited with at most
    # twice what the fit to the slopes brings.
    most_credit = 2 * rough.sharpening()
    if most_credit <= needed:
        return None, 0
    best = max((_refined(rough, count) for count in _CLUSTER_COUNTS), key=_Field.sharpening)
    benefit = min(most_credit, best.sharpening())
    return (best, benefit) if benefit > needed else (None, 0)


def _refined(field: _Field, n_clusters: int) -> _Field:
    """Alternate between clustering the evened brightness, and the field that leaves each cluster most even."""
    centres = bisecting_kmeans(field.evened()[::4, None], n_clusters)
    table = np.column_stack([field.design, field.brightness])
    for _ in range(_ROUNDS):
        even = field.evened()[:, None]
        clusters = nearest(even, centres)
        weights = _evenness_weights(np.square(even - centres[clusters])[:, 0], clusters)
        centres = _cluster_means(even, clusters, weights)
        levels = centres[clusters, 0]
        centred = table - _cluster_means(table, clusters, weights)[clusters]
        design, deviations = centred[:, :-1], centred[:, -1]
        amounts = _least_squares(design * (1 + field.gain * levels[:, None]), deviations, weights)

        # Regress each point's response to the field on its cluster's level. With a single cluster nothing tells an
        # exposure from a glow, and the ridge keeps the slope at 0.
        values = design @ amounts
        power = weights * values**2 + 1e-30
        pulls = weights * values * deviations
        middle = np.average(levels, weights=power)
        slope = pulls @ (levels - middle) / (power @ np.square(levels - middle) + 0.01 * power.sum())
        intercept = pulls.sum() / power.sum() - slope * middle
        field = replace(field, amounts=intercept * amounts, gain=float(slope / intercept) if intercept else 0.0)
    return field


def _evenness_weights(squares: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Weight points by how even their cluster is, since a background shows the light better than varied objects do."""
    mean_logs = _cluster_means(np.log(squares + 1e-12)[:, None], clusters, np.ones(len(squares)))
    variances = 1.5 * (np.exp(mean_logs[clusters, 0]) + 0.1 * np.median(squares)) + 1e-12
    return 1 / (variances + squares / _OUTLIER)


def _direction(survey: Survey, sites: np.ndarray, field: _Field) -> np.ndarray:
    """Return how much the field adds to each of the (C,) channels, by regression among points of a like brightness."""
    axes = survey.principal_axes
    components = project_points(survey.values[:, sites], axes).T
    even = field.evened()[:, None]
    centres = bisecting_kmeans(even, max(_CLUSTER_COUNTS))
    clusters = nearest(even, centres)
    weights = _evenness_weights(np.square(even - centres[clusters])[:, 0], clusters)
    table = np.column_stack([field.design @ field.amounts, components]) / field.exposure()[:, None]
    table -= _cluster_means(table, clusters, weights)[clusters]
    responses = (weights * table[:, 0]) @ table[:, 1:] / (weights @ np.square(table[:, 0]) + 1e-30)
    responses[0] = 1  # The field was fitted to the first component.
    return axes.inverse() @ responses


def _block_steps(survey: Survey, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the change of each term and of the mean brightness, from each block of the overview to the next."""
    image = survey.overview.image
    extents = [image.shape[axis] / image.couplings[axis] for axis in image.spatial_axes]
    n_wanted = min(_BLOCKS_ACROSS ** len(extents), _MOST_BLOCKS)
    side = max((np.prod(extents) / n_wanted) ** (1 / max(len(extents), 1)), _SMALLEST_BLOCK)
    n_blocks = [
        max(round(size / max(side * coupling, 1)), 1)
        for size, coupling in zip(image.shape, image.couplings, strict=True)
    ]
    counts = _block_sums(image.inside, n_blocks)
    is_full = counts >= 0.75 * _block_sums(np.broadcast_to(True, image.shape), n_blocks)
    channels = image.channels if image.inside.all() else np.where(image.inside, image.channels, 0)
    means = (_block_sums(channels, n_blocks) / np.maximum(counts, 1)).reshape(image.n_channels, -1)
    brightness = project_points(means, survey.principal_axes.leading(1))[0]
    centres = [_block_sums(along, n_blocks) / _block_sums(np.ones_like(along), n_blocks) for along in image.positions]
    design = _basis([np.broadcast_to(along, counts.shape).ravel() for along in centres], terms)
    table = np.column_stack([design, brightness]).reshape(*counts.shape, -1)
    steps = [np.zeros((0, len(terms) + 1))]
    for axis in image.spatial_axes:
        are_both_full = np.delete(is_full, 0, axis) & np.delete(is_full, -1, axis)
        steps.append(np.diff(table, axis=axis)[are_both_full])
    stacked = np.vstack(steps)
    return stacked[:, :-1], stacked[:, -1]


def _block_sums(array: np.ndarray, n_blocks: list[int]) -> np.ndarray:
    """Sum the last axes over this many blocks each. They are spread evenly, so a flip gives the same blocks."""
    for axis in range(-1, -len(n_blocks) - 1, -1):
        starts = np.linspace(0, array.shape[axis], min(n_blocks[axis], array.shape[axis]), endpoint=False)
        array = np.add.reduceat(array, starts.round().astype(int), axis, dtype=np.float64)
    return array


def _terms(positions: tuple[np.ndarray, ...], degree: int) -> np.ndarray:
    """Return the (T, axes) degrees of all terms but the constant. A short axis has room for fewer."""
    most = [min(along.size // (2 * _SMALLEST_BLOCK), degree) for along in positions]
    terms = itertools.product(*(range(highest + 1) for highest in most))
    return np.array([term for term in terms if 0 < sum(term) <= degree])


def _basis(positions: list[np.ndarray], terms: np.ndarray) -> np.ndarray:
    """Return the (N, T) terms at N positions, which are given per axis."""
    tables = legendre.legvander(np.array(positions), terms.max())
    return np.prod([table[:, degrees] for table, degrees in zip(tables, terms.T, strict=True)], axis=0)


def _cluster_means(values: np.ndarray, clusters: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted mean of (N, columns) values in each cluster."""
    members = (clusters == np.arange(clusters.max() + 1)[:, None]) * weights
    return members @ values / (members.sum(axis=1, keepdims=True) + 1e-30)


def _robust_fit(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Fit by reweighted least squares, starting from no field at all."""
    amounts = np.zeros(design.shape[1])
    for _ in range(_ROUNDS):
        squares = np.square(targets - design @ amounts)
        amounts = _least_squares(design, targets, (1 + squares / (_OUTLIER * np.median(squares) + 1e-12)) ** -2)
    return amounts


def _least_squares(design: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = design.T * weights
    normal = weighted @ design
    ridge = 1e-4 * np.trace(normal) / len(normal) + 1e-30
    return np.linalg.solve(normal + ridge * np.eye(len(normal)), weighted @ targets)
