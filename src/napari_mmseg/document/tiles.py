"""The labels of an image beyond memory, as a lazy pyramid that fills in while the tiles are labelled.

The state's own lazy labels would be computed whenever napari draws them, on the main thread.
"""

import threading
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np

from napari_mmseg.analysis.classes import LabelMoments, measured_axes
from napari_mmseg.core.image import Image
from napari_mmseg.scale.scratch import scratch_array

_COARSEST_SIDE = 2048
# napari loads the whole coarsest level for its 3-D view, so a volume is thinned until that has this many voxels.
_COARSEST_VOXELS, _LEAST_SIDE = 2**26, 128
_CHUNK_SIDE, _CHUNK_DEPTH = 512, 16


class Pyramid:
    """Compressed, in temporary folders that go when nothing shows them any more."""

    def __init__(self, image: Image) -> None:
        plane = measured_axes(image)[-2:]
        # Neighbouring tiles share chunks, and Windows cannot replace a chunk's file while it is read for drawing.
        self._lock = threading.Lock()
        self._levels: list[tuple[np.ndarray, Any]] = []
        steps = np.ones(len(image.shape), int)
        chunks = tuple(
            _CHUNK_SIDE if axis in plane else 1 if axis == image.time_axis else _CHUNK_DEPTH
            for axis in range(len(steps))
        )
        while True:
            shape = -(-np.array(image.shape) // steps)
            self._levels.append((steps.copy(), scratch_array(tuple(shape.tolist()), chunks, np.uint8)))
            side, voxels = shape[plane].max(), shape[measured_axes(image)].prod()
            if side <= _LEAST_SIDE or (side <= _COARSEST_SIDE and voxels <= _COARSEST_VOXELS):
                return
            steps[plane] *= 2

    def __setitem__(self, region: tuple[slice, ...], labels: np.ndarray) -> None:
        for steps, array in self._levels:
            pairs = list(zip(region, steps.tolist(), strict=True))
            picked = labels[tuple(slice(-part.start % step, None, step) for part, step in pairs)]
            if picked.size:
                with self._lock:
                    array[tuple(slice(-(-part.start // step), -(-part.stop // step)) for part, step in pairs)] = picked

    def levels(self) -> list[Any]:
        """Return the levels under new names, since their pixels change while the tiles are labelled."""
        return [dask.array.from_array(array, array.chunks, name=False, lock=self._lock) for _, array in self._levels]


@dataclass(frozen=True, eq=False)
class Tiles:
    levels: list[Any]
    moments: list[LabelMoments] | None  # per frame; None while the tiles are being labelled
