"""The present work, with one undo list for every change to it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_mmseg.core.limits import memory_limit
from napari_mmseg.document.work import Work

# The oldest steps are forgotten when there are more than this many, or when they hold more memory than this or
# than half of the memory limit.
MOST_STEPS, MOST_BYTES = 200, 2**31


class Step(NamedTuple):
    title: str  # as it reads after "Undo" or "Redo"
    work: Work  # what undoing or redoing the step leads to


class Document:
    """Only the functions in `commands/` should call `do`, `follow_up`, `show` and `rewrite`."""

    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self.work = Work()
        self.past: list[Step] = []
        self.future: list[Step] = []
        self.path: Path | None = None  # of the project that was last saved or opened
        self._saved: object = None  # the revision that this project holds
        self._on_change = on_change

    @property
    def last_title(self) -> str:
        return self.past[-1].title if self.past else ""

    @property
    def is_unsaved(self) -> bool:
        """Whether closing would lose something. Before there is a project, a plain run is not worth a question."""
        is_worth_keeping = bool(self.work.layers) and (self.work.has_handwork or self.path is not None)
        return is_worth_keeping and self.work.revision is not self._saved

    def do(self, title: str, work: Work, by_hand: bool = True, amends: bool = False) -> None:
        """Make a change that can be undone. One that `amends` the last step is undone together with it."""
        if not amends:
            self.past.append(Step(title, self.work))
        self.future.clear()
        self._forget_oldest(work)
        self.follow_up(replace(work, has_handwork=work.has_handwork or by_hand))

    def follow_up(self, work: Work) -> None:
        """Make a change that follows from the last step, such as a result that has caught up with its strokes."""
        self.show(replace(work, revision=object()))

    def show(self, work: Work) -> None:
        """Change what is on screen, in a way that needs neither undoing nor saving."""
        self.work = work
        self._on_change()

    def rewrite(self, change: Callable[[Work], Work]) -> None:
        """Make a change in every step as well, so that undoing never takes it back."""
        self.past = [Step(title, change(work)) for title, work in self.past]
        self.future = [Step(title, change(work)) for title, work in self.future]
        self._saved = None
        self.follow_up(change(self.work))

    def undo(self, count: int = 1) -> None:
        self._travel(self.past, self.future, count)

    def redo(self) -> None:
        self._travel(self.future, self.past, 1)

    def open(self, work: Work, path: Path | None) -> None:
        """Start afresh from a project. Work that was recovered has no `path`, and counts as unsaved."""
        self.past, self.future, self.path = [], [], path
        self._saved = None if path is None else work.revision
        self.show(replace(work, has_handwork=True))

    def note_saved(self, work: Work, path: Path) -> None:
        self.path, self._saved = path, work.revision
        self._on_change()

    def _travel(self, towards: list[Step], behind: list[Step], count: int) -> None:
        for _ in range(min(count, len(towards))):
            title, work = towards.pop()
            behind.append(Step(title, self.work))
            self.work = work
        self._on_change()

    def _forget_oldest(self, work: Work) -> None:
        counted, total, most_bytes = dict(_large_parts(work)), 0, min(MOST_BYTES, memory_limit() / 2)
        for n_kept, step in enumerate(reversed(self.past)):
            own = {key: size for key, size in _large_parts(step.work) if key not in counted}
            counted, total = counted | own, total + sum(own.values())
            if n_kept == MOST_STEPS or (n_kept > 0 and total > most_bytes):
                del self.past[:-n_kept]
                return


def _large_parts(work: Work) -> Iterator[tuple[int, int]]:
    """Yield the `id` and the bytes of whatever takes much memory. Snapshots share most of these."""
    arrays = [layer.data for layer in work.layers.values()]
    for own in work.images.values():
        found, imported = own.objects.found, own.objects.imported
        arrays += [found and found.objects, imported and imported.pixels, own.strokes.pixels, own.label_edits.pixels]
        if own.result is not None and not own.result.is_tiled:
            state = own.result.state
            yield id(state.maps), 8 * math.prod(state.image.shape) * max(state.n_classes, 4)
    yield from ((id(array), array.nbytes) for array in arrays if isinstance(array, np.ndarray))
