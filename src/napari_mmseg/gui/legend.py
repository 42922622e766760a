"""How to read each map: its colour bar, and one sentence."""

from dataclasses import dataclass

import numpy as np
from napari.utils.colormaps import ensure_colormap
from qtpy.QtCore import QPointF, QRect, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPaintEvent, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_mmseg.core.model import Model
from napari_mmseg.files.tiff_write import rgb_of
from napari_mmseg.gui.views import WEIGHT_COLOURMAP, top_weight
from napari_mmseg.gui.widgets import Caption, column

SENTENCES = {
    "labels": "Each pixel has the colour of its most probable class.",
    "local_weights": "The colour is the class that the neighbours expect, and a blend means doubt.",
    "global_weights": "Each pixel shows the ω of its class, and a class whose ω reaches 0 is pruned.",
    "edge_strength": "Bright lines are edges, where ⟨u⟩ is low and the fit does not smooth across.",
    "uncertainty": "Bright pixels are those whose label the fit is least sure of. For the error, do a spot check.",
    "shading": "This is the uneven light that was taken out before the fit.",
    "excluded": "Magenta pixels are padding, marks or debris, which count in no class.",
}
_RAMP = np.linspace(0, 1, 64)


@dataclass(frozen=True, eq=False)
class Scale:
    """A colour bar of one or more segments side by side."""

    segments: np.ndarray  # (segments, steps, 3) uint8
    left: str = ""
    right: str = ""
    is_numbered: bool = False  # the segments show their numbers from 1
    marks: tuple[tuple[float, str], ...] = ()  # places from 0 to 1 along the bar, with their colours


def ramp(colourmap: object, left: str, right: str) -> Scale:
    return Scale((255 * ensure_colormap(colourmap).map(_RAMP)[None, :, :3]).round().astype(np.uint8), left, right)


def class_scale(model: Model) -> Scale:
    return Scale(rgb_of(list(model.colours))[:, None].astype(np.uint8), "class", is_numbered=True)


def local_weight_scale(model: Model) -> Scale:
    """Each class adds its colour in proportion to its π, so each has a ramp of its own."""
    return Scale((rgb_of(list(model.colours))[:, None] * _RAMP[:, None]).round().astype(np.uint8), "each π 0 → 1")


def global_weight_scale(model: Model) -> Scale:
    weights, colours = model.global_weights, ramp(WEIGHT_COLOURMAP, "", "").segments
    marks = tuple(zip((weights / top_weight(model)).tolist(), model.colours, strict=True))
    return Scale(colours, "ω 0", f"{top_weight(model):.2f}", marks=marks)


def edge_scale(colourmap: object = "gray", low: float = 0, high: float = 100) -> Scale:
    """`low` and `high` are the edge strengths, in percent, at the two ends."""
    return ramp(colourmap, f"⟨u⟩ {1 - low / 100:.2g}", f"{1 - high / 100:.2g}")


def picture_of(rgb: np.ndarray) -> QImage:
    """Return a (height, width, 3) uint8 array as an image that owns its pixels."""
    height, width, _ = rgb.shape
    return QImage(rgb.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()


class ColourBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.scale: Scale | None = None
        self.setFixedHeight(self.fontMetrics().height() + 2)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (scale := self.scale) is None:
            return
        painter, metrics = QPainter(self), self.fontMetrics()
        left, right = (metrics.horizontalAdvance(text) + 6 * bool(text) for text in (scale.left, scale.right))
        painter.drawText(self.rect(), Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter, scale.left)
        painter.drawText(self.rect(), Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, scale.right)
        bar = QRect(left, 2, self.width() - left - right - 1, self.height() - 4)
        painter.drawImage(bar, picture_of(scale.segments.reshape(1, -1, 3)))
        painter.setPen(QColor("gray"))
        painter.drawRect(bar)
        width = bar.width() / len(scale.segments)
        if scale.is_numbered and width > metrics.horizontalAdvance(str(len(scale.segments))):
            for index, colour in enumerate(scale.segments[:, 0]):
                painter.setPen(QColor("black" if colour @ (0.3, 0.6, 0.1) > 130 else "white"))
                cell = QRectF(left + index * width, 0, width, self.height())
                painter.drawText(cell, Qt.AlignmentFlag.AlignCenter, str(index + 1))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor("black"))
        for place, colour in scale.marks:
            x, y = left + place * bar.width(), self.height() - 1
            painter.setBrush(QColor(colour))
            painter.drawPolygon(QPolygonF([QPointF(x, y - 10), QPointF(x - 4, y), QPointF(x + 4, y)]))
        painter.end()


class Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.bar, self.sentence = ColourBar(), Caption()
        column(self.bar, self.sentence, parent=self).setSpacing(1)

    def explain(self, scale: Scale | None, sentence: str) -> None:
        self.bar.scale = scale
        self.bar.update()
        self.sentence.setText(sentence)
