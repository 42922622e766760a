"""The class table: rename, recolour, hide, merge and split."""

from typing import Any

from qtpy.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QColorDialog

from napari_mmseg.core.model import ClassTag
from napari_mmseg.document.commands import classes
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import ColumnsModel, Role, Table
from napari_mmseg.gui.views import View
from napari_mmseg.gui.widgets import WAIT, Panel, column, enable, row, swatch, wrapped

_LABEL, _NAME = 0, 1


class ClassesModel(ColumnsModel):
    renamed = Signal(int, str)  # by label
    toggled = Signal(int)  # by class id

    def __init__(self) -> None:
        super().__init__()
        self.tags: tuple[ClassTag, ...] = ()
        self.hidden: frozenset[int] = frozenset()
        self.is_editable = False

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        extra = {_LABEL: Qt.ItemFlag.ItemIsUserCheckable, _NAME: Qt.ItemFlag.ItemIsEditable}.get(index.column())
        is_editable = self.is_editable and index.row() < len(self.tags)
        return super().flags(index) | extra if extra and is_editable else super().flags(index)

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        if index.column() == _LABEL and index.row() < len(self.tags):
            tag = self.tags[index.row()]
            if role == Role.DecorationRole:
                return swatch(tag.colour)
            if role == Role.CheckStateRole:
                return Qt.CheckState.Unchecked if tag.class_id in self.hidden else Qt.CheckState.Checked
        if role == Role.TextAlignmentRole and index.column() > _NAME:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return super().data(index, role)

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        if role == Role.CheckStateRole:
            self.toggled.emit(self.tags[index.row()].class_id)
        elif value != self.data(index):
            self.renamed.emit(index.row() + 1, value)
        return True


class ClassesPanel(Panel):
    stretch = 4

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.model = ClassesModel()
        self.table = Table(self.model, height=70)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
        self.table.setEditTriggers(
            QAbstractItemView.EditTrigger.DoubleClicked | QAbstractItemView.EditTrigger.EditKeyPressed
        )
        self.table.setToolTip(
            wrapped(
                "Click rows to highlight their classes, and again to let go. Only ticked classes are tinted. "
                "Double-click a name or a colour to change it."
            )
        )
        self.merge = self.button("Merge", "Make one class of the selected rows.", self._merge)
        self.split = self.button("Split", "Make two classes of the selected row.", self._split)
        wide = self.button(
            "Open wide", "Show this table in a window of its own.", lambda: self.table.open_wide("Classes")
        )
        column(self.table, row(self.merge, self.split, wide), parent=self)
        self._is_filling = False
        # Queued, since the table is still inside its editor's call.
        self.model.renamed.connect(self._rename, Qt.ConnectionType.QueuedConnection)
        self.model.toggled.connect(self._toggle, Qt.ConnectionType.QueuedConnection)
        self.table.doubleClicked.connect(self._recolour)
        self.table.selectionModel().selectionChanged.connect(self._highlight)
        session.display.shown.connect(self._fill)

    @property
    def selected_labels(self) -> list[int]:
        return [row + 1 for row in self.table.selected_rows() if row < len(self.model.tags)]

    def refresh(self) -> None:
        result, n_selected = self.session.settled, len(self.selected_labels)
        self.model.is_editable = result is not None and self.session.display.shows_result
        if result is None or not self.model.is_editable:
            why_not = WAIT if result is None else "Move the slider “Iteration” to its end first."
        else:
            why_not = ""
        enable(self.merge, why_not or ("Click two or more rows first." if n_selected < 2 else ""))
        why_not = why_not or (result.why_not_in_memory("to split a class") if result else "")
        enable(self.split, why_not or ("Click the row of one class first." if n_selected != 1 else ""))

    def _fill(self) -> None:
        display, view = self.session.display, self.session.display.view
        self._is_filling = True
        self.model.tags, self.model.hidden = () if view is None else view.frame.model.classes, display.hidden
        columns = {} if view is None else _columns(view, self.model.headings)
        if columns != self.model.columns:
            self.table.set_columns(columns, fit=list(columns) != self.model.headings or self.session.job is None)
        self.table.viewport().update()
        selection = QItemSelection()
        for number, tag in enumerate(self.model.tags):
            if tag.class_id in display.wishes.highlighted:
                selection.select(self.model.index(number, 0), self.model.index(number, len(columns) - 1))
        self.table.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_filling = False
        self.refresh()

    def _highlight(self) -> None:
        if not self._is_filling:
            self.session.display.highlight([self.model.tags[label - 1].class_id for label in self.selected_labels])

    def _merge(self) -> None:
        classes.merge(self.document, self.selected_labels)
        self.session.display.highlight(())

    def _split(self) -> None:
        self.session.start(classes.split(self.work, self.selected_labels[0]))
        self.session.display.highlight(())

    def _rename(self, label: int, name: str) -> None:
        if self.session.settled is not None:
            self.session.display.highlight(())
            self.session.attempt(lambda: classes.rename(self.document, label, name))

    def _toggle(self, class_id: int) -> None:
        if self.session.settled is not None:
            classes.set_hidden(self.document, self.session.display.hidden ^ {class_id})

    def _recolour(self, index: QModelIndex) -> None:
        if not self.model.flags(index) & Qt.ItemFlag.ItemIsUserCheckable:
            return
        self.session.display.highlight(())
        colour = QColorDialog.getColor(QColor(self.model.tags[index.row()].colour), self, "Colour of the class")
        if colour.isValid():
            self.session.attempt(lambda: classes.recolour(self.document, index.row() + 1, colour.name()))


def _columns(view: View, headings: list[str]) -> dict[str, list]:
    """Measurements that are not known yet stay blank under their old headings, so that the table holds still."""
    model, table = view.frame.model, view.frame.table
    names = list(model.names if table is None else table["name"])  # The table also has classes painted by hand.
    columns: dict[str, list] = {"": list(range(1, len(names) + 1)), "name": names}
    weights = {"ω": [f"{weight:.3f}" for weight in model.global_weights] + [""] * (len(names) - len(model.classes))}
    if table is None:
        return {heading: [None] * len(names) for heading in headings} | columns | weights
    size = next(heading for heading in table if heading.startswith(("area", "volume")))
    values = {heading: column for heading, column in table.items() if heading.startswith(("mean", "sd"))}
    shares = [f"{share:.1%}" if share >= 0.01 else f"{share:.2%}" for share in table["share"]]
    return columns | {"share": shares, size: table[size]} | weights | values
