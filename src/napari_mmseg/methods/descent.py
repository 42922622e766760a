"""The descent from many classes to one: settle, judge, prune the most redundant class, and go on from there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Generic, Protocol, TypeVar

import numpy as np

from napari_mmseg.core.kmeans import ward_merges
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.fitting import Fit

FADING_SWEEPS = 3  # over which a class's negative count rises to its size


class Assessment(Protocol):
    """What a criterion makes of one level."""

    @property
    def score(self) -> float:
        """Higher is better."""

    @property
    def temperature(self) -> float:
        """That at which the posterior says how often a label is wrong."""

    @property
    def redundant(self) -> int:
        """The index of the class to prune next."""


A = TypeVar("A", bound=Assessment, covariant=True)


class Criterion(Protocol[A]):
    def assess(self, labels: np.ndarray, mixture: Mixture) -> A:
        """Of flat labels from 1 on the sample."""


@dataclass(frozen=True, eq=False)
class Level(Generic[A]):
    """The last state of the descent at one count."""

    mixture: Mixture
    smoothing: Smoothing
    labels: np.ndarray  # flat, from 1; they are all of its ⟨z⟩
    assessment: A

    def __len__(self) -> int:
        return len(self.mixture)


def descend(
    fit: Fit, criterion: Criterion[A], drop_component: Callable[[Mixture, A], Mixture], settling: int
) -> Stage[list[Level[A]]]:
    """From where the fit stands, a level per count down to 1. Without global weights, nothing can be pruned.

    Once a class's ω is 0, `hand_over` drops it and moves the other means to cover its sites. ⟨z⟩ is then seeded from
    their evidence, and the fit has up to `settling` sweeps.
    """
    fit.log.activity, levels = "trying fewer classes", list[Level[A]]()
    allowed = max(fit.log.spare // (len(fit.mixture) + 1), 1)  # sweeps per level
    fading, leaving = min(FADING_SWEEPS, -(-allowed // 2)), None
    while True:
        for step in count(1):
            if leaving is not None and step <= fading:
                fit.sweep(leaving, step / fading)
                if step == fading:
                    fit.start(drop_component(fit.mixture, levels[-1].assessment), fit.field.smoothing)
                is_done = step >= allowed
            else:
                is_done = fit.sweep() or step >= min(allowed, fading + settling)
            if is_done:
                break
            yield fit.state()
        labels = fit.field.labels(harden=True)
        assessment = criterion.assess(labels, fit.mixture)
        fit.field.smoothing = replace(fit.field.smoothing, temperature=assessment.temperature)
        levels.append(Level(fit.mixture, fit.field.smoothing, labels, assessment))
        yield fit.state(assessment.score)
        if len(fit.mixture) == 1 or not fit.settings.use_global_weights:
            return levels
        leaving = assessment.redundant


def go_back(fit: Fit, level: Level, smoothing: Smoothing, mixture: Mixture | None = None) -> None:
    """Take the fit to a level that it has passed, or to a `mixture` that adds classes to that.

    From here on, the user's smoothness applies.
    """
    labels = level.labels if mixture in (None, level.mixture) and fit.settings.smoothness == 1 else None
    fit.start(mixture or level.mixture, smoothing.scaled(fit.settings.smoothness), labels)
    fit.log.event = f"back to {len(level)} class{'es' * (len(level) > 1)}"


def by_lifetime(mixture: Mixture, sizes: np.ndarray) -> Mixture:
    """With the classes that are likely to last longest numbered first, since the first colours differ most."""
    component_class = np.zeros(len(mixture), int)
    for left, (_, gone) in zip(range(len(mixture) - 1, 0, -1), ward_merges(mixture.means, sizes), strict=True):
        component_class[gone] = left
    return Mixture(mixture.means, mixture.covariances, mixture.weights, component_class, mixture.shrinkage)
