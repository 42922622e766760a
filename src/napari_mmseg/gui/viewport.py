"""The part of a slice that is on screen. On an image beyond memory, that is all that gets painted and relabelled."""

from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, QTimer, Signal

from napari_mmseg.core.regions import Region, covers, shape_of, whole_of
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
        self._last: dict[str, Region] = {}  # by image
        self._settling = QTimer(self, singleShot=True, interval=_SETTLING_MS)
        self._settling.timeout.connect(self.settled)
        dims = session.viewer.dims
        for event in (dims.events.point, dims.events.order):
            event.connect(self._on_sliced)
        session.viewer.scene.camera.events.connect(self._on_moved)

    @property
    def busy(self) -> bool:
        return self._settling.isActive()

    def region_of(self, source: LayerSource) -> Region | None:
        """Return a region of the labels that holds what is on screen, or None if the image's layer is gone.

        Zooming in keeps the region, unless that has become over four times as wide as it need be.
        """
        if (seen := self._seen(source)) is None:
            return None
        wanted = tuple(
            part
            if part.stop - part.start == 1
            else slice(part.start // _GRID * _GRID, min(-(-part.stop // _GRID) * _GRID, size))
            for part, size in zip(seen, source.shape, strict=True)
        )
        last = self._last.get(source.layer.id, ())
        is_near = len(last) == len(seen) and covers(last, seen) and covers(whole_of(source.shape), last)
        if not is_near or any(held > 4 * side for held, side in zip(shape_of(last), shape_of(wanted), strict=True)):
            self._last[source.layer.id] = wanted
        return self._last[source.layer.id]

    def slice_of(self, source: LayerSource) -> Region | None:
        """Return the whole slice on screen, as a region of the labels."""
        if (seen := self._seen(source)) is None:
            return None
        pairs = zip(seen, source.shape, strict=True)
        return tuple(part if part.stop - part.start == 1 else slice(0, size) for part, size in pairs)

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
