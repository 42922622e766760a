"""All that was done to one image, in a form that can be done to another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.analysis.classes import class_table, frame_table, measured_axes
from napari_mmseg.analysis.figures import means_of
from napari_mmseg.analysis.measurements import as_lists
from napari_mmseg.analysis.shapes import measuring_thickness, with_mean_thickness
from napari_mmseg.analysis.tracks import track_figures
from napari_mmseg.api import run, run_model
from napari_mmseg.batch.corrections import Correction, pixel_digest
from napari_mmseg.batch.selection import Channels, MaskStep, Names, Objects
from napari_mmseg.cells.assay import Assay
from napari_mmseg.cells.columns import ObjectSet
from napari_mmseg.cells.figures import further_means, headline_figures
from napari_mmseg.core.appearance import Reading
from napari_mmseg.core.image import unrepeated
from napari_mmseg.core.model import Model
from napari_mmseg.core.pixel_size import PixelSize
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.source import Source, open_source
from napari_mmseg.core.state import Progress, State, Steps
from napari_mmseg.exports.picture import Display
from napari_mmseg.files.calibration import conversion, unit_symbol
from napari_mmseg.files.models import read_model
from napari_mmseg.files.names import compiled
from napari_mmseg.files.read import ImageFile, ImagePath, read_image
from napari_mmseg.matching import channels_by_name
from napari_mmseg.methods.base import finish, outcome
from napari_mmseg.scale.checkpoint import Checkpoint
from napari_mmseg.scale.state import TiledState
from napari_mmseg.similar.learning import learn

Export = Literal["figure", "geojson", "rois"]


@dataclass(frozen=True, eq=False)
class Measured:
    result: State
    objects: Any  # None if none were asked for, and a dask array for a result in tiles
    tables: dict[str, dict[str, Any]]  # classes, and where they apply frames, objects and thickness
    is_corrected: bool = False
    remarks: tuple[str, ...] = ()  # phrases for the line that a batch prints
    # Numbers for the image as a whole, such as "objects" or "% mitotic". A size ends in its unit, as in any heading.
    # A value is NaN where there is nothing to take it from.
    figures: dict[str, float] = field(default_factory=dict)
    sets: Mapping[str, ObjectSet] = field(default_factory=dict)  # the rings, cells and spots of the assay, by name


@dataclass(frozen=True)
class Recipe:
    """Without a model, classes are found in each image with `settings`."""

    settings: Settings = field(default_factory=Settings)
    axes: str | None = None
    series: int | None = None
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    _: KW_ONLY
    slices: int | None = None  # an axis of the labels along which each slice is taken as a frame
    channels: Channels = ()  # those to segment; all are measured
    drawn: np.ndarray | None = None  # one mask for every image
    within: tuple[MaskStep, ...] = ()
    model: Model | Path | None = None
    objects: Objects | None = None
    thickness: bool = False
    corrections: tuple[Correction, ...] = ()
    size_unit: str | None = None  # the unit of length of the objects' size limits; None is each image's own
    pattern: str | None = None  # how the files of one image are named, as for `read_image`
    plate_map: str | Path | None = None  # a CSV file with the images' conditions, for the tables of a batch
    exports: tuple[Export, ...] = ()  # further files that a batch writes for each image
    display: tuple[Display, ...] = ()  # the channels that a figure shows; none is all

    def __post_init__(self) -> None:
        if self.pattern is not None:
            compiled(self.pattern)  # A mistake in it is one error, not one per file.
        for export in self.exports:
            if export not in get_args(Export):
                raise ValueError(f"An export must be one of {', '.join(get_args(Export))}, not {export}.")
        if self.corrections and self.model is None:
            raise ValueError("Corrections by hand are in the labels of one model, so they need that model.")
        if self.spacing is not None and not all(0 < step < np.inf for step in self.spacing):
            raise ValueError(f"--spacing must be positive numbers, not {', '.join(map(str, self.spacing))}.")

    @cached_property
    def fitted(self) -> Model | None:
        return self.model if self.model is None or isinstance(self.model, Model) else read_model(self.model)

    @property
    def has_sizes(self) -> bool:
        """Whether the objects, or those of a mask step, have limits that depend on the unit of length."""
        limited = [self.objects, *(step.of for step in self.within if step.shape == "objects")]
        return any(objects is not None and objects.has_sizes for objects in limited)

    def with_size_unit(self, unit: str | None) -> Self:
        """Return the recipe with this as the unit that its sizes are given in, if it has any."""
        return replace(self, size_unit=unit if self.has_sizes else None)

    def sized_for(self, ndim: int, unit: str | None) -> Self:
        """Return the recipe with its size limits converted, for a 2-D or 3-D image whose spacing is in `unit`."""
        if self.size_unit is None or not self.has_sizes:
            return self
        if (factor := conversion(unit_symbol(self.size_unit), unit_symbol(unit))) is None:
            has = f"is in {unit}" if unit else "has no unit"
            raise ValueError(
                f"The limits on the objects' sizes are in {self.size_unit}, but this image's pixel size {has}. "
                "Give a pixel size and its unit, as with --spacing and --unit."
            )
        within = tuple(replace(step, of=step.of.scaled(factor, ndim)) for step in self.within)
        return replace(self, objects=self.objects and self.objects.scaled(factor, ndim), within=within, size_unit=unit)

    @classmethod
    def from_examples(
        cls, image: ImageFile, examples: ArrayLike, background: ArrayLike | None = None, features: str = "auto"
    ) -> "Recipe":
        """Return the recipe that finds objects like the examples in other images. See `find_similar`."""
        source = open_source(image.data, **image.arguments)
        learnt = outcome(learn(source, examples, background, features))
        model = learnt.state.model.described(image.channel_names or (), PixelSize.of(source, image.unit))
        return cls(model=model, objects=Objects(**learnt.options)).with_size_unit(image.unit)

    def apply(self, path: ImagePath) -> Measured:
        """To one image, writing nothing."""
        image = self.open(path)
        return self.measure(finish(self.states(image)), image.unit, image.channel_names)

    def open(self, path: ImagePath) -> ImageFile:
        """To a model of colour, a picture that is all grey is still RGB."""
        steps = [(self.fitted, self.channels), *((step.model, step.channels) for step in self.within)]
        keep_rgb = any(channels or (model and model.n_channels == 3) for model, channels in steps)
        image = read_image(path, self.axes, self.series, keep_rgb, self.pattern)
        image = replace(image, calibration=image.calibration.with_spacing(self.spacing, self.unit))
        if self.unit and image.spacing is None:
            raise ValueError("The file states no pixel size, so --unit needs --spacing.")
        return image

    def source(self, image: ImageFile, wanted: Sequence[str] = ()) -> Source:
        """What is to be segmented. `wanted` names the channels, unless the recipe does."""
        source = replace(open_source(image.data, **image.arguments), axis_names=tuple(image.calibration.axes))
        source = self.masked(source, image.channel_names, image.unit)
        return with_channels(source, image.channel_names, self.channels, wanted)

    def framed(self, source: Source) -> Source:
        if self.slices is None or source.time_axis is not None or len(source.shape) != 3 or not 0 <= self.slices < 3:
            return source
        spacing = tuple(1.0 if axis == self.slices else step for axis, step in enumerate(source.spacing))
        return replace(source, layout=replace(source.layout, time_axis=self.slices, spacing=spacing))

    def masked(self, source: Source, names: Names, unit: str | None = None) -> Source:
        """An image with all its channels, within the drawn mask and after the mask steps."""
        source = self.framed(source)
        if self.drawn is not None:
            source = replace(source, mask=_within(source, self.drawn))
        for step in self.sized_for(len(measured_axes(source.layout)), unit).within:
            chosen = with_channels(source, names, step.channels, step.model.channel_names)
            state = finish(run_model(self._threaded(step.model), chosen, unit=unit))
            source = replace(source, mask=step.mask(state, names, unit))
        return source

    def states(self, image: ImageFile, tiled: bool = False) -> Iterator[State | Progress]:
        if (model := self.fitted) is None:
            return run(self.source(image), tiled=tiled, **self.settings.model_dump())
        return run_model(self._threaded(model), self.source(image, model.channel_names), tiled=tiled, unit=image.unit)

    def measure(self, state: State, unit: str | None = None, names: Names = None) -> Measured:
        """With the corrections of this image, if there are any."""
        measured = outcome(self.measuring(state, unit, names))
        lists = {"objects": as_lists(measured.tables["objects"])} if self.objects else {}
        sets = {name: each.with_lists() for name, each in measured.sets.items()}
        return replace(measured, tables=measured.tables | lists, sets=sets)

    def measuring(
        self, state: State, unit: str | None, names: Names, checkpoint: Checkpoint | None = None
    ) -> Steps[Measured]:
        """As `measure`, but yield the progress, and return the table of objects as arrays, which may lie on disk."""
        if isinstance(state, TiledState) and (self.objects or self.thickness):
            yield from state.keep_labels(checkpoint)
        mark = pixel_digest(state.image) if self.corrections and isinstance(state.image.inside, np.ndarray) else None
        own = next((each for each in self.corrections if each.image == mark), Correction(""))
        state = own.of(state)
        sizes = {"classes": class_table(state, unit, names)}
        if state.image.time_axis is not None:
            sizes["frames"] = frame_table(state, unit, names)
        objects, sets, figures = None, {}, {}
        tables: dict[str, dict[str, Any]] = {}
        if (options := self.sized_for(len(measured_axes(state.image)), unit).objects) is not None:
            if own.objects is None:
                found = yield from options.measuring(state, unit, names, checkpoint)
            else:
                found = yield from options.measuring_given(state, own.objects, unit, names)
            tables["objects"], dropped, sets = found.table, found.dropped, dict(found.sets)
            objects = found.objects.astype(np.uint16 if found.table["object"].max(initial=0) < 2**16 else np.uint32)
            label = next(iter(options.labels_in(state)), 1)
            sizes = {kind: _with_counts(table, label, found.table, options.assay) for kind, table in sizes.items()}
            figures = _counts(found.table, options.assay) | track_figures(found.table) | means_of(found.table)
            figures |= further_means(options.assay, found.table)
            is_own = [each == label for each in sizes["classes"]["label"]]
            sizes["classes"] |= {
                f"dropped: {why}": [n if own else None for own in is_own] for why, n in dropped.items()
            }
        if self.thickness:
            tables["thickness"] = yield from measuring_thickness(state, unit, checkpoint)
            sizes = {kind: with_mean_thickness(table, tables["thickness"]) for kind, table in sizes.items()}
        return Measured(state, objects, sizes | tables, is_corrected=bool(own.image), figures=figures, sets=sets)

    def _threaded(self, model: Model) -> Model:
        return replace(model, settings=model.settings.changed(threads=self.settings.threads))


def with_channels(source: Source, names: Names, channels: Channels, wanted: Sequence[str] = ()) -> Source:
    """The chosen channels, or if there are none the `wanted` ones, where the image has names."""
    picked = channel_indices(channels, names, source.n_channels) if channels else channels_by_name(wanted, names)
    return replace(source, reading=Reading(None if picked == tuple(range(source.n_channels)) else picked))


def channel_indices(channels: Channels, names: Names, count: int) -> tuple[int, ...]:
    known: dict[int | str, int] = {
        name: at for at, name in enumerate(names or ()) if list(names or ()).count(name) == 1
    }
    known |= {index + 1: index for index in range(count)}
    for channel in channels:
        if channel not in known:
            has = ", ".join(names) if names else f"{count} without names"
            raise ValueError(f"The image has no channel {channel}. It has {has}.")
    return tuple(known[channel] for channel in channels)


def channel_names_of(source: Source, names: Names) -> tuple[str, ...]:
    """Of those that are segmented, or none if the image has no names."""
    return tuple(names[index] for index in source.reading.channels or range(len(names))) if names else ()


def _counts(objects: dict[str, Any], assay: Assay) -> dict[str, float]:
    return {"objects": len(objects["object"])} | headline_figures(assay, objects)


def _with_counts(table: dict[str, list], label: int, objects: dict[str, Any], assay: Assay) -> dict[str, list]:
    """A table of classes or frames, with the number of objects and the assay's figures in the rows of their class."""
    columns: dict[str, list] = {heading: [None] * len(table["label"]) for heading in _counts(objects, assay)}
    if "frame" in table:
        order = np.argsort(objects["frame"], kind="stable")
        by_frame = np.split(order, np.searchsorted(objects["frame"][order], range(1, max(table["frame"]) + 1)))
    for row in (row for row, each in enumerate(table["label"]) if each == label):
        own = objects
        if "frame" in table:
            own = {heading: column[by_frame[table["frame"][row]]] for heading, column in objects.items()}
        for heading, value in _counts(own, assay).items():
            columns[heading][row] = None if np.isnan(value) else value
    return table | columns


def _within(source: Source, drawn: np.ndarray) -> np.ndarray:
    """A mask of one slice reaches through a stack, as it does in the window."""
    shape = source.shape
    if drawn.ndim > len(shape) or any(
        own not in (1, size) for own, size in zip(drawn.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"The drawn mask has shape {drawn.shape}, but the image without its channels has {shape}.")
    return np.broadcast_to(drawn if source.mask is None else drawn & (unrepeated(source.mask) != 0), shape)
