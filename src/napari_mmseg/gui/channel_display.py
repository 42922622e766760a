"""The colours and contrast that the user has given the channels, for figures."""

from collections.abc import Sequence

import numpy as np

from napari_mmseg.document.recipes import file_names
from napari_mmseg.exports.picture import Display
from napari_mmseg.gui.session import Session

_STOPS = 17  # A colour map with more colours is sampled at this many.


def display_of(session: Session) -> tuple[Display, ...]:
    """Return the visible channels of the current image. A colour image, or one layer with many channels, gives none."""
    if (result := session.document.work.result) is None:
        return ()
    whole = result.source.whole or result.source
    layers = [session.mirror.layer(channel.layer.id) for channel in whole.channels]
    if any(channel.index is not None for channel in whole.channels) or None in layers:
        return ()
    display = []
    keys: Sequence[int | str] = file_names(whole) or range(1, len(layers) + 1)
    for key, layer in zip(keys, layers, strict=True):
        assert layer is not None
        low, high = map(float, layer.contrast_limits)
        if layer.visible and -np.inf < low < high < np.inf:
            stops = layer.colormap.map(np.linspace(0, 1, 2 if len(layer.colormap.colors) == 2 else _STOPS))
            colours = tuple("#" + np.rint(255 * stop[:3]).astype(np.uint8).tobytes().hex() for stop in stops)
            display.append(Display(key, colours, low, high, float(layer.gamma)))
    return tuple(display)
