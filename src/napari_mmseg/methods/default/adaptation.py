"""The light of another image, which a saved model must know before it labels that image."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.image import Raster
from napari_mmseg.core.model import Model
from napari_mmseg.core.sites.overview import overview_of
from napari_mmseg.corrections.base import corrected_survey
from napari_mmseg.corrections.flicker import Flicker
from napari_mmseg.corrections.shading import Shading
from napari_mmseg.corrections.survey import Survey
from napari_mmseg.features.values import Values, evens_frames
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.residual import ResidualCriterion
from napari_mmseg.mm.mean_field import MeanField

_CLEARLY_BETTER = 0.15  # a fall in the misfit, per feature


def adapt_lighting(raster: Raster, model: Model) -> Stage[Model]:
    """Return the model with the flicker of this image, and with the shading that suits it.

    A model that was fitted without a shading gets none. A stored shading is compared with even light and with a newly
    estimated shading, and is replaced if either explains this image clearly better.
    """
    stored: Values = model.feature_set()
    may_flicker = raster.time_axis is not None and (evens_frames(model) or stored.flicker is not None)
    if stored.shading is None and not may_flicker:
        return model
    threads = model.settings.threads
    overview = yield from overview_of(raster, threads)
    survey = Survey.of(raster, overview, threads, stored.reach)
    flicker = Flicker.estimate(survey) if may_flicker else None
    if stored.shading is None:
        return replace(model, features=stored.with_lighting(flicker, None))

    shadings = [None, Shading.estimate(corrected_survey(survey, [] if flicker is None else [flicker]))]
    if stored.shading.coefficients.ndim == len(raster.positions):
        shadings.insert(0, stored.shading)
    best, least_misfit = stored, np.inf
    for shading in shadings:
        features = stored.with_lighting(flicker, shading)
        misfit = _misfit(features, survey, model)
        if misfit < least_misfit - _CLEARLY_BETTER:
            best, least_misfit = features, misfit
    return replace(model, features=best)


def _misfit(features: Values, survey: Survey, model: Model) -> float:
    """Return the criterion's misfit per feature, when the model's classes label the sample under these features."""
    planes = features.project(survey.sample.image, model.settings.threads, survey.sample.step)
    labels = MeanField(planes, model.smoothing).start(model.mixture).settle().labels()
    floor = model.mixture.covariances.mean(axis=0) / 100
    criterion = ResidualCriterion(planes, floor, model.settings.epsilon)
    return criterion.assess(labels, model.mixture).misfit / len(planes.values)
