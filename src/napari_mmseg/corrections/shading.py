"""Uneven light, as one smooth field over the image. C is the number of channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.polynomial import legendre

from napari_mmseg.core.image import Image
from napari_mmseg.corrections.base import Correction
from napari_mmseg.corrections.shading_fit import EXPOSURE_RANGE, fit_light
from napari_mmseg.corrections.survey import Survey


@dataclass(frozen=True, eq=False)
class Shading(Correction):
    """The model is: seen = even + field × (direction + gain × (even − pivot)).

    With a gain of 0 the field is an added glow, and otherwise it also changes the exposure. The field is a polynomial
    in coordinates that run from −1 to 1 along each spatial axis, so it suits an image of any size.
    """

    name = "shading"
    activity = "evening out the light"
    is_lighting = True

    coefficients: Annotated[np.ndarray, "D..."]  # of Legendre polynomials, with one array axis per spatial axis
    direction: Annotated[np.ndarray, "C"]
    gain: float
    pivot: Annotated[np.ndarray, "C"]

    @classmethod
    def estimate(cls, survey: Survey) -> Self | None:
        light = fit_light(survey)
        return None if light is None else cls(*light, survey.principal_axes.offset)

    def apply(self, channels: np.ndarray, image: Image) -> None:
        field = self.field(image.positions)
        exposure = np.clip(1 + np.float32(self.gain) * field, *EXPOSURE_RANGE)
        for plane, pivot, amount in zip(channels, self.pivot, self.direction, strict=True):
            plane -= plane.dtype.type(pivot)
            plane -= plane.dtype.type(amount) * field
            plane /= exposure
            plane += plane.dtype.type(pivot)

    def field(self, positions: Sequence[np.ndarray]) -> np.ndarray:
        """Return the float32 field at an image's `positions`, in a shape that broadcasts to the image's."""
        field = self.coefficients.astype(np.float32)
        field = field.reshape(*field.shape, *[1] * positions[0].ndim)
        for along in positions:
            table = np.moveaxis(legendre.legvander(along, len(field) - 1), -1, 0)
            field = np.einsum("k...,k...->...", field, np.ascontiguousarray(table, np.float32))
        return field

    def brightness(self, positions: Sequence[np.ndarray]) -> np.ndarray:
        """Return what the light adds to the mean of the channels, for a pixel at the pivot."""
        return self.field(positions) * np.float32(self.direction.mean())
