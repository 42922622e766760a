"""How sure a result is: over the whole image, and at one pixel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_mmseg.core.maps import Pixel
from napari_mmseg.core.state import State
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.tally import relabel

_PIECE = 1 << 18  # values


@dataclass(frozen=True)
class PixelReadout:
    """A result at one pixel. None is a value that the preset's model lacks."""

    label: int
    posterior: np.ndarray | None  # per class
    local_weights: np.ndarray | None  # per class
    edge_strength: float | None  # ⟨u⟩ is at 1 − edge_strength of its top


@dataclass(frozen=True, eq=False)
class SoftMaps:
    """A state's maps, computed once. They stay per component and as coarse as the fit has them, which spares copies."""

    inside: np.ndarray  # of the image
    steps: tuple[int, ...]  # pixels per site, along each axis
    component_class: np.ndarray  # each component's class index
    labels: np.ndarray
    posterior: np.ndarray | None
    local_weights: np.ndarray | None
    edge_strength: np.ndarray | None
    log_likelihoods: Callable[[Pixel], np.ndarray | None]  # of the components, at a site
    temperature: float = 1.0

    @classmethod
    def of(cls, state: State, sketched: bool = False) -> "SoftMaps":
        """With `sketched`, a large image that is still being fitted gets coarse maps, which are quick."""
        maps, steps = state.maps.preview() if sketched else (state.maps, 1)
        component_class, inside = state.model.component_class, state.image.inside
        return cls(
            inside,
            tuple(np.broadcast_to(steps, inside.ndim).tolist()),
            component_class,
            state.labels if maps is state.maps else relabel(maps.components, np.append(0, component_class + 1)),
            maps.posterior(),
            maps.local_weights(),
            maps.edge_strength(),
            maps.log_likelihoods,
            state.model.smoothing.temperature,
        )

    def site_of(self, pixel: Pixel) -> Pixel:
        return tuple(index // step for index, step in zip(pixel, self.steps, strict=True))

    def at(self, pixel: Pixel) -> PixelReadout:
        site = self.site_of(pixel)
        posterior, local = (
            None if planes is None else np.bincount(self.component_class, planes[:, *site])
            for planes in (self.posterior, self.local_weights)
        )
        edge = None if self.edge_strength is None else float(self.edge_strength[site])
        return PixelReadout(int(self.labels[site] * self.inside[pixel]), posterior, local, edge)

    def on_pixels(self, values: np.ndarray) -> np.ndarray:
        """A value per site becomes one per pixel."""
        return _on_pixels(values, self.steps, self.inside)

    def uncertainty(self) -> np.ndarray | None:
        """Return the uncertainty of each site, as the function `uncertainty` does for each pixel."""
        return (
            None
            if self.posterior is None
            else _doubt(self.posterior, self.component_class, self.labels, self.temperature)
        )

    def per_class(self, planes: np.ndarray) -> np.ndarray:
        """(J, *sites) as (1 + K, *shape), so that plane k is that of label k. Plane 0 is empty."""
        stack = np.zeros((self.component_class.max() + 2, *self.inside.shape), np.float32)
        for owner, plane in zip(self.component_class, planes, strict=True):
            stack[owner + 1] += self.on_pixels(plane)
        return stack

    def blended_weights(self, colours: Sequence[str]) -> np.ndarray | None:
        """Per site: the classes' colours mixed in the proportions π, as the four bytes of RGBA in one number."""
        if self.local_weights is None:
            return None
        tints = np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.float32)[self.component_class]
        return _in_pieces(_mix, self.local_weights, self.labels, tints)


def uncertainty(state: State) -> np.ndarray:
    """Return the part of each pixel's tempered posterior that the other classes have, from 0 to 1.

    It is 0 outside the mask. It ranks the pixels, but is not the chance that a label is wrong.
    """
    posterior = state.maps.posterior()
    if posterior is None:
        raise ValueError(f"The preset {state.settings.preset} has no posterior, and so no uncertainty.")
    return _doubt(posterior, state.model.component_class, state.labels, state.model.smoothing.temperature)


def sketched_labels(state: State) -> np.ndarray:
    """Image-shaped labels, as `SoftMaps.of(state, sketched=True)` has them."""
    (maps, steps), inside = state.maps.preview(), state.image.inside
    if maps is state.maps:
        return state.labels
    labels = relabel(maps.components, np.append(0, state.model.component_class + 1))
    return _on_pixels(labels, tuple(np.broadcast_to(steps, inside.ndim).tolist()), inside)


def _on_pixels(values: np.ndarray, steps: tuple[int, ...], inside: np.ndarray) -> np.ndarray:
    if values.shape == inside.shape:
        return values
    for axis in reversed(range(values.ndim)):
        values = values.repeat(steps[axis], axis)
    return values[*map(slice, inside.shape)] * inside


def _doubt(posterior: np.ndarray, component_class: np.ndarray, labels: np.ndarray, temperature: float) -> np.ndarray:
    def work(planes: np.ndarray, own: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return _rivals_share(planes if temperature == 1 else planes ** np.float32(1 / temperature), own, classes)

    return _in_pieces(work, posterior, labels, (component_class + 1).astype(np.uint8))


def _in_pieces(work: Callable, planes: np.ndarray, labels: np.ndarray, per_plane: np.ndarray) -> np.ndarray:
    """The planes are views of padded ones, and the flat copy of a piece stays in the cache."""
    axis = next((axis for axis, size in enumerate(labels.shape) if size > 1), 0)
    count = min(labels.shape[axis], -(-planes.size // _PIECE))
    done = []
    for soft, hard in zip(np.array_split(planes, count, axis + 1), np.array_split(labels, count, axis), strict=True):
        flat = np.ascontiguousarray(soft, np.float32).reshape(len(soft), -1)
        done.append(work(flat, hard.flatten(), per_plane).reshape(hard.shape))
    return np.concatenate(done, axis)


@kernel
def _rivals_share(posterior: np.ndarray, labels: np.ndarray, component_class: np.ndarray) -> np.ndarray:
    doubt, total = np.zeros(len(labels), np.float32), np.full(len(labels), 1e-30, np.float32)
    for j in range(len(posterior)):
        plane, own = posterior[j], component_class[j]
        for n in range(len(labels)):
            doubt[n] += plane[n] * np.float32(labels[n] != own)
            total[n] += plane[n]
    return doubt / total


@kernel
def _mix(planes: np.ndarray, labels: np.ndarray, tints: np.ndarray) -> np.ndarray:
    sums = np.full((3, len(labels)), 0.5, np.float32)
    reds, greens, blues = sums[0], sums[1], sums[2]
    for j in range(len(planes)):
        weights, red, green, blue = planes[j], tints[j, 0], tints[j, 1], tints[j, 2]
        for n in range(len(labels)):
            reds[n] += weights[n] * red
            greens[n] += weights[n] * green
            blues[n] += weights[n] * blue
    blend = np.empty(len(labels), np.uint32)
    for n in range(len(labels)):
        colour = np.int32(reds[n]) | np.int32(greens[n]) << 8 | np.int32(blues[n]) << 16
        blend[n] = (colour | 0xFF000000) * (labels[n] != 0)
    return blend
