"""What strokes taught, as features: each class's log evidence. J components, S classes of the unaided result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.image import Image
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import Region
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.features.bank import Bank, Codes
from napari_mmseg.learning.classifier import Classifier
from napari_mmseg.learning.peaks import Peak, inner_pixels, with_peaks
from napari_mmseg.learning.pooling import MOST_DOUBLINGS, pool
from napari_mmseg.mm.line_process import weighted_grid
from napari_mmseg.mm.mean_field import FieldMaps, MeanField

Votes = Annotated[np.ndarray, "S J"]
SWEEPS = 4
_LEAST = 0.01  # a probability that no class falls below
_SHARPNESS = 2.0  # an average of learners is less sure than it should be


@dataclass(frozen=True, eq=False)
class Taught(FeatureSet):
    """A classifier on a bank of features, and the unaided model, which keeps a vote."""

    name = "taught"

    bank: Bank
    classifier: Classifier
    start: Model
    peaks: tuple[Peak, ...]
    votes: Votes  # what each of the start's classes, and then each peak, adds to the probabilities
    keeps_borders: bool  # the rim of one of the start's classes goes with the pixels behind it
    doublings: int  # of the distance over which the probabilities are pooled

    def __post_init__(self) -> None:
        is_sound = ((self.votes >= 0) & (self.votes < 1e3)).all() and self.start.features is not None
        if not is_sound or not len(self.votes) == len(self.start.classes) + len(self.peaks) <= MAX_CLASSES:
            raise ValueError("its unaided classes do not match")
        if not 0 <= self.doublings <= MOST_DOUBLINGS:
            raise ValueError("its smoothing is not valid")

    @property
    def shading(self) -> Any:
        return getattr(self.start.features, "shading", None)

    @property
    def pixel_bytes(self) -> int:
        return self.bank.pixel_bytes + 16 * self.votes.shape[1] + self.start.feature_set().pixel_bytes

    def transform(self, image: Image, settings: Settings) -> Codes:
        return self.bank.transform(image, settings)

    def maps(self, image: Image, settings: Settings) -> dict[str, np.ndarray]:
        return self.bank.maps(image, settings)

    def halo(self, couplings: tuple[float, ...], n_sites: np.ndarray) -> np.ndarray:
        return self.bank.halo(couplings, n_sites)


@dataclass(frozen=True, eq=False)
class Prepared:
    """All of an image that does not depend on the strokes."""

    image: Image
    starts: np.ndarray  # the unaided labels
    codes: Codes
    grid: Grid  # with ⟨u⟩

    @classmethod
    def of(cls, image: Image, starts: np.ndarray, codes: Codes, brightness: Planes, edge_scale: float) -> "Prepared":
        return cls(image, starts, codes, weighted_grid(brightness, edge_scale))

    def split(self, n_starts: int, peaks: tuple[Peak, ...]) -> "Prepared":
        """With the peaks as further classes of the unaided labels."""
        if not peaks:
            return self
        return replace(
            self, starts=with_peaks(self.starts, self.is_inner, n_starts, peaks, self.codes, self.image.couplings)
        )

    @cached_property
    def is_inner(self) -> np.ndarray:
        return inner_pixels(self.starts, self.image.couplings)

    def part(self, region: Region) -> "Prepared":
        image, whole = self.image.read(region), self.grid
        grid = Grid(image.inside, self.image.couplings, whole.threads)
        weights = whole.shaped(whole.links)[:, *region][[whole.axes.index(axis) for axis in grid.axes]]
        grid = grid.with_links(grid.links * grid.flat(weights, np.uint8), whole.full_link)
        return Prepared(image, self.starts[region], self.codes._replace(values=self.codes.values[:, *region]), grid)

    def sweeps(self, model: Model, pins: np.ndarray | None = None) -> Iterator[FieldMaps]:
        """The maps after each sweep of the mean field. `pins` are 0, or 1 + the component that a pixel must take."""
        planes, smoothing = Planes(self.grid, self._log_evidence(model)), replace(model.smoothing, blur_steps=0)
        field = MeanField(planes, smoothing, pins, self.grid).start(model.mixture)
        for _ in range(SWEEPS):
            field.sweep()
            yield field.maps()

    def _log_evidence(self, model: Model) -> np.ndarray:
        """Flat planes. The probabilities are blurred under ⟨u⟩, and divided by the ω that they were learnt under."""
        taught, grid, codes = model.feature_set(), self.grid, self.codes.values
        found = taught.classifier.probabilities(codes.reshape(len(codes), -1), grid.threads)
        found, steps = grid.flat(found.reshape(-1, *grid.shape)), model.smoothing.blur_steps
        starts = grid.flat(self.starts[None], np.uint8)[0]
        if taught.keeps_borders:
            grid.shaped(found)[...] *= self.is_inner
            grid = grid.within(starts)
        evidence = found = diffuse(grid, found, steps, grid.planes(len(found)))  # frees the other buffer
        pool(grid, evidence, taught.doublings, taught.bank.widths(self.image.couplings))
        if taught.keeps_borders:
            evidence /= evidence.sum(axis=0) + np.float32(1e-9)
        votes = np.vstack([np.zeros(len(evidence)), taught.votes + _LEAST]).astype(np.float32)
        log_priors = np.log(np.maximum(model.mixture.weights, 1e-9).astype(np.float32))

        def finish(start: int, stop: int) -> None:
            for plane, own, log_prior in zip(evidence[:, start:stop], votes.T, log_priors, strict=True):
                plane += own.take(starts[start:stop])
                np.log(np.maximum(plane, _LEAST, out=plane), out=plane)
                plane *= _SHARPNESS
                plane -= log_prior

        grid.over_bands(finish)
        return evidence


def brightness_of(image: Image, bank: Bank, threads: int | None) -> Planes:
    """The plane whose steps give ⟨u⟩."""
    grid = Grid(image.inside, image.couplings, threads)
    return Planes(grid, grid.flat(next(bank.colour_planes(image))[None]))
