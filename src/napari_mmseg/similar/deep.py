"""Have SAM outline the objects of a class again.

SAM is prompted within each object that was found without it, and then on a lattice over the rest of the class. Each of
its masks gets a merit, and the masks are taken in that order unless they overlap a better one.
"""

import numpy as np
import scipy

from napari_mmseg.core.image import Image
from napari_mmseg.outlining import sam
from napari_mmseg.outlining.candidates import Candidate, find_candidates, zoom_for
from napari_mmseg.outlining.picture import as_picture

# The lattice has this many points per typical diameter, but its points are at least this many of SAM's pixels apart.
_POINTS_PER_DIAMETER, _LEAST_STEP = 2.5, 12
# A point of the lattice is prompted if the class has this probability around it.
_LEAST_PROBABILITY = 0.03
# An object of less than this share of the typical size gets no prompt of its own.
_LEAST_SEED = 0.1
# This sets how fast the class loses its say as it gets vaguer. At a sharpness of 0.96 it has half of it.
_SHARPNESS_POWER = 16
# The merit falls with this multiple of the squared log ratio of sizes. It is mild, since three examples say little.
_SIZE_PENALTY = 0.05
# A mask gains this much merit if it coincides with an object that was found without SAM.
_AGREEMENT_BONUS = 0.1
# A mask is taken if it has this merit, and if better masks cover at most this share of it.
_LEAST_MERIT, _MAX_OVERLAP = 0.4, 0.3
# An object is kept as it was if SAM's masks cover less than this share of it, and it has between these typical sizes.
_UNTOUCHED, _PLAUSIBLE_SIZES = 0.1, (0.5, 3)


def outlined_again(image: Image, probability: np.ndarray, objects: np.ndarray, size: float) -> np.ndarray:
    """Return better objects, as a label image whose numbers may have gaps.

    SAM knows only planes, so the frames of a time-lapse are outlined one by one, and a volume is left as it is.

    Parameters
    ----------
    image : Image
        The image in which the objects lie.
    probability : numpy.ndarray
        The probability of the objects' class at each pixel.
    objects : numpy.ndarray
        The objects that were found in that class without SAM. They include small pieces, which the caller drops.
    size : float
        The count of pixels of a typical object.
    """
    axes = image.spatial_axes
    if len(axes) != 2:
        return objects
    sam.CHECKPOINT.network()  # A missing extra is reported even if this image needs no prompt.
    outlined, count = np.zeros(image.shape, np.int64), 0
    for index in np.ndindex(*(1 if axis in axes else length for axis, length in enumerate(image.shape))):
        plane = tuple(slice(None) if axis in axes else at for axis, at in enumerate(index))
        if (inside := image.inside[plane]).any():
            picture = as_picture(image.channels[:, *plane], inside)
            labels = _outline_plane(picture, np.where(inside, probability[plane], 0), objects[plane], size) * inside
            outlined[plane] = np.where(labels > 0, labels + count, 0)
            count += labels.max()
    return outlined


def _outline_plane(picture: np.ndarray, probability: np.ndarray, objects: np.ndarray, size: float) -> np.ndarray:
    diameter = 2 * np.sqrt(size / np.pi)
    seeds, lattice = _seeds(objects, _LEAST_SEED * size), _lattice(probability, diameter)
    candidates = [found for found in find_candidates(picture, seeds, lattice, diameter) if found.mask.any()]
    merits = _merits(candidates, probability, objects, size)
    labels = np.zeros(objects.shape, np.int64)
    for number, index in enumerate(np.argsort(-merits)[: np.count_nonzero(merits >= _LEAST_MERIT)], 1):
        mask, taken = candidates[index].mask, labels[candidates[index].region]
        if np.mean(taken[mask] > 0) <= _MAX_OVERLAP:
            taken[mask & (taken == 0)] = number
    return _with_untouched(labels, objects, size)


def _seeds(objects: np.ndarray, least_size: float) -> np.ndarray:
    """Return the innermost pixel of each object that has at least this size."""
    seeds = []
    for number, box in enumerate(scipy.ndimage.find_objects(objects), 1):
        if box is not None and np.count_nonzero(own := objects[box] == number) >= least_size:
            depths = scipy.ndimage.distance_transform_edt(np.pad(own, 1))[1:-1, 1:-1]
            seeds.append(np.add(np.unravel_index(depths.argmax(), depths.shape), [span.start for span in box]))
    return np.array(seeds, int).reshape(-1, 2)


def _lattice(probability: np.ndarray, diameter: float) -> np.ndarray:
    """Return evenly spaced pixels wherever the class may be."""
    step = max(diameter / _POINTS_PER_DIAMETER, _LEAST_STEP / zoom_for(probability.shape, diameter))
    lines = (np.arange(step / 2, size, step).astype(int) for size in probability.shape)
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, 2)
    nearby = scipy.ndimage.uniform_filter(probability, round(step))
    # In a shuffled order, the points of one batch rarely fall on the same object, so that more of them can be skipped.
    return np.random.default_rng(0).permutation(points[nearby[*points.T] > _LEAST_PROBABILITY])


def _merits(candidates: list[Candidate], probability: np.ndarray, objects: np.ndarray, size: float) -> np.ndarray:
    """Rate each mask by SAM's confidence in it, by how far it lies in the class, and by its size."""
    # The sharpness is 1 if the classifier is sure of its class. The less sure it is, the less it may overrule SAM.
    sharpness = probability[probability > 0.5].mean() if probability.max() > 0.5 else 1.0
    exponent = sharpness**_SHARPNESS_POWER
    sizes = np.bincount(objects.ravel())
    merits = []
    for region, mask, score, stability in candidates:
        area = np.count_nonzero(mask)
        in_class = probability[region][mask].mean() ** exponent
        in_size = np.exp(-_SIZE_PENALTY * np.log(area / size) ** 2)
        numbers, shared = np.unique(objects[region][mask], return_counts=True)
        agreement = np.max(shared / (area + sizes[numbers] - shared), where=numbers > 0, initial=0)
        merits.append(score * stability * in_class * in_size + _AGREEMENT_BONUS * agreement)
    return np.array(merits)


def _with_untouched(labels: np.ndarray, objects: np.ndarray, size: float) -> np.ndarray:
    """Add the objects of a plausible size for which SAM had no mask, such as those too long for its windows."""
    sizes = np.bincount(objects.ravel())
    covered = np.bincount(objects[labels > 0], minlength=len(sizes))
    least, greatest = np.multiply(_PLAUSIBLE_SIZES, size)
    is_kept = (covered < _UNTOUCHED * sizes) & (sizes >= least) & (sizes <= greatest)
    is_kept[0] = False
    return np.where((labels == 0) & is_kept[objects], objects + labels.max(), labels)
