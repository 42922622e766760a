"""A result whose labels were corrected by hand, so that tables, objects and pictures follow the corrections."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.state import State


def with_labels(state: State, labels: np.ndarray) -> State:
    """For measuring and saving: it has no posterior or mixture.

    A label above `n_classes` is a new class. Pixels outside the mask stay out, but an artefact that was left out counts
    again wherever it has been painted.
    """
    if labels.shape != state.image.shape:
        raise ValueError(f"The labels have shape {labels.shape}, but the result has {state.image.shape}.")
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() > MAX_CLASSES:
        raise ValueError(f"Labels must be whole numbers from 0 to {MAX_CLASSES}.")
    model, n_new = state.model, max(int(labels.max()) - state.n_classes, 0)
    classes, weights = model.classes + model.spare_tags(n_new), np.pad(state.global_weights, (0, n_new))
    painted = replace(model, classes=classes, mixture=Mixture.of_weights(weights), features=None)
    image = state.image
    if image.excluded is not None:
        is_taken_back = image.excluded & (labels > 0)
        image = replace(image, inside=image.inside | is_taken_back, excluded=image.excluded & ~is_taken_back)
    maps = Maps.of_labels(labels.astype(np.uint8) * image.inside)
    return replace(
        state, image=image, maps=maps, fitted=painted, hierarchy=None, keeps_ids=True, before_painting=unpainted(state)
    )


def unpainted(state: State) -> State:
    return state if state.before_painting is None else state.before_painting
