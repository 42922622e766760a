"""Where a stroke would teach most: uncertainty sampling, over patches that a stroke can cover."""

import numpy as np

from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import State
from napari_mmseg.kernels.separable import gaussian

_PATCH = 4.0  # σ in pixels. Every border is in doubt along a thin line, which this blur thins out.
_LEAST = 0.01  # the mean doubt of a patch that is worth a stroke


def most_doubtful(state: State, region: Region) -> tuple[int, ...] | None:
    """The index of a pixel in the region. Painted pixels are in no doubt, and are never chosen."""
    posterior = state.posterior
    if posterior is None:
        raise ValueError("This result has no posterior, so it cannot say where it is unsure.")
    doubt = (1 - posterior[:, *region].max(axis=0)) * state.image.inside[region]
    patches = gaussian(doubt, _PATCH * np.array(state.image.couplings)) * (doubt > 1e-6)
    if patches.max() < _LEAST:
        return None
    index = np.unravel_index(patches.argmax(), patches.shape)
    return tuple(int(part.start + place) for part, place in zip(region, index, strict=True))
