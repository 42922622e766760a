"""Scientific images, with nothing to set."""

from copy import copy
from dataclasses import replace
from itertools import islice

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.state import Hierarchy
from napari_mmseg.corrections.lighting import estimate_shading
from napari_mmseg.corrections.shading import Shading
from napari_mmseg.features.values import Values, evens_frames
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.aside import outlying, padding, set_aside
from napari_mmseg.methods.default.borders import place_borders, sharpen_soft_edges
from napari_mmseg.methods.default.drift import follow_drift
from napari_mmseg.methods.default.levels import Descent, descend_from
from napari_mmseg.methods.default.rare import rare_classes
from napari_mmseg.methods.default.scale import split_by_ratios
from napari_mmseg.methods.default.spread import split_by_spread
from napari_mmseg.methods.default.start import Denoised
from napari_mmseg.methods.descent import Level, go_back
from napari_mmseg.methods.fitting import Fit, Log
from napari_mmseg.methods.hierarchy import hierarchy_of
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.mixture import MixtureMethod
from napari_mmseg.methods.residual import Residual, ResidualCriterion
from napari_mmseg.methods.survey import Survey, Surveyor
from napari_mmseg.mm.mean_field import MeanField

_DOUBTFUL = 0.02  # the most that a doubtful flaw can cover, beside the faint classes that are found without it
_HEADROOM = 4  # classes above a given count, since the descent is surer to find them on its way down from more


class Default(MixtureMethod):
    objective_name = "score"  # minus the criterion, since the lower bound cannot compare counts

    def search(self, raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Fit, Hierarchy]]:
        seen, descent, light = yield from _descend_on_specimen(raster, settings, log)
        fit, level = descent.fit, descent.best
        smoothing = descent.smoothing(level)
        most = settings.n_classes or settings.max_classes
        mixture = yield from _with_unseen_classes(raster, seen, descent, level, smoothing, most)
        asides = [aside for aside in outlying(seen) + padding(seen) if len(mixture) < most and aside.is_apart(mixture)]
        if settings.n_classes is not None:
            mixture, level = _filled_up(descent.levels, level, mixture, most - bool(asides))
        go_back(fit, level, smoothing, mixture)
        log.event += light + f", and {len(mixture) - len(level)} more" * (len(mixture) > len(level))
        yield from place_borders(fit)
        levels, fit = copy(fit), (yield from sharpen_soft_edges(fit))
        yield from set_aside(fit, asides)
        if not level.assessment.is_white and len(level) > 1 and settings.effective_smoothness and log.spare > 0:
            fit = yield from follow_drift(fit, split_by_ratios(fit) if len(level) == 2 else None)
        return fit, hierarchy_of(levels, descent.levels, settings.n_classes or fit.mixture.n_classes)

    def adapt(self, raster: Raster, model: Model) -> Stage[Model]:
        """A stored shading stays, unless none or a fresh one explains this image clearly better.

        The light of each frame is measured afresh.
        """
        stored, settings = model.feature_set(), model.settings
        may_flicker = raster.time_axis is not None and (evens_frames(model) or stored.flicker)
        if stored.shading is None and not may_flicker:
            return model
        surveyor = yield from Surveyor.of(raster, settings.threads)
        stored = replace(stored, fill=surveyor.fill, flicker=surveyor.flicker() if may_flicker else None)
        if stored.shading is None:
            return replace(model, features=stored)
        unlit = replace(stored, shading=None)
        seen = surveyor.survey(unlit)
        planes = unlit.project(seen.sample.image, settings.threads, is_thinned=True)
        margin = ResidualCriterion(planes, seen.floor, settings.epsilon).margin
        suits = stored.shading.coefficients.ndim == len(raster.positions)
        best, lowest = unlit, np.inf
        for shading in [stored.shading] * suits + [None, _estimate_shading(seen, planes, Denoised(planes))]:
            features = replace(stored, shading=shading)
            even = features.project(seen.sample.image, settings.threads, is_thinned=True)
            labels = MeanField(even, model.smoothing).start(model.mixture).settle().labels()
            misfit = ResidualCriterion(even, seen.floor, settings.epsilon).assess(labels, model.mixture).misfit
            if misfit < lowest - margin:
                best, lowest = features, misfit
        return replace(model, features=best)


