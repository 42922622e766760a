"""Objects that another program has found."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.core.history import History
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.source import open_source
from napari_mmseg.core.state import State

_CLASSES = tuple(ClassTag(number, class_colour(number), name) for number, name in enumerate(("background", "objects")))


def result_of_objects(
    image: ArrayLike,
    objects: ArrayLike,
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
) -> State:
    """Make a result from objects that you have already, so that they can be measured. Nothing is fitted.

    Parameters
    ----------
    image : array_like
        The image, as for `segment`.
    objects : array_like of int
        A label image from any program, which is 0 on the background.
    channel_axis, time_axis, mask, spacing : optional
        As for `segment`.

    Returns
    -------
    State
        A result with the classes "background" and "objects". Its model cannot label other images.

    Raises
    ------
    ValueError
        If `objects` does not match the image, or the image does not fit in memory.

    Examples
    --------
    >>> table = object_table(result_of_objects(image, masks), masks)
    """
    whole, is_object = open_source(image, channel_axis, time_axis, mask, spacing).whole(), np.asarray(objects) != 0
    if is_object.shape != whole.shape:
        raise ValueError(f"The objects have shape {is_object.shape}, but the image has {whole.shape}.")
    labels = (1 + is_object.view(np.uint8)) * whole.inside
    sizes = np.bincount(labels.ravel(), minlength=3)[1:]
    model = Model(Settings(), whole.n_channels, _CLASSES, Mixture.of_weights(sizes / sizes.sum()))
    return State(whole, Maps.of_labels(labels), model, History(), "imported", keeps_ids=True)
