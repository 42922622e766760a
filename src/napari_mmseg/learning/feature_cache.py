"""What training and prediction need to know of one image. None of it has to be computed again for a new stroke."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.regions import Region
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.features.bank import Bank, QuantisedFeatures
from napari_mmseg.learning.borders import interior_mask
from napari_mmseg.learning.threshold_splits import ThresholdSplit, apply_splits
from napari_mmseg.mm.line_process import weighted_grid


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """An image with its base labels, its features and its edge weights."""

    image: Image
    base_labels: np.ndarray
    quantised_features: QuantisedFeatures
    grid: Grid  # The links between neighbouring pixels hold the edge weights ⟨u⟩.

    @classmethod
    def compute(
        cls, image: Image, base_labels: np.ndarray, bank: Bank, edge_scale: float, settings: Settings
    ) -> "FeatureCache":
        """Compute the features and edge weights of an image, with a bank and an edge scale that are already fitted."""
        quantised_features = bank.transform(image, settings)
        grid = weighted_grid(brightness_plane(image, bank, settings.threads), edge_scale)
        return cls(image, base_labels, quantised_features, grid)

    @cached_property
    def is_interior(self) -> np.ndarray:
        """True at the pixels that are far from any border of the base result."""
        return interior_mask(self.base_labels, self.image.couplings)

    def with_splits(self, n_base_classes: int, splits: tuple[ThresholdSplit, ...]) -> "FeatureCache":
        """Return a copy in whose base labels each threshold split is a further class."""
        if not splits:
            return self
        labels = apply_splits(
            self.base_labels, self.is_interior, n_base_classes, splits, self.quantised_features, self.image.couplings
        )
        return replace(self, base_labels=labels)

    def crop(self, region: Region) -> "FeatureCache":
        """Return the cache of a region, with the features and edge weights that it has within the whole image."""
        image, whole = self.image.read(region), self.grid
        grid = Grid(image.inside, self.image.couplings, whole.threads)
        # A region that is one pixel thick along an axis has no links along that axis.
        remaining_axes = [whole.axes.index(axis) for axis in grid.axes]
        edge_weights = whole.shaped(whole.links)[:, *region][remaining_axes]
        grid = grid.with_links(grid.links * grid.flat(edge_weights, np.uint8), whole.full_link)
        features = self.quantised_features._replace(values=self.quantised_features.values[:, *region])
        return FeatureCache(image, self.base_labels[region], features, grid)


def brightness_plane(image: Image, bank: Bank, threads: int | None) -> Planes:
    """Return the image's brightness, whose differences between neighbours give the edge weights ⟨u⟩."""
    grid = Grid(image.inside, image.couplings, threads)
    brightness = next(bank.colour_planes(image))
    return Planes(grid, grid.flat(brightness[None]))
