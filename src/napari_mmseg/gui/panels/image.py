"""The choices of the first screen: the image, the preset and the smoothness."""

from html import escape
from itertools import groupby

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox

from napari_mmseg.core.presets import PRESETS
from napari_mmseg.document.axes import describe_layout
from napari_mmseg.document.commands.inputs import set_preset
from napari_mmseg.document.commands.layers import choose_image
from napari_mmseg.document.inputs import Inputs
from napari_mmseg.document.layers import Origin
from napari_mmseg.document.work import NO_IMAGE
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.setting_field import SettingField, suggest_run
from napari_mmseg.gui.widgets import LayerPicker, Note, Panel, column, form, narrowable, wrapped

_MOST_NAMED_CHANNELS = 4


class ImagePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.picker = LayerPicker(["image"], tip="The image to segment.")
        self.summary = Note(faint=True)
        self.summary.setToolTip(wrapped("What a run reads. Change it under “Channels, axes and mask”."))
        self.preset, self.smoothness = _preset_box(), SettingField(self, "smoothness")
        fields = ("Image", self.picker), ("", self.summary), ("Preset", self.preset), self.smoothness.row
        column(form(*fields), parent=self)
        self.picker.currentIndexChanged.connect(self.guarded(self._choose_image))
        self.preset.currentIndexChanged.connect(self.guarded(self._choose_preset))

    def refresh(self) -> None:
        work, settings = self.work, self.work.settings
        self.picker.offer(work, work.chosen)
        has_image = work.chosen != NO_IMAGE
        self.summary.setText(_in_words(work.inputs) if has_image else "Open one, or try File > Open Sample.")
        self.preset.setCurrentIndex(self.preset.findData(settings.preset))
        self.preset.setToolTip(self.preset.currentData(Qt.ItemDataRole.ToolTipRole))
        self.smoothness.show(settings)

    def _choose_image(self) -> None:
        choose_image(self.document, self.picker.layer_id or NO_IMAGE)

    def _choose_preset(self) -> None:
        set_preset(self.document, self.preset.currentData())
        suggest_run(self)


def _preset_box() -> QComboBox:
    """Return the presets by their titles, under the headings of their groups."""
    box, groups = narrowable(QComboBox(maxVisibleItems=24)), [preset.group for preset in PRESETS.values()]
    in_order = sorted(PRESETS.values(), key=lambda preset: groups.index(preset.group))
    for group, presets in groupby(in_order, key=lambda preset: preset.group):
        box.addItem(group.upper())
        box.model().item(box.count() - 1).setEnabled(False)
        for preset in presets:
            box.addItem(preset.title, preset.name)
            tip = escape(f"{preset.description} In scripts, it is “{preset.name}”.")
            box.setItemData(box.count() - 1, wrapped(tip), Qt.ItemDataRole.ToolTipRole)
    return box


def _in_words(inputs: Inputs) -> str:
    """As in "Image 128 × 160, 1 channel: DAPI". The channels are named unless the picker already names the only one."""
    layer, channels = inputs.layer, inputs.channels
    text = describe_layout(layer.shape, inputs.roles, len(channels))
    stem = f"{layer.origin.name} " if isinstance(layer.origin, Origin) else ""
    names = [channel.name.removeprefix(stem) for channel in channels]
    is_plain = len(inputs.recorded) == 1 and [channel.layer.id for channel in channels] == [layer.id]
    if names == ["red", "green", "blue"]:
        text += ": RGB"
    elif names and not is_plain and (len(names) <= _MOST_NAMED_CHANNELS or len(names) < len(inputs.recorded)):
        more = " and more" if len(names) > _MOST_NAMED_CHANNELS else ""
        text += f": {', '.join(names[:_MOST_NAMED_CHANNELS])}{more}"
    return text if inputs.mask is None else f"{text}; within {inputs.mask.name}"
