"""The settings of the next run. A new field of `Settings` appears here by itself."""

from napari_mmseg.core.settings import Settings
from napari_mmseg.document.commands.inputs import reset_settings
from napari_mmseg.gui.file_buttons import file_buttons
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.setting_field import SettingField, suggest_run
from napari_mmseg.gui.widgets import Panel, cluster_field, column, form, row, tick

_ELSEWHERE = ("preset", "smoothness", "features")  # on the first screen, and by the brushes
_PACED_TIP = "Add up to two seconds to a quick run, to see the classes fade."


class SettingsPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.fields = {name: SettingField(self, name) for name in Settings.model_fields if name not in _ELSEWHERE}
        self.cluster, self.paced = cluster_field(), tick("Slow down to watch", _PACED_TIP, session.is_paced)
        self.cluster.setText(session.cluster)
        reset = self.button("Back to the preset's values", "Forget the changes made here.", self._reset)
        rows, files = (field.row for field in self.fields.values()), file_buttons(self)
        fields = form(*rows, ("Cluster", self.cluster), ("", self.paced))
        column(fields, reset, row(*files[:2]), row(*files[2:]), parent=self)
        self.cluster.textChanged.connect(lambda text: setattr(session, "cluster", text.strip()))
        self.paced.toggled.connect(lambda is_paced: setattr(session, "is_paced", is_paced))

    def refresh(self) -> None:
        own = self.work.of(self.work.chosen)
        if self.differs_from_last_call(own.preset, own.overrides):
            for field in self.fields.values():
                field.show(own.settings)

    def _reset(self) -> None:
        reset_settings(self.document)
        suggest_run(self)
