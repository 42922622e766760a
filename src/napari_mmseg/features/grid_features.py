"""The base of the feature sets whose sites lie on a grid, of pixels or of cells."""

from dataclasses import dataclass

from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.image import Image
from napari_mmseg.core.projection import Projection, project
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.cells import Cells
from napari_mmseg.core.sites.grid import Grid, Planes


@dataclass(frozen=True, eq=False)
class GridFeatures(FeatureSet):
    """Works in two stages: `measure` computes planes from an image, and `project` reduces them to a few features."""

    projection: Projection

    def transform(self, image: Image, settings: Settings) -> Planes:
        return self.project(self.measure(image, settings), settings.threads)

    def cells(self, image: Image) -> Cells | None:
        """Return the cells that serve as sites, or None if the sites are the pixels."""
        return None

    def measure(self, image: Image, settings: Settings) -> Image:
        """Return an image that has a pixel for each site, and a channel for each measured plane."""
        return image

    def project(self, measured: Image, threads: int | None, step: int = 1) -> Planes:
        """Return the features of measured planes, or of a part of them that holds every `step`-th site."""
        grid = Grid(measured.inside, measured.couplings, threads, self.site_distance(step))
        return Planes(grid, project(measured.channels, self.projection, grid))

    @property
    def neighbour_distance(self) -> int:
        """How many sites apart neighbours are."""
        return 1

    def site_distance(self, step: int) -> int:
        """Return how far apart neighbours are in a part that holds every `step`-th site."""
        return max(self.neighbour_distance // step, 1)
