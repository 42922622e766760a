"""Find and measure the rings, cells and spots of a result in memory, frame by frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.analysis.classes import measured_axes, named_axes
from napari_mmseg.analysis.frames_in_blocks import frame_indices, steps_of
from napari_mmseg.analysis.measurements import measuring
from napari_mmseg.analysis.units import heading_of
from napari_mmseg.cells.background import Surface, fit_background
from napari_mmseg.cells.columns import ObjectSet
from napari_mmseg.cells.growing import Seeds
from napari_mmseg.cells.spots import find_spots
from napari_mmseg.cells.steps import Cells, Channel, Ring, SetStep, Spots
from napari_mmseg.core.limits import format_size, memory_limit
from napari_mmseg.core.moments import channel_suffixes
from napari_mmseg.core.state import State, Steps
from napari_mmseg.scale.passes import Columns

_FRAME_BYTES = 72  # per pixel of a frame, mostly for the distance transform


@dataclass(frozen=True, eq=False)
class SetFinder:
    state: State
    objects: np.ndarray
    unfiltered: np.ndarray | None  # the objects before any were dropped
    unit: str | None
    names: Sequence[str] | None
    n_stains: int = 0  # the last channels, which are optical densities

    @cached_property
    def suffixes(self) -> list[str]:
        return channel_suffixes(len(self.state.image.recorded), self.names)

    def find(self, steps: Sequence[SetStep]) -> Steps[dict[str, ObjectSet]]:
        image = self.state.image
        self._check(steps)
        labels = {step.name: np.zeros(image.shape, np.uint32) for step in steps}
        # The parents and the contrasts of the spots, frame by frame.
        found = {step.name: [(np.zeros(0, int), np.zeros(0))] for step in steps if isinstance(step, Spots)}
        for index in frame_indices(image):
            seeds = self._seeds(index)
            for step in steps if self.objects[index].any() else ():
                if not isinstance(step, Spots):
                    labels[step.name][index] = self._grown(step, seeds, index)
                    continue
                parents = (self.objects if step.within is None else labels[step.within])[index]
                spots, *about = find_spots(self._channel(step.channel)[index], parents, seeds.inside, seeds.steps, step)
                np.add(spots, sum(len(each) for each, _ in found[step.name]), labels[step.name][index], where=spots > 0)
                found[step.name].append((about[0], about[1]))
        sets = {}
        for name, objects in labels.items():
            table = yield from measuring(image, self.state, objects, self.unit, self.names)
            first = {"object": table["object"], "parent": table["object"]}
            if name in found:
                first["parent"], first["contrast"] = map(np.concatenate, zip(*found[name], strict=True))
            sets[name] = ObjectSet(objects, first | table)
        return sets

    def net_columns(self, table: Columns) -> Columns:
        """Return the background at each object's centre, and the object's intensities without it."""
        image, steps = self.state.image, steps_of(self.state.image)
        centres = np.array([table[heading_of(axis, self.unit)] for axis in named_axes(image)]) / steps[:, None]
        frames = table.get("frame", np.zeros(len(table["object"]), int))
        levels = np.zeros((len(self.suffixes), len(frames)))
        order = np.argsort(frames, kind="stable")
        starts = np.searchsorted(frames[order], np.arange(1, len(self._backgrounds)))
        for surfaces, rows in zip(self._backgrounds, np.split(order, starts), strict=True):
            levels[:, rows] = [surface.at(list(centres[:, rows])) for surface in surfaces]
        columns: Columns = {}
        for suffix, level in zip(self.suffixes, levels, strict=True):
            net = table[f"mean{suffix}"] - level
            columns |= {f"background{suffix}": level, f"net mean{suffix}": net}
            columns[f"net total{suffix}"] = net * table["pixels"]
        return columns

    @cached_property
    def _backgrounds(self) -> list[list[Surface]]:
        """For each frame and channel."""
        image, is_object = self.state.image, self.objects > 0
        # Objects that are darker than their surroundings in every channel are seen in transmitted light.
        colours, is_around = image.recorded[: len(image.recorded) - self.n_stains], image.inside & ~is_object
        is_transmitted = is_object.any() and is_around.any()
        is_transmitted = is_transmitted and all(each[is_object].mean() < each[is_around].mean() for each in colours)
        is_bright = [bool(is_transmitted)] * len(colours) + [False] * self.n_stains
        backgrounds = []
        for index in frame_indices(image):
            is_clear, planes = self._seeds(index).is_clear, zip(image.recorded, is_bright, strict=True)
            backgrounds.append([fit_background(plane[index], is_clear, bright) for plane, bright in planes])
        return backgrounds

    def _seeds(self, index: tuple) -> Seeds:
        image, unfiltered = self.state.image, None if self.unfiltered is None else self.unfiltered[index]
        return Seeds.of(self.objects[index], unfiltered, image.inside[index], steps_of(image))

    def _grown(self, step: Ring | Cells, seeds: Seeds, index: tuple) -> np.ndarray:
        allowed = None
        if step.classes:
            allowed = seeds.in_classes(self.state.labels[index], step.classes, isinstance(step, Cells))
        if step.channel is not None:
            stained = seeds.stained(self._channel(step.channel)[index])
            allowed = stained if allowed is None else allowed & stained
        return seeds.ring(step, allowed) if isinstance(step, Ring) else seeds.cells(step, allowed)

    def _channel(self, channel: Channel) -> np.ndarray:
        planes = self.state.image.recorded
        names = [suffix[1:] for suffix in self.suffixes] if len(planes) > 1 else list(self.names or ["channel 1"])
        known: dict[Channel, int] = {key: at for at, name in enumerate(names) for key in (name, at + 1)}
        if channel not in known:
            raise ValueError(f"The image has no channel {channel}. It has {', '.join(names)}.")
        return planes[known[channel]]

    def _check(self, steps: Sequence[SetStep]) -> None:
        image = self.state.image
        for step in steps:
            if step.channel is not None:
                self._channel(step.channel)
            if not isinstance(step, Spots) and not all(1 <= label <= self.state.n_classes for label in step.classes):
                raise ValueError(f"“{step.name}” is limited to a class that this result does not have.")
            if isinstance(step, Ring) and step.width < 0.999 * steps_of(image).min():
                raise ValueError(f"The width of “{step.name}” is less than one pixel of this image.")
        frame = math.prod(image.shape[axis] for axis in measured_axes(image))
        if (needed := _FRAME_BYTES * frame + 4 * len(steps) * image.inside.size) > memory_limit():
            raise ValueError(
                f"Rings, cells and spots need {format_size(needed)} here, which is above the memory limit."
            )
