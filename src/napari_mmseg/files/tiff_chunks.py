"""A compressed TIFF as a Zarr array, which decodes only the strips or tiles that are asked for."""

from typing import Any

import zarr
from tifffile import TiffPageSeries
from zarr.storage import WrapperStore


class _WholeChunks(WrapperStore):
    """Zarr asks for ranges of a chunk's bytes, which tifffile's store refuses."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await self._store.get(key, prototype)
        return chunk if chunk is None or byte_range is None else chunk[byte_range.start : byte_range.end]


def chunked(image: TiffPageSeries, level: int) -> Any:
    """It opens the file again whenever it reads."""
    return zarr.open_array(_WholeChunks(image.aszarr(level=level)), mode="r")
