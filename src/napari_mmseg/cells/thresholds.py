"""Where to put the threshold between negative and positive objects."""

import numpy as np

_LEAST_SPREAD = 0.01  # of a group, as a share of the range of all values. Equal values would else be a perfect group.


def suggested_threshold(values: np.ndarray, low: float = -np.inf, high: float = np.inf) -> float:
    """Return the cut between two neighbouring values that best separates two groups. It lies from `low` to `high`.

    The criterion is Kittler and Illingworth's minimum error. Otsu's assumes groups of equal spread, and so cuts through
    the positive objects, which usually vary far more than the negative ones.
    """
    ordered = np.sort(values[np.isfinite(values)])
    is_cut = (ordered[:-1] < ordered[1:]) & (ordered[:-1] >= low) & (ordered[1:] <= high)
    if not is_cut.any():
        return float(ordered[0]) if len(ordered) else 0.0
    scaled = (ordered - ordered[0]) / np.ptp(ordered)
    costs = _group_costs(scaled) + _group_costs(1 - scaled[::-1])[::-1]
    best = int(np.where(is_cut, costs, np.inf).argmin())
    return _shortest_between(ordered[best], ordered[best + 1])


def _group_costs(values: np.ndarray) -> np.ndarray:
    """Return the negative log-likelihood, up to a constant, of the first 1, 2, … values as one Gaussian group."""
    counts = np.arange(1, len(values))
    variances = np.cumsum(values**2)[:-1] / counts - (np.cumsum(values)[:-1] / counts) ** 2
    return counts * (np.log(variances + _LEAST_SPREAD**2) / 2 - np.log(counts))


def threshold_from_examples(
    values: np.ndarray, positives: np.ndarray, negatives: np.ndarray, below: bool = False
) -> tuple[float, bool, int]:
    """Return the threshold that gets the most examples right, whether positive is below it, and how many are wrong.

    `positives` and `negatives` are the values of the examples. Between two examples, all the `values` decide.
    `below` stays as it is unless there are examples of both kinds.
    """
    if len(positives) and len(negatives):
        below = bool(np.median(positives) < np.median(negatives))
    upper, lower = (np.sort(each) for each in ((negatives, positives) if below else (positives, negatives)))
    edges = np.concatenate([[-np.inf], np.unique(np.concatenate([upper, lower])), [np.inf]])
    # A cut just above each edge puts the upper examples up to it, and the lower ones beyond it, on the wrong side.
    errors = np.searchsorted(upper, edges[:-1], "right") + len(lower) - np.searchsorted(lower, edges[:-1], "right")
    best = int(errors.argmin())
    threshold = suggested_threshold(values, edges[best], edges[best + 1])
    if threshold <= edges[best]:  # No object lies above this negative example.
        threshold = _shortest_between(edges[best], edges[best] + (abs(edges[best]) or 1) / 10)
    return threshold, below, int(errors[best])


def _shortest_between(low: float, high: float) -> float:
    """Return a number with few digits near the middle of two, since people read it and quote it."""
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(2, 18))
    return next((each for each in rounded if abs(each - (low + high) / 2) < (high - low) / 4), float(high))
