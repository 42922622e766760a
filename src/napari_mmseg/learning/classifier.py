"""Three learners whose class probabilities are averaged. K classes, N rows, B features.

The trees follow the strokes closely. Logistic regression does best with few strokes. Naive Bayes with heavy tails
shrugs off the features that have shifted in another image. Neither can follow a class with several looks, so the more
is painted, the more the trees count.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy
from pydantic import Field

from napari_mmseg.kernels.compiled import inner_kernel, kernel, map_on_threads
from napari_mmseg.kernels.fast_math import exp, log, maximum
from napari_mmseg.kernels.lanes import WIDTH, binary_exponent, load, spread, store, times_power_of_two
from napari_mmseg.learning.trees import Forest
from napari_mmseg.mm.steps import scratch

_TREES = 0.4  # their least share of the average; the other two have half of the rest each
_PENALTY = 1.0  # at most, on the regression's squared coefficients, for standardised features of emphasis 1
_AMPLE = 4000  # painted pixels at which the penalty, and the share of the other two, have halved
_ITERATIONS = 30
_FREEDOM = 3.0  # of the Student-t densities
_FLOOR = 0.1  # on a class's variance, as a share of the image's
_INDEPENDENT = 12.0  # how many independent features the bank is worth to naive Bayes
_GROUP = 6  # factors that are multiplied before their power of two is taken out; more could overflow
_BAND = 1 << 15
_RUN = 512


@dataclass(frozen=True, eq=False)
class Classifier:
    forest: Forest
    coefficients: Annotated[np.ndarray, "J B"]  # of the regression, per code
    intercepts: Annotated[np.ndarray, "J"]
    centres: Annotated[np.ndarray, "J B"]  # of the Student-t densities
    variances: Annotated[np.ndarray, "J B"]
    forest_share: Annotated[float, Field(ge=0, le=1)] = _TREES

    def __post_init__(self) -> None:
        is_bounded = all(np.abs(part).max(initial=0) < 1e6 for part in (self.coefficients, self.intercepts))
        is_bounded &= bool((np.abs(self.centres - 128) < 129).all() and (self.variances >= _FLOOR / 2).all())
        if not is_bounded or not self.forest.is_valid(*self.centres.shape):
            raise ValueError("its classifier is not valid")

    @classmethod
    def fit(
        cls,
        codes: np.ndarray,
        classes: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        deviations: np.ndarray,
        emphases: np.ndarray,
        seed: int,
        n_painted: float = 0,
        threads: int | None = 1,
    ) -> "Classifier":
        """From (B, N) uint8 codes, with a class from 0 and a weight per row. The weights add up to 1.

        `deviations` are the (B,) standard deviations of the codes over the image, each at least 1. `n_painted` counts
        the pixels that the rows stand for.
        """
        values, members = codes.astype(np.float64), np.eye(n_classes)[:, classes]
        shares = members * weights + 1e-12 * weights  # a class may have no rows
        shares /= shares.sum(axis=1, keepdims=True)
        centres = shares @ values.T
        variances = np.maximum(shares @ np.square(values).T - np.square(centres), 0)
        variances = (variances + variances.mean(axis=0)) / 2 + _FLOOR * np.square(deviations)
        origin, scales = values @ weights, emphases / deviations
        standardised, caution = (values - origin[:, None]) * scales[:, None], 1 / (1 + n_painted / _AMPLE)
        slopes, intercepts = logistic_regression(standardised, members, weights, _PENALTY * caution)
        variances[~members.any(axis=1)] = 1e12  # so that it is never likely
        forest = Forest.fit(codes, classes, weights, n_classes, seed, threads)
        intercepts = intercepts - slopes * scales @ origin
        return cls(forest, slopes * scales, intercepts, centres, variances, 1 - (1 - _TREES) * caution)

    def probabilities(self, codes: np.ndarray, threads: int | None = 1) -> np.ndarray:
        """(K, pixels) float32, for (B, pixels) uint8 codes."""
        codes, out = np.ascontiguousarray(codes), np.empty((len(self.centres), codes.shape[1]), np.float32)
        peaks = -_INDEPENDENT / 2 * np.log(self.variances).mean(axis=1)
        parts = self.coefficients, self.intercepts, self.centres, 1 / (_FREEDOM * self.variances), peaks
        arguments = [np.ascontiguousarray(part, np.float32) for part in parts]
        power = np.float32(_INDEPENDENT * (_FREEDOM + 1) / 2 / len(codes))
        share = np.float32((1 - self.forest_share) / 2)

        def work(start: int) -> None:
            stop = min(start + _BAND, codes.shape[1])
            _regression_and_bayes(codes, *arguments, power, share, out, start, stop)
            self.forest.add_votes(codes, self.forest_share, out, start, stop)

        map_on_threads(work, range(0, codes.shape[1], _BAND), threads)
        return out


def logistic_regression(
    values: np.ndarray, members: np.ndarray, weights: np.ndarray, penalty: float = _PENALTY
) -> tuple[np.ndarray, np.ndarray]:
    """(K, B) slopes and (K,) intercepts, for (B, N) values and (K, N) memberships, under a ridge penalty."""
    values = np.vstack([values, np.ones(values.shape[1])])
    penalties = np.append(np.full(len(values) - 1, penalty), 0)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(len(members), -1)
        logs = coefficients @ values
        logs -= logs.max(axis=0)
        odds = np.exp(logs)
        logs -= np.log(total := odds.sum(axis=0))
        gradient = (odds / total - members) * weights @ values.T + penalties * coefficients
        misfit = -(logs * members).sum(axis=0) @ weights
        return misfit + (penalties * np.square(coefficients)).sum() / 2, gradient.ravel()

    start = np.zeros(len(members) * len(values))
    found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    coefficients = found.x.reshape(len(members), -1)
    return coefficients[:, :-1], coefficients[:, -1]


@inner_kernel
def _softmax(scores: np.ndarray, weight: float) -> None:
    """In place, over the rows of (K, WIDTH) scores, and times `weight`."""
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
    codes: np.ndarray,
    coefficients: np.ndarray,
    intercepts: np.ndarray,
    centres: np.ndarray,
    sharpnesses: np.ndarray,
    peaks: np.ndarray,
    power: float,
    share: float,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    n_classes, n_features = centres.shape
    linear, bayes = np.empty((n_classes, WIDTH), np.float32), np.empty((n_classes, WIDTH), np.float32)
    # Copies of a run: the planes lie too far apart for the cache, and the last vector would overrun them.
    near, shares = np.zeros((n_features, _RUN + 64), np.uint8), np.empty((n_classes, _RUN), np.float32)
    values = scratch(n_features)
    for run in range(start, stop, _RUN):
        length = min(_RUN, stop - run)
        for f in range(n_features):
            source, copy = codes[f, run : run + length], near[f]
            for n in range(length):
                copy[n] = source[n]
        for at in range(0, length, WIDTH):
            for f in range(n_features):
                store(values, f, load(near, (f, at)))
            for k in range(n_classes):
                score, exponent, product = spread(intercepts[k]), spread(0), spread(1)
                for group in range(0, n_features, _GROUP):
                    factor = spread(1)
                    for f in range(group, min(group + _GROUP, n_features)):
                        value = load(values, f)
                        gap = value - centres[k, f]
                        score += coefficients[k, f] * value
                        factor *= 1 + gap * gap * sharpnesses[k, f]
                    whole = binary_exponent(product * factor)
                    exponent, product = exponent + whole, times_power_of_two(product * factor, 0 - whole)
                misfit = log(product) + np.log(2) * exponent
                store(linear, k, score)
                store(bayes, k, peaks[k] - power * misfit)
            _softmax(linear, share)
            _softmax(bayes, share)
            for k in range(n_classes):
                store(shares, (k, at), load(linear, k) + load(bayes, k))
        for k in range(n_classes):
            own, target = shares[k], out[k, run : run + length]
            for n in range(length):
                target[n] = own[n]
