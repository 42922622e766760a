"""Features on a grid of pixels or cells, and the feature sets that give them."""

from dataclasses import dataclass

from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.image import Image
from napari_mmseg.core.projection import Projection, project
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.cells import Cells
from napari_mmseg.core.sites.grid import Grid, Planes


@dataclass(frozen=True, eq=False)
class GridFeatures(FeatureSet):
    """Measures planes on an image, and projects them on a few axes."""

    projection: Projection

    def transform(self, image: Image, settings: Settings) -> Planes:
        return self.project(self.measure(image, settings), settings.threads)

    def cells(self, image: Image) -> Cells | None:
        """The sites, where they are not the pixels."""
        return None

    def measure(self, image: Image, settings: Settings) -> Image:
        """An image with a pixel per site, and a channel per plane."""
        return image

    def project(self, measured: Image, threads: int | None, is_thinned: bool = False) -> Planes:
        """The features of measured planes, or of a part of them. A thinned part lacks the pixels between neighbours."""
        grid = Grid(measured.inside, measured.couplings, threads, 1 if is_thinned else self.neighbour_distance)
        return Planes(grid, project(measured.channels, self.projection, grid))

    @property
    def neighbour_distance(self) -> int:
        """How many sites apart neighbours are."""
        return 1
