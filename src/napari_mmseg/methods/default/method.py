"""Scientific images, with nothing to set."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.state import Hierarchy
from napari_mmseg.features.lighting import estimate_shading
from napari_mmseg.features.planes import Planes
from napari_mmseg.features.projection import project_points
from napari_mmseg.features.shading import Shading
from napari_mmseg.features.values import Values
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.borders import place_borders
from napari_mmseg.methods.default.rare import rare_classes
from napari_mmseg.methods.default.spread import split_by_spread
from napari_mmseg.methods.default.start import Denoised
from napari_mmseg.methods.descent import Level, descend, go_back
from napari_mmseg.methods.fitting import Fit, Log
from napari_mmseg.methods.hierarchy import hierarchy_of
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.mixture import MixtureMethod
from napari_mmseg.methods.residual import Residual, ResidualCriterion
from napari_mmseg.methods.rims import rim_classes
from napari_mmseg.methods.survey import Survey, survey
from napari_mmseg.mm.mean_field import MeanField

_HEADROOM = 4  # classes above a given count, since the descent is surer to find them on its way down from more
_SETTLING_SWEEPS = 3
_SEARCH_STRENGTH = 5.0
_LEAST_STRENGTH = 3.0  # it doubles where the residual is all noise
_PADDING_GAP = 6.0  # standard deviations from the nearest class


@dataclass(frozen=True, eq=False)
class Descent:
    """Under one light."""

    fit: Fit
    denoised: Denoised
    criterion: ResidualCriterion
    levels: list[Level[Residual]]  # by falling count

    def best(self) -> Level[Residual]:
        """By the criterion, within a given count, among the levels that spend no class on blurred edges."""
        most = self.fit.settings.n_classes or MAX_CLASSES
        levels = [level for level in self.levels if len(level) <= most]
        levels.sort(key=lambda level: -level.assessment.score)
        return next(filter(self._is_sound, levels), self.levels[-1])

    def _is_sound(self, level: Level[Residual]) -> bool:
        """One class is for noise alone."""
        if len(level) == 1:
            return level.assessment.is_white
        is_full = bool(np.bincount(level.labels, minlength=len(level) + 1)[1:].all())
        return (
            is_full and not rim_classes(self.fit.planes, self.denoised.blurred, level.labels, level.mixture.means).any()
        )


class Default(MixtureMethod):
    objective_name = "score"  # minus the criterion, since the lower bound cannot compare counts

    def search(self, raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Fit, Hierarchy]]:
        seen = yield from survey(raster, settings.threads)
        descent, light = yield from _descend_in_best_light(raster, seen, settings, log)
        fit, level = descent.fit, descent.best()
        smoothing = _smoothing(descent, level.assessment)
        most = settings.n_classes or settings.max_classes
        mixture = yield from _with_unseen_classes(raster, seen, descent, level, smoothing, most)
        fill = _distinct_padding(seen, mixture) if len(mixture) < most else None
        found = len(mixture) + (fill is not None)
        if settings.n_classes is not None:
            mixture, level = _filled_up(descent.levels, level, mixture, most - (fill is not None))
        if fill is not None:
            mixture = mixture.with_component(fill, float(mixture.weights.mean()))
        go_back(fit, level, smoothing, mixture)
        log.event += light + f", and {len(mixture) - len(level)} more" * (len(mixture) > len(level))
        yield from place_borders(fit)
        return fit, hierarchy_of(fit, descent.levels, settings.n_classes or found)

    def adapt(self, raster: Raster, model: Model) -> Stage[Model]:
        """A stored shading stays, unless none or a fresh one explains this image clearly better."""
        stored, settings = model.feature_set(), model.settings
        if stored.shading is None:
            return model
        unlit = replace(stored, shading=None)
        seen = yield from survey(raster, settings.threads, unlit)
        planes = unlit.project(seen.sample.image, settings.threads, is_thinned=True)
        margin = ResidualCriterion(planes, seen.floor, settings.epsilon).margin
        suits = stored.shading.coefficients.ndim == len(raster.positions)
        best, lowest = unlit, np.inf
        for shading in [stored.shading] * suits + [None, _estimate_shading(seen, planes, Denoised(planes))]:
            features = replace(stored, shading=shading, fill=seen.fill)
            even = features.project(seen.sample.image, settings.threads, is_thinned=True)
            labels = MeanField(even, model.smoothing).start(model.mixture).settle().labels()
            misfit = ResidualCriterion(even, seen.floor, settings.epsilon).assess(labels, model.mixture).misfit
            if misfit < lowest - margin:
                best, lowest = features, misfit
        return replace(model, features=best)


def _descend_in_best_light(raster: Raster, seen: Survey, settings: Settings, log: Log) -> Stage[tuple[Descent, str]]:
    """The descent that explains the image better, and a phrase for the way back to it if it was not the last."""
    assert isinstance(seen.features, Values)
    plain = yield from _descend(raster, seen, seen.features, settings, log)
    best = plain.best().assessment
    if not settings.correct_shading or best.is_white or log.spare <= len(plain.levels):
        return plain, ""
    if (shading := _estimate_shading(seen, plain.fit.planes, plain.denoised)) is None:
        return plain, ""
    log.event = "again under even light"
    even = yield from _descend(raster, seen, replace(seen.features, shading=shading, fill=seen.fill), settings, log)
    is_better = even.best().assessment.score >= best.score + plain.criterion.margin
    return (even, "") if is_better else (plain, " under the light as it was")


def _descend(raster: Raster, seen: Survey, features: Values, settings: Settings, log: Log) -> Stage[Descent]:
    shown = raster if isinstance(raster, Image) else seen.sample.image
    labeller = Labeller(shown, features, settings, is_thinned=shown is not raster)
    fit = Fit(log, labeller, seen.sample, seen.floor, Model.blank(settings, raster.n_channels))
    denoised, count = Denoised(fit.planes), settings.max_classes
    if settings.n_classes is not None:
        count = min(max(count, settings.n_classes + _HEADROOM), MAX_CLASSES)
        count = count if settings.use_global_weights else settings.n_classes
    fit.start(denoised.start(count, seen.floor, settings.seed), fit.smoothing(denoised.blur_steps, _SEARCH_STRENGTH))
    criterion = ResidualCriterion(fit.planes, seen.floor, settings.epsilon)
    return Descent(fit, denoised, criterion, (yield from descend(fit, criterion, denoised.hand_over, _SETTLING_SWEEPS)))


def _estimate_shading(seen: Survey, planes: Planes, denoised: Denoised) -> Shading | None:
    pixels = planes.grid.unravel(denoised.sites)
    return estimate_shading(seen.overview, seen.sample.image, pixels, denoised.points, seen.features.projection)


def _smoothing(descent: Descent, residual: Residual) -> Smoothing:
    """Neighbours are trusted more as more of the residual is white noise, and less of it detail."""
    excess = max(float(residual.excesses.max()), 1)
    smoothing = descent.fit.smoothing(descent.denoised.blur_steps, _LEAST_STRENGTH * (1 + 1 / excess))
    return replace(smoothing, temperature=residual.temperature)


def _with_unseen_classes(
    raster: Raster, seen: Survey, descent: Descent, level: Level[Residual], smoothing: Smoothing, most: int
) -> Stage[Mixture]:
    """The level's mixture, with the classes that differ only in spread, or are too rare for the criterion."""
    fit, mixture = descent.fit, level.mixture
    # Uneven light makes the noise uneven too.
    if len(mixture) < most and level.assessment.is_white and fit.template.feature_set().shading is None:
        mixture = split_by_spread(fit, descent.denoised.blurred, descent.criterion, level, smoothing) or mixture
    if len(mixture) < most:
        found = yield from rare_classes(raster, seen.fill, fit, level, smoothing)
        for mean, share in islice(found, most - len(mixture)):
            # What the update of ω gives a compact class of this size.
            weight = mixture.weights.mean() * share / (share + np.exp(-smoothing.strength))
            mixture = mixture.with_component(mean, weight)
    return mixture


