"""How a fit went: its objective and the global weights, per iteration."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from napari_mmseg.core.model import Model


@dataclass(frozen=True)
class Step:
    objective: float  # per site; NaN where the fit has none yet
    weights: Mapping[int, float]  # ω by track, for the classes that are alive
    activity: str = ""  # what the fit is doing, as a phrase for users
    event: str = ""  # set where the fit jumped before this step, as in "back to 3 classes"
    prior_counts: Mapping[int, float] = field(default_factory=dict)  # α₀ − 1 by track, where it is not 0


@dataclass(frozen=True)
class History:
    """A track is a class's identity through a run, while its label changes as others are pruned."""

    objective_name: str = "lower bound"
    steps: tuple[Step, ...] = ()

    def __len__(self) -> int:
        return len(self.steps)

    def recorded(self, objective: float, model: Model, **notes: Any) -> "History":
        """With one more step. `notes` are its other fields."""
        weights = dict(zip((tag.class_id for tag in model.classes), model.global_weights.tolist(), strict=True))
        return replace(self, steps=(*self.steps, Step(float(objective), weights, **notes)))

    @property
    def events(self) -> list[tuple[int, str]]:
        """(index of the first step after a jump, what the jump was)"""
        return [(index, step.event) for index, step in enumerate(self.steps) if step.event]

    @property
    def objective(self) -> np.ndarray:
        """(iterations,)"""
        return np.array([step.objective for step in self.steps])

    @property
    def n_classes(self) -> np.ndarray:
        """(iterations,)"""
        return np.array([len(step.weights) for step in self.steps])

    @property
    def global_weights(self) -> np.ndarray:
        """(iterations, tracks), 0 where a class is not alive."""
        n_ids = 1 + max((max(step.weights) for step in self.steps), default=-1)
        table = np.zeros((len(self), n_ids))
        for row, step in zip(table, self.steps, strict=True):
            row[list(step.weights)] = list(step.weights.values())
        return table

    @property
    def prunings(self) -> list[tuple[int, int]]:
        """(index of the first step without the class, its track)"""
        return [
            (index, class_id)
            for index in range(1, len(self))
            for class_id in self.steps[index - 1].weights
            if class_id not in self.steps[index].weights and not self.steps[index].event
        ]
