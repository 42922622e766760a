"""Images of the two usual studies, with what is true of them."""

import csv

import numpy as np
import tifffile
from drawn import disc, noise, regions
from scipy import ndimage


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def stained(count, seed=0, order=("DAPI", "GFP")):
    """(2, 128, 160) nuclei on a grid, with a GFP level of 100 times their number. GFP also has a blot of its own."""
    shape, random = (128, 160), np.random.default_rng(seed)
    centres = [(24 + 40 * (n // 4) + random.integers(-3, 4), 20 + 40 * (n % 4)) for n in range(count)]
    numbers = sum(number * disc(shape, centre, 11) for number, centre in enumerate(centres, 1))
    dapi = ndimage.gaussian_filter(50.0 + 400 * (numbers > 0), 0.7)
    gfp = 10 + 100 * ndimage.maximum_filter(numbers, 5) + 3000 * disc(shape, (44, 80), 6)
    planes = {"DAPI": random.poisson(dapi), "GFP": gfp}
    return np.stack([planes[name] for name in order]).astype(np.uint16)


def save_stained(path, count, seed=0, order=("DAPI", "GFP")):
    path.parent.mkdir(exist_ok=True)
    metadata = {"axes": "CYX", "Channel": {"Name": list(order)}}
    tifffile.imwrite(path, stained(count, seed, order), ome=True, metadata=metadata)


def core(seed, radius=70, pore_radius=5):
    """A slice and its phases: 0 air, 1 pore, 2 quartz, 3 clay. Pores are as dark as air, and clay is dim and rough."""
    shape = (160, 160)
    phases = np.where(regions(3, shape, 30, seed) == 0, 3, 2)
    for row, column in np.ndindex(6, 6):
        phases[disc(shape, (12 + 27 * row + seed, 12 + 27 * column), pore_radius)] = 1
    phases *= disc(shape, (80 + seed, 80 - seed), radius)
    grain = np.take([4, 4, 4, 12], phases) * noise(shape, seed)
    return (np.take([30, 30, 170, 140], phases) + grain).clip(1, 254).astype(np.uint8), phases


def save_channels(folder, name, count, seed=0, channels=("dapi", "signal")):
    """The image of `stained`, with a file for each channel. `name` has {} where the channel goes."""
    folder.mkdir(exist_ok=True)
    for channel, plane in zip(channels, stained(count, seed), strict=False):
        tifffile.imwrite(folder / f"{name.format(channel)}.tif", plane)


def save_film(path, axes="TYX"):
    """Four frames at 0.5 µm. One cell moves past another, which divides after the second frame."""
    frames = [[(30, 30, 9), (60, 40, 9)], [(32, 31, 9), (50, 52, 9)]]
    frames += [[(20, 30, 7), (44, 30, 7), (40, 64, 9)], [(18, 29, 7), (46, 31, 7), (30, 76, 9)]]
    cells = np.array([sum(disc((80, 100), (y, x), radius) for y, x, radius in frame) for frame in frames])
    light = np.random.default_rng(0).poisson(ndimage.gaussian_filter(40.0 + 300 * cells, (0, 0.7, 0.7)))
    path.parent.mkdir(exist_ok=True)
    metadata = {"axes": axes, "unit": "um", "spacing": 0.5}
    tifffile.imwrite(path, light.astype(np.uint16), imagej=True, resolution=(2, 2), metadata=metadata)
