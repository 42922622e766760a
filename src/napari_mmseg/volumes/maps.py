"""The maps of a result that can be saved, each as a function that computes any region of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from napari_mmseg.core.regions import Region
from napari_mmseg.core.source import load_region
from napari_mmseg.core.state import State, Steps
from napari_mmseg.core.workers import run_all, run_locally
from napari_mmseg.files.tiff_write import rgb_of
from napari_mmseg.scale.state import TiledState
from napari_mmseg.volumes.blocks import Blocks
from napari_mmseg.volumes.lighting import EvenLight
from napari_mmseg.volumes.partial_volumes import Unmixing

MapKind = Literal["posterior", "fractions", "unshaded"]

_SHOWN_PERCENTILES = (0.5, 99.5)
_SAMPLED_PIXELS = 2**22  # at most, for the percentiles


@dataclass(frozen=True, eq=False)
class BlockMaps:
    """A stack of maps. `compute` gives a region of them all, with the maps as its first axis."""

    compute: Callable[[Region], np.ndarray]
    count: int
    piece: tuple[int, ...]  # the shape of the regions that are best to compute
    threads: int
    names: Sequence[str] = ()
    colours: Sequence[str] = ()  # Only maps from 0 to 1 have them.
    dtype: type = np.float32
    run: Callable = run_locally  # or `run_all`, if `compute` can go to a cluster


def posterior_maps(state: State) -> BlockMaps:
    if (posterior := state.posterior) is None:
        raise ValueError(f"The preset {state.settings.preset} has no posterior.")
    compute, names, colours = partial(_region_of, posterior), state.model.names, state.model.colours
    if isinstance(state, TiledState):
        tiler = state.maps.tiler
        # A tile's maps are copied as its components are summed, and two more wait for each thread to be written.
        map_bytes = 4 * len(state.model.component_class) * math.prod(tiler.tile)
        threads = tiler.source.thread_count(tiler.threads, tiler.tile_bytes + 6 * map_bytes)
        return BlockMaps(compute, len(names), tiler.tile, threads, names, colours, run=run_all)
    return BlockMaps(compute, len(names), Blocks(state).piece, 1, names, colours)


def fraction_maps(unmixing: Unmixing) -> BlockMaps:
    blocks, model = unmixing.blocks, unmixing.blocks.state.model
    return BlockMaps(unmixing.fractions, len(model.names), blocks.piece, blocks.threads, model.names, model.colours)


def unshaded_maps(state: State) -> BlockMaps:
    light = EvenLight(state)
    return BlockMaps(light.read, state.image.n_channels, light.blocks.piece, light.blocks.threads)


def overlay_map_steps(state: State, opacity: float) -> Steps[BlockMaps]:
    """Return the red, green and blue of the classes' colours over the image in grey."""
    blocks = Blocks(state, 32 + 8 * state.image.n_channels)
    yield from blocks.prepare()
    low, high = yield from _shown_range(blocks)
    colours = rgb_of(["#000000", *state.model.colours]).T
    table = (opacity * colours[..., None] + (1 - opacity) * np.arange(256)).round().astype(np.uint8)

    def blend(region: Region) -> np.ndarray:
        image = blocks.image(region)
        values = np.where(image.inside, image.intensity, low).astype(np.float64, copy=False)
        grey = (np.clip((values - low) / (high - low or 1), 0, 1) * 255).astype(np.uint8)
        return table.reshape(3, -1).take(blocks.labels(region) * np.uint16(256) + grey, axis=1)

    return BlockMaps(blend, 3, blocks.piece, blocks.threads, dtype=np.uint8)


def _shown_range(blocks: Blocks) -> Steps[tuple[np.float64, np.float64]]:
    """Return the values that are shown as black and as white."""
    stride, samples = math.ceil(math.prod(blocks.state.image.shape) / _SAMPLED_PIXELS), []

    def sample(region: Region) -> np.ndarray:
        image = blocks.image(region)
        return image.intensity[image.inside][:: stride | 1].astype(np.float64)  # An even stride would follow columns.

    yield from blocks.run("finding the contrast", sample, blocks.regions(), lambda _, values: samples.append(values))
    low, high = np.percentile(np.concatenate(samples), _SHOWN_PERCENTILES)
    return low, high


def _region_of(maps: np.ndarray, region: Region) -> np.ndarray:
    return load_region(maps, (slice(None), *region))
