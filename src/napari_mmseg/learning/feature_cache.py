"""What training and prediction need to know of one image. None of it has to be computed again for a new stroke."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import Region, relative, whole_of, widened
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.features.bank import Bank, QuantisedFeatures
from napari_mmseg.kernels.tally import relabel
from napari_mmseg.learning.borders import interior_mask
from napari_mmseg.learning.threshold_splits import ThresholdSplit, apply_splits
from napari_mmseg.learning.training_pixels import PixelSamples
from napari_mmseg.methods.base import Method
from napari_mmseg.mm.line_process import BLUR_STEPS, weighted_grid

# An edge weight depends on the pixels up to this far away.
_EDGE_MARGIN = BLUR_STEPS + 1


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """An image with its base labels, its features and its edge weights."""

    image: Image
    base_labels: np.ndarray
    quantised_features: QuantisedFeatures
    grid: Grid  # The links between neighbouring pixels hold the edge weights ⟨u⟩.

    @classmethod
    def compute(
        cls,
        image: Image,
        base_labels: np.ndarray,
        bank: Bank,
        edge_scale: float,
        settings: Settings,
        core: Region | None = None,
        slack: np.ndarray | int = 0,
    ) -> "FeatureCache":
        """Compute the features and edge weights of an image, with a bank and an edge scale that are already fitted.

        With `core`, the cache and `base_labels` are of that region alone. `slack` is as for `Bank.features_within`.
        """
        core = core or whole_of(image.shape)
        quantised_features = bank.transform(image, settings, core, slack)
        wide = widened(core, np.where(image.couplings, _EDGE_MARGIN, 0), image.shape)
        grid = weighted_grid(brightness_plane(image.read(wide), bank, settings.threads), edge_scale)
        if wide != core:
            grid = _cropped(grid, relative(core, wide), image.couplings)
        return cls(image if core == whole_of(image.shape) else image.read(core), base_labels, quantised_features, grid)

    @cached_property
    def is_interior(self) -> np.ndarray:
        """True at the pixels that are far from any border of the base result."""
        return interior_mask(self.base_labels, self.image.couplings)

    def samples_at(self, pixels: np.ndarray) -> PixelSamples:
        """Return what lies at these flat indices."""
        features = self.quantised_features.flattened[:, pixels]
        return PixelSamples(features, self.base_labels.flat[pixels], self.is_interior.flat[pixels])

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
        features = self.quantised_features._replace(values=self.quantised_features.values[:, *region])
        grid = _cropped(self.grid, region, self.image.couplings)
        return FeatureCache(self.image.read(region), self.base_labels[region], features, grid)

    def blank(self, image: Image, couplings: tuple[float, ...]) -> "FeatureCache":
        """Return a cache like this one for another image, which `paste` then fills."""
        values = np.zeros((len(self.quantised_features.values), *image.shape), np.uint8)
        grid = Grid(image.inside, couplings, self.grid.threads)
        grid = grid.with_links(grid.links, self.grid.full_link)
        return FeatureCache(
            image, np.zeros(image.shape, np.uint8), self.quantised_features._replace(values=values), grid
        )

    def paste(self, part: "FeatureCache", region: Region) -> None:
        self.base_labels[region] = part.base_labels
        self.quantised_features.values[:, *region] = part.quantised_features.values
        for axis, links in zip(part.grid.axes, part.grid.shaped(part.grid.links), strict=True):
            self.grid.shaped(self.grid.links)[self.grid.axes.index(axis)][region] = links


def base_labels_within(
    image: Image, core: Region, halo: np.ndarray, method: Method, model: Model, settings: Settings
) -> np.ndarray:
    """Return the labels that a base model gives a region of an image, when it sees a halo around that region."""
    wide = widened(core, halo, image.shape)
    model = replace(model, settings=model.settings.changed(threads=settings.threads))
    maps = method.label_region(image.read(wide), model, relative(core, wide))
    return relabel(np.ascontiguousarray(maps.components), np.append(0, model.component_class + 1))


def brightness_plane(image: Image, bank: Bank, threads: int | None) -> Planes:
    """Return the image's brightness, whose differences between neighbours give the edge weights ⟨u⟩."""
    grid = Grid(image.inside, image.couplings, threads)
    brightness = next(bank.colour_planes(image))
    return Planes(grid, grid.flat(brightness[None]))


def _cropped(whole: Grid, region: Region, couplings: tuple[float, ...]) -> Grid:
    grid = Grid(whole.shaped(whole.inside)[region], couplings, whole.threads)
    # A region that is one pixel thick along an axis has no links along that axis.
    remaining_axes = [whole.axes.index(axis) for axis in grid.axes]
    edge_weights = whole.shaped(whole.links)[:, *region][remaining_axes]
    return grid.with_links(grid.links * grid.flat(edge_weights, np.uint8), whole.full_link)
