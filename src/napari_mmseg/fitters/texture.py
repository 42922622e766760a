"""Classes that differ in pattern. They are chosen on a filter bank per cell, which the default fitter then labels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.features.colour import Exposure
from napari_mmseg.fitters import default
from napari_mmseg.history import History
from napari_mmseg.image import Image
from napari_mmseg.model import Mixture, Model
from napari_mmseg.selection.preview import Preview, PreviewMaps
from napari_mmseg.selection.scene import Scene, sweep_counts
from napari_mmseg.settings import MAX_CLASSES, MAX_TEXTURE_SCALE, Settings
from napari_mmseg.state import State
from napari_mmseg.texture.axes import WINDOW
from napari_mmseg.texture.cells import Cells
from napari_mmseg.texture.lifting import LiftedMaps, lifted_state
from napari_mmseg.texture.scales import Attempt, bank_of, best_attempt
from napari_mmseg.texture.search import SMOOTHING, Level


def fit(image: Image, settings: Settings, strokes: np.ndarray | None) -> Iterator[State]:
    if strokes is not None and (n_painted := len(np.unique(strokes[strokes > 0]))) > (
        settings.n_classes or MAX_CLASSES
    ):
        raise ValueError(f"The strokes paint {n_painted} classes, but n_classes is {settings.n_classes}.")
    exposure = Exposure.of_image(image, keeps_hues=False)
    attempt = best_attempt(image, exposure, settings)
    cells, planes = attempt.cells, attempt.planes
    measured = exposure.measured() | vars(SMOOTHING) | {"pitch": float(cells.pitch)}
    preview = Preview(Scene(planes, attempt.projection, 1, settings.threads), SMOOTHING.under(settings))
    history, levels = History("separation"), _levels_passed(attempt, settings)
    n_shown = settings.max_iterations - sum(sweep_counts(settings))
    for left, level in zip(range(len(levels), 0, -1), levels, strict=True):
        components = level.components
        mixture = Mixture(attempt.projection, components.means, components.covariances, measured)
        model = Model.of_components(settings, len(image.channels), level.tracks, components.weights, mixture)
        state = State(planes, PreviewMaps(preview, components), model, history.recorded(level.separation, model))
        if left <= n_shown:
            history = state.history
            yield lifted_state(state, cells)
    finishing = default.resume(state, _painted(cells, strokes), by_label=False)
    yield from _lifted(finishing, cells, strokes, history, level.separation, keeps_ids=False)


def resume(start: State, strokes: np.ndarray | None) -> Iterator[State]:
    maps, on_cells = _on_cells(start)
    finishing = default.resume(on_cells, _painted(maps.cells, strokes))
    yield from _lifted(finishing, maps.cells, strokes, start.history, np.nan, start.keeps_ids)


def apply(image: Image, model: Model) -> Iterator[State]:
    cells, planes = _observed(image, model)
    return (lifted_state(state, cells) for state in default.apply(planes, model))


def divide(state: State, component: int) -> State:
    maps, on_cells = _on_cells(state)
    divided = default.divide(on_cells, component)
    return replace(state, maps=maps.copy().divided(divided.maps), fitted=divided.fitted)


def cells_of(image: Image, model: Model) -> tuple[Cells, Exposure]:
    """Those that a model was fitted with, on any image."""
    measured = model.gaussians().measured
    pitch = int(np.clip(measured.get("pitch", 1), 1, MAX_TEXTURE_SCALE / WINDOW))
    return Cells(image, pitch), Exposure.of_measured(measured, model.n_channels)


def _observed(image: Image, model: Model) -> tuple[Cells, Image]:
    cells, exposure = cells_of(image, model)
    planes = bank_of(cells, exposure, model.settings.threads)
    if len(planes.channels) != len(model.gaussians().projection.offset):
        raise ValueError("A texture model fits either pictures or volumes, and this one was fitted on the other kind.")
    return cells, planes


def _levels_passed(attempt: Attempt, settings: Settings) -> list[Level]:
    count = settings.n_classes or (len(attempt.found) if settings.use_global_weights else settings.max_classes)
    return [level for level in attempt.levels if len(level) >= count] or attempt.levels[:1]


def _on_cells(state: State) -> tuple[LiftedMaps, State]:
    """The labels keep the order that the pixels gave them."""
    maps, planes = state.maps, _observed(state.image, state.fitted)[1]
    assert isinstance(maps, LiftedMaps)
    return maps, replace(state, image=planes, maps=maps.of_cells, fitted=state.model, keeps_ids=True)


def _painted(cells: Cells, strokes: np.ndarray | None) -> np.ndarray | None:
    return None if strokes is None else cells.painted(strokes)


def _lifted(
    states: Iterator[State],
    cells: Cells,
    strokes: np.ndarray | None,
    history: History,
    objective: float,
    keeps_ids: bool,
) -> Iterator[State]:
    for state in states:
        history = history.recorded(objective, state.fitted)
        yield replace(lifted_state(state, cells, strokes), history=history, keeps_ids=keeps_ids)
