"""Two classes out of one. No other class changes."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.kmeans import kmeans, nearest
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.state import State
from napari_mmseg.methods.labelling import Labeller

_POINTS = 8192
_LEAST_BLUR_STEPS = 3  # the halves are closer than the classes that the blur was chosen for


def split_component(labeller: Labeller, state: State, component: int | None = None) -> State | None:
    """Halve a component of `state.model` by 2-means, or the one that gains most by it. None if its pixels are alike."""
    model, maps, cells, grid = state.model, state.maps.copy(), labeller.cells, labeller.planes.grid
    on_sites = maps.components if cells is None else cells.picked(maps.components)
    components = grid.flat(on_sites[None], np.uint8)[0]
    steps = max(model.smoothing.blur_steps, round(_LEAST_BLUR_STEPS * model.settings.effective_smoothness**2))
    # Within each component, so that neither half is the mere rim of another.
    blurred = diffuse(grid.within(components), labeller.planes.values, steps)
    sites = grid.subsample(components if component is None else components == component + 1, _POINTS)
    points = np.ascontiguousarray(blurred[:, sites].T, float)
    halvings = [_halve(points[components[sites] == j + 1]) for j in range(len(model.mixture))]
    j = max(range(len(halvings)), key=lambda j: halvings[j][0])
    gain, larger, smaller = halvings[j]
    if gain == 0:
        return None
    stays, goes, share = larger.mean(axis=0), smaller.mean(axis=0), len(smaller) / (len(smaller) + len(larger))
    lean = grid.shaped((goes - stays).astype(np.float32) @ blurred - np.float32((goes - stays) @ (goes + stays) / 2))
    side = (lean if cells is None else cells.lifted(lean)) > 0
    mixture = model.mixture.subset(np.append(np.arange(len(model.mixture)), j))
    mixture.means[[j, -1]], mixture.component_class[-1] = (stays, goes), state.n_classes
    mixture.weights[[j, -1]] *= 1 - share, share
    return replace(state, maps=_split_maps(maps, j, len(mixture), side), fitted=model.refitted(mixture))


def _split_maps(whole: Maps, parent: int, label: int, side: np.ndarray) -> Maps:
    """Return maps in which the component with index `parent` gives its pixels on `side` to a new, last one, `label`."""

    def components() -> np.ndarray:
        return np.where(side & (whole.components == parent + 1), np.uint8(label), whole.components)

    def divided(planes: np.ndarray | None) -> np.ndarray | None:
        if planes is None:
            return None
        planes = np.concatenate([planes, planes[parent, None] * side])
        planes[parent] *= ~side
        return planes

    return Maps(
        components,
        posterior=lambda: divided(whole.posterior()),
        local_weights=lambda: divided(whole.local_weights()),
        edge_strength=whole.edge_strength,
    )


def _halve(points: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The variance that 2-means removes from (N, F) points, and their larger and smaller part."""
    if len(points) < 2 or np.ptp(points, axis=0).max() < 1e-5:
        return 0.0, points, points
    centres = kmeans(points, 2, np.random.default_rng(0))
    side = nearest(points, centres) == 0
    smaller, larger = sorted((points[side], points[~side]), key=len)
    return float(np.square(centres[0] - centres[1]).sum() * len(smaller) * len(larger) / len(points)), larger, smaller
