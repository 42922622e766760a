"""One moment of a fit. The last state of a run is its result."""

from collections.abc import Callable, Generator, Mapping, Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from napari_mmseg.core.appearance import Appearance
from napari_mmseg.core.feature_set import ShadingField
from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.moments import LabelMoments, frame_moments
from napari_mmseg.core.pixel_size import PixelSize
from napari_mmseg.core.settings import Settings
from napari_mmseg.kernels.tally import relabel


@dataclass(frozen=True)
class Progress:
    """What a fit yields in place of a state while it reads through a large image."""

    activity: str  # a phrase for users
    fraction: float


R = TypeVar("R")
Steps = Generator[Progress, None, R]  # long work, which yields its progress and returns its result


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The results of one fit for every count of classes from 1 up, which the count slider moves through."""

    level: Callable[[int], tuple[Maps, Model]]  # returns the result with a given count
    criterion: np.ndarray  # (levels,) for 1, 2, … classes; lower is better
    found: int  # the count that the fit chose
    tags: Mapping[int, ClassTag] = field(default_factory=dict)  # names and colours given since the fit, by class id

    @property
    def max_classes(self) -> int:
        return len(self.criterion)


@dataclass(frozen=True, eq=False)
class State:
    """A segmentation at one iteration of a fit. The last state of a run is its result.

    A state is valid until the fit yields the next one; `copy` keeps it for longer. Its maps are computed when they are
    first read. They have the image's shape without the channel axis, and are dask arrays for a result in tiles.

    Attributes
    ----------
    history : History
        The objective and the global weights at every iteration so far, and the steps that have run.
    stop_reason : str or None
        Why the fit ended. It is None on all states but the last.
    hierarchy : Hierarchy or None
        The results with other counts of classes that `with_classes` offers, if the method has them.
    """

    image: Image
    maps: Maps
    fitted: Model  # the model with its classes in the method's order, which `maps` follows
    history: History
    stop_reason: str | None = None
    hierarchy: Hierarchy | None = None
    keeps_ids: bool = False  # true if the labels keep the order of `fitted`, as those of an applied model do
    before_painting: "State | None" = None  # the result that these labels were corrected from by hand

    @cached_property
    def model(self) -> Model:
        """The classes, in the order of the labels: by rising mean intensity, with any empty ones last."""
        fitted, component_class = self.fitted, self.fitted.component_class
        if self.stop_reason and fitted.features and not fitted.appearance and isinstance(self.image.inside, np.ndarray):
            lit = self.image if fitted.features.flicker is None else self.image.first_frame()
            fitted = replace(fitted, appearance=Appearance.of(lit, self.maps.components))
        if fitted.pixel_size is None and (size := PixelSize.of(self.image)) is not None:
            fitted = replace(fitted, pixel_size=size)
        if self.keeps_ids:
            return fitted
        sizes, sums = (
            np.bincount(component_class, total) for total in self.maps.totals(self.image, len(component_class))
        )
        means = np.divide(sums, sizes, out=np.full(len(sums), np.inf), where=sizes > 0)
        return fitted.reordered(np.argsort(means, kind="stable"))

    @property
    def raster(self) -> Raster:
        """The pixels, of which any region can be read whether or not they are in memory."""
        return self.image

    @property
    def activity(self) -> str:
        """What the fit is doing, as a phrase for users. It may be empty."""
        return self.history.iterations[-1].activity if len(self.history) else ""

    @property
    def settings(self) -> Settings:
        """The settings of the fit."""
        return self.fitted.settings

    @property
    def n_classes(self) -> int:
        """The number of classes, which is also the highest label."""
        return len(self.fitted.classes)

    @property
    def iteration(self) -> int:
        """The number of iterations so far."""
        return len(self.history)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each pixel's class as uint8, counted from 1. It is 0 outside the mask, at NaN and where `excluded`."""
        return relabel(self.maps.components, np.append(0, self.model.component_class + 1))

    @property
    def excluded(self) -> np.ndarray | None:
        """A bool map of the artefacts that were left out, such as padding or a scale bar, or None if there are none."""
        return self.image.excluded

    @property
    def global_weights(self) -> np.ndarray:
        """The global weight ω of each class. It is a weight in the model, and not the class's share of the image."""
        return self.model.global_weights

    @property
    def posterior(self) -> np.ndarray | None:
        """The probability ⟨z⟩ of each class at each pixel, as float32 with the class axis first, or None."""
        return self._per_class(self.maps.posterior())

    @property
    def local_weights(self) -> np.ndarray | None:
        """The local weight π of each class at each pixel, as float32 with the class axis first, or None."""
        return self._per_class(self.maps.local_weights())

    @property
    def edge_strength(self) -> np.ndarray | None:
        """A float32 map from 0 to 1 that is high on edges, or None if the method has none.

        In the MM mixture it is how far ⟨u⟩ has fallen from its maximum, on the weakest link to a pixel's neighbours.
        """
        return self.maps.edge_strength()

    @property
    def shading(self) -> np.ndarray | None:
        """A map of the uneven lighting that was corrected, or None if none was."""
        features = self.fitted.features
        if features is None or features.shading is None:
            return None
        return self._drawn_shading(features.shading)

    @property
    def frame_moments(self) -> list[LabelMoments]:
        """The size, mean and spread of each class, per frame. An image without a time axis has one frame."""
        return frame_moments(self.labels, self.image, self.n_classes)

    @property
    def nbytes(self) -> int:
        """The memory that a copy holds, beside what all states of the run share."""
        return self.maps.nbytes

    def copy(self) -> Self:
        """Keep this state beyond the next iteration of its fit.

        Returns
        -------
        State
            A state that shares no buffer that the fit will overwrite.
        """
        return replace(self, maps=self.maps.copy())

    def with_recorded(self, channels: np.ndarray) -> Self:
        """Return this state with other (C, *shape) channels for tables to measure. Its labels stay as they are."""
        return self._with_image(replace(self.image, original=channels))

    def with_axis_names(self, names: Sequence[str]) -> Self:
        """Say which axes are x, y and z, for the table of objects and for `drop_border="sides"`.

        Parameters
        ----------
        names : str or sequence of str
            One name for each axis of the labels, such as "XYZ", or `file.calibration.axes` for a file.

        Returns
        -------
        State
            The same result, with the names.

        Raises
        ------
        ValueError
            If there is not one name for each axis.
        """
        if len(names) != len(self.image.shape):
            raise ValueError(f"The labels have {len(self.image.shape)} axes, but {len(names)} are named.")
        return self._with_image(replace(self.image, axis_names=tuple(names)))

    def with_spacing(self, spacing: tuple[float, ...]) -> Self:
        """Return this state with another pixel size for tables to measure in. `spacing` has 1 along a time axis."""
        return replace(self, image=replace(self.image, spacing=spacing), fitted=replace(self.fitted, pixel_size=None))

    def _with_image(self, image: Image) -> Self:
        # Unlike `replace`, a shallow copy keeps the model and the labels if they have been computed.
        state = shallow_copy(self)
        object.__setattr__(state, "image", image)
        return state

    def with_classes(self, n_classes: int) -> "State":
        """Return the result with another count of classes, without fitting again.

        Parameters
        ----------
        n_classes : int
            The count, from 1 to `hierarchy.max_classes`.

        Returns
        -------
        State
            That level of the hierarchy.

        Raises
        ------
        ValueError
            If the result has no hierarchy, or the count is outside it.
        """
        if n_classes == self.n_classes:
            return self
        if (levels := self.hierarchy) is None:
            raise ValueError("This result has no class hierarchy. Run again with n_classes.")
        if not isinstance(n_classes, int | np.integer) or not 1 <= n_classes <= levels.max_classes:
            raise ValueError(f"The hierarchy has from 1 to {levels.max_classes} classes, not {n_classes}.")
        maps, model = levels.level(int(n_classes))
        classes = tuple(levels.tags.get(tag.class_id, tag) for tag in model.classes)
        return replace(self, maps=maps, fitted=replace(model, classes=classes))

    def _drawn_shading(self, shading: ShadingField) -> np.ndarray:
        return np.broadcast_to(shading.brightness(self.image.positions), self.image.shape)

    def _per_class(self, per_component: np.ndarray | None) -> np.ndarray | None:
        if per_component is None:
            return None
        summed = np.zeros((self.n_classes, *per_component.shape[1:]), np.float32)
        for owner, plane in zip(self.model.component_class, per_component, strict=True):
            summed[owner] += plane
        return summed
