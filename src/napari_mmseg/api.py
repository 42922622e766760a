"""The functions that segment an image from Python."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg import scores
from napari_mmseg.core.image import sample_sites
from napari_mmseg.core.limits import format_size, memory_limit, memory_needed
from napari_mmseg.core.model import Model
from napari_mmseg.core.pixel_size import PixelSize, zoom_between
from napari_mmseg.core.presets import MOST_SUGGESTIONS, PRESETS, suggested_presets
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.source import Source, loaded, open_source
from napari_mmseg.core.state import Progress, State
from napari_mmseg.features.registry import BANKS
from napari_mmseg.files.calibration import conversion, unit_symbol
from napari_mmseg.files.models import read_model, write_model
from napari_mmseg.kernels.blas import limit_blas_threads
from napari_mmseg.learning.method import Learning, method_of
from napari_mmseg.matching import checked_state, matched
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import finish, outcome, states_of
from napari_mmseg.scale.route import apply_tiled, fit_tiled
from napari_mmseg.scale.teaching import fit_with_strokes

_ALIKE = 0.95  # the adjusted Rand index above which a suggestion repeats another
_COMPARED_PIXELS = 1 << 15


class _ModelOperations:
    """The work behind `Model.iterate` and `Model.save`."""

    def iterate(
        self,
        model: Model,
        image: ArrayLike,
        channel_axis: int | None,
        time_axis: int | None,
        mask: ArrayLike | None,
        spacing: Sequence[float] | None,
    ) -> Iterator[State]:
        _check_colours(image, channel_axis, time_axis, spacing)
        return states_of(run_model(model, image, channel_axis, time_axis, mask, spacing))

    def save(self, model: Model, path: str | PathLike[str]) -> None:
        write_model(model, path)


Model.operations = _ModelOperations()


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote.

    Parameters
    ----------
    path : str or path-like
        The JSON file. Files from earlier versions open too.

    Returns
    -------
    Model
        The model, ready to apply.

    Raises
    ------
    ValueError
        If the file is not a saved model, is damaged, or comes from a newer version.

    Examples
    --------
    >>> result = load_model("nuclei.json").apply(image)
    """
    return read_model(path)


def segment(
    image: ArrayLike,
    preset: str = "default",
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    strokes: ArrayLike | None = None,
    *,
    tiled: bool = False,
    **settings: Any,
) -> State:
    """Find the classes of an image and label its pixels.

    Parameters
    ----------
    image : array_like
        A NumPy, dask or Zarr array, or the like, of any real dtype. Every axis but `channel_axis` and `time_axis` is
        spatial, and there must be two or three of those.
    preset : str
        The name of the method, such as "default", "texture", "photo" or "mm-paper".
    channel_axis : int, optional
        The axis that holds the channels. A last axis of length 3 or 4 must be named here, unless `spacing` shows that
        it is spatial.
    time_axis : int, optional
        The axis that holds the frames of a time-lapse. Frames share their classes, but are not smoothed into each
        other.
    mask : array_like, optional
        Pixels where it is 0 are left out, as NaN pixels are, and get label 0.
    spacing : sequence of float, optional
        The pixel size along each spatial axis. It weakens smoothing along coarser axes and gives sizes their units.
    strokes : array_like of int, optional
        A label image that is 0 where unpainted. Pixels painted with one value are put in one class. For a large
        image, use `SparseLabels`.
    tiled : bool
        Fit on a sample and label tile by tile, as is done anyway for an image that does not fit in memory. The maps of
        the result are then dask arrays.
    **settings
        Fields of `Settings`, such as `n_classes` or `smoothness`, which override the preset's values.

    Returns
    -------
    State
        The result. Its `labels` have the shape of the image without its channel axis.

    Raises
    ------
    ValueError
        If the image, an axis or a setting is not valid, or if the preset cannot handle this image.

    Examples
    --------
    >>> from skimage import data
    >>> result = segment(data.coins(), n_classes=2)
    >>> result.labels.shape, result.n_classes
    ((303, 384), 2)
    """
    return finish(iterate(image, preset, channel_axis, time_axis, mask, spacing, strokes, tiled=tiled, **settings))


