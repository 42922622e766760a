"""A class drawn again object by object, each at its own edge over its own background.

A class has one border for the whole image, which makes bright objects too large and dim ones too small.

Fields are one frame. What holds for the whole frame is estimated on its `Sample`, and all else is local.
`steps` is the pixel size per axis, in units of the finest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis.backgrounds import background_of
from napari_mmseg.analysis.blurs import FURTHEST, blurred, blurred_within, reach_of, spread
from napari_mmseg.analysis.components import components
from napari_mmseg.analysis.sampling import Sample
from napari_mmseg.core.state import Steps
from napari_mmseg.kernels.boxes import box_maximum, box_mean
from napari_mmseg.kernels.distances import depth_in
from napari_mmseg.scale.fields import Derived, Field
from napari_mmseg.scale.passes import Block, Made, Workspace

_CLEAR = 10  # the ratio of contrast to noise to which the image is blurred
_BLURS = (0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6)
_DIMMEST = 0.25  # of the class's typical contrast
_EDGE_WIDTHS = 2  # An edge is placed by the brightness within this many widths of it, and not by a neighbour's.
_SURE = 6  # standard deviations of the background
_STRAY_LIGHT = 0.05  # of the background, which keeps the optical density of black finite
# A blurred object is steepest a little inside its outline, since it is also thickest in the middle.
_EDGE = 0.9
_BRIGHTEST = 6e4  # times the class's contrast. Contrasts are kept as float16, which holds little more.
_PIXEL_BYTES = 36


@dataclass(frozen=True, eq=False)
class Outlines:
    region: Field
    contrast: Field  # float16, over the background, which is 0; the class's typical pixel is 1
    radius: float  # of a typical object, in pixels
    is_class: Field  # the class, with the brighter cores that it encloses


@dataclass(frozen=True, eq=False)
class Scene:
    """One frame, in which the classes of the objects have been given one label."""

    labels: Field
    label: int
    channels: Field  # Its values have the channels as their first axis.
    n_channels: int
    steps: np.ndarray
    sample: Sample

    @property
    def region(self) -> Field:
        return Derived(partial(np.equal, self.label), self.labels)


def as_labelled(space: Workspace, scene: Scene) -> Steps[Outlines]:
    """Return the class as it is. Where it hardly differs in brightness, its grain is not taken for contrast."""
    radius = yield from _radius(space, scene, scene.region, blur=0)
    labels = scene.sample.of(scene.labels)
    region, around = labels == scene.label, (labels > 0) & (labels != scene.label)
    if not around.any():
        return Outlines(
            scene.region, Derived(partial(np.ones_like, dtype=np.float16), scene.labels), radius, scene.region
        )
    channels = scene.sample.of(scene.channels)
    signal_of = _Signal.between(channels, labels > 0, region, around)
    signal = signal_of(channels, labels)
    grain = (signal - blurred_within(signal, region, max(1, radius / 5) / scene.steps))[region].var()

    def contrast_of(channels: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (1 + (signal_of(channels, labels) - 1) / max(1, 9 * grain)).astype(np.float16)

    del channels, signal
    contrast = yield from _from_channels(space, scene, contrast_of, scene.labels)
    return Outlines(scene.region, contrast, radius, scene.region)


def redrawn(space: Workspace, scene: Scene) -> Steps[Outlines | None]:
    """Return None if brightness or colour does not set the class apart from the commonest other one."""
    sample, steps = scene.sample, scene.steps
    if (roles := _roles(scene)) is None:
        return None
    is_class = scene.region
    for other in roles.cores:
        cores = yield from enclosed(space, Derived(partial(np.equal, other), scene.labels), scene.region)
        is_class = Derived(np.logical_or, is_class, cores)
    # Any class between this and the background is a thing of its own.
    usable = Derived(lambda own, labels: own | roles.is_dim[labels], is_class, scene.labels)
    signal = yield from _from_channels(space, scene, lambda *read: roles.signal_of(*read).astype(np.float16), usable)
    is_background = sample.of(scene.labels) == roles.background
    clarity, blur = _denoising_blur(sample.of(signal), sample.of(is_class), is_background, steps)
    if clarity < _CLEAR / 3:
        return None
    radius = yield from _radius(space, scene, is_class, blur)
    smooth = Derived(partial(blurred, sigmas=blur / steps), signal, halo=reach_of(blur / steps))
    background = yield from background_of(space, signal, smooth, is_class, usable, sample, radius, blur, steps)
    contrast = sample.of(smooth) - sample.of(background)
    rim = Derived(lambda own: own & ~ndimage.binary_erosion(own), is_class, halo=1)
    edges = _Edges.estimate(
        contrast, sample.of(is_class), sample.of(rim), sample.of(usable), is_background, radius, steps
    )
    if edges is None:
        return None
    del contrast
    inputs = [(smooth, edges.halo), (background, edges.halo)]
    piece = space.piece(signal.shape, edges.halo + smooth.halo, _PIXEL_BYTES)
    is_above, drawn = (yield from space.run("drawing outlines", edges.draw, inputs, piece)).maps
    solid = yield from _without_pits(space, is_above, drawn, is_class, radius ** len(steps) / steps.prod())
    region = Derived(np.logical_and, solid, usable)
    if sample.of(region)[sample.of(is_class)].mean() < 0.5:
        return None
    return Outlines(region, drawn, radius, is_class)


def enclosed(space: Workspace, pieces: Field, region: Field) -> Steps[Field]:
    """Return those of the pieces that border mostly on the region."""

    def votes(pieces: np.ndarray, region: np.ndarray) -> np.ndarray:
        neighbours = 2 * region.astype(np.float32) - 1
        return np.rint(3**pieces.ndim * box_mean(neighbours * ~pieces, 1))

    found = yield from components(space, "finding cores", pieces, {"votes": Derived(votes, pieces, region, halo=1)})
    return found.numbers.through(found.totals.sums["votes"] > 0)


class _Signal(NamedTuple):
    """The channels along the line from the background, at 0, to the class, at 1."""

    zeros: np.ndarray
    weights: np.ndarray
    stray: float | None  # What is darker than its background absorbs light, and is taken as optical density.

    @classmethod
    def between(cls, channels: np.ndarray, inside: np.ndarray, region: np.ndarray, around: np.ndarray) -> "_Signal":
        high, low = (np.array([np.median(each[where]) for each in channels], float) for where in (region, around))
        absorbs = high.sum() < low.sum() and low.min() > 0 and all(each[inside].min() >= 0 for each in channels)
        stray = _STRAY_LIGHT * low.mean() if absorbs else None
        high, low = (np.log(level + stray) if stray else level for level in (high, low))
        way = high - low
        return cls(low, way / (way @ way or 1), stray)

    def __call__(self, channels: np.ndarray, inside: np.ndarray) -> np.ndarray:
        signal = np.zeros(inside.shape, np.float32)
        with np.errstate(invalid="ignore", over="ignore"):  # Pixels outside the mask may hold anything.
            for plane, zero, weight in zip(channels, self.zeros, self.weights, strict=True):
                scaled = plane - zero if self.stray is None else np.log(plane.clip(0) + np.float64(self.stray)) - zero
                scaled *= weight
                signal += scaled
        return np.where(inside, signal.clip(-_BRIGHTEST, _BRIGHTEST), 0)


class _Roles(NamedTuple):
    """What the other classes are to the objects."""

    background: int
    cores: list[int]  # the rare classes beyond the objects' own brightness
    is_dim: np.ndarray  # for each label
    signal_of: _Signal


def _roles(scene: Scene) -> _Roles | None:
    labels, channels = scene.sample.of(scene.labels), scene.sample.of(scene.channels)
    counts = np.bincount(labels.ravel(), minlength=256)
    own, counts[[0, scene.label]] = counts[scene.label], 0
    if not counts.any():
        return None
    signal_of = _Signal.between(channels, labels > 0, labels == scene.label, labels == counts.argmax())
    signal, levels = signal_of(channels, labels), np.full(len(counts), np.nan)
    for other in np.flatnonzero(counts):
        levels[other] = np.median(signal[labels == other])
    cores = np.flatnonzero((levels > 1) & (counts < own / 2)).tolist()
    return _Roles(int(counts.argmax()), cores, levels < _DIMMEST, signal_of)


def _from_channels(space: Workspace, scene: Scene, function: Callable[..., np.ndarray], inside: Field) -> Steps[Field]:
    """Store a function of the channels and of a mask. This is the only pass that reads the image."""
    values = Derived(lambda inside, channels: function(channels, inside), inside, scene.channels)
    return (yield from space.stored("reading the image", values, _PIXEL_BYTES + 16 * scene.n_channels))


@dataclass(frozen=True, eq=False)
class _Edges:
    """Where objects end: at a share of the brightness that they reach nearby."""

    typical: float  # the contrast of the class
    reach: np.ndarray  # how far that brightness is looked for, in the pixels of each axis
    faintest: float = 0.0  # the least brightness that is taken for an object's
    share: float = 0.5

    @classmethod
    def estimate(
        cls,
        contrast: np.ndarray,
        is_class: np.ndarray,
        rim: np.ndarray,
        usable: np.ndarray,
        is_background: np.ndarray,
        radius: float,
        steps: np.ndarray,
    ) -> "_Edges | None":
        """The arrays are those of the sample. Return None if the class is no brighter than its background."""
        if (typical := float(np.median(contrast[is_class]))) <= 0:
            return None
        contrast = contrast / typical
        gradients = (np.gradient(contrast, float(step), axis=axis) for axis, step in enumerate(steps, 1))
        slopes = sum(map(np.square, gradients), np.zeros_like(contrast))
        steepness = np.sqrt(np.median(slopes[rim])) if rim.any() else 0  # It is 1 over an edge's width.
        edges = cls(typical, min(radius, _EDGE_WIDTHS / max(steepness, 1e-6), FURTHEST[len(steps)] / 2) / steps)
        body = blurred(contrast, edges.reach / 4)
        faintest = 1.3 * min(max(_DIMMEST, _SURE * spread(body[is_background])), 1)
        peak = edges._peak(body)
        height = contrast / np.maximum(peak, faintest)
        on_slope = usable & (peak > faintest) & (np.abs(height - 0.5) < 0.35)
        weights = slopes[on_slope] / np.square(peak[on_slope])
        share = _EDGE * float(np.average(height[on_slope], weights=weights)) if weights.any() else 0.5
        return cls(typical, edges.reach, faintest, share)

    @property
    def halo(self) -> np.ndarray:
        return reach_of(self.reach / 4) + sum(self._radii)

    def draw(self, block: Block, smooth: np.ndarray, background: np.ndarray) -> Made:
        """Return the maps of the objects and of the contrast."""
        contrast, inner = (smooth - background) / self.typical, block.inner(self.halo)
        peak, contrast = self._peak(blurred(contrast, self.reach / 4))[inner], contrast[inner]
        is_above = contrast > self.share * np.maximum(peak, self.faintest)
        return Made([is_above, contrast.clip(-_BRIGHTEST, _BRIGHTEST).astype(np.float16)])

    @property
    def _radii(self) -> tuple[np.ndarray, np.ndarray]:
        return (0.8 * self.reach).astype(int), (self.reach / 2).astype(int)

    def _peak(self, body: np.ndarray) -> np.ndarray:
        return box_mean(box_maximum(body, self._radii[0]), self._radii[1])


def _denoising_blur(
    signal: np.ndarray, region: np.ndarray, around: np.ndarray, steps: np.ndarray
) -> tuple[float, float]:
    """Return the ratio of contrast to noise and the blur's width: the first that is clear, or the best."""
    best = -np.inf, 0.0
    for blur in _BLURS:
        smooth = blurred(signal, blur / steps)
        noise = 1.5 * spread((smooth - blurred(smooth, 2 * blur / steps))[around])
        clarity = float(np.median(smooth[region]) - np.median(smooth[around])) / max(noise, 1e-6)
        best = max(best, (clarity, blur), key=lambda tried: tried[0])
        if clarity > _CLEAR:
            break
    return best


