"""An ensemble of three classifiers, whose class probabilities are averaged.

The trees follow the strokes closely. Logistic regression does best with few strokes. Naive Bayes with Student-t
densities tolerates the features that have shifted in another image. Only the trees can learn a class that has several
different appearances, so their share of the average grows with the amount of paint.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy
from pydantic import Field

from napari_mmseg.features.quantisation import CENTRE_BYTE
from napari_mmseg.kernels.compiled import inner_kernel, kernel, map_on_threads
from napari_mmseg.kernels.fast_math import exp, log, maximum
from napari_mmseg.kernels.lanes import WIDTH, binary_exponent, load, spread, store, times_power_of_two
from napari_mmseg.learning.trees import Forest
from napari_mmseg.mm.steps import scratch

# The trees have at least this share of the average. The other two classifiers have half of the rest each.
_MIN_FOREST_SHARE = 0.4
# The regression's ridge penalty is at most this, for standardised features of emphasis 1.
_MAX_PENALTY = 1.0
# At this many painted pixels, the penalty and the shares of the regression and of naive Bayes have all halved.
_HALVING_PIXELS = 4000
# The regression is stopped after this many iterations of L-BFGS, so that a stroke is answered quickly.
_ITERATIONS = 30
# The Student-t densities have few degrees of freedom, so that one outlying feature cannot veto a class.
_DEGREES_OF_FREEDOM = 3.0
# This fraction of a feature's variance over the image is added to its variance in each class, which strokes understate.
_VARIANCE_FLOOR = 0.1
# The features are correlated, so naive Bayes counts the whole bank as only this many independent ones.
_EFFECTIVE_FEATURES = 12.0
# This many factors are multiplied before their power of two is taken out. More could overflow a float32.
_FACTORS_PER_GROUP = 6
# A thread takes this many pixels at a time, and works through them in runs that fit in the processor's cache.
_PIXELS_PER_TASK, _RUN = 1 << 15, 512


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Extremely randomised trees, a logistic regression and naive Bayes, all on the same quantised features."""

    forest: Forest
    # The next two fields are the logistic regression, which applies directly to the quantised features.
    coefficients: Annotated[np.ndarray, "J B"]
    intercepts: Annotated[np.ndarray, "J"]
    # The next two fields are naive Bayes, which has one Student-t density per class and feature.
    centres: Annotated[np.ndarray, "J B"]
    variances: Annotated[np.ndarray, "J B"]
    forest_share: Annotated[float, Field(ge=0, le=1)] = _MIN_FOREST_SHARE

    def __post_init__(self) -> None:
        """Refuse the values of a damaged file, which could make the kernels overflow or read out of bounds."""
        is_regression_valid = all(np.abs(part).max(initial=0) < 1e6 for part in (self.coefficients, self.intercepts))
        are_centres_bytes = (np.abs(self.centres - CENTRE_BYTE) < CENTRE_BYTE + 1).all()
        is_bayes_valid = are_centres_bytes and (self.variances >= _VARIANCE_FLOOR / 2).all()
        if not (is_regression_valid and is_bayes_valid and self.forest.is_valid(*self.centres.shape)):
            raise ValueError("its classifier is not valid")

    @classmethod
    def fit(
        cls,
        quantised_features: np.ndarray,
        classes: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        deviations: np.ndarray,
        emphases: np.ndarray,
        seed: int,
        n_painted: float = 0,
        threads: int | None = 1,
    ) -> "Ensemble":
        """Train on (B, N) uint8 features. Each sample has a class, counted from 0, and the weights add up to 1.

        `deviations` has each feature's standard deviation over the image, which must be at least 1. `emphases` has each
        feature's `Feature.emphasis`. `n_painted` is the number of painted pixels that the samples stand for.
        """
        values, one_hot = quantised_features.astype(np.float64), np.eye(n_classes)[:, classes]
        caution = 1 / (1 + n_painted / _HALVING_PIXELS)  # This falls from 1 towards 0 as more is painted.
        centres, variances = _fit_naive_bayes(values, one_hot, weights, deviations)

        means, scales = values @ weights, emphases / deviations
        standardised = (values - means[:, None]) * scales[:, None]
        slopes, intercepts = logistic_regression(standardised, one_hot, weights, _MAX_PENALTY * caution)
        # The standardisation is folded into the coefficients, so that prediction can skip it.
        coefficients = slopes * scales
        intercepts = intercepts - coefficients @ means

        forest = Forest.fit(quantised_features, classes, weights, n_classes, seed, threads)
        forest_share = 1 - (1 - _MIN_FOREST_SHARE) * caution
        return cls(forest, coefficients, intercepts, centres, variances, forest_share)

    def probabilities(self, quantised_features: np.ndarray, threads: int | None = 1) -> np.ndarray:
        """Return the (K, pixels) float32 class probabilities of (B, pixels) uint8 features."""
        features = np.ascontiguousarray(quantised_features)
        n_features, n_pixels = features.shape
        out = np.empty((len(self.centres), n_pixels), np.float32)
        # Up to a constant, a Student-t log density is −½ log v − (ν + 1)/2 · log(1 + (x − centre)²/(ν v)).
        # Naive Bayes averages it over the features, and multiplies that by `_EFFECTIVE_FEATURES`.
        log_normalisers = -_EFFECTIVE_FEATURES / 2 * np.log(self.variances).mean(axis=1)
        precisions = 1 / (_DEGREES_OF_FREEDOM * self.variances)
        power = np.float32(_EFFECTIVE_FEATURES * (_DEGREES_OF_FREEDOM + 1) / 2 / n_features)
        parameters = [
            np.ascontiguousarray(array, np.float32)
            for array in (self.coefficients, self.intercepts, self.centres, precisions, log_normalisers)
        ]
        share = np.float32((1 - self.forest_share) / 2)

        def predict_from(start: int) -> None:
            stop = min(start + _PIXELS_PER_TASK, n_pixels)
            _regression_and_bayes(features, *parameters, power, share, out, start, stop)
            self.forest.add_votes(features, self.forest_share, out, start, stop)

        map_on_threads(predict_from, range(0, n_pixels, _PIXELS_PER_TASK), threads)
        return out


