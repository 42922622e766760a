"""Scientific images, with nothing to set. The classes are chosen on a sample, and then label the whole image."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_mmseg.features.noise import BLUR_STEPS, LONGEST_REACH
from napari_mmseg.history import History
from napari_mmseg.image import Image
from napari_mmseg.mm.mean_field import Components, Smoothing
from napari_mmseg.model import Mixture, Model
from napari_mmseg.selection.choice import choose
from napari_mmseg.selection.hierarchy import grow_tree, leaves_of
from napari_mmseg.selection.leaves import LeafMaps
from napari_mmseg.selection.preview import Preview, PreviewMaps, descent
from napari_mmseg.selection.relighting import shading_for
from napari_mmseg.selection.sample import Sample
from napari_mmseg.selection.scene import Scene, is_cut_short, sweep_counts
from napari_mmseg.selection.search import Search
from napari_mmseg.selection.survey import survey
from napari_mmseg.settings import MAX_CLASSES, Settings
from napari_mmseg.state import State

_OBJECTIVE = "score"  # minus the criterion, since the lower bound cannot compare counts


def fit(image: Image, settings: Settings, strokes: np.ndarray | None) -> Iterator[State]:
    n_painted = 0 if strokes is None else len(np.unique(strokes[strokes > 0]))
    if n_painted > (settings.n_classes or MAX_CLASSES):
        raise ValueError(f"The strokes paint {n_painted} classes, but n_classes is {settings.n_classes}.")
    seen = survey(image)
    scene = Scene(image, seen.projection, seen.reach, settings.threads)
    choice = choose(scene, seen, settings, n_painted)

    def model_of(components: Components, tracks: np.ndarray) -> Model:
        measured = {"reach": scene.reach, "individuality": components.individuality} | vars(choice.smoothing)
        shading = None if scene.light is None else scene.light.shading
        mixture = Mixture(scene.projection, components.means, components.covariances, measured, shading)
        return Model.of_components(settings, len(image.channels), tracks, components.weights, mixture)

    history, preview = History(_OBJECTIVE), Preview(scene, choice.smoothing.under(settings))
    for level, components in descent(choice.passed, settings.max_iterations - sum(sweep_counts(settings))):
        model = model_of(components, level.start.tracks)
        history = history.recorded(-level.criterion, model)
        yield State(image, PreviewMaps(preview, components), model, history)
    model, pins = model_of(choice.components, choice.tracks), None
    if strokes is not None:
        model, pins = _steered(scene, choice.search, model, strokes, by_label=False)
    for state in _labelled(scene, choice.search, model, pins, history):
        yield (
            _with_hierarchy(state, scene, seen.sample, choice.search, settings.n_classes)
            if state.stop_reason
            else state
        )


def resume(start: State, strokes: np.ndarray | None, by_label: bool = True) -> Iterator[State]:
    """Unless `by_label`, a stroke's value names no present class."""
    scene, sample, search = _reopened(start)
    model, pins = start.model, None
    if strokes is None:
        model = _refitted(search, model)
    else:
        model, pins = _steered(scene, search, model, strokes, by_label)
    found = None if start.hierarchy is None else start.hierarchy.found
    for state in _labelled(scene, search, model, pins, start.history):
        state = replace(state, keeps_ids=start.keeps_ids)
        yield _with_hierarchy(state, scene, sample, search, state.n_classes, found) if state.stop_reason else state


def apply(image: Image, model: Model) -> Iterator[State]:
    """Without a shading in the model, a pixel's label depends only on the pixels near it."""
    scene, mixture, components = _scene(image, model), model.gaussians(), _components(model)
    if mixture.shading is not None:
        seen = survey(image, scene.projection, scene.reach)
        shading = shading_for(scene, seen, mixture.shading, components, _smoothing(model), model.settings)
        scene.even_out(shading, seen.content)
        model = replace(model, mixture=replace(mixture, shading=shading))
    history, last = History(), sum(sweep_counts(model.settings))
    for count, (maps, bound) in enumerate(scene.label(components, _smoothing(model), model.settings), 1):
        history = history.recorded(bound, model)
        yield State(image, maps, model, history, "applied the model" if count == last else None, keeps_ids=True)


