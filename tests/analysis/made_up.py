"""Results with labels of the test's choosing."""

import numpy as np

from napari_mmseg import Model, Settings, State
from napari_mmseg.core.history import History
from napari_mmseg.core.image import check_image
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import Mixture


def state_with(labels, image=None, soft=None, n_classes=None, **axes):
    """Label 0 is outside. `soft` serves as both the posterior and the local weights."""
    labels = np.asarray(labels, np.uint8)
    checked = check_image(labels if image is None else image, mask=labels > 0, **axes)
    count = n_classes or int(labels.max())
    model = Model.blank(Settings(), checked.n_channels).refitted(Mixture.of_weights(np.full(count, 1 / count)))
    maps = Maps(lambda: labels, posterior=lambda: soft, local_weights=lambda: soft)
    return State(checked, maps, model, History(), keeps_ids=True)


def balls(shape, centres, radius, spacing=1):
    """Label 2 on label 1."""
    positions = np.moveaxis(np.indices(shape), 0, -1) * np.asarray(spacing)
    return 1 + np.any([np.linalg.norm(positions - centre, axis=-1) <= radius for centre in centres], axis=0)
