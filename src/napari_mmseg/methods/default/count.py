"""The choice of one level of the descent, from which the refinements go on."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.sites.noise import is_featureless
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.descent import Descent
from napari_mmseg.methods.default.rims import rim_classes
from napari_mmseg.methods.descent import Level, classes_in_words, go_back
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.residual import Residual
from napari_mmseg.methods.steps import UNCHANGED

_STRENGTHS = (4.5, 6.0)  # In the result, unanimous neighbours give a class log-odds within this range.


@dataclass(frozen=True, eq=False)
class Solution:
    """The classes so far. Each refinement takes a solution and returns one."""

    descent: Descent
    level: Level[Residual]  # the level of the descent that the fit went back to
    fit: Fit

    @property
    def smoothing(self) -> Smoothing:
        """The smoothing without the user's smoothness, which must not change the count."""
        return _smoothing_for(self.level)

    @property
    def room(self) -> int:
        """How many more classes the settings allow. There is no room once the iterations have run out."""
        settings = self.fit.settings
        return (settings.n_classes or settings.max_classes) - len(self.fit.mixture) if self.fit.log.spare > 0 else 0


def choose_count(descent: Descent) -> Stage[tuple[Solution, str]]:
    """Go back to the level with the best score, among those that are plausible and within any given count."""
    if _is_empty(descent):
        level = descent.levels[-1]
    else:
        most = descent.fit.settings.n_classes or len(descent.levels[0])
        allowed = [level for level in descent.levels if len(level) <= most]
        by_score = sorted(allowed, key=lambda level: -level.assessment.score)
        level = next((level for level in by_score if _is_plausible(level, descent)), descent.levels[-1])
    go_back(descent.fit, level, _smoothing_for(level))
    yield from descent.fit.settle(most_sweeps=1)
    return Solution(descent, level, descent.fit), classes_in_words(len(level))


def reach_given_count(solution: Solution) -> Stage[tuple[Solution, str]]:
    """If the user asked for more classes than were found, go back to a level with more, and keep rare ones."""
    fit, count = solution.fit, solution.fit.settings.n_classes
    if count is None or len(fit.mixture) >= count:
        return solution, UNCHANGED
    # A class that differs only in its spread has no mean of its own, so it cannot be added to another level.
    n_by_spread = int(fit.mixture.shrinkage < 1)
    rare_means = fit.mixture.means[len(solution.level) + n_by_spread :]
    for level in solution.descent.levels:
        mixture = level.mixture
        for mean in rare_means:
            if _lacks(level.mixture, mean, solution.level.mixture):
                mixture = mixture.with_component(mean)
        if len(mixture) <= count:
            break
    go_back(fit, level, solution.smoothing)
    if mixture is not level.mixture:
        fit.start(mixture, fit.field.smoothing)
    yield from fit.settle(most_sweeps=1)
    return replace(solution, level=level), classes_in_words(len(mixture))


def _is_empty(descent: Descent) -> bool:
    """Tell whether the leading features, which are those that show any structure, show only smooth noise."""
    planes = descent.fit.planes
    return all(is_featureless(planes.grid, plane) for plane in planes.values[: descent.criterion.n_structured])


def _is_plausible(level: Level[Residual], descent: Descent) -> bool:
    """Accept a single class only if its residual is white noise, and several only if none is empty or a rim."""
    if len(level) == 1:
        return level.assessment.is_white
    if not np.bincount(level.labels, minlength=len(level) + 1)[1:].all():
        return False
    return not rim_classes(descent.fit.planes, descent.blurred, level.labels, level.mixture.means).any()


def _smoothing_for(level: Level[Residual]) -> Smoothing:
    """Trust the neighbours most where the residual is white noise, and least where it is fine detail."""
    if not level.smoothing.strength:  # The local weights are switched off.
        return level.smoothing
    noise_share = 1 / max(float(level.assessment.excesses.max()), 1)
    return replace(level.smoothing, strength=float(np.interp(noise_share, [0, 1], _STRENGTHS)))


def _lacks(mixture: Mixture, rare_mean: np.ndarray, common: Mixture) -> bool:
    """Tell whether no mean of a mixture has come even halfway from the common classes to a rare one."""
    distance = np.linalg.norm(mixture.means - rare_mean, axis=1).min()
    return bool(distance > np.linalg.norm(common.means - rare_mean, axis=1).min() / 2)
