"""From an unaided result and strokes to a taught model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.features.bank import Bank, Intensities
from napari_mmseg.features.deep import Deep
from napari_mmseg.features.filters import Filters
from napari_mmseg.learning.anchors import Anchors
from napari_mmseg.learning.classifier import Classifier
from napari_mmseg.learning.paint import Paint
from napari_mmseg.learning.pooling import MOST_DOUBLINGS
from napari_mmseg.learning.taught import Prepared, Taught, brightness_of
from napari_mmseg.learning.trust import Trust, corrected_classes, corrects_rims
from napari_mmseg.mm.line_process import edge_scale

BANKS: dict[str, type[Bank]] = {"values": Intensities, "filters": Filters, "deep": Deep}
_SMOOTHING = Smoothing(blur_steps=24, strength=2.0)
_ROUNDING = np.array([[1e-3]])  # a variance of the brightness, whose own is 1
_BALANCE = 0.7  # at 1, every class would weigh the same, however much of it is painted
_STROKE = 10.0  # the weight of a usual stroke, of 100 pixels

Painting = tuple[Image, np.ndarray]  # an image and its strokes, whose values are 1 + a class's index


@dataclass(eq=False)
class _Ready:
    """A bank as it was fitted on the first image, and the images that it has been computed for."""

    bank: Bank
    edge_scale: float
    anchors: Anchors
    images: dict[Image, Prepared]


@dataclass(eq=False)
class Lesson:
    """What lasts from stroke to stroke: the unaided result, and the features that are ready."""

    image: Image
    start: Model
    was_seen: bool  # by whoever painted
    label: Callable[[Image], np.ndarray]  # gives the start's labels of another image
    starts: "WeakKeyDictionary[Image, np.ndarray]"
    _ready: dict[str, _Ready] = field(default_factory=dict)

    def teach(self, blank: Model, homes: np.ndarray, paintings: Sequence[Painting]) -> tuple[Model, Prepared]:
        """The model with the classes and settings of `blank`, and the first of the images, prepared for it.

        `homes` has the index of the class that each of the start's stands for, or −1.
        """
        settings, n_classes, images = blank.settings, len(blank.classes), [image for image, _ in paintings]
        marks = [Paint.of(strokes, image.spatial_axes, settings.seed) for image, strokes in paintings]

        def paint_on(prepared: list[Prepared]) -> Paint:
            return Paint.joined([mark.of_prepared(own) for mark, own in zip(marks, prepared, strict=True)])

        for kind in ("values", "filters") if settings.features == "auto" else (settings.features,):
            ready, prepared = self._prepared(kind, images, settings)
            paint = paint_on(prepared)
            is_accepted = self.was_seen or not len(paint.classes) or not np.isin(homes[homes >= 0], paint.classes).all()
            peaks = ready.anchors.peaks(paint, homes) if is_accepted else {}
            prepared = [own.split(len(homes), tuple(peaks)) for own in prepared]
            paint, all_homes = paint_on(prepared), np.array([*homes, *peaks.values()])
            if not corrected_classes(paint, all_homes).any():
                break
        anchors = ready.anchors
        if is_accepted:
            paint, all_homes = anchors.sift(paint, all_homes)
        if peaks:
            first = (
                ready.images[self.image].split(len(homes), tuple(peaks)) if images[0] is not self.image else prepared[0]
            )
            anchors = replace(anchors, starts=first.starts.flat[anchors.pixels].astype(int) - 1)
        trust = Trust.of(paint, all_homes, n_classes, is_accepted)
        weights, votes = trust.weigh(anchors, paint)
        codes, classes, weights = _rows(paint, anchors, trust.classes[anchors.starts], weights)
        scales = anchors.deviations, prepared[0].codes.emphases
        classifier = Classifier.fit(
            codes, classes, weights, n_classes, *scales, settings.seed, paint.n_painted, settings.threads
        )
        smoothing = replace(_SMOOTHING, edge_scale=ready.edge_scale).scaled(settings.effective_smoothness)
        mixture = Mixture.of_weights(np.maximum(np.bincount(classes, weights, n_classes), 1e-6))
        keeps_borders = is_accepted and not corrects_rims(paint, all_homes)
        doublings = 0 if keeps_borders else _doublings(ready.bank, settings.effective_smoothness)
        taught = Taught(ready.bank, classifier, self.start, tuple(peaks), votes, keeps_borders, doublings)
        return replace(blank, mixture=mixture, features=taught, smoothing=smoothing), prepared[0]

    def _prepared(self, kind: str, images: list[Image], settings: Settings) -> tuple[_Ready, list[Prepared]]:
        if kind not in self._ready:
            bank, codes = BANKS[kind].fit(self.image, settings)
            brightness, starts = brightness_of(self.image, bank, settings.threads), self.starts[self.image]
            scale = edge_scale(brightness, _ROUNDING) * settings.use_line_process
            anchors = Anchors.of(codes, starts, self.image.couplings, settings.seed)
            first = Prepared.of(self.image, starts, codes, brightness, scale)
            self._ready[kind] = _Ready(bank, scale, anchors, {self.image: first})
        for image in set(images) - set(self.starts):
            self.starts[image] = self.label(image)
        ready = self._ready[kind]
        ready.images = {
            image: ready.images.get(image) or prepare(image, self.starts[image], ready.bank, ready.edge_scale, settings)
            for image in {self.image, *images}
        }
        return ready, [ready.images[image] for image in images]


def prepare(image: Image, starts: np.ndarray, bank: Bank, scale: float, settings: Settings) -> Prepared:
    """`scale` is that of ⟨u⟩."""
    codes = bank.transform(image, settings)
    return Prepared.of(image, starts, codes, brightness_of(image, bank, settings.threads), scale)


def _doublings(bank: Bank, smoothness: float) -> int:
    """Evidence is pooled about as far as the features look, since within that distance they err together."""
    if not isinstance(bank, Filters):
        return 0
    return min(int(math.log2(max(bank.widest * smoothness, 1))), MOST_DOUBLINGS)


def _rows(paint: Paint, anchors: Anchors, classes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The (B, N) codes, the classes and the weights of the strokes and the anchors, given those of the anchors."""
    kept = weights > 0
    classes = np.append(paint.classes, classes[kept])
    weights = np.append(paint.weights, _STROKE * weights[kept])
    weights /= np.bincount(classes, weights)[classes] ** _BALANCE
    return np.hstack([paint.codes, anchors.codes[:, kept]]), classes, weights / weights.sum()
