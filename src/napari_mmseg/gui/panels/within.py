"""A class, or its objects, as the mask of the next run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from qtpy.QtWidgets import QComboBox

from napari_mmseg.batch.selection import MaskShape, MaskStep, Objects
from napari_mmseg.gui.mask_steps import mask_by, masking_of
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.recipes import channels_of, named_model, use_as_mask
from napari_mmseg.gui.widgets import Panel, column, narrowable, row, wrapped

_SHAPES: dict[str, MaskShape] = {
    "The class as it is": "class",
    "With its holes filled": "filled",
    "Its convex hull": "hull",
    "Its objects": "objects",
}
_TIP = "Holes and hulls are taken slice by slice. A hull suits a core whose pores are open to the air."


class WithinPanel(Panel):
    def __init__(self, inputs: InputsPanel, options: Callable[[], Objects]) -> None:
        super().__init__(inputs.session)
        self._inputs, self._options = inputs, options
        self.shape = narrowable(QComboBox(toolTip=wrapped(_TIP)))
        self.shape.addItems(list(_SHAPES))
        use = self.button("Use as mask", "The next run finds the classes within the class chosen above.", self._use)
        column(row(self.shape, use), parent=self)
        self._task = self.session.new_task()

    def _use(self) -> None:
        result, options, shape = self.session.as_painted(), self._options(), _SHAPES[self.shape.currentText()]
        state, source = result.state_in_memory("to make a mask of"), result.source
        if source.is_part:
            raise ValueError("This is a preview. Run on the whole image first.")
        name = state.model.names[options.labels_in(state)[0] - 1]
        edited = self.session.outputs.edited("objects") if shape == "objects" else None
        step, before = (
            MaskStep(named_model(source, state.model), options, shape, channels_of(source)),
            masking_of(source),
        )
        is_repeatable = edited is None and state.model.features is not None
        masking = replace(before, within=(*before.within, step)) if is_repeatable else None

        def work() -> np.ndarray:
            if masking is not None:
                return mask_by(masking, source.whole or source)
            return step.mask(*source.measured(state)) if edited is None else edited > 0

        def deliver(inside: np.ndarray) -> None:
            use_as_mask(self._inputs, source, inside, f"{name} mask", masking)
            fixed = " No model repeats it, so other images would get these very pixels." * (masking is None)
            self.session.say(f"{name} is now the mask. Press Run to find the classes within it.{fixed}")

        self._task.call(work, deliver)
