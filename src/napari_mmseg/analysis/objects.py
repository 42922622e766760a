"""A class as separate objects, with their measurements."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_mmseg.analysis.classes import measured_axes, pixel_measure, with_unit
from napari_mmseg.core.image import Image
from napari_mmseg.core.moments import label_moments
from napari_mmseg.core.state import State

# Two lobes are cut apart if the neck between them is narrower, or fainter, than this share of the lesser lobe.
_NECK = 0.93
_FAINTEST = 0.2  # of the typical contrast; below it, differences count for little


def find_objects(
    state: State,
    label: int,
    split_touching: bool = False,
    fill_holes: bool = False,
    min_size: float = 0,
    max_size: float | None = None,
    drop_border: bool = False,
) -> np.ndarray:
    """Number the connected pieces of a class from 1. Each frame of a time-lapse has objects of its own.

    Sizes are areas or volumes in the units of the image's spacing. The border is that of the image and of its mask.
    """
    if not 1 <= label <= state.n_classes:
        raise ValueError(f"The result has classes 1 to {state.n_classes}, not {label}.")
    if max_size is not None and max_size < min_size:
        raise ValueError(f"The largest size, {max_size:g}, is below the smallest, {min_size:g}.")
    image = state.image
    region = state.labels == label
    if fill_holes:
        region = ndimage.binary_fill_holes(region, _neighbours(image)) & image.inside
    objects, count = _split(region, image) if split_touching else ndimage.label(region, _neighbours(image))
    sizes = np.bincount(objects.ravel(), minlength=count + 1)[1:] * pixel_measure(image, None)[1]
    kept = (sizes >= min_size) & (sizes <= (np.inf if max_size is None else max_size))
    if drop_border:
        kept &= ~_on_border(objects, count, image)
    return np.append(0, np.cumsum(kept) * kept).astype(np.uint32)[objects]


def object_table(
    state: State, objects: np.ndarray, unit: str | None = None, channel_names: Sequence[str] | None = None
) -> dict[str, list]:
    """Columns with a row per object. Length and width are those of the ellipse or ellipsoid with the same moments."""
    if objects.shape != state.image.shape:
        raise ValueError(f"The objects have shape {objects.shape}, but the result has {state.image.shape}.")
    image, count = state.image, int(objects.max())
    axes = measured_axes(image)
    moments = label_moments(objects, image.recorded, count)
    heading, pixel = pixel_measure(image, unit)
    sizes = moments.pixels * pixel
    centres, extents = _centres_and_extents(objects, moments.pixels, image)
    diameters = np.cbrt(6 * sizes / np.pi) if len(axes) == 3 else np.sqrt(4 * sizes / np.pi)
    table = {"object": np.arange(1, count + 1)}
    if image.time_axis is not None:
        table["frame"] = np.rint(centres[image.time_axis]).astype(int)
    table |= {heading: sizes, with_unit("diameter", unit): diameters}
    table |= {name: np.array(column) for name, column in moments.columns(channel_names).items()}
    table |= {with_unit("length", unit): extents[:, -1], with_unit("width", unit): extents[:, 0]}
    table |= {with_unit(name, unit): centres[axis] for name, axis in zip("zyx"[-len(axes) :], axes, strict=True)}
    table |= {"pixels": moments.pixels, "on border": _on_border(objects, count, image)}
    return {name: column[moments.pixels > 0].tolist() for name, column in table.items()}


def _neighbours(image: Image) -> np.ndarray:
    """Across faces, along the axes that are measured."""
    ndim = len(image.shape)
    structure = np.zeros((3,) * ndim, bool)
    for axis in measured_axes(image):
        structure[tuple(slice(None) if other == axis else 1 for other in range(ndim))] = True
    return structure


def _split(region: np.ndarray, image: Image) -> tuple[np.ndarray, int]:
    axes = measured_axes(image)
    steps = np.array([image.spacing[axis] for axis in axes])
    objects, count = np.zeros(region.shape, np.int32), 0
    arrays = region, np.where(image.inside, image.intensity, np.float32("nan")), objects
    regions, values, frames = (np.moveaxis(array, axes, range(-len(axes), 0)) for array in arrays)
    for index in np.ndindex(regions.shape[: -len(axes)]):
        pieces = _watershed(regions[index], values[index], steps / steps.min())
        frames[index] = np.where(pieces > 0, pieces + count, 0)
        count += int(pieces.max())
    return objects, count


def _watershed(region: np.ndarray, values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Cut at necks and faint seams. Both are taken on a log scale, so that one rule serves any size and brightness."""
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    if region.all() or not region.any():
        return region.astype(np.int32)
    # A speck of a hole would otherwise raise a ring of summits around it.
    holes, _ = ndimage.label(~region)
    solid = region | (np.bincount(holes.ravel()) <= 3**region.ndim)[holes]
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(solid, steps), 1 / steps)
    radius = float(np.quantile(depth[region], 0.9))
    # The added pixel keeps the roughness of an outline from counting as necks in thin objects.
    height = np.log((depth + 1) * _contrast(region, values, max(1, radius / 5) / steps))
    height = np.where(region, height - height[region].min() + 1, 0)
    faces = ndimage.generate_binary_structure(region.ndim, 1)
    levelled = reconstruction(height + np.log(_NECK), height, footprint=faces)
    summits, _ = ndimage.label(local_maxima(levelled, faces) & region)
    return watershed(-height, summits, mask=region)


def _contrast(region: np.ndarray, values: np.ndarray, blur: np.ndarray) -> np.ndarray:
    """How far each pixel stands out from what is around the class, blurred within it. `values` is NaN outside."""
    own, others = values[region].astype(np.float64), values[~region & np.isfinite(values)]
    typical = np.median(own)
    gap = typical - np.median(others) if others.size else 0.0
    offsets = np.zeros(region.shape)
    offsets[region] = own - typical
    weights = np.maximum(ndimage.gaussian_filter(region.astype(np.float32), blur), 1e-6)
    blurred = ndimage.gaussian_filter(offsets, blur) / weights
    # Where the class hardly differs in brightness, its grain must not be taken for seams.
    scale = max(gap**2, 9 * (offsets - blurred)[region].var()) or 1.0
    return np.maximum(1 + blurred * gap / scale, 0) + _FAINTEST


def _on_border(objects: np.ndarray, count: int, image: Image) -> np.ndarray:
    rim = ~ndimage.binary_erosion(image.inside, _neighbours(image))
    return np.bincount(objects[rim], minlength=count + 1)[1:] > 0


def _centres_and_extents(objects: np.ndarray, pixels: np.ndarray, image: Image) -> tuple[np.ndarray, np.ndarray]:
    """(axes of the image, objects) centroids, and (objects, measured axes) principal diameters, rising."""
    where = np.nonzero(objects)
    rows = objects[where].astype(np.intp) - 1

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows, values, len(pixels)) / np.maximum(pixels, 1)

    positions = [index * step for index, step in zip(where, image.spacing, strict=True)]
    centres = np.array([mean(position) for position in positions])
    axes = measured_axes(image)
    offsets = [positions[axis] - centres[axis][rows] for axis in axes]
    covariances = np.array([[mean(first * second) for first in offsets] for second in offsets]).T
    covariances += np.diag([image.spacing[axis] ** 2 / 12 for axis in axes])  # a pixel's own extent
    return centres, 2 * np.sqrt((len(axes) + 2) * np.linalg.eigvalsh(covariances))
