"""The filter bank, and the principal components of DINOv2's tokens. T components.

The network sees a plane in overlapping windows. They lie on a lattice of the whole image, so that a tile has the
tokens that the whole would have. A volume is taken slice by slice, across its coarsest axis.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import Annotated, Self

import numpy as np

from napari_mmseg.core.image import Image, at, sample_sites
from napari_mmseg.core.projection import oriented
from napari_mmseg.core.settings import Settings
from napari_mmseg.features import dinov2
from napari_mmseg.features.bank import Feature
from napari_mmseg.features.filters import Filters

N_COMPONENTS = 32
_ZOOM = 2
_PITCH = dinov2.PATCH // _ZOOM  # pixels per token
_WINDOW, _OVERLAP = 32, 8  # tokens
_FITTED_PLANES = 4  # that give the principal axes
_EMPHASIS = 1.5


@dataclass(frozen=True, eq=False)
class Deep(Filters):
    name = "deep"

    # The planes that the network sees are the channels if there are three, or else the first colour axes.
    blacks: Annotated[np.ndarray, "3"] = field(default_factory=lambda: np.zeros(3))
    gains: Annotated[np.ndarray, "3"] = field(default_factory=lambda: np.ones(3))
    components: Annotated[np.ndarray, f"T {dinov2.WIDTH}"] = field(default_factory=lambda: np.zeros((0, dinov2.WIDTH)))
    emphases: Annotated[np.ndarray, "T"] = field(default_factory=lambda: np.zeros(0))

    @property
    def n_features(self) -> int:
        return super().n_features + len(self.components)

    def fitted_features(self, image: Image, settings: Settings) -> tuple[Self, Iterator[Feature]]:
        planes = self._planes(image)
        sample = at(planes, sample_sites(image.inside, settings.seed)).astype(np.float64)
        # One range for red, green and blue keeps their hues.
        ranges = np.quantile(sample, [0.001, 0.999], axis=None if image.n_channels == 3 else 1)
        blacks, whites = np.broadcast_to(ranges.reshape(2, -1), (2, 3))
        bank = replace(self, blacks=blacks, gains=1 / np.where(whites > blacks, whites - blacks, 1))
        slices = _Slices(bank, image, planes)
        held = [index for index in slices.indices if slices.inside[index].any()]
        known = {index: slices.tokens(index) for index in held[:: -(-len(held) // _FITTED_PLANES)]}
        tokens = np.vstack([slices.of_inside(index, tokens) for index, tokens in known.items()])
        centred = tokens - tokens.mean(axis=0)
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
        deviations = np.sqrt(np.maximum(variances[::-1][:N_COMPONENTS], 1e-12))
        emphases = _EMPHASIS * deviations / np.sqrt(np.square(deviations).mean())
        bank = replace(bank, components=oriented(axes.T[::-1][:N_COMPONENTS]), emphases=emphases)
        return bank, chain(Filters.features(bank, image, settings), bank._learnt(slices, known))

    def features(self, image: Image, settings: Settings) -> Iterator[Feature]:
        return chain(super().features(image, settings), self._learnt(_Slices(self, image, self._planes(image)), {}))

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        halo, axes = super().halo(couplings, n_sites), _plane_axes(couplings)
        halo[axes] = n_sites[axes] + (_WINDOW + 3) * _PITCH
        return halo

    def _planes(self, image: Image) -> np.ndarray:
        """(3, *shape), before their range is applied."""
        if image.n_channels == 3:
            return image.channels
        planes = np.array(list(self.colour_planes(image, 3)))
        return np.broadcast_to(planes, (3, *image.shape)) if len(planes) == 1 else planes[np.arange(3) % len(planes)]

    def _learnt(self, slices: "_Slices", known: dict[tuple[int, ...], np.ndarray]) -> Iterator[Feature]:
        components = self.components.T.astype(np.float32)
        reduced = [(known.pop(i) if i in known else slices.tokens(i)) @ components for i in slices.indices]
        for number, emphasis in enumerate(self.emphases.tolist()):
            values = slices.on_pixels(np.array([tokens[..., number] for tokens in reduced]))
            yield Feature(f"deep {number + 1}", values, _PITCH, emphasis)


class _Slices:
    """An image as planes for the network, which are padded to whole tokens of the whole image's lattice."""

    def __init__(self, bank: Deep, image: Image, planes: np.ndarray) -> None:
        self.network, self.bank, self.axes = dinov2.network(), bank, _plane_axes(image.couplings)
        self.inside = np.moveaxis(image.inside, self.axes, (-2, -1))
        self.planes = np.moveaxis(planes, [axis + 1 for axis in self.axes], (-2, -1))
        self.indices = list(np.ndindex(self.inside.shape[:-2]))
        origins = [_origin(image, axis) for axis in self.axes]
        self.first_tokens = [origin // _PITCH for origin in origins]
        self.padding = [
            (origin % _PITCH, -(origin + size) % _PITCH)
            for origin, size in zip(origins, self.inside.shape[-2:], strict=True)
        ]

    def tokens(self, index: tuple[int, ...]) -> np.ndarray:
        """(rows, columns, WIDTH): the windows' tokens, blended where they overlap."""
        with np.errstate(invalid="ignore", over="ignore"):  # of the values that are left out
            picture = (np.moveaxis(self.planes, 0, -3)[index] - self.bank.blacks[:, None, None]) * self.bank.gains[
                :, None, None
            ]
        # A brighter or darker image than the first keeps its detail.
        picture = np.where(self.inside[index], np.clip(picture, -0.5, 2), 0.5).astype(np.float32)
        picture = np.pad(picture, [(0, 0), *self.padding], mode="symmetric")
        counts = [size // _PITCH for size in picture.shape[1:]]
        blend, total = np.zeros((*counts, dinov2.WIDTH), np.float32), np.full((*counts, 1), 1e-9, np.float32)
        ramp = np.minimum(np.arange(0.5, _WINDOW, dtype=np.float32), _OVERLAP)
        ramp, stride = np.minimum(ramp, ramp[::-1]), _WINDOW - _OVERLAP
        starts = (
            range(-first % stride, max(count - _OVERLAP, 1), stride)
            for first, count in zip(self.first_tokens, counts, strict=True)
        )
        for row, column in product(*starts):
            window = np.s_[row : row + _WINDOW, column : column + _WINDOW]
            tokens = self.network(picture[:, *(slice(s.start * _PITCH, s.stop * _PITCH) for s in window)], _ZOOM)
            weights = np.outer(ramp[: tokens.shape[0]], ramp[: tokens.shape[1]])[..., None]
            blend[window] += weights * tokens
            total[window] += weights
        return blend / total

    def of_inside(self, index: tuple[int, ...], tokens: np.ndarray) -> np.ndarray:
        """(N, WIDTH): those that hold a pixel inside the mask."""
        inside = np.pad(self.inside[index], self.padding).reshape(len(tokens), _PITCH, -1, _PITCH)
        return tokens[inside.any(axis=(1, 3))]

    def on_pixels(self, values: np.ndarray) -> np.ndarray:
        """(slices, rows, columns) per token, interpolated linearly to the image's shape."""
        for axis, (before, _), size in zip((1, 2), self.padding, self.inside.shape[-2:], strict=True):
            last = values.shape[axis] - 1
            lower, steps = np.divmod(np.clip(np.arange(size) + before - _PITCH // 2, 0, last * _PITCH), _PITCH)
            share = np.expand_dims((steps / _PITCH).astype(np.float32), (0, 3 - axis))
            values = values.take(lower, axis) * (1 - share) + values.take(np.minimum(lower + 1, last), axis) * share
        return np.moveaxis(values.reshape(self.inside.shape), (-2, -1), self.axes)


def _plane_axes(couplings: tuple[float, ...]) -> list[int]:
    """The two finest, or of equal ones the last."""
    return sorted(np.argsort(couplings, kind="stable")[-2:].tolist())


def _origin(image: Image, axis: int) -> int:
    """Where a part begins in the whole image, whose positions run from −1 to 1."""
    for along in image.positions:
        if along.shape[axis] > 1:
            first, last = along.flat[0], along.flat[-1]
            return round((first + 1) * (along.size - 1) / (last - first) - 0.5)
    return 0