def iterate(
    image: ArrayLike,
    preset: str = "default",
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    strokes: ArrayLike | None = None,
    *,
    tiled: bool = False,
    **settings: Any,
) -> Iterator[State]:
    """Segment an image, and yield the state of the fit after each iteration.

    It takes the same parameters as `segment`, and raises the same errors.

    Yields
    ------
    State
        The next state, which is valid until the one after it. Keep it with `State.copy`. The last is the result.

    Examples
    --------
    >>> counts = [state.n_classes for state in iterate(image)]
    """
    _check_colours(image, channel_axis, time_axis, spacing)
    return states_of(run(image, preset, channel_axis, time_axis, mask, spacing, strokes, tiled=tiled, **settings))


def suggest(
    image: ArrayLike,
    preset: str = "default",
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    strokes: ArrayLike | None = None,
    *,
    tiled: bool = False,
    **settings: Any,
) -> Iterator[State]:
    """Segment an image in up to nine different ways, and yield each result as it is ready.

    It takes the same parameters as `segment`, and raises the same errors. Each suggestion uses those of `settings` that
    its preset has.

    Yields
    ------
    State
        First the result of `segment`, then each suggestion that differs from the earlier results. Passing its
        `settings.preset` to `segment` gives a suggestion again.

    Examples
    --------
    >>> results = {result.settings.preset: result for result in suggest(image)}
    """
    _check_colours(image, channel_axis, time_axis, spacing)
    steps = run_suggestions(image, preset, channel_axis, time_axis, mask, spacing, strokes, tiled=tiled, **settings)
    return (state for state in steps if state is not None)


def run_suggestions(
    image: ArrayLike | Source,
    preset: str = "default",
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    strokes: ArrayLike | None = None,
    *,
    tiled: bool = False,
    **settings: Any,
) -> Iterator[State | None]:
    """Yield the results of `suggest`, and None after each step of the work, so that the caller can give up."""
    source = open_source(image, channel_axis, time_axis, mask, spacing)
    if not _needs_tiles(source, Settings(preset=preset, **settings), tiled):
        image, mask = loaded(source.data), None if mask is None else np.asarray(source.mask)  # read once
    start = partial(run, image, channel_axis=channel_axis, time_axis=time_axis, mask=mask, spacing=spacing)
    first = start(preset, strokes=strokes, tiled=tiled, **settings)

    def runs() -> Iterator[Iterator[State | Progress]]:
        yield first
        for other in suggested_presets():
            if other.name == preset or source.n_channels < other.least_channels:
                continue
            own = {key: value for key, value in settings.items() if key in other.settings}
            if other.works_in_tiles or not _is_large(source, Settings(preset=other.name, **own), tiled):
                yield start(other.name, strokes=strokes, tiled=tiled, **own)

    return _different(runs())


def _different(runs: Iterator[Iterator[State | Progress]]) -> Iterator[State | None]:
    """Yield the first run's result, and each later one that has several classes and differs from those before it.

    Results in tiles are not compared, since that would mean labelling them. None is yielded after each step of the
    work.
    """
    seen: list[np.ndarray] = []
    count, pixels = 0, None
    for steps in runs:
        for result in steps:  # noqa: B007
            yield None
        assert isinstance(result, State)
        is_new = count == 0 or result.n_classes > 1
        if is_new and isinstance(result.labels, np.ndarray):
            pixels = pixels or sample_sites(result.image.inside, 0, _COMPARED_PIXELS)
            labels = result.labels[pixels]
            is_new = all(scores.adjusted_rand_index(scores.overlap(labels, other)) < _ALIKE for other in seen)
            seen += [labels] * is_new
        if is_new:
            yield result
            if (count := count + 1) == MOST_SUGGESTIONS:
                return


