"""How a fit went: its objective and the global weights, per iteration."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from napari_mmseg.model import Model


@dataclass(frozen=True)
class Step:
    objective: float  # per site; NaN where the fit has none yet
    weights: dict[int, float]  # ω by track, for the classes that are alive


@dataclass(frozen=True)
class History:
    """A track is a class's identity through a run, while its label changes as others are pruned."""

    objective_name: str = "lower bound"
    steps: tuple[Step, ...] = ()

    def __len__(self) -> int:
        return len(self.steps)

    def extended(self, objective: float, tracks: Iterable[int], weights: Iterable[float]) -> "History":
        step = Step(float(objective), {int(t): float(w) for t, w in zip(tracks, weights, strict=True)})
        return History(self.objective_name, (*self.steps, step))

    def recorded(self, objective: float, model: Model) -> "History":
        return self.extended(objective, (tag.track for tag in model.classes), np.bincount(model.owners, model.weights))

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
        n_tracks = 1 + max((max(step.weights) for step in self.steps), default=-1)
        table = np.zeros((len(self), n_tracks))
        for row, step in zip(table, self.steps, strict=True):
            row[list(step.weights)] = list(step.weights.values())
        return table

    @property
    def prunings(self) -> list[tuple[int, int]]:
        """(index of the first step without the class, its track)"""
        return [
            (index, track)
            for index in range(1, len(self))
            for track in self.steps[index - 1].weights
            if track not in self.steps[index].weights
        ]
