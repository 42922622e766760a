"""A button whose menu has a tick for each class."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QMenu, QPushButton, QSizePolicy, QWidget, QWidgetAction

from napari_mmseg.core.model import Model
from napari_mmseg.gui.widgets import column, swatch


class ClassPicker(QPushButton):
    """The menu stays open while classes are ticked. The last tick cannot be taken away."""

    picked = Signal()

    def __init__(self) -> None:
        super().__init__(toolTip="The classes whose pieces are the objects. Several count as one.", minimumWidth=60)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMenu(QMenu(self))
        self.ticks: list[QCheckBox] = []
        self._classes: tuple = ()

    @property
    def labels(self) -> tuple[int, ...]:
        return tuple(label for label, box in enumerate(self.ticks, 1) if box.isChecked())

    def show_classes(self, model: Model, labels: list[int]) -> None:
        if self._classes != (classes := tuple(zip(model.names, model.colours, strict=True))):
            self._classes = classes
            self._fill_menu()
        for label, box in enumerate(self.ticks, 1):
            box.setChecked(label in labels)
            box.setEnabled([label] != labels)
        self.setText(_plain(" + ".join(model.names[label - 1] for label in sorted(labels))))
        self.setIcon(swatch(model.colours[min(labels) - 1]))

    def _fill_menu(self) -> None:
        self.menu().clear()
        self.ticks = [QCheckBox(_plain(name), icon=swatch(colour)) for name, colour in self._classes]
        page, action = QWidget(), QWidgetAction(self.menu())
        column(*self.ticks, parent=page, margin=6)
        action.setDefaultWidget(page)
        self.menu().addAction(action)
        for box in self.ticks:
            box.clicked.connect(lambda: self.picked.emit())


def _plain(text: str) -> str:
    """A button would take "&" for the mark of a shortcut."""
    return text.replace("&", "&&")
