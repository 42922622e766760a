"""Fit the weights of the preset photo on the training images of BSDS300, and print them.

    python benchmarks/photo_weights.py FOLDER

Each round merges with the present weights, and fits a logistic regression to the borders that it meets on the way.
"""

import argparse
from pathlib import Path

import numpy as np
from bsds import TEST, photographs
from scipy.optimize import minimize
from scipy.special import expit

from napari_mmseg import scores
from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import check_image
from napari_mmseg.core.sites.canvas import canvases
from napari_mmseg.methods.photo.evidence import measure
from napari_mmseg.methods.photo.merging import WEIGHTS, RegionGraph, describe, merge_weakest

STAGES = (160, 80, 40, 20, 10)  # regions left
ROUNDS = 3
BITS_PER_RAND = 10  # what a gain in PRI is worth in VI, when the constant is chosen

Example = tuple[RegionGraph, list[np.ndarray]]  # with, per person, the pixels of each superpixel in each region


def example(pixels: np.ndarray, truths: list[np.ndarray]) -> Example:
    image = check_image(pixels, channel_axis=-1)
    superpixels, graph = measure(canvases(Exposure.of_image(image).levels(image), image)[0], seed=0)
    return graph, [scores.overlap(superpixels, truth) for truth in truths]


def copied(graph: RegionGraph, tables: list[np.ndarray]) -> Example:
    return RegionGraph(*(part.copy() for part in graph)), [table.copy() for table in tables]


def pool(tables: list[np.ndarray], merges: np.ndarray) -> None:
    for table in tables:
        for kept, joined in merges:
            table[kept] += table[joined]
            table[joined] = 0


def borders_met(graph: RegionGraph, tables: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """A row per border and stage: its cues, the share of people who part its two regions, and how much it matters."""
    rows, left = [], len(graph.areas)
    for stage in (stage for stage in STAGES if stage < len(graph.areas)):
        pool(tables, merge_weakest(graph, weights, left - stage)[0])
        left, borders = stage, np.flatnonzero(graph.lengths)
        first, second = graph.ends[borders].T
        parted = np.mean([table[first].argmax(axis=1) != table[second].argmax(axis=1) for table in tables], axis=0)
        cues = [describe(graph, border, np.empty(len(weights))) for border in borders]
        rows.append(np.column_stack([cues, parted, np.minimum(graph.areas[first], graph.areas[second])]))
    return np.vstack(rows)


def regression(rows: np.ndarray) -> np.ndarray:
    cues, parted, matter = rows[:, :-2], rows[:, -2], rows[:, -1] / rows[:, -1].sum()

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = cues @ weights
        return matter @ (np.logaddexp(0, odds) - parted * odds), (matter * (expit(odds) - parted)) @ cues

    return minimize(loss, np.zeros(cues.shape[1]), jac=True).x


def scores_by_cut(graph: RegionGraph, tables: list[np.ndarray], weights: np.ndarray, cuts: np.ndarray) -> list:
    """PRI and VI when merging stops at each of these rising log-odds."""
    merges, odds = merge_weakest(graph, weights, len(graph.areas) - 1)
    found, measures = [], (scores.rand_index, scores.variation_of_information)
    for part in np.split(merges, np.searchsorted(np.maximum.accumulate(odds), cuts))[:-1]:
        pool(tables, part)
        found.append([np.mean([score(table[table.any(axis=1)]) for table in tables]) for score in measures])
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    examples = [example(pixels, truths) for name, pixels, truths in photographs(folder) if name not in TEST]
    weights, rows = np.full(len(WEIGHTS), 0.5), []
    for _ in range(ROUNDS):
        rows += [borders_met(*copied(*each), weights) for each in examples]
        weights = regression(np.vstack(rows))
    cuts = np.arange(-1.5, 2, 0.25)
    rand, bits = np.mean([scores_by_cut(*copied(*each), weights, cuts) for each in examples], axis=0).T
    best = np.argmin(bits - BITS_PER_RAND * rand)
    weights[-1] -= cuts[best]
    print(dict(zip(WEIGHTS, weights.round(2).tolist(), strict=True)))
    print(f"On {len(examples)} training images: PRI {rand[best]:.3f}, VI {bits[best]:.3f}")
