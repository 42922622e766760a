"""What a fit learned, apart from the image that it learned it on."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_mmseg.features.shading import Shading
from napari_mmseg.palette import track_colour
from napari_mmseg.settings import Settings

if TYPE_CHECKING:
    from napari_mmseg.state import State

_MAX_TRACKS = 1 << 16


@dataclass(frozen=True)
class ClassTag:
    """What stays with a class when its label changes."""

    track: int  # its column in the history
    colour: str  # #rrggbb
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.track, int | np.integer) or not 0 <= self.track < _MAX_TRACKS:
            raise ValueError(f"A class's track must be a small whole number, not {self.track!r}.")
        if not isinstance(self.colour, str) or not re.fullmatch("#[0-9a-fA-F]{6}", self.colour):
            raise ValueError(f"A class's colour must be written as #rrggbb, not {self.colour!r}.")
        if not isinstance(self.name, str):
            raise ValueError(f"A class's name must be text, not {self.name!r}.")

    @classmethod
    def of_tracks(cls, tracks: Iterable[int]) -> tuple["ClassTag", ...]:
        return tuple(cls(int(track), track_colour(int(track))) for track in tracks)


@dataclass(frozen=True, eq=False)
class Projection:
    """features = matrix @ (planes − offset), the planes being the channels or what a preset derives from them."""

    offset: np.ndarray  # (P,)
    matrix: np.ndarray  # (F, P)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussian components in feature space, and whatever else their fitter needs to label another image."""

    projection: Projection
    means: np.ndarray  # (J, F)
    covariances: np.ndarray  # (J, F, F)
    measured: dict[str, float] = field(default_factory=dict)  # such as the strength of smoothing that the noise needs
    shading: Shading | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """Label k is `classes[k - 1]`. A class has one component, or several after a merge."""

    settings: Settings
    n_channels: int
    classes: tuple[ClassTag, ...]
    owners: np.ndarray  # (J,) each component's index in `classes`
    weights: np.ndarray  # (J,) ω
    mixture: Mixture | None  # None where the labels are regions of one image, and mean nothing in another

    @classmethod
    def of_components(
        cls, settings: Settings, n_channels: int, tracks: Iterable[int], weights: np.ndarray, mixture: Mixture | None
    ) -> "Model":
        """A class per component."""
        return cls(settings, n_channels, ClassTag.of_tracks(tracks), np.arange(len(weights)), weights, mixture)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(tag.name or f"Class {label}" for label, tag in enumerate(self.classes, 1))

    @property
    def colours(self) -> tuple[str, ...]:
        return tuple(tag.colour for tag in self.classes)

    def gaussians(self) -> Mixture:
        if self.mixture is None:
            raise ValueError(f"A {self.settings.preset} model describes the regions of one image, not classes.")
        return self.mixture

    def refitted(self, components: np.ndarray, weights: np.ndarray, mixture: Mixture) -> "Model":
        """New values for some of the components. A class that is left with none is dropped."""
        alive, owners = np.unique(self.owners[components], return_inverse=True)
        classes = tuple(self.classes[index] for index in alive)
        return replace(self, classes=classes, owners=owners, weights=weights, mixture=mixture)

    def reordered(self, order: np.ndarray) -> "Model":
        """`order` lists the present class indices in their new order."""
        return replace(self, classes=tuple(self.classes[i] for i in order), owners=np.argsort(order)[self.owners])

    def regrouped(self, groups: np.ndarray) -> "Model":
        """Join the classes that share a number in `groups`. Each group keeps the tag of its heaviest class."""
        groups = np.unique(groups, return_inverse=True)[1]
        rising = np.argsort(np.bincount(self.owners, self.weights), kind="stable")
        tags = {groups[index]: self.classes[index] for index in rising}
        return replace(self, classes=tuple(tags[group] for group in range(len(tags))), owners=groups[self.owners])

    def parted(self, components: np.ndarray) -> "Model":
        """Make a new, last class of some of one class's components."""
        owners = self.owners.copy()
        owners[components] = len(self.classes)
        return replace(self, classes=(*self.classes, *self.spare_tags(1)), owners=owners)

    def spare_tags(self, n_tags: int) -> tuple[ClassTag, ...]:
        """For new classes: the first tracks, and so colours, that are not in use."""
        used = {tag.track for tag in self.classes}
        free = (track for track in count() if track not in used)
        return ClassTag.of_tracks(next(free) for _ in range(n_tags))

    def apply(
        self,
        image: Any,
        channel_axis: int | None = None,
        time_axis: int | None = None,
        mask: Any = None,
        spacing: Sequence[float] | None = None,
    ) -> "State":
        """Label another image with these classes, keeping their ids and intensity scale."""
        from napari_mmseg.api import finish

        return finish(self.iterate(image, channel_axis, time_axis, mask, spacing))

    def iterate(
        self,
        image: Any,
        channel_axis: int | None = None,
        time_axis: int | None = None,
        mask: Any = None,
        spacing: Sequence[float] | None = None,
    ) -> Iterator["State"]:
        """The states of `apply`."""
        from napari_mmseg.api import iterate_model

        return iterate_model(self, image, channel_axis, time_axis, mask, spacing)

    def save(self, path: str | PathLike[str]) -> None:
        """Write JSON to exactly this path, atomically."""
        from napari_mmseg.files.models import write_model

        write_model(self, path)


def load_model(path: str | PathLike[str]) -> Model:
    from napari_mmseg.files.models import read_model

    return read_model(path)
