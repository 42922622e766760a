"""A Gaussian mixture, and how strongly its labels are smoothed. J components, F features."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

MAX_STRENGTH = 30.0  # e to the minus this is still a normal float32 after a product with ω
MOST_SWEEPS = 12


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components with one owner are one class. F is 0 where the classes are not Gaussians, as for regions."""

    means: Annotated[np.ndarray, "J F"]  # μ
    covariances: Annotated[np.ndarray, "J F F"]
    weights: Annotated[np.ndarray, "J"]  # ω
    component_class: Annotated[np.ndarray, "J", int] = field(metadata={"stored_as": "owners"})
    shrinkage: Annotated[float, Field(ge=0, le=1)] = 1.0  # of each covariance towards the pooled one

    @classmethod
    def tied(cls, means: np.ndarray, covariance: np.ndarray) -> "Mixture":
        """A class per row of (J, F) means, with equal weights and one (F, F) covariance."""
        count = len(means)
        return Mixture(means, np.tile(covariance, (count, 1, 1)), np.full(count, 1 / count), np.arange(count))

    @classmethod
    def of_weights(cls, weights: np.ndarray) -> "Mixture":
        """A class per weight, with no Gaussian."""
        count = len(weights)
        return Mixture(np.zeros((count, 0)), np.zeros((count, 0, 0)), weights, np.arange(count))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.component_class))

    def subset(self, kept: np.ndarray) -> Self:
        """The components with these indices. The weights are not normalised again."""
        return replace(
            self,
            means=self.means[kept],
            covariances=self.covariances[kept],
            weights=self.weights[kept],
            component_class=self.component_class[kept],
        )

    def with_component(self, mean: np.ndarray, weight: float, owner: int | None = None) -> Self:
        """One more, with the covariance of the nearest. It is a new class, unless an `owner` is given."""
        nearest = np.square(self.means - mean).sum(axis=1).argmin()
        return replace(
            self,
            means=np.vstack([self.means, mean]),
            covariances=np.concatenate([self.covariances, self.covariances[[nearest]]]),
            weights=np.append(self.weights, weight) / (1 + weight),
            component_class=np.append(self.component_class, self.component_class.max() + 1 if owner is None else owner),
        )

    def collapsed(self) -> Self:
        """One component per class, unless some component would then be nearer to another class."""
        classes, component_class = np.unique(self.component_class, return_inverse=True)
        members = np.eye(len(classes))[component_class].T * self.weights
        weights = members.sum(axis=1)
        means = members @ self.means / weights[:, None]
        homes = np.square(self.means[:, None] - means).sum(axis=2).argmin(axis=1)
        if len(self) == len(classes) or (homes != component_class).any():
            return self
        covariances = self.covariances[members.argmax(axis=1)]
        return replace(self, means=means, covariances=covariances, weights=weights, component_class=classes)


@dataclass(frozen=True)
class Smoothing:
    """How neighbours sway each other's class, with the user's settings already applied."""

    blur_steps: Annotated[int, Field(ge=0, le=10_000)] = 0  # of the evidence, for the first ⟨z⟩
    strength: Annotated[float, Field(ge=0, le=MAX_STRENGTH)] = 0.0  # the log-odds that unanimous neighbours give
    edge_scale: Annotated[float, Field(ge=0)] = 0.0  # νβ² of the line process; at 0, ⟨u⟩ is the same everywhere
    temperature: Annotated[float, Field(ge=1, le=100)] = 1.0  # which calibrates the posterior into an uncertainty
    sweeps: Annotated[int, Field(ge=1, le=MOST_SWEEPS)] = MOST_SWEEPS  # that label an image

    def scaled(self, smoothness: float) -> "Smoothing":
        """The blur's width, the strength, and the step that counts as an edge, each times `smoothness`."""
        blur_steps, strength = round(self.blur_steps * smoothness**2), min(self.strength * smoothness, MAX_STRENGTH)
        return replace(self, blur_steps=blur_steps, strength=strength, edge_scale=self.edge_scale * smoothness**2)
