"""How long a piece of work will still take, from its recent pace."""

import time
from collections import deque
from collections.abc import Callable

from napari_mmseg.core.state import Progress

_LEAST_SECONDS = 2.0  # A pace that is measured over less time than this is mostly noise.
# The pace is that of the last minute, so that blocks which came from a checkpoint are soon forgotten.
_WINDOW_SECONDS = 60.0


class TimeLeft:
    """Give it each `Progress` as it comes. It starts again when the activity changes or the fraction falls."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._activity = ""
        self._seen: deque[tuple[float, float]] = deque()  # each new fraction, after the time at which it came

    def restart(self) -> None:
        """Forget the pace so far, as after a pause."""
        self._seen.clear()

    def seconds(self, progress: Progress) -> float | None:
        """Note the progress, and return the seconds that its activity has left, or None if it is too early to say."""
        now, seen = self._clock(), self._seen
        if progress.activity != self._activity or (seen and progress.fraction < seen[-1][1]):
            self._activity = progress.activity
            self.restart()
        if not seen or progress.fraction > seen[-1][1]:
            seen.append((now, progress.fraction))
        while len(seen) > 2 and seen[1][0] < now - _WINDOW_SECONDS:
            seen.popleft()
        (start, first), (end, last) = seen[0], seen[-1]
        if end - start < _LEAST_SECONDS or last >= 1:
            return None
        return (1 - last) * (end - start) / (last - first)

    def describe(self, progress: Progress) -> str:
        """Note the progress, and return a line such as "Labelling: 40%, about 3 min left"."""
        activity = progress.activity[:1].upper() + progress.activity[1:]
        return f"{activity}: {progress.fraction:.0%}{self.suffix(progress)}"

    def suffix(self, progress: Progress) -> str:
        """Note the progress, and return an ending such as ", about 3 min left", which is empty at first."""
        seconds = self.seconds(progress)
        return "" if seconds is None else f", about {_rounded(seconds)} left"


def _rounded(seconds: float) -> str:
    """Return a duration in steps that are coarse enough for it not to flicker."""
    if seconds < 57.5:
        return f"{max(5 * round(seconds / 5), 5)} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{seconds / 3600:.1f} h"
