"""A blur that follows a grid's links, so that it respects the mask, the spacing, the time axis and ⟨u⟩."""

import numpy as np

from napari_mmseg.core.sites.grid import Grid
from napari_mmseg.kernels.compiled import kernel
from napari_mmseg.kernels.lanes import WIDTH, load, store


def diffuse(grid: Grid, planes: np.ndarray, steps: int, spare: np.ndarray | None = None) -> np.ndarray:
    """Blur flat planes by averaging each site with its neighbours `steps` times.

    In 2-D, each step adds 0.4 to the variance of the blur. Given `spare`, this allocates nothing, and overwrites both
    arrays.
    """
    # The couplings are squared, so that the blur has one physical width along all axes.
    rates = grid.couplings**2
    rates = (rates / (1 + 2 * rates.sum()) / grid.full_link).astype(np.float32)
    buffers = [grid.planes(len(planes)) for _ in range(min(steps, 2))] if spare is None else [spare, planes]
    for step in range(steps):
        planes = _step(grid, rates, planes, buffers[step % 2])
    return planes


def step_variances(couplings: np.ndarray) -> np.ndarray:
    """Return the variance that a step adds along each axis, where no link is weakened."""
    return 2 * couplings**2 / (1 + 2 * np.square(couplings).sum())


def _step(grid: Grid, rates: np.ndarray, planes: np.ndarray, out: np.ndarray) -> np.ndarray:
    grid.over_bands(lambda start, stop: _average(planes, grid.links, grid.strides, rates, out, start, stop))
    return out


@kernel
def _average(
    planes: np.ndarray,
    links: np.ndarray,
    strides: np.ndarray,
    rates: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for f in range(len(planes)):
        for at in range(start, stop, WIDTH):
            here = moved = load(planes, (f, at))
            for d in range(len(strides)):
                ahead = load(links, (d, at)) * (load(planes, (f, at + strides[d])) - here)
                behind = load(links, (d, at - strides[d])) * (load(planes, (f, at - strides[d])) - here)
                moved += rates[d] * (ahead + behind)
            store(out, (f, at), moved)
