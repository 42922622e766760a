"""Bring an image to a model's channels, scale and exposure, or say why the model does not fit it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_mmseg.core.appearance import Appearance, Reading, some_pixels
from napari_mmseg.core.image import Image, at
from napari_mmseg.core.model import Model
from napari_mmseg.core.sites.overview import overview_of
from napari_mmseg.core.source import Source
from napari_mmseg.core.state import State
from napari_mmseg.corrections.exclusion import without_artefacts
from napari_mmseg.corrections.flicker import Flicker
from napari_mmseg.features.values import evens_frames
from napari_mmseg.learning.pixel_classifier import PixelClassifier
from napari_mmseg.methods.base import Stage

_SAMPLE, _MAX_CHANNELS, _ROUNDS = 4096, 8, 8
_LEAST_SPREAD = 0.02  # of the whole image's, so that a class without noise has a width
_FAR_BETTER = 1.5  # the factor by which a new exposure must lower the squared error
# These gains limit the offset. Below _EXPOSURES, an offset may keep the camera's black level in place. Above _UNITS,
# the values are in another unit, so any offset is allowed. In between there is none, since with one, dust on an empty
# field could be matched to the classes.
_EXPOSURES, _UNITS = 3, 15
_HELD = 0.002  # the share of the pixels from which a class is present
_FEW_STRAYS = 0.05  # the share of pixels that may be unlike every class, in an image with a single class
_STRAY = 4  # standard deviations from a class at which a pixel is unlike it


def channels_by_name(wanted: Sequence[str], names: Sequence[str] | None) -> tuple[int, ...] | None:
    """Return the index of each wanted channel in `names`, or None if the channels are to be taken in their order."""
    if not wanted or not names or len(set(wanted)) < len(wanted) or tuple(wanted) == tuple(names):
        return None
    if missing := [name for name in wanted if list(names).count(name) != 1]:
        raise ValueError(
            f"The model needs one channel named {missing[0]}, but the image has {', '.join(names)}. "
            "If it has another name there, choose the channels yourself."
        )
    return tuple(list(names).index(name) for name in wanted)


def matched(source: Source, model: Model) -> Stage[Source]:
    """Return the source without its artefacts and at the model's exposure, or raise if the model does not fit it.

    A model of format version 1 did not record its exposure, so it takes the values as they are.
    """
    if model.appearance is None and not model.settings.is_on("exclude_artefacts"):
        return source
    raster = source.whole() if isinstance(source.data, np.ndarray) else source
    overview = yield from overview_of(raster, model.settings.threads)
    source, overview = without_artefacts(source, overview, model.settings)
    if model.appearance is None:
        return source
    image = overview.image
    if evens_frames(model) and Flicker.of_overview(image):
        image = image.first_frame()  # the other frames will be corrected to this one's lighting
    exposure = match_exposure(model.appearance, image)
    _require_fit(model, exposure.of(image), image, 0.5)
    return replace(source, reading=replace(exposure, channels=source.reading.channels))


def checked_state(state: State) -> State:
    """Refuse a result with a single class unless the image looks like that class, since its classes were missed."""
    if state.stop_reason and state.fitted.appearance is not None:
        held = np.bincount(state.labels[some_pixels(state.image.inside, _SAMPLE)])
        if (held > _HELD * held.sum()).sum() == 1:
            _require_fit(state.fitted, state.image, state.image, _FEW_STRAYS)
    return state


def _require_fit(model: Model, exposed: Image, image: Image, most_strays: float) -> None:
    # Classes that strokes taught by shape and texture can be found where no value is like theirs.
    is_by_texture = isinstance(model.features, PixelClassifier) and model.features.bank.describes_texture
    if model.appearance is None or is_by_texture:
        return
    if (strays := stray_share(model.appearance, exposed)) > most_strays:
        low, high = np.percentile(image.channels[:, image.inside].astype(np.float64), (1, 99))
        means = model.appearance.means
        raise ValueError(
            f"The model does not fit this image at any exposure: {strays:.0%} of the pixels are like none of its "
            f"classes. Those lie from {means.min():.3g} to {means.max():.3g}, and the image from {low:.3g} to "
            f"{high:.3g}. Check the channels and the mask, or find classes in this image."
        )


def match_exposure(appearance: Appearance, image: Image) -> Reading:
    """Find one gain and offset for all channels, if they bring the pixels far nearer to the classes' means.

    Each pixel is compared with its nearest class, so an image that only has more or less of a class is left as it is.
    """
    values, means, spreads, unit = _compared(appearance, image)
    if len(means) < 2 or not values.var(axis=0).any() or not means.var(axis=0).any():
        return Reading()
    shares, dark = appearance.shares, float(means.mean(axis=1).min())
    own_error = float((shares @ np.square(spreads)).mean())
    own_variance = own_error + float((shares @ np.square(means - shares @ means)).mean())
    variance = float(values.var(axis=0).mean())

    def assign(gain: float, offset: float) -> tuple[float, np.ndarray]:
        """Return the mean squared error at this exposure, and each pixel's nearest class."""
        squares = np.square(values - (gain * means + offset)[:, None]).mean(axis=2)
        return float(squares.min(axis=0).mean()), squares.argmin(axis=0)

    def settle(gain: float, shifts: bool) -> tuple[float, float, float]:
        """Return the error, gain and offset that alternating least squares reaches from this gain."""
        offset = float(values.mean() - gain * (shares @ means).mean()) * shifts
        for _ in range(_ROUNDS):
            targets = means[assign(gain, offset)[1]]
            if shifts and targets.var() > 0:
                gain = float(((targets - targets.mean()) * values).mean() / targets.var())
                offset = float(values.mean() - gain * targets.mean())
            if not shifts or 1 / _UNITS < gain < _UNITS:
                black = dark * (1 - gain) * (1 / _EXPOSURES < gain < _EXPOSURES)
                offset = sorted((0.0, offset, black))[1] * shifts
                gain = float((targets * (values - offset)).sum() / max(np.square(targets).sum(), 1e-300))
        error, classes = assign(gain, offset)
        held = np.bincount(classes) / len(classes)
        # Some gain fits any image to the classes. Accept it only if they then explain the image better than one class.
        lead, own_lead = _lead(variance, error, held), _lead(own_variance, own_error, shares)
        is_real = gain > 0 and (held > _HELD).sum() > 1 and lead > min(own_lead / 2, own_lead - 0.1, 0.3)
        return error if is_real else np.inf, gain, offset

    starts = np.sqrt(variance / own_variance) * 2 ** np.array([0, -0.5, 0.5, -1.5, 1.5])
    scaled, shifted = (min(settle(start, shifts) for start in starts.tolist()) for shifts in (False, True))
    error, gain, offset = shifted if shifted[0] * _FAR_BETTER < scaled[0] else scaled
    return Reading(None, gain, offset * unit) if error * _FAR_BETTER < assign(1, 0)[0] else Reading()


