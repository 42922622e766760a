"""Train a pixel classifier from a base result and strokes. The package's docstring lists the steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.sample import scattered_sample
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.core.state import Progress
from napari_mmseg.features.bank import Bank
from napari_mmseg.features.registry import BANKS
from napari_mmseg.learning.accidental_paint import drop_accidental_paint
from napari_mmseg.learning.disagreements import corrected_classes, corrects_borders
from napari_mmseg.learning.ensemble import Ensemble
from napari_mmseg.learning.feature_cache import FeatureCache, brightness_plane
from napari_mmseg.learning.lazy_features import LazyFeatures
from napari_mmseg.learning.pixel_classifier import PixelClassifier
from napari_mmseg.learning.pooling import MAX_OCTAVES
from napari_mmseg.learning.prior_weights import PriorWeights
from napari_mmseg.learning.pseudo_labels import PseudoLabels
from napari_mmseg.learning.threshold_splits import SplitFinder, ThresholdSplit, split_samples
from napari_mmseg.learning.training_pixels import TrainingPixels
from napari_mmseg.methods.base import Method, Stage, finish
from napari_mmseg.mm.line_process import edge_scale, weighted_grid

# With features="auto", the first bank is used if it leaves no correction to learn, and otherwise the second.
_AUTO_BANKS = ("values", "filters")
# The class probabilities get this smoothing when the setting `smoothness` is 1.
_SMOOTHING = Smoothing(blur_steps=24, strength=2.0)
# The brightness has variance 1. This floor on its noise keeps the edge scale of a noiseless image above 0.
_NOISE_VARIANCE_FLOOR = np.array([[1e-3]])
# A sample's weight is divided by its class's total to this power. At 1, all classes would weigh the same.
_CLASS_BALANCE = 0.7
# A stroke weighs the square root of its size, so a typical one of 100 pixels weighs this much.
_TYPICAL_STROKE_WEIGHT = 10.0
# Slices count as close if a pixel is at least this fraction of their distance.
_CLOSE_SLICES = 0.5

# An image is paired with its strokes, in which 0 is unpainted and k + 1 is output class k.
PaintedImage = tuple[Raster, SparseLabels]
# An image in memory has all its features at hand, and any other gets them where they are needed.
Features = FeatureCache | LazyFeatures


@dataclass(eq=False)
class _BankCache:
    """One feature bank as it was fitted on the first image, with all that has been computed from it."""

    bank: Bank
    edge_scale: float
    sample: FeatureCache  # The bank was fitted on these pixels, and the pseudo-labels were drawn from them.
    pseudo_labels: PseudoLabels
    split_finder: SplitFinder
    images: dict[Raster, Features]


class _Comparison(NamedTuple):
    """The outcome of comparing the strokes with the base result, under one feature bank."""

    cached: _BankCache
    trusts_base: bool
    splits: tuple[ThresholdSplit, ...]
    # The fields below count each threshold split as one more base class.
    features: list[Features]  # There is one for each painted image.
    pixels: TrainingPixels
    class_map: np.ndarray


class Training(NamedTuple):
    """A trained model, with what it needs to label the first of the painted images and to learn further strokes."""

    model: Model
    strokes: SparseLabels
    features: Features
    sample: FeatureCache  # These are the features of the whole first image, or of a sample of a large one.
    cache: "TrainingCache"
    class_map: np.ndarray


@dataclass(eq=False)
class TrainingCache:
    """The base result and the features, which are kept so that a further stroke only has to train and predict."""

    image: Raster  # The banks are fitted on this image, which was painted first, or on a sample of it.
    base_method: Method
    base_model: Model
    user_saw_base: bool  # This is False if the strokes were painted before the base result was fitted.
    base_labels: "WeakKeyDictionary[Image, np.ndarray]" = field(default_factory=WeakKeyDictionary)
    # An image with another pixel size than the first needs filters that are wider by this factor.
    zooms: "WeakKeyDictionary[Raster, float]" = field(default_factory=WeakKeyDictionary)
    _banks: dict[str, _BankCache] = field(default_factory=dict)

    def on(self, image: Raster) -> "TrainingCache":
        """Return a cache for the same base model that has computed nothing, and fits its banks on another image."""
        return TrainingCache(image, self.base_method, self.base_model, self.user_saw_base)

    def painted_pixels(self, painted: PaintedImage, settings: Settings) -> Stage[TrainingPixels]:
        """Return the painted pixels of one image, with the base classes under them."""
        pixels = [_pixels_of(painted, settings)]
        cached = yield from self._bank_cache(_bank_names(settings)[0], [painted], pixels, settings)
        return _gather(pixels, [cached.images[painted[0]]], cached)

    def train(self, template: Model, class_map: np.ndarray, painted: Sequence[PaintedImage]) -> Stage[Training]:
        """Train a model on the strokes. It takes its settings and its output classes from `template`."""
        settings, n_classes, first_class_map = template.settings, len(template.classes), class_map
        comparison = yield from self._choose_bank(painted, class_map, settings)
        cached, features, trusts_base = comparison.cached, comparison.features[0], comparison.trusts_base

        pixels, class_map = comparison.pixels, comparison.class_map
        if trusts_base:
            pixels, class_map = drop_accidental_paint(pixels, class_map, cached.pseudo_labels)

        sample = self._sample_after_splits(comparison)
        pseudo_labels = cached.pseudo_labels.with_base_labels(sample.base_labels)
        prior = PriorWeights.estimate(pixels, class_map, n_classes, trusts_base, pseudo_labels)
        samples, classes, weights = _training_set(pixels, pseudo_labels, prior)
        ensemble = Ensemble.fit(
            samples,
            classes,
            weights,
            n_classes,
            deviations=pseudo_labels.feature_deviations,
            emphases=sample.quantised_features.emphases,
            seed=settings.seed,
            n_painted=pixels.n_painted,
            threads=settings.threads,
        )

        keeps_borders = trusts_base and not corrects_borders(pixels, class_map)
        smoothness = 0 if keeps_borders else settings.effective_smoothness
        octaves = _pooling_octaves(cached.bank, smoothness, self.image.couplings)
        # Tiles compute their own base labels, so they need the base model as it was adapted to their image.
        bank, base_model = self._zoomed_for(painted[0][0], cached)
        base_model = features.base_model if isinstance(features, LazyFeatures) else base_model
        classifier = PixelClassifier(bank, ensemble, base_model, comparison.splits, prior.votes, keeps_borders, octaves)
        class_weights = np.maximum(np.bincount(classes, weights, n_classes), 1e-6)
        smoothing = replace(_SMOOTHING, edge_scale=cached.edge_scale).scaled(settings.effective_smoothness)
        model = replace(template, mixture=Mixture.of_weights(class_weights), features=classifier, smoothing=smoothing)
        return Training(model, painted[0][1], features, sample, self, first_class_map)

    def _choose_bank(
        self, painted: Sequence[PaintedImage], class_map: np.ndarray, settings: Settings
    ) -> Stage[_Comparison]:
        """Compare the strokes with the base result, under the bank that the setting `features` calls for."""
        pixels = [_pixels_of(each, settings) for each in painted]
        for name in _bank_names(settings):
            cached = yield from self._bank_cache(name, painted, pixels, settings)
            comparison = self._compare(cached, [cached.images[image] for image, _ in painted], pixels, class_map)
            if not corrected_classes(comparison.pixels, comparison.class_map).any():
                break
        return comparison

    def _compare(
        self,
        cached: _BankCache,
        features: list[Features],
        pixels_per_image: list[TrainingPixels],
        class_map: np.ndarray,
    ) -> _Comparison:
        """Decide whether the base result is trusted and, if it is, make the threshold splits that strokes ask for."""
        pixels = _gather(pixels_per_image, features, cached)
        # Strokes that leave out a class cannot replace the base result, so that must supply the rest.
        paints_every_class = len(pixels.classes) > 0 and np.isin(class_map[class_map >= 0], pixels.classes).all()
        trusts_base = self.user_saw_base or not paints_every_class

        class_of_split = cached.split_finder.find(pixels, class_map) if trusts_base else {}
        splits, n_base = tuple(class_of_split), len(class_map)
        features = [own.with_splits(n_base, splits) if isinstance(own, FeatureCache) else own for own in features]
        pixels = _gather(pixels_per_image, features, cached, n_base, splits)
        class_map = np.array([*class_map, *class_of_split.values()])
        return _Comparison(cached, trusts_base, splits, features, pixels, class_map)

    def _sample_after_splits(self, comparison: _Comparison) -> FeatureCache:
        sample, first = comparison.cached.sample, comparison.features[0]
        if isinstance(first, FeatureCache) and first.image is sample.image:
            return first
        return sample.with_splits(len(self.base_model.classes), comparison.splits)

    def _bank_cache(
        self, name: str, painted: Sequence[PaintedImage], pixels_per_image: list[TrainingPixels], settings: Settings
    ) -> Stage[_BankCache]:
        """Return a bank with the features that these strokes need. Those of images no longer painted are freed."""
        if name not in self._banks:
            if not isinstance(self.image, Image):
                yield Progress("fitting the features to a sample", 0)
            self._banks[name] = self._fit_bank(name, painted, settings)
        cached = self._banks[name]
        for (image, _), pixels in zip(painted, pixels_per_image, strict=True):
            if image not in cached.images:
                cached.images[image] = yield from self._features_of(image, cached, settings)
            if isinstance(features := cached.images[image], LazyFeatures):
                yield from features.prepare(pixels.flat_indices)
        wanted = {self.image, *(image for image, _ in painted)}
        cached.images = {image: features for image, features in cached.images.items() if image in wanted}
        return cached

    def _zoomed_for(self, image: Raster, cached: _BankCache) -> tuple[Bank, Model]:
        """Return the bank and the base model for the pixel size of an image."""
        zoom = self.zooms.get(image, 1.0)
        return (cached.bank, self.base_model) if zoom == 1 else (cached.bank.zoomed(zoom), self.base_model.zoomed(zoom))

    def _features_of(self, image: Raster, cached: _BankCache, settings: Settings) -> Stage[Features]:
        bank, model = self._zoomed_for(image, cached)
        if image is not self.image and image not in self.base_labels:
            model = yield from self.base_method.adapt(image, model)
        if not isinstance(image, Image):
            return LazyFeatures(image, self.base_method, model, bank, cached.edge_scale, settings)
        bank.require_memory(image)
        return FeatureCache.compute(image, self._base_labels_of(image, model), bank, cached.edge_scale, settings)

    def _base_labels_of(self, image: Image, model: Model) -> np.ndarray:
        if image not in self.base_labels:
            self.base_labels[image] = finish(self.base_method.apply(image, model)).labels
        return self.base_labels[image]

    def _fit_bank(self, name: str, painted: Sequence[PaintedImage], settings: Settings) -> _BankCache:
        image = self._fitted_image(painted, settings)
        bank, quantised_features = BANKS[name].fit(image, settings)
        base_labels = self._base_labels_of(image, self.base_model)
        brightness = brightness_plane(image, bank, settings.threads)
        scale = edge_scale(brightness, _NOISE_VARIANCE_FLOOR) if settings.use_line_process else 0.0
        pseudo_labels = PseudoLabels.sample(quantised_features, base_labels, image.couplings, settings.seed)
        sample = FeatureCache(image, base_labels, quantised_features, weighted_grid(brightness, scale))
        images: dict[Raster, Features] = {image: sample} if image is self.image else {}
        return _BankCache(bank, scale, sample, pseudo_labels, SplitFinder(pseudo_labels), images)

    def _fitted_image(self, painted: Sequence[PaintedImage], settings: Settings) -> Image:
        """Return the first image if it is in memory, and otherwise a sample of it, which all the banks share."""
        if isinstance(self.image, Image):
            return self.image
        if self._banks:
            return next(iter(self._banks.values())).sample.image
        strokes = dict(painted).get(self.image) or SparseLabels(self.image.shape)
        return scattered_sample(self.image, np.array(strokes.coordinates), settings.seed, settings.threads).image


def _bank_names(settings: Settings) -> tuple[str, ...]:
    return _AUTO_BANKS if settings.features == "auto" else (settings.features,)


def _pixels_of(painted: PaintedImage, settings: Settings) -> TrainingPixels:
    image, strokes = painted
    return TrainingPixels.from_strokes(strokes, image.spatial_axes, settings.seed)


def _gather(
    pixels_per_image: list[TrainingPixels],
    features: list[Features],
    cached: _BankCache,
    n_base_classes: int = 0,
    splits: tuple[ThresholdSplit, ...] = (),
) -> TrainingPixels:
    """Look up the features and base classes of each image's painted pixels, and join them into one set.

    A `FeatureCache` must have had the `splits` applied.
    """
    parts = []
    for pixels, own in zip(pixels_per_image, features, strict=True):
        samples = own.samples_at(pixels.flat_indices)
        if isinstance(own, LazyFeatures):
            samples = split_samples(samples, n_base_classes, splits, cached.pseudo_labels.intensity_features)
        parts.append(pixels.with_samples(samples))
    return TrainingPixels.concatenate(parts)


def _training_set(
    pixels: TrainingPixels, pseudo_labels: PseudoLabels, prior: PriorWeights
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join the painted pixels and the pseudo-labels into (B, N) features, classes, and weights that add up to 1."""
    is_used = prior.sample_weights > 0
    samples = np.hstack([pixels.quantised_features, pseudo_labels.quantised_features[:, is_used]])
    classes = np.append(pixels.classes, prior.sample_classes[is_used])
    weights = np.append(pixels.weights, _TYPICAL_STROKE_WEIGHT * prior.sample_weights[is_used])
    weights /= np.bincount(classes, weights)[classes] ** _CLASS_BALANCE
    return samples, classes, weights / weights.sum()


def _pooling_octaves(bank: Bank, smoothness: float, couplings: tuple[float, ...]) -> int:
    """Choose to pool about as far as the features reach, because their errors are correlated over that distance.

    Where slices are about as close as pixels, half that distance pools as many values as the whole does in a plane.
    """
    if not bank.describes_texture:
        return 0
    is_isotropic = np.count_nonzero(bank.axis_factors(couplings) >= _CLOSE_SLICES) == 3
    distance = max(bank.reach * smoothness / (2 if is_isotropic else 1), 1)
    return min(int(math.log2(distance)), MAX_OCTAVES)
