"""The part of a slice that is on screen. On an image beyond memory, that is all that gets painted and relabelled."""

import math
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, QTimer, Signal

from napari_mmseg.core.regions import Region, covers, shape_of, shrunk, whole_of
from napari_mmseg.document.source import LayerSource

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session

_SETTLING_MS = 120
# A region begins and ends on multiples of this, so that a small pan or zoom needs no new one.
_GRID = 256


class Viewport(QObject):
    sliced = Signal()  # another slice or plane is on screen
    settled = Signal()  # the view has moved, and then come to rest

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._settling = QTimer(self, singleShot=True, interval=_SETTLING_MS)
        self._settling.timeout.connect(self.settled)
        dims = session.viewer.dims
        for event in (dims.events.point, dims.events.order):
            event.connect(self._on_sliced)
        session.viewer.scene.camera.events.connect(self._on_moved)

    @property
    def busy(self) -> bool:
        return self._settling.isActive()

    def region_of(self, source: LayerSource, most_pixels: float, held: Region | None = None) -> Region | None:
        """Return a region of the labels around what is on screen, or None if the image's layer is gone.

        If more than `most_pixels` are on screen, it is the middle of them. The region that the caller has `held` so
        far is kept while it serves, unless zooming in has made it over four times as wide as it need be.
        """
        if (seen := self._seen(source)) is None:
            return None
        pairs = zip(seen, self._is_displayed(source), source.shape, strict=True)
        wanted = shrunk(tuple(_on_grid(part, size) if shown else part for part, shown, size in pairs), most_pixels)
        if held is None or len(held) != len(seen) or not covers(whole_of(source.shape), held):
            return wanted
        needed = seen if math.prod(shape_of(seen)) <= most_pixels else shrunk(seen, most_pixels / 2)
        is_too_wide = any(old > 4 * new for old, new in zip(shape_of(held), shape_of(wanted), strict=True))
        return held if covers(held, needed) and not is_too_wide else wanted

    def slice_of(self, source: LayerSource) -> Region | None:
        """Return the whole slice on screen, as a region of the labels."""
        if (seen := self._seen(source)) is None:
            return None
        pairs = zip(seen, self._is_displayed(source), source.shape, strict=True)
        return tuple(slice(0, size) if shown else part for part, shown, size in pairs)

    def shows_more_than(self, source: LayerSource, region: Region) -> bool:
        return (seen := self._seen(source)) is not None and not covers(region, seen)

    def _is_displayed(self, source: LayerSource) -> list[bool]:
        """Tell for each axis of the labels whether it is one of the two that span the slice."""
        dims, ndim = self._session.viewer.dims, source.layer.ndim
        axes = [axis for axis in range(ndim) if axis != source.placement.channel_axis]
        return [axis + dims.ndim - ndim in dims.displayed[-2:] for axis in axes]

    def _seen(self, source: LayerSource) -> Region | None:
        """In napari's 3-D view, this is the slice that its 2-D view would show."""
        layer, dims = self._session.mirror.layer(source.layer.id), self._session.viewer.dims
        if layer is None or dims.ndim < layer.ndim or layer.ndim != source.layer.ndim:
            return None
        region = list(self._session.visible_region(source.layer.id))
        if dims.ndisplay == 3 and (axis := dims.displayed[0] - dims.ndim + layer.ndim) >= 0 and layer.ndim > 2:
            index = int(source.layer.transform.to_pixel(dims.point)[axis].clip(0, region[axis].stop - 1))
            region[axis] = slice(index, index + 1)
        return source.part_of_labels(tuple(region))

    def _on_sliced(self) -> None:
        self.sliced.emit()
        self._on_moved()

    def _on_moved(self) -> None:
        work = self._session.document.work
        if work.current in work.layers and work.is_beyond_memory(work.current):
            self._settling.start()


def _on_grid(part: slice, size: int) -> slice:
    return slice(part.start // _GRID * _GRID, min(math.ceil(part.stop / _GRID) * _GRID, size))
