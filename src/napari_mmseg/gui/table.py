"""Columns of values on screen, always as plain text."""

from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt
from qtpy.QtWidgets import QAbstractItemView, QDialog, QHeaderView, QTableView, QVBoxLayout

Role = Qt.ItemDataRole


class ColumnsModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.columns: dict[str, list] = {}
        self.headings: list[str] = []

    def set_columns(self, columns: dict[str, list]) -> None:
        """The selection survives if only the values change."""
        if list(columns) == self.headings and columns and len(columns[self.headings[0]]) == self.rowCount() > 0:
            self.columns = columns
            self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))
            return
        self.beginResetModel()
        self.columns, self.headings = columns, list(columns)
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.columns[self.headings[0]]) if self.headings else 0

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        is_heading = role == Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.headings[section] if is_heading and section < len(self.headings) else None

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        value = self.columns[self.headings[index.column()]][index.row()]
        if role == Role.TextAlignmentRole and not isinstance(value, str):
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return readable(value) if role in (Role.DisplayRole, Role.EditRole) else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.headings):
            keys = self.columns[self.headings[column]]
            rows = [row for row, key in enumerate(keys) if key == key]
            rows.sort(key=keys.__getitem__, reverse=order == Qt.SortOrder.DescendingOrder)
            rows += [row for row, key in enumerate(keys) if key != key]  # NaN has no order, so it comes last.
            self.set_columns({name: [values[row] for row in rows] for name, values in self.columns.items()})


class Table(QTableView):
    def __init__(self, model: ColumnsModel | None = None, height: int = 100) -> None:
        super().__init__()
        self.content = model or ColumnsModel()
        self.setModel(self.content)
        self.setMinimumHeight(height)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        self.setShowGrid(False)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(20)
        self.verticalHeader().setDefaultSectionSize(20)
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setResizeContentsPrecision(12)

    def set_columns(self, columns: dict[str, list], fit: bool = True) -> None:
        self.content.set_columns(columns)
        if fit:
            self.fit_columns()

    def fit_columns(self, most_columns: int = 16, widest: int = 160) -> None:
        for section in range(min(self.content.columnCount(), most_columns)):  # hundreds of channels would take seconds
            self.resizeColumnToContents(section)
            self.setColumnWidth(section, min(self.columnWidth(section), widest))

    def scroll_to_column(self, first: int) -> None:
        """Put a column at the left edge, with it and the next few as wide as their headings."""
        for section in range(first, min(first + 12, self.content.columnCount())):
            self.resizeColumnToContents(section)
        self.updateGeometries()
        self.horizontalScrollBar().setValue(self.horizontalHeader().sectionPosition(first))

    def open_wide(self, title: str) -> None:
        """Show the same table in a window of its own, which is as wide as its columns and follows every change."""
        dialog, table = QDialog(self, windowTitle=title), Table(self.content)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        QVBoxLayout(dialog).addWidget(table)
        table.setSelectionMode(self.selectionMode())
        table.setSelectionModel(self.selectionModel())
        table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        table.setSortingEnabled(self.isSortingEnabled())
        self.content.modelReset.connect(table.fit_wide)
        dialog.show()
        table.fit_wide()
        room = self.screen().availableGeometry().size() * 0.9
        wanted = QSize(table.horizontalHeader().length() + 50, 20 * self.content.rowCount() + 80)
        dialog.resize(wanted.boundedTo(room))
        dialog.move(self.screen().availableGeometry().center() - dialog.rect().center())

    def fit_wide(self) -> None:
        self.fit_columns(most_columns=64, widest=640)

    def selected_rows(self) -> list[int]:
        return sorted(index.row() for index in self.selectionModel().selectedRows())

    def sizeHint(self) -> QSize:
        return QSize(200, self.minimumHeight())


def readable(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
