"""The part of a model that was learnt from strokes, as it is saved."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np

from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.image import Image
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.features.bank import Bank, QuantisedFeatures
from napari_mmseg.learning.ensemble import Ensemble
from napari_mmseg.learning.pooling import MAX_OCTAVES
from napari_mmseg.learning.threshold_splits import ThresholdSplit

Votes = Annotated[np.ndarray, "S J"]
# Prediction needs this many bytes of working memory per pixel and output class.
_BYTES_PER_CLASS = 16


@dataclass(frozen=True, eq=False)
class PixelClassifier(FeatureSet):
    """An ensemble trained on a bank of features, together with the base model whose result it corrects.

    It takes the place of a model's feature set, because the mean field reads its log probabilities as features.
    """

    name = "taught"

    bank: Bank
    ensemble: Ensemble = field(metadata={"stored_as": "classifier"})
    base_model: Model = field(metadata={"stored_as": "start"})
    threshold_splits: tuple[ThresholdSplit, ...] = field(metadata={"stored_as": "peaks"})
    # Each base class, and then each split, has a row that is added to the class probabilities of its pixels.
    votes: Votes
    # If this is True, a pixel near a border of the base result follows the interior of its base class.
    keeps_borders: bool
    # The class probabilities are pooled over distances of up to 2 ** `pooling_octaves` pixels.
    pooling_octaves: int = field(metadata={"stored_as": "doublings"})

    def __post_init__(self) -> None:
        n_base_classes = len(self.base_model.classes) + len(self.threshold_splits)
        is_in_range = ((self.votes >= 0) & (self.votes < 1e3)).all()
        if not is_in_range or self.base_model.features is None or not len(self.votes) == n_base_classes <= MAX_CLASSES:
            raise ValueError("its unaided classes do not match")
        if not 0 <= self.pooling_octaves <= MAX_OCTAVES:
            raise ValueError("its smoothing is not valid")

    @property
    def shading(self) -> Any:
        """The shading correction of the base model, if it has one."""
        return self.base_model.feature_set().shading

    @property
    def pixel_bytes(self) -> int:
        return self.bank.pixel_bytes + self.prediction_bytes + self.base_model.feature_set().pixel_bytes

    @property
    def prediction_bytes(self) -> int:
        """The working memory per pixel of prediction, beside the features."""
        return _BYTES_PER_CLASS * self.votes.shape[1]

    def zoomed(self, factor: float) -> Self:
        return replace(self, bank=self.bank.zoomed(factor), base_model=self.base_model.zoomed(factor))

    def transform(self, image: Image, settings: Settings) -> QuantisedFeatures:
        return self.bank.transform(image, settings)

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        return self.bank.maps(image, settings)

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        return self.bank.halo(couplings, n_sites)
