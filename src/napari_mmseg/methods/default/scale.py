"""Whether two classes are better told apart by the ratios of their values than by the differences.

Stains absorb, and fluorescence varies, in proportion. On a linear scale the brightest pixels then decide the split.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from napari_mmseg.core.history import History
from napari_mmseg.core.model import Model
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.features.values import Values
from napari_mmseg.methods.base import outcome
from napari_mmseg.methods.default.borders import Slopes, place_borders
from napari_mmseg.methods.default.levels import descend_from
from napari_mmseg.methods.descent import go_back
from napari_mmseg.methods.fitting import Fit, Log
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.survey import balanced, rounding_floor

_MOST_CHANNELS = 4
_RANGE = (0.001, 0.999)  # quantiles
_KNEE = 0.1  # of that range. Below it the scale is still linear, or it would stretch the noise of the dark.
_CLASSES, _ITERATIONS = 6, 100  # of the trial
_BENEFIT = 0.15  # of the doubt, in nats a site
_FLATTER = 4.0  # borders that are this many times less steep run through a glow, and not along edges
_POINTS, _BLUR_STEPS = 1 << 14, 2


def split_by_ratios(fit: Fit) -> np.ndarray | None:
    """Flat labels of two classes from a trial on the sample's logarithms, unless the fit's own are clearly better."""
    grid, image = fit.grid, fit.sample.image
    if image.n_channels > _MOST_CHANNELS:
        return None
    values, sites = (
        grid.flat(fit.template.feature_set().evenly_lit(image).channels, float),
        grid.subsample(grid.inside, _POINTS),
    )
    low, high = np.quantile(values[:, sites], _RANGE, axis=1, keepdims=True)
    lifted = np.clip((values - low) / np.where(high > low, high - low, np.inf), 0, 1e6) + _KNEE
    logs = np.log(lifted)
    sample, features = (
        replace(fit.sample, image=replace(image, channels=grid.shaped(logs))),
        Values(balanced(grid, logs)),
    )
    settings = fit.settings.changed(use_global_weights=True)
    labeller, floor = Labeller(sample.image, features, settings, is_thinned=True), rounding_floor(grid, logs, features)
    trial = Fit(Log(History(), _ITERATIONS), labeller, sample, floor, Model.blank(settings, image.n_channels))
    descent = outcome(descend_from(trial, _CLASSES))
    if len(descent.levels) < 2:
        return None
    go_back(trial, descent.levels[-2], descent.smoothing(descent.levels[-2]))
    deque(place_borders(trial), maxlen=0)

    def likelihood(planes: np.ndarray, labels: np.ndarray) -> float:
        """Per site, of the blurred brightness under classes of one variance."""
        brightness = diffuse(grid, planes.mean(axis=0, keepdims=True, dtype=np.float32), _BLUR_STEPS)[0, sites]
        sizes = np.bincount(own := labels[sites]) + 1e-9
        scatter = (brightness - (np.bincount(own, brightness) / sizes)[own]).var()
        return float(sizes @ np.log(sizes / len(sites)) / len(sites) - np.log(scatter + 1e-12) / 2)

    labels, own, slopes = trial.field.labels(), fit.field.labels(), Slopes(grid, fit.planes.values)
    jacobian = -np.log(lifted[:, sites].mean(axis=0)).mean()
    is_likely = likelihood(logs, labels) + jacobian - likelihood(lifted, own) > -_BENEFIT
    return labels if is_likely and _FLATTER * slopes.steepness(labels) > slopes.steepness(own) else None
