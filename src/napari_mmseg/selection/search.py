"""The descent from many classes to one, with a fit and a score at every count."""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.compiled import map_on_threads
from napari_mmseg.features.noise import best_blur
from napari_mmseg.mm.grid_field import sites_of
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.selection.criterion import Judge, Residual
from napari_mmseg.selection.kmeans import cheapest_merge, kmeans, lloyd, nearest
from napari_mmseg.selection.rims import contacts, rim_classes
from napari_mmseg.settings import MAX_CLASSES, Settings
from napari_mmseg.sites.grid import Grid
from napari_mmseg.tally import relabel

_POINTS = 8192
_HEADROOM = 4
_RESCUE = 3  # margins by which an untangled level must beat the one from k-means
_SEARCH_SWEEPS = 6
_POLISH_SWEEPS = 12
_LEAST_STRENGTH = 3.0  # it doubles where the residual is all noise
_SMEARED = 5.0  # times the median move
_SEARCH_STRENGTH = 5.0


@dataclass(frozen=True, eq=False)
class Start:
    """k-means centres at one count."""

    centres: np.ndarray  # (K, F)
    tracks: np.ndarray  # (K,) from 0 to K − 1; the highest goes next, so survivors get the first colours


@dataclass(frozen=True, eq=False)
class Level:
    start: Start
    components: Components
    labels: np.ndarray  # flat, from 1
    residual: Residual
    criterion: float

    def __len__(self) -> int:
        return len(self.components)

    @property
    def is_full(self) -> bool:
        """No class is empty."""
        return bool(np.bincount(self.labels, minlength=len(self) + 1)[1:].all())


class Search:
    """Fits classes to the flat features of a sample's grid."""

    def __init__(self, grid: Grid, features: np.ndarray, floor: np.ndarray, settings: Settings) -> None:
        self.grid, self.features, self.floor, self.settings = grid, features, floor, settings
        self.sites = sites_of(grid, features)
        self.judge = Judge(grid, features, floor, settings.epsilon)
        self.blur_steps, self.blurred = best_blur(grid, features)
        self.picked = grid.some(grid.inside, _POINTS)
        blurred, self._raw = (np.ascontiguousarray(x[:, self.picked].T, float) for x in (self.blurred, features))
        # Where the blur moves a pixel by more than noise would, it is smearing an edge or a thin line.
        moves = np.abs(blurred - self._raw)
        is_smeared = (moves > _SMEARED * np.median(moves, axis=0)).any(axis=1, keepdims=True)
        self.points = np.where(is_smeared, self._raw, blurred)  # (N, F), at the picked sites

    def descend(self, n_classes: int) -> list[Level]:
        """From `n_classes`, or as many as there are different values, down to one."""
        is_told = self.settings.n_classes is not None
        # k-means is surer to find K classes on its way down from more.
        starts = self._starts(min(n_classes + _HEADROOM * is_told, MAX_CLASSES))[-(n_classes + is_told) :]
        levels = map_on_threads(self._level, starts, self.settings.threads)
        place = 0 if len(levels) > n_classes else levels.index(self.best(levels))
        while len(levels[place]) > 2:
            rival = self._level(self._untangled(levels[place]))
            if rival.criterion > levels[place + 1].criterion - _RESCUE * self.judge.margin:
                break
            place += 1
            levels[place] = rival
        return levels[-n_classes:]

    def best(self, levels: list[Level], n_painted: int = 0) -> Level:
        """By the criterion, among the levels that spend no class on blurred edges. One class is for noise alone.

        Once a user has painted two classes or more, each further one must gain a little more.
        """
        surcharge = self.judge.margin if n_painted > 1 else 0
        ranked = sorted(levels, key=lambda level: level.criterion + surcharge * max(len(level) - n_painted, 0))
        return next((level for level in ranked if self._is_sound(level)), levels[-1])

    def polished(self, components: Components, smoothing: Smoothing) -> tuple[Components, np.ndarray]:
        """Refitted, unless that empties a class, and their labels."""
        field = MeanField(self.grid, self.sites, components, smoothing)
        before = field.labels()
        fitted, labels = field.refit(_POLISH_SWEEPS, self.floor, self.settings.use_global_weights), field.labels()
        keeps_all = (_occupied(labels, components) >= _occupied(before, components)).all()
        return (fitted, labels) if keeps_all else (components, before)

    def criterion(self, components: Components, smoothing: Smoothing) -> float:
        """Of components that are held as they are."""
        labels = MeanField(self.grid, self.sites, components, smoothing).settle().labels()
        return self.judge.criterion(relabel(labels, np.append(0, components.owners + 1)), components.n_classes)

    def smoothing(self, residual: Residual) -> Smoothing:
        """Neighbours are trusted more as more of the residual is white noise, and less of it detail."""
        return Smoothing(self.blur_steps, _LEAST_STRENGTH * (1 + 1 / max(float(residual.excesses.max()), 1)))

    def _is_sound(self, level: Level) -> bool:
        if len(level) == 1:
            return level.residual.is_white
        return level.is_full and not rim_classes(self.grid, self.blurred, level.labels, level.components.means).any()

    def _starts(self, n_classes: int) -> list[Start]:
        """Join the two classes that cost least to join, refit, and so on."""
        n_values = len(np.unique(self._raw[:, 0]))
        # Blur makes new values out of few.
        points = self.points if n_values > n_classes else self._raw
        centres = kmeans(points, n_classes, np.random.default_rng(self.settings.seed))
        steps = []
        while len(centres) > 1:
            sizes = np.bincount(nearest(points, centres), minlength=len(centres)) + 1e-9
            kept, gone = cheapest_merge(centres, sizes)
            steps.append((centres, gone))
            centres = centres.copy()
            centres[kept] = np.average(centres[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
            centres = lloyd(points, np.delete(centres, gone, axis=0))
        starts = [Start(centres, np.zeros(1, int))]
        for centres, gone in reversed(steps):
            starts.append(Start(centres, np.insert(starts[-1].tracks, gone, len(starts))))
        return starts[::-1]

    def _untangled(self, level: Level) -> Start:
        """Joins the two classes that are most mixed in space, since k-means tends to cut a wide class in two."""
        touches = contacts(self.grid, level.labels, len(level))
        sizes = touches.sum(axis=1) + 1e-9
        np.fill_diagonal(touches, 0)
        gone, kept = divmod(int((touches / sizes[:, None]).argmax()), len(level))
        centres, tracks = level.components.means.copy(), level.start.tracks
        centres[kept] = np.average(centres[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        return Start(
            np.delete(centres, gone, axis=0), np.delete(np.where(tracks == len(level) - 1, tracks[gone], tracks), gone)
        )

    def _level(self, start: Start) -> Level:
        spread = self._raw - start.centres[nearest(self.points, start.centres)]
        components = Components.sharing(start.centres, spread.T @ spread / len(spread) + self.floor)
        field = MeanField(self.grid, self.sites, components, Smoothing(self.blur_steps, _SEARCH_STRENGTH))
        sweeps = _SEARCH_SWEEPS if len(components) > 1 else 1
        components, labels = field.refit(sweeps, self.floor, self.settings.use_global_weights), field.labels()
        residual = self.judge.residual(labels, components.means)
        return Level(start, components, labels, residual, residual.misfit + self.judge.price(len(components)))


def _occupied(labels: np.ndarray, components: Components) -> np.ndarray:
    """Per class."""
    return np.bincount(components.owners, np.bincount(labels, minlength=len(components) + 1)[1:]) > 0
