"""The features that a preset fits, as image-shaped maps to look at."""

from collections.abc import Callable

import numpy as np

from napari_mmseg.features.colour import Exposure, lab, lab_names
from napari_mmseg.features.intensity import project_points
from napari_mmseg.features.texture import texture_features
from napari_mmseg.features.windows import Windows
from napari_mmseg.features.words import edge_energies
from napari_mmseg.fitters.texture import cells_of
from napari_mmseg.sites.canvas import Canvas, assembled, canvases, resampled
from napari_mmseg.state import State
from napari_mmseg.texture.axes import WINDOW_STEPS

_SHOWN_AXES = 3


def feature_maps(state: State) -> dict[str, np.ndarray]:
    """float32 maps by name, 0 outside the mask. There are none for a preset that fits the channels as they are."""
    preset = state.settings.preset
    if preset == "texture":
        return _texture(state)
    measures = {"photo": _colour_and_grain, "byy": _colour_and_windows, "mm-paper-superpixels": _colour}
    return _on_canvases(state, measures[preset]) if preset in measures else {}


def _texture(state: State) -> dict[str, np.ndarray]:
    """Contrast and anisotropy are means over the bank's scales and bands, in which stronger ones count more."""
    cells, exposure = cells_of(state.image, state.fitted)
    bank = texture_features(cells, exposure, state.settings.threads, WINDOW_STEPS)
    kinds = {kind: [plane for name, plane in bank.items() if kind in name] for kind in ("contrast", "anisotropy")}
    weights = np.exp(2 * np.array(kinds["contrast"]))
    maps = {f"texture {kind}": np.average(planes, axis=0, weights=weights) for kind, planes in kinds.items() if planes}
    axes = project_points(np.reshape(list(bank.values()), (len(bank), -1)), state.fitted.gaussians().projection)
    maps |= _numbered("texture axis", axes.reshape(-1, *cells.shape))
    return {name: cells.lifted(plane) for name, plane in maps.items()}


def _on_canvases(state: State, measure: Callable[[State, np.ndarray], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    image, mixture = state.image, state.fitted.mixture
    exposure = Exposure.of_measured(mixture.measured, len(image.channels)) if mixture else Exposure.of_image(image)
    drawn = canvases(exposure.levels(image), image)
    frames = [measure(state, lab(canvas.levels)) for canvas in drawn]
    return {
        name: assembled(
            drawn, [_full_size(maps[name], canvas) for maps, canvas in zip(frames, drawn, strict=True)], image
        )
        for name in frames[0]
    }


def _colour(state: State, colours: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(lab_names(len(colours)), colours, strict=True))


def _colour_and_grain(state: State, colours: np.ndarray) -> dict[str, np.ndarray]:
    energies = edge_energies(colours[0, 0])[:, None]
    anisotropy = energies[1:].reshape(-1, 4, *energies.shape[1:]).std(axis=1).mean(axis=0)
    return _colour(state, colours) | {"texture contrast": energies.mean(axis=0), "texture anisotropy": anisotropy}


def _colour_and_windows(state: State, colours: np.ndarray) -> dict[str, np.ndarray]:
    windows = Windows(colours, is_volume=len(state.image.spatial_axes) == 3)
    axes = windows.projected(np.arange(colours[0].size), state.fitted.gaussians().projection)
    return _colour(state, colours) | _numbered("window axis", axes.reshape(-1, *colours.shape[1:]))


def _numbered(name: str, axes: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name} {number}": plane for number, plane in enumerate(axes[:_SHOWN_AXES], 1)}


def _full_size(plane: np.ndarray, canvas: Canvas) -> np.ndarray:
    return resampled(plane.astype(np.float32), canvas.source.shape[1:])
