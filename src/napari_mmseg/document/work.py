"""A snapshot of all that a user has done. It never changes, so any thread can read it and undo can return to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np

from napari_mmseg.batch.recipe_file import checked
from napari_mmseg.core.limits import memory_limit, memory_needed
from napari_mmseg.core.model import Model
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.document.inputs import Choices, Inputs
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.marks import Painting, checked_labels
from napari_mmseg.document.objects import ObjectWork
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.spot_check import Answers
from napari_mmseg.samples import SAMPLES

T = TypeVar("T")

NO_IMAGE = ""  # in place of an image's id. The settings that are made before any image is open are kept under it.
NO_IMAGE_OPEN = "There is no image. Open one, or try File > Open Sample."


@dataclass(frozen=True, eq=False)
class ImageWork:
    """All that has been done to one image."""

    choices: Choices = field(default_factory=Choices)
    preset: str = "default"
    overrides: Mapping[str, Any] = field(default_factory=dict)  # the settings that the user has set, for any preset
    result: Result | None = None
    strokes: Painting = field(default_factory=Painting)
    has_new_strokes: bool = False  # whether the result has yet to follow a change to the strokes
    shows_strokes: bool = False  # whether the strokes have a layer
    label_edits: Painting = field(default_factory=Painting)
    objects: ObjectWork = field(default_factory=ObjectWork)
    spot_check: Answers | None = None  # the last one, which may be of earlier labels

    @property
    def valid_spot_check(self) -> Answers | None:
        """The spot check, if it is of the present labels."""
        check = self.spot_check
        return check if check and self.result and check.is_of(self.result, self.label_edits) else None

    def spot_check_table(self) -> dict[str, list] | None:
        """Return the table of the spot check, if it is of the present labels and has an answer."""
        if (check := self.valid_spot_check) is None or not any(check.labels):
            return None
        return check.sample.table(check.labels, self.painted().state.model.names)

    @property
    def settings(self) -> Settings:
        used = {name: value for name, value in self.overrides.items() if name in PRESETS[self.preset].settings}
        return Settings(preset=self.preset, **used)

    @property
    def model(self) -> Model | None:
        return None if self.result is None else self.result.state.model

    def require_result(self) -> Result:
        if self.result is None:
            raise ValueError("There is no result yet.")
        return self.result

    def painted(self) -> Result:
        """Return the result with its hand edits, which is what gets measured and saved."""
        return self.require_result().painted(self.label_edits)

    def with_edited_labels(self, pixels: np.ndarray, labels: np.ndarray) -> Self:
        """Return the work with other labels on some pixels of the result. `pixels` are flat indices."""
        brushes = self.label_edits.brushes_of_labels(self.model)[checked_labels(labels)]
        edits = self.label_edits.painted(self.require_result().source, pixels, brushes, self.model)
        return replace(self, label_edits=edits, objects=replace(self.objects, found=None))

    def with_labels(self, labels: np.ndarray) -> Self:
        """Return the work with the edits that turn the result's labels into these."""
        pixels = np.flatnonzero(labels != self.require_result().state.labels)
        return self.with_edited_labels(pixels, labels.flat[pixels])


@dataclass(frozen=True, eq=False)
class Work:
    layers: Mapping[str, Layer] = field(default_factory=dict)  # by id, in the order in which they were added
    images: Mapping[str, ImageWork] = field(default_factory=dict)  # by the id of the image's layer
    chosen: str = NO_IMAGE  # the image that the next run is for
    current: str = NO_IMAGE  # the image whose result is on screen, or that is being painted before any run
    options: Mapping[str, Any] = field(default_factory=dict)  # the values of `Option`s, by name
    has_handwork: bool = False  # whether it holds more than Run would give again
    revision: object = field(default_factory=object)  # shared by snapshots that differ only in what is on screen

    def of(self, image: str) -> ImageWork:
        """Return the work on an image. A sample starts with the preset that suits it."""
        if image in self.images:
            return self.images[image]
        origin = self.layers[image].origin if image in self.layers else None
        return ImageWork(preset=SAMPLES[origin].preset) if origin in SAMPLES else ImageWork()

    def changed(self, image: str, **fields: Any) -> Self:
        """Return the work with some fields of one image's `ImageWork` replaced."""
        return self.with_image(image, replace(self.of(image), **fields))

    def with_image(self, image: str, own: ImageWork) -> Self:
        return replace(self, images={**self.images, image: own})

    def with_layer(self, layer: Layer) -> Self:
        """Return the work with a layer added on top, or in the place of the one with its id."""
        return replace(self, layers={**self.layers, layer.id: layer})

    def inputs_of(self, image: str) -> Inputs:
        if image not in self.layers:
            raise ValueError(NO_IMAGE_OPEN)
        return Inputs(self.layers[image], self.of(image).choices, self.layers)

    @cached_property
    def inputs(self) -> Inputs:
        """The inputs of the chosen image. Reading this raises a `ValueError` if there is none."""
        return self.inputs_of(self.chosen)

    @property
    def settings(self) -> Settings:
        """The settings of the next run."""
        return self.of(self.chosen).settings

    @property
    def own(self) -> ImageWork:
        """The work on the current image."""
        return self.of(self.current)

    @property
    def result(self) -> Result | None:
        return self.own.result

    @property
    def is_chosen_current(self) -> bool:
        """Whether the chosen image is the current one, or one of the channels that its result was made from."""
        return self.chosen == self.current or (self.result is not None and self.chosen in self.result.source.layer_ids)

    def stroke_labels(self) -> Any:
        """Return the strokes on the current image as a label image, in which each has the label of its class.

        For an image beyond memory, it is `SparseLabels`.
        """
        marks, source = self.own.strokes.as_labels(self.own.model), self.painting_source(self.current)
        return marks.sparse(source) if self.is_beyond_memory(self.current) else marks.drawn(source)

    def is_beyond_memory(self, image: str) -> bool:
        """Tell whether an image has a result in tiles or, before any run, is large enough to get one."""
        own = self.of(image)
        if own.result is not None:
            return own.result.is_tiled
        return memory_needed(self.layers[image].shape, np.dtype(np.uint8), None, own.settings) > memory_limit()

    def painting_source(self, image: str) -> LayerSource:
        """Return the pixels that an image's strokes are painted on: those of its result, or else all of them."""
        result = self.of(image).result
        return self.inputs_of(image).whole() if result is None else result.source


@dataclass(frozen=True)
class Option(Generic[T]):
    """A panel's setting that is undone and saved with the rest. Its values must be ones that JSON can hold."""

    name: str  # its key in a project
    default: T
    title: str  # as it reads after "Undo changing"

    def of(self, work: Work) -> T:
        try:
            return checked(type(self.default), work.options.get(self.name, self.default))
        except ValueError:  # A project may come from another version of the panel.
            return self.default


EXPORTS: Option[list] = Option("exports", [], "the exports")
PLATE_MAP = Option("plate map", "", "the plate map")
THICKNESS = Option("thickness", False, "whether thickness is measured")
