"""The history of a run, while it is being written."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from napari_mmseg.core.history import History, StepRecord
from napari_mmseg.core.mixture import MOST_SWEEPS
from napari_mmseg.core.model import Model
from napari_mmseg.core.state import Progress, State

LIMIT_REACHED = "reached the iteration limit"


class Log:
    """Counts a run's iterations against its limit, and records them with every jump that came before each."""

    def __init__(self, history: History, max_iterations: int, activity: str = "") -> None:
        self.history, self.left, self.activity = history, max_iterations, activity
        self._events: list[str] = []

    @property
    def spare(self) -> int:
        """The iterations that are left, after reserving those that label the image."""
        return self.left - MOST_SWEEPS

    def jump(self, event: str) -> None:
        """Report that the next iteration does not follow from the last by an ordinary update."""
        self._events.append(event)

    def record(self, objective: float, model: Model, prior_counts: dict[int, float] | None = None) -> History:
        """Add an iteration to the history, and return the history."""
        self.history = self.history.recorded(
            objective, model, activity=self.activity, events=tuple(self._events), prior_counts=prior_counts or {}
        )
        self.left -= 1
        self._events.clear()
        return self.history

    def record_step(self, outcome: str, first_iteration: int) -> History:
        """Add the present activity to the history as a finished step, and return the history."""
        step = StepRecord(self.activity, outcome, range(first_iteration, len(self.history)))
        self.history = replace(self.history, steps=(*self.history.steps, step))
        return self.history

    def limited(self, run: Iterable[State | Progress]) -> Iterator[State | Progress]:
        """Yield the states of a run, and cut it short when no iteration is left."""
        for state in run:
            if isinstance(state, State) and self.left <= 0 and state.stop_reason is None:
                yield replace(state, stop_reason=LIMIT_REACHED)
                return
            yield state
