"""The windows of a frame from which its statistics are estimated, such as its noise and the size of its objects.

They depend on the labels alone, so a frame gets the same statistics in one piece and in blocks.
"""

import math
from dataclasses import dataclass

import numpy as np

from napari_mmseg.core.regions import Region, relative, shape_of, subdivide
from napari_mmseg.core.state import Steps
from napari_mmseg.kernels.boxes import cell_means
from napari_mmseg.scale.fields import Field, whole
from napari_mmseg.scale.passes import CELL_SIDES, Block, Made, Workspace

_PIXELS = 2**21  # in all the windows together. A frame of up to this size is its own sample.
_SIDES = {2: 512, 3: 64}  # of a window, by the number of axes
_MOST_WINDOWS = 16
_READ_PIXELS = 2**22


@dataclass(frozen=True, eq=False)
class Sample:
    shape: tuple[int, ...]  # of the frame
    sides: tuple[int, ...]  # of a window
    centres: np.ndarray  # (windows, axes)

    def windows(self, stride: int = 1) -> list[Region]:
        """Return the windows. With a stride they are that many times as wide, and one that is the frame is enough."""
        sides = np.minimum(np.multiply(self.sides, stride), self.shape)
        corners = np.unique(np.clip(self.centres - sides // 2, 0, self.shape - sides), axis=0)
        return [tuple(map(slice, corner.tolist(), (corner + sides).tolist())) for corner in corners]

    def of(self, field: Field) -> np.ndarray:
        """Return a field's values with one more axis, which counts the windows. It comes after any channels."""
        return np.stack([field[window] for window in self.windows()], axis=-len(self.shape) - 1)

    def wider(self, space: Workspace, mask: Field, stride: int) -> Steps[np.ndarray]:
        """As `of`, but with every `stride`-th pixel of wider windows, which are read piece by piece."""
        windows, ndim = self.windows(stride), len(self.shape)
        side = stride * max(int(_READ_PIXELS ** (1 / ndim)) // stride, 1)
        values = np.empty([len(windows), *(-(-size // stride) for size in shape_of(windows[0]))], bool)
        for own, window in zip(values, windows, strict=True):
            for piece in subdivide(window, [side] * ndim):
                place = tuple(slice(part.start // stride, -(-part.stop // stride)) for part in relative(piece, window))
                own[place] = mask[piece][(slice(None, None, stride),) * ndim]
                yield space.progress()
        return values

    def is_whole(self, stride: int) -> bool:
        return shape_of(self.windows(stride)[0]) == self.shape


def sample_around(space: Workspace, region: Field) -> Steps[Sample | None]:
    """Choose windows at random where a region meets its surroundings. An empty region has no sample."""
    shape, cell = region.shape, CELL_SIDES[len(region.shape)]
    done = yield from space.run("looking around", _shares, [(region, 0)], space.piece(shape, 0, 8), shrink=cell)
    shares = whole(done.maps[0]).astype(np.float64)
    if not shares.any():
        return None
    if math.prod(shape) <= _PIXELS:
        return Sample(shape, shape, np.zeros((1, len(shape)), int))
    sides = tuple(min(_SIDES[len(shape)], size) for size in shape)
    # A cell that the region fills says nothing of its outline, and is taken only for want of others.
    weights = (np.minimum(shares, 1 - shares).clip(0) + 1e-9 * shares).ravel()
    count = min(_PIXELS // math.prod(sides), _MOST_WINDOWS, int(np.count_nonzero(weights)))
    cells = np.random.default_rng(0).choice(len(weights), count, replace=False, p=weights / weights.sum())
    return Sample(shape, sides, np.transpose(np.unravel_index(cells, shares.shape)) * cell + cell // 2)


def _shares(block: Block, region: np.ndarray) -> Made:
    return Made([cell_means(region, [CELL_SIDES[region.ndim]] * region.ndim)])
