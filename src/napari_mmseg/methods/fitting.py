"""A mixture being fitted on a sample. Each sweep is one iteration, and gives one state."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from napari_mmseg.core.history import History
from napari_mmseg.core.mahalanobis import squared_lengths
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import MOST_SWEEPS, Mixture, Smoothing
from napari_mmseg.core.model import Model
from napari_mmseg.core.sites.sample import Sample
from napari_mmseg.core.state import Progress, State
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.methods.labelling import Labeller, applied_maps
from napari_mmseg.mm.line_process import edge_scale, weighted_grid
from napari_mmseg.mm.mean_field import MeanField
from napari_mmseg.mm.pooled import holding_counts, update_gaussians, update_weights

LIMIT_REACHED = "reached the iteration limit"
POLISH_SWEEPS = 12
SETTLED = 0.02  # a move of every mean, in standard deviations
_POINTS = 2048
_STILL = 0.0025  # of each class's sites


@dataclass
class Log:
    """The history of a run, and what its next step will say."""

    history: History
    left: int  # iterations
    activity: str = ""
    event: str = ""

    def record(self, objective: float, model: Model, prior_counts: dict[int, float] | None = None) -> History:
        notes = {"activity": self.activity, "event": self.event, "prior_counts": prior_counts or {}}
        self.history, self.left, self.event = self.history.recorded(objective, model, **notes), self.left - 1, ""
        return self.history

    @property
    def spare(self) -> int:
        """The iterations that are left beside those that label the image."""
        return self.left - MOST_SWEEPS

    def limited(self, run: Iterable[State | Progress]) -> Iterator[State | Progress]:
        """The run, cut short when no iteration is left."""
        for state in run:
            if isinstance(state, State) and self.left <= 0 and state.stop_reason is None:
                yield replace(state, stop_reason=LIMIT_REACHED)
                return
            yield state


class Fit:
    """Its mixtures' owners index the classes of `template`, and higher ones are new classes."""

    evenness = 0.0  # a prior count per site that every component gets, which draws the ω together

    def __init__(self, log: Log, labeller: Labeller, sample: Sample, floor: np.ndarray, template: Model) -> None:
        """`floor` is the (F, F) covariance that is added to those of the components."""
        self.log, self.labeller, self.sample, self.floor = log, labeller, sample, floor
        self.settings, self.template = labeller.settings, replace(template, features=labeller.features)
        self.planes = labeller.features.project(sample.image, self.settings.threads, is_thinned=True)
        self.grid = self.planes.grid
        self.edge_scale = edge_scale(self.planes, floor) if self.settings.use_line_process else 0.0
        self._weighted = cache(partial(weighted_grid, self.planes))
        self._is_whole = sample.covers(labeller.measured)

    def with_features(self, features: GridFeatures) -> "Fit":
        """One that goes on with the same log and sample, once it is started."""
        return Fit(self.log, self.labeller.with_features(features), self.sample, self.floor, self.template)

    def smoothing(self, blur_steps: int, strength: float) -> Smoothing:
        """With this sample's ⟨u⟩. The user's smoothness is left to apply, so that it cannot change the count."""
        return Smoothing(blur_steps, strength, self.edge_scale).scaled(self.settings.use_local_weights)

    def new_field(self, mixture: Mixture, smoothing: Smoothing, labels: np.ndarray | None = None) -> MeanField:
        return MeanField(self.planes, smoothing, grid=self._weighted(smoothing.edge_scale)).start(mixture, labels)

    def start(self, mixture: Mixture, smoothing: Smoothing, labels: np.ndarray | None = None) -> None:
        self.field = self.new_field(mixture, smoothing, labels)

    @property
    def mixture(self) -> Mixture:
        return self.field.mixture

    def sweep(self, leaving: int | None = None, pressure: float = 0) -> bool:
        """Move ⟨z⟩ and update the mixture. Returns whether it has settled.

        The `leaving` component gets a negative prior count, of `pressure` times its own count.
        """
        self._before = self.mixture
        self._prior_counts, moved = self._update(self.field, leaving, pressure)
        return moved < SETTLED

    def state(self, objective: float = np.nan) -> State:
        """That after the last sweep, which it records in the log."""
        counts, before = dict[int, float](), self.template.refitted(self._before)
        for tag, count in zip(
            before.classes, np.bincount(before.component_class, self._prior_counts).tolist(), strict=True
        ):
            counts |= {tag.class_id: count} if count else {}
        maps, model = self.view(self.field, is_passing=True)
        return State(self.labeller.image, maps, model, self.log.record(objective, model, counts))

    def view(self, field: MeanField, is_passing: bool = False) -> tuple[Maps, Model]:
        """The maps of the whole image, which are the field's own if the sample is all of it, and the model."""
        mixture, smoothing = field.mixture, field.smoothing
        maps = field.maps() if self._is_whole else applied_maps(self.labeller, mixture, smoothing)
        if not self._is_whole or self.is_of_sample:
            maps.intensities = self.intensities(mixture)
        return self.labeller.on_pixels(maps, is_passing), self.model(mixture, smoothing)

    def model(self, mixture: Mixture, smoothing: Smoothing) -> Model:
        return replace(self.template.refitted(mixture), smoothing=smoothing)

    @property
    def is_of_sample(self) -> bool:
        """The states show the sample, since the image is not in memory."""
        return self.labeller.image is self.sample.image

    def intensities(self, mixture: Mixture) -> np.ndarray:
        """(J,) the brightness of each mean, up to an offset."""
        return mixture.means @ self._brightness

    def settle(self) -> Iterator[State]:
        """Sweep until the means stop moving, or the iterations run out."""
        for _ in range(max(min(POLISH_SWEEPS, self.log.spare), 1)):
            is_settled = self.sweep()
            yield self.state()
            if is_settled:
                return

    def labelling(self) -> Smoothing:
        """The smoothing, with as many sweeps as it takes the sample's labels to come to rest."""
        field, n_labels = self.new_field(self.mixture, self.field.smoothing), len(self.mixture) + 1
        labels = field.maps().components
        for done in range(1, MOST_SWEEPS):
            field.sweep()
            before, labels = labels, field.maps().components
            moved = labels != before
            changes = np.bincount(np.append(before[moved], labels[moved]), minlength=n_labels)
            if (changes <= _STILL * np.bincount(labels.ravel(), minlength=n_labels)).all():
                return replace(field.smoothing, sweeps=done)
        return replace(field.smoothing, sweeps=MOST_SWEEPS)

    def trial(self, mixture: Mixture, smoothing: Smoothing, sweeps: int = POLISH_SWEEPS) -> MeanField:
        """A proposal, refitted on a field of its own to be judged. The fit stays where it is."""
        field = self.new_field(mixture, smoothing)
        for _ in range(sweeps):
            self._update(field)
        return field

    def _update(self, field: MeanField, leaving: int | None = None, pressure: float = 0) -> tuple[np.ndarray, float]:
        """Returns the counts that it used, and how far a mean moved at most, in standard deviations."""
        before, (moments, weight_denominators) = field.mixture, field.gather()
        mixture, counts = update_gaussians(before, moments, self.floor), np.zeros(len(before))
        if self.settings.use_global_weights:
            even = self.evenness * self.grid.n_sites
            weight_denominators = weight_denominators + even * len(before)  # λ, which makes ω sum to 1 under that prior
            counts = even + holding_counts(before, moments.counts + even, weight_denominators)
            if leaving is not None:
                counts[leaving] = (1 - pressure) * even - pressure * max(moments.counts[leaving], 1e-30)
            mixture = replace(mixture, weights=update_weights(moments.counts, weight_denominators, counts))
        field.mixture = mixture
        moves = mixture.means - before.means
        squares = squared_lengths(moves, mixture.covariances)
        return counts, float(np.sqrt(squares.max()))

    @cached_property
    def _brightness(self) -> np.ndarray:
        """(F,) the slope of the intensity in each feature."""
        sites = self.grid.subsample(self.grid.inside, _POINTS)
        features = self.planes.values[:, sites].T.astype(float)
        values = self.sample.image.intensity[self.grid.unravel(sites)].astype(float)
        return np.linalg.lstsq(features - features.mean(axis=0), values - values[0])[0]
