"""The record of a fit: the steps that it ran, and its objective and global weights at each iteration."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.core.model import Model

LOWER_BOUND = "lower bound"


@dataclass(frozen=True)
class Iteration:
    objective: float  # per site, or NaN where it was not measured
    weights: Mapping[int, float]  # ω by class id, for the classes that have not been pruned
    activity: str = ""  # what the fit is doing, as a phrase for users
    events: tuple[str, ...] = ()  # each jump that the fit made just before, such as "back to 3 classes"
    prior_counts: Mapping[int, float] = field(default_factory=dict)  # α₀ − 1 by class id, where it is not 0


class StepRecord(NamedTuple):
    """One step of a method's pipeline that has run."""

    name: str
    outcome: str  # what it found or changed, as a phrase for users
    iterations: range  # the indices of its iterations. A step that only measures has none.


@dataclass(frozen=True)
class History:
    """A class keeps its id throughout a run, while its label changes as other classes are pruned."""

    objective_name: str = LOWER_BOUND
    iterations: tuple[Iteration, ...] = ()
    steps: tuple[StepRecord, ...] = ()

    def __len__(self) -> int:
        return len(self.iterations)

    def recorded(self, objective: float, model: Model, **notes: Any) -> "History":
        """Return the history with one more iteration. `notes` are its other fields."""
        weights = dict(zip((tag.class_id for tag in model.classes), model.global_weights.tolist(), strict=True))
        return replace(self, iterations=(*self.iterations, Iteration(float(objective), weights, **notes)))

    @property
    def events(self) -> list[tuple[int, str]]:
        """Each jump of the fit, as the index of the first iteration after it and a description."""
        return [(index, event) for index, iteration in enumerate(self.iterations) for event in iteration.events]

    @property
    def activities(self) -> list[tuple[str, range]]:
        """Each stretch of iterations in which the fit did one thing, as that activity and their indices."""
        runs = groupby(range(len(self)), key=lambda index: self.iterations[index].activity)
        stretches = ((activity, list(indices)) for activity, indices in runs)
        return [(activity, range(indices[0], indices[-1] + 1)) for activity, indices in stretches]

    @property
    def objective(self) -> np.ndarray:
        """The objective at each iteration."""
        return np.array([iteration.objective for iteration in self.iterations])

    @property
    def n_classes(self) -> np.ndarray:
        """The count of classes at each iteration."""
        return np.array([len(iteration.weights) for iteration in self.iterations])

    @property
    def global_weights(self) -> np.ndarray:
        """ω as a table with a row per iteration and a column per class id. It is 0 where a class does not exist."""
        n_ids = 1 + max((max(iteration.weights) for iteration in self.iterations), default=-1)
        table = np.zeros((len(self), n_ids))
        for row, iteration in zip(table, self.iterations, strict=True):
            row[list(iteration.weights)] = list(iteration.weights.values())
        return table

    @property
    def prunings(self) -> list[tuple[int, int]]:
        """Each pruned class, as the index of the first iteration without it and its id."""
        found = []
        for index in range(1, len(self)):
            before, after = self.iterations[index - 1 : index + 1]
            if not after.events:
                found += [(index, class_id) for class_id in before.weights if class_id not in after.weights]
        return found

    @property
    def drops_at_prunings(self) -> list[int]:
        """The index of each iteration at which the paper's lower bound fell because a class had been pruned.

        The prior of eq. 5 adds (α₀ − 1) ln ω to the bound, which grows as ω shrinks. Pruning removes that term. An
        iteration records the bound that it started from, so the fall comes one iteration after the pruning.
        """
        bound = self.objective if self.objective_name == LOWER_BOUND else np.zeros(0)
        after = {index + 1 for index, _ in self.prunings}
        return sorted(index for index in after if index < len(bound) and bound[index] < bound[index - 1])
