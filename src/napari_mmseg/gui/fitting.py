"""A run from start to result, as views for the window. This runs on the worker's thread."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

from napari_mmseg.analysis.frames import Frame
from napari_mmseg.analysis.script import Script
from napari_mmseg.analysis.timeline import Timeline
from napari_mmseg.core.state import Progress, State
from napari_mmseg.core.workers import connected
from napari_mmseg.gui.axes import counted
from napari_mmseg.gui.result import FOUND, Result, Teacher, View, muted_ids, view_of
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.strokes import Taught
from napari_mmseg.gui.tiles import Pyramid, Tiles
from napari_mmseg.gui.watching import RunControl, watch
from napari_mmseg.scale.state import TiledState

Update = tuple[View, Result | None]  # the result comes with the last view

_TILE_REFRESH_SECONDS = 2.0


@dataclass(frozen=True)
class FitRequest:
    """A run, ready to start."""

    source: LayerSource
    states: Callable[[], Iterable[State | Progress]]
    script: Callable[[int | None], Script]  # given the number of the state at which the user stopped, if they did
    start: Result | None = None  # what it goes on from, if it is not a fresh run
    earlier: Result | None = None  # what a fresh run replaces, and takes the names of its classes from
    amends: bool = False  # it completes the present undo step
    paced: bool = False
    cluster: str = ""  # the address of a dask scheduler, for tiles
    taught: Taught | None = None  # the strokes that it follows
    has_preview: bool = False  # its first state has new labels for the part on screen alone
    lineage: object | None = None  # of the result whose model it applies
    teachers: tuple[Teacher, ...] = ()

    @property
    def is_brief(self) -> bool:
        """It amends a result, and can simply be replaced."""
        return self.amends or (self.start is not None and self.taught is not None)

    def updates(
        self, run: object, timeline: Timeline[State], control: RunControl, highlighted: Callable[[], Collection[int]]
    ) -> Iterator[Update | Progress | None]:
        hidden = self.start.hidden if self.start else frozenset()

        def draw(state: State, number: int, is_last: bool) -> Update:
            result = self._result(state, number, run, hidden) if is_last else None
            state = result.state if result else state
            muted = muted_ids(state.model, hidden, highlighted())
            return view_of(self.source, state, muted, None, is_last, control.wants_stacks), result

        def keep(state: State) -> None:
            if not isinstance(state, TiledState) and state.nbytes <= timeline.cap:
                timeline.add(state.copy())

        with connected(self.cluster) if self.cluster else nullcontext():
            states = iter(self.states())
            if self.has_preview and isinstance(preview := next(states), State):
                yield View(self.source, Frame(preview.model, preview.history, {"labels": preview.labels})), None
            for update in watch(states, draw, keep, control, self.paced):
                result = update[1] if isinstance(update, tuple) else None
                if result is not None and isinstance(result.state, TiledState):
                    yield from _label_tiles(result, result.state, control)
                else:
                    yield update

    def _result(self, state: State, number: int, run: object, hidden: frozenset[int]) -> Result:
        outcome = state.stop_reason or "stopped"
        if self.start is None and self.taught is not None and state.stop_reason:
            outcome = "taught by the strokes"
        elif self.start is None and not state.keeps_ids:
            outcome = FOUND if outcome == "finished" else f"{outcome} ({counted(state.iteration, 'iteration')})"
        script = self.script(None if state.stop_reason else number)
        levels_of = self.start.levels_of if self.start and self.amends else None
        result = Result(self.source, state, script, outcome, run, hidden=hidden, levels_of=levels_of)
        if (kin := self.start or self).lineage is not None:
            result = replace(result, lineage=kin.lineage, teachers=kin.teachers)
        return result if self.earlier is None else result.named_after(self.earlier)


def _label_tiles(result: Result, state: TiledState, control: RunControl) -> Iterator[Update | Progress | None]:
    pyramid, done = Pyramid(state.image), 0.0
    tiles, refreshed = Tiles(pyramid.levels(), None), time.perf_counter()
    for done in () if control.stopped else state.label_all(pyramid):
        if time.perf_counter() - refreshed > _TILE_REFRESH_SECONDS:
            tiles, refreshed = Tiles(pyramid.levels(), None), time.perf_counter()
        yield replace(view_of(result.source, state, tiles=tiles), progress=Progress("labelling tiles", done)), None
        yield from control.wait()
        if control.stopped:
            break
    tiles = Tiles(pyramid.levels(), state.frame_moments if done == 1 else None)
    outcome = (
        "labelled in tiles" if done == 1 else f"stopped with {done:.0%} of the tiles shown. Saving labels them all"
    )
    yield view_of(result.source, state, tiles=tiles), replace(result, tiles=tiles, outcome=outcome)