def _descend_on_specimen(raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Survey, Descent, str]]:
    """Without the flaws, unless they are all that there is to see. The doubtful ones are let back in first."""
    surveyor = yield from Surveyor.of(raster, settings.threads)
    flicker = surveyor.flicker() if settings.correct_shading else None
    seen = surveyor.survey(None, flicker)
    notes = {"with even frames": flicker, "without outliers": seen.flaws}
    log.event = ", ".join(note for note, holds in notes.items() if holds)
    while True:
        descent, light = yield from _descend_in_best_light(raster, seen, settings, log)
        if not seen.flaws or _shows_specimen(descent.best, seen) or log.spare <= len(descent.levels):
            return seen, descent, light
        seen = surveyor.survey(None, flicker, without="sure" if seen.n_doubtful else "none")
        log.event = "again with the outliers"


def _shows_specimen(level: Level[Residual], seen: Survey) -> bool:
    sizes = level.assessment.sizes
    is_faint = level.assessment.is_white and seen.n_doubtful < _DOUBTFUL * (sizes.sum() - sizes.max())
    return len(level) > 1 and (is_faint or not seen.n_doubtful)


def _descend_in_best_light(raster: Raster, seen: Survey, settings: Settings, log: Log) -> Stage[tuple[Descent, str]]:
    """The descent that explains the image better, and a phrase for the way back to it if it was not the last."""
    assert isinstance(seen.features, Values)
    plain = yield from _descend(raster, seen, seen.features, settings, log)
    best = plain.best.assessment
    if not settings.correct_shading or best.is_white or log.spare <= len(plain.levels):
        return plain, ""
    if (shading := _estimate_shading(seen, plain.fit.planes, plain.denoised)) is None:
        return plain, ""
    log.event = "again under even light"
    even = yield from _descend(raster, seen, replace(seen.features, shading=shading), settings, log)
    # A smooth field can stand in for a class, as for deep white matter. Light helps with one more class too.
    more = -min(len(even.best) + 1, len(even.levels), len(plain.levels))
    gains = (
        even.best.assessment.score - best.score,
        (even.levels[more].assessment.score - plain.levels[more].assessment.score) / 2,
    )
    is_better = min(gains) >= plain.criterion.margin
    return (even, "") if is_better else (plain, " under the light as it was")


def _descend(raster: Raster, seen: Survey, features: Values, settings: Settings, log: Log) -> Stage[Descent]:
    shown = raster if isinstance(raster, Image) else seen.sample.image
    labeller = Labeller(shown, features, settings, is_thinned=shown is not raster)
    fit = Fit(log, labeller, seen.sample, seen.floor, Model.blank(settings, raster.n_channels))
    count = settings.max_classes
    if settings.n_classes is not None:
        count = min(max(count, settings.n_classes + _HEADROOM), MAX_CLASSES)
        count = count if settings.use_global_weights else settings.n_classes
    return (yield from descend_from(fit, count))


def _estimate_shading(seen: Survey, planes: Planes, denoised: Denoised) -> Shading | None:
    pixels = planes.grid.unravel(denoised.sites)
    assert isinstance(seen.features, Values)
    sample = seen.features.steadied(seen.sample.image)
    return estimate_shading(seen.overview, sample, pixels, denoised.points, seen.features.projection)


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
        found = (rare for rare in found if not any(aside.explains(rare[0], level.mixture) for aside in outlying(seen)))
        for mean, share in islice(found, most - len(mixture)):
            # What the update of ω gives a compact class of this size.
            weight = mixture.weights.mean() * share / (share + np.exp(-smoothing.strength))
            mixture = mixture.with_component(mean, weight)
    return mixture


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
