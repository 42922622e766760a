"""A job from start to result, as views for the window. This runs on the worker's thread."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace

from napari_mmseg.analysis.timeline import Timeline
from napari_mmseg.core.regions import Region
from napari_mmseg.core.state import Progress, State
from napari_mmseg.core.workers import connected
from napari_mmseg.document.jobs import Finished, Job
from napari_mmseg.document.tiles import Pyramid, Tiles
from napari_mmseg.gui.views import View, Wishes, labels_view, tiled_view, view_of
from napari_mmseg.gui.watching import RunControl, watch
from napari_mmseg.scale.looking import look_at, within_memory
from napari_mmseg.scale.state import TiledState

Update = tuple[View, Finished | None]  # the result comes with the last view

_TILE_REFRESH_SECONDS = 2.0
_LABELLING = "labelling tiles"


def updates(
    job: Job,
    timeline: Timeline[State],
    control: RunControl,
    wishes: Callable[[], Wishes],
    paced: bool,
    cluster: str,
    seen: Region | None,
) -> Iterator[Update | Progress | None]:
    """`cluster` is the address of a dask scheduler for tiles, or empty. `seen` is the labels' region on screen."""

    def draw(state: State, number: int, is_last: bool) -> Update:
        finished = job.finish(state, None if state.stop_reason else number) if is_last else None
        return view_of(job.source, finished.result.state if finished else state, wishes(), is_last), finished

    def keep(state: State) -> None:
        if not isinstance(state, TiledState) and state.nbytes <= timeline.cap:
            timeline.add(state.copy())

    with connected(cluster) if cluster else nullcontext():
        states = iter(job.states())
        for step in states if job.has_preview else ():
            if isinstance(step, Progress):
                yield step
                continue
            if step.stop_reason is None:
                yield labels_view(job.source, step, step.labels), None
            else:  # A result in tiles has no preview.
                states = iter([step])
            break
        for update in watch(states, draw, keep, control, paced):
            finished = update[1] if isinstance(update, tuple) else None
            if finished is not None and job.labels_tiles and isinstance(finished.result.state, TiledState):
                yield from _label_tiles(finished, finished.result.state, control, seen)
            else:
                yield update


def _label_tiles(
    finished: Finished, state: TiledState, control: RunControl, seen: Region | None
) -> Iterator[Update | None]:
    """Label what is on screen, and then every tile. If the user stops that, the result comes without its tiles."""
    result, pyramid, refreshed = finished.result, Pyramid(state.image), 0.0
    tiles = None
    for progress in () if control.stopped else _filled(pyramid, state, seen):
        if progress.activity == _LABELLING and time.perf_counter() - refreshed > _TILE_REFRESH_SECONDS:
            tiles, refreshed = Tiles(pyramid.levels(), None), time.perf_counter()
        yield replace(tiled_view(result.source, state, tiles), progress=progress), None
        yield from control.wait()
        if control.stopped:
            break
    if not control.stopped:
        result = replace(result, tiles=Tiles(pyramid.levels(), state.frame_moments))
    yield tiled_view(result.source, state, result.tiles), finished._replace(result=result)


def _filled(pyramid: Pyramid, state: TiledState, seen: Region | None) -> Iterator[Progress]:
    if seen is not None and state.maps.kept is None:
        region = within_memory(state, seen)
        pyramid[region] = (yield from look_at(state, region)).labels
    yield Progress(_LABELLING, 0)
    yield from (Progress(_LABELLING, done) for done in state.label_all(pyramid, keeps=True))