def logistic_regression(
    values: np.ndarray, one_hot: np.ndarray, weights: np.ndarray, penalty: float = _MAX_PENALTY
) -> tuple[np.ndarray, np.ndarray]:
    """Fit (K, B) slopes and (K,) intercepts to (B, N) values and (K, N) classes, with a ridge penalty on the slopes."""
    values = np.vstack([values, np.ones(values.shape[1])])
    penalties = np.append(np.full(len(values) - 1, penalty), 0)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(len(one_hot), -1)
        logits = coefficients @ values
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        total = odds.sum(axis=0)
        cross_entropy = -((logits - np.log(total)) * one_hot).sum(axis=0) @ weights
        gradient = (odds / total - one_hot) * weights @ values.T + penalties * coefficients
        return cross_entropy + (penalties * np.square(coefficients)).sum() / 2, gradient.ravel()

    start = np.zeros(len(one_hot) * len(values))
    options = {"maxiter": _ITERATIONS}
    optimum = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    coefficients = optimum.x.reshape(len(one_hot), -1)
    return coefficients[:, :-1], coefficients[:, -1]


def _fit_naive_bayes(
    values: np.ndarray, one_hot: np.ndarray, weights: np.ndarray, deviations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (K, B) weighted means and regularised variances of each feature within each class."""
    memberships = one_hot * weights + 1e-12 * weights  # The small term keeps a class without samples from giving 0/0.
    memberships /= memberships.sum(axis=1, keepdims=True)
    centres = memberships @ values.T
    variances = np.maximum(memberships @ np.square(values).T - np.square(centres), 0)
    # A few strokes give a poor variance, so it is shrunk halfway to the mean over the classes.
    variances = (variances + variances.mean(axis=0)) / 2 + _VARIANCE_FLOOR * np.square(deviations)
    variances[~one_hot.any(axis=1)] = 1e12  # A class without samples gets so wide a density that it is never likely.
    return centres, variances


@inner_kernel
def _softmax(scores: np.ndarray, weight: float) -> None:
    """Replace (K, WIDTH) scores by their softmax over the classes, multiplied by `weight`."""
    top, total = load(scores, 0), spread(0)
    for k in range(len(scores)):
        top = maximum(top, load(scores, k))
    for k in range(len(scores)):
        store(scores, k, exp(load(scores, k) - top))
        total += load(scores, k)
    for k in range(len(scores)):
        store(scores, k, load(scores, k) * weight / total)


@kernel
def _regression_and_bayes(
    features: np.ndarray,
    coefficients: np.ndarray,
    intercepts: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    log_normalisers: np.ndarray,
    power: float,
    share: float,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the sum of both classifiers' probabilities, each times `share`, to `out` for the pixels start to stop.

    Each vector holds WIDTH pixels. Naive Bayes needs a sum of logarithms over the features. That is computed as one
    logarithm of a product, which is kept as `mantissa` times 2 ** `exponent` so that it cannot overflow.
    """
    n_classes, n_features = centres.shape
    linear, bayes = np.empty((n_classes, WIDTH), np.float32), np.empty((n_classes, WIDTH), np.float32)
    # Each run is copied to buffers, as the planes lie too far apart for the cache and the last vector would overrun.
    run_features = np.zeros((n_features, _RUN + 64), np.uint8)
    run_out = np.empty((n_classes, _RUN), np.float32)
    values = scratch(n_features)
    for run in range(start, stop, _RUN):
        length = min(_RUN, stop - run)
        for f in range(n_features):
            source, copy = features[f, run : run + length], run_features[f]
            for n in range(length):
                copy[n] = source[n]
        for at in range(0, length, WIDTH):
            for f in range(n_features):
                store(values, f, load(run_features, (f, at)))
            for k in range(n_classes):
                score, exponent, mantissa = spread(intercepts[k]), spread(0), spread(1)
                for group in range(0, n_features, _FACTORS_PER_GROUP):
                    factor = spread(1)
                    for f in range(group, min(group + _FACTORS_PER_GROUP, n_features)):
                        value = load(values, f)
                        gap = value - centres[k, f]
                        score += coefficients[k, f] * value
                        factor *= 1 + gap * gap * precisions[k, f]
                    shift = binary_exponent(mantissa * factor)
                    exponent = exponent + shift
                    mantissa = times_power_of_two(mantissa * factor, 0 - shift)
                log_product = log(mantissa) + np.log(2) * exponent
                store(linear, k, score)
                store(bayes, k, log_normalisers[k] - power * log_product)
            _softmax(linear, share)
            _softmax(bayes, share)
            for k in range(n_classes):
                store(run_out, (k, at), load(linear, k) + load(bayes, k))
        for k in range(n_classes):
            result, target = run_out[k], out[k, run : run + length]
            for n in range(length):
                target[n] = result[n]
