"""Scores and CPU time of the presets for photographs on BSDS300, beside scikit-image's felzenszwalb.

python benchmarks/photographs.py FOLDER
"""

import argparse
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from bsds import TEST, photographs
from skimage.segmentation import felzenszwalb

from napari_mmseg import segment
from napari_mmseg.scores import mean_of_known, region_scores


def preset(name: str, image: np.ndarray, **settings: float) -> np.ndarray:
    return segment(image, name, channel_axis=-1, **settings).labels


METHODS = {
    "felzenszwalb": partial(felzenszwalb, scale=500, sigma=0.8, min_size=1000),  # tuned on BSDS300
    "photo": partial(preset, "photo"),
    "byy": partial(preset, "byy"),
    "mm-paper-superpixels, ε = 3": partial(preset, "mm-paper-superpixels", epsilon=3),
    "mm-paper-superpixels, ε = 10": partial(preset, "mm-paper-superpixels", epsilon=10),
}


def measure(folder: Path, every: int) -> dict[str, dict[str, dict[str, float]]]:
    """By method and photograph. The methods take turns, so that a busy moment slows them all."""
    rows: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for name, image, truths in photographs(folder, every):
        for method, run in METHODS.items():
            if not rows[method]:
                run(image)  # compiles
            start = time.process_time()
            labels = run(image)
            seconds = time.process_time() - start
            rows[method][name] = region_scores(labels, truths) | {"labels": len(np.unique(labels)), "seconds": seconds}
    return rows


def show(title: str, rows: dict[str, list[dict[str, float]]]) -> None:
    means = {method: {key: mean_of_known([x[key] for x in own]) for key in own[0]} for method, own in rows.items()}
    peer = means["felzenszwalb"]
    print(f"\n{f'{title} ({len(rows[next(iter(rows))])})':30}" + "".join(f"{key:>10}" for key in [*peer, "× peer"]))
    for method, row in means.items():
        print(f"{method:30}" + "".join(f"{value:10.3f}" for value in [*row.values(), row["seconds"] / peer["seconds"]]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="BSDS300, in a layout that mmseg evaluate reads")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth photograph")
    arguments = parser.parse_args()
    measured = measure(arguments.folder, arguments.every)
    for title, names in {"all": set(measured["photo"]), "test": TEST & set(measured["photo"])}.items():
        if names:
            show(title, {method: [own[name] for name in names] for method, own in measured.items()})
