"""The patches that the classes are fitted on: an even spread, and more of whatever that spread misses."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mmseg.features.artefacts import find_padding
from napari_mmseg.features.shading import Shading
from napari_mmseg.image import Image
from napari_mmseg.scale.light import Overview, evened
from napari_mmseg.scale.limits import bytes_per_pixel, format_size, memory_limit
from napari_mmseg.scale.regions import grown
from napari_mmseg.scale.signatures import NO_KIND, Sorter, spot_shape, spots_of
from napari_mmseg.scale.source import Source
from napari_mmseg.scale.survey import Survey
from napari_mmseg.scale.tiles import thread_count
from napari_mmseg.scale.workers import run_all
from napari_mmseg.settings import PRESET_SETTINGS, Settings

_SAMPLE_PIXELS, _MIN_SAMPLE_PIXELS = 2**21, 2**14
_PATCH_PIXELS = {3: 32**3}  # by the number of spatial axes
_FLAT_PATCH_PIXELS = 128**2
_MIN_PATCHES = 8
_GLANCE_PATCHES, _GLANCE_TRIES = 16, 128
_MIN_RARE_SPOTS = 4  # fewer, in one patch, may be noise or dust
_RARE_SHARE = 0.02  # of the sample, which a rare kind is brought up to


@dataclass(frozen=True)
class _Rarity:
    kind: int
    total: int
    most: int
    place: tuple[int, int]  # source and cell


@dataclass(frozen=True)
class _Patch:
    seen: Image
    even: Image  # with the shading removed


def sample_pixels(source: Source, settings: Settings) -> float:
    pixels = memory_limit() / 2 / bytes_per_pixel(source.layout.n_channels, source.dtype, settings)
    if pixels < _MIN_SAMPLE_PIXELS:
        raise ValueError(
            f"The memory limit of {format_size(memory_limit())} is too low even for a sample of the image. "
            "Raise --memory, or use fewer channels or classes."
        )
    return min(_SAMPLE_PIXELS, pixels)


class Sampler:
    """Over one image or several, which are opened one at a time. Call `glance`, `survey` and `mosaic` in turn."""

    def __init__(self, sources: Sequence[Source], settings: Settings) -> None:
        self.sources, self.settings = sources, settings
        self.random = np.random.default_rng(settings.seed)
        self.surveys: list[Survey] = []
        self.stands_for: list[float] = []  # per frame of the mosaic: how many pixels of the sources one of its own does
        self.shadings: list[Shading | None] = []
        first = sources[0]
        self.threads = thread_count(first, settings)
        pixels = sample_pixels(first, settings)
        self.patch_pixels = min(_PATCH_PIXELS.get(len(first.spatial_axes), _FLAT_PATCH_PIXELS), pixels / _MIN_PATCHES)
        self.n_patches = int(pixels / math.prod(self._survey_of(first).patch))

    def glance(self) -> Image | None:
        """A few patches at random, which set the scale of the survey. None if they hold no pixel."""
        picked = self.random.permutation(len(self.sources))[:_GLANCE_PATCHES]
        patches = [patch for index in picked for patch in self._some_of(self.sources[index], len(picked))]
        spots = [spots_of(patch, spot_shape(patch.shape, None)) for patch in patches]
        self.sorter = Sorter.suited_to(spots, self.sources[0].layout.n_channels)
        return _stacked(patches[: self.n_patches]) if patches else None

    def survey(self) -> Iterator[float]:
        """Read everything once. Yields the fraction done."""
        settings = self.settings
        corrects = settings.correct_shading and "correct_shading" in PRESET_SETTINGS[settings.preset]
        for index, source in enumerate(self.sources):
            self.surveys.append(self._survey_of(source))
            overview = Overview(source, settings)
            for fraction in self.surveys[-1].run(source, self.sorter, overview, self.threads):
                yield (index + fraction) / len(self.sources)
            self.shadings.append(overview.shading(settings) if corrects else None)

    def mosaic(self) -> Image:
        """The patches under even light, as the frames of a time-lapse, so that none is another's neighbour."""
        patches = self._read(self._even_spread())
        held = sum((self._kinds_in(patch.seen) for patch in patches), Counter[int]())
        room, spots = len(patches) // 2, held.total()
        n_pixels = sum(int(survey.pixels.sum()) for survey in self.surveys)
        self.stands_for = [n_pixels / sum(int(patch.seen.inside.sum()) for patch in patches)] * len(patches)
        rarities = self._rarities()
        sampled_share = spots / max(sum(rarity.total for rarity in rarities), 1)

        def lack(rarity: _Rarity) -> float:
            """Above 1 if the sample has much less of the kind than one patch could give, or than its due."""
            return max(rarity.most / 4, rarity.total * sampled_share / 2) / (held[rarity.kind] + 0.9)

        wanted = [rarity for rarity in rarities if rarity.most >= _MIN_RARE_SPOTS]
        while room > 0 and (wanted := [rarity for rarity in wanted if lack(rarity) > 1]):
            rarity = wanted.pop(int(np.argmax([lack(rarity) for rarity in wanted])))
            (patch,) = self._read([rarity.place])
            copies = min(math.ceil(_RARE_SHARE * spots / rarity.most), math.ceil(room / 2))
            patches += [patch] * copies
            self.stands_for += [1 / copies] * copies
            held += Counter({kind: count * copies for kind, count in self._kinds_in(patch.seen).items()})
            room -= copies
        seen = _stacked([patch.seen for patch in patches])
        if not any(self.shadings):
            return seen
        even = _stacked([patch.even for patch in patches])
        # Padding must stay flat, for the fit to know it.
        if (padding := find_padding(seen.channels, seen.inside, seen.spatial_axes)) is not None:
            even.channels[:, padding] = seen.channels[:, padding]
        return even

    def _survey_of(self, source: Source) -> Survey:
        spot = spot_shape(source.shape, source.layout.time_axis)
        return Survey(source.shape, grown(spot, source.shape, self.patch_pixels, source.spatial_axes))

    def _some_of(self, source: Source, n_sources: int) -> list[Image]:
        survey, patches = self._survey_of(source), []
        n_cells = len(survey.pixels)
        for cell in self.random.choice(n_cells, min(n_cells, _GLANCE_TRIES // n_sources), replace=False):
            patch = _spatial(source.read(survey.region(cell)), source)
            if patch.inside.any():
                patches.append(patch)
            if len(patches) * n_sources >= _GLANCE_PATCHES:
                break
        return patches

    def _even_spread(self) -> list[tuple[int, int]]:
        """Cells at even steps from the darkest to the brightest, so that each class gets its share of the sample."""
        pixels = np.concatenate([survey.pixels for survey in self.surveys])
        if not pixels.any():
            raise ValueError("The image has no usable pixel: every one is NaN, infinite or masked.")
        cells = np.flatnonzero(pixels)
        if len(cells) > self.n_patches:
            rising = np.argsort(np.concatenate([survey.brightness for survey in self.surveys]), kind="stable")
            running = np.cumsum(pixels[rising], dtype=np.int64)
            marks = (np.arange(self.n_patches) + 0.5) / self.n_patches * running[-1]
            cells = np.sort(rising[np.searchsorted(running, marks, "right")])
        starts = np.cumsum([0, *(len(survey.pixels) for survey in self.surveys)])
        owners = np.searchsorted(starts, cells, "right") - 1
        return list(zip(owners.tolist(), (cells - starts[owners]).tolist(), strict=True))

    def _rarities(self) -> list[_Rarity]:
        found: dict[int, _Rarity] = {}
        for index, census in enumerate(survey.census for survey in self.surveys):
            for kind, total, most, cell in zip(census.kinds, census.totals, census.most, census.cells, strict=True):
                known = found.get(kind, _Rarity(kind, 0, 0, (0, 0)))
                place = (index, cell) if most > known.most else known.place
                found[kind] = _Rarity(kind, known.total + total, max(most, known.most), place)
        return list(found.values())

    def _read(self, places: list[tuple[int, int]]) -> list[_Patch]:
        patches = []
        for index in sorted({index for index, _ in places}):
            source = self.sources[index]
            regions = [self.surveys[index].region(cell) for owner, cell in places if owner == index]
            for region, seen in zip(regions, run_all(source.read, regions, self.threads), strict=True):
                even = evened(seen, self.shadings[index], source, region)
                patches.append(_Patch(_spatial(seen, source), _spatial(even, source)))
        return patches

    def _kinds_in(self, patch: Image) -> Counter[int]:
        kinds = self.sorter.kinds(spots_of(patch, spot_shape(patch.shape, None)))
        return Counter(kinds[kinds != NO_KIND].tolist())


def _spatial(patch: Image, source: Source) -> Image:
    """A copy without the time axis or those of length 1."""
    axes = source.spatial_axes
    index = tuple(slice(None) if axis in axes else 0 for axis in range(len(source.shape)))
    return Image(patch.channels[:, *index].copy(), patch.inside[index], tuple(patch.spacing[axis] for axis in axes))


def _stacked(patches: Sequence[Image]) -> Image:
    shape = (len(patches), *np.max([patch.shape for patch in patches], axis=0))
    dtype = np.result_type(*{patch.channels.dtype for patch in patches})
    channels, inside = np.zeros((len(patches[0].channels), *shape), dtype), np.zeros(shape, bool)
    for index, patch in enumerate(patches):
        corner: tuple[Any, ...] = (index, *map(slice, patch.shape))
        channels[:, *corner], inside[corner] = patch.channels, patch.inside
    return Image(channels, inside, (1.0, *patches[0].spacing), time_axis=0)
