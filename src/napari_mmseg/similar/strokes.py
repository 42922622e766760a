"""Outlined examples as strokes."""

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis.frames_in_blocks import planes_of, steps_of
from napari_mmseg.core.image import Image

BACKGROUND, OBJECT = 1, 2  # the values of the strokes
_SLACK = 1.5  # An outline may be off by this many pixels, so those nearest to it teach nothing.
_RING = 0.15  # the width of the ring around an example, as a share of the examples' radius


def strokes_of(image: Image, examples: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return strokes with the inside of each example as the object, and a ring around it as more background.

    The ring shows the classifier where an object ends, which a few strokes far from any object cannot. Where it crosses
    a neighbouring object, it teaches that the line between the two is background, and so helps to part them.
    """
    strokes, steps = np.where(background, BACKGROUND, 0).astype(np.uint8), steps_of(image) / steps_of(image).min()
    sizes = np.unique(examples[examples > 0], return_counts=True)[1] * steps.prod()
    unit_ball = np.pi if len(steps) == 2 else 4 * np.pi / 3
    reach = _SLACK + max(_SLACK, _RING * (np.median(sizes) / unit_ball) ** (1 / len(steps)))
    for frame, numbers in planes_of(image, strokes, examples):
        boxes = [(number, box) for number, box in enumerate(ndimage.find_objects(numbers), 1) if box is not None]
        for number, box in boxes:
            _paint_example(frame, numbers, number, box, steps, reach)
    return strokes * image.inside


def _paint_example(
    strokes: np.ndarray, numbers: np.ndarray, number: int, box: tuple[slice, ...], steps: np.ndarray, reach: float
) -> None:
    # An example that was drawn on one slice of a volume says nothing about the slices beside it.
    is_flat = [len(box) == 3 and part.stop - part.start == 1 for part in box]
    margins = np.where(is_flat, 0, np.ceil(reach / steps)).astype(int)
    near = tuple(
        slice(max(part.start - margin, 0), part.stop + margin) for part, margin in zip(box, margins, strict=True)
    )
    own, others, around = numbers[near] == number, (numbers[near] > 0) & (numbers[near] != number), strokes[near]
    distances, depths = (ndimage.distance_transform_edt(mask, steps) for mask in (~own, own))
    around[(distances > _SLACK) & (distances <= reach) & (numbers[near] == 0)] = BACKGROUND
    around[own & (depths > 1 if (depths > 1).any() else own)] = OBJECT
    around[own & ndimage.binary_dilation(others)] = BACKGROUND  # where the user has cut one object from another
