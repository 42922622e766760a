"""A job from start to result, as views for the window. This runs on the worker's thread."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace

from napari_mmseg.analysis.timeline import Timeline
from napari_mmseg.core.state import Progress, State
from napari_mmseg.core.workers import connected
from napari_mmseg.document.jobs import Finished, Job
from napari_mmseg.document.tiles import Pyramid, Tiles
from napari_mmseg.gui.views import View, Wishes, labels_view, tiled_view, view_of
from napari_mmseg.gui.watching import RunControl, watch
from napari_mmseg.scale.state import TiledState

Update = tuple[View, Finished | None]  # the result comes with the last view

_TILE_REFRESH_SECONDS = 2.0


def updates(
    job: Job, timeline: Timeline[State], control: RunControl, wishes: Callable[[], Wishes], paced: bool, cluster: str
) -> Iterator[Update | Progress | None]:
    """`cluster` is the address of a dask scheduler for tiles, or empty."""

    def draw(state: State, number: int, is_last: bool) -> Update:
        finished = job.finish(state, None if state.stop_reason else number) if is_last else None
        return view_of(job.source, finished.result.state if finished else state, wishes(), is_last), finished

    def keep(state: State) -> None:
        if not isinstance(state, TiledState) and state.nbytes <= timeline.cap:
            timeline.add(state.copy())

    with connected(cluster) if cluster else nullcontext():
        states = iter(job.states())
        if job.has_preview and isinstance(preview := next(states), State):
            yield labels_view(job.source, preview, preview.labels), None
        for update in watch(states, draw, keep, control, paced):
            finished = update[1] if isinstance(update, tuple) else None
            if finished is not None and isinstance(finished.result.state, TiledState):
                yield from _label_tiles(finished, finished.result.state, control)
            else:
                yield update


def _label_tiles(finished: Finished, state: TiledState, control: RunControl) -> Iterator[Update | None]:
    result, pyramid, done = finished.result, Pyramid(state.image), 0.0
    tiles, refreshed = Tiles(pyramid.levels(), None), time.perf_counter()
    for done in () if control.stopped else state.label_all(pyramid, keeps=True):
        if time.perf_counter() - refreshed > _TILE_REFRESH_SECONDS:
            tiles, refreshed = Tiles(pyramid.levels(), None), time.perf_counter()
        yield replace(tiled_view(result.source, state, tiles), progress=Progress("labelling tiles", done)), None
        yield from control.wait()
        if control.stopped:
            break
    tiles = Tiles(pyramid.levels(), state.frame_moments if done == 1 else None)
    shown = "It is labelled in tiles." if done == 1 else f"{done:.0%} of the tiles are shown. Saving labels them all."
    result = replace(result, tiles=tiles, outcome=f"{result.outcome} {shown}")
    yield tiled_view(result.source, state, tiles), finished._replace(result=result)
