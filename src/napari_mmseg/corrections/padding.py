"""Padding: one value that fills the space around the field of view, as after rotating, stitching or skull stripping."""

from collections.abc import Iterator

import numpy as np

from napari_mmseg.core.exclusion import Artefact
from napari_mmseg.core.image import Image
from napari_mmseg.corrections.flat_areas import FlatAreas, connected_pieces

_BORDER_SHARE = 0.1  # of the image's border, which the padding's value must cover
_MOST_FIELDS = 4  # separate fields of view, such as two lungs. More are objects on a plain background.
_SMALLEST_FIELD = 0.01  # as a share of the measured pixels
_CONCAVITY = 0.1  # the most that the bays and holes of the fields may hold, as a share of the fields or the padding


def find_padding(image: Image) -> Iterator[Artefact]:
    """Yield the padding, if the commonest value on the border ends in a step and surrounds convex fields of view."""
    value = _border_value(image)
    if value is None:
        return
    areas = FlatAreas(image, value)
    if not areas.is_amid_noise():
        return
    is_padding = areas.ends_in_step()
    if 2 * areas.sizes[is_padding].sum() > areas.sizes.sum() and _surrounds_fields(is_padding[areas.numbers], image):
        yield areas.as_artefact("padding", is_padding)


def _border_value(image: Image) -> np.ndarray | None:
    """Return the commonest (C,) value on the image's border, if it is common enough."""
    faces = []
    for axis in image.spatial_axes:
        inside = image.inside.take([0, -1], axis)
        faces.append(image.channels.take([0, -1], axis + 1)[:, inside])
    border = np.hstack(faces)
    levels, counts = np.unique(border[0], return_counts=True)
    if not counts.size or counts.max() < _BORDER_SHARE * counts.sum():
        return None
    alike = border[:, border[0] == levels[counts.argmax()]]
    return np.sort(alike, axis=1)[:, counts.max() // 2]


def _surrounds_fields(padding: np.ndarray, image: Image) -> bool:
    """Tell whether the other pixels form a few nearly convex pieces in each frame."""
    pieces = connected_pieces(~padding, image)
    frames = [pieces] if image.time_axis is None else np.moveaxis(pieces, image.time_axis, 0)
    frame = max(frames, key=np.count_nonzero).squeeze()
    sizes = np.bincount(frame.ravel())[1:]
    fields = 1 + np.flatnonzero(sizes >= _SMALLEST_FIELD * sizes.sum())
    if not 0 < len(fields) <= _MOST_FIELDS:
        return False
    concavity = sum(_concavity(frame == field) for field in fields)
    return bool(concavity <= _CONCAVITY * min(sizes.sum(), frame.size - sizes.sum()))


def _concavity(piece: np.ndarray) -> float:
    """Return how many pixels lie between two of a piece's own on a line along an axis, as a mean over the axes."""
    spanned = []
    for axis, size in enumerate(piece.shape):
        spans = size - piece.argmax(axis) - np.flip(piece, axis).argmax(axis)
        spanned.append(spans.sum(where=piece.any(axis)))
    return float(np.mean(spanned) - np.count_nonzero(piece))
