"""Widgets that each edit one value of a step. They send `edited` only for what the user does."""

from collections.abc import Sequence
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QLineEdit

from napari_mmseg.gui.widgets import narrowable, wrapped


class Text(QLineEdit):
    edited = Signal()

    def __init__(self, tip: str, empty: str = "") -> None:
        super().__init__(toolTip=wrapped(tip), placeholderText=empty, minimumWidth=40)
        self.editingFinished.connect(self._finish)

    def _finish(self) -> None:
        if self.isModified():
            self.setModified(False)
            self.edited.emit()


class Number(Text):
    """It may be left empty only if `empty` says what that means."""

    def value(self) -> float | None:
        if not self.text().strip() and self.placeholderText():
            return None
        try:
            return float(self.text())
        except ValueError:
            raise ValueError(f"“{self.text()}” is not a number. Decimals need a point, as in 0.5.") from None

    def show_value(self, value: float | None) -> None:
        self.setText("" if value is None else f"{value:.12g}")


class Choice(QComboBox):
    def __init__(self, tip: str) -> None:
        super().__init__(toolTip=wrapped(tip))
        narrowable(self)
        self._entries: list[tuple[str, Any]] = []

    def value(self) -> Any:
        return self._entries[self.currentIndex()][1]

    def offer(self, entries: Sequence[tuple[str, Any]], chosen: Any, otherwise: str | None = None) -> None:
        """Show pairs of a text and a value. If the `chosen` value is not among them, it gets the text `otherwise`."""
        entries = list(entries)
        if chosen not in (value for _, value in entries):
            entries.append((otherwise or str(chosen), chosen))
        if entries != self._entries:
            self._entries = entries
            self.clear()
            self.addItems([text for text, _ in entries])
            self.view().setMinimumWidth(min(self.view().sizeHintForColumn(0) + 30, 400))
        self.setCurrentIndex([value for _, value in entries].index(chosen))
