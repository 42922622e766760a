"""A Gaussian mixture, and how strongly its labels are smoothed. J is the number of components, F that of features."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from napari_mmseg.core.mahalanobis import squared_lengths

MAX_STRENGTH = 30.0  # exp(−30) times ω is still a normal float32
MOST_SWEEPS = 12


@dataclass(frozen=True, eq=False)
class Mixture:
    """A class has one component, or several after a merge. F is 0 where the classes are not Gaussians."""

    means: Annotated[np.ndarray, "J F"]  # μ
    covariances: Annotated[np.ndarray, "J F F"]
    weights: Annotated[np.ndarray, "J"]  # ω
    component_class: Annotated[np.ndarray, "J", int] = field(metadata={"stored_as": "owners"})
    shrinkage: Annotated[float, Field(ge=0, le=1)] = 1.0  # 1 gives all the pooled covariance, 0 their own

    @classmethod
    def tied(cls, means: np.ndarray, covariance: np.ndarray) -> "Mixture":
        """Return a class for each row of (J, F) means, with equal weights and one shared (F, F) covariance."""
        count = len(means)
        return Mixture(means, np.tile(covariance, (count, 1, 1)), np.full(count, 1 / count), np.arange(count))

    @classmethod
    def of_weights(cls, weights: np.ndarray) -> "Mixture":
        """Return a class for each weight, with no Gaussians."""
        count = len(weights)
        return Mixture(np.zeros((count, 0)), np.zeros((count, 0, 0)), weights, np.arange(count))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.component_class))

    def log_densities(self, features: np.ndarray) -> np.ndarray:
        """Return the (J,) values of ln N(x) for one site. Without Gaussians, its features are those values."""
        if self.means.shape[1] == 0:
            return features.astype(float)
        log_volumes = np.linalg.slogdet(2 * np.pi * self.covariances)[1]
        return -(squared_lengths(features - self.means, self.covariances) + log_volumes) / 2

    def subset(self, kept: np.ndarray) -> Self:
        """Return the components with these indices. The weights are not normalised again."""
        return replace(
            self,
            means=self.means[kept],
            covariances=self.covariances[kept],
            weights=self.weights[kept],
            component_class=self.component_class[kept],
        )

    def with_component(self, mean: np.ndarray) -> Self:
        """Return the mixture with one more class, which has an average weight and the covariance of the nearest."""
        nearest = np.square(self.means - mean).sum(axis=1).argmin()
        weights = np.append(self.weights, self.weights.mean())
        return replace(
            self,
            means=np.vstack([self.means, mean]),
            covariances=np.concatenate([self.covariances, self.covariances[[nearest]]]),
            weights=weights / weights.sum(),
            component_class=np.append(self.component_class, self.component_class.max() + 1),
        )

    def collapsed(self) -> Self:
        """Merge the components of each class into one, unless some of them would then be nearer to another class."""
        classes, component_class = np.unique(self.component_class, return_inverse=True)
        members = np.eye(len(classes))[component_class].T * self.weights
        weights = members.sum(axis=1)
        means = members @ self.means / weights[:, None]
        nearest = np.square(self.means[:, None] - means).sum(axis=2).argmin(axis=1)
        if len(self) == len(classes) or (nearest != component_class).any():
            return self
        covariances = self.covariances[members.argmax(axis=1)]
        return replace(self, means=means, covariances=covariances, weights=weights, component_class=classes)


@dataclass(frozen=True)
class Smoothing:
    """How neighbours sway each other's class, with the user's settings already applied."""

    blur_steps: Annotated[int, Field(ge=0, le=10_000)] = 0  # steps of diffusion on the evidence that starts ⟨z⟩
    strength: Annotated[float, Field(ge=0, le=MAX_STRENGTH)] = 0.0  # the log-odds that unanimous neighbours give
    edge_scale: Annotated[float, Field(ge=0)] = 0.0  # the squared step in the features that is an edge; 0 for none
    temperature: Annotated[float, Field(ge=1, le=100)] = 1.0  # softens the posterior for the uncertainty
    sweeps: Annotated[int, Field(ge=1, le=MOST_SWEEPS)] = MOST_SWEEPS  # how many sweeps label an image
    line_scale: Annotated[float, Field(ge=0, le=1e6)] = 0.0  # νβ² for steps in π; at 0, ⟨u⟩ follows the image alone

    def scaled(self, smoothness: float) -> "Smoothing":
        """Multiply the blur's width, the strength, and the steps that count as edges by `smoothness`."""
        return replace(
            self,
            blur_steps=round(self.blur_steps * smoothness**2),
            strength=min(self.strength * smoothness, MAX_STRENGTH),
            edge_scale=self.edge_scale * smoothness**2,
            line_scale=self.line_scale * smoothness**2,
        )
