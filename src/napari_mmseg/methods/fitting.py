"""A mixture that is being fitted on a sample. J is the number of components, and F that of features."""

from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.mahalanobis import squared_lengths
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import MOST_SWEEPS, Mixture, Smoothing
from napari_mmseg.core.model import Model
from napari_mmseg.core.sites.sample import Sample
from napari_mmseg.core.state import State
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.labelling import Labeller, applied_maps
from napari_mmseg.methods.log import Log
from napari_mmseg.mm.line_process import edge_scale, weighted_grid
from napari_mmseg.mm.mean_field import MeanField
from napari_mmseg.mm.pooled import RARE_SHARE, update_gaussians, update_weights

_SETTLING_SWEEPS = 12
_SETTLED = 0.02  # a fit has settled when no mean moves further than this in a sweep, in standard deviations
_AT_REST = 0.0025  # labels are at rest when a sweep changes no more than this share of any class
_POINTS = 2048


class Fit:
    """Runs the iterations of the MM mixture on a sample, and turns each into a state of the whole image.

    `start` sets the mixture, `sweep` runs one iteration, and `state` records it. The mixture's `component_class`
    indexes the classes of `template`, and higher numbers are new classes.
    """

    def __init__(
        self,
        log: Log,
        labeller: Labeller,
        sample: Sample,
        floor: np.ndarray,
        template: Model,
        sampled_image: Image | None = None,
    ) -> None:
        """`floor` is the (F, F) covariance that is added to that of every component.

        `sampled_image` has the image's own values at the sample's sites, if the sample holds filtered ones.
        """
        self.log, self.labeller, self.sample, self.floor = log, labeller, sample, floor
        self.sampled_image = sampled_image or sample.image
        self.settings = labeller.settings
        self.template = replace(template, features=labeller.features)
        self.planes = labeller.features.project(sample.image, self.settings.threads, sample.step)
        self.grid = self.planes.grid
        self._weighted_grid = cache(partial(weighted_grid, self.planes))
        self._sample_is_whole = sample.covers(labeller.measured)

    def with_features(self, features: GridFeatures) -> "Fit":
        """Return a fit of other features on the same sample, which writes to the same log. It has yet to be started."""
        labeller = self.labeller.with_features(features)
        return Fit(self.log, labeller, self.sample, self.floor, self.template, self.sampled_image)

    @property
    def mixture(self) -> Mixture:
        return self.field.mixture

    @property
    def shows_sample(self) -> bool:
        """True if the states show the sample instead of the image, because the image is not in memory."""
        return self.labeller.image is self.sampled_image

    def smoothing(self, blur_steps: int, strength: float, line_scale: float = 0) -> Smoothing:
        """Return a smoothing for this sample. The user's smoothness is applied later, so it cannot change the count."""
        line_scale = line_scale if self.settings.use_line_process else 0
        smoothing = Smoothing(blur_steps, strength, self.edge_scale, line_scale=line_scale)
        return smoothing if self.settings.use_local_weights else smoothing.scaled(0)

    def new_field(self, mixture: Mixture, smoothing: Smoothing, labels: np.ndarray | None = None) -> MeanField:
        """Return a posterior on the sample that is separate from the fit's own."""
        return MeanField(self.planes, smoothing, grid=self._weighted_grid(smoothing.edge_scale)).start(mixture, labels)

    def start(self, mixture: Mixture, smoothing: Smoothing, labels: np.ndarray | None = None) -> None:
        """Put the fit at this mixture. ⟨z⟩ starts from the flat labels, or else from the mixture's blurred evidence."""
        self.field = self.new_field(mixture, smoothing, labels)

    def sweep(self, fading: int | None = None, pressure: float = 0) -> bool:
        """Run one iteration: update ⟨z⟩, π and ⟨u⟩, then μ, Λ and ω. Return whether the means have settled.

        The component `fading` is being pruned. As `pressure` rises from 0 to 1, its prior count falls to minus its own
        count, which takes its ω to 0.
        """
        before = self._before = self.mixture
        moments, weight_denominators = self.field.gather()
        mixture = update_gaussians(before, moments, self.floor)
        self._prior_counts = np.zeros(len(before))
        if self.settings.use_global_weights:
            self._prior_counts = prior_counts_for(moments.counts)
            multiplier = self._prior_counts.sum()  # the Lagrange multiplier that keeps the sum of ω near 1
            if fading is not None:
                self._prior_counts[fading] -= pressure * (self._prior_counts[fading] + moments.counts[fading])
            weights = update_weights(moments.counts, self._prior_counts, weight_denominators + multiplier)
            if fading is not None and pressure == 1:
                weights[fading] = 0  # The sum of its counts may miss 0 by a rounding error.
            mixture = replace(mixture, weights=weights)
        self.field.mixture = mixture
        return bool(squared_lengths(mixture.means - before.means, mixture.covariances).max() < _SETTLED**2)

    def state(self, objective: float = np.nan) -> State:
        """Return the state after the last sweep, and add it to the history."""
        before = self.template.refitted(self._before)
        per_class = np.bincount(before.component_class, self._prior_counts).tolist()
        prior_counts = {tag.class_id: count for tag, count in zip(before.classes, per_class, strict=True) if count}
        maps, model = self.view(self.field, is_passing=True)
        return State(self.labeller.image, maps, model, self.log.record(objective, model, prior_counts))

    def settle(self, most_sweeps: int = _SETTLING_SWEEPS) -> Stage[None]:
        """Sweep at least once, and until the means have settled. If that empties a class, go back to the start."""
        mixture, labels = self.mixture, self.field.labels()
        for _ in range(max(min(most_sweeps, self.log.spare), 1)):
            is_settled = self.sweep()
            yield self.state()
            if is_settled:
                break
        if _count_classes(self.field.labels(), mixture) < _count_classes(labels, mixture):
            self.start(mixture, self.field.smoothing, labels)
            self.log.jump("back to where no class was empty")

    def view(self, field: MeanField, is_passing: bool = False) -> tuple[Maps, Model]:
        """Return the maps and the model of a field. Unless the sample is the whole image, the model gives the maps."""
        mixture, smoothing = field.mixture, field.smoothing
        maps = field.maps() if self._sample_is_whole else applied_maps(self.labeller, mixture, smoothing)
        if not self._sample_is_whole or self.shows_sample:
            maps.intensities = self.intensities(mixture)
        return self.labeller.on_pixels(maps, is_passing), self.model(mixture, smoothing)

    def model(self, mixture: Mixture, smoothing: Smoothing) -> Model:
        return replace(self.template.refitted(mixture), smoothing=smoothing)

    def intensities(self, mixture: Mixture) -> np.ndarray:
        """Return the (J,) brightness of each mean, up to an offset. It orders the classes without labelling a pixel."""
        return mixture.means @ self._intensity_slopes

    def final_smoothing(self) -> Smoothing:
        """Return the smoothing with the number of sweeps that the sample's labels need to come to rest."""
        field, n_labels = self.new_field(self.mixture, self.field.smoothing), len(self.mixture) + 1
        labels = field.maps().components
        for done in range(1, MOST_SWEEPS):
            field.sweep()
            before, labels = labels, field.maps().components
            moved = labels != before
            changes = np.bincount(np.append(before[moved], labels[moved]), minlength=n_labels)
            if (changes <= _AT_REST * np.bincount(labels.ravel(), minlength=n_labels)).all():
                return replace(field.smoothing, sweeps=done)
        return replace(field.smoothing, sweeps=MOST_SWEEPS)

    @cached_property
    def edge_scale(self) -> float:
        """The squared step in these features that counts as an edge, or 0 if the line process is off."""
        return edge_scale(self.planes, self.floor) if self.settings.use_line_process else 0.0

    @cached_property
    def _intensity_slopes(self) -> np.ndarray:
        """The (F,) regression of the image's intensity on the features."""
        sites = self.grid.subsample(self.grid.inside, _POINTS)
        features = self.planes.values[:, sites].T.astype(float)
        values = self.sampled_image.intensity[self.grid.unravel(sites)].astype(float)
        return np.linalg.lstsq(features - features.mean(axis=0), values - values[0])[0]


def prior_counts_for(counts: np.ndarray) -> np.ndarray:
    """Return α₀ − 1 of each component, given its count of sites.

    A common component gets as many prior counts as there are sites, which keeps ω nearly even. Under a strong π, the
    bare update would give most of ω to the smallest classes, and the borders would creep from sweep to sweep. A rare
    component gets fewer, or the tails of the noise would give it more false pixels than it has true ones.
    """
    seen = np.maximum(counts, 1)  # A class that the sample misses must keep a weight.
    return np.minimum(seen / RARE_SHARE, counts.sum())


def _count_classes(labels: np.ndarray, mixture: Mixture) -> int:
    """Count the classes that hold at least one site."""
    has_sites = np.bincount(labels, minlength=len(mixture) + 1)[1:] > 0
    return len(np.unique(mixture.component_class[has_sites]))
