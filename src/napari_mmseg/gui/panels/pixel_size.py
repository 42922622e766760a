"""The pixel size, typed in."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from napari.layers import Layer
from qtpy.QtWidgets import QLabel, QLineEdit

from napari_mmseg.analysis.script import import_of
from napari_mmseg.core.source import open_source
from napari_mmseg.core.state import State
from napari_mmseg.files.calibration import LENGTHS, unit_symbol
from napari_mmseg.gui.axes import Role
from napari_mmseg.gui.geometry import pixel_size
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.reader import ORIGIN, Origin
from napari_mmseg.gui.result import Result, Teacher
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.widgets import Panel, column, row, wrapped

_HOW = "Type the pixel size as 0.5 µm, or with one number per axis, as 2 × 0.5 × 0.5 µm."


class PixelSizePanel(Panel):
    def __init__(self, inputs: InputsPanel) -> None:
        super().__init__(inputs.session)
        self._inputs = inputs
        self.field = QLineEdit(placeholderText="Such as 0.5 µm", toolTip=wrapped(_HOW))
        column(row(QLabel("Pixel size"), self.field), parent=self)
        self.field.editingFinished.connect(self.guarded(self._take))
        inputs.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        layer, axes = self._inputs.picker.layer, _spatial(self._inputs)
        spacing, unit = pixel_size(layer, axes) if axes else ((), None)
        self.field.setText(f"{' × '.join(f'{step:g}' for step in spacing)} {unit}" if unit else "")

    def _take(self) -> None:
        if not self.field.isModified():
            return
        self.field.setModified(False)
        typed = re.fullmatch(r"([\d.e×x\s-]*\d\.?)\s*([^\W\d]+)", self.field.text().strip())
        try:
            numbers = [float(number) for number in re.split("[x×]", typed[1])] if typed else []
        except ValueError:
            numbers = []
        if not (typed and numbers and all(0 < step < np.inf for step in numbers) and unit_symbol(typed[2]) in LENGTHS):
            raise ValueError(_HOW)
        before = self.session.result
        set_pixel_size(self._inputs, numbers, typed[2])
        after = self.session.result
        is_stale = before and after and not np.allclose(before.state.image.couplings, after.state.image.couplings)
        self.session.say("The pixel size is set." + " Run again, since it changes the smoothing." * bool(is_stale))


def set_pixel_size(inputs: InputsPanel, spacing: Sequence[float], unit: str | None) -> None:
    """Every layer that lies on the chosen image is scaled with it, so that masks and labels stay in place."""
    image, axes, viewer = inputs.picker.layer, _spatial(inputs), inputs.session.viewer
    if not axes:
        raise ValueError("There is no image. Open one, or try File > Open Sample.")
    result = inputs.session.result
    if result is not None and result.tiles is not None and result.source.layer is image:
        raise ValueError("This image is labelled in tiles. Open it again, and set the pixel size before the run.")
    if len(spacing) not in (1, len(axes)):
        raise ValueError(f"The pixel size needs one number, or {len(axes)}.")
    if inputs.session.fit is not None:
        raise ValueError("Wait for the run to end, and then set the pixel size.")
    old, steps, moved = np.array(image.scale), np.resize(spacing, len(axes)), []
    for layer in viewer.layers:
        shared = min(layer.ndim, image.ndim)
        if not np.array_equal(layer.scale[-shared:], old[-shared:]) or _has_own_size(layer, image):
            continue
        scale, translate, units = np.array(layer.scale), np.array(layer.translate), list(layer.units)
        for axis, step in zip(np.subtract(axes, image.ndim), steps, strict=True):
            if axis >= -shared:
                translate[axis] *= step / scale[axis]
                scale[axis], units[axis] = step, unit_symbol(unit) or "pixel"
        layer.scale, layer.translate, layer.units = scale, translate, units
        moved.append(layer)
    _follow(inputs.session, moved)
    viewer.reset_view()
    inputs.changed.emit()


def _follow(session: Session, moved: list[Layer]) -> None:
    """The result and the strokes stay, in the new size. Earlier results are in the old one, and go."""

    @cache
    def rescaled(source: LayerSource) -> LayerSource:
        return source.rescaled() if source.layer in moved else source

    def resized(source: LayerSource, state: State) -> State:
        spacing = open_source(source.image(), mask=None, **rescaled(source).axes).spacing
        return state if spacing == state.image.spacing else replace(state, image=replace(state.image, spacing=spacing))

    def followed(result: Result) -> Result:
        state = resized(result.source, result.state)
        line = f"result = replace(result, image=replace(result.image, spacing={state.image.spacing}))"
        return replace(
            result,
            source=rescaled(result.source),
            state=state,
            script=result.script if state is result.state else result.script.then(line, import_of(replace)),
            levels_of=result.levels_of and followed(result.levels_of),
            teachers=tuple(Teacher(name, rescaled(own), resized(own, each)) for name, own, each in result.teachers),
        )

    session.outputs.follow_scale(rescaled)
    for sheet in session.strokes.sheets:
        sheet.source = rescaled(sheet.source)
    if session.result is not None and session.result.source.layer in moved and session.result.tiles is None:
        session.past.clear()
        session.adopt(followed(session.result), amends=True)


def _spatial(inputs: InputsPanel) -> list[int]:
    return [axis for axis, role in enumerate(inputs.roles) if role is Role.SPACE]


def _has_own_size(layer: Layer, image: Layer) -> bool:
    """Another file's pixel size is no guess from this one's."""
    ours, theirs = (each.metadata.get(ORIGIN) for each in (image, layer))
    is_other = isinstance(theirs, Origin) and not (isinstance(ours, Origin) and ours.path == theirs.path)
    return is_other and theirs.calibration.spacing is not None
