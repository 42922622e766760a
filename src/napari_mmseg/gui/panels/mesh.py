"""A class, or the selected object, as a Surface layer or a mesh file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from qtpy.QtGui import QColor, QHideEvent
from qtpy.QtWidgets import QComboBox, QSpinBox

from napari_mmseg.analysis.classes import measured_axes, named_axes
from napari_mmseg.core.mesh import Mesh
from napari_mmseg.core.state import Steps
from napari_mmseg.document.axes import Role
from napari_mmseg.document.result import Result
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.mesh_write import write_mesh
from napari_mmseg.gui.saving import calibration_of, file_stem, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.surfaces import SurfaceView, surface_layer
from napari_mmseg.gui.task import Task, are_same
from napari_mmseg.gui.widgets import WAIT, Panel, column, narrowable, row, swatch, wrapped
from napari_mmseg.volumes.mesh import class_mesh_steps, object_mesh_steps

_FORMATS = {"STL": ".stl", "PLY": ".ply"}
_OBJECT = "The selected object"
_WHICH_TIP = "The class to make a surface of, or the object that is selected on the objects layer."
_STEP_TIP = "How coarse the mesh is, in voxels. “Auto” is the finest step with at most about a million triangles."
_SHOW_TIP = "Add the surface as a layer, and turn to the 3-D view. The volumes are hidden until you turn back to 2-D."


class _Wanted(NamedTuple):
    name: str
    colour: str
    steps: Callable[[], Steps[Mesh]]


class MeshPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.which = narrowable(QComboBox(toolTip=wrapped(_WHICH_TIP)))
        self.step = QSpinBox(prefix="Step ", specialValueText="Auto", maximum=999, toolTip=wrapped(_STEP_TIP))
        self.surface = self.button("Surface", _SHOW_TIP, self._show)
        self.save = self.button("Mesh…", "Save the surface as STL or PLY, in the image's units.", self._save)
        column(row(self.which, self.step, self.surface, self.save), parent=self)
        self._view = SurfaceView(session.viewer)
        self._task: Task | None = None
        self._last: tuple[tuple, tuple, Mesh] | None = None  # the labels and the choices that a class's mesh is of

    def why_not(self) -> str:
        return WAIT if self.session.settled is None else ""

    def refresh(self) -> None:
        result = self.work.result
        if not self.differs_from_last_call(result):
            return
        self._last = None
        if self._task is not None:
            self._task.cancel()
        self.setVisible(result is not None and result.source.ndim == 3)
        chosen = self.which.currentData()
        self.which.clear()
        if result is not None:
            for class_id, name, colour in zip(
                result.class_ids, result.state.model.names, result.state.model.colours, strict=True
            ):
                self.which.addItem(swatch(colour), name, class_id)
            self.which.addItem(_OBJECT, _OBJECT)
            self.which.setCurrentIndex(max(self.which.findData(chosen), 0))

    def hideEvent(self, event: QHideEvent) -> None:
        """Other tabs show their layers, and in 3-D napari would load the whole of one that does not fit in memory."""
        result = self.work.result
        if result is not None and result.is_tiled and not event.spontaneous() and self.window().isVisible():
            self._view.turn_back()

    def _show(self) -> None:
        result, wanted, pixel = self.work.own.require_result(), self._wanted(), self._pixel_on_screen()

        def deliver(mesh: Mesh) -> None:
            self._view.show(surface_layer(mesh, result.source, pixel, wanted.name, wanted.colour))
            self.session.say(f"The surface of {wanted.name} has {mesh.describe()}.")

        if self._task is not None:
            self._task.cancel()
        self._task = self.session.chores.start(self, "meshing", wanted.steps, deliver)

    def _save(self) -> None:
        wanted, calibration = self._wanted(), _calibration(self.work.own.require_result())

        def write(path: Path) -> Steps[str]:
            mesh = yield from wanted.steps()
            write_mesh(path, mesh, calibration)
            return mesh.describe()

        save(self, file_stem(wanted.name), _FORMATS, write)

    def _wanted(self) -> _Wanted:
        result, step, frame = self.work.own.painted(), self.step.value() or None, self._frame()
        if self.which.currentData() != _OBJECT:
            label, model = self.which.currentIndex() + 1, result.state.model
            steps = partial(self._class_mesh, result, (result.labelling, self.work.own.label_edits), label, step, frame)
            return _Wanted(model.names[label - 1], model.colours[label - 1], steps)
        if (layer := self.session.outputs.layer("objects")) is None:
            raise ValueError("There are no objects yet. Find them in the Objects tab, and select one.")
        objects = result.source.placement.gathered(layer.data[0] if layer.multiscale else layer.data)
        number = int(layer.selected_label)
        if not number:
            raise ValueError("No object is selected. Click its row in the Objects tab.")
        steps = partial(object_mesh_steps, result.state, objects, number, step, frame)
        return _Wanted(f"object {number}", QColor.fromRgbF(*map(float, layer.get_color(number)[:3])).name(), steps)

    def _class_mesh(self, result: Result, labels: tuple, *choices: Any) -> Steps[Mesh]:
        """The last mesh is kept, so that saving what is on screen takes no second pass."""
        last = self._last
        if last is None or not are_same(last[0], labels) or last[1] != choices:
            self._last = last = labels, choices, (yield from class_mesh_steps(result.state, *choices))
        return last[2]

    def _pixel_on_screen(self) -> list[int]:
        """Return an index into the part of the layer that was segmented, on the frame and channel that are shown."""
        source = self.work.own.require_result().source
        pixel = source.layer.transform.to_pixel(self.session.viewer.dims.point).tolist()
        return [
            min(max(at, part.start), part.stop - 1) - part.start for at, part in zip(pixel, source.region, strict=True)
        ]

    def _frame(self) -> int:
        roles = self.work.own.require_result().source.roles
        return self._pixel_on_screen()[roles.index(Role.TIME)] if Role.TIME in roles else 0


def _calibration(result: Result) -> Calibration:
    """Return the result's calibration with x, y and z as the layer names them, as they are in the tables."""
    calibration, image = calibration_of(result), result.state.with_axis_names(result.source.axis_names).image
    letters = {
        calibration.axes[axis]: name.upper() for axis, name in zip(measured_axes(image), named_axes(image), strict=True)
    }
    if all(old == new for old, new in letters.items()):
        return calibration
    axes = "".join(letters.get(letter, letter) for letter in calibration.axes)
    return Calibration(axes, {letters.get(key, key): step for key, step in calibration.steps.items()}, calibration.unit)
