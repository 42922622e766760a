"""Grains that all touch, and blocks that are small enough for a test's image to have many seams."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis import frames_in_blocks
from napari_mmseg.scale import passes

PITCH = 16


def grains(shape, seed=0):
    """Overlapping balls on a jittered lattice, which leave one network of pores."""
    rng, solid = np.random.default_rng(seed), np.zeros(shape, bool)
    for cell in np.ndindex(*(size // PITCH for size in shape)):
        centre = PITCH * (np.add(cell, 0.5) + rng.uniform(-0.04, 0.04, len(shape)))
        squares = sum((line - at) ** 2 for line, at in zip(np.ogrid[tuple(map(slice, shape))], centre, strict=True))
        solid |= squares <= (PITCH * rng.uniform(0.53, 0.58)) ** 2
    return solid


def scanned(solid, seed=0):
    noise = np.random.default_rng(seed).normal(0, 60, solid.shape)
    return (1000 + 1000 * ndimage.gaussian_filter(solid.astype(float), 0.7) + noise).astype(np.uint16)


@contextmanager
def small_blocks(side=32):
    """Whatever goes in blocks gets blocks of this side, a power of two."""

    def piece(space, shape, halo, pixel_bytes, lines=None):
        is_whole = space.block_bytes is None
        return tuple(size if is_whole or axis == lines else min(side, size) for axis, size in enumerate(shape))

    with patch.object(passes.Workspace, "piece", piece), patch.dict(passes.CELL_SIDES, {2: side, 3: side}):
        yield


def no_spare_memory():
    """Even a result in memory then goes block by block."""
    return patch.object(frames_in_blocks, "memory_limit", lambda: 1)
