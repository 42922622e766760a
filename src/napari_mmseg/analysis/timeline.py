"""The iterations of a run, kept within a memory cap."""

from typing import Generic, Protocol, TypeVar

from napari_mmseg.core.limits import memory_limit

MEMORY_CAP = 512 * 2**20


class Moment(Protocol):
    """A frame, or a copy of a state."""

    @property
    def iteration(self) -> int: ...

    @property
    def n_classes(self) -> int: ...

    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Moment)


class Timeline(Generic[T]):
    """Past the cap, frames are dropped where they lie closest. The newest always stays, and the first stays longest."""

    def __init__(self, cap: int | None = None) -> None:
        self.cap = min(MEMORY_CAP, memory_limit() // 8) if cap is None else cap
        self.frames: tuple[T, ...] = ()  # replaced whole, so that another thread can read it

    @property
    def nbytes(self) -> int:
        return sum(frame.nbytes for frame in self.frames)

    def add(self, frame: T) -> None:
        """A fit that goes on from an earlier point replaces what came after that."""
        frames = [*(kept for kept in self.frames if kept.iteration < frame.iteration), frame]
        excess = sum(kept.nbytes for kept in frames) - self.cap
        while excess > 0 and len(frames) > 1:
            # Dropping one that holds no memory would gain nothing.
            inner = (n for n in range(1, len(frames) - 1) if frames[n].nbytes)
            closest = min(inner, key=lambda n: _cost_of_dropping(*frames[n - 1 : n + 2]), default=0)
            if not frames[closest].nbytes:
                break
            excess -= frames.pop(closest).nbytes
        self.frames = tuple(frames)


def _cost_of_dropping(before: T, frame: T, after: T) -> tuple[bool, int]:
    """The only frame with its count of classes is worth more than any other."""
    return frame.n_classes not in (before.n_classes, after.n_classes), after.iteration - before.iteration
