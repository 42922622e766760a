"""One moment of a fit. The last state of a run is its result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mmseg.history import History
from napari_mmseg.image import Image
from napari_mmseg.model import Model
from napari_mmseg.settings import Settings
from napari_mmseg.tally import relabel, tally


class Maps(ABC):
    """A fitter's image-shaped maps, per component and in its own order. None is a map that its model lacks."""

    @abstractmethod
    def compute_components(self) -> np.ndarray:
        """uint8: each pixel's component, from 1; 0 outside."""

    @cached_property
    def components(self) -> np.ndarray:
        return self.compute_components()

    def posterior(self) -> np.ndarray | None:
        """(J, *shape) float32, 0 outside."""
        return None

    def local_weights(self) -> np.ndarray | None:
        """(J, *shape) float32, 0 outside."""
        return None

    def edge_strength(self) -> np.ndarray | None:
        """float32 from 0 to 1."""
        return None

    def shading(self) -> np.ndarray | None:
        return None

    def sketch(self) -> tuple["Maps", tuple[int, ...] | int]:
        """These maps at the resolution that they really have, and how many pixels each site spans per axis."""
        return self, 1

    def copy(self) -> "Maps":
        """Maps that outlive the iteration. A fitter that reuses its buffers overrides this."""
        return self


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Nested classes, from the finest level down to one class."""

    maps: Maps  # of the finest level
    model: Model  # of the finest level
    merges: np.ndarray  # (levels − 1, 2) in order: the groups that hold these two finest classes are joined
    criterion: np.ndarray  # (levels,) for 1, 2, … classes; lower is better
    found: int  # the count that the fit chose

    @property
    def max_classes(self) -> int:
        return len(self.model.classes)

    def groups(self, n_classes: int) -> np.ndarray:
        """A group number for each of the finest classes."""
        groups = np.arange(self.max_classes)
        for kept, joined in self.merges[: self.max_classes - n_classes]:
            groups[groups == groups[joined]] = groups[kept]
        return groups

    def level(self, n_classes: int) -> tuple[Maps, Model]:
        return self.maps, self.model.regrouped(self.groups(n_classes))


@dataclass(frozen=True, eq=False)
class State:
    """Valid until the fit's next state; `copy` keeps it. Maps are image-shaped and computed on access."""

    image: Image
    maps: Maps
    fitted: Model  # with its classes in the fitter's order
    history: History
    stop_reason: str | None = None  # a phrase for users, set on the last state alone
    hierarchy: Hierarchy | None = None
    keeps_ids: bool = False  # true for an applied model, whose labels are not reordered

    @cached_property
    def model(self) -> Model:
        """Its classes are in the order of the labels: by rising mean intensity, with any empty ones last."""
        if self.keeps_ids:
            return self.fitted
        pixels, sums = (np.bincount(self.fitted.owners, total) for total in _totals(self))
        means = np.divide(sums, pixels, out=np.full(len(sums), np.inf), where=pixels > 0)
        return self.fitted.reordered(np.argsort(means, kind="stable"))

    @property
    def settings(self) -> Settings:
        return self.fitted.settings

    @property
    def n_classes(self) -> int:
        return len(self.fitted.classes)

    @property
    def iteration(self) -> int:
        return len(self.history)

    @cached_property
    def labels(self) -> np.ndarray:
        """uint8, from 1; 0 outside the mask and at NaN."""
        return relabel(self.maps.components, np.append(0, self.model.owners + 1))

    @property
    def global_weights(self) -> np.ndarray:
        """ω per class. It is not the class's share of the image."""
        return np.bincount(self.model.owners, self.model.weights)

    @property
    def posterior(self) -> np.ndarray | None:
        """⟨z⟩, class axis first."""
        return self._per_class(self.maps.posterior())

    @property
    def local_weights(self) -> np.ndarray | None:
        """π, class axis first."""
        return self._per_class(self.maps.local_weights())

    @property
    def edge_strength(self) -> np.ndarray | None:
        """From 0 to 1, high on edges: the fall of ⟨u⟩ from its top, the largest over classes and directions."""
        return self.maps.edge_strength()

    @property
    def shading(self) -> np.ndarray | None:
        """The uneven light that was taken out, or None if none was."""
        return self.maps.shading()

    def without_empty_classes(self) -> "State":
        """A class that holds no pixel joins the one whose mean is nearest."""
        model, means = self.fitted, self.fitted.gaussians().means
        is_held = (np.bincount(model.owners, _totals(self)[0]) > 0)[model.owners]
        if is_held.all():
            return self
        nearest = np.square(means[:, None] - means[is_held]).sum(axis=2).argmin(axis=1)
        model = replace(model, owners=np.where(is_held, model.owners, model.owners[is_held][nearest]))
        return replace(self, fitted=model.refitted(np.arange(len(means)), model.weights, model.gaussians()))

    def copy(self) -> "State":
        return replace(self, maps=self.maps.copy())

    def with_classes(self, n_classes: int) -> "State":
        """Another level of the class hierarchy, without a new fit."""
        if n_classes == self.n_classes:
            return self
        if self.hierarchy is None:
            raise ValueError("This result has no class hierarchy. Run again with n_classes.")
        levels = self.hierarchy
        if not isinstance(n_classes, int | np.integer) or not 1 <= n_classes <= levels.max_classes:
            raise ValueError(f"The hierarchy has from 1 to {levels.max_classes} classes, not {n_classes}.")
        maps, model = levels.level(int(n_classes))
        return replace(self, maps=maps, fitted=model)

    def _per_class(self, per_component: np.ndarray | None) -> np.ndarray | None:
        if per_component is None:
            return None
        summed = np.zeros((self.n_classes, *per_component.shape[1:]), np.float32)
        for owner, plane in zip(self.model.owners, per_component, strict=True):
            summed[owner] += plane
        return summed


def _totals(state: State) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and summed intensity per component. Kept on the maps, which all levels of a hierarchy share."""
    cache = vars(state.maps)
    if "totals" not in cache:
        pixels, sums = tally(state.maps.components, state.image.intensity, len(state.fitted.owners) + 1)
        cache["totals"] = pixels[1:], sums[1:]
    return cache["totals"]
