"""napari's cache of the chunks that it has read in order to draw slices."""

from contextlib import suppress

from napari.utils import resize_dask_cache

from napari_mmseg.core.limits import memory_limit

_MEMORY_SHARE = 0.5  # Half of our default limit is a quarter of the machine's memory, which is napari's default.


def fit_cache_to_limit() -> None:
    """napari sizes its cache by the whole machine, whatever limit the user, a container or a Slurm job has set."""
    with suppress(ValueError):  # A limit that is mistyped is reported when a run starts.
        size = min(resize_dask_cache().cache.available_bytes, _MEMORY_SHARE * memory_limit())
        resize_dask_cache(int(size))
