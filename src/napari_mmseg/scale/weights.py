"""Take back the favour that a sample shows to rare classes. It would turn the noise into specks of them."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_mmseg.fitters import fitter_for
from napari_mmseg.state import State

_ROUNDS = 4
_KEPT = 0.85  # of its pixels in the sample, that a class must not fall below


def true_weights(state: State, stands_for: Sequence[float]) -> np.ndarray:
    """ω for the whole, from a fit to a mosaic in each of whose frames a pixel stands for so many of the whole."""
    model = state.fitted
    if min(stands_for) == max(stands_for):
        return model.weights
    # A compact class has an ω in proportion to share / (share + floor), neighbours making up for the rest.
    floor = math.exp(-model.gaussians().measured.get("strength", 0) * model.settings.smoothness)

    def due(pixels: np.ndarray) -> np.ndarray:
        return ((pixels + 1) / (pixels + 1 + floor * pixels.sum()))[model.owners]

    counts = _counts(state)
    sampled, weights = counts.sum(axis=0), model.weights
    # The specks themselves are counted, but they get fewer in each round.
    for _ in range(_ROUNDS):
        trial = model.weights * due(np.asarray(stands_for) @ counts) / due(sampled)
        states = fitter_for(model.settings.preset).apply(state.image, replace(model, weights=trial / trial.sum()))
        counts = _counts(deque(states, maxlen=1)[0])
        if (counts.sum(axis=0) < _KEPT * sampled).any():
            break
        weights = trial / trial.sum()
    return weights


def _counts(state: State) -> np.ndarray:
    """(frames, classes) pixels."""
    owners = state.fitted.owners
    tallies = (np.bincount(frame.ravel(), minlength=len(owners) + 1)[1:] for frame in state.maps.components)
    return np.array([np.bincount(owners, tally) for tally in tallies])
