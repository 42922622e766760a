"""The answers of a spot check, and the labels that they are a check of."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from napari_mmseg.document.marks import Painting
from napari_mmseg.document.result import Result
from napari_mmseg.spot_check.estimation import PointSample


@dataclass(frozen=True, eq=False)
class Answers:
    sample: PointSample
    labelling: object  # the token of the result whose labels the points were drawn from
    label_edits: Painting  # the hand edits that those labels had
    labels: tuple[int, ...] = ()  # the true labels at the first points; 0 is "cannot tell"

    def is_of(self, result: Result, label_edits: Painting) -> bool:
        """Tell whether the labels are still the same. Names and colours may have changed."""
        pairs = (self.label_edits.pixels, label_edits.pixels), (self.label_edits.values, label_edits.values)
        return self.labelling is result.labelling and all(np.array_equal(*pair) for pair in pairs)

    def to_plain(self) -> dict[str, Any]:
        return self.sample.to_plain() | {"answers": list(self.labels)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], result: Result, label_edits: Painting) -> Self:
        sample, state = PointSample.from_plain(plain), result.painted(label_edits).state
        if sample.n_classes != state.n_classes or not (sample.points < state.image.shape).all():
            raise ValueError("its spot check does not match its labels")
        return cls(sample, result.labelling, label_edits, tuple(sample.checked(plain["answers"])))
