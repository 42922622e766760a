"""The interface of a segmentation method, and helpers that run one."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.kmeans import kmeans, nearest
from napari_mmseg.core.limits import bytes_per_pixel
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import PaddedSize, Region
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sparse_labels import SparseLabels, check_strokes
from napari_mmseg.core.state import Progress, State

T = TypeVar("T")
# One step of a run: a generator that yields states and progress while it works, and returns its result.
Stage = Generator[State | Progress, None, T]


class Method(ABC):
    """A way to find classes in an image, and to label images with them.

    `fit`, `resume` and `apply` yield each state as it is reached, and give the last one a `stop_reason`. When asked for
    something that it cannot do, a method raises a `ValueError` that names a preset that can.
    """

    takes_strokes = False

    def checked_strokes(
        self, strokes: Any, image: Raster, settings: Settings, n_classes: int = 0
    ) -> SparseLabels | None:
        """Return the strokes as `check_strokes` does, if this method takes any."""
        painted = check_strokes(strokes, image, n_classes)
        if painted is not None and not self.takes_strokes:
            raise ValueError(f"The preset {settings.preset} takes no strokes. Use default or texture.")
        return painted

    @abstractmethod
    def fit(self, image: Any, settings: Settings) -> Iterator[State | Progress]:
        """Find the classes of an `Image`.

        If its preset works in tiles, the method must accept any `Raster`. For a raster that is not in memory, the
        states show the sample that is being fitted.
        """

    @abstractmethod
    def resume(self, start: State) -> Iterator[State | Progress]:
        """Go on fitting from the classes of a state, which keep their names and colours."""

    @abstractmethod
    def apply(self, image: Image, model: Model) -> Iterator[State]:
        """Label an image, or a tile of one, without changing the model."""

    def label_region(self, image: Image, model: Model, core: Region, strokes: np.ndarray | None = None) -> Maps:
        """Return the maps of a tile's `core`. Only a model that was learnt from `strokes` keeps them in its labels."""
        return finish(self.apply(image, model)).maps.cropped(core)

    def working_bytes(self, raster: Raster, model: Model, padded_size: PaddedSize) -> int:
        """Return the memory that `label_region` needs for a tile, beside the tile's own pixels."""
        settings = model.settings.changed(n_classes=len(model.component_class))
        per_pixel = bytes_per_pixel(raster.n_channels, np.dtype(np.uint8), settings) + model.feature_set().pixel_bytes
        return padded_size(self.halo(raster, model)) * per_pixel

    def adapt(self, raster: Raster, model: Model) -> Stage[Model]:
        """Prepare the model for another image, by measuring what needs the whole image, such as its shading."""
        yield from ()
        return model

    def halo(self, raster: Raster, model: Model) -> tuple[int, ...]:
        """Return the overlap that tiles need along each axis: the distance from which a pixel can change a label."""
        raise ValueError(f"The preset {model.settings.preset} cannot work in tiles. Use default.")

    def split(self, state: State, component: int) -> State:
        """Divide one component of `state.model` in two, and make one part a new class."""
        raise ValueError(f"The preset {state.settings.preset} cannot split this class. Run again with more classes.")

    def part(self, state: State, members: np.ndarray) -> np.ndarray:
        """Divide a class that has several components, whose indices are `members`. Return True for one part."""
        means = np.ascontiguousarray(state.model.mixture.means[members], float)
        sides = nearest(means, kmeans(means, 2, np.random.default_rng(0)))
        return sides == sides[0] if np.ptp(sides) else members == members[0]


def states_of(run: Iterable[State | Progress]) -> Iterator[State]:
    """Yield the states of a run, without its progress reports."""
    return (state for state in run if isinstance(state, State))


def finish(run: Iterable[State | Progress]) -> State:
    """Run a fit to its end, and return its last state."""
    return deque(states_of(run), maxlen=1)[0]


def outcome(stage: Generator[Any, None, T]) -> T:
    """Run a stage to its end, discard what it yields, and return its result."""
    while True:
        try:
            next(stage)
        except StopIteration as stop:
            return stop.value
