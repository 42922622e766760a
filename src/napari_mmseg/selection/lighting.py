"""Whether an image is unevenly lit, and how."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.features.shading import Shading, basis, powers
from napari_mmseg.selection.sample import Sample, block_sums
from napari_mmseg.selection.scene import Scene
from napari_mmseg.sites.grid import Grid

_EDGE = 4.0  # times the median squared step, beyond which a step is more edge than light
_DEGREES = {1: 4, 2: 4, 3: 3}  # by the number of axes
_PIXELS_PER_DEGREE = 8  # along an axis
_BLOCKS, _FRAMES, _POINTS = 1 << 13, 3, 1 << 13
_ROUNDS = 8
_RIDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Estimate:
    """A shading in feature space: seen = even + field × (direction + gain × even)."""

    amounts: np.ndarray  # of each term of the field
    direction: np.ndarray  # (F,)
    gain: float = 0.0


class Lighting:
    """Estimates from a scene whose light has not been evened out."""

    def __init__(self, scene: Scene, content: np.ndarray, sample: Sample, grid: Grid) -> None:
        self.scene, self.content, self.axes = scene, content, scene.image.spatial_axes
        self._lengths = np.array([scene.image.shape[axis] for axis in self.axes])
        terms = powers(len(self.axes), _DEGREES[len(self.axes)]).reshape(-1, len(self.axes))
        self._terms = terms[(terms <= self._lengths // _PIXELS_PER_DEGREE).all(axis=1)]
        self._sites = grid.some(grid.inside, _POINTS)
        pixels = tuple(np.broadcast_to(index, grid.shape)[grid.unravel(self._sites)] for index in sample.index)
        self._features = scene.grid.shaped(scene.features)[:, *pixels].T.astype(np.float64)
        self._channels = scene.image.channels[:, *pixels].T - scene.projection.offset
        design = self._design(np.array([pixels[axis] + 0.5 for axis in self.axes]))
        self._level, self._design_at_points = design.mean(axis=0), design - design.mean(axis=0)

    @staticmethod
    def is_possible(shape: tuple[int, ...], axes: tuple[int, ...]) -> bool:
        return any(shape[axis] >= 2 * _PIXELS_PER_DEGREE for axis in axes)

    def from_gradients(self) -> Estimate | None:
        """Needs no labels: the field's gradient is fitted to the image's, and edges are outliers."""
        design, steps, _ = self._block_steps
        if len(steps) < 10 * len(self._terms):
            return None
        amounts = np.zeros((len(self._terms), steps.shape[1]))
        for _ in range(_ROUNDS):
            amounts = _solve(design, steps, _robust_weights(np.square(steps - design @ amounts).sum(axis=1)))
        fields = self._design_at_points @ amounts
        direction = np.linalg.eigh(fields.T @ fields)[1][:, -1]
        return Estimate(amounts @ direction, direction)

    def from_labels(self, labels: np.ndarray, start: Estimate) -> Estimate:
        """The field that leaves each class most even. `labels` are flat on the sample's grid."""
        classes = np.unique(labels[self._sites], return_inverse=True)[1]
        members, seen = np.eye(classes.max() + 1)[classes], self._features
        amounts, direction, gain = start.amounts, start.direction, start.gain
        weights = np.ones(len(seen))

        def centred(values: np.ndarray) -> np.ndarray:
            return values - ((members.T * weights) @ values / (weights @ members)[:, None])[classes]

        for _ in range(_ROUNDS // 2):
            field = self._design_at_points @ amounts
            even = (seen - np.outer(field, direction)) / np.maximum(1 + gain * field, 0.25)[:, None]
            squares = np.square(centred(even)).sum(axis=1)
            means = even - centred(even)
            # A class counts by how even it is: a background says more about the light than its varied objects do.
            spreads = np.array([np.median(squares[classes == j]) for j in range(members.shape[1])])
            spreads = (spreads + 0.1 * np.median(squares) + 1e-12)[classes]
            weights = 1 / (spreads * (1 + squares / (4 * spreads)))
            responses = direction + gain * means
            strengths = np.linalg.norm(responses, axis=1) + 1e-12
            along = (centred(seen) * responses).sum(axis=1) / strengths
            amounts = _solve(centred(self._design_at_points) * strengths[:, None], along[:, None], weights)[:, 0]
            direction, gain = _response(
                centred((self._design_at_points @ amounts)[:, None]), centred(seen), means, weights
            )
        return Estimate(amounts, direction, gain)

    def flattens(self, estimate: Estimate) -> bool:
        """Light is seen best where the image is flat. A field that merely imitates large regions tilts those parts."""
        design, steps, values = self._block_steps
        left = steps - (design @ estimate.amounts)[:, None] * (estimate.direction + estimate.gain * values)
        before, after = np.square(steps).sum(axis=1), np.square(left).sum(axis=1)
        least = 0.01 * np.median(before) + 1e-12
        return bool(np.log((after + least) / (before + least)).mean() < 0)

    def variance(self, estimate: Estimate) -> float:
        """That the shading adds to the features."""
        return float(np.var(self._design_at_points @ estimate.amounts) * estimate.direction @ estimate.direction)

    def shading(self, estimate: Estimate) -> Shading:
        coefficients = np.zeros((self._terms.max() + 1,) * len(self.axes))
        coefficients[*self._terms.T] = estimate.amounts
        coefficients.flat[0] = -self._level @ estimate.amounts
        # The channels that vary with the features, as they do across the image.
        direction = estimate.direction @ np.linalg.lstsq(self._features, self._channels)[0]
        return Shading(coefficients, direction, estimate.gain, self.scene.projection.offset)

    def _design(self, places: np.ndarray) -> np.ndarray:
        return basis(places * 2 / self._lengths[:, None] - 1, self._terms)

    @cached_property
    def _block_steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From each block to the next: the change in each term and in each feature's mean, and the mean itself."""
        image = self.scene.image
        frames = tuple(
            slice(None, None, 1 if axis in self.axes else -(-size // _FRAMES)) for axis, size in enumerate(image.shape)
        )
        content, features = self.content[frames], self.scene.grid.shaped(self.scene.features)[:, *frames]
        extent = self._lengths / np.array([image.couplings[axis] for axis in self.axes])
        edge = (extent.prod() / _BLOCKS) ** (1 / len(self.axes))
        edges = tuple(max(1, round(edge * coupling)) for coupling in image.couplings)
        whole = block_sums(content, edges) == np.prod(edges)
        means = np.stack([block_sums(plane, edges) / np.prod(edges) for plane in features], axis=-1)
        places = np.indices(whole.shape).reshape(whole.ndim, -1)
        design = self._design(np.array([(places[axis] + 0.5) * edges[axis] for axis in self.axes]))
        table = np.concatenate([design.reshape(*whole.shape, -1), means], axis=-1)
        pairs = [(axis, np.delete(whole, 0, axis) & np.delete(whole, -1, axis)) for axis in self.axes]
        steps = np.vstack([np.diff(table, axis=axis)[both] for axis, both in pairs])
        values = np.vstack([np.delete(means, -1, axis)[both] for axis, both in pairs])
        return steps[:, : len(self._terms)], steps[:, len(self._terms) :], values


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
