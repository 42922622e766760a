"""The descent from many classes to one.

At each count, the fit settles and a criterion scores it. The criterion also names the most redundant class. That class
gets a negative prior count, which takes its ω to 0 as in eq. 13 of the paper, and the fit goes on without it. In the
paper, one negative count applies to all classes alike, and no criterion is involved.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from napari_mmseg.core.kmeans import ward_merges
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.fitting import Fit

DESCENDING = "trying fewer classes"
_FADING_SWEEPS = 3  # over which the ω of a redundant class falls to 0


class Assessment(Protocol):
    """A criterion's verdict on one level."""

    @property
    def score(self) -> float:
        """Higher is better."""

    @property
    def temperature(self) -> float:
        """The temperature that softens the posterior for the uncertainty."""

    @property
    def redundant(self) -> int:
        """The index of the class to prune next."""


A = TypeVar("A", bound=Assessment, covariant=True)


class Criterion(Protocol[A]):
    def assess(self, labels: np.ndarray, mixture: Mixture) -> A:
        """Judge the sample's flat labels, which count from 1."""


@dataclass(frozen=True, eq=False)
class Level(Generic[A]):
    """The last state of the descent at one count of classes, which is its length."""

    mixture: Mixture
    smoothing: Smoothing
    labels: np.ndarray  # flat, from 1. The level's ⟨z⟩ is 1 for each site's label, so the labels restore the state.
    assessment: A

    def __len__(self) -> int:
        return len(self.mixture)


def descend(
    fit: Fit, criterion: Criterion[A], drop_component: Callable[[Mixture, A], Mixture], settling_sweeps: int
) -> Stage[list[Level[A]]]:
    """Return a level for each count from the fit's own down to 1. Without global weights, there is only the first.

    Once a class's ω is 0, `drop_component` removes it and moves the other means to cover its sites. ⟨z⟩ then starts
    again from their evidence, and the fit has up to `settling_sweeps` to settle.
    """
    fit.log.activity = DESCENDING
    # A low iteration limit is shared out among the levels, so that the descent still reaches the end.
    allowed = max(fit.log.spare // (len(fit.mixture) + 1), 1)
    n_fading = min(_FADING_SWEEPS, (allowed + 1) // 2)
    n_sweeps = min(allowed, n_fading + settling_sweeps)
    levels: list[Level[A]] = []
    while True:
        for sweep in range(1, n_sweeps + 1):
            is_settled = False
            if levels and sweep <= n_fading:
                fit.sweep(levels[-1].assessment.redundant, pressure=sweep / n_fading)
                if sweep == n_fading:
                    fit.start(drop_component(fit.mixture, levels[-1].assessment), fit.field.smoothing)
            else:
                is_settled = fit.sweep()
            if is_settled or sweep == n_sweeps:
                break
            yield fit.state()
        labels = fit.field.labels(harden=True)
        assessment = criterion.assess(labels, fit.mixture)
        fit.field.smoothing = replace(fit.field.smoothing, temperature=assessment.temperature)
        levels.append(Level(fit.mixture, fit.field.smoothing, labels, assessment))
        yield fit.state(assessment.score)
        if len(fit.mixture) == 1 or not fit.settings.use_global_weights:
            return levels


def go_back(fit: Fit, level: Level, smoothing: Smoothing) -> None:
    """Return the fit to a level that it has passed. From here on, the user's smoothness applies."""
    labels = level.labels if fit.settings.smoothness == 1 else None
    fit.start(level.mixture, smoothing.scaled(fit.settings.smoothness), labels)
    fit.log.jump(f"back to {classes_in_words(len(level))}")


def classes_in_words(count: int) -> str:
    return "1 class" if count == 1 else f"{count} classes"


def by_lifetime(mixture: Mixture, sizes: np.ndarray) -> Mixture:
    """Give the lowest ids to the classes that are likely to last longest, since their colours differ most."""
    component_class = np.zeros(len(mixture), int)
    for left, (_, gone) in zip(range(len(mixture) - 1, 0, -1), ward_merges(mixture.means, sizes), strict=True):
        component_class[gone] = left
    return replace(mixture, component_class=component_class)