def _radius(space: Workspace, scene: Scene, is_class: Field, blur: float) -> Steps[float]:
    """Return that of the largest ball in the piece that holds the median pixel. Pinholes are ignored.

    While the ball is too large to be judged within a window, the windows are made wider and coarser.
    """
    sample, stride = scene.sample, 1
    while True:
        regions = yield from sample.wider(space, is_class, stride)
        if blur and regions.any():  # A noisy class is full of holes.
            density = blurred(regions, blur / stride / scene.steps)
            regions = density > np.median(density[regions]) / 2
        radii = np.concatenate([_deepest(region, scene.steps, (5 / stride) ** region.ndim) for region in regions])
        radius = float(np.median(radii)) if len(radii) else 0.0
        if radius < max(sample.sides) / 4 or sample.is_whole(stride):
            return max(stride * radius, 1) if np.isfinite(radius) else 1.0
        stride *= 2


def _deepest(region: np.ndarray, steps: np.ndarray, pinhole: float) -> np.ndarray:
    """Return for each pixel of a region the greatest depth in its piece."""
    holes, _ = ndimage.label(~region)
    solid = region | (np.bincount(holes.ravel()) <= pinhole)[holes]
    pieces, count = ndimage.label(solid)
    deepest, numbers = np.zeros(count + 1, np.float32), pieces[solid]
    np.maximum.at(deepest, numbers, depth_in(solid, steps)[solid])
    return deepest[numbers]


def _without_pits(space: Workspace, region: Field, contrast: Field, is_class: Field, most: float) -> Steps[Field]:
    """Fill the holes that are dim parts of an object. The gap between three objects falls to the background, and stays.

    A hole with `most` pixels or more must also lie in the class, as the dim ring around a bright core does.
    """
    outside = Derived(np.logical_not, region)
    holes = yield from components(space, "filling pits", outside, {"contrast": contrast, "class": is_class})
    sizes, sums = holes.totals.sizes, holes.totals.sums
    is_dim, is_part = sums["contrast"] > 0.15 * sizes, (sizes < most) | (sums["class"] > 0.9 * sizes)
    # The region itself has the number 0 and the size 0, so it counts as a pinhole.
    return holes.numbers.through((sizes <= 3 ** len(region.shape)) | (is_dim & is_part))
