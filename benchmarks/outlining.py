"""The CPU time of a click against an embedding, and of `find_similar` with SAM against a 32 × 32 grid of prompts.

It needs the extra `deep`. The grid's time is that of one embedding and 1024 passes of the decoder over all of it, with
no work on the masks. That time is the same for every image, so it is measured once. Everything runs on one thread.
"""

import argparse
import time
from itertools import groupby
from pathlib import Path

import numpy as np
import tifffile
import torch
from labelled import FOLDER_HELP, real_cases
from scipy import ndimage

from napari_mmseg import Outliner, find_similar
from napari_mmseg.outlining import sam


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def drawn():
    """Return a name, an image, its channel axis and its true objects: 144 discs, of which some touch."""
    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[:512, :512]
    truth = np.zeros((512, 512), int)
    for number, place in enumerate(np.ndindex(12, 12), 1):
        row, column = 36 + 40 * np.array(place) + rng.uniform(-8, 8, 2)
        truth[np.hypot(rows - row, columns - column) < rng.uniform(11, 17)] = number
    return "drawn", rng.normal(ndimage.gaussian_filter(1.0 * (truth > 0), 1), 0.1), None, truth


def first_of_each_set(folder):
    for group, cases in groupby(real_cases(folder), lambda case: case.group):
        case = next(cases)
        if (path := folder / group / f"{case.name}.objects.tif").exists():
            yield group, case.image, case.channel_axis, tifffile.imread(path)


def prompt_on_a_grid():
    embedding = sam.Embedding(np.random.default_rng(0).random((3, sam.SIDE, sam.SIDE)))
    points = (np.array(list(np.ndindex(32, 32))) + 0.5) * sam.SIDE / 32
    # On one thread, batches of four were the quickest, and those of sixteen took twice as long per prompt.
    for batch in points.reshape(-1, 4, 1, 2):
        embedding.decode(batch, np.array([sam.INSIDE]))


def measure(image, channel_axis, truth):
    """Return the times of an embedding, of a first and a fifth click, and of `find_similar`."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(np.unique(truth[truth > 0]))[:3]
    inside, outside = (rng.permutation(np.argwhere(truth == number)) for number in (chosen[0], 0))
    outliner, embedding = timed(Outliner, image, channel_axis)
    first = np.median([timed(outliner.outline, inside[:1])[1] for _ in range(5)])
    fifth = np.median([timed(outliner.outline, inside[:3], outside[:2])[1] for _ in range(5)])
    background = np.zeros(truth.shape, bool)
    background[len(truth) // 4 :: len(truth) // 4 + 1] = True
    background = ndimage.binary_dilation(background) & (truth == 0)
    _, similar = timed(find_similar, image, truth * np.isin(truth, chosen), background, channel_axis, "deep")
    return embedding, first, fifth, similar


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*", help=f"{FOLDER_HELP}, and SET/NAME.objects.tif")
    cases = [case for folder in parser.parse_args().folders for case in first_of_each_set(folder)]
    torch.set_num_threads(1)
    torch.accelerator.current_accelerator = lambda **_: None  # CPU time would miss the work of a GPU.
    measure(*drawn()[1:])  # This loads the network and compiles the kernels.
    grid = timed(prompt_on_a_grid)[1]
    print(f"The grid takes {grid:.1f} s. The times below are in seconds too.")
    titles = "embedding", "click 1", "click 5", "÷ embedding", "find_similar", "÷ grid"
    print(" " * 20 + "".join(f"{title:>14}" for title in titles))
    for name, *case in cases or [drawn()]:
        embedding, first, fifth, similar = measure(*case)
        values = embedding, first, fifth, fifth / embedding, similar, similar / grid
        print(f"{name:20}" + "".join(f"{value:14.3f}" for value in values))


if __name__ == "__main__":
    main()
