"""Turn clicks and a box into the outline of one object."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from napari_mmseg.core.image import check_image
from napari_mmseg.outlining import sam
from napari_mmseg.outlining.picture import as_picture

# The decoder runs at most this often for one outline, which bounds the cost of a click.
_MAX_PASSES = 3
# SAM's masks fall slightly short of the outlines that people draw, so they are cut at this logit and not at 0.
_LEVEL = -1.0
# A sharp edge counts this much beside SAM's own score, in choosing between the masks for a first click.
_STABILITY_WEIGHT = 0.5
# A hole is filled if it has less than this share of the object's area, and no click says that it is outside.
_SMALL_HOLE = 0.02
# Where SAM disobeys a click, the click decides within about this share of the square root of the mask's area.
_CLICK_REACH = 0.05


def why_unavailable() -> str:
    """Say in one line what to install for `Outliner`, or return an empty string if it is installed.

    This is quick, since it neither imports torch nor looks for the weights.
    """
    return sam.CHECKPOINT.why_unavailable()


class Outliner:
    """Outline one object at a time in a 2-D image, from clicks or a box, with SAM 2.1.

    Constructing it embeds the image, which takes seconds on a CPU. Each outline then takes a small part of that time.
    It needs the extra `deep`, and downloads the weights (156 MB) once.

    Parameters
    ----------
    image : array
        A 2-D image of any numeric type. SAM sees it at 1024 × 1024 pixels, so crop a large image around small objects.
        A pixel that is NaN or infinite is never part of an outline.
    channel_axis : int, optional
        The axis of the channels. Three channels are taken for red, green and blue, and more are reduced to three.

    Attributes
    ----------
    shape : tuple of int
        The shape of the image without its channels, and so of every outline.

    Raises
    ------
    ValueError
        If the image is not 2-D, or if the extra or the weights are missing. The message is one line.

    Examples
    --------
    >>> outliner = Outliner(image, channel_axis=-1)
    >>> mask = outliner.outline(inside=[(40, 52)])
    >>> mask = outliner.outline(inside=[(40, 52)], outside=[(44, 70)])
    """

    def __init__(self, image: Any, channel_axis: int | None = None) -> None:
        checked = check_image(image, channel_axis)
        if len(checked.shape) != 2:
            raise ValueError(
                f"Outlining needs a 2-D image, not one of shape {checked.shape}. "
                "Pass one slice, or name the axis of the colours with channel_axis."
            )
        self.shape = checked.shape
        self._usable = checked.inside
        self._embedding = sam.Embedding(as_picture(checked.channels, checked.inside))

    def outline(
        self,
        inside: Sequence[Sequence[float]] = (),
        outside: Sequence[Sequence[float]] = (),
        box: Sequence[float] | None = None,
    ) -> np.ndarray:
        """Return the object that the clicks and the box point at.

        The result depends only on the arguments. To correct an outline, pass the same clicks again with one more.

        Parameters
        ----------
        inside, outside : sequence of (row, column)
            Clicks on the object, and clicks that must be left out of it, each in the order in which they were made.
        box : (top, left, bottom, right), optional
            A box around the object, whose bottom and right are exclusive as in a slice. It may overhang the image.

        Returns
        -------
        numpy.ndarray
            A boolean mask with the shape `shape`. It has only the connected pieces that were clicked, or the largest
            piece if there is only a box.

        Raises
        ------
        ValueError
            If there is neither a click inside nor a box, or if a click or the box is not on the image.
        """
        hits, misses = _checked_clicks("inside", inside, self.shape), _checked_clicks("outside", outside, self.shape)
        corners = _checked_box(box, self.shape)
        if len(hits) + len(corners) == 0:
            raise ValueError("An outline needs a click inside the object, or a box around it.")
        # SAM learnt from clicks that each correct the last mask. The two lists do not say how they were interleaved,
        # so they take turns.
        order = np.argsort(np.r_[np.arange(len(hits)), np.arange(len(misses))], kind="stable")
        clicks = np.vstack([hits, misses])[order]
        is_inside = order < len(hits)
        logits = self._replay(corners, clicks, is_inside)
        logits = _obeying(logits - _LEVEL, (clicks + 0.5) / self.shape, is_inside)
        mask = _resized(logits, self.shape) > 0
        # A cell of the logits may span several pixels, and may hold clicks of both kinds.
        mask[*_pixels(hits)], mask[*_pixels(misses)] = True, False
        return _tidied(mask, hits, misses) & self._usable

    def _replay(self, corners: np.ndarray, clicks: np.ndarray, is_inside: np.ndarray) -> np.ndarray:
        """Give SAM the box and then ever more of the clicks, each time with its last mask, and return the logits."""
        points = np.vstack([corners, clicks + 0.5]) * sam.SIDE / self.shape
        kinds = np.r_[[sam.TOP_LEFT, sam.BOTTOM_RIGHT][: len(corners)], np.where(is_inside, sam.INSIDE, sam.OUTSIDE)]
        first = len(corners) or 1
        counts = np.unique(np.r_[first, np.arange(first, len(points) + 1)[1 - _MAX_PASSES :]])
        previous = None
        for count in counts:
            masks = self._embedding.decode(points[None, :count], kinds[:count], previous=previous)
            # One click may mean a part, an object or a group, so all of SAM's masks compete for it.
            choice = _likeliest(masks, points[0]) if count == 1 else 0
            previous = masks.logits[:, choice]
        return masks.logits[0, choice]


def _likeliest(masks: sam.Masks, click: np.ndarray) -> int:
    """Return the number of the most plausible mask for one click.

    Later clicks have no say. They were made to correct this mask, and a mask of everything would obey all those inside.
    """
    oddness = [_oddness(logits > _LEVEL, (click // sam.CELL).astype(int)) for logits in masks.logits[0]]
    return int(np.argmax(masks.scores[0] + _STABILITY_WEIGHT * masks.stabilities[0] - oddness))


def _oddness(mask: np.ndarray, click: np.ndarray) -> float:
    """Penalise the clicked piece if the click is far from its centre, or if it lines the border as backgrounds do."""
    pieces = scipy.ndimage.label(mask)[0]
    if not mask[*click]:
        return 1.0
    piece = pieces == pieces[*click]
    offset = np.linalg.norm(np.argwhere(piece).mean(axis=0) - click) / np.sqrt(np.count_nonzero(piece))
    return min(offset, 1.0) + np.sqrt(np.r_[piece[0], piece[-1], piece[:, 0], piece[:, -1]].mean())


def _obeying(logits: np.ndarray, places: np.ndarray, is_inside: np.ndarray) -> np.ndarray:
    """Bend the logits around each click that they contradict. `places` run from 0 to 1 across the image."""
    rows, columns = np.ogrid[: logits.shape[0], : logits.shape[1]]
    reach = max(1.0, _CLICK_REACH * np.sqrt(np.count_nonzero(logits > 0)))
    for (row, column), sign in zip((places * logits.shape).astype(int), np.where(is_inside, 1, -1), strict=True):
        if sign * logits[row, column] <= 0:
            bump = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * reach**2))
            logits = logits + (2 * sign - logits[row, column]) * bump
    return logits


def _resized(logits: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    import torch

    values = torch.tensor(logits, dtype=torch.float32)[None, None]
    return torch.nn.functional.interpolate(values, shape, mode="bilinear")[0, 0].numpy()


def _tidied(mask: np.ndarray, hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Keep the pieces that were clicked, or else the largest, and fill their small holes."""
    if not mask.any():
        return mask
    # Only the mask's bounding box is labelled, so that a click on a large image stays quick.
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    region = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    clicked, refused = np.zeros((2, *mask.shape), bool)
    clicked[*_pixels(hits)], refused[*_pixels(misses)] = True, True

    pieces, count = scipy.ndimage.label(mask[region])
    is_kept = np.zeros(count + 1, bool)
    is_kept[pieces[clicked[region]] if len(hits) else np.bincount(pieces[pieces > 0]).argmax()] = True
    is_kept[0] = False
    kept = is_kept[pieces]

    gaps = scipy.ndimage.label(~kept)[0]
    is_filled = np.bincount(gaps.ravel()) < _SMALL_HOLE * np.count_nonzero(kept)
    is_filled[np.r_[gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1], gaps[refused[region]]]] = False
    mask[region] = kept | is_filled[gaps]
    return mask


