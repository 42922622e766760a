"""What the user has painted on an image, stored sparsely and in terms that no later result changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.source import LayerSource

_LABELS = range(1, MAX_CLASSES + 1)


@dataclass(frozen=True, eq=False)
class Marks:
    """Values on a few pixels of a layer. They keep their place whichever part of the layer is segmented."""

    pixels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # flat indices into the whole layer
    values: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))

    def __len__(self) -> int:
        return len(self.pixels)

    def on(self, source: LayerSource) -> tuple[np.ndarray, np.ndarray]:
        """Return the marks that lie on a source, as flat indices into its labels and as values."""
        is_inside, pixels = source.from_layer(self.pixels)
        return pixels, self.values[is_inside]

    def drawn(self, source: LayerSource) -> np.ndarray:
        """Return a label image of the source's shape, which is 0 where there is no mark."""
        labels = np.zeros(source.shape, self.values.dtype)
        np.put(labels, *self.on(source))
        return labels

    def sparse(self, source: LayerSource) -> SparseLabels:
        """Return what `drawn` does, without the memory for its unpainted pixels."""
        return SparseLabels(source.shape, *self.on(source))

    def overlaid(self, source: LayerSource, pixels: np.ndarray, values: np.ndarray) -> Self:
        """Return the marks with these values added. `pixels` are flat indices into the source's labels."""
        is_replaced, own = source.from_layer(self.pixels)
        is_replaced[is_replaced] = np.isin(own, pixels)
        kept = self.subset(~is_replaced)
        return replace(
            self, pixels=np.append(kept.pixels, source.to_layer(pixels)), values=np.append(kept.values, values)
        )

    def as_layer(self, name: str, image: Layer, shape: tuple[int, ...] | None = None) -> Layer:
        """Return a hidden Labels layer that just holds the marks. `shape` is the image's when they were made."""
        indices = np.array(np.unravel_index(self.pixels, shape or image.shape))
        corner = indices.min(axis=1)
        labels = np.zeros(indices.max(axis=1) - corner + 1, self.values.dtype)
        labels[*(indices - corner[:, None])] = self.values
        return Layer("labels", name, labels, image.transform.starting_at(corner.tolist()), style={"visible": False})

    def subset(self, is_kept: np.ndarray) -> Self:
        return replace(self, pixels=self.pixels[is_kept], values=self.values[is_kept])


@dataclass(frozen=True, eq=False)
class Painting(Marks):
    """Marks that put pixels in classes. Their values are brushes, and 0 stands for no class.

    A brush keeps its number for good. When classes are merged or found anew, only `classes` changes. A brush whose
    class the model lacks stands for a new class.
    """

    classes: Mapping[int, int] = field(default_factory=dict)  # the class id of each brush that has painted one

    @cached_property
    def brushes(self) -> list[int]:
        """The brushes that have been used."""
        return np.unique(self.values[self.values > 0]).tolist()

    def labels_of_brushes(self, model: Model | None) -> np.ndarray:
        """Return a (256,) lookup from every brush to its label. Labels above the model's last are new classes.

        Every label needs a brush that paints it, so each label without one is given an unused brush. Wherever it can, a
        brush gets the label with its own number.
        """
        label_of = {tag.class_id: label for label, tag in enumerate(model.classes if model else (), 1)}
        labels = {brush: label_of[self.classes[brush]] for brush in self.brushes if self.classes.get(brush) in label_of}
        new = [brush for brush in self.brushes if brush not in labels]
        labels |= _paired(new, _LABELS[len(label_of) :])
        taken = set(labels.values())
        unused = [brush for brush in _LABELS if brush not in self.brushes]
        # After a merge two brushes paint one label, so the highest labels go without a brush.
        labels |= _paired(unused, [label for label in _LABELS if label not in taken][: len(unused)])
        lookup = np.zeros(MAX_CLASSES + 1, np.uint8)
        lookup[list(labels)] = list(labels.values())
        return lookup

    def brushes_of_labels(self, model: Model | None) -> np.ndarray:
        """Return a (256,) lookup from every label to the lowest brush that paints it."""
        labels, brushes = np.unique(self.labels_of_brushes(model), return_index=True)
        lookup = np.zeros(MAX_CLASSES + 1, np.uint8)
        lookup[labels] = brushes
        return lookup

    def as_labels(self, model: Model | None) -> Marks:
        return Marks(self.pixels, self.labels_of_brushes(model)[self.values])

    def of_known_classes(self, model: Model) -> Marks:
        """Return the marks as labels, without those of classes that the model lacks."""
        marks = self.as_labels(model)
        return marks.subset(marks.values <= len(model.classes))

    def painted(self, source: LayerSource, pixels: np.ndarray, brushes: np.ndarray, model: Model | None) -> Self:
        """Return the painting with more marks. A brush that is used for the first time gets tied to its class."""
        labels, tags, brushes = self.labels_of_brushes(model), model.classes if model else (), checked_labels(brushes)
        classes = {brush: class_id for brush, class_id in self.classes.items() if brush in self.brushes}
        for brush in np.unique(brushes).tolist():
            if 0 < labels[brush] <= len(tags):
                classes[brush] = tags[labels[brush] - 1].class_id
        return replace(self.overlaid(source, pixels, brushes), classes=classes)

    def following(self, successors: Mapping[int, int]) -> Self:
        """Return the painting for a later result. `successors` gives the later id of each class that has one."""
        return replace(self, classes={b: successors[old] for b, old in self.classes.items() if old in successors})

    def tied(self, classes: Mapping[int, int]) -> Self:
        return replace(self, classes={**self.classes, **classes})


def checked_labels(values: np.ndarray) -> np.ndarray:
    if values.min(initial=0) < 0 or values.max(initial=0) > MAX_CLASSES:
        raise ValueError(f"Strokes and labels must be whole numbers from 0 (unpainted) to {MAX_CLASSES}.")
    return values.astype(np.uint8)


def _paired(brushes: list[int], labels: range | list[int]) -> dict[int, int]:
    """Give each brush the label with its own number if that is on offer, and else the lowest that is left."""
    same = set(brushes) & set(labels)
    others = zip((b for b in brushes if b not in same), (label for label in labels if label not in same), strict=False)
    return {brush: brush for brush in same} | dict(others)
