"""How sure a result is: over the whole image, and at one pixel."""

from dataclasses import dataclass

import numpy as np

from napari_mmseg.state import State

_PIECE = 1 << 16  # pixels at a time, so that the float values stay in the cache


@dataclass(frozen=True)
class Reading:
    """A result at one pixel. None is a value that the preset's model lacks."""

    label: int
    posterior: np.ndarray | None  # per class
    local_weights: np.ndarray | None  # per class
    edge_strength: float | None  # ⟨u⟩ is at 1 − edge_strength of its top


@dataclass(frozen=True, eq=False)
class SoftMaps:
    """A state's maps, computed once and kept per component, which spares a copy of each."""

    labels: np.ndarray
    owners: np.ndarray  # each component's class index
    posterior: np.ndarray | None
    local_weights: np.ndarray | None
    edge_strength: np.ndarray | None

    @classmethod
    def of(cls, state: State) -> "SoftMaps":
        maps = state.maps
        return cls(state.labels, state.model.owners, maps.posterior(), maps.local_weights(), maps.edge_strength())

    def at(self, pixel: tuple[int, ...]) -> Reading:
        posterior, local = (
            None if planes is None else np.bincount(self.owners, planes[:, *pixel])
            for planes in (self.posterior, self.local_weights)
        )
        edge = None if self.edge_strength is None else float(self.edge_strength[pixel])
        return Reading(int(self.labels[pixel]), posterior, local, edge)

    def uncertainty(self) -> np.ndarray | None:
        """The chance that a pixel's label is wrong, by the model's own account; 0 outside."""
        if self.posterior is None:
            return None
        doubt = np.zeros(self.labels.shape, np.float32)
        for owner, plane in zip(self.owners, self.posterior, strict=True):
            np.add(doubt, plane, out=doubt, where=self.labels != int(owner) + 1)
        return doubt

    def blended_weights(self, colours: list[str]) -> np.ndarray | None:
        """uint8 RGB: the classes' colours, mixed at each pixel in the proportions π."""
        if self.local_weights is None:
            return None
        tints = np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.float32)[self.owners]
        planes = self.local_weights.reshape(len(tints), -1)
        blend = np.empty((planes.shape[1], 3), np.uint8)
        for start in range(0, len(blend), _PIECE):
            piece = slice(start, start + _PIECE)
            blend[piece] = np.minimum(planes[:, piece].T @ tints + 0.5, 255)
        return blend.reshape(*self.labels.shape, 3)


def uncertainty(state: State) -> np.ndarray:
    """One minus the posterior of each pixel's own class; 0 outside."""
    doubt = SoftMaps(state.labels, state.model.owners, state.maps.posterior(), None, None).uncertainty()
    if doubt is None:
        raise ValueError(f"The preset {state.settings.preset} has no posterior, and so no uncertainty.")
    return doubt
