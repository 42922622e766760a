"""Layers that are made only when asked for."""

from typing import Any

from napari_mmseg.features.maps import feature_maps, has_maps
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row

_STACKS_TIP = (
    "Show the posterior and the local weights π of each class, with a slider that numbers the classes as the table "
    "does. They follow the run and the iterations."
)


class ExtraLayersPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.stacks = self.button("Maps per class", _STACKS_TIP, self._toggle_stacks, checkable=True)
        self.features = self.button(
            "Add features", "Show the colour or texture measures that this preset fits.", self._add_features
        )
        column(row(self.stacks, self.features), parent=self)
        self._task = session.new_task()
        session.changed.connect(self._update)

    def _update(self) -> None:
        self._task.cancel()
        if (result := self.session.result) is not None:
            self.features.setVisible(has_maps(result.state))

    def _toggle_stacks(self) -> None:
        wanted, result, view = self.stacks.isChecked(), self.session.settled, self.session.view
        if wanted and result is not None:
            self.stacks.setChecked(False)
            preset = result.state_in_memory("for these layers").settings.preset
            if view is not None and view.maps is not None and view.maps.posterior is None:
                raise ValueError(f"The preset {preset} has neither a posterior nor local weights.")
            self.stacks.setChecked(True)
        self.session.show_stacks(wanted)

    def _add_features(self) -> None:
        if (result := self.session.settled) is None:
            return

        def deliver(maps: dict[str, Any]) -> None:
            for key, values in maps.items():
                self.session.outputs.put(key, Content(result.source, values))
            self.session.outputs.show(next(iter(maps)), True)

        state = result.state_in_memory("for these layers")
        self._task.call(lambda: feature_maps(state), deliver)
