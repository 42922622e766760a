"""A form that magicgui makes from the `Settings` model, so that a new setting appears here by itself."""

from typing import Any, get_args

from magicgui.widgets import CheckBox, create_widget
from pydantic.fields import FieldInfo
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QSizePolicy

from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings, setting_field
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, cluster_field, column, form, narrowable, tick, wrapped


class SettingsPanel(Panel):
    """`preset` and `smoothness` belong on the first screen, and `features` by the brushes. The rest is folded away."""

    changed = Signal()
    features_changed = Signal()  # which needs no new run

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.fields = {name: _widget_for(name, setting_field(name)) for name in Settings.model_fields}
        self.preset = self.fields.pop("preset")
        narrowable(self.preset.native)
        self._chosen: dict[str, Any] = {}  # by the user; the rest follow the preset
        self._is_showing = False
        self._captions = {
            name: QLabel("" if isinstance(field, CheckBox) else field.label) for name, field in self.fields.items()
        }
        rows = {name: (self._captions[name], field.native) for name, field in self.fields.items()}
        self.smoothness, self.cluster = rows.pop("smoothness"), cluster_field()
        self.features = rows.pop("features")
        self.paced = tick("Slow down to watch", "Add up to two seconds to a quick run, to see the classes fade.", True)
        self.reset = self.button("Back to the preset's values", "Forget the changes made here.", self._reset)
        column(form(*rows.values(), ("Cluster", self.cluster), ("", self.paced)), self.reset, parent=self)
        self.preset.changed.connect(self._on_preset)
        for name, widget in self.fields.items():
            widget.changed.connect(lambda value, name=name: self._on_field(name, value))
        self._show()

    def settings(self) -> Settings:
        preset = self.preset.value
        return Settings(
            preset=preset, **{name: self._chosen[name] for name in PRESETS[preset].settings if name in self._chosen}
        )

    def choose(self, settings: Settings) -> None:
        self._chosen = settings.overrides()
        with self.preset.changed.blocked():
            self.preset.value = settings.preset
        self._show()

    def _show(self) -> None:
        settings, self._is_showing = self.settings(), True
        for name, widget in self.fields.items():
            value = getattr(settings, name)
            widget.value = 0 if value is None else value
            for part in (widget.native, self._captions[name]):
                # Showing a widget that has no parent yet would open it as a window.
                if part.parent() is not None:
                    part.setVisible(name in PRESETS[settings.preset].settings)
        self._is_showing = False

    def _reset(self) -> None:
        self._chosen.clear()
        self._on_preset()

    def _on_preset(self) -> None:
        self._show()
        self.changed.emit()

    def _on_field(self, name: str, value: Any) -> None:
        if not self._is_showing:
            self._chosen[name] = None if _is_optional(Settings.model_fields[name]) and value == 0 else value
            (self.features_changed if name == "features" else self.changed).emit()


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
