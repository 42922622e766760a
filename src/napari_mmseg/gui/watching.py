"""A fit at a pace that can be watched, paused and stepped. This runs on the worker's thread."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from napari_mmseg.core.state import Progress, State

T = TypeVar("T")

# Seconds that an iteration stays on screen in a paced run, and the most that showing iterations may add to a run,
# beyond half the time of the fit itself. Those that lose a class are worth more.
_STEP_HOLD, _STEP_BUDGET = 0.035, 1.0
_PRUNING_HOLD, _PRUNING_BUDGET = 0.12, 2.0
_UNPACED_SHARE = 0.25  # of those budgets
_ADDING_LAYERS = 5.0  # the longest wait for the first picture, which napari takes far longer over than the rest


@dataclass
class RunControl:
    """The user's wishes, and how far the screen has got. The main thread sets them."""

    paused: bool = False
    stopped: bool = False
    steps_asked: int = 0
    steps_taken: int = 0
    caught_up: threading.Event = field(default_factory=threading.Event)

    def wait(self) -> Iterator[None]:
        """For as long as the run is paused and no step is due."""
        while self.paused and not self.stopped and self.steps_taken >= self.steps_asked:
            time.sleep(0.01)
            yield None
        self.steps_taken = min(self.steps_taken + 1, self.steps_asked)


def watch(
    run: Iterable[State | Progress],
    draw: Callable[[State, int, bool], T],
    keep: Callable[[State], object],
    control: RunControl,
    paced: bool,
) -> Iterator[T | Progress | None]:
    """`draw(state, its number from 1, whether it is the last)` for the states that there is time to show.

    `keep` gets every state. None is yielded in between, so that the caller can give up.
    """
    fitting = drawing = waited = 0.0
    state, number, n_classes, since = None, 0, None, time.perf_counter()
    for step in run:
        if isinstance(step, Progress):
            if step.fraction < 1:
                yield step
                yield from control.wait()
            if control.stopped:
                if state is None:
                    raise ValueError("Stopped before the first iteration.")
                yield draw(state, number, True)
                return
            continue
        state, number = step, number + 1
        keep(state)
        if state.stop_reason is not None:
            yield draw(state, number, True)
            return
        now = time.perf_counter()
        fitting += now - since if number > 1 else 0  # the first may have waited for the compiler
        hold, budget = (_STEP_HOLD, _STEP_BUDGET) if state.n_classes == n_classes else (_PRUNING_HOLD, _PRUNING_BUDGET)
        drawn = drawing <= budget * (1 if paced else _UNPACED_SHARE) + fitting / 2
        control.caught_up.clear()
        yield draw(state, number, False) if drawn else None
        drawing += time.perf_counter() - now if number > 1 else 0
        if paced and number == 1:
            control.caught_up.wait(_ADDING_LAYERS)
            time.sleep(hold)
        elif paced and drawn and (left := budget - waited - drawing) > 0:
            now = time.perf_counter()
            control.caught_up.wait(left)
            time.sleep(max(0.0, since + hold - time.perf_counter()))
            waited += time.perf_counter() - now
        n_classes = state.n_classes
        if control.paused:
            if not drawn:
                yield draw(state, number, False)
            yield from control.wait()
        if control.stopped:
            yield draw(state, number, True)
            return
        since = time.perf_counter()
