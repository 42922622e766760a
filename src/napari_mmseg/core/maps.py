"""The image-shaped maps of a fit, each computed only when it is asked for. J is the number of components."""

from collections.abc import Callable
from copy import copy as shallow_copy
from typing import Any, Self

import numpy as np

from napari_mmseg.core.image import Image, at
from napari_mmseg.core.regions import Region
from napari_mmseg.kernels.tally import tally

LazyMap = Callable[[], np.ndarray | None]
Pixel = tuple[Any, ...]  # an index along each axis
# Maps on a coarser grid, and how many pixels one of its sites spans along each axis, or along all of them.
Preview = tuple["Maps", tuple[int, ...] | int]


def _absent(*_: object) -> None:
    """Stand in for a map that a method does not have."""


class Maps:
    """The labels and soft maps of one state, per component and in the method's own order.

    A method passes a function for each map that it has. `State` turns the maps of components into maps of classes.
    Only the components are kept once computed, since the soft maps are large.
    """

    # (J,) each component's mean intensity. A method sets it if it can order its classes without labelling the image.
    intensities: np.ndarray | None = None
    # These defaults also serve a subclass that overrides the methods instead of passing functions.
    _components: np.ndarray | None = None
    _totals: tuple[np.ndarray, np.ndarray] | None = None
    _preview: Callable[[], Preview | None] | None = None

    def __init__(
        self,
        components: Callable[[], np.ndarray],
        *,
        posterior: LazyMap = _absent,
        local_weights: LazyMap = _absent,
        edge_strength: LazyMap = _absent,
        log_likelihoods: Callable[[Pixel], np.ndarray | None] = _absent,
        preview: Callable[[], Preview | None] | None = None,
        copy: Callable[[], "Maps"] | None = None,
        nbytes: int = 0,
    ) -> None:
        """Each function serves the method of the same name.

        `copy` is needed if the functions read buffers that the next iteration overwrites, or hold a large cache.
        `nbytes` is the memory that the functions hold for this state alone.
        """
        self._compute_components = components
        self._posterior, self._local_weights, self._edge_strength = posterior, local_weights, edge_strength
        self._log_likelihoods = log_likelihoods
        self._preview, self._copy, self._nbytes = preview, copy, nbytes

    @staticmethod
    def of_labels(labels: np.ndarray, edge_strength: LazyMap = _absent) -> "Maps":
        """Return the maps of finished uint8 labels, which have no posterior."""
        return Maps(lambda: labels, edge_strength=edge_strength)

    def compute_components(self) -> np.ndarray:
        return self._compute_components()

    @property
    def components(self) -> np.ndarray:
        """Each pixel's component as uint8, counted from 1, and 0 outside the mask."""
        if self._components is None:
            self._components = self.compute_components()
        return self._components

    def with_components(self, components: np.ndarray) -> Self:
        """Return the same soft maps with other components, such as those that a project saved."""
        maps = shallow_copy(self)
        maps._components, maps._totals = components, None
        return maps

    def cropped(self, region: Region) -> "Maps":
        """Return the maps of a region."""

        def crop(compute: LazyMap) -> LazyMap:
            return lambda: None if (values := compute()) is None else at(values, region)

        def log_likelihoods(pixel: Pixel) -> np.ndarray | None:
            return self.log_likelihoods(tuple(index + part.start for index, part in zip(pixel, region, strict=True)))

        return Maps(
            lambda: np.ascontiguousarray(self.components[region]),
            posterior=crop(self.posterior),
            local_weights=crop(self.local_weights),
            edge_strength=crop(self.edge_strength),
            log_likelihoods=log_likelihoods,
        )

    def posterior(self) -> np.ndarray | None:
        """Return ⟨z⟩ as (J, *shape) float32, 0 outside the mask, or None if the method has none."""
        return self._posterior()

    def local_weights(self) -> np.ndarray | None:
        """Return π as (J, *shape) float32, 0 outside the mask, or None if the method has none."""
        return self._local_weights()

    def edge_strength(self) -> np.ndarray | None:
        """Return a float32 map from 0 to 1 that is high on edges, or None if the method has none."""
        return self._edge_strength()

    def log_likelihoods(self, pixel: Pixel) -> np.ndarray | None:
        """Return the (J,) log densities of one pixel's features, or None if the method has none."""
        return self._log_likelihoods(pixel)

    def totals(self, image: Image, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the size and the summed intensity of each of `count` components. Their ratio orders the classes."""
        if self.intensities is not None:
            return np.ones(count), self.intensities
        if self._totals is None:
            self._totals = tally(self.components, image.intensity, count + 1)
        sizes, sums = self._totals
        return sizes[1:], sums[1:]

    def preview(self) -> Preview:
        """Return coarser maps that are quick to compute, or these maps if there are no quicker ones."""
        coarse = None if self._preview is None else self._preview()
        return (self, 1) if coarse is None else coarse

    def copy(self) -> "Maps":
        """Return maps that stay valid after the fit's next iteration."""
        if self._copy is None:
            return self
        copied = self._copy()
        copied.intensities = self.intensities
        return copied

    @property
    def nbytes(self) -> int:
        """The memory that a copy holds, beside what all states of the run share."""
        # Maps that copy their buffers report those alone, since the copy starts without the components.
        copies_buffers = self._copy is not None and self._nbytes > 0
        if self._components is None or copies_buffers:
            return self._nbytes
        return self._nbytes + self._components.nbytes
