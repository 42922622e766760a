"""A fit at a pace that can be watched, paused and stepped. This runs on the worker's thread."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from napari_mmseg.state import State

T = TypeVar("T")

# Seconds that an iteration stays on screen, and the most that such waits may add to a run.
_STEP_HOLD, _STEP_BUDGET = 0.04, 1.0
_PRUNING_HOLD, _PRUNING_BUDGET = 0.15, 2.0
# Beyond this many seconds, drawing takes at most half as long as the fit itself.
_FREE_DRAWING = 0.5


@dataclass
class Remote:
    """The user's wishes, set on the main thread."""

    paused: bool = False
    stopped: bool = False
    steps_asked: int = 0
    steps_taken: int = 0

    def wait(self) -> Iterator[None]:
        """For as long as the run is paused and no step is due."""
        while self.paused and not self.stopped and self.steps_taken >= self.steps_asked:
            time.sleep(0.01)
            yield None
        self.steps_taken = min(self.steps_taken + 1, self.steps_asked)


def watch(
    states: Iterable[State], draw: Callable[[State, int, bool], T], remote: Remote, paced: bool
) -> Iterator[T | None]:
    """`draw(state, its number from 1, whether it is the last)` for the states that there is time to show.

    None is yielded in between, so that the caller can give up.
    """
    fitting = drawing = waited = 0.0
    n_classes, since = None, time.perf_counter()
    for number, state in enumerate(states, 1):
        if state.stop_reason is not None:
            yield draw(state, number, True)
            return
        now = time.perf_counter()
        fitting += now - since if number > 1 else 0  # the first may have waited for the compiler
        drawn = drawing <= _FREE_DRAWING + fitting / 2
        yield draw(state, number, False) if drawn else None
        drawing += time.perf_counter() - now
        if paced and drawn:
            pruned = state.n_classes != n_classes
            hold, budget = (_PRUNING_HOLD, _PRUNING_BUDGET) if pruned else (_STEP_HOLD, _STEP_BUDGET)
            wait = max(0.0, min(hold - (time.perf_counter() - since), budget - waited))
            time.sleep(wait)
            waited += wait
        n_classes = state.n_classes
        if remote.paused:
            if not drawn:
                yield draw(state, number, False)
            yield from remote.wait()
        if remote.stopped:
            yield draw(state, number, True)
            return
        since = time.perf_counter()
