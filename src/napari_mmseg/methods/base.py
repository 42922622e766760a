"""What every method offers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from napari_mmseg.core.image import Image, Raster, check_strokes
from napari_mmseg.core.kmeans import kmeans, nearest
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import Progress, State

T = TypeVar("T")
# A part of a run, which hands what it found to the next part.
Stage = Generator[State | Progress, None, T]


class Method(ABC):
    """`fit`, `resume` and `apply` yield each state as it is reached, and give the last a `stop_reason`.

    What a method cannot do raises a `ValueError` that names a preset that can.
    """

    takes_strokes = False

    def checked_strokes(self, strokes: Any, image: Image, settings: Settings) -> np.ndarray | None:
        """The uint8 strokes inside the mask, or None if there are none."""
        painted = check_strokes(strokes, image)
        if painted is not None and not self.takes_strokes:
            raise ValueError(f"The preset {settings.preset} takes no strokes. Use default or texture.")
        return painted

    @abstractmethod
    def fit(self, image: Any, settings: Settings) -> Iterator[State | Progress]:
        """Find the classes of an `Image`.

        A method whose preset works in tiles takes any `Raster`. Unless that is in memory, the states are of its sample.
        """

    @abstractmethod
    def resume(self, start: State) -> Iterator[State | Progress]:
        """Go on from the classes of a state, which keep their tags."""

    @abstractmethod
    def apply(self, image: Image, model: Model) -> Iterator[State]:
        """Label an image, or a tile of one, with the model held as it is."""

    def adapt(self, raster: Raster, model: Model) -> Stage[Model]:
        """The model for another image, with whatever must first be measured on the whole of that."""
        yield from ()
        return model

    def halo(self, raster: Raster, model: Model) -> tuple[int, ...]:
        """Per axis, how many pixels away a label is still swayed."""
        raise ValueError(f"The preset {model.settings.preset} cannot work in tiles. Use default.")

    def split(self, state: State, component: int) -> State:
        """Make a new class of part of one component of `state.model`."""
        raise ValueError(f"The preset {state.settings.preset} cannot split this class. Run again with more classes.")

    def part(self, state: State, members: np.ndarray) -> np.ndarray:
        """True for those of a class's components that go together when it is split. `members` are their indices."""
        means = np.ascontiguousarray(state.model.mixture.means[members], float)
        sides = nearest(means, kmeans(means, 2, np.random.default_rng(0)))
        return sides == sides[0] if np.ptp(sides) else members == members[0]


def states_of(run: Iterable[State | Progress]) -> Iterator[State]:
    return (state for state in run if isinstance(state, State))


def finish(run: Iterable[State | Progress]) -> State:
    """Run a fit to its end."""
    return deque(states_of(run), maxlen=1)[0]


def outcome(stage: Generator[Any, None, T]) -> T:
    """Run a stage unwatched."""
    while True:
        try:
            next(stage)
        except StopIteration as stop:
            return stop.value
