"""The default's descent, and the choice among its levels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mmseg.core.mixture import Smoothing
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.start import Denoised
from napari_mmseg.methods.descent import Level, descend
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.residual import Residual, ResidualCriterion
from napari_mmseg.methods.rims import rim_classes

_SETTLING_SWEEPS = 3
_SEARCH_STRENGTH = 5.0
_LEAST_STRENGTH = 3.0  # it doubles where the residual is all noise


@dataclass(frozen=True, eq=False)
class Descent:
    """Under one light."""

    fit: Fit
    denoised: Denoised
    criterion: ResidualCriterion
    levels: list[Level[Residual]]  # by falling count

    @cached_property
    def best(self) -> Level[Residual]:
        """By the criterion, within a given count, among the levels that spend no class on blurred edges."""
        most = self.fit.settings.n_classes or MAX_CLASSES
        levels = [level for level in self.levels if len(level) <= most]
        levels.sort(key=lambda level: -level.assessment.score)
        return next(filter(self._is_sound, levels), self.levels[-1])

    def smoothing(self, level: Level[Residual]) -> Smoothing:
        """Neighbours are trusted more as more of the residual is white noise, and less of it detail."""
        excess = max(float(level.assessment.excesses.max()), 1)
        smoothing = self.fit.smoothing(self.denoised.blur_steps, _LEAST_STRENGTH * (1 + 1 / excess))
        return replace(smoothing, temperature=level.assessment.temperature)

    def _is_sound(self, level: Level[Residual]) -> bool:
        """One class is for noise alone."""
        if len(level) == 1:
            return level.assessment.is_white
        is_full = bool(np.bincount(level.labels, minlength=len(level) + 1)[1:].all())
        return (
            is_full and not rim_classes(self.fit.planes, self.denoised.blurred, level.labels, level.mixture.means).any()
        )


def descend_from(fit: Fit, count: int) -> Stage[Descent]:
    denoised, settings = Denoised(fit.planes), fit.settings
    fit.start(denoised.start(count, fit.floor, settings.seed), fit.smoothing(denoised.blur_steps, _SEARCH_STRENGTH))
    criterion = ResidualCriterion(fit.planes, fit.floor, settings.epsilon)
    return Descent(
        fit, denoised, criterion, (yield from descend(fit, criterion, denoised.drop_component, _SETTLING_SWEEPS))
    )
