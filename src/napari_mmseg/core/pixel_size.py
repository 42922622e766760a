"""The size of the pixels that a model's filters are made for, and how far filters can follow another size."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from napari_mmseg.core.image import Raster

# A zoom is the factor by which filters are widened, in pixels, to keep their physical size. It is above 1 for finer
# pixels. Pixels that are much coarser have lost the detail that the filters were fitted on.
MIN_ZOOM, MAX_ZOOM = 1 / 2.1, 4.2
Zoom = Annotated[float, Field(ge=MIN_ZOOM, le=MAX_ZOOM)]
# Features that cannot be widened accept pixels that are larger or smaller by this factor.
_TOLERANCE = 1.1
# Sizes that differ by less than this fraction are the same size, as two files have rounded it.
_ROUNDING = 0.02


@dataclass(frozen=True)
class PixelSize:
    """The spacing along an image's finest axis. Filters along the other axes follow the image's own spacing."""

    length: Annotated[float, Field(gt=0)]
    unit: str | None = None  # Python's `spacing` has no unit, so it is taken to be in the unit of the other side.

    @classmethod
    def of(cls, raster: Raster, unit: str | None = None) -> Self | None:
        return cls.finest([raster.spacing[axis] for axis in raster.spatial_axes], unit)

    @classmethod
    def finest(cls, steps: list[float], unit: str | None) -> Self | None:
        """Return None if the size is not known. A spacing of 1 without a unit only gives the pixels' proportions."""
        length = min(steps, default=1.0)
        return None if length == 1 and unit is None else cls(float(length), unit)

    def __str__(self) -> str:
        return f"{self.length:.4g} {self.unit or ''}".strip()


def zoom_between(before: PixelSize | None, after: PixelSize | None) -> float:
    """Return the zoom from one size to another in the same unit. It is 1 if either size is not known."""
    zoom = 1.0 if before is None or after is None else before.length / after.length
    return 1.0 if abs(zoom - 1) < _ROUNDING else zoom


def checked_zoom(zoom: float) -> float:
    if not MIN_ZOOM <= zoom <= MAX_ZOOM:
        raise ValueError("its filters can follow only pixels from a quarter to twice the size that they were fitted on")
    return zoom


def require_same_size(factor: float, features: str) -> None:
    """Refuse another pixel size for features whose lengths are fixed in pixels."""
    if not 1 / _TOLERANCE <= factor <= _TOLERANCE:
        raise ValueError(f"{features} cannot follow another pixel size")
