"""Drawn cells, with what is true of them."""

import numpy as np
import tifffile
from drawn import disc
from scipy import ndimage

SHAPE, OFFSET = (130, 210), 100
CENTRES = [(25 + 40 * (n // 5), 25 + 40 * (n % 5)) for n in range(15)]
MITOTIC = (3, 7, 11)  # places in CENTRES
_FOCI = [(0, 0), (-6, 0), (6, 0), (0, -6), (0, 6)]


def photographed(light, seed):
    return (OFFSET + np.random.default_rng(seed).poisson(ndimage.gaussian_filter(light, 0.7) + 5)).astype(np.uint16)


def discs(levels, radius):
    return sum(float(level) * disc(SHAPE, centre, radius) for level, centre in zip(levels, CENTRES, strict=True))


def dna(seed=0):
    return photographed(discs([400] * 15, 11), seed)


def mitotic_mark():
    return photographed(discs([dict(zip(MITOTIC, (150, 400, 900), strict=True)).get(n, 8) for n in range(15)], 11), 1)


def translocated(ratio):
    """Above the background, the nuclei are `ratio` times as bright as the cytoplasm."""
    return photographed(discs([200] * 15, 18) + discs([200 * (ratio - 1)] * 15, 11), 2)


def foci():
    """Nucleus n has n % 6 foci, on a diffuse stain that differs from one nucleus to the next."""
    points = np.zeros(SHAPE)
    for n, centre in enumerate(CENTRES):
        for offset in _FOCI[: n % 6]:
            points[*np.add(centre, offset)] = 2500
    return photographed(ndimage.gaussian_filter(points, 1.1) + discs([30 + 20 * n for n in range(15)], 11), 3)


def save_channels(folder, well, **channels):
    folder.mkdir(exist_ok=True)
    for name, plane in channels.items():
        tifffile.imwrite(folder / f"{well}_{name}.tif", plane)
    return folder / f"{well}_{next(iter(channels))}.tif"


def by_place(table, heading):
    """Return a column in the order of CENTRES."""
    y, x = (next(np.array(column, float) for name, column in table.items() if name.split()[0] == axis) for axis in "yx")
    return [table[heading][np.hypot(y - row, x - column).argmin()] for row, column in CENTRES]
