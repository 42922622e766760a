"""Small parts that the panels share."""

from collections.abc import Callable
from html import escape

from qtpy.QtCore import QSize, Qt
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

from napari_mmseg.document.document import Document
from napari_mmseg.document.layers import Layer, LayerKind
from napari_mmseg.document.work import Work
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.task import are_same

WAIT = "Wait for the run to end."
CLICK_SLACK = 4  # The mouse may move this many pixels during a click. Any further is a drag, which pans.


class Panel(QWidget):
    """A view of the document. It shows the work in `refresh`, and changes it only by commands."""

    stretch = 0  # its share of the spare height in its tab

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._is_refreshing = False
        self._seen: tuple = (object(),)
        session.changed.connect(self._on_change)

    @property
    def document(self) -> Document:
        return self.session.document

    @property
    def work(self) -> Work:
        return self.session.document.work

    def refresh(self) -> None:
        """Bring the widgets up to date. The signals that they send meanwhile are ignored."""

    def why_not(self) -> str:
        """Return a sentence on why the panel cannot work at present, or nothing if it can."""
        return ""

    def differs_from_last_call(self, *parts: object) -> bool:
        """Tell whether any of these is another object than at the last call. A slow `refresh` starts with this."""
        is_same, self._seen = are_same(parts, self._seen), parts
        return not is_same

    def guarded(self, action: Callable[[], object]) -> Callable[..., None]:
        """Return a slot that shows a refusal in the dock, and ignores its signal's arguments."""

        def slot(*_: object) -> None:
            if not self._is_refreshing:
                self.session.attempt(action, self.complain)

        return slot

    def complain(self, message: str) -> None:
        self.session.complain(message)

    def button(self, text: str, tip: str, action: Callable[[], object], checkable: bool = False) -> QPushButton:
        def click() -> None:
            self.session.collect()
            action()

        button = QPushButton(text, toolTip=wrapped(tip), checkable=checkable)
        button.clicked.connect(self.guarded(click))
        return button

    def _on_change(self) -> None:
        self._is_refreshing, was_refreshing = True, self._is_refreshing
        try:
            enable(self, self.why_not())
            self.refresh()
        finally:
            self._is_refreshing = was_refreshing


def enable(widget: QWidget, why_not: str) -> None:
    """Disable a widget with a reason, which becomes its tooltip. Without a reason, enable it."""
    own_tip = widget.property("own_tip")
    widget.setEnabled(not why_not)
    if why_not:
        widget.setProperty("own_tip", widget.toolTip() if own_tip is None else own_tip)
        widget.setToolTip(wrapped(escape(why_not)))
    elif own_tip is not None:
        widget.setProperty("own_tip", None)
        widget.setToolTip(own_tip)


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
    """The user's layers of some kinds, top first. `none` is the text of an entry for no layer."""

    def __init__(self, kinds: list[LayerKind], none: str | None = None, tip: str = "") -> None:
        super().__init__(toolTip=tip and wrapped(tip))
        self._kinds, self._none = kinds, none
        narrowable(self)

    @property
    def layer_id(self) -> str | None:
        return self.currentData()

    def offer(self, work: Work, chosen: str | None, fits: Callable[[Layer], bool] = lambda _: True) -> None:
        entries: list[tuple[str, str | None]] = [] if self._none is None else [(self._none, None)]
        layers = [layer for layer in work.layers.values() if layer.kind in self._kinds and fits(layer)]
        entries += [(layer.name, layer.id) for layer in reversed(layers)]
        if entries != [(self.itemText(index), self.itemData(index)) for index in range(self.count())]:
            self.clear()
            for entry in entries:
                self.addItem(*entry)
        self.setCurrentIndex(max(self.findData(chosen), 0))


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


class Caption(Note):
    """Small text with room for two lines, so that what is around it holds still when the text changes."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("caption")
        self.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def sizeHint(self) -> QSize:
        margins = self.contentsMargins()
        return QSize(40, 2 * self.fontMetrics().lineSpacing() + margins.top() + margins.bottom() + 2)

    def heightForWidth(self, width: int) -> int:
        return max(super().heightForWidth(width), self.sizeHint().height())


class Status(Note):
    """The latest message."""

    def __init__(self) -> None:
        super().__init__()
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


def switch(button: QPushButton) -> QPushButton:
    """Give a checkable button the round look of those that change what is on screen."""
    button.setObjectName("switch")
    return button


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
