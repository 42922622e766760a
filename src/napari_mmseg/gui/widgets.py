"""Small parts that the panels share."""

from collections.abc import Callable
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_mmseg.gui.kinds import is_ours
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.task import message_of


class Panel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session

    def guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """A slot that shows a refusal in the dock, and ignores its signal's arguments."""

        def slot(*_: object) -> None:
            try:
                action()
            except (ValueError, OSError, MemoryError) as error:
                self.session.complain(message_of(error))

        return slot

    def button(self, text: str, tip: str, action: Callable[[], object], checkable: bool = False) -> QPushButton:
        button = QPushButton(text, toolTip=wrapped(tip), checkable=checkable)
        button.clicked.connect(self.guarded(action))
        return button


class Fold(QPushButton):
    """A heading that opens and closes a panel."""

    def __init__(self, title: str, content: QWidget) -> None:
        super().__init__(checkable=True, objectName="fold")
        self._title, self._content = title, content
        self.toggled.connect(self._set_open)
        self._set_open(False)

    def _set_open(self, is_open: bool) -> None:
        self.setText(f"{'▾' if is_open else '▸'} {self._title}")
        self._content.setVisible(is_open)


class LayerPicker(QComboBox):
    """The user's layers of some types, top first. Our own outputs are never offered."""

    picked = Signal()

    def __init__(self, viewer: ViewerModel, types: tuple[type, ...], none: str | None = None) -> None:
        super().__init__()
        self._viewer, self._types, self._none = viewer, types, none
        self._layers: list[Any] = []
        self._announced: Layer | None = None
        narrowable(self)
        self.currentIndexChanged.connect(self._announce)
        for name in ("inserted", "removed", "reordered", "renamed"):
            getattr(viewer.layers.events, name).connect(self.refresh)
        self.refresh()

    @property
    def layer(self) -> Any:
        return self._layers[self.currentIndex()] if self.currentIndex() >= 0 else None

    def choose(self, layer: Layer | None) -> None:
        if layer in self._layers:
            self.setCurrentIndex(self._layers.index(layer))

    def refresh(self) -> None:
        """Without an entry for none, a layer that has just been opened becomes the choice."""
        known, chosen = self._layers, self.layer
        offered: list[Any] = [
            layer for layer in reversed(self._viewer.layers) if isinstance(layer, self._types) and not is_ours(layer)
        ]
        self._layers = offered if self._none is None else [None, *offered]
        if self._none is None:
            chosen = next((layer for layer in offered if layer not in known), chosen)
        self.blockSignals(True)
        self.clear()
        self.addItems([self._none if layer is None else layer.name for layer in self._layers])
        self.setCurrentIndex(self._layers.index(chosen) if chosen in self._layers else 0)
        self.blockSignals(False)
        self._announce()

    def _announce(self) -> None:
        if self.layer is not self._announced:
            self._announced = self.layer
            self.picked.emit()


def column(*items: QWidget | QLayout | None, parent: QWidget | None = None, margin: int = 0) -> QBoxLayout:
    """None is a stretch."""
    return _filled(QVBoxLayout(parent), items, margin)


def row(*items: QWidget | QLayout | None) -> QBoxLayout:
    return _filled(QHBoxLayout(), items, 0)


def form(*fields: tuple[str | QLabel, QWidget | QLayout]) -> QGridLayout:
    """Captions beside fields. `QFormLayout` makes the rows of wrapped text far too tall."""
    grid = QGridLayout()
    grid.setHorizontalSpacing(6)
    grid.setVerticalSpacing(2)
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setColumnStretch(1, 1)
    for number, (caption, field) in enumerate(fields):
        grid.addWidget(QLabel(caption) if isinstance(caption, str) else caption, number, 0)
        grid.addLayout(row(field), number, 1)
    return grid


class Note(QLabel):
    """Plain text that wraps, so that a name like <b>x</b> is shown as it is and cannot widen the dock."""

    def __init__(self, text: str = "", faint: bool = False) -> None:
        super().__init__(text, wordWrap=True, minimumWidth=40, objectName="hint" if faint else "")
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)


class Status(Note):
    """The session's latest message."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        session.said.connect(self.say)
        self.hide()

    @property
    def is_problem(self) -> bool:
        return self.objectName() == "problem"

    def say(self, message: str, is_problem: bool = False) -> None:
        self.setText(message)
        self.setVisible(bool(message))
        if is_problem != self.is_problem:
            self.setObjectName("problem" if is_problem else "")
            self.style().unpolish(self)
            self.style().polish(self)


def tick(text: str, tip: str, checked: bool = False) -> QCheckBox:
    return QCheckBox(text, toolTip=wrapped(tip), checked=checked)


def cluster_field() -> QLineEdit:
    tip = "The address of a dask scheduler, such as tcp://127.0.0.1:8786. It labels the tiles of images beyond memory."
    return QLineEdit(placeholderText="None: this computer", toolTip=wrapped(tip))


def wrapped(tip: str) -> str:
    """Qt wraps only tooltips that are rich text."""
    return f"<p>{tip}</p>"


def narrowable(box: QComboBox) -> QComboBox:
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(6)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return box


def swatch(colour: str) -> QIcon:
    square = QPixmap(14, 14)
    square.fill(QColor(colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)  # or selection would tint it
    return icon


def _filled(layout: QBoxLayout, items: tuple[QWidget | QLayout | None, ...], margin: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(4)
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout
