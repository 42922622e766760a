"""The state of a run on an image beyond memory. Its maps are dask arrays, computed tile by tile when they are read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dask.array
import numpy as np

from napari_mmseg.analysis.classes import LabelMoments, label_moments
from napari_mmseg.history import History
from napari_mmseg.image import Image
from napari_mmseg.scale.lazy import lazy_map
from napari_mmseg.scale.light import field_over, with_shading
from napari_mmseg.scale.regions import Region, shape_of
from napari_mmseg.scale.source import Source
from napari_mmseg.scale.tiles import Tiler
from napari_mmseg.scale.workers import run_all
from napari_mmseg.state import Maps, State
from napari_mmseg.tally import relabel


class TiledMaps(Maps):
    def __init__(self, tiler: Tiler) -> None:
        self.tiler = tiler

    def compute_components(self) -> Any:
        return self.lazy(partial(_components, self.tiler), np.uint8)

    def posterior(self) -> Any:
        return self._float_map("posterior", len(self.tiler.model.owners))

    def local_weights(self) -> Any:
        return self._float_map("local_weights", len(self.tiler.model.owners))

    def edge_strength(self) -> Any:
        return self._float_map("edge_strength", None)

    def shading(self) -> Any:
        return self.tiler.model.gaussians().shading and self.lazy(partial(_brightness, self.tiler), np.float32)

    def lazy(self, compute: Callable[[Region], np.ndarray], dtype: Any, planes: int | None = None) -> Any:
        return lazy_map(compute, self.tiler.source.shape, self.tiler.tile, dtype, planes)

    def _float_map(self, name: str, planes: int | None) -> Any:
        return self.lazy(partial(_float_map, self.tiler, name, planes), np.float32, planes)


@dataclass(frozen=True, eq=False)
class TiledState(State):
    maps: TiledMaps
    sample: State | None = None  # of the patches that the classes were fitted on
    activity: str = ""  # a phrase for users
    progress: float | None = None  # of the activity, where its end is known

    @classmethod
    def of(cls, tiler: Tiler, history: History, stop_reason: str | None, **more: Any) -> "TiledState":
        return cls(_lazy_image(tiler), TiledMaps(tiler), tiler.model, history, stop_reason, keeps_ids=True, **more)

    @cached_property
    def labels(self) -> Any:
        return self.maps.lazy(partial(_labels, self.maps.tiler, self._lookup), np.uint8)

    @property
    def frame_moments(self) -> list[LabelMoments]:
        """Per frame; an image without a time axis has one. Unless the labels were saved, this labels every tile."""
        if "measured" not in vars(self):
            for _ in self.label_all():
                pass
        return vars(self)["measured"]

    def label_all(self, store: Any = None) -> Iterator[float]:
        """Label and measure every tile, and assign the labels to `store` if there is one. Yields the fraction done.

        This thread does the assigning, since the workers of a cluster may not see the store's folder.
        """
        tiler = self.maps.tiler
        blocks = tiler.source.blocks(tiler.tile)
        work = partial(_label_block, tiler, self._lookup, self.n_classes)
        frames: dict[int, LabelMoments] = {}
        results = run_all(work, blocks, tiler.threads)
        for done, (labels, measured) in enumerate(results, 1):
            if store is not None:
                store[blocks[done - 1]] = labels
            for frame, moments in measured.items():
                frames[frame] = frames[frame] + moments if frame in frames else moments
            if done == len(blocks):
                vars(self)["measured"] = [frames[frame] for frame in sorted(frames)]
            yield done / len(blocks)

    def with_classes(self, n_classes: int) -> State:
        if n_classes == self.n_classes or self.sample is None:
            return super().with_classes(n_classes)
        sample = self.sample.with_classes(n_classes)
        model = with_shading(replace(sample.model, settings=self.settings), self.model.gaussians().shading)
        return replace(self, maps=TiledMaps(Tiler.of(self.maps.tiler.source, model)), fitted=model, sample=sample)

    @property
    def _lookup(self) -> np.ndarray:
        return np.append(0, self.model.owners + 1)

    def _per_class(self, per_component: Any) -> Any:
        owners = self.model.owners
        return dask.array.stack([per_component[owners == index].sum(axis=0) for index in range(self.n_classes)])


def _lazy_image(tiler: Tiler) -> Image:
    source, tile, layout = tiler.source, tiler.tile, tiler.source.layout
    channels = lazy_map(partial(_field, source, "channels"), source.shape, tile, source.dtype, layout.n_channels)
    inside = lazy_map(partial(_field, source, "inside"), source.shape, tile, bool, None)
    return Image(channels, inside, layout.spacing, layout.time_axis)


def _label_block(
    tiler: Tiler, lookup: np.ndarray, n_classes: int, block: Region
) -> tuple[np.ndarray, dict[int, LabelMoments]]:
    components, image = tiler.components(block)
    labels, time = relabel(components, lookup), image.time_axis
    if time is None:
        return labels, {0: label_moments(labels, image.channels, n_classes)}
    frames = zip(np.moveaxis(labels, time, 0), np.moveaxis(image.channels, time + 1, 0), strict=True)
    return labels, {frame: label_moments(*both, n_classes) for frame, both in enumerate(frames, block[time].start)}


def _field(source: Source, name: str, region: Region) -> np.ndarray:
    return getattr(source.read(region), name)


def _components(tiler: Tiler, region: Region) -> np.ndarray:
    return tiler.components(region)[0]


def _labels(tiler: Tiler, lookup: np.ndarray, region: Region) -> np.ndarray:
    return relabel(_components(tiler, region), lookup)


def _brightness(tiler: Tiler, region: Region) -> np.ndarray:
    shading = tiler.model.gaussians().shading
    assert shading is not None
    field = field_over(shading, tiler.source, region) * np.float32(shading.direction.mean())
    return np.broadcast_to(field, shape_of(region))


def _float_map(tiler: Tiler, name: str, planes: int | None, region: Region) -> np.ndarray:
    out = np.zeros(shape_of(region) if planes is None else (planes, *shape_of(region)), np.float32)
    tiler.fill(out, region, *tiler.read(region), lambda maps: getattr(maps, name)())
    return out