def run(
    image: ArrayLike | Source,
    preset: str = "default",
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    strokes: ArrayLike | None = None,
    *,
    tiled: bool = False,
    **settings: Any,
) -> Iterator[State | Progress]:
    """Yield the states of `iterate`, and between them the progress of each pass over a large image."""
    chosen = Settings(preset=preset, **settings)
    source, method = open_source(image, channel_axis, time_axis, mask, spacing), method_for(chosen)
    if chosen.features in BANKS:
        BANKS[chosen.features].check_available()  # A missing dependency should fail before the slow fit.
    raster = source if _needs_tiles(source, chosen, tiled) else source.whole()
    fit = partial(fit_tiled, source) if raster is source else partial(method.fit, raster)
    if (painted := method.checked_strokes(strokes, raster, chosen)) is None:
        return limit_blas_threads(fit(chosen))
    if (n_painted := len(np.unique(painted.values))) > (chosen.n_classes or MAX_CLASSES):
        raise ValueError(f"The strokes paint {n_painted} classes, but n_classes is {chosen.n_classes}.")
    base_run = fit(chosen.changed(features="auto"))
    return limit_blas_threads(fit_with_strokes(Learning(method), base_run, painted, chosen))


def run_model(
    model: Model,
    image: ArrayLike | Source,
    channel_axis: int | None = None,
    time_axis: int | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    tiled: bool = False,
    unit: str | None = None,
) -> Iterator[State | Progress]:
    """Yield the states of `Model.iterate`, and between them the progress of each pass over a large image."""
    source, method = open_source(image, channel_axis, time_axis, mask, spacing), method_of(model)
    if source.n_channels != model.n_channels:
        raise ValueError(
            f"The model was fitted on {model.n_channels} channel(s), but the image has {source.n_channels}."
        )
    model = _at_pixel_size(model, PixelSize.of(source, unit))
    if _needs_tiles(
        source, model.settings.changed(n_classes=len(model.component_class)), tiled, model.feature_set().pixel_bytes
    ):
        return limit_blas_threads(apply_tiled(source, model))
    checked = outcome(matched(source, model)).whole()
    return limit_blas_threads(map(checked_state, method.apply(checked, outcome(method.adapt(checked, model)))))


def _at_pixel_size(model: Model, size: PixelSize | None) -> Model:
    """Return the model with filters that have, on pixels of this size, the physical size that they were fitted with."""
    if (own := model.pixel_size) is None or size is None:
        return model
    factor = conversion(unit_symbol(size.unit), unit_symbol(own.unit)) or 1.0
    zoom = zoom_between(own, PixelSize(size.length * factor))
    try:
        return model if zoom == 1 else model.zoomed(zoom)
    except ValueError as reason:
        raise ValueError(
            f"The model was made for a pixel size of {own}, and this image's is {size}, but {reason}. "
            "Check both sizes and their units, or make a model at this size."
        ) from None


def _check_colours(
    image: ArrayLike | Source, channel_axis: int | None, time_axis: int | None, spacing: Sequence[float] | None
) -> None:
    """Refuse an unnamed last axis of length 3 or 4, which could hold either colours or slices."""
    shape = tuple(np.shape(image)) if not isinstance(image, Source) else ()
    is_named = channel_axis is not None or spacing is not None or time_axis in (-1, len(shape) - 1)
    if not is_named and len(shape) == 3 + (time_axis is not None) and shape[-1] in (3, 4) and min(shape[-3:-1]) > 4:
        raise ValueError(
            f"Shape {shape} looks like a colour image. Pass channel_axis=-1, or spacing=(1, 1, 1) if it is a volume."
        )


def _memory(source: Source, settings: Settings) -> int:
    return memory_needed(source.data.shape, source.dtype, source.layout.channel_axis, settings)


def _is_large(source: Source, settings: Settings, asked: bool) -> bool:
    return asked or _memory(source, settings) > memory_limit()


def _needs_tiles(source: Source, settings: Settings, asked: bool, extra: int = 0) -> bool:
    """Tell whether to work in tiles, and refuse if the preset cannot. `extra` is the features' bytes per pixel."""
    needed, limit = _memory(source, settings) + extra * math.prod(source.shape), memory_limit()
    if asked and not PRESETS[settings.preset].works_in_tiles:
        raise ValueError(f"The preset {settings.preset} cannot work in tiles. Use default, or do not ask for tiles.")
    if needed > limit and not PRESETS[settings.preset].works_in_tiles:
        raise ValueError(
            f"The preset {settings.preset} cannot work in tiles. On the whole image it needs about "
            f"{format_size(needed)} of memory, and the limit is {format_size(limit)}. Use default, or crop the image."
        )
    return asked or needed > limit
