"""What a fit learned, apart from the image that it learned it on."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.core.appearance import Appearance
from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.palette import class_colour
from napari_mmseg.core.pixel_size import PixelSize
from napari_mmseg.core.settings import Settings

if TYPE_CHECKING:
    from napari_mmseg.core.state import State

SET_ASIDE = "Set aside"  # the class in which a model of format version 2 may hold padding and artefacts
_MAX_CLASS_IDS = 1 << 16


@dataclass(frozen=True)
class ClassTag:
    """The identity, colour and name of a class, which stay with it when its label changes."""

    class_id: int = field(metadata={"stored_as": "track"})  # its column in the history
    colour: str  # #rrggbb
    name: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.class_id, int | np.integer) or not 0 <= self.class_id < _MAX_CLASS_IDS:
            raise ValueError(f"A class's id must be a small whole number, not {self.class_id!r}.")
        if not isinstance(self.colour, str) or not re.fullmatch("#[0-9a-fA-F]{6}", self.colour):
            raise ValueError(f"A class's colour must be written as #rrggbb, not {self.colour!r}.")
        if not isinstance(self.name, str):
            raise ValueError(f"A class's name must be text, not {self.name!r}.")

    @classmethod
    def of_ids(cls, class_ids: Iterable[int]) -> tuple["ClassTag", ...]:
        return tuple(_fresh_tag(int(class_id)) for class_id in class_ids)


@cache
def _fresh_tag(class_id: int) -> ClassTag:
    return ClassTag(class_id, class_colour(class_id))


class ModelOperations(Protocol):
    """The parts of `Model` that need the methods and the file format, which `core` may not import."""

    def iterate(
        self,
        model: "Model",
        image: ArrayLike,
        channel_axis: int | None,
        time_axis: int | None,
        mask: ArrayLike | None,
        spacing: Sequence[float] | None,
    ) -> Iterator["State"]: ...

    def save(self, model: "Model", path: str | PathLike[str]) -> None: ...


@dataclass(frozen=True, eq=False)
class Model:
    """The classes that a fit found, which can be saved and can label other images.

    Get one from `State.model` or `load_model`. Label k is `classes[k - 1]`. A class is one component of the mixture, or
    several after a merge.

    Attributes
    ----------
    settings : Settings
        The settings of the fit.
    n_channels : int
        How many channels an image must have for the model to apply.
    channel_names : tuple of str
        The names of those channels, if the image's file had any.
    """

    settings: Settings
    n_channels: int
    classes: tuple[ClassTag, ...]
    mixture: Mixture
    features: FeatureSet | None = None  # None for regions, which mean nothing in another image
    smoothing: Smoothing = field(default_factory=Smoothing)
    appearance: Appearance | None = None  # lets another image be matched to the exposure of this one
    channel_names: tuple[str, ...] = ()
    pixel_size: PixelSize | None = field(default=None, metadata={"optional": True})  # that the features are made for

    # `api` sets this. Python runs the package's `__init__`, which imports `api`, before any other module can be used.
    operations: ClassVar[ModelOperations]

    def apply(
        self,
        image: ArrayLike,
        channel_axis: int | None = None,
        time_axis: int | None = None,
        mask: ArrayLike | None = None,
        spacing: Sequence[float] | None = None,
    ) -> "State":
        """Label another image with these classes, which keep their labels.

        The image's scale of values and its exposure are first matched to those of the classes.

        Parameters
        ----------
        image : array_like
            A NumPy, dask or Zarr array, or the like, with the channels that the model was fitted on.
        channel_axis : int, optional
            The axis that holds the channels.
        time_axis : int, optional
            The axis that holds the frames of a time-lapse.
        mask : array_like, optional
            Pixels where it is 0 are left out, and get label 0.
        spacing : sequence of float, optional
            The pixel size along each spatial axis, in the unit that the model was fitted in. If both pixel sizes are
            known, the model's filters keep their physical size.

        Returns
        -------
        State
            The result.

        Raises
        ------
        ValueError
            If the image has another number of channels or does not look like these classes at any exposure, if the
            filters cannot follow its pixel size, or if the model describes the regions of one photograph.

        Examples
        --------
        >>> other_result = segment(image).model.apply(other_image)
        """
        return deque(self.iterate(image, channel_axis, time_axis, mask, spacing), maxlen=1)[0]

    def iterate(
        self,
        image: ArrayLike,
        channel_axis: int | None = None,
        time_axis: int | None = None,
        mask: ArrayLike | None = None,
        spacing: Sequence[float] | None = None,
    ) -> Iterator["State"]:
        """Label another image, and yield each state on the way.

        It takes the same parameters as `apply`, and raises the same errors.

        Yields
        ------
        State
            The next state. The last is the result.
        """
        return self.operations.iterate(self, image, channel_axis, time_axis, mask, spacing)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, which `load_model` reads.

        Parameters
        ----------
        path : str or path-like
            The file to write; no ending is added. A file that is there is replaced atomically.
        """
        self.operations.save(self, path)

    @classmethod
    def blank(cls, settings: Settings, n_channels: int, features: FeatureSet | None = None) -> "Model":
        """Return a model without classes. `refitted` then takes a mixture's `component_class` as the class ids."""
        return cls(settings, n_channels, (), Mixture.of_weights(np.zeros(0)), features)

    @property
    def component_class(self) -> np.ndarray:
        """The index in `classes` of each of the mixture's components."""
        return self.mixture.component_class

    @property
    def global_weights(self) -> np.ndarray:
        """The global weight ω of each class, in the order of the labels."""
        return np.bincount(self.component_class, self.mixture.weights)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each class, in the order of the labels."""
        return tuple(tag.name or f"Class {label}" for label, tag in enumerate(self.classes, 1))

    @property
    def colours(self) -> tuple[str, ...]:
        """The colour of each class as #rrggbb, in the order of the labels."""
        return tuple(tag.colour for tag in self.classes)

    def feature_set(self) -> Any:
        """Return the features, or raise a `ValueError` if the model has none and so cannot label other images."""
        if self.features is None:
            raise ValueError(
                "This result describes the regions of one image, not classes. For classes that carry over, use the "
                "preset default or byy."
            )
        return self.features

    def zoomed(self, factor: float) -> Self:
        """Return the model for pixels that are finer by this factor."""
        size = self.pixel_size and replace(self.pixel_size, length=self.pixel_size.length / factor)
        return replace(self, features=self.features and self.features.zoomed(factor), pixel_size=size)

    def described(self, channel_names: Sequence[str], size: PixelSize | None) -> Self:
        """Return the model with what only its image's file can tell: the channels' names, and the pixel size's unit."""
        has_unit = self.pixel_size is not None and self.pixel_size.unit is not None
        size = self.pixel_size if has_unit or size is None else size
        return replace(self, channel_names=tuple(channel_names) or self.channel_names, pixel_size=size)

    def refitted(self, mixture: Mixture) -> Self:
        """Return the model with another mixture, whose `component_class` indexes the present `classes`.

        A class that has no component is dropped, and an index beyond the last class makes a new one.
        """
        alive, component_class = np.unique(mixture.component_class, return_inverse=True)
        tags = self.classes + self.spare_tags(alive[-1] + 1 - len(self.classes))
        return replace(
            self,
            classes=tuple(tags[index] for index in alive),
            mixture=replace(mixture, component_class=component_class),
        )

    def reassigned(self, component_class: np.ndarray) -> Self:
        """Return the model with its components assigned to these classes."""
        return self.refitted(replace(self.mixture, component_class=component_class))

    def reordered(self, order: np.ndarray) -> Self:
        """Return the model with its classes reordered. `order` lists their present indices in the new order."""
        mixture = replace(self.mixture, component_class=np.argsort(order)[self.component_class])
        return replace(self, classes=tuple(self.classes[i] for i in order), mixture=mixture)

    def regrouped(self, groups: np.ndarray) -> Self:
        """Join the classes that share a number in `groups`. Each group keeps the tag of its heaviest class."""
        groups = np.unique(groups, return_inverse=True)[1]
        tags = {groups[index]: self.classes[index] for index in np.argsort(self.global_weights, kind="stable")}
        mixture = replace(self.mixture, component_class=groups[self.component_class])
        return replace(self, classes=tuple(tags[group] for group in range(len(tags))), mixture=mixture)

    def spare_tags(self, n_tags: int) -> tuple[ClassTag, ...]:
        """Return tags for new classes, with the lowest ids, and so the first colours, that are not in use."""
        used = {tag.class_id for tag in self.classes}
        free = (class_id for class_id in count() if class_id not in used)
        return ClassTag.of_ids(next(free) for _ in range(n_tags))
