"""The image around one point, without any labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_mmseg.exports.groups import Plane
from napari_mmseg.exports.picture import Colouring, Display, Picture

REACH = 256  # Pixels are read up to this far from the point.
_CONTRAST_SIDE = 1024  # The contrast is taken from at most this many rows and columns of the middle plane.
_ARM = 14  # the length of each line of the cross, on screen


class Patch(NamedTuple):
    rgb: np.ndarray
    centre: tuple[int, int]  # the point's row and column in it
    aspect: float  # a pixel's height over its width
    offset: int  # how many slices it lies from the point


@dataclass(frozen=True, eq=False)
class Scene:
    """An image in one contrast, so that a value looks the same at every point."""

    name: str
    picture: Picture
    display: Sequence[Display]

    @cached_property
    def _colouring(self) -> Colouring:
        plane = self.picture.plane()
        rows, columns = (slice(None, None, -(-side // _CONTRAST_SIDE)) for side in self._sides)
        return Colouring.of(self.picture, lambda channel: plane.read(channel, rows, columns), self.display)

    @property
    def _sides(self) -> tuple[int, int]:
        return Plane(self.picture.axes).shape_in(self.picture.channels[0])

    def around(self, point: dict[str, int], offset: int) -> Patch:
        """Read the surroundings of a point, whose indices go by the letters of their axes, in a nearby slice."""
        sizes, own = dict(zip(self.picture.axes, self.picture.channels[0].shape, strict=True)), point.get("Z", 0)
        z = min(max(own + offset, 0), sizes.get("Z", 1) - 1)
        plane = self.picture.plane(z, point.get("T", 0))
        rows, columns = (slice(max(point[letter] - REACH, 0), point[letter] + REACH + 1) for letter in "YX")
        rgb = self._colouring.rgb(lambda channel: plane.read(channel, rows, columns))
        centre, (height, width) = (point["Y"] - rows.start, point["X"] - columns.start), self.picture.steps
        return Patch(np.ascontiguousarray(rgb), centre, height / width, z - own)


class CloseUp(QWidget):
    """Draws a patch with its point in the middle, marked by a cross that leaves the pixel itself free."""

    def __init__(self, span: float) -> None:
        super().__init__(minimumSize=QSize(220, 220))
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.span = span  # how many pixels fit across the shorter side
        self.patch: Patch | None = None

    def sizeHint(self) -> QSize:
        return QSize(360, 360)

    def paintEvent(self, event: object) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("#303030"))
        if (patch := self.patch) is not None:
            middle, width = QPointF(self.width() / 2, self.height() / 2), min(self.width(), self.height()) / self.span
            height, (n_rows, n_columns, _) = width * patch.aspect, patch.rgb.shape
            corner = middle - QPointF((patch.centre[1] + 0.5) * width, (patch.centre[0] + 0.5) * height)
            pixels = patch.rgb.tobytes()  # The QImage does not keep its data alive.
            image = QImage(pixels, n_columns, n_rows, 3 * n_columns, QImage.Format.Format_RGB888)
            painter.drawImage(QRectF(corner.x(), corner.y(), n_columns * width, n_rows * height), image)
            _draw_cross(painter, middle, max(width, height) / 2 + 4, patch.offset == 0)
        painter.end()


def _draw_cross(painter: QPainter, middle: QPointF, gap: float, is_in_slice: bool) -> None:
    directions = QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)
    arms = [QLineF(middle + gap * each, middle + (gap + _ARM) * each) for each in directions]
    for colour, thickness in ("black", 4), ("#ffd400" if is_in_slice else "#909090", 2):
        painter.setPen(QPen(QColor(colour), thickness, Qt.PenStyle.SolidLine))
        for arm in arms:
            painter.drawLine(arm)
