"""The control of one setting, which magicgui makes from the `Settings` model."""

from collections.abc import Callable
from typing import Any, get_args

from magicgui.widgets import CheckBox, create_widget
from pydantic.fields import FieldInfo
from qtpy.QtWidgets import QLabel, QSizePolicy

from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings, setting_field
from napari_mmseg.document.commands.inputs import set_setting
from napari_mmseg.gui.widgets import Panel, wrapped


class SettingField:
    """A caption and a control, which are shown only for the presets that use the setting."""

    def __init__(self, panel: Panel, name: str, command: Callable[[Any], None] | None = None) -> None:
        """`command` takes a new value. By default, that goes to the next run of the chosen image."""
        self._panel, self._name, field = panel, name, setting_field(name)
        self._is_optional = _is_optional(field)
        self._widget, command = _widget_for(name, field), command or self._set
        self.control = self._widget.native
        self.caption = QLabel("" if isinstance(self._widget, CheckBox) else self._widget.label)
        self._widget.changed.connect(panel.guarded(lambda: command(self._value)))

    @property
    def row(self) -> tuple[QLabel, Any]:
        return self.caption, self.control

    def show(self, settings: Settings) -> None:
        value = getattr(settings, self._name)
        if value != self._value:
            self._widget.value = 0 if value is None else value
        for part in self.row:
            part.setVisible(self._name in PRESETS[settings.preset].settings)

    @property
    def _value(self) -> Any:
        return None if self._is_optional and self._widget.value == 0 else self._widget.value

    def _set(self, value: Any) -> None:
        set_setting(self._panel.document, self._name, value)
        suggest_run(self._panel)


def suggest_run(panel: Panel) -> None:
    if panel.session.settled is not None and not panel.session.preview.is_on:
        panel.session.say("Press Run to use the new settings.")


def _is_optional(field: FieldInfo) -> bool:
    return type(None) in get_args(field.annotation)


def _widget_for(name: str, field: FieldInfo) -> Any:
    """A number that may be unset shows 0 as "automatic"."""
    kind = get_args(field.annotation)[0] if _is_optional(field) else field.annotation
    options: dict[str, Any] = {"tooltip": wrapped(field.description or "")}
    if kind in (int, float):
        tiny = 1 if kind is int else 0.01
        for bound in field.metadata:
            for limit, end, margin in (("ge", "min", 0), ("gt", "min", tiny), ("le", "max", 0), ("lt", "max", -tiny)):
                if hasattr(bound, limit):
                    options[end] = getattr(bound, limit) + margin
        options |= {"min": 0} if _is_optional(field) else {}
        options["step"] = 1 if kind is int else 0.25 if options["max"] <= 10 else 1.0
    value = 0 if field.default is None else field.default
    # magicgui's box for whole numbers cannot show a word.
    widget = create_widget(value, float if kind is int else kind, name, label=field.title, options=options)
    if kind in (int, float):
        widget.native.setDecimals(0 if kind is int else 2)
        widget.native.setKeyboardTracking(False)
        widget.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        widget.native.setSpecialValueText("automatic" if _is_optional(field) else "")
    return widget
