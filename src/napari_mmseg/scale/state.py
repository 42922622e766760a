"""The state of a run on an image beyond memory. Its maps are dask arrays, computed tile by tile when they are read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from typing import Any, Self

import numpy as np

from napari_mmseg.core.feature_set import ShadingField
from napari_mmseg.core.heap import release_free_memory
from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import Model
from napari_mmseg.core.moments import LabelMoments, frame_moments
from napari_mmseg.core.regions import Region, grown, shape_of
from napari_mmseg.core.source import Source
from napari_mmseg.core.state import Progress, State
from napari_mmseg.core.workers import run_all, run_locally
from napari_mmseg.kernels.tally import relabel
from napari_mmseg.learning.lazy_features import LazyFeatures
from napari_mmseg.learning.method import lazy_features_of
from napari_mmseg.scale.checkpoint import Checkpoint, Labelled
from napari_mmseg.scale.lazy import lazy_map
from napari_mmseg.scale.scratch import scratch_array
from napari_mmseg.scale.tiles import MapReader, Tiler

_KEPT_CHUNK_PIXELS = 2**19


@dataclass(eq=False)
class _KeptBlocks:
    """The components of the first `n_done` blocks, in a temporary array."""

    array: Any
    blocks: list[Region]
    n_done: int = 0


class TiledMaps(Maps):
    """Maps that are dask arrays. Their tasks hold only the tiler, so that they can be pickled for a cluster."""

    keeping: _KeptBlocks | None = None  # what `TiledState.label_all` has kept so far

    def __init__(self, tiler: Tiler, features: LazyFeatures | None = None) -> None:
        """A learnt model has `features`, which serve the regions that are looked at. A training shares its own."""
        self.features = features or lazy_features_of(tiler.source, tiler.model)
        self.tiler, n_components = tiler, len(tiler.model.component_class)
        super().__init__(
            partial(_lazy, tiler, partial(_components, tiler), np.uint8),
            posterior=partial(_lazy_soft_map, tiler, methodcaller("posterior"), n_components),
            local_weights=partial(_lazy_soft_map, tiler, methodcaller("local_weights"), n_components),
            edge_strength=partial(_lazy_soft_map, tiler, methodcaller("edge_strength"), None),
        )

    @property
    def kept(self) -> Any:
        """Every tile's components in a temporary array, or None until all of them have been kept."""
        keeping = self.keeping
        return keeping.array if keeping is not None and keeping.n_done == len(keeping.blocks) else None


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

    @property
    def source(self) -> Source:
        """The image as it is labelled, from which any region can be read."""
        return self.maps.tiler.source

    @property
    def labelled_sample(self) -> State | None:
        """The sample with the classes as they are now, which may have been merged or reordered since the fit."""
        return self.sample and replace(self.sample, fitted=self.model, keeps_ids=True)

    @property
    def raster(self) -> Source:
        return self.source

    @property
    def labels(self) -> Any:
        return _lazy(self.maps.tiler, partial(_labels, self._read_components, self._lookup), np.uint8)

    def read_labels(self, region: Region) -> np.ndarray:
        """Return the labels of a region. Unless `label_all` has kept them, they are computed."""
        return _labels(self._read_components, self._lookup, region)

    @property
    def frame_moments(self) -> list[LabelMoments]:
        """The statistics of each class, per frame. Unless `label_all` has run, reading this labels every tile."""
        if not self._measured_frames:
            for _ in self.label_all():
                pass
        return self._measured_frames

    def label_all(
        self, store: Any = None, checkpoint: Checkpoint | None = None, keeps: bool = False
    ) -> Iterator[float]:
        """Label and measure every tile, and assign the labels to `store` if there is one. Yields the fraction done.

        This thread does the assigning, since the workers of a cluster may not see the store's folder.
        Blocks that `checkpoint` holds are taken from it, and the others are added to it.
        With `keeps`, the labels stay on disk for as long as the result lives, so that no tile is labelled twice even if
        this is stopped and started again.
        """
        tiler, lookup, keeping = self.maps.tiler, self._lookup, self.maps.keeping
        blocks, n_kept = (tiler.blocks, 0) if keeping is None else (keeping.blocks, keeping.n_done)
        label = partial(_label_block, tiler, lookup, self.n_classes)
        if keeping is not None:
            measure = partial(_measure_block, tiler.source, keeping.array, lookup, self.n_classes)
            results = _in_turn(run_locally(measure, blocks[:n_kept], tiler.threads), label, blocks[n_kept:], tiler)
        elif checkpoint is None:
            results = run_all(label, blocks, tiler.threads)
        else:
            checkpoint = checkpoint.resumed(tiler, lookup, blocks)
            results = checkpoint.run(label, blocks, tiler.threads)
        if keeps and keeping is None:
            chunks = grown((1,) * len(tiler.tile), tiler.tile, _KEPT_CHUNK_PIXELS)
            array = scratch_array(tiler.source.shape, chunks, np.uint8, checkpoint.folder if checkpoint else None)
            self.maps.keeping = keeping = _KeptBlocks(array, blocks)
        frames: dict[int, LabelMoments] = {}
        for done, (components, measured) in enumerate(results, 1):
            if store is not None:
                store[blocks[done - 1]] = relabel(components, lookup)
            if keeping is not None and done > keeping.n_done:
                keeping.array[blocks[done - 1]], keeping.n_done = components, done
            for frame, moments in measured.items():
                frames[frame] = frames[frame] + moments if frame in frames else moments
            if done == len(blocks):
                self._measured_frames[:] = [frames[frame] for frame in sorted(frames)]
                release_free_memory()
            yield done / len(blocks)

    def keep_labels(self, checkpoint: Checkpoint | None = None) -> Iterator[Progress]:
        """Label every tile once, unless that has been done, so that `read_labels` is quick."""
        if self.maps.kept is None:
            yield from (Progress("labelling", done) for done in self.label_all(None, checkpoint, keeps=True))

    def with_spacing(self, spacing: tuple[float, ...]) -> Self:
        """Tiles are labelled from their source, so pixels of another shape get other labels."""
        before = self.maps.tiler
        source = before.source.with_spacing(spacing)
        if np.allclose(source.couplings, before.source.couplings):
            maps = TiledMaps(replace(before, source=source), self.maps.features)
            maps.keeping = self.maps.keeping
        else:
            maps = TiledMaps(replace(Tiler.of(source, before.model), strokes=before.strokes))
        fitted, sample = replace(self.fitted, pixel_size=None), self.sample and self.sample.with_spacing(spacing)
        return replace(self, image=_lazy_image(maps.tiler), maps=maps, fitted=fitted, sample=sample)

    def with_classes(self, n_classes: int) -> State:
        if n_classes == self.n_classes or self.sample is None:
            return super().with_classes(n_classes)
        sample = self.sample.with_classes(n_classes)
        tiler = Tiler.of(self.maps.tiler.source, sample.model)
        return replace(self, maps=TiledMaps(tiler), fitted=sample.model, sample=sample)

    @property
    def _read_components(self) -> Callable[[Region], np.ndarray]:
        return partial(_components, self.maps.tiler) if self.maps.kept is None else self.maps.kept.__getitem__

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
    image = replace(image, axis_names=source.axis_names)
    if source.exclusion is None:
        return image
    return replace(image, exclusion=source.exclusion, excluded=_lazy(tiler, partial(_excluded, source), bool))


