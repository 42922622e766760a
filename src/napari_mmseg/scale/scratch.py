"""Arrays on disk, for results that are too large for memory and that are needed only while the program runs."""

import math
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_mmseg.core.regions import Region, cells_in, cover, shape_of
from napari_mmseg.files.atomic import new_folder

# Chunks are small, so that a block's halo brings in little else. Zarr takes too long over each chunk for that.
_CHUNK_SIDES = {2: 256, 3: 32}
_OFFSET = np.dtype("<i8")


class Folder:
    """A folder that is there for as long as something refers to this object."""

    def __init__(self, path: Path, is_temporary: bool) -> None:
        self.path = path
        if is_temporary:
            weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)

    @classmethod
    def temporary(cls) -> "Folder":
        return cls(Path(tempfile.mkdtemp(prefix="mmseg-")), is_temporary=True)


def scratch_array(shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike, within: Path | None = None) -> Any:
    """Return a compressed Zarr array of zeros, whose folder is deleted when nothing refers to the array any more.

    The folder is made `within` another, or else among the system's temporary files.
    """
    import zarr

    folder = Path(tempfile.mkdtemp(prefix="mmseg-")) if within is None else new_folder(within, "")
    array = zarr.create_array(folder, shape=shape, chunks=tuple(map(min, chunks, shape)), dtype=dtype)
    weakref.finalize(array, shutil.rmtree, folder, ignore_errors=True)
    return array


def scratch_column(length: int, dtype: DTypeLike) -> np.ndarray:
    """Return a 1-D array that is mapped from a temporary file, so that it takes no memory that is needed elsewhere."""
    with tempfile.TemporaryFile(prefix="mmseg-") as file:
        return np.memmap(file, dtype, "w+", shape=length).view(np.ndarray)


def packed(block: np.ndarray) -> bytes:
    """Return the file for one block of a `BlockFiles`: where each chunk starts, and then the compressed chunks."""
    from imagecodecs import blosc_encode

    options: dict[str, Any] = {"compressor": "lz4", "typesize": block.itemsize, "shuffle": 1, "numthreads": 1}
    regions = cover(block.shape, [_CHUNK_SIDES[block.ndim]] * block.ndim)
    chunks = [blosc_encode(block[region].tobytes(), 5, **options) for region in regions]
    starts = np.cumsum([_OFFSET.itemsize * (len(chunks) + 1), *map(len, chunks)]).astype(_OFFSET)
    return b"".join([starts.tobytes(), *chunks])


@dataclass(frozen=True, eq=False)
class BlockFiles:
    """A 2-D or 3-D array with one file for each block, from which any region can be read."""

    folder: Folder
    ending: str  # of the files' names, which start with the numbers of their blocks
    shape: tuple[int, ...]
    piece: tuple[int, ...]  # the shape of the blocks
    dtype: np.dtype

    def __getitem__(self, region: Region) -> np.ndarray:
        from imagecodecs import blosc_decode

        values, side = np.empty(shape_of(region), self.dtype), _CHUNK_SIDES[len(region)]
        for number, block in cells_in(region, self.shape, self.piece):
            with (self.folder.path / f"{number}{self.ending}").open("rb", buffering=0) as file:
                starts = np.frombuffer(file.read(_OFFSET.itemsize * (_count_chunks(block, side) + 1)), _OFFSET).tolist()
                for chunk in product(*_lines_of_chunks(block, region)):
                    offsets, shape, source, target = zip(*chunk, strict=True)
                    place = sum(offsets)
                    file.seek(starts[place])
                    raw = blosc_decode(file.read(starts[place + 1] - starts[place]), numthreads=1)
                    values[target] = np.ndarray(shape, self.dtype, raw)[source]
        return values


def _lines_of_chunks(block: Region, region: Region) -> list[list[tuple[int, int, slice, slice]]]:
    """Return for each axis the chunks of a block that meet a region. There are too many to work out one by one.

    Each has its term of the chunk's place in the file, its length, and the part in common as an index into the chunk
    and into the region.
    """
    side, lines = _CHUNK_SIDES[len(block)], []
    for axis, (own, wanted) in enumerate(zip(block, region, strict=True)):
        stride, line = _count_chunks(block[axis + 1 :], side), []
        for place, start in enumerate(range(own.start, own.stop, side)):
            stop = min(start + side, own.stop)
            low, high = max(start, wanted.start), min(stop, wanted.stop)
            if low < high:
                parts = slice(low - start, high - start), slice(low - wanted.start, high - wanted.start)
                line.append((place * stride, stop - start, *parts))
        lines.append(line)
    return lines


def _count_chunks(block: Region, side: int) -> int:
    return math.prod(-(-size // side) for size in shape_of(block))
