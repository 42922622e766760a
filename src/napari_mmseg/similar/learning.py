"""Learn from examples, and the public function that does so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import skimage
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_mmseg import api, steering
from napari_mmseg.analysis.classes import pixel_measure
from napari_mmseg.analysis.clumps import in_reading_order
from napari_mmseg.analysis.objects import Pieces, find_pieces, within_limits
from napari_mmseg.core.image import Image
from napari_mmseg.core.source import Source, open_source
from napari_mmseg.core.state import Progress, State
from napari_mmseg.methods.base import Stage, finish, outcome
from napari_mmseg.similar.deep import outlined_again
from napari_mmseg.similar.strokes import BACKGROUND, OBJECT, strokes_of

# The ways to split, as `split_touching` and `splitting`. A later one must fit the examples better by the margin.
_SPLITTINGS = ((True, 0.5), (True, 0.8), (True, 0.2), (False, 0.5))
_MARGIN = 0.03
_LOOKALIKE = 3  # the value of background strokes that look like objects
_SMALLEST = 0.35  # An object must have this share of the size of the smallest example.
# A found object gives way to the examples if they cover this share of it.
_COVERED = 0.5


@dataclass(frozen=True, eq=False)
class Learnt:
    """A result whose second class is the objects, and the options of `batch.Objects` that divide that class."""

    state: State
    options: dict[str, Any]
    pieces: Pieces  # what those options find, before the limits


def find_similar(
    image: ArrayLike,
    examples: ArrayLike,
    background: ArrayLike | None = None,
    channel_axis: int | None = None,
    features: str = "auto",
    *,
    time_axis: int | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
) -> np.ndarray:
    """Find all the objects that are like a few outlined examples.

    Parameters
    ----------
    image : array_like
        A 2-D image or a volume, as for `segment`.
    examples : array_like of int
        A label image in which each example has a number of its own, and the rest is 0. Three are often enough. In a
        volume, an example may be drawn on one slice.
    background : array_like of bool, optional
        True on a few strokes over what is not wanted.
    channel_axis, time_axis, mask, spacing : optional
        As for `segment`.
    features : str
        "auto" needs no torch. "deep" needs the extra `deep`, and has SAM outline the objects of a 2-D image.

    Returns
    -------
    numpy.ndarray
        A uint32 label image in which the objects, the examples among them, are numbered from 1.

    Raises
    ------
    ValueError
        If there is no example, an array does not match the image, or the image does not fit in memory.

    Examples
    --------
    >>> objects = find_similar(image, examples, background)
    """
    source = open_source(image, channel_axis, time_axis, mask, spacing)
    learnt = outcome(learn(source, examples, background, features))
    pieces = with_examples(learnt.pieces, np.asarray(examples))
    return within_limits(pieces, learnt.state.image, learnt.options["min_size"], None, False)[0]


def learn(source: Source, examples: ArrayLike, background: ArrayLike | None, features: str) -> Stage[Learnt]:
    """Yield the progress, and return what the examples teach."""
    if features not in ("auto", "deep"):
        raise ValueError(f'features must be "auto" or "deep", not {features!r}.')
    image = source.whole()
    numbers, is_background = _checked(image, examples, background)
    yield Progress("learning the class", 0)
    strokes = strokes_of(image, numbers, is_background)
    if not (strokes == BACKGROUND).any() or not (strokes == OBJECT).any():
        raise ValueError("The examples must leave some background, and must lie inside the mask.")
    # Unwanted things that look like the objects would be outvoted within the background, so they get a class.
    with_lookalikes = np.where(_lookalikes(source, is_background, numbers > 0), _LOOKALIKE, strokes)
    state = yield from _taught(source, with_lookalikes if (with_lookalikes == BACKGROUND).any() else strokes)
    sizes = np.bincount(numbers[numbers > 0])[1:] * pixel_measure(image, None)[1]
    is_flat = _are_drawn_on_slices(numbers, image)
    best: tuple[float, dict[str, Any], Pieces] | None = None
    for number, (split_touching, splitting) in enumerate(_SPLITTINGS):
        yield Progress("learning how to split", 0.5 + 0.5 * number / len(_SPLITTINGS))
        options: dict[str, Any] = {
            "split_touching": split_touching,
            "splitting": splitting,
            "fill_holes": _are_solid(numbers),
        }
        pieces = find_pieces(state, [2], exact=False, **options)
        fit = _agreement(pieces.objects, numbers, is_flat)
        if best is None or fit > best[0] + _MARGIN:
            best = fit, options, pieces
        if best[0] > 1 - 3 * _MARGIN:  # No other way can be clearly better.
            break
    assert best is not None
    _, options, pieces = best
    options |= {"label": 2, "min_size": float(f"{_SMALLEST * sizes.min():.3g}")}
    if features == "deep":
        yield Progress("outlining the objects", 0.9)
        options["sam_size"] = float(f"{np.median(sizes):.3g}")
        pieces = outlined_pieces(state, [2], pieces, options["sam_size"])
    return Learnt(state, options, pieces)


def outlined_pieces(state: State, labels: list[int], pieces: Pieces, size: float) -> Pieces:
    """Have SAM outline the objects again. `size` is that of a typical one, in the units of the image's spacing."""
    image, posterior = state.image, state.posterior
    probability = np.isin(state.labels, labels) if posterior is None else posterior[np.subtract(labels, 1)].sum(axis=0)
    objects = outlined_again(
        image, probability.astype(np.float32), pieces.objects, size / pixel_measure(image, None)[1]
    )
    objects = in_reading_order(objects * image.inside, int(objects.max())).astype(np.uint32)
    return Pieces(objects, np.zeros(objects.max(), bool))


