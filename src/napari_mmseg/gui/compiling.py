"""The one time that the kernels are compiled: start early, say so, and do not hold up closing."""

import threading
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from numba.core import event

from napari_mmseg.analysis.classes import class_table
from napari_mmseg.analysis.frames import frame_of
from napari_mmseg.analysis.objects import find_objects, object_table
from napari_mmseg.api import iterate
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.samples.phantoms import three_classes
from napari_mmseg.steering import refine

_warmed = threading.Event()


class Compiler(event.Listener):
    """numba calls this for code that it does not find in its cache."""

    def __init__(self) -> None:
        self.steps_done = self._under_way = 0

    @property
    def is_busy(self) -> bool:
        return self._under_way > 0

    def on_start(self, _: event.Event) -> None:
        self._under_way += 1
        if not threading.main_thread().is_alive() and threading.current_thread().name.startswith("mmseg"):
            raise InterruptedError("The window was closed.")

    def on_end(self, _: event.Event) -> None:
        self._under_way -= 1
        self.steps_done += 1


@cache
def compiler() -> Compiler:
    event.register("numba:compile", listener := Compiler())
    return listener


def warm_up() -> Iterator[None]:
    """A small run, its objects and some strokes on it, while the user is still choosing an image."""
    if _warmed.is_set():
        return
    _warmed.set()
    for name in ("pandas", "skimage.color.colorconv"):  # or napari would, on the main thread, for its first labels
        import_module(name)
    for state in iterate(three_classes()[0][::2, ::2], max_classes=4):
        if state.stop_reason is not None:
            frame_of(state)
            class_table(state)
        yield None
    object_table(state, find_objects(state, state.n_classes))
    yield None
    strokes = SparseLabels(state.image.shape)
    strokes[:4, :8], strokes[-4:, -8:] = 1, state.n_classes + 1
    for _ in refine(state, strokes, features="filters"):
        yield None
