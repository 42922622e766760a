"""The part of a result in tiles that is on screen, as a state in memory with all its maps."""

from collections.abc import Generator
from functools import partial

import numpy as np

from napari_mmseg.core.image import Image, at
from napari_mmseg.core.limits import memory_limit
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.regions import Region, fitting_piece, relative, shape_of, shrunk, subdivide, widened
from napari_mmseg.core.state import Progress, State
from napari_mmseg.core.workers import run_locally
from napari_mmseg.learning.lazy_features import LazyFeatures
from napari_mmseg.learning.prediction import predict, smoothing_margin
from napari_mmseg.scale.state import TiledState
from napari_mmseg.scale.tiles import Tiler

_MOST_PIXELS, _BLOCK_PIXELS = 2048**2, 512**2
# The maps of a region take this many bytes per pixel, and this many more for each component, when they are shown.
_PIXEL_BYTES, _COMPONENT_BYTES = 24, 24
_MEMORY_SHARE = 0.4


def within_memory(state: TiledState, region: Region) -> Region:
    """Return a region or, if its maps would take too much memory, the largest part around its centre that fits."""
    return shrunk(region, most_pixels(state))


def most_pixels(state: TiledState) -> float:
    """Return the size of the largest region that can be looked at."""
    n_features = 0 if state.maps.features is None else state.maps.features.bank.n_features
    pixel_bytes = _PIXEL_BYTES + _COMPONENT_BYTES * len(state.model.component_class) + n_features
    return min(_MOST_PIXELS, _MEMORY_SHARE * memory_limit() / pixel_bytes)


def has_drafts(state: TiledState) -> bool:
    """Tell whether `look_at` smooths a slice only within itself, where the tiles also smooth across slices."""
    return state.maps.features is not None and len(state.source.spatial_axes) == 3


def look_at(state: TiledState, region: Region) -> Generator[Progress, None, State]:
    """Return the state of a region.

    A learnt model's features are those of the whole volume. But smoothing its probabilities across slices would need
    the features of some forty slices for each one that is shown, so a single slice is smoothed only within itself.
    """
    tiler, features = state.maps.tiler, state.maps.features
    image, maps = yield from _of_tiles(tiler, region) if features is None else _of_features(tiler, features, region)
    return State(image, maps, state.model, state.history, state.stop_reason, keeps_ids=True)


def _of_features(tiler: Tiler, lazy: LazyFeatures, region: Region) -> Generator[Progress, None, tuple[Image, Maps]]:
    model, classifier = tiler.model, tiler.model.feature_set()
    couplings = tuple(np.where(np.array(shape_of(region)) > 1, tiler.source.couplings, 0))
    wide = widened(region, smoothing_margin(couplings, model), tiler.source.shape)
    features = yield from lazy.of_region(wide)
    features = features.with_splits(len(classifier.base_model.classes), classifier.threshold_splits)
    *_, maps = predict(features, model, None if tiler.strokes is None else tiler.strokes[wide])
    return features.image.read(relative(region, wide)), maps.cropped(relative(region, wide))


def _of_tiles(tiler: Tiler, region: Region) -> Generator[Progress, None, tuple[Image, Maps]]:
    shape, n_components = shape_of(region), len(tiler.model.component_class)
    piece = fitting_piece(shape, _BLOCK_PIXELS, lambda piece: tiler.bytes_for(piece) <= tiler.tile_bytes)
    blocks, components = subdivide(region, piece), np.zeros(shape, np.uint8)
    posterior, local_weights = np.zeros((2, n_components, *shape), np.float32)
    edge_strength = np.zeros(shape, np.float32)
    wholes: list[np.ndarray] = [components, posterior, local_weights, edge_strength]
    yield Progress("labelling the view", 0)
    for done, parts in enumerate(run_locally(partial(_all_maps, tiler), blocks, tiler.threads), 1):
        for whole, part in zip(wholes, parts, strict=False):
            at(whole, relative(blocks[done - 1], region))[...] = 0 if part is None else part
        yield Progress("labelling the view", done / len(blocks))
    return tiler.source.read(region), Maps(
        lambda: components,
        posterior=lambda: posterior,
        local_weights=lambda: local_weights,
        edge_strength=lambda: edge_strength,
    )


def _all_maps(tiler: Tiler, block: Region) -> list[np.ndarray | None]:
    """Return copies, since a view would keep the maps of the whole halo in memory."""
    maps = tiler.label(block, *tiler.read(block))
    if maps is None:
        return []
    computations = (lambda: maps.components, maps.posterior, maps.local_weights, maps.edge_strength)
    return [None if (values := compute()) is None else values.copy() for compute in computations]
