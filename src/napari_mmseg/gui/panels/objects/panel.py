"""A class as objects to count and measure."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QAbstractItemView, QDoubleSpinBox, QLabel, QSizePolicy, QSlider, QWidget

from napari_mmseg.analysis.classes import measured_axes, named_axes, pixel_measure
from napari_mmseg.batch.selection import MeasuredObjects
from napari_mmseg.cells.steps import Positive
from napari_mmseg.core.state import Steps
from napari_mmseg.document.axes import counted
from napari_mmseg.document.commands.objects import set_object_options, want_objects
from napari_mmseg.document.result import Result
from napari_mmseg.files.tables import write_csv
from napari_mmseg.gui.panels.objects.assay.panel import AssayPanel
from napari_mmseg.gui.panels.objects.classes import ClassPicker
from napari_mmseg.gui.panels.objects.plot import ObjectPlotPanel
from napari_mmseg.gui.panels.objects.tools import ObjectTools
from napari_mmseg.gui.panels.objects.tracks import TracksPanel
from napari_mmseg.gui.panels.objects.within import WithinPanel
from napari_mmseg.gui.saving import LABEL_FORMATS, TABLE_FORMATS, calibration_of, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table, readable
from napari_mmseg.gui.widgets import WAIT, Fold, Note, Panel, column, enable, row, tick, wrapped
from napari_mmseg.scale.export import object_steps

_EXACT_TIP = (
    "Take the class pixel for pixel. Otherwise specks are dropped, and unless the class was taught, each "
    "object is drawn at its own edge."
)
_NOTCHES = 20


class ObjectsPanel(Panel):
    stretch = 1

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.which = ClassPicker()
        self.find = self.button(
            "Find objects", "Number the separate pieces of these classes, and measure them.", self._find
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
        self.within, self.assay = WithinPanel(session), AssayPanel(session)
        self.tracks = TracksPanel(session)
        self.fill = tick("Fill holes", "Count what an object encloses as part of it.")
        self.border = tick("Drop at border", "Leave out objects that the edge of the image or mask cuts off.")
        self.sides = tick("Sides only", "Keep objects that touch only the first or last slice.")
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
        self.wide = self.button("Open wide", "Show the table in a window of its own.", self._open_wide)
        sizes = row(self._size_name, self.smallest, QLabel("to"), self.largest)
        for box in (self.smallest, self.largest):
            sizes.setStretchFactor(box, 1)
        self.sides.hide()
        first_row = row(self.which, self.find)
        first_row.setStretchFactor(self.which, 1)
        folded = {"Edit": self.tools, "Plot and filter": self.plot, "Look within": self.within, "Assay": self.assay}
        self._folds = [Fold(title, panel) for title, panel in folded.items()]
        folds = row(*self._folds, None)
        folds.setSpacing(14)
        self._options = QWidget()
        splitting, edges = row(self.split, self.splitting, self.exact), row(self.fill, self.border, self.sides)
        column(first_row, splitting, edges, sizes, self.tracks, parent=self._options)
        column(
            self._options,
            self.summary,
            self.table,
            folds,
            *folded.values(),
            row(self.save_table, self.save_labels, self.wide),
            parent=self,
            margin=4,
        )
        self._ticks = {"split_touching": self.split, "fill_holes": self.fill, "exact": self.exact}
        for name, box in self._ticks.items():
            self._connect(box.toggled, name, box.isChecked)
        for box in (self.border, self.sides):
            self._connect(box.toggled, "drop_border", self._border_option)
        self._connect(self.which.picked, "label", lambda: self.which.labels)
        self._connect(self.splitting.valueChanged, "splitting", lambda: self.splitting.value() / _NOTCHES)
        self._connect(self.smallest.valueChanged, "min_size", self.smallest.value)
        self._connect(self.largest.valueChanged, "max_size", lambda: self.largest.value() or None)
        for fold in self._folds:
            fold.toggled.connect(partial(self._on_fold, fold))
        self.table.clicked.connect(lambda index: self._go_to(index.row()))
        self.assay.shown.connect(self._make_room)
        session.objects.changed.connect(self._list)
        self._list()

    def why_not(self) -> str:
        return WAIT if self.session.correctable is None else ""

    def refresh(self) -> None:
        result, objects = self.session.correctable, self.work.own.objects
        self.setVisible(self.work.result is not None)
        parts = result, objects.options, objects.class_ids, objects.imported
        if result is None or not self.isVisible() or not self.differs_from_last_call(*parts):
            return
        options, image = objects.options, result.state.image
        why_fixed = (
            "" if objects.imported is None else "These objects are not from a class. Press Find objects for those."
        )
        self.which.show_classes(result.state.model, objects.labels_in(result))
        enable(self.which, why_fixed)
        for name, box in self._ticks.items():
            box.setChecked(getattr(options, name))
            enable(box, why_fixed)
        self.border.setChecked(bool(options.drop_border))
        self.sides.setChecked(options.drop_border == "sides")
        self.sides.setVisible(result.source.ndim == 3)
        enable(self.sides, "" if options.drop_border else "Tick “Drop at border” first.")
        self.splitting.setValue(round(options.splitting * _NOTCHES))
        enable(self.splitting, why_fixed or ("" if options.split_touching else "Tick “Split touching” first."))
        self._size_name.setText(pixel_measure(image, result.source.table_unit)[0].capitalize())
        for box, size in ((self.smallest, options.min_size), (self.largest, options.max_size or 0)):
            box.setSingleStep(10 ** round(np.log10(10 * pixel_measure(image, None)[1])))
            box.setValue(size)

    def showEvent(self, event: QEvent) -> None:
        if not event.spontaneous():
            self.session.display.inspect(False)
            self.session.objects.watch(True)
            self._on_change()

    def hideEvent(self, event: QEvent) -> None:
        """The other tabs are about the classes, which the objects would cover."""
        if not event.spontaneous():
            self.session.objects.watch(False)

    def _connect(self, signal: Any, option: str, read: Callable[[], object]) -> None:
        signal.connect(self.guarded(lambda: set_object_options(self.document, **{option: read()})))

    def _border_option(self) -> bool | str:
        return self.border.isChecked() and ("sides" if self.sides.isChecked() else True)

    def _on_fold(self, fold: Fold, is_open: bool) -> None:
        """One at a time, so that the dock need not scroll."""
        for other in self._folds if is_open else ():
            other.setChecked(other is fold)
        self._make_room()

    def _make_room(self) -> None:
        """The table makes way for a plot, and the options for an assay, whose columns the table then scrolls to."""
        finder = self.session.objects
        has_been_asked = finder.measured is not None or finder.busy or bool(finder.problem)
        self._options.setVisible(self.assay.isHidden() or not has_been_asked)
        self.summary.setVisible(self.assay.isHidden() or finder.measured is None)
        step = None if self.assay.isHidden() else self.assay.step
        self.table.setVisible(self.plot.isHidden() and not isinstance(step, Positive))
        if step is not None and (place := self.assay.first_column) is not None:
            self.table.scroll_to_column(place)

    def _find(self) -> None:
        if not self.work.own.objects.is_wanted or self.work.own.objects.imported is not None:
            want_objects(self.document)
        self.session.objects.find()

    def _list(self) -> None:
        measured, result = self.session.objects.measured, self.work.result
        self.table.set_columns({} if measured is None else measured.table)
        self.table.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self.table.clearSelection()
        self._make_room()
        for widget in (self.save_table, self.save_labels, self.wide):
            enable(widget, "Find objects first." if measured is None else "")
        if measured is None or result is None:
            is_searching = self.session.objects.busy
            hint = self.session.objects.problem or "Choose the classes, and press Find objects."
            self.summary.setText("Finding objects…" if is_searching else hint)
            return
        if (layer := self.session.outputs.layer("objects")) is not None:
            layer.show_selected_label = False
        size = pixel_measure(result.state.image, result.source.table_unit)[0]
        self.summary.setText(_in_words(measured, [kept.column for kept in self.work.own.objects.options.keep], size))

    def _open_wide(self) -> None:
        self.table.open_wide("Objects")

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
        row = {heading.partition(" (")[0]: column[number] for heading, column in self.table.content.columns.items()}
        viewer, world = self.session.viewer, layer.data_to_world(_centre_of(row, self.work.own.require_result()))
        viewer.dims.point = (*viewer.dims.point[: viewer.dims.ndim - layer.ndim], *world)
        viewer.scene.camera.center = [viewer.dims.point[axis] for axis in viewer.dims.displayed]

    def _save_table(self) -> None:
        own = self.work.own

        def write(path: Path) -> Steps[None]:
            write_csv(path, (yield from own.objects.measuring(own.painted())).table)

        save(self, "objects", TABLE_FORMATS, write)

    def _save_labels(self) -> None:
        own, calibration = self.work.own, calibration_of(self.work.own.require_result())

        def write(path: Path) -> Steps[None]:
            measured = yield from own.objects.measuring(own.painted())
            yield from object_steps(path, measured.objects, calibration)

        save(self, "objects", LABEL_FORMATS, write)


def _centre_of(row: dict[str, Any], result: Result) -> list[float]:
    """Return where the object of a row lies in its layer, which may be too large to search."""
    image, centre = result.state.with_axis_names(result.source.axis_names).image, [0.0] * len(result.source.shape)
    for axis, name in zip(measured_axes(image), named_axes(image), strict=True):
        centre[axis] = row[name] / image.spacing[axis]
    if image.time_axis is not None:
        centre[image.time_axis] = row["frame"]
    if channel_axis := result.source.placement.channel_axis:  # The layer has no channel axis in the first place.
        centre.insert(channel_axis, (result.source.placement.n_channels - 1) / 2)
    return centre


def _in_words(measured: MeasuredObjects, filtered_columns: list[str], size_heading: str) -> str:
    """As in "12 of 56 objects, with a median area of 80 µm². Dropped: 40 too small, 4 on the border."."""
    sizes = measured.table[size_heading]
    name, _, unit = size_heading.removesuffix(")").partition(" (")
    typical = f", with a median {name} of {readable(float(np.median(sizes)))} {unit}".rstrip() if sizes else ""
    wordings = {"specks": "speck" + "s" * (measured.dropped["specks"] != 1)}
    wordings["filtered out"] = f"by {' and '.join(filtered_columns)}"
    reasons = [f"{count:,} {wordings.get(why, why)}" for why, count in measured.dropped.items() if count]
    if not reasons:
        return f"{counted(len(sizes), 'object')}{typical}."
    total = counted(len(sizes) + sum(measured.dropped.values()), "object")
    return f"{len(sizes):,} of {total}{typical}. Dropped: {', '.join(reasons)}."


class _SizeBox(QDoubleSpinBox):
    """Sizes in mm² need many decimals, and sizes in pixels none."""

    def __init__(self, zero: str) -> None:
        super().__init__(maximum=1e12, decimals=9, keyboardTracking=False, specialValueText=zero, minimumWidth=70)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setToolTip("Keep only objects whose size lies in this range.")

    def textFromValue(self, value: float) -> str:
        return super().textFromValue(value).rstrip("0").rstrip(self.locale().decimalPoint())
