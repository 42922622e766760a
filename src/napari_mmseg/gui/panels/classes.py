"""The class table: rename, recolour, hide, merge and split."""

from typing import Any

from qtpy.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QColorDialog

from napari_mmseg.core.model import ClassTag
from napari_mmseg.gui import commands
from napari_mmseg.gui.result import View
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import ColumnsModel, Role, Table
from napari_mmseg.gui.widgets import Panel, column, row, swatch, wrapped

_LABEL, _NAME = 0, 1


class ClassesModel(ColumnsModel):
    renamed = Signal(int, str)  # by label
    toggled = Signal(int)  # by track

    def __init__(self) -> None:
        super().__init__()
        self.tags: tuple[ClassTag, ...] = ()
        self.hidden: frozenset[int] = frozenset()
        self.is_editable = False

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        extra = {_LABEL: Qt.ItemFlag.ItemIsUserCheckable, _NAME: Qt.ItemFlag.ItemIsEditable}.get(index.column())
        return super().flags(index) | extra if extra and self.is_editable else super().flags(index)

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
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.model = ClassesModel()
        self.table = Table(self.model, height=80)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
        self.table.setEditTriggers(
            QAbstractItemView.EditTrigger.DoubleClicked | QAbstractItemView.EditTrigger.EditKeyPressed
        )
        self.table.setToolTip(
            wrapped(
                "Click rows to highlight their classes, and again to let go. Untick a class to hide it. "
                "Double-click a name or a colour to change it."
            )
        )
        self.merge = self.button("Merge", "Make one class of the selected rows.", self._merge)
        self.split = self.button("Split", "Make two classes of the selected row.", self._split)
        self.undo = self.button("Undo", "Take back the last change or run.", session.undo)
        self.redo = self.button("Redo", "Bring back what was undone.", session.redo)
        column(self.table, row(self.merge, self.split, self.undo, self.redo), parent=self)
        self._is_filling = False
        # Queued, since the table is still inside its editor's call.
        self.model.renamed.connect(self._rename, Qt.ConnectionType.QueuedConnection)
        self.model.toggled.connect(self._toggle, Qt.ConnectionType.QueuedConnection)
        self.table.doubleClicked.connect(self._recolour)
        self.table.selectionModel().selectionChanged.connect(self._highlight)
        session.shown.connect(self._fill)
        session.changed.connect(self._enable)

    @property
    def selected_labels(self) -> list[int]:
        return [row + 1 for row in self.table.selected_rows()]

    def _fill(self) -> None:
        session, view = self.session, self.session.view
        if view is None:
            return
        self._is_filling = True
        self.model.tags = view.frame.model.classes
        self.model.hidden = session.result.hidden if session.result else frozenset()
        columns = _columns(view, self.model.headings)
        if columns != self.model.columns:
            self.table.set_columns(columns, fit=list(columns) != self.model.headings or session.fit is None)
        self.table.viewport().update()
        selection = QItemSelection()
        for number, tag in enumerate(self.model.tags):
            if tag.class_id in session.highlighted:
                selection.select(self.model.index(number, 0), self.model.index(number, len(columns) - 1))
        self.table.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_filling = False
        self._enable()

    def _enable(self) -> None:
        result, view = self.session.settled, self.session.view
        self.model.is_editable = result is not None and view is not None and view.frame.model is result.state.model
        n_selected = len(self.selected_labels) if result and self.model.is_editable and result.tiles is None else 0
        self.merge.setEnabled(n_selected > 1)
        self.split.setEnabled(n_selected == 1)
        self.undo.setEnabled(bool(self.session.past))
        self.redo.setEnabled(bool(self.session.future))

    def _highlight(self) -> None:
        if not self._is_filling:
            self.session.highlight([self.model.tags[label - 1].class_id for label in self.selected_labels])

    def _merge(self) -> None:
        if result := self.session.settled:
            commands.merge(self.session, result, self.selected_labels)
            self.session.highlight(())

    def _split(self) -> None:
        if result := self.session.settled:
            commands.split(self.session, result, self.selected_labels[0])
            self.session.highlight(())

    def _rename(self, label: int, name: str) -> None:
        if result := self.session.settled:
            self.session.highlight(())
            self.guarded(lambda: commands.rename(self.session, result, label, name))()

    def _toggle(self, class_id: int) -> None:
        if result := self.session.settled:
            commands.toggle_hidden(self.session, result, class_id)

    def _recolour(self, index: QModelIndex) -> None:
        result = self.session.settled
        if result is None or index.column() != _LABEL or not self.model.is_editable:
            return
        self.session.highlight(())
        colour = QColorDialog.getColor(QColor(self.model.tags[index.row()].colour), self, "Colour of the class")
        if colour.isValid():
            commands.recolour(self.session, result, index.row() + 1, colour.name())


def _columns(view: View, headings: list[str]) -> dict[str, list]:
    """Measurements that are not known yet stay blank under their old headings, so that the table holds still."""
    model, table = view.frame.model, view.frame.table
    count = len(model.classes)
    columns: dict[str, list] = {"": list(range(1, count + 1)), "name": list(model.names)}
    weights = {"ω": [f"{weight:.3f}" for weight in model.global_weights]}
    if table is None:
        return {heading: [None] * count for heading in headings} | columns | weights
    size = next(heading for heading in table if heading.startswith(("area", "volume")))
    values = {heading: column for heading, column in table.items() if heading.startswith(("mean", "sd"))}
    shares = [f"{share:.1%}" if share >= 0.01 else f"{share:.2%}" for share in table["share"]]
    return columns | {"share": shares, size: table[size]} | weights | values
