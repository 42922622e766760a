"""The slice of a result that Inspect shows, and the camera that all its maps share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from napari.components import Dims
from qtpy.QtCore import QObject, QRect, QSize, Signal

from napari_mmseg.core.maps import Pixel
from napari_mmseg.document.source import LayerSource

_LEAST_PIXELS = 8  # across a map, at the closest zoom


@dataclass(frozen=True)
class Plane:
    """Two axes of the labels, at one index along each of the others."""

    index: Pixel  # 0 along the two axes
    axes: tuple[int, int]  # those of the rows and the columns
    shape: tuple[int, int]
    pixel_size: tuple[float, float]

    @classmethod
    def in_viewer(cls, source: LayerSource, dims: Dims) -> "Plane | None":
        """Return the slice that the viewer's sliders are at, or None if the result does not reach it."""
        transform, channel_axis = source.layer.transform, source.placement.channel_axis
        if dims.ndim < transform.ndim:  # The image has just been deleted.
            return None
        kept = [axis for axis in range(transform.ndim) if axis != channel_axis]
        order = [axis for axis in np.subtract(dims.order, dims.ndim - transform.ndim).tolist() if axis in kept]
        rows, columns = (kept.index(axis) for axis in order[-2:])
        index = (transform.to_pixel(dims.point) - [part.start for part in source.region])[kept]
        index[[rows, columns]] = 0
        if ((index < 0) | (index >= source.shape)).any():
            return None
        height, width = transform.pixel_size(order[-2:])[0]
        return cls(tuple(index.tolist()), (rows, columns), (source.shape[rows], source.shape[columns]), (height, width))

    def of(self, array: np.ndarray, steps: Pixel | None = None) -> np.ndarray:
        """Return this plane of an array with the labels' axes first. It may have one value per `steps` pixels."""
        sites = np.floor_divide(self.index, steps or 1).tolist()
        index: Any = tuple(slice(None) if axis in self.axes else site for axis, site in enumerate(sites))
        return array[index] if self.axes[0] < self.axes[1] else array[index].swapaxes(0, 1)

    def pixel(self, row: int, column: int) -> Pixel:
        return tuple(
            dict(zip(self.axes, (row, column), strict=True)).get(axis, at) for axis, at in enumerate(self.index)
        )


class Window(NamedTuple):
    """The part of a plane that a map shows."""

    rows: np.ndarray  # the plane's row under each row of the screen
    columns: np.ndarray
    rect: QRect  # where those lie in the map

    def sample(self, plane: np.ndarray, steps: tuple[int, int] = (1, 1)) -> np.ndarray:
        return plane[self.rows // steps[0]][:, self.columns // steps[1]]

    def highest(self, plane: np.ndarray) -> np.ndarray:
        """Return the highest value under each pixel of the screen, so that thin lines stay whole when zoomed out."""
        for axis, starts in enumerate((self.rows, self.columns)):
            span, last = int(np.diff(starts).max(initial=1)), plane.shape[axis] - 1
            plane = np.max([plane.take(np.minimum(starts + offset, last), axis) for offset in range(span)], axis=0)
        return plane


class Camera(QObject):
    """Maps of any size show the same part of the plane."""

    moved = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.plane: Plane | None = None
        self.centre, self.zoom = np.full(2, 0.5), 1.0  # The centre is given in shares of the plane's sides.

    def show(self, plane: Plane | None) -> None:
        """The camera stays where it is from one slice to the next."""
        if plane is not None and (self.plane is None or plane.shape != self.plane.shape):
            self.centre, self.zoom = np.full(2, 0.5), 1.0
        self.plane = plane

    def reset(self) -> None:
        self._move(np.full(2, 0.5), 1.0)

    def pan(self, size: QSize, rows: float, columns: float) -> None:
        self._move(self.centre - np.array([rows, columns]) / self._extent(size), self.zoom)

    def zoom_at(self, size: QSize, row: float, column: float, factor: float) -> None:
        """Zoom so that the point under a place in the map stays there."""
        assert self.plane is not None
        zoom = float(np.clip(self.zoom * factor, 1, max(max(self.plane.shape) / _LEAST_PIXELS, 1)))
        offset = (np.array([row, column]) - _sides(size) / 2) / self._extent(size)
        self._move(self.centre + offset * (1 - self.zoom / zoom), zoom)

    def window(self, size: QSize) -> Window:
        assert self.plane is not None
        lines, starts = [], []
        for side, extent, centre, length in zip(
            _sides(size), self._extent(size), self.centre, self.plane.shape, strict=True
        ):
            pixels = np.floor(((np.arange(side) + 0.5 - side / 2) / extent + centre) * length).astype(int)
            is_inside = (pixels >= 0) & (pixels < length)
            lines.append(pixels[is_inside])
            starts.append(int(is_inside.argmax()))
        return Window(lines[0], lines[1], QRect(starts[1], starts[0], len(lines[1]), len(lines[0])))

    def place_of(self, size: QSize, row: int, column: int) -> np.ndarray:
        """Return where the middle of a pixel lies in a map, as (row, column)."""
        assert self.plane is not None
        return ((np.array([row, column]) + 0.5) / self.plane.shape - self.centre) * self._extent(size) + _sides(
            size
        ) / 2

    def _extent(self, size: QSize) -> np.ndarray:
        """Return the height and width of the whole plane, in pixels of a map."""
        assert self.plane is not None
        lengths = np.multiply(self.plane.shape, self.plane.pixel_size)
        return lengths * (_sides(size) / lengths).min() * self.zoom

    def _move(self, centre: np.ndarray, zoom: float) -> None:
        margin = 0.5 / zoom
        self.centre, self.zoom = np.clip(centre, margin, 1 - margin), zoom
        self.moved.emit()


def _sides(size: QSize) -> np.ndarray:
    return np.array([max(size.height(), 1), max(size.width(), 1)])
