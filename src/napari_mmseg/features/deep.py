"""The filter bank, extended by T principal components of DINOv2's patch tokens.

The network sees a plane in overlapping windows. The windows are aligned to the whole image, so that a tile gets the
same tokens as it would within the whole. A volume is processed slice by slice, across its coarsest axis.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import Annotated, Self

import numpy as np

from napari_mmseg.core.image import Image, at, sample_sites
from napari_mmseg.core.pixel_size import require_same_size
from napari_mmseg.core.projection import oriented
from napari_mmseg.core.regions import PaddedSize, Region, whole_of
from napari_mmseg.core.settings import Settings
from napari_mmseg.features import dinov2
from napari_mmseg.features.bank import Feature
from napari_mmseg.features.filters import Filters

# The tokens are reduced to this many principal components, each of which is one feature.
N_COMPONENTS = 32
# The image is enlarged by this factor for the network, so that its tokens resolve finer detail.
_ZOOM = 2
# A token spans this many pixels of the image along each side.
_PITCH = dinov2.PATCH // _ZOOM
# A window is this many tokens wide, and overlaps the next by this many.
_WINDOW, _OVERLAP = 32, 8
# The principal components of a volume are fitted on this many slices, or on more if they have too few tokens.
_FITTED_SLICES, _FITTED_TOKENS = 4, 1024
# The emphases of the components follow their standard deviations, and have this root mean square.
_EMPHASIS = 1.5
# The tokens of a slice, and one component as it is interpolated, take this many bytes per pixel.
_TOKEN_BYTES = 48


@dataclass(frozen=True, eq=False)
class Deep(Filters):
    """All the features of `Filters`, followed by those of the pretrained network."""

    name = "deep"
    description = "adds a pretrained network, which is slower and is downloaded once (88 MB)"

    # The network's input is (plane − black) × gain, which is between 0 and 1 on the first image.
    blacks: Annotated[np.ndarray, "3"] = field(default_factory=lambda: np.zeros(3))
    gains: Annotated[np.ndarray, "3"] = field(default_factory=lambda: np.ones(3))
    components: Annotated[np.ndarray, f"T {dinov2.WIDTH}"] = field(default_factory=lambda: np.zeros((0, dinov2.WIDTH)))
    emphases: Annotated[np.ndarray, "T"] = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def check_available(cls) -> None:
        dinov2.network()

    @property
    def n_features(self) -> int:
        return super().n_features + len(self.components)

    def zoomed(self, factor: float) -> Self:
        require_same_size(self.zoom * factor, "the features of its pretrained network")
        return super().zoomed(factor)

    def fit_features(self, image: Image, settings: Settings) -> tuple[Self, Iterator[Feature]]:
        planes = self._rgb_planes(image)
        bank = self._with_input_range(image, planes, settings.seed)
        slices = _Slices(bank, image, planes)
        occupied = [index for index in slices.indices if slices.inside[index].any()]
        tokens_per_slice = math.prod(slices.inside.shape[-2:]) / _PITCH**2
        step = math.ceil(len(occupied) / max(_FITTED_SLICES, _FITTED_TOKENS / tokens_per_slice))
        known_tokens = {index: slices.tokens(index) for index in occupied[::step]}
        bank = bank._with_components(np.vstack([slices.within_mask(*pair) for pair in known_tokens.items()]))
        filters = Filters.features_within(bank, image, settings, whole_of(image.shape))
        return bank, chain(filters, bank._token_features(slices, known_tokens))

    def features_within(
        self, image: Image, settings: Settings, core: Region, slack: np.ndarray | int = 0
    ) -> Iterator[Feature]:
        yield from super().features_within(image, settings, core, slack)
        for feature in self._token_features(_Slices(self, image, self._rgb_planes(image)), {}):
            yield feature._replace(values=feature.values[core])

    def working_bytes(self, couplings: tuple[float, ...], padded_size: PaddedSize, slack: np.ndarray | int = 0) -> int:
        """The network's features are computed on the whole halo, unlike the filters."""
        in_halo = padded_size(self.halo(couplings, np.zeros(len(couplings), int) + slack)) * _TOKEN_BYTES
        return super().working_bytes(couplings, padded_size, slack) + in_halo

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        halo, axes = super().halo(couplings, n_sites), _plane_axes(couplings)
        # A token depends on its whole window. Three more tokens allow for the alignment and the interpolation.
        halo[axes] = n_sites[axes] + (_WINDOW + 3) * _PITCH
        return halo

    def _rgb_planes(self, image: Image) -> np.ndarray:
        """Return three planes for the network: the channels if there are three, or else the first colour axes."""
        if image.n_channels == 3:
            return image.channels
        planes = np.array(list(self.colour_planes(image, 3)))
        if len(planes) == 1:
            return np.broadcast_to(planes, (3, *image.shape))
        return planes[np.arange(3) % len(planes)]

    def _with_input_range(self, image: Image, planes: np.ndarray, seed: int) -> Self:
        """Return a copy whose `blacks` and `gains` map the middle 99.8% of the planes' values to between 0 and 1."""
        sample = at(planes, sample_sites(image.inside, seed)).astype(np.float64)
        # Red, green and blue share one range, which keeps their hues.
        ranges = np.quantile(sample, [0.001, 0.999], axis=None if image.n_channels == 3 else 1)
        blacks, whites = np.broadcast_to(ranges.reshape(2, -1), (2, 3))
        return replace(self, blacks=blacks, gains=1 / np.where(whites > blacks, whites - blacks, 1))

    def _with_components(self, tokens: np.ndarray) -> Self:
        """Return a copy with the principal components of (N, WIDTH) tokens, and their emphases."""
        centred = tokens - tokens.mean(axis=0)
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
        deviations = np.sqrt(np.maximum(variances[::-1][:N_COMPONENTS], 1e-12))
        emphases = _EMPHASIS * deviations / np.sqrt(np.square(deviations).mean())
        return replace(self, components=oriented(axes.T[::-1][:N_COMPONENTS]), emphases=emphases)

    def _token_features(self, slices: "_Slices", known_tokens: dict[tuple[int, ...], np.ndarray]) -> Iterator[Feature]:
        """Yield one feature per component. The slices in `known_tokens` are not run through the network again."""
        components = self.components.T.astype(np.float32)
        reduced = []
        for index in slices.indices:
            tokens = known_tokens.pop(index) if index in known_tokens else slices.tokens(index)
            reduced.append(tokens @ components)
        del tokens  # A generator would otherwise hold this large array until its last feature.
        for number, emphasis in enumerate(self.emphases.tolist()):
            values = slices.to_pixels(np.array([scores[..., number] for scores in reduced]))
            yield Feature(f"deep {number + 1}", values, _PITCH, emphasis)


