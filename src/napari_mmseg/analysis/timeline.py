"""The frames of a run, kept within a memory cap."""

from napari_mmseg.analysis.frames import Frame

MEMORY_CAP = 512 * 2**20


class Timeline:
    """Past the cap, frames are dropped where they lie closest. The newest always stays, and the first stays longest."""

    def __init__(self, cap: int = MEMORY_CAP) -> None:
        self.cap = cap
        self.frames: tuple[Frame, ...] = ()  # replaced whole, so that another thread can read it

    @property
    def nbytes(self) -> int:
        return sum(frame.nbytes for frame in self.frames)

    def add(self, frame: Frame) -> None:
        """A fit that goes on from an earlier point replaces what came after that."""
        frames = [*(kept for kept in self.frames if kept.iteration < frame.iteration), frame]
        excess = sum(kept.nbytes for kept in frames) - self.cap
        while excess > 0 and len(frames) > 1:
            closest = min(range(1, len(frames) - 1), key=lambda n: _cost_of_dropping(*frames[n - 1 : n + 2]), default=0)
            excess -= frames.pop(closest).nbytes
        self.frames = tuple(frames)


def _cost_of_dropping(before: Frame, frame: Frame, after: Frame) -> tuple[bool, int]:
    """The only frame with its count of classes is worth more than any other."""
    counts = len(before.model.classes), len(after.model.classes)
    return len(frame.model.classes) not in counts, after.iteration - before.iteration