def stray_share(appearance: Appearance, image: Image) -> float:
    """Return the share of pixels that are far from every class, given its spread and the gaps between classes."""
    values, means, spreads, _ = _compared(appearance, image)
    if len(means) < 2:
        return 0.0
    gaps = np.sqrt(np.square((means - means[:, None]) / spreads[:, None]).mean(axis=2))
    reach = np.maximum(_STRAY, np.sort(gaps, axis=1)[:, 1] * 0.4)
    distances = np.sqrt(np.square((values - means[:, None]) / spreads[:, None]).mean(axis=2))
    return float((distances > reach[:, None]).all(axis=0).mean())


def _lead(variance: float, error: float, shares: np.ndarray) -> float:
    """Return the log-likelihood per pixel that several classes gain over one, less the entropy of their shares."""
    return float(np.log(variance / max(error, 1e-9 * variance)) / 2 + shares @ np.log(np.maximum(shares, 1e-9)))


def _compared(appearance: Appearance, image: Image) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return (N, C) sampled values and the (G, C) means and spreads, in a few channels that vary, and their common
    unit.
    """
    unit = float(np.abs(appearance.means).max()) or 1.0
    means, spreads = appearance.means / unit, appearance.spreads / unit
    whole = np.sqrt(means.var(axis=0) + np.square(spreads).mean(axis=0))
    varying = np.flatnonzero(whole) if whole.any() else np.arange(1)
    kept = varying[:: -(-len(varying) // _MAX_CHANNELS)]
    values = at(image.channels, some_pixels(image.inside, _SAMPLE))[kept].T.astype(np.float64) / unit
    return values, means[:, kept], np.maximum(spreads, _LEAST_SPREAD * np.where(whole, whole, 1))[:, kept], unit
