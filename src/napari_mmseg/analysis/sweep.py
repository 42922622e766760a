"""The final count of classes against ε and the starting count, as in the MM paper."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import State
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import finish

EPSILONS = (1.0, 3.0, 10.0, 100.0, 1000.0)
STARTS = (4, 8, 12, 16)


@dataclass(frozen=True)
class SweepPoint:
    settings: Settings  # a run with these gives the point's result
    n_classes: int


def sweep(state: State, epsilons: Sequence[float] = EPSILONS, starts: Sequence[int] = STARTS) -> Iterator[SweepPoint]:
    """Fit the state's image once per pair, with the count left free and its other settings as they are."""
    preset = state.settings.preset
    if "epsilon" not in PRESETS[preset].settings:
        raise ValueError(f"The preset {preset} has no ε to sweep.")
    for start, epsilon in product(starts, epsilons):
        settings = state.settings.changed(epsilon=epsilon, max_classes=start, n_classes=None)
        yield SweepPoint(settings, finish(method_for(settings).fit(state.image, settings)).n_classes)
