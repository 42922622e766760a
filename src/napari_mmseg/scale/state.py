"""The state of a run on an image beyond memory. Its maps are dask arrays, computed tile by tile when they are read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np

from napari_mmseg.core.feature_set import ShadingField
from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import Model
from napari_mmseg.core.moments import LabelMoments, frame_moments
from napari_mmseg.core.regions import Region, shape_of
from napari_mmseg.core.source import Source
from napari_mmseg.core.state import State
from napari_mmseg.core.workers import run_all
from napari_mmseg.kernels.tally import relabel
from napari_mmseg.scale.checkpoint import Checkpoint, Labelled
from napari_mmseg.scale.lazy import lazy_map
from napari_mmseg.scale.tiles import MapReader, Tiler


class TiledMaps(Maps):
    """Maps that are dask arrays. Their tasks hold only the tiler, so that they can be pickled for a cluster."""

    def __init__(self, tiler: Tiler) -> None:
        self.tiler, n_components = tiler, len(tiler.model.component_class)
        super().__init__(
            partial(_lazy, tiler, partial(_components, tiler), np.uint8),
            posterior=partial(_lazy_soft_map, tiler, methodcaller("posterior"), n_components),
            local_weights=partial(_lazy_soft_map, tiler, methodcaller("local_weights"), n_components),
            edge_strength=partial(_lazy_soft_map, tiler, methodcaller("edge_strength"), None),
        )


@dataclass(frozen=True, eq=False)
class TiledState(State):
    maps: TiledMaps
    sample: State | None = None  # the state of the sample that the classes were fitted on
    # `label_all` fills this list when it reaches the last tile.
    _measured_frames: list[LabelMoments] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, source: Source, model: Model, history: History, stop_reason: str | None) -> "TiledState":
        tiler = Tiler.of(source, model)
        return cls(_lazy_image(tiler), TiledMaps(tiler), model, history, stop_reason, keeps_ids=True)

    @classmethod
    def of_sample(cls, source: Source, sample: State) -> "TiledState":
        return replace(
            cls.of(source.excluding(sample.image.exclusion), sample.model, sample.history, sample.stop_reason),
            sample=sample,
        )

    @cached_property
    def labels(self) -> Any:
        return _lazy(self.maps.tiler, partial(_labels, self.maps.tiler, self._lookup), np.uint8)

    @property
    def frame_moments(self) -> list[LabelMoments]:
        """The statistics of each class, per frame. Unless `label_all` has run, reading this labels every tile."""
        if not self._measured_frames:
            for _ in self.label_all():
                pass
        return self._measured_frames

    def label_all(self, store: Any = None, checkpoint: Checkpoint | None = None) -> Iterator[float]:
        """Label and measure every tile, and assign the labels to `store` if there is one. Yields the fraction done.

        This thread does the assigning, since the workers of a cluster may not see the store's folder.
        Blocks that `checkpoint` holds are taken from it, and the others are added to it.
        """
        tiler = self.maps.tiler
        blocks = tiler.source.blocks(tiler.tile)
        work = partial(_label_block, tiler, self._lookup, self.n_classes)
        frames: dict[int, LabelMoments] = {}
        if checkpoint is None:
            results = run_all(work, blocks, tiler.threads)
        else:
            results = checkpoint.resumed(tiler, self._lookup, blocks).run(work, blocks, tiler.threads)
        for done, (labels, measured) in enumerate(results, 1):
            if store is not None:
                store[blocks[done - 1]] = labels
            for frame, moments in measured.items():
                frames[frame] = frames[frame] + moments if frame in frames else moments
            if done == len(blocks):
                self._measured_frames[:] = [frames[frame] for frame in sorted(frames)]
            yield done / len(blocks)

    def with_classes(self, n_classes: int) -> State:
        if n_classes == self.n_classes or self.sample is None:
            return super().with_classes(n_classes)
        sample = self.sample.with_classes(n_classes)
        tiler = Tiler.of(self.maps.tiler.source, sample.model)
        return replace(self, maps=TiledMaps(tiler), fitted=sample.model, sample=sample)

    @property
    def _lookup(self) -> np.ndarray:
        return np.append(0, self.model.component_class + 1)

    def _drawn_shading(self, shading: ShadingField) -> Any:
        tiler = self.maps.tiler
        return _lazy(tiler, partial(_brightness, tiler.source, shading), np.float32)

    def _per_class(self, per_component: Any) -> Any:
        component_class = self.model.component_class
        return np.stack([per_component[component_class == index].sum(axis=0) for index in range(self.n_classes)])


def _lazy(tiler: Tiler, compute: Callable[[Region], np.ndarray], dtype: Any, planes: int | None = None) -> Any:
    return lazy_map(compute, tiler.source.shape, tiler.tile, dtype, planes)


def _lazy_soft_map(tiler: Tiler, take: MapReader, planes: int | None) -> Any:
    return _lazy(tiler, partial(_soft_map, tiler, take, planes), np.float32, planes)


def _lazy_image(tiler: Tiler) -> Image:
    source, layout = tiler.source, tiler.source.layout
    channels = _lazy(tiler, partial(_channels, source), source.dtype, source.n_channels)
    inside = _lazy(tiler, partial(_inside, source), bool)
    image = Image(channels, inside, layout.spacing, layout.time_axis, gain=source.reading.gain)
    if source.exclusion is None:
        return image
    return replace(image, exclusion=source.exclusion, excluded=_lazy(tiler, partial(_excluded, source), bool))


def _label_block(tiler: Tiler, lookup: np.ndarray, n_classes: int, block: Region) -> Labelled:
    components, image = tiler.components(block)
    labels, time = relabel(components, lookup), image.time_axis
    return labels, dict(enumerate(frame_moments(labels, image, n_classes), 0 if time is None else block[time].start))


def _channels(source: Source, region: Region) -> np.ndarray:
    return source.read(region).channels


def _excluded(source: Source, region: Region) -> Any:
    return source.read(region).excluded


def _inside(source: Source, region: Region) -> np.ndarray:
    return source.read(region).inside


def _components(tiler: Tiler, region: Region) -> np.ndarray:
    return tiler.components(region)[0]


def _labels(tiler: Tiler, lookup: np.ndarray, region: Region) -> np.ndarray:
    return relabel(_components(tiler, region), lookup)


def _brightness(source: Source, shading: ShadingField, region: Region) -> np.ndarray:
    return np.broadcast_to(shading.brightness(source.place_of(region).positions), shape_of(region))


def _soft_map(tiler: Tiler, take: MapReader, planes: int | None, region: Region) -> np.ndarray:
    out = np.zeros(shape_of(region) if planes is None else (planes, *shape_of(region)), np.float32)
    tiler.fill(out, region, *tiler.read(region), take)
    return out
