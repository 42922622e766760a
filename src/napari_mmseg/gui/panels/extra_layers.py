"""Layers that are made only when asked for."""

from typing import Any

from napari_mmseg.features.maps import feature_maps, has_maps
from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Panel, column, enable, row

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
        self._task = session.new_task(self)

    def why_not(self) -> str:
        result = self.session.settled
        return WAIT if result is None else result.why_not_in_memory("for these layers")

    def refresh(self) -> None:
        if (result := self.session.settled) is None or not self.differs_from_last_call(result):
            return
        self._task.cancel()
        self.stacks.setChecked(self.session.display.wishes.has_stacks)
        enable(self.features, "This preset fits the pixel values themselves." if not has_maps(result.state) else "")

    def _toggle_stacks(self) -> None:
        display = self.session.display
        if self.stacks.isChecked() and display.view is not None and display.view.lacks_posterior:
            self.stacks.setChecked(False)
            raise ValueError("This preset has neither a posterior nor local weights.")
        display.inspect(False)
        display.show_stacks(self.stacks.isChecked())

    def _add_features(self) -> None:
        result = self.work.own.require_result()

        def deliver(maps: dict[str, Any]) -> None:
            for key, values in maps.items():
                self.session.outputs.put(key, Content(result.source, values))
            self.session.outputs.show(next(iter(maps)), True)

        self.session.display.inspect(False)
        self._task.call(lambda: feature_maps(result.state), deliver)
