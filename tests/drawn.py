"""Small images whose true classes are known."""

import numpy as np
from scipy import ndimage

from napari_mmseg import scores


def regions(classes=3, shape=(128, 128), size=20, seed=0):
    """Smooth random regions, from 0."""
    rng = np.random.default_rng(seed)
    fields = [ndimage.gaussian_filter(rng.normal(size=shape), size / 2, mode="wrap") for _ in range(classes)]
    return np.argmax([field - field.mean() for field in fields], axis=0)


def noise(shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def noisy(truth, gap=4):
    """Class means are `gap` standard deviations apart."""
    return (gap * truth + noise(truth.shape)).astype(np.float32)


def disc(shape, centre, radius):
    return sum((axis - at) ** 2 for axis, at in zip(np.indices(shape), centre, strict=True)) < radius**2


def ari(labels, truth):
    return scores.adjusted_rand_index(scores.overlap(labels, truth + 1))


def dice(found, truth):
    return 2 * np.count_nonzero(found & truth) / (np.count_nonzero(found) + np.count_nonzero(truth))