def with_examples(pieces: Pieces, examples: np.ndarray) -> Pieces:
    """Return the objects with the examples as they were outlined, in place of those that were found there."""
    numbers = numbered(examples)
    objects, count = pieces.objects, len(pieces.is_speck)
    sizes = np.bincount(objects.ravel(), minlength=count + 1)
    is_covered = np.bincount(objects[numbers > 0], minlength=count + 1) > _COVERED * sizes
    objects = np.where(is_covered[objects], 0, objects)
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        own = numbers[box] == number
        if own.ndim == 3 and 1 in own.shape and (found := objects[box][own]).any():
            objects[box][own] = np.bincount(found[found > 0]).argmax()  # It is one slice of a larger object.
        else:
            objects[box][own] = count + number
    return Pieces(objects, np.append(pieces.is_speck, np.zeros(numbers.max(), bool)))


def _taught(source: Source, strokes: np.ndarray) -> Stage[State]:
    """Return a result with the background and the objects, and yield now and then so that it can be stopped."""
    for step in api.run(source, strokes=strokes, n_classes=int(strokes.max()), features="filters"):
        state = step if isinstance(step, State) else None
        yield Progress("learning the class", 0.25)
    assert state is not None
    state = steering.in_stroke_order(state)
    if state.n_classes == _LOOKALIKE:
        state = steering.merge(state, [BACKGROUND, _LOOKALIKE])
    model = steering.rename(steering.rename(state, BACKGROUND, "background"), OBJECT, "objects").model
    # The strokes fix their own pixels. Without them, the labels show how well the examples are really found.
    return finish(api.run_model(model, source))


def _lookalikes(source: Source, background: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Return the strokes on the background that a plain fit of two classes puts with the examples."""
    if not background.any():
        return background
    labels, strokes = finish(api.run(source, n_classes=2)).labels, skimage.measure.label(background)
    is_alike = labels == 1 + np.bincount(labels[examples], minlength=3)[1:].argmax()
    return background & (np.bincount(strokes.ravel(), np.where(is_alike.ravel(), 1, -1)) > 0)[strokes]


def _checked(image: Image, examples: ArrayLike, background: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.asarray(examples)
    is_background = np.zeros(image.shape, bool) if background is None else np.asarray(background) != 0
    for name, array in (("examples", numbers), ("background", is_background)):
        if array.shape != image.shape:
            raise ValueError(
                f"The shape of {name} is {array.shape}, but the image without its channels has {image.shape}."
            )
    if numbers.dtype.kind not in "biu" or numbers.min() < 0:
        raise ValueError("The examples must be numbered with whole numbers from 1, with 0 elsewhere.")
    if not numbers.any():
        raise ValueError("There is no example. Outline a few objects first.")
    return numbered(numbers), is_background & (numbers == 0)


def numbered(examples: np.ndarray) -> np.ndarray:
    """Number the examples from 1. Pieces that do not touch are different examples, even if they share a number."""
    return skimage.measure.label(examples).astype(np.int32)


def _are_drawn_on_slices(numbers: np.ndarray, image: Image) -> bool:
    is_volume = len(image.spatial_axes) == 3
    return is_volume and all(
        any(box[axis].stop - box[axis].start == 1 for axis in image.spatial_axes)
        for box in ndimage.find_objects(numbers)
    )


def _are_solid(numbers: np.ndarray) -> bool:
    """Tell whether the examples have no holes to speak of, as rings would."""
    masks = [np.squeeze(numbers[box] == number) for number, box in enumerate(ndimage.find_objects(numbers), 1)]
    filled = sum(ndimage.binary_fill_holes(np.atleast_1d(mask)).sum() for mask in masks)
    return bool(filled < 1.05 * np.count_nonzero(numbers))


def _agreement(objects: np.ndarray, numbers: np.ndarray, within_slices: bool) -> float:
    """Return the mean intersection over union of each example and the found object that covers most of it."""
    scores = []
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        own = numbers[box] == number
        counts = np.bincount(objects[box][own], minlength=2)
        match = 1 + counts[1:].argmax()
        seen = tuple(part if within_slices and part.stop - part.start == 1 else slice(None) for part in box)
        scores.append(counts[match] / (own.sum() + np.count_nonzero(objects[seen] == match) - counts[match]))
    return float(np.mean(scores))