class _Slices:
    """An image, or a tile of one, as 2-D slices that are padded to line up with the tokens of the whole image."""

    def __init__(self, bank: Deep, image: Image, planes: np.ndarray) -> None:
        self.network = dinov2.network()
        self.bank, self.axes = bank, _plane_axes(image.couplings)
        self.inside = np.moveaxis(image.inside, self.axes, (-2, -1))
        self.planes = np.moveaxis(planes, [axis + 1 for axis in self.axes], (-2, -1))
        self.indices = list(np.ndindex(self.inside.shape[:-2]))
        origins = [image.corner[axis] for axis in self.axes]
        self.first_tokens = [origin // _PITCH for origin in origins]
        self.padding = [
            (origin % _PITCH, -(origin + size) % _PITCH)
            for origin, size in zip(origins, self.inside.shape[-2:], strict=True)
        ]

    def tokens(self, index: tuple[int, ...]) -> np.ndarray:
        """Return the (rows, columns, WIDTH) tokens of one slice, blended linearly where the windows overlap."""
        picture = self._network_input(index)
        counts = [size // _PITCH for size in picture.shape[1:]]
        weighted_sum = np.zeros((*counts, dinov2.WIDTH), np.float32)
        total_weight = np.full((*counts, 1), 1e-9, np.float32)
        ramp = np.minimum(np.arange(0.5, _WINDOW, dtype=np.float32), _OVERLAP)
        ramp = np.minimum(ramp, ramp[::-1])
        stride = _WINDOW - _OVERLAP
        window_starts = (
            range(-first % stride, max(count - _OVERLAP, 1), stride)
            for first, count in zip(self.first_tokens, counts, strict=True)
        )
        for row, column in product(*window_starts):
            window = np.s_[row : row + _WINDOW, column : column + _WINDOW]
            pixels = (slice(part.start * _PITCH, part.stop * _PITCH) for part in window)
            tokens = self.network(picture[:, *pixels], _ZOOM)
            weights = np.outer(ramp[: tokens.shape[0]], ramp[: tokens.shape[1]])[..., None]
            weighted_sum[window] += weights * tokens
            total_weight[window] += weights
        return weighted_sum / total_weight

    def within_mask(self, index: tuple[int, ...], tokens: np.ndarray) -> np.ndarray:
        """Return, as (N, WIDTH), those tokens of a slice that cover a pixel inside the mask."""
        inside = np.pad(self.inside[index], self.padding).reshape(len(tokens), _PITCH, -1, _PITCH)
        return tokens[inside.any(axis=(1, 3))]

    def to_pixels(self, values: np.ndarray) -> np.ndarray:
        """Interpolate one value per token, in the shape (slices, rows, columns), linearly to the image's shape."""
        for axis, (before, _), size in zip((1, 2), self.padding, self.inside.shape[-2:], strict=True):
            last = values.shape[axis] - 1
            from_first_centre = np.clip(np.arange(size) + before - _PITCH // 2, 0, last * _PITCH)
            lower, remainders = np.divmod(from_first_centre, _PITCH)
            upper = np.minimum(lower + 1, last)
            fractions = np.expand_dims((remainders / _PITCH).astype(np.float32), (0, 3 - axis))
            values = values.take(lower, axis) * (1 - fractions) + values.take(upper, axis) * fractions
        return np.moveaxis(values.reshape(self.inside.shape), (-2, -1), self.axes)

    def _network_input(self, index: tuple[int, ...]) -> np.ndarray:
        """Return one slice as a padded (3, Y, X) picture in the network's range, and grey outside the mask."""
        blacks, gains = self.bank.blacks[:, None, None], self.bank.gains[:, None, None]
        with np.errstate(invalid="ignore", over="ignore"):  # Pixels outside the mask may hold any value.
            picture = (np.moveaxis(self.planes, 0, -3)[index] - blacks) * gains
        # The limits lie beyond 0 and 1, so that an image that is darker or brighter than the first keeps its detail.
        picture = np.where(self.inside[index], np.clip(picture, -0.5, 2), 0.5).astype(np.float32)
        return np.pad(picture, [(0, 0), *self.padding], mode="symmetric")


def _plane_axes(couplings: tuple[float, ...]) -> list[int]:
    """Return the two axes with the finest spacing. Among equals, the later axes are taken."""
    return sorted(np.argsort(couplings, kind="stable")[-2:].tolist())
