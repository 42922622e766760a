"""The labelling of a whole image by a mixture that is held fixed."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import scipy

from napari_mmseg.core.image import Image, at
from napari_mmseg.core.maps import Maps, Preview
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.grid import Planes, reaches
from napari_mmseg.core.sites.sample import block_sums
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.methods.lifting import lifted_maps
from napari_mmseg.mm.mean_field import FieldMaps, MeanField

_PREVIEW_SITES = 1 << 18
_LIFTING_BLUR = Smoothing(blur_steps=3)  # a σ of one cell


class Labeller:
    """Labels an image with any mixture over one feature set. Nothing is computed until it is asked for."""

    def __init__(
        self,
        image: Image,
        features: GridFeatures,
        settings: Settings,
        measured: Image | None = None,
        step: int = 1,
    ) -> None:
        """`measured` is the feature set's measurement of the image, if that is known. `step` is that of a sample."""
        self.image, self.features, self.settings, self._step = image, features, settings, step
        self.measured, self.cells = measured or features.measure(image, settings), features.cells(image)

    def with_features(self, features: GridFeatures) -> "Labeller":
        """Return a labeller for other features that are projected from the same measurement."""
        return Labeller(self.image, features, self.settings, self.measured, self._step)

    @cached_property
    def planes(self) -> Planes:
        return self.features.project(self.measured, self.settings.threads, self._step)

    def sweeps(self, mixture: Mixture, smoothing: Smoothing) -> Iterator[FieldMaps]:
        """Yield the maps on the sites after each sweep.

        Since the number of sweeps is fixed, a label depends only on the pixels near it, and tiles agree with the whole.
        """
        field = MeanField(self.planes, smoothing).start(mixture)
        for _ in range(smoothing.sweeps):
            field.sweep()
            yield field.maps()

    def on_pixels(self, maps: Maps, is_passing: bool = False) -> Maps:
        """Turn maps of the sites into maps of the pixels. `is_passing` marks a state that will soon be replaced."""
        if self.cells is None:
            return maps
        blur_steps = _LIFTING_BLUR.scaled(self.settings.effective_smoothness).blur_steps
        return lifted_maps(self.cells, maps, blur_steps, is_passing)

    @cached_property
    def coarse(self) -> tuple[Planes, tuple[int, ...]]:
        """The features of evenly spaced sites that are few enough for a preview, and their steps along each axis."""
        image = self.measured
        step = math.ceil((image.inside.size / _PREVIEW_SITES) ** (1 / max(len(image.spatial_axes), 1)))
        if step == 1:
            return self.planes, (1,) * len(image.shape)
        steps = tuple(reaches(max(step, self.features.neighbour_distance), image.couplings).tolist())
        thinned = image.read(tuple(slice(None, None, step) for step in steps))
        if not thinned.inside.all():
            thinned = _filled(thinned, block_sums(image.inside, steps) > 0)
        return self.features.project(thinned, self.settings.threads, self._step * max(steps)), steps


def applied_maps(labeller: Labeller, mixture: Mixture, smoothing: Smoothing) -> Maps:
    """Return the maps of all the sites under a mixture that is being fitted on a sample of them."""

    @cache
    def labelled() -> FieldMaps:
        return deque(labeller.sweeps(mixture, smoothing), maxlen=1)[0]

    def preview() -> Preview | None:
        planes, steps = labeller.coarse
        is_labelled = labelled.cache_info().currsize > 0
        if max(steps) == 1 or is_labelled:
            return None
        return MeanField(planes, smoothing).start(mixture).settle().maps(), steps

    return Maps(
        lambda: labelled().components,
        posterior=lambda: labelled().posterior(),
        local_weights=lambda: labelled().local_weights(),
        edge_strength=lambda: labelled().edge_strength(),
        log_likelihoods=lambda pixel: labelled().log_likelihoods(pixel),
        preview=preview,
        copy=lambda: applied_maps(labeller, mixture, smoothing),  # without the labels, which can be computed again
    )


def _filled(image: Image, wanted: np.ndarray) -> Image:
    """Widen the mask to the `wanted` pixels, and give each new pixel the value of the nearest old one."""
    if not image.inside.any():
        return image
    nearest = scipy.ndimage.distance_transform_edt(~image.inside, return_distances=False, return_indices=True)
    return replace(image, channels=at(image.channels, nearest), inside=wanted)
