"""Layers that are made only when asked for."""

from collections.abc import Callable
from typing import Any

from napari_mmseg.gui.kinds import Content
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row
from napari_mmseg.state import State

_STACKS_TIP = "Add the posterior and the local weights π as stacks of numbers, with a slider over the classes."


class ExtraLayersPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.stacks = self.button("Add maps per class", _STACKS_TIP, lambda: self._add(_stacks))
        self.features = self.button(
            "Add features", "Show the colour or texture measures that this preset fits.", lambda: self._add(_features)
        )
        column(row(self.stacks, self.features), parent=self)
        self._task = session.new_task()
        session.changed.connect(self._update)

    def _update(self) -> None:
        self._task.cancel()
        if (result := self.session.result) is not None:
            self.features.setVisible(result.state.settings.preset not in ("default", "mm-paper"))

    def _add(self, compute: Callable[[State], dict[str, Any]]) -> None:
        if (result := self.session.settled) is None:
            return

        def deliver(maps: dict[str, Any]) -> None:
            for key, values in maps.items():
                self.session.outputs.put(key, Content(result.source, values))
            self.session.outputs.show(next(iter(maps)), True)

        state = result.state_in_memory("for these layers")
        self._task.call(lambda: compute(state), deliver)


def _stacks(state: State) -> dict[str, Any]:
    maps = {"posterior_stack": state.posterior, "local_weights_stack": state.local_weights}
    if present := {key: values for key, values in maps.items() if values is not None}:
        return present
    raise ValueError(f"The preset {state.settings.preset} has neither a posterior nor local weights.")


def _features(state: State) -> dict[str, Any]:
    from napari_mmseg.features.maps import feature_maps

    return feature_maps(state)
