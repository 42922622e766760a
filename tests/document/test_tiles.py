import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zarr

from napari_mmseg.core.image import Image
from napari_mmseg.document.tiles import Pyramid


def test_no_chunk_is_written_while_it_is_read_for_drawing(monkeypatch):
    """Windows cannot replace a file that is open."""
    pyramid = Pyramid(Image(np.zeros((1, 8, 8)), np.ones((8, 8), bool), (1.0, 1.0), None))
    (level,) = pyramid.levels()
    is_reading, is_written, read = threading.Event(), threading.Event(), zarr.Array.__getitem__

    def slowly(array, region):
        is_reading.set()
        is_written.wait(0.3)
        return read(array, region)

    monkeypatch.setattr(zarr.Array, "__getitem__", slowly)
    with ThreadPoolExecutor(1) as pool:
        drawn = pool.submit(np.asarray, level)
        is_reading.wait()
        pyramid[np.s_[0:8, 0:8]] = np.ones((8, 8), np.uint8)
        is_written.set()
    assert not drawn.result().any()
    assert np.asarray(level).all()
