"""The classes of an image: the search on a sample, the light, and the classes that the criterion cannot see."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from napari_mmseg.compiled import map_on_threads
from napari_mmseg.features.shading import Shading
from napari_mmseg.mm.mean_field import Components, Smoothing
from napari_mmseg.selection.crests import Crests
from napari_mmseg.selection.lighting import estimate_shading
from napari_mmseg.selection.rare import rare_classes
from napari_mmseg.selection.scene import Scene
from napari_mmseg.selection.search import Level, Search
from napari_mmseg.selection.spread import split_by_spread
from napari_mmseg.selection.survey import Survey
from napari_mmseg.settings import Settings

_INDIVIDUALITIES = (0.0, 0.25, 0.5)
_RELUCTANCE = 0.01  # so that a tie goes to the shared covariance
_PADDING_GAP = 6.0  # standard deviations from the nearest class


@dataclass(frozen=True, eq=False)
class Choice:
    search: Search
    passed: list[Level]  # the levels above the one chosen, from the top
    components: Components
    tracks: np.ndarray
    smoothing: Smoothing  # what the noise calls for, before the user's settings


def choose(scene: Scene, survey: Survey, settings: Settings, n_painted: int = 0) -> Choice:
    """This evens out the scene's light, if that explains the image better."""
    most = settings.n_classes or settings.max_classes
    search, levels = _search(scene, survey, settings, most)
    level = search.best(levels, n_painted)
    measured = search.smoothing(level.residual)
    components = _with_unseen_classes(scene, survey, search, level, measured, most)
    fill = _distinct_padding(scene, survey, components) if len(components) < most else None
    wanted = most - (fill is not None)
    if len(components) < wanted and (settings.n_classes is not None or not settings.use_global_weights):
        components, level = _filled_up(levels, level, components, wanted)
    components = _with_best_borders(search, components, measured.under(settings))
    if fill is not None:
        components = components.with_class(fill, float(components.weights.mean()))
    if not settings.use_global_weights:
        components = replace(components, weights=np.full(len(components), 1 / len(components)))
    tracks = np.append(level.start.tracks, np.arange(len(level), len(components)))
    return Choice(search, [above for above in levels if len(above) > len(components)], components, tracks, measured)


def _search(scene: Scene, survey: Survey, settings: Settings, most: int) -> tuple[Search, list[Level]]:
    grid = survey.sample.grid()

    def search_under(shading: Shading | None) -> Search:
        return Search(grid, scene.at(survey.sample, grid, shading), survey.floor, settings)

    plain = search_under(None)
    levels = plain.descend(most)
    if not settings.correct_shading or (best := plain.best(levels)).residual.is_white:
        return plain, levels
    if (shading := estimate_shading(scene, survey.content, survey.sample, plain)) is None:
        return plain, levels
    even = search_under(shading)
    even_levels = even.descend(most)
    if even.best(even_levels).criterion > best.criterion - plain.judge.margin:
        return plain, levels
    scene.even_out(shading, survey.content)
    return even, even_levels


def _with_unseen_classes(
    scene: Scene, survey: Survey, search: Search, level: Level, smoothing: Smoothing, most: int
) -> Components:
    components = level.components
    # Uneven light makes the noise uneven too.
    if len(components) < most and level.residual.is_white and scene.light is None:
        components = split_by_spread(search, level, smoothing) or components
    for mean, share in islice(rare_classes(scene, survey.content, search, level, smoothing), most - len(components)):
        # What the update of ω gives a compact class of this size.
        weight = components.weights.mean() * share / (share + np.exp(-smoothing.strength))
        components = components.with_class(mean, weight)
    return components


def _distinct_padding(scene: Scene, survey: Survey, components: Components) -> np.ndarray | None:
    """Its features, if it is like none of the classes. Otherwise it will join the nearest."""
    if survey.content is scene.image.inside:
        return None
    fill = scene.grid.shaped(scene.features)[:, scene.image.inside & ~survey.content].mean(axis=1, dtype=np.float64)
    ways = fill - components.means
    gaps = (ways * np.linalg.solve(components.covariances, ways[..., None])[..., 0]).sum(axis=1)
    return fill if gaps.min() > _PADDING_GAP**2 else None


def _with_best_borders(search: Search, components: Components, smoothing: Smoothing) -> Components:
    """With one covariance, dim objects fall to the background. With their own, classes take in halos. Edges decide."""
    if len(components) == 1 or components.individuality:
        return search.polished(components, smoothing)[0]
    crests = Crests(search.grid, search.features)

    def trial(individuality: float) -> tuple[float, Components]:
        fitted, labels = search.polished(replace(components, individuality=individuality), smoothing)
        return crests.nearness(labels) - _RELUCTANCE * individuality, fitted

    return max(map_on_threads(trial, _INDIVIDUALITIES, search.settings.threads), key=lambda pair: pair[0])[1]


def _filled_up(levels: list[Level], best: Level, found: Components, count: int) -> tuple[Components, Level]:
    """The largest level that stays within the count together with the unseen classes that it lacks."""
    for level in levels:
        components = level.components
        for j in range(len(best), len(found)):
            if not found.individuality and _is_lacking(found, j, level.components.means):
                components = components.with_class(found.means[j], found.weights[j])
        if len(components) <= count:
            return components, level
    return found, best


def _is_lacking(found: Components, j: int, means: np.ndarray) -> bool:
    """No mean has come even halfway from the other classes to class j."""
    nearest_other = np.square(np.delete(found.means, j, axis=0) - found.means[j]).sum(axis=1).min()
    return bool(np.square(means - found.means[j]).sum(axis=1).min() > nearest_other / 4)
