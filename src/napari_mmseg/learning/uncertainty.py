"""Suggest where to paint next, by uncertainty sampling over patches of about the size of a stroke."""

import numpy as np

from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import State
from napari_mmseg.kernels.separable import gaussian

# The uncertainty is blurred by this σ in pixels, so that a patch outweighs the thin uncertain line along every border.
_PATCH_SIGMA = 4.0
# A patch whose mean uncertainty is below this is not worth a stroke.
_MIN_UNCERTAINTY = 0.01


def most_uncertain_pixel(state: State, region: Region) -> tuple[int, ...] | None:
    """Return the index of the pixel at the centre of the region's most uncertain patch, or None if there is none.

    A painted pixel has no uncertainty, and is never chosen.
    """
    posterior = state.posterior
    if posterior is None:
        raise ValueError("This result has no posterior, so it cannot say where it is unsure.")
    uncertainty = (1 - posterior[:, *region].max(axis=0)) * state.image.inside[region]
    patches = gaussian(uncertainty, _PATCH_SIGMA * np.array(state.image.couplings))
    patches[uncertainty <= 1e-6] = 0
    if patches.max() < _MIN_UNCERTAINTY:
        return None
    index = np.unravel_index(patches.argmax(), patches.shape)
    return tuple(int(part.start + offset) for part, offset in zip(region, index, strict=True))