def _distinct_padding(seen: Survey, mixture: Mixture) -> np.ndarray | None:
    """Its (F,) features, if it is like none of the classes. Otherwise it will join the nearest."""
    if seen.fill is None:
        return None
    fill = project_points(seen.fill[:, None], seen.features.projection)[:, 0]
    ways = fill - mixture.means
    gaps = (ways * np.linalg.solve(mixture.covariances, ways[..., None])[..., 0]).sum(axis=1)
    return fill if gaps.min() > _PADDING_GAP**2 else None


def _filled_up(levels: list[Level], best: Level, found: Mixture, count: int) -> tuple[Mixture, Level]:
    """The largest level that stays within the count together with the unseen classes that it lacks."""
    for level in levels if len(found) < count else ():
        mixture = level.mixture
        for j in range(len(best), len(found)):
            if found.shrinkage == 1 and _is_lacking(found, j, level.mixture.means):
                mixture = mixture.with_component(found.means[j], found.weights[j])
        if len(mixture) <= count:
            return mixture, level
    return found, best


def _is_lacking(found: Mixture, j: int, means: np.ndarray) -> bool:
    """No mean has come even halfway from the other classes to class j."""
    nearest_other = np.square(np.delete(found.means, j, axis=0) - found.means[j]).sum(axis=1).min()
    return bool(np.square(means - found.means[j]).sum(axis=1).min() > nearest_other / 4)
