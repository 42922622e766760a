"""The axes, the channels and the mask of the chosen image."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFormLayout, QLabel, QListWidget, QListWidgetItem

from napari_mmseg.document.axes import Role
from napari_mmseg.document.commands.inputs import set_channels, set_mask, set_role
from napari_mmseg.document.inputs import Inputs
from napari_mmseg.document.work import NO_IMAGE
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import LayerPicker, Note, Panel, column, narrowable, row, wrapped

_AXIS_TIP = (
    "Space: neighbours along this axis belong together, as in a z-stack. Channels: different stains or wavelengths of "
    "one place. Time, or slice by slice: each plane is labelled on its own, with one set of classes."
)
_CHANNELS_TIP = "The channels to use. Other images of the same size can join. Select several to tick them at once."
_MASK_TIP = (
    "Segment only where this Labels layer is painted, where this image is not 0, or inside these shapes. "
    "Shapes that all lie on one slice reach through the stack."
)


class InputsPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.mask = LayerPicker(["labels", "shapes", "image"], "None: the whole image", _MASK_TIP)
        self.channel_list = QListWidget(toolTip=wrapped(_CHANNELS_TIP))
        self.channel_list.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.role_boxes: list[QComboBox] = []
        self._axes_form, self._axes = QFormLayout(), list[str]()
        column(self._axes_form, self.channel_list, row(QLabel("Mask"), self.mask), parent=self)
        self.mask.currentIndexChanged.connect(self.guarded(lambda: set_mask(self.document, self.mask.layer_id)))
        self.channel_list.itemChanged.connect(lambda item: self.guarded(partial(self._tick, item))())

    def why_not(self) -> str:
        return "There is no image." if self.work.chosen == NO_IMAGE else ""

    def refresh(self) -> None:
        work, choices = self.work, self.work.of(self.work.chosen).choices
        if self.differs_from_last_call(work.layers, work.chosen, choices):
            inputs = None if work.chosen == NO_IMAGE else work.inputs
            self.mask.offer(work, choices.mask, lambda layer: inputs is None or inputs.can_mask(layer))
            self._show_axes(inputs)
            self._show_channels(inputs)

    def _show_axes(self, inputs: Inputs | None) -> None:
        """An image of two axes has nothing to choose."""
        axes, roles = [], [role for role in Role if not (inputs and inputs.layer.rgb and role is Role.CHANNEL)]
        if inputs is not None and inputs.layer.ndim > 2:
            named = enumerate(zip(inputs.layer.transform.axis_labels, inputs.layer.shape, strict=True))
            axes = [f"Axis {name if name.isalpha() else axis} ({size})" for axis, (name, size) in named]
        if axes != self._axes or any(box.count() != len(roles) for box in self.role_boxes):
            self._build_axes(axes, roles)
        for box, role in zip(self.role_boxes, inputs.roles if inputs else (), strict=False):
            box.setCurrentText(role.value)

    def _build_axes(self, axes: list[str], roles: list[Role]) -> None:
        while self._axes_form.rowCount():
            self._axes_form.removeRow(0)
        self._axes, self.role_boxes = axes, [narrowable(QComboBox(toolTip=wrapped(_AXIS_TIP))) for _ in axes]
        for axis, (caption, box) in enumerate(zip(axes, self.role_boxes, strict=True)):
            box.addItems([role.value for role in roles])
            box.currentIndexChanged.connect(self.guarded(partial(self._set_role, axis)))
            label = Note(caption)
            label.setWordWrap(False)
            self._axes_form.addRow(label, box)

    def _show_channels(self, inputs: Inputs | None) -> None:
        offered, ticked, box = inputs.offered if inputs else [], inputs.channels if inputs else [], self.channel_list
        if [channel.name for channel in offered] != [box.item(index).text() for index in range(box.count())]:
            box.clear()
            box.addItems([channel.name for channel in offered])
        for index, channel in enumerate(offered):
            box.item(index).setCheckState(Qt.CheckState.Checked if channel in ticked else Qt.CheckState.Unchecked)
        box.setVisible(len(offered) > 1 or len(ticked) < len(offered))
        box.setFixedHeight(8 + max(box.sizeHintForRow(0), 0) * min(len(offered), 4))

    def _set_role(self, axis: int) -> None:
        set_role(self.document, axis, Role(self.role_boxes[axis].currentText()))

    def _tick(self, changed: QListWidgetItem) -> None:
        """A tick on a selected channel goes to all that are selected."""
        items = (self.channel_list.item(index) for index in range(self.channel_list.count()))
        ticks = [(changed if changed.isSelected() and item.isSelected() else item).checkState() for item in items]
        pairs = zip(self.work.inputs.offered, ticks, strict=True)
        set_channels(self.document, [channel for channel, state in pairs if state == Qt.CheckState.Checked])
