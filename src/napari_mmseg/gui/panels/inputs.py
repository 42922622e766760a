"""What to segment: the image, its axes and channels, and a mask."""

from dataclasses import replace

from napari.layers import Image, Labels, Layer, Shapes
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QComboBox, QFormLayout, QLabel, QListWidget, QListWidgetItem

from napari_mmseg.gui.axes import Role, describe_layout, guess_roles
from napari_mmseg.gui.geometry import grid_shape, to_world, visible_region
from napari_mmseg.gui.kinds import is_ours
from napari_mmseg.gui.mask_steps import made_of, with_steps
from napari_mmseg.gui.reader import ORIGIN, Origin
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import Channel, LayerSource, own_channels
from napari_mmseg.gui.widgets import LayerPicker, Note, Panel, column, narrowable, row, wrapped

_AXIS_TIP = (
    "Space: neighbours along this axis belong together, as in a z-stack. Channels: different stains or wavelengths of "
    "one place. Time, or slice by slice: each plane is labelled on its own, with one set of classes."
)
_CHANNELS_TIP = "The channels to use. Other images of the same size can join. Select several to tick them at once."
_MASK_TIP = (
    "Segment only where this Labels layer is painted, or inside these shapes. "
    "Shapes that all lie on one slice reach through the stack."
)