def divide(state: State, component: int) -> State:
    """Make a new class of part of one component."""
    scene, sample, search = _reopened(state)
    model, maps = state.model, state.maps.copy()
    components = search.grid.flat(sample.take(maps.components)[None], np.uint8)[0]
    leaves, origins = leaves_of(search, components, model.gaussians().means, 1, only=component)
    if not origins:
        raise ValueError("This class cannot be split: its pixels are all alike.")
    return replace(state, maps=LeafMaps(maps, scene, leaves), fitted=leaves.model(model))


def _labelled(scene: Scene, search: Search, model: Model, pins: np.ndarray | None, history: History) -> Iterator[State]:
    settings, components, smoothing = model.settings, _components(model), _smoothing(model)
    score, last = -search.criterion(components, smoothing), sum(sweep_counts(settings))
    reason = "reached the iteration limit" if is_cut_short(settings) else "finished"
    for count, (maps, _) in enumerate(scene.label(components, smoothing, settings, pins), 1):
        history = history.recorded(score, model)
        yield State(scene.image, maps, model, history, reason if count == last else None)


def _with_hierarchy(
    state: State, scene: Scene, sample: Sample, search: Search, count: int | None, found: int | None = None
) -> State:
    """Smoothing can empty a class that the image has no use for. A given `count` is then made up from the hierarchy."""
    if state.settings.use_global_weights and not state.keeps_ids:
        state = state.without_empty_classes()
    most = max(state.settings.max_classes, count or 0)
    tree = grow_tree(scene, sample, search, state.maps, state.fitted, most, found or count)
    return replace(state, hierarchy=tree).with_classes(min(max(count or 0, state.n_classes), tree.max_classes))


def _steered(
    scene: Scene, search: Search, model: Model, strokes: np.ndarray, by_label: bool
) -> tuple[Model, np.ndarray]:
    """The model that obeys the strokes, and their pins."""
    from napari_mmseg.selection.strokes import Strokes  # scipy.optimize is slow to import

    painting, components = Strokes(scene, strokes, _smoothing(model)), _components(model)
    components = painting.obeyed(components, search, by_label, model.settings.n_classes if not by_label else None)
    classes = model.classes + model.spare_tags(components.n_classes - len(model.classes))
    return _holding(replace(model, classes=classes), components), painting.pins(components)


def _refitted(search: Search, model: Model) -> Model:
    components = _components(model).collapsed()
    return _holding(model, search.polished(components, _smoothing(model))[0])


def _reopened(state: State) -> tuple[Scene, Sample, Search]:
    scene = _scene(state.image, state.fitted)
    seen = survey(state.image, scene.projection, scene.reach)
    scene.even_out(state.fitted.gaussians().shading, seen.content)
    grid = seen.sample.grid()
    return scene, seen.sample, Search(grid, scene.at(seen.sample, grid), seen.floor, state.settings)


def _scene(image: Image, model: Model) -> Scene:
    mixture = model.gaussians()
    if len(mixture.projection.offset) != len(image.channels):
        raise ValueError("The model is damaged: its features do not match its channels.")
    reach = int(np.clip(mixture.measured.get("reach", 1), 1, LONGEST_REACH))
    return Scene(image, mixture.projection, reach, model.settings.threads)


def _components(model: Model) -> Components:
    mixture = model.gaussians()
    individuality = float(np.clip(mixture.measured.get("individuality", 0), 0, 1))
    return Components(mixture.means, mixture.covariances, model.weights, model.owners, individuality)


def _holding(model: Model, components: Components) -> Model:
    mixture = replace(model.gaussians(), means=components.means, covariances=components.covariances)
    return replace(model, owners=components.owners, weights=components.weights, mixture=mixture)


def _smoothing(model: Model) -> Smoothing:
    measured = model.gaussians().measured
    steps = int(np.clip(measured.get("blur_steps", 1), 0, BLUR_STEPS[-1]))
    return Smoothing(steps, max(measured.get("strength", 0), 0)).under(model.settings)
