"""The preset texture. It runs the descent on cells at several window sizes, and keeps the most distinct classes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import skimage

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.sites.cells import Cells
from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.core.sites.overview import overview_of
from napari_mmseg.core.sites.sample import draw_sample
from napari_mmseg.core.state import Hierarchy
from napari_mmseg.corrections.survey import Survey
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.features.texture import Texture, bank_of
from napari_mmseg.features.texture_axes import WINDOW, WINDOW_STEPS, telling_axes
from napari_mmseg.methods.base import Stage, outcome
from napari_mmseg.methods.descent import Level, descend, go_back
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.hierarchy import hierarchy_of
from napari_mmseg.methods.labelling import Labeller
from napari_mmseg.methods.log import Log
from napari_mmseg.methods.mixture import MixtureMethod
from napari_mmseg.methods.texture.criterion import Separation, SeparationCriterion, calm_start, drop_component

_STRENGTH = 20.0
_SETTLING_SWEEPS = 2
_LENIENCE = 8.0  # widens the edge scale of ⟨u⟩, since features vary from cell to cell within one texture
_FLOOR = 1.0  # the least variance of a class, so that a very regular texture does not lose its rim to its neighbours
_PITCHES, _USUAL_PITCH = (1, 2, 4, 8, 16, 32), 4
_CLEAR_CUT = 0.45  # the `Separation.margin` above which a result is clear-cut
_FEW_PIECES = 2  # per class
_FEWEST_CELLS = 32  # along a side
_SPARE_CLASSES = 12  # how many more classes than a given count the descent starts with


@dataclass(frozen=True, eq=False)
class Attempt:
    """The descent at one size of window."""

    fit: Fit
    pitch: int
    levels: list[Level[Separation]]  # by falling count

    @property
    def found(self) -> Level[Separation]:
        """The level with the most classes that the criterion accepts, or else the last level."""
        return next((level for level in self.levels if level.assessment.is_convincing), self.levels[-1])

    @property
    def is_clear_cut(self) -> bool:
        return self.found.assessment.margin > _CLEAR_CUT

    @property
    def is_scattered(self) -> bool:
        """Whether the classes lie in many pieces, which may be the elements of a coarser pattern."""
        pieces = skimage.measure.label(self.fit.grid.shaped(self.found.labels), connectivity=1)
        n_frames = math.prod(size for axis, size in enumerate(pieces.shape) if axis not in self.fit.grid.axes)
        return bool(pieces.max() > _FEW_PIECES * len(self.found) * n_frames)

    def beats(self, other: "Attempt") -> bool:
        """Compare two attempts by their count of classes times their margin.

        If the other attempt found a single texture, only a clear-cut result beats it.
        """
        if len(other.found) == 1:
            return self.is_clear_cut
        return len(self.found) * self.found.assessment.margin > len(other.found) * other.found.assessment.margin


class Textures(MixtureMethod):
    objective_name = "separation"

    def search(self, raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Fit, Hierarchy]]:
        """Try wider windows until the classes are clear-cut and not scattered. If one texture is found, try a narrower
        one.
        """
        assert isinstance(raster, Image)
        exposure, (first, *others) = Exposure.of_image(raster, keeps_hues=False), _pitches(raster, settings)
        best = last = yield from self._attempt(Cells(raster, first), exposure, settings, log)
        for pitch in others:
            is_settled = best.is_clear_cut and not best.is_scattered
            if is_settled or (pitch < first and len(best.found) > 1) or log.spare <= len(best.levels):
                break
            log.jump(f"again at a texture scale of {pitch * WINDOW}")
            last = yield from self._attempt(Cells(raster, pitch), exposure, settings, log)
            best = last if last.beats(best) else best
        level = best.found
        if settings.n_classes is not None:
            level = next(level for level in best.levels if len(level) <= settings.n_classes)
        go_back(best.fit, level, level.smoothing)
        if best is not last:
            log.jump(f"at a texture scale of {best.pitch * WINDOW}")
        log.activity = "placing the borders"
        yield from best.fit.settle()
        return best.fit, hierarchy_of(best.fit, best.levels, settings.n_classes or len(level))

    def floor(self, survey: Survey, features: GridFeatures) -> np.ndarray:
        return _floor(features)

    def _attempt(self, cells: Cells, exposure: Exposure, settings: Settings, log: Log) -> Stage[Attempt]:
        bank, threads = bank_of(cells, exposure, settings.threads), settings.threads
        overview = outcome(overview_of(bank, threads))
        sample = draw_sample(bank, overview, threads)
        if (sample.image.inside & ~(rim := sample.take(_outer_cells(bank)))).any():
            sample = sample.without(rim)
        grid = Grid(sample.image.inside, sample.image.couplings, threads)
        features = Texture(telling_axes(grid, grid.flat(sample.image.channels)), exposure, cells.pitch)
        floor, template = _floor(features), Model.blank(settings, cells.image.n_channels)
        fit = Fit(log, Labeller(cells.image, features, settings, bank), sample, floor, template)
        count = settings.max_classes
        if settings.n_classes is not None:
            count = min(settings.n_classes + _SPARE_CLASSES * settings.use_global_weights, MAX_CLASSES)
        smoothing = fit.smoothing(WINDOW_STEPS, _STRENGTH)
        fit.start(calm_start(fit.planes, count, floor), replace(smoothing, edge_scale=_LENIENCE * smoothing.edge_scale))
        levels = yield from descend(
            fit, SeparationCriterion(fit.planes, settings.epsilon), drop_component, _SETTLING_SWEEPS
        )
        return Attempt(fit, cells.pitch, levels)


def _floor(features: GridFeatures) -> np.ndarray:
    return _FLOOR * np.eye(len(features.projection.matrix))


def _outer_cells(bank: Image) -> np.ndarray:
    """Mark the cells at the image's sides. The filters see a mirror image there, which looks like another texture."""
    outer = np.zeros(bank.shape, bool)
    for axis in bank.spatial_axes:
        np.moveaxis(outer, axis, 0)[[0, -1]] |= bank.shape[axis] > 4 * WINDOW
    return outer


def _pitches(image: Image, settings: Settings) -> list[int]:
    """Return the cell sizes to try, in order."""
    if settings.texture_scale is not None:
        return [round(settings.texture_scale / WINDOW)]
    roomy = [pitch for pitch in _PITCHES if _cells_across(image, pitch) >= _FEWEST_CELLS]
    first = max((pitch for pitch in roomy if pitch <= _USUAL_PITCH), default=1)
    return [first, *(pitch for pitch in roomy if pitch > first), *[first // 2] * (first > 2)]


def _cells_across(image: Image, pitch: int) -> float:
    """Return the side of a square that has as many cells as one frame."""
    steps, n_frames = Cells(image, pitch).steps, 1 if image.time_axis is None else image.shape[image.time_axis]
    return np.sqrt(np.count_nonzero(image.inside) / n_frames / np.minimum(steps, image.shape).prod())
