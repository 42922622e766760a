"""The adjusted Rand index of the preset texture on mosaics of 2 to 10 textures, from 256² to 512².

python benchmarks/textures.py
"""

import argparse
import time

import numpy as np
from mosaics import SETS, mosaic

from napari_mmseg import segment
from napari_mmseg.scores import adjusted_rand_index, overlap

SIZES, COUNTS = (256, 320, 384, 512), range(2, 11)
COLUMNS = ("ARI", "count right", "ARI, told", "ARI, default", "CPU seconds")


def measure(image: np.ndarray, truth: np.ndarray) -> list[float]:
    start = time.process_time()
    found = segment(image, "texture").labels
    seconds = time.process_time() - start
    others = segment(image, "texture", n_classes=int(truth.max())).labels, segment(image).labels
    ari, told, default = (adjusted_rand_index(overlap(labels, truth)) for labels in (found, *others))
    return [ari, found.max() == truth.max(), told, default, seconds]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--textures", choices=SETS, default="held-out")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    textures, rngs = SETS[arguments.textures], [np.random.default_rng(seed) for seed in arguments.seeds]
    measure(*mosaic(np.random.default_rng(0), 128, 2, textures))  # compiles
    table = np.array([[[measure(*mosaic(rng, size, n, textures)) for n in COUNTS] for size in SIZES] for rng in rngs])
    groups = {f"{size}²": table[:, row] for row, size in enumerate(SIZES)}
    groups |= {f"{n} to {n + 2} textures": table[:, :, n - 2 : n + 1] for n in COUNTS[::3]} | {"all": table}
    print(" " * 18 + "".join(f"{column:>14}" for column in COLUMNS))
    for name, rows in groups.items():
        print(f"{name:18}" + "".join(f"{value:14.3f}" for value in rows.reshape(-1, len(COLUMNS)).mean(axis=0)))
    print(f"lowest ARI {table[..., 0].min():.3f}")
