"""Arrays on disk, for results that are too large for memory and that are needed only while the program runs."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike


def scratch_array(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike, within: Path | None = None) -> Any:
    """Return a compressed Zarr array of zeros, whose folder is deleted when nothing refers to the array any more.

    The folder is made `within` another, or else among the system's temporary files.
    """
    import zarr

    folder = tempfile.mkdtemp(prefix="mmseg-", dir=within)
    array = zarr.create_array(folder, shape=shape, chunks=tuple(map(min, chunks, shape)), dtype=dtype)
    weakref.finalize(array, shutil.rmtree, folder, ignore_errors=True)
    return array
