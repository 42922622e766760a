"""Square cells of pixels. A texture shows only over a window, so its features are kept once per cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid, reaches


@dataclass(frozen=True, eq=False)
class Cells:
    image: Image
    pitch: int  # the side of a cell, in pixels of the finest axis

    @cached_property
    def steps(self) -> tuple[int, ...]:
        return tuple(reaches(self.pitch, self.image.couplings).tolist())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(-(-size // step) for size, step in zip(self.image.shape, self.steps, strict=True))

    @cached_property
    def index(self) -> np.ndarray:
        """Each pixel's cell as a flat index, or −1 outside the mask."""
        index = np.arange(np.prod(self.shape), dtype=np.int32).reshape(self.shape)
        for axis, (size, step) in enumerate(zip(self.image.shape, self.steps, strict=True)):
            index = index.take(np.arange(size) // step, axis)
        index[~self.image.inside] = -1
        return index

    @cached_property
    def areas(self) -> np.ndarray:
        return np.bincount(self.index.ravel() + 1, minlength=np.prod(self.shape) + 1)[1:].reshape(self.shape)

    def holding(self, planes: np.ndarray) -> Image:
        """Wrap (planes, *shape) values as an image that has one pixel per cell."""
        spacing = tuple(np.multiply(self.image.spacing, self.steps).tolist())
        return Image(planes, self.areas > 0, spacing, self.image.time_axis)

    def means(self, sums: np.ndarray) -> np.ndarray:
        """Turn (planes, cells) sums over the pixels into (planes, *shape) means."""
        return np.divide(sums.reshape(-1, *self.shape), np.maximum(self.areas, 1), dtype=np.float32, order="C")

    def blurred(self, planes: np.ndarray, steps: int) -> np.ndarray:
        """Blur (planes, *shape) values by steps of diffusion, which stays inside the mask and the frame."""
        image = self.holding(planes)
        grid = Grid(image.inside, image.couplings, threads=1)
        return grid.shaped(diffuse(grid, grid.flat(planes), steps))

    def picked(self, values: np.ndarray) -> np.ndarray:
        """Sample an image-shaped map at the middle of each cell, or at the image's edge if the cell is cut short."""
        lines = (np.arange(count) * step + step // 2 for count, step in zip(self.shape, self.steps, strict=True))
        return values[np.ix_(*(np.minimum(line, size - 1) for line, size in zip(lines, values.shape, strict=True)))]

    def lifted(self, plane: np.ndarray) -> np.ndarray:
        """Interpolate one value per cell to the pixels, with 0 outside the mask."""
        if self._cover is None:
            return self._interpolated(plane) * self.image.inside
        return self._interpolated(plane * (self.areas > 0)) / self._cover * self.image.inside

    @cached_property
    def _cover(self) -> np.ndarray | None:
        return None if self.areas.all() else np.maximum(self._interpolated(self.areas > 0), np.float32(1e-9))

    def _interpolated(self, plane: np.ndarray) -> np.ndarray:
        plane = plane.astype(np.float32)
        # The last axis goes first, while the array is small: taking along it is slowest.
        for axis, (size, step) in reversed(list(enumerate(zip(self.image.shape, self.steps, strict=True)))):
            if step > 1:
                places = np.clip((np.arange(size) + 0.5) / step - 0.5, 0, plane.shape[axis] - 1)
                rises = np.diff(plane, axis=axis, append=np.float32(0)).take(places.astype(int), axis)
                rises *= (places % 1).astype(np.float32).reshape(-1, *[1] * (plane.ndim - axis - 1))
                plane = plane.take(places.astype(int), axis)
                plane += rises
        return plane
