"""A class as objects to count and measure."""

from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QAbstractItemView, QComboBox, QDoubleSpinBox, QLabel, QSizePolicy

from napari_mmseg.analysis.classes import pixel_measure
from napari_mmseg.analysis.objects import find_objects, object_table
from napari_mmseg.analysis.script import Code, Script, call, import_of
from napari_mmseg.files.tables import write_csv
from napari_mmseg.files.write import write_labels
from napari_mmseg.gui.axes import counted
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.saving import LABEL_FORMATS, TABLE_FORMATS, calibration_of, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table, readable
from napari_mmseg.gui.widgets import Note, Panel, column, narrowable, row, swatch, tick, wrapped


class ObjectsPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.which = narrowable(QComboBox(toolTip="The class whose pieces are the objects."))
        self.find = self.button(
            "Find objects", "Number the separate pieces of this class, and measure them.", self._find
        )
        self.find.setObjectName("main")
        self.split = tick(
            "Split touching", "Cut objects apart where their outline narrows, or a faint seam runs between them."
        )
        self.fill = tick("Fill holes", "Count what an object encloses as part of it.")
        self.border = tick("Drop at border", "Leave out objects that the edge of the image or mask cuts off.")
        self.smallest, self.largest = _SizeBox("0"), _SizeBox("any")
        self._size_name = QLabel()
        self.summary = Note()
        self.table = Table(height=70)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self.table.setSortingEnabled(True)
        self.table.setToolTip(
            wrapped("Click a heading to sort. Click a row to see its object alone, and again for all.")
        )
        self.save_table = self.button("Save table…", "A CSV file with a row per object.", self._save_table)
        self.save_labels = self.button("Save objects…", "A label image with each object's number.", self._save_labels)
        sizes = row(self._size_name, self.smallest, QLabel("to"), self.largest)
        for box in (self.smallest, self.largest):
            sizes.setStretchFactor(box, 1)
        column(
            row(self.which, self.find),
            row(self.split, self.fill, self.border),
            sizes,
            self.summary,
            self.table,
            row(self.save_table, self.save_labels),
            parent=self,
            margin=4,
        )
        self._task = session.new_task()
        self._listed: Result | None = None
        self._found: tuple[Result, np.ndarray, dict[str, Any]] | None = None
        for signal in (self.which.activated, self.smallest.valueChanged, self.largest.valueChanged):
            signal.connect(self.guarded(self._find_again))
        for option in (self.split, self.fill, self.border):
            option.toggled.connect(self.guarded(self._find_again))
        self.table.clicked.connect(lambda index: self._go_to(index.row()))
        session.changed.connect(self._update)

    def with_objects(self, script: Script) -> Script:
        """The script, and the lines for the objects if there are any."""
        if self._found is None:
            return script
        result, _, options = self._found
        naming = result.source.table_unit, list(result.source.channel_names)
        script = script.then(f"objects = {call('find_objects', Code('result'), **options)}", import_of(find_objects))
        return script.then(
            f"table = {call('object_table', Code('result'), Code('objects'), *naming)}", import_of(object_table)
        )

    def showEvent(self, event: QEvent) -> None:
        if self._found is not None and not event.spontaneous():
            self.session.outputs.show("objects", True)

    def hideEvent(self, event: QEvent) -> None:
        """The other tabs are about the classes, which the objects would cover."""
        layer = self.session.outputs.layer("objects")
        if self.isHidden() and layer is not None and layer.visible:
            self.session.outputs.show("labels", True)

    def _update(self) -> None:
        result, listed = self.session.settled, self._listed
        self.setEnabled(result is not None)
        if result is None or result is listed:
            return
        self._listed, model = result, result.state.model
        is_same = listed is not None and listed.labelling is result.labelling
        chosen = self.which.currentIndex() if is_same else _likeliest(result)
        self.which.clear()
        for name, colour in zip(model.names, model.colours, strict=True):
            self.which.addItem(swatch(colour), name)
        self.which.setCurrentIndex(chosen)
        self._size_name.setText(pixel_measure(result.state.image, result.source.table_unit)[0].capitalize())
        for box in (self.smallest, self.largest):
            box.setSingleStep(10 ** round(np.log10(10 * pixel_measure(result.state.image, None)[1])))
        if not is_same:
            self._task.cancel()
            self._show(None, {})

    def _find_again(self) -> None:
        if self._found is not None or self._task.busy:
            self._find()

    def _find(self) -> None:
        result = self.session.as_painted()
        state, source = result.state_in_memory("to find objects in"), result.source
        options: dict[str, Any] = {
            "label": self.which.currentIndex() + 1,
            "split_touching": self.split.isChecked(),
            "fill_holes": self.fill.isChecked(),
            "min_size": self.smallest.value(),
            "max_size": self.largest.value() or None,
            "drop_border": self.border.isChecked(),
        }

        def work() -> tuple[np.ndarray, dict[str, list]]:
            objects = find_objects(state, **options)
            table = object_table(state, objects, source.table_unit, source.channel_names)
            return objects.astype(np.uint16) if len(table["object"]) < 2**16 else objects, table

        self._task.call(work, lambda found: self._show((result, found[0], options), found[1]))

    def _show(self, found: tuple[Result, np.ndarray, dict[str, Any]] | None, table: dict[str, list]) -> None:
        self._found = found
        self.table.set_columns(table)
        self.table.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        for button in (self.save_table, self.save_labels):
            button.setEnabled(found is not None)
        if found is None:
            self.summary.setText("Choose a class, and press Find objects.")
            return
        result, objects = found[:2]
        heading = pixel_measure(result.state.image, result.source.table_unit)[0]
        sizes = table[heading]
        name, _, unit = heading.removesuffix(")").partition(" (")
        typical = f", with a median {name} of {readable(float(np.median(sizes)))} {unit}" if sizes else ""
        self.summary.setText(f"{counted(len(sizes), 'object')}{typical.rstrip()}.")
        self.session.outputs.put("objects", Content(result.source, objects))
        self.session.outputs.show("objects", True)
        self.table.clearSelection()
        if (layer := self.session.outputs.layer("objects")) is not None:
            layer.show_selected_label = False

    def _go_to(self, number: int) -> None:
        layer = self.session.outputs.layer("objects")
        if layer is None:
            return
        chosen = self.table.content.columns["object"][number]
        layer.show_selected_label = not (layer.show_selected_label and layer.selected_label == chosen)
        if not layer.show_selected_label:
            self.table.clearSelection()
            return
        layer.selected_label = chosen
        pixels = np.unravel_index(np.flatnonzero(layer.data == layer.selected_label), layer.data.shape)
        if len(pixels[0]):
            viewer, world = self.session.viewer, layer.data_to_world([axis.mean() for axis in pixels])
            viewer.dims.point = (*viewer.dims.point[: viewer.dims.ndim - layer.ndim], *world)
            viewer.scene.camera.center = [viewer.dims.point[axis] for axis in viewer.dims.displayed]

    def _save_table(self) -> None:
        """Objects that the user has painted on are measured again."""
        if self._found is None:
            return
        result, shown, edited = self._found[0], self.table.content.columns, self.session.outputs.edited("objects")
        naming = result.source.table_unit, result.source.channel_names

        def write(path: Path) -> None:
            write_csv(path, shown if edited is None else object_table(result.state, edited, *naming))

        save(self, result, "objects", TABLE_FORMATS, write)

    def _save_labels(self) -> None:
        if self._found is not None:
            result, objects, _ = self._found
            edited = self.session.outputs.edited("objects")
            labels, calibration = objects if edited is None else edited, calibration_of(result)
            save(self, result, "objects", LABEL_FORMATS, lambda path: write_labels(path, labels, calibration))


def _likeliest(result: Result) -> int:
    """The index of the brightest class, or of the darkest where the brightest is the background."""
    last = result.state.n_classes - 1
    if result.tiles is not None:
        return last
    pixels = np.bincount(result.state.labels.ravel()[::97], minlength=last + 2)[1:]
    return 0 if pixels.argmax() == last else last


class _SizeBox(QDoubleSpinBox):
    """Sizes in mm² need many decimals, and sizes in pixels none."""

    def __init__(self, zero: str) -> None:
        super().__init__(maximum=1e12, decimals=9, keyboardTracking=False, specialValueText=zero, minimumWidth=70)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setToolTip("Keep only objects whose size lies in this range.")

    def textFromValue(self, value: float) -> str:
        return super().textFromValue(value).rstrip("0").rstrip(self.locale().decimalPoint())
