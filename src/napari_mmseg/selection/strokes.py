"""What brush strokes say about the classes. A few pixels would not move a fit by their weight alone."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from napari_mmseg.image import at
from napari_mmseg.mm.grid_field import sites_of
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.selection.kmeans import nearest
from napari_mmseg.selection.sample import sample_around
from napari_mmseg.selection.scene import Scene
from napari_mmseg.selection.search import Search
from napari_mmseg.settings import MAX_CLASSES
from napari_mmseg.sites.diffusion import diffuse
from napari_mmseg.sites.grid import Grid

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

    def found(self, components: Components, smoothing: Smoothing) -> np.ndarray:
        """The components, from 0, that its sites would take if they were not pinned."""
        field = MeanField(self.grid, sites_of(self.grid, self.features), components, smoothing).settle()
        return field.labels()[self.sites].astype(int) - 1

    def runs_on_from(self, part: np.ndarray) -> np.ndarray:
        """Per site: does the paint lead to it from this part, within a short way?"""
        painted, source = self.grid.planes(1, np.uint8)[0], self.grid.planes(1)
        painted[self.sites], source[0, self.sites] = 1, part
        return diffuse(self.grid.within(painted), source, _SLIP_PIXELS)[0, self.sites] > 0


class Strokes:
    def __init__(self, scene: Scene, strokes: np.ndarray, smoothing: Smoothing) -> None:
        self.scene, self.smoothing, self.strokes = scene, smoothing, []
        painted = np.nonzero(strokes)
        for value in np.unique(strokes[painted]):
            pixels = tuple(index[strokes[painted] == value] for index in painted)
            sample = sample_around(pixels, scene.image.inside, scene.image.couplings, 1, _TILES)
            grid = sample.grid()
            sites = np.flatnonzero(grid.flat(sample.take(strokes)[None] == value, np.uint8))
            self.strokes.append(Stroke(pixels, grid, scene.at(sample, grid), sites, int(value) - 1))

    def obeyed(self, components: Components, search: Search, by_label: bool, count: int | None) -> Components:
        """The least change that labels the painted pixels as painted, so that pixels like them follow."""
        if not by_label:
            self._match(components, search, is_forced=count is not None)
        new = [stroke for stroke in self.strokes if stroke.owner >= components.n_classes]
        if len(components) + len(new) > MAX_CLASSES:
            raise ValueError(f"A result holds at most {MAX_CLASSES} classes.")
        if new:
            components = self._with_new_classes(components, new, search)
        return self._corrected(components if by_label else self._restarted(components, search))

    def pins(self, components: Components) -> np.ndarray:
        """Image-shaped: 0, or 1 + the nearest component of the painted class."""
        pins, features = np.zeros(self.scene.image.shape, np.uint8), self.scene.grid.shaped(self.scene.features)
        for stroke in self.strokes:
            own = np.flatnonzero(components.owners == stroke.owner)
            points = np.ascontiguousarray(at(features, stroke.pixels).T, np.float64)
            pins[stroke.pixels] = 1 + own[nearest(points, components.means[own])]
        return pins

    def _match(self, components: Components, search: Search, is_forced: bool) -> None:
        """Give each stroke the class that it best agrees with, or else a new one."""
        found = (components.owners[stroke.found(components, self.smoothing)] for stroke in self.strokes)
        votes = np.array([np.bincount(owners, minlength=components.n_classes) / len(owners) for owners in found])
        # Between strokes that fall in the same class, the one nearest to its mean keeps it.
        gaps = np.array([np.square(components.means - stroke.mean()).sum(axis=1) for stroke in self.strokes])
        pairs = dict(zip(*linear_sum_assignment(votes - 0.1 * gaps / (1 + gaps), maximize=True), strict=True))
        for row, stroke in enumerate(self.strokes):
            stroke.owner = int(pairs.get(row, MAX_CLASSES))
        for stroke, shares, gap in zip(self.strokes, votes, gaps, strict=True):
            if is_forced or stroke.owner == MAX_CLASSES or shares[stroke.owner] > _AGREES:
                continue
            # It lies in another stroke's class. It may be a faint part of the one that was left for it.
            home = shares.argmax()
            leans = gap[stroke.owner] < np.square(components.means[home] - components.means[stroke.owner]).sum()
            if not leans or self._earns_a_class(stroke, components, search):
                stroke.owner = MAX_CLASSES

    def _earns_a_class(self, stroke: Stroke, components: Components, search: Search) -> bool:
        judge, count = search.judge, components.n_classes
        labels = search.polished(components.with_class(stroke.mean(), components.weights.mean()), self.smoothing)[1]
        loss = judge.criterion(labels, count + 1) - search.criterion(components, self.smoothing)
        return loss < _DISCOUNT * (judge.price(count + 1) - judge.price(count))

    def _with_new_classes(self, components: Components, new: list[Stroke], search: Search) -> Components:
        """They start from their strokes. The fit may move them, as long as it still agrees with those."""
        means = components.means.copy()
        for j in {np.bincount(stroke.found(components, self.smoothing)).argmax() for stroke in new}:
            for stroke in self.strokes:
                if stroke.owner == components.owners[j]:
                    means[j] = stroke.mean()
        start = replace(components, means=means)
        for stroke in new:
            stroke.owner, start = start.n_classes, start.with_class(stroke.mean(), float(start.weights.mean()))
        fitted = search.polished(start, self.smoothing)[0]
        return fitted if self._agreement(fitted) >= self._agreement(start) - _DRIFT else start

    def _restarted(self, components: Components, search: Search) -> Components:
        """Fitted afresh from the strokes' own means, if that agrees with them better and fits the image as well."""
        agreement, means = self._agreement(components), components.means.copy()
        if agreement > 1 - _BETTER:
            return components
        for stroke in self.strokes:
            own = np.flatnonzero(components.owners == stroke.owner)
            means[own[np.square(means[own] - stroke.mean()).sum(axis=1).argmin()]] = stroke.mean()
        fitted = search.polished(replace(components, means=means), self.smoothing)[0]
        is_sound = (
            search.criterion(fitted, self.smoothing)
            < search.criterion(components, self.smoothing) + search.judge.margin
        )
        return fitted if is_sound and self._agreement(fitted) > agreement + _BETTER else components

    def _corrected(self, components: Components) -> Components:
        """Where part of a stroke falls to another class, the stroke's class gains a component there."""
        for stroke in self.strokes:
            found = stroke.found(components, self.smoothing)
            is_home = components.owners[found] == stroke.owner
            for j in np.flatnonzero(np.bincount(found, ~is_home) > _LEAST_PART * len(found)):
                if len(components) < MAX_CLASSES and _is_meant(stroke, found == j, is_home, components, int(j)):
                    trial = components.with_class(
                        stroke.mean(found == j), _CAUTION * components.weights[j], stroke.owner
                    )
                    components = trial if self._agreement(trial) > self._agreement(components) else components
        return components

    def _agreement(self, components: Components) -> float:
        found = ((components.owners[stroke.found(components, self.smoothing)], stroke) for stroke in self.strokes)
        return float(np.mean([np.mean(owners == stroke.owner) for owners, stroke in found]))


def _is_meant(stroke: Stroke, part: np.ndarray, is_home: np.ndarray, components: Components, j: int) -> bool:
    """Should pixels like this part, which falls to component j, follow it? If not, it is only pinned."""
    way = np.median(stroke.features[:, stroke.sites[part]], axis=1) - components.means[j]
    if way @ np.linalg.solve(components.covariances[j], way) <= _ALIKE**2:
        return False
    contrast = np.linalg.norm(components.means[components.owners == stroke.owner] - components.means[j], axis=1).min()
    may_have_slipped = stroke.runs_on_from(is_home)[part].mean() > 0.5
    return not may_have_slipped or bool(np.linalg.norm(way) > _SLIP_CONTRAST * contrast)
