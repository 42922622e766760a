"""Train a pixel classifier from a base result and strokes. The package's docstring lists the steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.bank import Bank
from napari_mmseg.features.registry import BANKS
from napari_mmseg.learning.accidental_paint import drop_accidental_paint
from napari_mmseg.learning.disagreements import corrected_classes, corrects_borders
from napari_mmseg.learning.ensemble import Ensemble
from napari_mmseg.learning.feature_cache import FeatureCache, brightness_plane
from napari_mmseg.learning.pixel_classifier import PixelClassifier
from napari_mmseg.learning.pooling import MAX_OCTAVES
from napari_mmseg.learning.prior_weights import PriorWeights
from napari_mmseg.learning.pseudo_labels import PseudoLabels
from napari_mmseg.learning.threshold_splits import SplitFinder, ThresholdSplit
from napari_mmseg.learning.training_pixels import TrainingPixels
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

# An image is paired with its strokes, in which 0 is unpainted and k + 1 is output class k.
PaintedImage = tuple[Image, np.ndarray]


@dataclass(eq=False)
class _BankCache:
    """One feature bank as it was fitted on the first image, with all that has been computed from it."""

    bank: Bank
    edge_scale: float
    pseudo_labels: PseudoLabels
    split_finder: SplitFinder
    images: dict[Image, FeatureCache]


class _Comparison(NamedTuple):
    """The outcome of comparing the strokes with the base result, under one feature bank."""

    cached: _BankCache
    trusts_base: bool
    splits: tuple[ThresholdSplit, ...]
    # The fields below count each threshold split as one more base class.
    features: list[FeatureCache]  # There is one for each painted image.
    pixels: TrainingPixels
    class_map: np.ndarray


@dataclass(eq=False)
class TrainingCache:
    """The base result and the features, which are kept so that a further stroke only has to train and predict."""

    image: Image  # The banks are fitted on this image, which was painted first.
    base_model: Model
    user_saw_base: bool  # This is False if the strokes were painted before the base result was fitted.
    compute_base_labels: Callable[[Image], np.ndarray]
    base_labels: "WeakKeyDictionary[Image, np.ndarray]"
    _banks: dict[str, _BankCache] = field(default_factory=dict)

    def train(
        self, template: Model, class_map: np.ndarray, painted: Sequence[PaintedImage]
    ) -> tuple[Model, FeatureCache]:
        """Return a model trained on the strokes, and the features with which it labels the first painted image.

        The model takes its settings and its output classes from `template`.
        """
        settings, n_classes = template.settings, len(template.classes)
        comparison = self._choose_bank(painted, class_map, settings)
        cached, features, trusts_base = comparison.cached, comparison.features[0], comparison.trusts_base

        pixels, class_map = comparison.pixels, comparison.class_map
        if trusts_base:
            pixels, class_map = drop_accidental_paint(pixels, class_map, cached.pseudo_labels)

        pseudo_labels = self._pseudo_labels_after_splits(comparison)
        prior = PriorWeights.estimate(pixels, class_map, n_classes, trusts_base, pseudo_labels)
        samples, classes, weights = _training_set(pixels, pseudo_labels, prior)
        ensemble = Ensemble.fit(
            samples,
            classes,
            weights,
            n_classes,
            deviations=pseudo_labels.feature_deviations,
            emphases=features.quantised_features.emphases,
            seed=settings.seed,
            n_painted=pixels.n_painted,
            threads=settings.threads,
        )

        keeps_borders = trusts_base and not corrects_borders(pixels, class_map)
        octaves = 0 if keeps_borders else _pooling_octaves(cached.bank, settings.effective_smoothness)
        classifier = PixelClassifier(
            cached.bank, ensemble, self.base_model, comparison.splits, prior.votes, keeps_borders, octaves
        )
        class_weights = np.maximum(np.bincount(classes, weights, n_classes), 1e-6)
        smoothing = replace(_SMOOTHING, edge_scale=cached.edge_scale).scaled(settings.effective_smoothness)
        model = replace(template, mixture=Mixture.of_weights(class_weights), features=classifier, smoothing=smoothing)
        return model, features

    def _choose_bank(self, painted: Sequence[PaintedImage], class_map: np.ndarray, settings: Settings) -> _Comparison:
        """Compare the strokes with the base result, under the bank that the setting `features` calls for."""
        images = [image for image, _ in painted]
        pixels = [TrainingPixels.from_strokes(strokes, image.spatial_axes, settings.seed) for image, strokes in painted]
        candidates = _AUTO_BANKS if settings.features == "auto" else (settings.features,)
        for name in candidates:
            comparison = self._compare(self._bank_cache(name, images, settings), images, pixels, class_map)
            if not corrected_classes(comparison.pixels, comparison.class_map).any():
                break
        return comparison

    def _compare(
        self, cached: _BankCache, images: list[Image], pixels_per_image: list[TrainingPixels], class_map: np.ndarray
    ) -> _Comparison:
        """Decide whether the base result is trusted and, if it is, make the threshold splits that strokes ask for."""
        features = [cached.images[image] for image in images]
        pixels = _gather(pixels_per_image, features)
        # Strokes that leave out a class cannot replace the base result, so that must supply the rest.
        paints_every_class = len(pixels.classes) > 0 and np.isin(class_map[class_map >= 0], pixels.classes).all()
        trusts_base = self.user_saw_base or not paints_every_class

        class_of_split = cached.split_finder.find(pixels, class_map) if trusts_base else {}
        splits = tuple(class_of_split)
        features = [own.with_splits(len(class_map), splits) for own in features]
        class_map = np.array([*class_map, *class_of_split.values()])
        return _Comparison(cached, trusts_base, splits, features, _gather(pixels_per_image, features), class_map)

    def _pseudo_labels_after_splits(self, comparison: _Comparison) -> PseudoLabels:
        """Return the pseudo-labels, with those that a threshold split takes moved to its new base class."""
        cached = comparison.cached
        if not comparison.splits:
            return cached.pseudo_labels
        features = comparison.features[0]
        if features.image is not self.image:  # The pseudo-labels were sampled from `self.image`.
            features = cached.images[self.image].with_splits(len(self.base_model.classes), comparison.splits)
        return cached.pseudo_labels.with_base_labels(features.base_labels)

    def _bank_cache(self, name: str, images: list[Image], settings: Settings) -> _BankCache:
        """Return a bank with the features of these images computed. Those of images no longer painted are freed."""
        if name not in self._banks:
            self._banks[name] = self._fit_bank(name, settings)
        for image in set(images) - set(self.base_labels):
            self.base_labels[image] = self.compute_base_labels(image)

        cached, wanted = self._banks[name], {self.image, *images}
        for image in wanted - set(cached.images):
            labels = self.base_labels[image]
            cached.images[image] = FeatureCache.compute(image, labels, cached.bank, cached.edge_scale, settings)
        cached.images = {image: cached.images[image] for image in wanted}
        return cached

    def _fit_bank(self, name: str, settings: Settings) -> _BankCache:
        image, base_labels = self.image, self.base_labels[self.image]
        bank, quantised_features = BANKS[name].fit(image, settings)
        brightness = brightness_plane(image, bank, settings.threads)
        scale = edge_scale(brightness, _NOISE_VARIANCE_FLOOR) if settings.use_line_process else 0.0
        pseudo_labels = PseudoLabels.sample(quantised_features, base_labels, image.couplings, settings.seed)
        features = FeatureCache(image, base_labels, quantised_features, weighted_grid(brightness, scale))
        return _BankCache(bank, scale, pseudo_labels, SplitFinder(pseudo_labels), {image: features})


def _gather(pixels_per_image: list[TrainingPixels], features: list[FeatureCache]) -> TrainingPixels:
    """Look up the features and base classes of each image's painted pixels, and join them into one set."""
    pairs = zip(pixels_per_image, features, strict=True)
    parts = [pixels.with_features(own.quantised_features, own.base_labels, own.is_interior) for pixels, own in pairs]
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


def _pooling_octaves(bank: Bank, smoothness: float) -> int:
    """Choose to pool about as far as the features reach, because their errors are correlated over that distance."""
    if not bank.describes_texture:
        return 0
    distance = max(bank.reach * smoothness, 1)
    return min(int(math.log2(distance)), MAX_OCTAVES)
