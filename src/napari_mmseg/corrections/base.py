"""The interface of a correction. C is the number of channels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from napari_mmseg.core.image import Image
from napari_mmseg.corrections.survey import Survey


@dataclass(frozen=True, eq=False)
class Correction(ABC):
    """A change of the pixel values that is estimated before the fit, and saved with the model.

    A saved model holds the correction's name and its dataclass fields, which are checked against their annotations on
    loading. A corrected value may depend on the pixel's value, position and frame, but not on its neighbours.
    """

    name: ClassVar[str]
    activity: ClassVar[str]  # the name of its step in a run's history, as a phrase for users
    is_lighting: ClassVar[bool] = False  # true if the setting `correct_shading` switches it off

    @classmethod
    @abstractmethod
    def estimate(cls, survey: Survey) -> Self | None:
        """Return the correction that an image needs after the earlier corrections, or None if it needs none."""

    @abstractmethod
    def apply(self, channels: np.ndarray, image: Image) -> None:
        """Correct (C, *shape) floating-point channels in place. `image` gives their positions and frames."""

    def describe(self) -> str:
        """Return what the correction does, as a phrase for a run's history."""
        return "corrected"


def corrected(image: Image, corrections: Iterable[Correction]) -> Image:
    """Return a copy of the image with the corrections applied in order, or the image itself if there are none."""
    corrections = tuple(corrections)
    if not corrections:
        return image
    channels = image.channels.astype(np.promote_types(image.channels.dtype, np.float32))
    with np.errstate(invalid="ignore", over="ignore"):  # Pixels outside the mask may be NaN or infinite.
        for correction in corrections:
            correction.apply(channels, image)
    return replace(image, channels=channels)


def corrected_survey(survey: Survey, corrections: Iterable[Correction]) -> Survey:
    """Return the survey of the image as it is after the corrections."""
    corrections = tuple(corrections)
    overview = replace(survey.overview, image=corrected(survey.overview.image, corrections))
    sample = replace(survey.sample, image=corrected(survey.sample.image, corrections))
    return replace(survey, overview=overview, sample=sample)
