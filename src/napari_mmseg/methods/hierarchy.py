"""The levels of the count slider: those that the descent passed, and the result in place of its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.core.kmeans import ward_merges
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.model import Model
from napari_mmseg.core.state import Hierarchy, State
from napari_mmseg.methods.descent import Level
from napari_mmseg.methods.fitting import Fit


@dataclass(frozen=True, eq=False)
class _Levels:
    known: dict[int, Callable[[], tuple[Maps, Model]]]  # by count

    def __call__(self, count: int) -> tuple[Maps, Model]:
        """A count that the fit never had, as when it cannot prune, joins the closest classes of the next above."""
        maps, model = self.known[min(known for known in self.known if known >= count)]()
        if len(model.classes) == count:
            return maps, model
        members, groups = np.eye(len(model.classes))[model.component_class].T, np.arange(len(model.classes))
        means = members @ model.mixture.means / members.sum(axis=1, keepdims=True)
        for kept, gone in ward_merges(means, model.global_weights)[: len(groups) - count]:
            groups[groups == gone] = kept
        return maps, model.regrouped(groups)


def hierarchy_of(fit: Fit, levels: list[Level], found: int) -> Hierarchy:
    """Of a descent's levels, which are drawn when they are asked for, under the user's smoothness."""

    def drawn(level: Level) -> Callable[[], tuple[Maps, Model]]:
        smoothing = level.smoothing.scaled(fit.settings.smoothness)
        return lambda: fit.view(fit.new_field(level.mixture, smoothing, level.labels))

    criterion = np.full(len(levels[0]), np.nan)
    criterion[len(levels[-1]) - 1 :] = [-level.assessment.score for level in reversed(levels)]
    return Hierarchy(_Levels({len(level): drawn(level) for level in levels}), criterion, found)


def with_result(hierarchy: Hierarchy, result: State) -> Hierarchy:
    assert isinstance(hierarchy.level, _Levels)
    level = result.maps, result.fitted
    criterion = np.append(hierarchy.criterion, [np.nan] * (result.n_classes - hierarchy.max_classes))
    return replace(
        hierarchy, level=_Levels(hierarchy.level.known | {result.n_classes: lambda: level}), criterion=criterion
    )
