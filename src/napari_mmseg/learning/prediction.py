"""Label an image with a trained model: predict probabilities, smooth them, add the votes, and run the mean field."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import Region, relative, widened
from napari_mmseg.core.sites.diffusion import diffuse, step_variances
from napari_mmseg.core.sites.grid import Planes
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.learning.feature_cache import FeatureCache
from napari_mmseg.learning.pooling import pool, pooled_variances
from napari_mmseg.learning.threshold_splits import SPLIT_MARGIN
from napari_mmseg.mm.mean_field import FieldMaps, MeanField

# The mean field takes this many sweeps. Each one carries information one pixel further.
SWEEPS = 4
# No class's probability falls below this floor, so that a pixel's neighbours can always overrule it.
_MIN_PROBABILITY = 0.01
# The probabilities are raised to this power, because an average of classifiers is less confident than it should be.
_SHARPENING = 2.0
# A margin spans this many σ of the smoothing as it would be with no edge to stop it. Edges keep it far narrower.
_MARGIN_SIGMAS = 2


def predict(cache: FeatureCache, model: Model, strokes: np.ndarray | None = None) -> Iterator[FieldMaps]:
    """Yield the maps after each sweep of the mean field. A pixel whose stroke value is k + 1 is fixed to class k."""
    evidence = Planes(cache.grid, _log_evidence(cache, model))
    smoothing = replace(model.smoothing, blur_steps=0)  # The evidence is already blurred.
    field = MeanField(evidence, smoothing, strokes, cache.grid).start(model.mixture)
    for _ in range(SWEEPS):
        field.sweep()
        yield field.maps()


def predict_region(cache: FeatureCache, model: Model, strokes: SparseLabels, region: Region) -> np.ndarray:
    """Return the labels of one region. The whole image follows, so a narrower margin than a tile's is enough."""
    padded = widened(region, 2 * smoothing_margin(cache.image.couplings, model) // 3, strokes.shape)
    *_, maps = predict(cache.crop(padded), model, strokes[padded])
    return maps.components[relative(region, padded)]


def smoothing_margin(couplings: tuple[float, ...], model: Model) -> np.ndarray:
    """Return, per axis, how many pixels away the smoothing and the mean field can still change a label."""
    classifier, coupling_array = model.feature_set(), np.array(couplings)
    variances = model.smoothing.blur_steps * step_variances(coupling_array)
    variances += pooled_variances(classifier.pooling_octaves, classifier.bank.axis_factors(couplings))
    margins = np.ceil(_MARGIN_SIGMAS * np.sqrt(variances)).astype(int)
    if classifier.threshold_splits:
        margins = np.maximum(margins, np.ceil(SPLIT_MARGIN * coupling_array).astype(int))
    return np.where(coupling_array > 0, margins + SWEEPS, 0)


def _log_evidence(cache: FeatureCache, model: Model) -> np.ndarray:
    """Return a flat plane per class, which the mean field uses in place of a Gaussian's log density."""
    base_labels = cache.grid.flat(cache.base_labels[None], np.uint8)[0]
    evidence = _smoothed_probabilities(cache, model, base_labels)
    # The first row is for label 0, which lies outside the mask and has no vote.
    votes = np.vstack([np.zeros(len(evidence)), model.feature_set().votes + _MIN_PROBABILITY]).astype(np.float32)
    # The probabilities include the class weights ω of the training. The mean field applies ω, so it is divided out.
    log_priors = np.log(np.maximum(model.mixture.weights, 1e-9).astype(np.float32))

    def convert_band(start: int, stop: int) -> None:
        for plane, class_votes, log_prior in zip(evidence[:, start:stop], votes.T, log_priors, strict=True):
            plane += class_votes.take(base_labels[start:stop])
            np.maximum(plane, _MIN_PROBABILITY, out=plane)
            np.log(plane, out=plane)
            plane *= _SHARPENING
            plane -= log_prior

    cache.grid.over_bands(convert_band)
    return evidence


def _smoothed_probabilities(cache: FeatureCache, model: Model, flat_base_labels: np.ndarray) -> np.ndarray:
    """Return the ensemble's class probabilities as flat planes, blurred and pooled within the image's edges."""
    classifier, grid = model.feature_set(), cache.grid
    # One name is reused for each stage, so that the planes of the stage before are freed.
    planes = classifier.ensemble.probabilities(cache.quantised_features.flattened, grid.threads)
    planes = grid.flat(planes.reshape(-1, *grid.shape))
    if classifier.keeps_borders:
        # The border zones are emptied, and the blur fills each from the interior of its own base class.
        grid.shaped(planes)[...] *= cache.is_interior
        grid = grid.within(flat_base_labels)
    planes = diffuse(grid, planes, model.smoothing.blur_steps, grid.planes(len(planes)))
    pool(grid, planes, classifier.pooling_octaves, classifier.bank.axis_factors(cache.image.couplings))
    if classifier.keeps_borders:
        planes /= planes.sum(axis=0) + np.float32(1e-9)
    return planes
