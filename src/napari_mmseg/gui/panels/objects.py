"""A class as objects to count and measure."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import QAbstractItemView, QComboBox, QDoubleSpinBox, QLabel, QSizePolicy, QSlider

from napari_mmseg.analysis.classes import pixel_measure, specimen_labels
from napari_mmseg.analysis.objects import find_objects, object_table
from napari_mmseg.analysis.script import Code, Script, call, import_of
from napari_mmseg.batch.corrections import pixel_digest
from napari_mmseg.batch.selection import Objects, Range
from napari_mmseg.files.tables import write_csv
from napari_mmseg.files.write import write_labels
from napari_mmseg.gui.axes import counted
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.panels.object_plot import ObjectPlotPanel
from napari_mmseg.gui.panels.object_tools import ObjectTools, paint_over
from napari_mmseg.gui.panels.within import WithinPanel
from napari_mmseg.gui.provenance import all_channels_script
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.saving import LABEL_FORMATS, TABLE_FORMATS, calibration_of, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table, readable
from napari_mmseg.gui.widgets import Fold, Note, Panel, column, narrowable, row, swatch, tick, wrapped

_EXACT_TIP = (
    "Take the class pixel for pixel. Otherwise specks are dropped, and unless the class was taught, each "
    "object is drawn at its own edge and dim ones are added."
)
_NOTCHES = 20


class ObjectsPanel(Panel):
    def __init__(self, session: Session, inputs: InputsPanel) -> None:
        super().__init__(session)
        self.which = narrowable(QComboBox(toolTip="The class whose pieces are the objects."))
        self.find = self.button(
            "Find objects", "Number the separate pieces of this class, and measure them.", self._find
        )
        self.find.setObjectName("main")
        self.split = tick(
            "Split touching", "Cut objects apart where their outline narrows, or a faint seam runs between them.", True
        )
        self.splitting = QSlider(Qt.Orientation.Horizontal, maximum=_NOTCHES, pageStep=2, tracking=False)
        self.splitting.setValue(_NOTCHES // 2)
        self.splitting.setToolTip("How readily touching objects are split.")
        self.exact = tick("Exact", _EXACT_TIP)
        self.tools, self.plot = ObjectTools(session), ObjectPlotPanel(session)
        self.within = WithinPanel(inputs, self._options)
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
        folded = {"Edit": self.tools, "Plot and filter": self.plot, "Look within": self.within}
        self._folds = [Fold(title, panel) for title, panel in folded.items()]
        folds = row(*self._folds, None)
        folds.setSpacing(14)
        column(
            row(self.which, self.find),
            row(self.split, self.splitting),
            row(self.fill, self.border, self.exact),
            sizes,
            self.summary,
            self.table,
            folds,
            *folded.values(),
            row(self.save_table, self.save_labels),
            parent=self,
            margin=4,
        )
        self._task, self._measuring = session.new_task(), session.new_task()
        self._listed: Result | None = None
        self._found: tuple[Result, np.ndarray, Objects] | None = None
        self._measured: np.ndarray | None = None  # the edited objects that the table is of
        self._lineage: object = None  # of the results whose objects the user has asked for
        self._edits: dict[str, np.ndarray] = {}  # by the digest of their image
        self._rest = QTimer(self, singleShot=True, interval=0)
        self._rest.timeout.connect(self._measure_edits)
        self.plot.filtered.connect(self.guarded(self._find_again))
        self.splitting.valueChanged.connect(self.guarded(self._find_again))
        for signal in (self.which.activated, self.smallest.valueChanged, self.largest.valueChanged):
            signal.connect(self.guarded(self._find_again))
        for option in (self.split, self.fill, self.border, self.exact):
            option.toggled.connect(self.guarded(self._find_again))
        for fold in self._folds:
            fold.toggled.connect(partial(self._on_fold, fold))
        self.table.clicked.connect(lambda index: self._go_to(index.row()))
        session.changed.connect(self._update)

    @property
    def found_with(self) -> Objects | None:
        """The options of the objects on screen."""
        return self._found and self._found[2]

    @property
    def wanted(self) -> Objects | None:
        """The options for a recipe. They outlast the objects on screen, for as long as the classes do."""
        result = self.session.result
        return self._options() if result is not None and result.lineage is self._lineage else None

    def edits(self) -> dict[str, np.ndarray]:
        """The objects that were changed by hand, by the digest of their image."""
        self._note_edits()
        return dict(self._edits) if self.wanted else {}

    def find_with(self, options: Objects, edited: np.ndarray | None = None) -> None:
        """Set the controls and find the objects. `edited` is then painted over them."""
        state = self.session.as_painted().state
        self.choose(replace(options, label=next(iter(options.labels_in(state)), 1)))
        self._find(options, edited)

    def choose(self, options: Objects, edits: dict[str, np.ndarray] | None = None) -> None:
        """Set the controls, for the result on screen. The class is given by its label."""
        self._task.cancel()
        self._found = None  # so that the controls do not start a search each
        self._lineage, self._edits = self.session.as_painted().lineage, self._edits if edits is None else edits
        self.which.setCurrentIndex(int(options.label) - 1)
        for box, name in (
            (self.split, "split_touching"),
            (self.fill, "fill_holes"),
            (self.border, "drop_border"),
            (self.exact, "exact"),
        ):
            box.setChecked(getattr(options, name))
        self.splitting.setValue(round(options.splitting * _NOTCHES))
        self.smallest.setValue(options.min_size)
        self.largest.setValue(options.max_size or 0)
        self.plot.ranges = {kept.column: kept for kept in options.keep}

    def with_objects(self, script: Script) -> Script:
        """The script, and the lines for the objects if there are any."""
        if self._found is None:
            return script
        result, _, options = self._found
        source = result.source
        naming = source.table_unit, list((source.whole or source).channel_names)
        if source.whole is not None:
            script = script.then(all_channels_script(source.whole))
        if options.keep or not isinstance(options.label, int):
            line = f"objects, table = {call(f'{options!r}.measure', Code('result'), *naming)}"
            return script.then(line, import_of(Objects), import_of(Range))
        line = f"objects = {call('find_objects', Code('result'), options.label, **options.options())}"
        script = script.then(line, import_of(find_objects))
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

    def _on_fold(self, fold: Fold, is_open: bool) -> None:
        """One at a time, and the plot in place of the table, so that the dock need not scroll."""
        for other in self._folds if is_open else ():
            other.setChecked(other is fold)
        self.table.setVisible(self.plot.isHidden())

    def _update(self) -> None:
        result, listed = self.session.settled, self._listed
        self.setEnabled(result is not None)
        if result is None or result is listed:
            return
        self._listed, model = result, result.state.model
        is_same = listed is not None and listed.labelling is result.labelling
        before = [tag.class_id for tag in listed.state.model.classes] if listed else []
        class_ids, index = [tag.class_id for tag in model.classes], self.which.currentIndex()
        is_kin = listed is not None and listed.lineage is result.lineage and index in range(len(before))
        if is_kin and before[index] in class_ids:
            chosen = class_ids.index(before[index])
        else:
            chosen, self._lineage, self._edits = _likeliest(result), None, {}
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
        elif self._found is not None and self._found[0].source is not result.source:  # of another pixel size
            self._found = result, *self._found[1:]
            self._measure(self.session.outputs.edited("objects"))

    def _find_again(self) -> None:
        if self._found is not None or self._task.busy:
            self._find()

    def _options(self) -> Objects:
        return Objects(
            self.which.currentIndex() + 1,
            split_touching=self.split.isChecked(),
            fill_holes=self.fill.isChecked(),
            min_size=self.smallest.value(),
            max_size=self.largest.value() or None,
            drop_border=self.border.isChecked(),
            splitting=self.splitting.value() / _NOTCHES,
            exact=self.exact.isChecked(),
            keep=tuple(self.plot.ranges.values()),
        )

    def _find(self, options: Objects | None = None, edited: np.ndarray | None = None) -> None:
        result, chosen = self.session.as_painted(), options or self._options()
        state, source = result.state_in_memory("to find objects in"), result.source

        def work() -> tuple[np.ndarray, dict[str, list]]:
            measured, names = source.measured(state)
            return chosen.measure(measured, source.table_unit, names)

        def deliver(found: tuple[np.ndarray, dict[str, list]]) -> None:
            if self._found is not None and self._found[2].label != chosen.label:
                self._edits = {}
            self._lineage = result.lineage
            self._show((result, found[0], chosen), found[1])
            if edited is not None and (layer := self.session.outputs.layer("objects")) is not None:
                paint_over(layer, source.placement.spread(edited))

        self._task.call(work, deliver)

    def _on_painted(self) -> None:
        self._rest.start()

    def _measure_edits(self) -> None:
        edited = self._note_edits()
        is_same = edited is self._measured or (edited is not None and np.array_equal(edited, self._measured))  # type: ignore[arg-type]
        if not is_same:
            self._measure(edited)

    def _note_edits(self) -> np.ndarray | None:
        if self._found is None:
            return None
        edited = self.session.outputs.edited("objects")
        if edited is not None:
            self._edits[pixel_digest(self._found[0].state.image)] = edited
        elif self._edits:
            self._edits.pop(pixel_digest(self._found[0].state.image), None)
        return edited

    def _measure(self, edited: np.ndarray | None) -> None:
        if self._found is not None:
            (result, found, _), self._measured = self._found, edited
            self._measuring.call(lambda: _table_of(result, found if edited is None else edited), self._list)

    def _list(self, table: dict[str, list]) -> None:
        self.table.set_columns(table)
        self.table.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self.plot.set_table(table)
        if self._found is None:
            self.summary.setText("Choose a class, and press Find objects.")
            return
        result = self._found[0]
        heading = pixel_measure(result.state.image, result.source.table_unit)[0]
        sizes = table[heading]
        name, _, unit = heading.removesuffix(")").partition(" (")
        typical = f", with a median {name} of {readable(float(np.median(sizes)))} {unit}" if sizes else ""
        self.summary.setText(f"{counted(len(sizes), 'object')}{typical.rstrip()}.")

    def _show(self, found: tuple[Result, np.ndarray, Objects] | None, table: dict[str, list]) -> None:
        self._found, self._measured = found, None
        self._measuring.cancel()
        for widget in (self.save_table, self.save_labels, self.tools):
            widget.setEnabled(found is not None)
        if found is not None:
            self.session.outputs.put("objects", Content(found[0].source, found[1]))
            self.session.outputs.show("objects", True)
            self.table.clearSelection()
        if found is not None and (layer := self.session.outputs.layer("objects")) is not None:
            layer.show_selected_label = False
            for signal in (layer.events.paint, layer.events.set_data):  # napari's own undo only redraws the layer
                signal.connect(self._on_painted)
            self._on_painted()  # equal objects leave the layer as the user has edited it
        self._list(table)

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

        def write(path: Path) -> None:
            write_csv(path, shown if edited is None else _table_of(result, edited))

        save(self, result, "objects", TABLE_FORMATS, write)

    def _save_labels(self) -> None:
        if self._found is not None:
            result, objects, _ = self._found
            edited = self.session.outputs.edited("objects")
            labels, calibration = objects if edited is None else edited, calibration_of(result)
            save(self, result, "objects", LABEL_FORMATS, lambda path: write_labels(path, labels, calibration))


def _table_of(result: Result, objects: np.ndarray) -> dict[str, list]:
    state, names = result.source.measured(result.state)
    return object_table(state, objects, result.source.table_unit, names)


def _likeliest(result: Result) -> int:
    """The index of the brightest class, or of the darkest where the brightest is the background."""
    indices = [label - 1 for label in specimen_labels(result.state.model)] or [0]
    if result.tiles is not None:
        return indices[-1]
    pixels = np.bincount(result.state.labels.ravel()[::97], minlength=result.state.n_classes + 1)[1:]
    return indices[0 if pixels[indices].argmax() == len(indices) - 1 else -1]


class _SizeBox(QDoubleSpinBox):
    """Sizes in mm² need many decimals, and sizes in pixels none."""

    def __init__(self, zero: str) -> None:
        super().__init__(maximum=1e12, decimals=9, keyboardTracking=False, specialValueText=zero, minimumWidth=70)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setToolTip("Keep only objects whose size lies in this range.")

    def textFromValue(self, value: float) -> str:
        return super().textFromValue(value).rstrip("0").rstrip(self.locale().decimalPoint())