def _in_turn(
    measured: Iterator[Labelled], label: Callable[[Region], Labelled], blocks: list[Region], tiler: Tiler
) -> Iterator[Labelled]:
    """Yield the blocks that were kept, and then label the others. A cluster is needed only if there are any."""
    yield from measured
    if blocks:
        yield from run_all(label, blocks, tiler.threads)


def _label_block(tiler: Tiler, lookup: np.ndarray, n_classes: int, block: Region) -> Labelled:
    return _measured(*tiler.components(block), lookup, n_classes)


def _measure_block(source: Source, kept: Any, lookup: np.ndarray, n_classes: int, block: Region) -> Labelled:
    return _measured(kept[block], source.read(block), lookup, n_classes)


def _measured(components: np.ndarray, image: Image, lookup: np.ndarray, n_classes: int) -> Labelled:
    first_frame = 0 if image.time_axis is None else image.corner[image.time_axis]
    return components, dict(enumerate(frame_moments(relabel(components, lookup), image, n_classes), first_frame))


def _channels(source: Source, region: Region) -> np.ndarray:
    return source.read(region).channels


def _excluded(source: Source, region: Region) -> Any:
    return source.read(region).excluded


def _inside(source: Source, region: Region) -> np.ndarray:
    return source.read(region).inside


def _components(tiler: Tiler, region: Region) -> np.ndarray:
    return tiler.components(region)[0]


def _labels(read_components: Callable[[Region], np.ndarray], lookup: np.ndarray, region: Region) -> np.ndarray:
    return relabel(read_components(region), lookup)


def _brightness(source: Source, shading: ShadingField, region: Region) -> np.ndarray:
    return np.broadcast_to(shading.brightness(source.place_of(region).positions), shape_of(region))


def _soft_map(tiler: Tiler, take: MapReader, planes: int | None, region: Region) -> np.ndarray:
    out = np.zeros(shape_of(region) if planes is None else (planes, *shape_of(region)), np.float32)
    tiler.fill(out, region, *tiler.read(region), take)
    return out
