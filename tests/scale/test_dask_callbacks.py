import dask.array
import numpy as np
from dask.callbacks import Callback

from napari_mmseg.core.source import load_region


def test_a_read_neither_fills_naparis_cache_nor_switches_it_back_on():
    seen = []
    cache = Callback(posttask=lambda key, *_: seen.append(key))

    def read_while_napari_ends_its_slicing(block):
        cache.__exit__(None, None, None)
        return block

    array = dask.array.ones(4, chunks=4).map_blocks(read_while_napari_ends_its_slicing, meta=np.ones(0))
    cache.__enter__()
    assert load_region(array, (slice(0, 4),)).sum() == 4
    assert (seen, Callback.active) == ([], set())
