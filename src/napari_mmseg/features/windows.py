"""Cut-off windows: the colours around a pixel, reduced by PCA."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.image import Image
from napari_mmseg.core.projection import Projection, leading_maps, oriented
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.superpixels import Superpixels
from napari_mmseg.features.colour import colour_maps

_SAMPLE = 10_000
_DIMENSIONS = 8
_NULL = 1e-8  # a direction with less than this share of the largest variance is rounding error
_PIECE = 1 << 13  # windows copied at a time


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    superpixels: Superpixels
    frames: list[np.ndarray]  # per frame, (F, pixels inside)
    points: np.ndarray  # (N, F) a sample of them


@dataclass(frozen=True, eq=False)
class Windows(FeatureSet):
    name = "windows"

    projection: Projection
    exposure: Exposure
    places: Annotated[np.ndarray, "J 4"] | None = None  # where components are regions: z, y, x and size

    @classmethod
    def fit(cls, image: Image, settings: Settings) -> tuple["Windows", WindowFeatures]:
        """The feature set, and its features of this image."""
        exposure = Exposure.of_image(image)
        projection, features = _measure(image, settings, exposure, None)
        return cls(projection, exposure), features

    def transform(self, image: Image, settings: Settings) -> WindowFeatures:
        return _measure(image, settings, self.exposure, self.projection)[1]

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        def axes(colours: np.ndarray) -> dict[str, np.ndarray]:
            features = _Window(colours, image).projected(np.arange(colours[0].size), self.projection)
            return leading_maps("window axis", features.reshape(-1, *colours.shape[1:]))

        return colour_maps(image, self.exposure, axes)


def _measure(
    image: Image, settings: Settings, exposure: Exposure, projection: Projection | None
) -> tuple[Projection, WindowFeatures]:
    superpixels, rng = Superpixels(image, exposure, settings), np.random.default_rng(settings.seed)
    views = [_Window(tiling.colours, image) for tiling in superpixels.tilings]
    pixels = [np.flatnonzero(tiling.canvas.inside) for tiling in superpixels.tilings]
    share = min(1, _SAMPLE / sum(map(len, pixels)))
    drawn = [rng.choice(len(inside), max(1, round(share * len(inside))), replace=False) for inside in pixels]
    parts = list(zip(views, pixels, drawn, strict=True))
    projection = projection or principal_axes(np.vstack([view.at(inside[some]) for view, inside, some in parts]))
    frames = [view.projected(inside, projection) for view, inside, _ in parts]
    points = np.hstack([features[:, some] for features, some in zip(frames, drawn, strict=True)])
    return projection, WindowFeatures(superpixels, frames, points.T.astype(np.float64))


class _Window:
    """5 × 5 pixels of a picture or 3 × 3 × 3 voxels of a volume, mirrored at the border."""

    def __init__(self, colours: np.ndarray, image: Image) -> None:
        """`colours` is (planes, Z, Y, X)."""
        size = (3, 3, 3) if len(image.spatial_axes) == 3 else (1, 5, 5)
        padded = np.pad(np.moveaxis(colours, 0, -1), [(side // 2,) for side in (*size, 1)], mode="symmetric")
        self._shape = colours.shape[1:]
        self._view = sliding_window_view(np.ascontiguousarray(padded), (*size, len(colours)))[:, :, :, 0]

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """(pixels, values) at flat indices."""
        return self._view[np.unravel_index(pixels, self._shape)].reshape(len(pixels), self._view[0, 0, 0].size)

    def projected(self, pixels: np.ndarray, projection: Projection) -> np.ndarray:
        """(F, pixels) at flat indices."""
        if len(projection.offset) != self._view[0, 0, 0].size:
            raise ValueError("A byy model fits either pictures or volumes, and this one was fitted on the other kind.")
        offset, matrix = projection.offset.astype(np.float32), projection.matrix.astype(np.float32)
        pieces = (pixels[start : start + _PIECE] for start in range(0, len(pixels), _PIECE))
        return np.hstack([matrix @ (self.at(piece) - offset).T for piece in pieces])


def principal_axes(windows: np.ndarray) -> Projection:
    """The leading directions of (N, P) sample windows. They are not whitened, so they keep the unit of ΔE."""
    offset = windows.mean(axis=0, dtype=np.float64)
    centred = windows - offset
    variances, axes = np.linalg.eigh(centred.T @ centred)
    count = np.clip(np.count_nonzero(variances > _NULL * variances[-1]), 1, _DIMENSIONS)
    return Projection(offset, oriented(axes.T[::-1][:count]))