def _pixels(clicks: np.ndarray) -> np.ndarray:
    """Return the (2, N) indices of the pixels that hold the clicks."""
    return np.floor(clicks + 0.5).astype(int).T


def _checked_clicks(name: str, clicks: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return the clicks as an (N, 2) array."""
    points = _numbers(() if clicks is None else clicks)
    if points is None or (points.size and points.shape[1:] != (2,)):
        raise ValueError(f"{name} must be a list of (row, column) pairs, such as [(40, 52)].")
    points = points.reshape(-1, 2)
    for row, column in points:
        if not (-0.5 <= row < shape[0] - 0.5 and -0.5 <= column < shape[1] - 0.5):
            raise ValueError(f"The click at ({row:g}, {column:g}) is outside the image, whose shape is {shape}.")
    return points


def _checked_box(box: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return the two corners of the box's part within the image, or no corners if there is no box."""
    if box is None:
        return np.zeros((0, 2))
    sides = _numbers(box)
    if sides is None or sides.shape != (4,) or not (sides[:2] < sides[2:]).all():
        raise ValueError("box must be (top, left, bottom, right), with top < bottom and left < right.")
    corners = np.clip(sides.reshape(2, 2), 0, shape)
    if not (corners[0] < corners[1]).all():
        raise ValueError(f"The box {tuple(sides.tolist())} is outside the image, whose shape is {shape}.")
    return corners


def _numbers(values: Any) -> np.ndarray | None:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        return None
