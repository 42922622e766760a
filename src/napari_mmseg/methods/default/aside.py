"""A class for what is no specimen: padding, specks and marks. They were left out of the fit, and are added after it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.core.mahalanobis import squared_lengths
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.model import SET_ASIDE
from napari_mmseg.core.projection import project_points
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.state import State
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.survey import Survey

_APART = 6.0  # standard deviations from the nearest class
_ALIGNED = 0.9  # a cosine


@dataclass(frozen=True, eq=False)
class Aside:
    mean: np.ndarray  # (F,)
    is_flat: bool  # all its pixels have one value

    def is_apart(self, mixture: Mixture) -> bool:
        return bool(squared_lengths(self.mean - mixture.means, mixture.covariances).min() > _APART**2)

    def explains(self, mean: np.ndarray, mixture: Mixture) -> bool:
        """Whether a rare class at this mean lies on the way to it, and so is its flank or itself."""
        origin = mixture.means[np.square(mixture.means - mean).sum(axis=1).argmin()]
        way, own = mean - origin, self.mean - origin
        return bool(way @ own > _ALIGNED * np.linalg.norm(way) * np.linalg.norm(own))


def outlying(seen: Survey) -> list[Aside]:
    """Each group of outliers, at the mean of its farthest quarter."""
    groups = (project_points(values, seen.features.projection) for values in seen.flaws)
    found = []
    for points in groups:
        distances = np.square(points).sum(axis=0)
        found.append(
            Aside(points[:, distances >= np.quantile(distances, 0.75)].mean(axis=1), not np.ptp(points, axis=1).any())
        )
    return found


def padding(seen: Survey) -> list[Aside]:
    return (
        [] if seen.fill is None else [Aside(project_points(seen.fill[:, None], seen.features.projection)[:, 0], True)]
    )


def set_aside(fit: Fit, asides: list[Aside]) -> Iterator[State]:
    """Give them one class. Any that would take sites from the specimen is left to the nearest class instead."""
    mixture, smoothing, labels = fit.mixture, fit.field.smoothing, fit.field.labels()
    owner = int(mixture.component_class.max()) + 1
    for aside in asides[: MAX_CLASSES - len(mixture)]:
        trial = mixture.with_component(aside.mean, float(mixture.weights.mean()), owner)
        if aside.is_flat:
            trial.covariances[-1] = fit.floor
        if aside.is_apart(mixture) and not (fit.new_field(trial, smoothing).labels() == len(trial)).any():
            mixture = trial
    if len(mixture) == len(fit.mixture) or fit.log.spare < 1:
        return
    *tags, last = fit.template.spare_tags(owner + 1)
    fit.template = replace(fit.template, classes=(*tags, replace(last, name=SET_ASIDE)))
    fit.start(mixture, smoothing, labels)
    fit.log.event = "setting outliers aside"
    fit.sweep()
    yield fit.state()