class InputsPanel(Panel):
    """`picker` and `summary` belong on the first screen; the panel itself is folded away."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        viewer = session.viewer
        self.picker = LayerPicker(viewer, (Image,))
        self.picker.setToolTip("The image to segment.")
        self.summary = Note(faint=True)
        self.summary.setToolTip(wrapped("How the axes are read. Overrule it under “Channels, axes and mask”."))
        self.mask = LayerPicker(viewer, (Labels, Shapes), none="None: the whole image")
        self.mask.setToolTip(wrapped(_MASK_TIP))
        self.channel_list = QListWidget(toolTip=wrapped(_CHANNELS_TIP))
        self.channel_list.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.role_boxes: list[QComboBox] = []
        self._axes_form = QFormLayout()
        self._channels: list[Channel] = []
        self._ordered: list[Channel] = []  # as a model wants them
        self._layout_seen: tuple = ()
        self._ticks: dict[tuple, bool] = {}  # the user's own
        column(self._axes_form, self.channel_list, row(QLabel("Mask"), self.mask), parent=self)

        self.picker.picked.connect(self.refresh)
        self.mask.picked.connect(self._announce)
        self.channel_list.itemChanged.connect(self._on_ticked)
        for name in ("inserted", "removed", "renamed"):
            getattr(viewer.layers.events, name).connect(self._on_layers)
        self.refresh()

    @property
    def roles(self) -> tuple[Role, ...]:
        return tuple(Role(box.currentText()) for box in self.role_boxes)

    @property
    def channels(self) -> list[Channel]:
        ticks = (self.channel_list.item(n).checkState() == Qt.CheckState.Checked for n in range(len(self._channels)))
        ticked = [channel for channel, is_ticked in zip(self._channels, ticks, strict=True) if is_ticked]
        return self._ordered if len(ticked) == len(self._ordered) and set(ticked) == set(self._ordered) else ticked

    @property
    def recorded(self) -> list[Channel]:
        """The ticked channels, and the others of the same file."""
        layer, ticked = self.picker.layer, self.channels
        return [channel for channel in self._channels if channel in ticked or _belong_together(layer, channel.layer)]

    @property
    def offered(self) -> list[Channel]:
        return self._channels

    def choose_channels(self, channels: list[Channel]) -> None:
        """Exactly these, in this order."""
        self._ordered = channels
        self._ticks |= {self._key(channel): channel in channels for channel in self._channels}
        self._list_channels()
        self._announce()

    def source(self, only_visible: bool = False) -> LayerSource:
        layer = self.picker.layer
        if layer is None:
            raise ValueError("There is no image. Open one, or try File > Open Sample.")
        self.refresh()
        self._face_space(layer)
        region = visible_region(layer, self.session.viewer) if only_visible else None
        roles, recorded, mask, made = self.roles, self.recorded, self.mask.layer, made_of(self.mask.layer)
        if made is None or any(made.image == str(channel.layer.unique_id) for channel in recorded):
            source = LayerSource.of(layer, roles, self.channels, mask, region).among(recorded)
            return replace(source, masking=None if made is None else made.masking)
        source = LayerSource.of(layer, roles, self.channels, None, region).among(recorded)
        return with_steps(source, LayerSource.of(layer, roles, recorded), mask, made.masking)

    def refresh(self) -> None:
        """Guess again if the image is another, or has been given other data."""
        layer = self.picker.layer
        layout = () if layer is None else (layer, grid_shape(layer), tuple(layer.axis_labels))
        if layout == self._layout_seen and layout:
            return
        is_alike = layout[1:] == self._layout_seen[1:] and len(self.role_boxes) > 0
        # What the user said of one image also holds for the next of the same kind.
        roles = self.roles if is_alike else guess_roles(*layout[1:], layer.scale, layer.rgb) if layout else ()
        self._layout_seen = layout
        self._build_axes(layer, roles)
        self._list_channels()
        self._announce()

    def _build_axes(self, layer: Image, roles: tuple[Role, ...]) -> None:
        while self._axes_form.rowCount():
            self._axes_form.removeRow(0)
        self.role_boxes = []
        for axis, role in enumerate(roles):
            box = narrowable(QComboBox(toolTip=wrapped(_AXIS_TIP)))
            box.addItems([choice.value for choice in Role if not (layer.rgb and choice is Role.CHANNEL)])
            box.setCurrentText(role.value)
            box.currentIndexChanged.connect(self._on_role)
            self.role_boxes.append(box)
            name = layer.axis_labels[axis]
            label = Note(f"Axis {name if name.isalpha() else axis} ({grid_shape(layer)[axis]})")
            label.setWordWrap(False)
            self._axes_form.addRow(label, box)
            for widget in (label, box):
                widget.setVisible(len(roles) > 2)

    def _list_channels(self) -> None:
        layer, roles = self.picker.layer, self.roles
        layers = [] if layer is None else [layer] if Role.CHANNEL in roles else self._alike(layer)
        self._channels = [channel for each in layers for channel in own_channels(each, roles)]
        self.channel_list.blockSignals(True)
        self.channel_list.clear()
        for channel in self._channels:
            item = QListWidgetItem(channel.name)
            ticked = self._ticks.get(self._key(channel), _belong_together(layer, channel.layer))
            item.setCheckState(Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked)
            self.channel_list.addItem(item)
        self.channel_list.blockSignals(False)
        self.channel_list.setVisible(len(self._channels) > 1 or not self.channels)
        self.channel_list.setFixedHeight(8 + max(self.channel_list.sizeHintForRow(0), 0) * min(len(self._channels), 4))
        self._summarise()

    def _alike(self, layer: Image) -> list[Image]:
        """The layer, and the grey ones that lie on the same pixels."""
        return [
            other
            for other in self.session.viewer.layers
            if other is layer
            or (
                isinstance(other, Image)
                and not is_ours(other)
                and not other.rgb
                and grid_shape(other) == grid_shape(layer)
                and (to_world(other) == to_world(layer)).all()
            )
        ]

    def _key(self, channel: Channel) -> tuple:
        return self.picker.layer.unique_id, channel.layer.unique_id, channel.index

    def _face_space(self, layer: Image) -> None:
        """An image with its channels last opens edge-on."""
        dims = self.session.viewer.dims
        skipped = dims.ndim - layer.ndim
        others = [axis + skipped for axis, role in enumerate(self.roles) if role is not Role.SPACE]
        if dims.ndisplay == 2 and len(others) <= layer.ndim - 2 and set(others) & set(dims.displayed):
            dims.order = sorted(dims.order, key=lambda axis: axis not in others)
            self.session.viewer.reset_view()

    def _summarise(self) -> None:
        layer = self.picker.layer
        if layer is None:
            self.summary.setText("Open one, or try File > Open Sample.")
        else:
            masked = "" if self.mask.layer is None else ", masked"
            channels = self.channels
            is_other = len(channels) == 1 and channels[0].layer is not layer  # than the picker names
            layout = describe_layout(grid_shape(layer), self.roles, len(channels))
            stem = origin.name if isinstance(origin := layer.metadata.get(ORIGIN), Origin) else ""
            which = f" ({channels[0].name.removeprefix(stem).strip()})" if is_other else ""
            self.summary.setText(layout + which + masked)

    def _announce(self) -> None:
        self._summarise()
        self.changed.emit()

    def _on_role(self) -> None:
        self._list_channels()
        self._announce()

    def _on_ticked(self, item: QListWidgetItem) -> None:
        self.channel_list.blockSignals(True)
        for each in self.channel_list.selectedItems() if item.isSelected() else [item]:
            each.setCheckState(item.checkState())
            channel = self._channels[self.channel_list.row(each)]
            self._ticks[self._key(channel)] = item.checkState() == Qt.CheckState.Checked
        self.channel_list.blockSignals(False)
        self._announce()

    def _on_layers(self, event: object) -> None:
        layer = getattr(event, "value", None)
        if not (isinstance(layer, Layer) and is_ours(layer)):
            self._list_channels()


def _belong_together(first: Image, second: Image) -> bool:
    """Whether two layers are channels of one file or sample."""
    one, other = first.metadata.get(ORIGIN), second.metadata.get(ORIGIN)
    if isinstance(one, Origin) and isinstance(other, Origin):
        return (one.path, one.options) == (other.path, other.options)
    opened = [(layer.source.path, layer.source.sample) for layer in (first, second)]
    return first is second or (
        opened[0] == opened[1] != (None, None) and "additive" in (first.blending, second.blending)
    )
