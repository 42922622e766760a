"""The search at one size of window, and the choice of that size."""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.features.colour import Exposure
from napari_mmseg.features.intensity import project
from napari_mmseg.features.texture import texture_features
from napari_mmseg.image import Image
from napari_mmseg.model import Projection
from napari_mmseg.selection.sample import draw_sample
from napari_mmseg.settings import MAX_CLASSES, Settings
from napari_mmseg.texture.axes import WINDOW, telling_axes
from napari_mmseg.texture.cells import Cells
from napari_mmseg.texture.search import Level, descend

_PITCHES, _USUAL_PITCH = (1, 2, 4, 8, 16, 32), 4
_CLEAR_CUT = 0.45  # a margin
_FEWEST_CELLS = 32  # along a side
_SPARE_CLASSES = 12  # that the search starts with, above a given count


@dataclass(frozen=True, eq=False)
class Attempt:
    cells: Cells
    planes: Image  # the filter bank, with a pixel per cell
    projection: Projection
    levels: list[Level]  # by falling count
    found: Level
    margin: float  # of the level found

    @property
    def is_clear_cut(self) -> bool:
        return self.margin > _CLEAR_CUT

    def beats(self, other: "Attempt") -> bool:
        """By more classes that are further apart. Only a clear-cut result overturns a finding of one texture."""
        if len(other.found) == 1:
            return self.is_clear_cut
        return len(self.found) * self.margin > len(other.found) * other.margin


def bank_of(cells: Cells, exposure: Exposure, threads: int | None) -> Image:
    return cells.holding(np.array(list(texture_features(cells, exposure, threads).values())))


def best_attempt(image: Image, exposure: Exposure, settings: Settings) -> Attempt:
    """Wider windows are tried until the classes are clear-cut, and then a narrower one if there is still only one."""
    if settings.texture_scale is not None:
        return _attempt(Cells(image, round(settings.texture_scale / WINDOW)), exposure, settings)
    roomy = [pitch for pitch in _PITCHES if _cells_across(image, pitch) >= _FEWEST_CELLS]
    first = max((pitch for pitch in roomy if pitch <= _USUAL_PITCH), default=1)
    best = _attempt(Cells(image, first), exposure, settings)
    for pitch in [pitch for pitch in roomy if pitch > first] + [first // 2] * (first > 2):
        if best.is_clear_cut or (pitch < first and len(best.found) > 1):
            break
        rival = _attempt(Cells(image, pitch), exposure, settings)
        if rival.beats(best):
            best = rival
    return best


def _cells_across(image: Image, pitch: int) -> float:
    """The side of a square with as many cells as a frame has."""
    steps, n_frames = Cells(image, pitch).steps, 1 if image.time_axis is None else image.shape[image.time_axis]
    return np.sqrt(np.count_nonzero(image.inside) / n_frames / np.minimum(steps, image.shape).prod())


def _attempt(cells: Cells, exposure: Exposure, settings: Settings) -> Attempt:
    planes = bank_of(cells, exposure, settings.threads)
    sample = draw_sample(planes.intensity, planes.inside, planes.couplings)
    grid, values = sample.grid(), sample.take(planes.channels)
    projection = telling_axes(grid, grid.flat(values))
    count = settings.max_classes if settings.n_classes is None else settings.n_classes + _SPARE_CLASSES
    levels = descend(grid, project(values, projection, grid), min(count, MAX_CLASSES))
    found = next(level for level in levels if level.is_convincing(settings.epsilon))
    return Attempt(cells, planes, projection, levels, found, found.margin(settings.epsilon))
