"""A dask array from a function that computes any region."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mmseg.core.regions import Region


def lazy_map(
    compute: Callable[[Region], np.ndarray],
    shape: tuple[int, ...],
    tile: tuple[int, ...],
    dtype: Any,
    planes: int | None,
) -> Any:
    """Return a dask array with one chunk per tile. With `planes`, `compute` returns that many maps, stacked."""
    import dask.array  # slow to import, and most runs never need it

    leading = () if planes is None else (planes,)
    view = _RegionArray(compute, len(leading), (*leading, *shape), np.dtype(dtype))
    return dask.array.from_array(view, (*leading, *tile), name=False, meta=np.empty(0, dtype))


@dataclass(frozen=True, eq=False)
class _RegionArray:
    """An array-like object that computes only the region that is indexed.

    dask passes a slice of a chunk on to this object, so one plane of a volume costs only that plane and its halo.
    """

    compute: Callable[[Region], np.ndarray]
    n_leading: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        index = (*index, *[slice(None)] * (self.ndim - len(index)))
        region, within = [], list(index[: self.n_leading])
        for size, part in zip(self.shape[self.n_leading :], index[self.n_leading :], strict=True):
            picks = np.arange(*part.indices(size)) if isinstance(part, slice) else np.asarray(part) % size
            first, last = (int(picks.min()), int(picks.max())) if picks.size else (0, 0)
            region.append(slice(first, last + 1))
            if isinstance(part, slice):
                within.append(slice(None, None if picks.size else 0, part.step))
            else:
                within.append(picks - first)
        return self.compute(tuple(region))[tuple(within)]
