"""The longest stall of the window's event loop during a run, and in the steps that follow it.

    xvfb-run python benchmarks/responsiveness.py

A stall is the time between two ticks of a 1 ms timer. "Ours" leaves out what napari takes to draw its canvas and to add
a layer to its list. It includes napari's work when we give a layer new data, and any wait for the interpreter lock.
The peer is napari adding one Labels layer of the same size. Run it on an idle machine.
"""

import argparse
import time
from collections.abc import Callable
from types import SimpleNamespace

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from scipy import ndimage

from napari_mmseg.document.commands.inputs import set_preset
from napari_mmseg.gui.inspect.view import InspectView
from napari_mmseg.gui.launch import open_viewer


class Stopwatch:
    def __init__(self, viewer: napari.Viewer, is_busy: Callable[[], bool]) -> None:
        self._is_busy = is_busy
        self._napari, self._depth = 0.0, 0
        draws, layers = viewer.window._qt_viewer.canvas.events.draw, viewer.layers.events
        for start, end in ((draws, draws), (layers.inserting, layers.inserted)):
            start.connect(self._enter, position="first")
            end.connect(self._leave, position="last")

    def longest_stall(self, action: Callable[[], object]) -> tuple[float, float]:
        """In milliseconds, ours and the whole, from the action until the work that it started is done."""
        loop, timer = QEventLoop(), QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
        ticks, last_busy = [], time.perf_counter()

        def tick() -> None:
            nonlocal last_busy
            ticks.append((now := time.perf_counter(), self._napari))
            if len(ticks) == 1:
                action()
            if len(ticks) == 1 or self._is_busy():
                last_busy = time.perf_counter()
            elif now - last_busy > 0.5:
                loop.quit()

        timer.timeout.connect(tick)
        timer.start()
        loop.exec()
        timer.stop()
        whole, theirs = 1000 * np.diff(ticks, axis=0).T
        return (whole - theirs).max(), whole.max()

    def _enter(self, event: object) -> None:
        self._depth += 1
        self._napari -= time.perf_counter() * (self._depth == 1)

    def _leave(self, event: object) -> None:
        self._napari += time.perf_counter() * (self._depth == 1)
        self._depth -= 1


def phantom(side: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    fields = ndimage.gaussian_filter(rng.normal(size=(4, side // 8, side // 8)), (0, 5, 5))
    truth = (ndimage.zoom(fields, (1, 8, 8), order=1).argmax(axis=0) + 1).astype(np.uint8)
    return rng.normal(1000.0 * truth, 150).astype(np.uint16), truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--side", type=int, default=2048)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    image, truth = phantom(options.side)
    viewer, dock = open_viewer([])
    panels = SimpleNamespace(**{type(panel).__name__.removesuffix("Panel").lower(): panel for panel in dock.panels})
    watch = Stopwatch(viewer, lambda: dock.session.busy)

    def inspect_view() -> InspectView:
        return panels.maps.inspect_view

    steps = {
        "Run, adding its layer": panels.run.run.click,
        "Run again": panels.run.run.click,
        "Open Inspect": panels.maps.inspect.click,
        "Inspect: run": panels.run.run.click,
        "Inspect: click a pixel": lambda: inspect_view().maps["labels"].picked.emit(500, 500),
        "Inspect: zoom": lambda: inspect_view().camera.zoom_at(inspect_view().maps["labels"].size(), 90, 90, 2),
        "Inspect: replay": panels.history.replay.click,
        "Inspect: show π of each class": lambda: inspect_view().per_class.click(),
        "Inspect: run with those tiles": panels.run.run.click,
        "Inspect: move the count slider": lambda: panels.count.slider.setValue(panels.count.slider.value() + 1),
        "Inspect: undo": panels.undo.undo.click,
        "Inspect: back to four maps": lambda: inspect_view().per_class.click(),
        "Show the local weights": panels.maps.switches["local_weights"].click,
        "Run with them shown": panels.run.run.click,
        "Open the Objects tab": lambda: dock.session.tab_wanted.emit("Objects"),
        "Find objects, adding their layer": panels.objects.find.click,
        "Split touching": panels.objects.split.click,
        "Peer: napari adds a Labels layer": lambda: viewer.add_labels(truth),
    }
    stalls: dict[str, list] = {name: [] for name in steps}
    for _ in range(options.repeats):
        viewer.layers.clear()
        dock.session.tab_wanted.emit("Classes")
        watch.longest_stall(lambda: viewer.add_image(image))
        set_preset(dock.session.document, options.preset)
        for name, action in steps.items():
            stalls[name].append(watch.longest_stall(action))
    print(f"{'longest stall, ms':34}{'ours, first':>12}{'ours, median':>14}{'whole, median':>15}")
    for name, found in stalls.items():
        ours, whole = np.median(found, axis=0)
        print(f"{name:34}{found[0][0]:12.0f}{ours:14.0f}{whole:15.0f}")
    viewer.close()


if __name__ == "__main__":
    main()
