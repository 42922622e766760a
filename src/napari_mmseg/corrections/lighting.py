"""Whether an image is unevenly lit, and how."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.core.image import Image, at
from napari_mmseg.core.kmeans import kmeans, nearest
from napari_mmseg.core.projection import Projection, project_points
from napari_mmseg.core.sites.noise import entropy
from napari_mmseg.core.sites.sample import block_sums
from napari_mmseg.corrections.shading import GAIN_RANGE, Shading, basis, powers
from napari_mmseg.kernels.compiled import kernel

_EDGE = 4.0  # times the median squared step, beyond which a step is more edge than light
_DEGREES = {1: 4, 2: 4, 3: 3}  # by the number of axes
_PIXELS_PER_DEGREE = 8  # along an axis
_BLOCKS, _FRAMES, _THINNING = 1 << 13, 3, 4
_CLUSTER_COUNTS = (1, 2, 3, 4, 6)
_BINS_PER_DEVIATION = 12
_LEAST_SHARPENING = 0.02  # nats
_ROUNDS = 8
_RIDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Estimate:
    """A shading in feature space: seen = even + field × (direction + gain × even)."""

    amounts: np.ndarray  # of each term of the field
    direction: np.ndarray  # (F,)
    gain: float = 0.0


def estimate_shading(
    overview: Image, sample: Image, pixels: tuple[np.ndarray, ...], points: np.ndarray, projection: Projection
) -> Shading | None:
    """The light of an image, from its overview without the padding and the (N, F) features at some sample pixels."""
    if not any(overview.shape[axis] >= 2 * _PIXELS_PER_DEGREE for axis in overview.spatial_axes):
        return None
    return _Lighting(overview, sample, pixels, points, projection).estimate()


class _Lighting:
    def __init__(
        self, overview: Image, sample: Image, pixels: tuple[np.ndarray, ...], points: np.ndarray, projection: Projection
    ) -> None:
        self._overview, self._points, self._projection = overview, points, projection
        terms = powers(len(overview.positions), _DEGREES[len(overview.positions)])
        self._terms = terms[(terms <= [along.size // _PIXELS_PER_DEGREE for along in overview.positions]).all(axis=1)]
        self._channels = at(sample.channels, pixels).T.astype(np.float64) - projection.offset
        places = [np.broadcast_to(along, sample.shape)[pixels] for along in sample.positions]
        design = basis(np.array(places), self._terms)
        self._level, self._design_at_points = design.mean(axis=0), design - design.mean(axis=0)

    def estimate(self) -> Shading | None:
        """The shading that sharpens the histogram most, if it does so at all and looks like light."""
        if len(self._block_steps[1]) < 10 * len(self._terms):
            return None
        guess = max(self._guesses(), key=self._sharpening)
        if self._sharpening(guess) < _LEAST_SHARPENING:
            return None
        best = max((self._refined(guess, count) for count in _CLUSTER_COUNTS), key=self._sharpening)
        return self._shading(best) if self._flattens(best) else None

    def _guesses(self) -> Iterator[Estimate]:
        """A fit to the gradients, with edges as outliers, suits large regions; one to the values, fine structure."""
        design, steps, _ = self._block_steps
        amounts = np.zeros((len(self._terms), steps.shape[1]))
        for _ in range(_ROUNDS):
            amounts = _solve(design, steps, _robust_weights(np.square(steps - design @ amounts).sum(axis=1)))
        for fitted in amounts, _solve(self._design_at_points, self._points, np.ones(len(self._points))):
            fields = self._design_at_points @ fitted
            direction = np.linalg.eigh(fields.T @ fields)[1][:, -1]
            yield Estimate(fitted @ direction, direction)

    def _refined(self, estimate: Estimate, count: int) -> Estimate:
        """Alternate between clustering the evened points and the field that leaves each cluster most even."""
        centres = kmeans(self._evened(estimate)[0][::_THINNING], count, np.random.default_rng(0))
        table = np.hstack([self._design_at_points, self._points])
        for _ in range(_ROUNDS):
            even = self._evened(estimate)[0]
            clusters = nearest(even, centres)
            squares = np.square(even - centres[clusters]).sum(axis=1)
            # A cluster counts by how even it is: a background says more about the light than its varied objects do.
            spreads = np.exp(_cluster_means(np.log(squares + 1e-12)[:, None], clusters, np.ones(len(even)), count))
            spreads = 1.5 * (spreads[clusters, 0] + 0.1 * np.median(squares)) + 1e-12
            weights = 1 / (spreads + squares / _EDGE)
            centres = _cluster_means(even, clusters, weights, count)
            centred = table - _cluster_means(table, clusters, weights, count)[clusters]
            design, seen = centred[:, : len(self._terms)], centred[:, len(self._terms) :]
            responses = estimate.direction + estimate.gain * centres[clusters]
            strengths = np.linalg.norm(responses, axis=1, keepdims=True) + 1e-12
            amounts = _solve(design * strengths, (seen * responses).sum(axis=1, keepdims=True) / strengths, weights)
            estimate = Estimate(amounts[:, 0], *_response(design @ amounts, seen, centres[clusters], weights))
        return estimate

    def _evened(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """The points, and the exposure that they were divided by."""
        field = (self._design_at_points @ estimate.amounts)[:, None]
        exposure = np.clip(1 + estimate.gain * field, *GAIN_RANGE)
        return (self._points - field * estimate.direction) / exposure, exposure

    def _sharpening(self, estimate: Estimate) -> float:
        """The fall in entropy along the shading's direction, in nats."""
        even, exposure = self._evened(estimate)
        before, after = self._points @ estimate.direction, even @ estimate.direction
        width = before.std() / _BINS_PER_DEVIATION + 1e-12
        return entropy(before / width) - entropy(after / width) - float(np.log(exposure).mean())

    def _flattens(self, estimate: Estimate) -> bool:
        """Light is seen best where the image is flat. A field that merely imitates large regions tilts those parts."""
        design, steps, values = self._block_steps
        left = steps - (design @ estimate.amounts)[:, None] * (estimate.direction + estimate.gain * values)
        before, after = np.square(steps).sum(axis=1), np.square(left).sum(axis=1)
        least = 0.01 * np.median(before) + 1e-12
        return bool(np.log((after + least) / (before + least)).mean() < 0)

    def _shading(self, estimate: Estimate) -> Shading:
        coefficients = np.zeros((self._terms.max() + 1,) * self._terms.shape[1])
        coefficients[*self._terms.T] = estimate.amounts
        coefficients.flat[0] = -self._level @ estimate.amounts
        # The channels that vary with the features, as they do across the image.
        direction = estimate.direction @ np.linalg.lstsq(self._points, self._channels)[0]
        return Shading(coefficients, direction, estimate.gain, self._projection.offset)

    @cached_property
    def _block_steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From each block to the next: the change in each term and in each feature's mean, and the mean itself."""
        image, axes = self._overview, self._overview.spatial_axes
        frames = (
            slice(None, None, 1 if axis in axes else -(-size // _FRAMES)) for axis, size in enumerate(image.shape)
        )
        extent = np.array([image.shape[axis] / image.couplings[axis] for axis in axes])
        edge = (extent.prod() / _BLOCKS) ** (1 / len(axes))
        edges = tuple(max(1, round(edge * coupling)) for coupling in image.couplings)
        image = image.read(tuple(frames))
        whole = block_sums(image.inside, edges) == np.prod(edges)
        with np.errstate(invalid="ignore", over="ignore"):  # of the blocks that are left out
            channels = np.where(whole, block_sums(image.channels, edges), 0) / np.prod(edges)
        means = project_points(channels.reshape(len(channels), -1), self._projection).T.reshape(*whole.shape, -1)
        centres = (block_sums(along, edges) / block_sums(np.ones_like(along), edges) for along in image.positions)
        design = basis(np.array([np.broadcast_to(along, whole.shape).ravel() for along in centres]), self._terms)
        table = np.concatenate([design.reshape(*whole.shape, -1), means], axis=-1)
        pairs = [(axis, np.delete(whole, 0, axis) & np.delete(whole, -1, axis)) for axis in axes]
        steps = np.vstack([np.diff(table, axis=axis)[both] for axis, both in pairs])
        values = np.vstack([np.delete(means, -1, axis)[both] for axis, both in pairs])
        return steps[:, : len(self._terms)], steps[:, len(self._terms) :], values


@kernel
def _cluster_means(values: np.ndarray, clusters: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    sums, totals = np.zeros((count, values.shape[1])), np.full((count, 1), 1e-30)
    for n, cluster in enumerate(clusters):
        totals[cluster, 0] += weights[n]
        for column in range(values.shape[1]):
            sums[cluster, column] += weights[n] * values[n, column]
    return sums / totals


def _robust_weights(squares: np.ndarray) -> np.ndarray:
    return 1 / (1 + squares / (_EDGE * np.median(squares) + 1e-12)) ** 2


def _solve(design: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = design.T * weights
    normal = weighted @ design
    ridge = _RIDGE * np.trace(normal) / len(normal) + 1e-30
    return np.linalg.solve(normal + ridge * np.eye(len(normal)), weighted @ targets)


def _response(field: np.ndarray, seen: np.ndarray, means: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The direction and the gain for which seen ≈ field × (direction + gain × means). Both are centred per class."""
    power = weights * field[:, 0] ** 2 + 1e-30
    pulls = weights[:, None] * field * seen
    centre = power @ means / power.sum()
    contrast = power @ np.square(means - centre).sum(axis=1)
    # With one class, or little contrast, nothing tells a gain from a glow.
    gain = float((pulls * (means - centre)).sum() / (contrast + 1e-2 * power.sum()))
    return pulls.sum(axis=0) / power.sum() - gain * centre, gain
