"""What brush strokes say about the classes. A few pixels would not move a fit by their weight alone."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from napari_mmseg.core.image import Image, at
from napari_mmseg.core.kmeans import nearest
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.tally import relabel
from napari_mmseg.features.planes import Planes
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.residual import ResidualCriterion, class_means
from napari_mmseg.mm.mean_field import MeanField
from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid
from napari_mmseg.sites.sample import sample_around

_AGREES = 0.3  # the share of a stroke that a class must hold to be its own
_DISCOUNT = 0.35  # on the price of a class that a stroke asks for
_DRIFT = 0.1  # the agreement that a new class may lose as it is fitted
_BETTER = 0.02  # the agreement that a fresh fit must gain
_LEAST_PART = 0.2  # of a stroke, that can ask for a component
_SLIP_PIXELS = 24
_SLIP_CONTRAST = 0.25  # of that between the two classes; a halo has less
_ALIKE = 0.5  # standard deviations
_CAUTION = 0.3  # a correcting component's ω, over that of the component that it corrects
_TILES = 8


@dataclass(eq=False)
class Stroke:
    """All the pixels with one value, and the tiles that hold most of them."""

    pixels: tuple[np.ndarray, ...]
    grid: Grid
    features: np.ndarray
    sites: np.ndarray  # the painted ones
    owner: int  # the class that they must take

    def mean(self, part: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.features[:, self.sites[part]].mean(axis=1, dtype=np.float64)

    def found(self, mixture: Mixture, smoothing: Smoothing) -> np.ndarray:
        """The components, from 0, that its sites would take if they were not pinned."""
        field = MeanField(Planes(self.grid, self.features), smoothing).start(mixture).settle()
        return field.labels()[self.sites].astype(int) - 1

    def runs_on_from(self, part: np.ndarray) -> np.ndarray:
        """Per site: does the paint lead to it from this part, within a short way?"""
        painted, source = self.grid.planes(1, np.uint8)[0], self.grid.planes(1)
        painted[self.sites], source[0, self.sites] = 1, part
        return diffuse(self.grid.within(painted), source, _SLIP_PIXELS)[0, self.sites] > 0


class Strokes:
    def __init__(self, fit: Fit, strokes: np.ndarray, smoothing: Smoothing) -> None:
        """`strokes` has a value per site of the whole image."""
        self.fit, self.smoothing, self.strokes = fit, smoothing, []
        self.criterion = ResidualCriterion(fit.planes, fit.floor, fit.settings.epsilon)
        planes = fit.labeller.planes
        self.image: Image = replace(fit.labeller.measured, channels=planes.grid.shaped(planes.values))
        painted = np.nonzero(strokes)
        for value in np.unique(strokes[painted]):
            pixels = tuple(index[strokes[painted] == value] for index in painted)
            sample = sample_around(self.image, np.array(pixels), 1, _TILES, 1)
            grid = Grid(sample.image.inside, sample.image.couplings, threads=1)
            sites = np.flatnonzero(grid.flat(sample.take(strokes)[None] == value, np.uint8))
            self.strokes.append(Stroke(pixels, grid, grid.flat(sample.image.channels), sites, int(value) - 1))

    def obeyed(self, mixture: Mixture, by_label: bool, count: int | None) -> Mixture:
        """The least change that labels the painted pixels as painted, so that pixels like them follow."""
        if not by_label:
            self._match(mixture, is_forced=count is not None)
        new = [stroke for stroke in self.strokes if stroke.owner >= mixture.n_classes]
        if len(mixture) + len(new) > MAX_CLASSES:
            raise ValueError(f"A result holds at most {MAX_CLASSES} classes.")
        if new:
            mixture = self._with_new_classes(mixture, new)
        return self._corrected(mixture if by_label else self._restarted(mixture))

    def pins(self, mixture: Mixture) -> np.ndarray:
        """Image-shaped: 0, or 1 + the nearest component of the painted class."""
        pins, features = np.zeros(self.image.shape, np.uint8), self.image.channels
        for stroke in self.strokes:
            own = np.flatnonzero(mixture.owners == stroke.owner)
            points = np.ascontiguousarray(at(features, stroke.pixels).T, np.float64)
            pins[stroke.pixels] = 1 + own[nearest(points, mixture.means[own])]
        return pins

    def _match(self, mixture: Mixture, is_forced: bool) -> None:
        """Give each stroke the class that it best agrees with, or else a new one."""
        found = (mixture.owners[stroke.found(mixture, self.smoothing)] for stroke in self.strokes)
        votes = np.array([np.bincount(owners, minlength=mixture.n_classes) / len(owners) for owners in found])
        # Between strokes that fall in the same class, the one nearest to its mean keeps it.
        gaps = np.array([np.square(mixture.means - stroke.mean()).sum(axis=1) for stroke in self.strokes])
        pairs = dict(
            zip(*scipy.optimize.linear_sum_assignment(votes - 0.1 * gaps / (1 + gaps), maximize=True), strict=True)
        )
        for row, stroke in enumerate(self.strokes):
            stroke.owner = int(pairs.get(row, MAX_CLASSES))
        for stroke, shares, gap in zip(self.strokes, votes, gaps, strict=True):
            if is_forced or stroke.owner == MAX_CLASSES or shares[stroke.owner] > _AGREES:
                continue
            # It lies in another stroke's class. It may be a faint part of the one that was left for it.
            home = shares.argmax()
            leans = gap[stroke.owner] < np.square(mixture.means[home] - mixture.means[stroke.owner]).sum()
            if not leans or self._earns_a_class(stroke, mixture):
                stroke.owner = MAX_CLASSES

    def _earns_a_class(self, stroke: Stroke, mixture: Mixture) -> bool:
        price, count = self.criterion.price, mixture.n_classes
        trial = self._polished(mixture.with_component(stroke.mean(), mixture.weights.mean()))
        return self._score(mixture) - self._score(trial) < _DISCOUNT * (price(count + 1) - price(count))

    def _polished(self, mixture: Mixture) -> Mixture:
        """Refitted, unless that empties a component."""
        before, field = self.fit.new_field(mixture, self.smoothing).labels(), self.fit.trial(mixture, self.smoothing)
        return field.mixture if len(np.unique(field.labels())) >= len(np.unique(before)) else mixture

    def _score(self, mixture: Mixture) -> float:
        """With each class at the mean of its sites."""
        labels = self.fit.new_field(mixture, self.smoothing).settle().labels()
        labels = relabel(labels, np.append(0, mixture.owners + 1))
        means = class_means(self.fit.planes.values, labels, mixture.n_classes)
        return self.criterion.assess(labels, Mixture.tied(means, self.fit.floor)).score

    def _with_new_classes(self, mixture: Mixture, new: list[Stroke]) -> Mixture:
        """They start from their strokes. The fit may move them, as long as it still agrees with those."""
        means = mixture.means.copy()
        for j in {np.bincount(stroke.found(mixture, self.smoothing)).argmax() for stroke in new}:
            for stroke in self.strokes:
                if stroke.owner == mixture.owners[j]:
                    means[j] = stroke.mean()
        start = replace(mixture, means=means)
        for stroke in new:
            stroke.owner, start = start.n_classes, start.with_component(stroke.mean(), float(start.weights.mean()))
        fitted = self._polished(start)
        return fitted if self._agreement(fitted) >= self._agreement(start) - _DRIFT else start

    def _restarted(self, mixture: Mixture) -> Mixture:
        """Fitted afresh from the strokes' own means, if that agrees with them better and fits the image as well."""
        agreement, means = self._agreement(mixture), mixture.means.copy()
        if agreement > 1 - _BETTER:
            return mixture
        for stroke in self.strokes:
            own = np.flatnonzero(mixture.owners == stroke.owner)
            means[own[np.square(means[own] - stroke.mean()).sum(axis=1).argmin()]] = stroke.mean()
        fitted = self._polished(replace(mixture, means=means))
        is_sound = self._score(fitted) > self._score(mixture) - self.criterion.margin
        return fitted if is_sound and self._agreement(fitted) > agreement + _BETTER else mixture

    def _corrected(self, mixture: Mixture) -> Mixture:
        """Where part of a stroke falls to another class, the stroke's class gains a component there."""
        for stroke in self.strokes:
            found = stroke.found(mixture, self.smoothing)
            is_home = mixture.owners[found] == stroke.owner
            for j in np.flatnonzero(np.bincount(found, ~is_home) > _LEAST_PART * len(found)):
                if len(mixture) < MAX_CLASSES and _is_meant(stroke, found == j, is_home, mixture, int(j)):
                    trial = mixture.with_component(stroke.mean(found == j), _CAUTION * mixture.weights[j], stroke.owner)
                    mixture = trial if self._agreement(trial) > self._agreement(mixture) else mixture
        return mixture

    def _agreement(self, mixture: Mixture) -> float:
        found = ((mixture.owners[stroke.found(mixture, self.smoothing)], stroke) for stroke in self.strokes)
        return float(np.mean([np.mean(owners == stroke.owner) for owners, stroke in found]))


def _is_meant(stroke: Stroke, part: np.ndarray, is_home: np.ndarray, mixture: Mixture, j: int) -> bool:
    """Should pixels like this part, which falls to component j, follow it? If not, it is only pinned."""
    way = np.median(stroke.features[:, stroke.sites[part]], axis=1) - mixture.means[j]
    if way @ np.linalg.solve(mixture.covariances[j], way) <= _ALIKE**2:
        return False
    contrast = np.linalg.norm(mixture.means[mixture.owners == stroke.owner] - mixture.means[j], axis=1).min()
    may_have_slipped = stroke.runs_on_from(is_home)[part].mean() > 0.5
    return not may_have_slipped or bool(np.linalg.norm(way) > _SLIP_CONTRAST * contrast)
