"""DICOM: a slice, a file of several frames, or a folder of slices. Only pixels and their geometry are taken from it."""

import math
import re
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut

from napari_mmseg.files.calibration import Calibration, Scale
from napari_mmseg.files.formats import dicom_files
from napari_mmseg.files.place import ItkGrid, affine_of
from napari_mmseg.files.readers import dicom_mosaic
from napari_mmseg.files.readers.dicom_pixels import Pixels, pixels_of, read_header
from napari_mmseg.files.slices import PlaneArray
from napari_mmseg.files.stored import UNKNOWN, Refusal, Stored, array_of, check_piece, pick_series

_MOST_PIXELS_PER_BYTE = 2**16  # JPEG 2000 on a blank image
_EVEN = 0.02  # how far a gap may be from the mean gap, as a share of it; positions are stored rounded
_SAME_PLACE = 1e-3  # mm
# Where a file of several frames has each attribute, for all frames or for each.
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "TemporalPositionIndex": "FrameContentSequence",
} | dict.fromkeys(("PixelSpacing", "SpacingBetweenSlices"), "PixelMeasuresSequence")
_GROUPS |= dict.fromkeys(("RescaleSlope", "RescaleIntercept"), "PixelValueTransformationSequence")
_TIMES = ("TemporalPositionIndex", "TemporalPositionIdentifier", "TriggerTime")
_RADIOGRAPHS = re.compile(r"^(?!Enhanced).*(Radiography|X-Ray(?! 3D))")  # in the name of a SOP class
_SETTINGS_LOCK = threading.Lock()  # those of warnings and of pydicom hold for all threads


@dataclass(frozen=True, eq=False)
class _Frame:
    pixels: Pixels
    index: int  # in its file
    region: tuple[slice, slice]  # of the stored picture, which is all of it except in a mosaic
    position: np.ndarray | None  # of its first pixel
    orientation: tuple[float, ...]  # the directions of X and of Y, or nothing
    spacing: tuple[float, ...]  # along Y and X, or nothing
    slope: float
    intercept: float
    time: float
    number: int


def read_stored(path: Path, series: int | None) -> Stored:
    with _unheard():
        header, frames = _pick(path, series)
        grid, axes, scales, affine = _arranged(frames, header)
        padding, in_itk = _padding(header), _itk_affine(header, np.atleast_2d(grid)[0])
    is_rescaled = any((frame.slope, frame.intercept) != (1, 0) for frame in frames)
    is_rescaled |= padding is not None and "ModalityLUTSequence" in header
    check_piece(header.Rows * header.Columns * 4)
    first = _values(is_rescaled, frames[0])
    axes += "YXS"[: first.ndim]
    scales |= {letter: Scale(step, "mm") for letter, step in zip("YX", frames[0].spacing, strict=False)}
    data = array_of(PlaneArray(grid, partial(_values, is_rescaled), first.shape, first.dtype), axes)
    no_data = None if is_rescaled or "S" in axes or padding is None else padding[0]
    itk_grid = None if dicom_mosaic.is_mosaic(header) else ItkGrid((*first.shape[1::-1], grid.shape[-1]), in_itk)
    calibration = Calibration.stated(scales, affine=affine, itk_grid=itk_grid)
    return Stored(data, axes, calibration, "rgb" if "S" in axes else "plain", no_data=no_data)


def files_of(path: Path, series: int | None) -> list[Path]:
    return dicom_files(path) if path.is_dir() else [path]


def holds_series(files: Sequence[Path]) -> bool:
    """Whether any two of these files are slices of one volume."""
    seen: Counter[Any] = Counter()
    for file in files:
        with _unheard(), suppress(Exception):  # a damaged file is reported when it is read
            header = read_header(file)[0]
            seen[header.SeriesInstanceUID] += "ImagePositionPatient" in header
            if seen[header.SeriesInstanceUID] > 1:
                return True
    return False


@contextmanager
def _unheard() -> Iterator[None]:
    """pydicom's warnings quote the values that break a rule, which may be a patient's."""
    with _SETTINGS_LOCK, warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        yield


def _pick(path: Path, series: int | None) -> tuple[Any, list[_Frame]]:
    """The frames of one image, and the header of one of its files. A scout view among the slices is an image too."""
    images: dict[tuple[Any, ...], list[_Frame]] = defaultdict(list)
    headers: dict[tuple[Any, ...], Any] = {}
    instances = set()
    for file in files_of(path, series):
        header, start = read_header(file)
        instance = (header.get("SOPInstanceUID") or file, str(header.get("ImagePositionPatient")))
        if not _has_pixels(header, file) or instance in instances:
            continue
        instances.add(instance)
        for frame in _frames(header, pixels_of(file, header, start)):
            whose = (int(header.get("SeriesNumber") or 0), str(header.get("SeriesInstanceUID")))
            form = (header.Rows, header.Columns, frame.spacing, tuple(np.round(frame.orientation, 2)))
            key = (*whose, str(file) if frame.position is None else "", *form)
            images[key].append(frame)
            headers.setdefault(key, header)
    keys = sorted(images)
    key = keys[pick_series(len(keys), series, [f"{len(images[key])}×{key[3]}×{key[4]}" for key in keys])]
    return headers[key], images[key]


def _has_pixels(header: Any, file: Path) -> bool:
    """False for a report, a plan or a directory."""
    if "BitsAllocated" not in header:
        kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
        if not kind or "Image Storage" in kind.name or "SOPInstanceUID" not in header:
            raise Refusal(f"{file.name} is cut short or is no DICOM image.")
        return False
    if "TotalPixelMatrixRows" in header and int(header.get("NumberOfFrames") or 1) > 1:
        raise Refusal("The file is a whole slide in DICOM tiles. Convert it to OME-TIFF or OME-Zarr.")
    shape, room = (int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns), file.stat().st_size
    syntax = header.file_meta.TransferSyntaxUID
    ratio = _MOST_PIXELS_PER_BYTE if syntax.is_compressed or syntax.is_deflated else 1
    if max(math.prod(shape) * header.BitsAllocated / 8 / ratio, 8 * shape[0]) > room:
        raise Refusal(f"{file.name} is cut short or damaged: it is too small for the shape {shape} in its header.")
    return True


def _frames(header: Any, pixels: Pixels) -> Iterator[_Frame]:
    n_frames = int(header.get("NumberOfFrames") or 1)
    for index in range(n_frames):
        stated = partial(_attribute, header, index)
        orientation = tuple(map(float, stated("ImageOrientationPatient") or ()))
        position = np.array(stated("ImagePositionPatient") or (), float)
        is_placed = len(orientation) == 6 and len(position) == 3
        if is_placed and n_frames > 1 and "GridFrameOffsetVector" in header:
            offsets = header.GridFrameOffsetVector
            position += np.cross(orientation[:3], orientation[3:]) * (offsets[index] - offsets[0])
        elif n_frames > 1 and "PerFrameFunctionalGroupsSequence" not in header:
            is_placed = False
        frame = _Frame(
            pixels=pixels,
            index=index,
            region=(slice(None), slice(None)),
            position=position if is_placed else None,
            orientation=orientation,
            spacing=tuple(map(float, stated("PixelSpacing") or ())) or _detector_spacing(header),
            slope=float(stated("RescaleSlope") or header.get("DoseGridScaling") or 1),
            intercept=float(stated("RescaleIntercept") or 0),
            time=next((float(time) for time in map(stated, _TIMES) if time is not None), 0),
            number=int(header.get("InstanceNumber") or 0),
        )
        if not dicom_mosaic.is_mosaic(header):
            yield frame
            continue
        # Each mosaic of a series is the same volume at a later time.
        for region, position in dicom_mosaic.slices_of(header):
            yield replace(frame, region=region, position=position, time=frame.time or frame.number)


def _detector_spacing(header: Any) -> tuple[float, ...]:
    """A radiograph may state only its detector's pixel size, and perhaps how much the beam magnifies the patient."""
    factor = float(header.get("EstimatedRadiographicMagnificationFactor") or 1)
    return tuple(float(step) / factor for step in header.get("ImagerPixelSpacing") or ())


def _attribute(header: Any, index: int, name: str) -> Any:
    own = header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
    groups = (*own, *header.get("SharedFunctionalGroupsSequence", ())) if name in _GROUPS else ()
    holders = [*(item for group in groups for item in group.get(_GROUPS[name], ())), header]
    return next((holder.get(name) for holder in holders if name in holder), None)


def _arranged(frames: list[_Frame], header: Any) -> tuple[np.ndarray, str, dict[str, Scale], np.ndarray | None]:
    """The frames in an array, its axes, their scales, and the affine. Slices go by their place along the normal."""
    first = frames[0]
    if first.position is None:
        depth = _attribute(header, 0, "SpacingBetweenSlices")
        letter = "T" if "FrameTime" in header or "FrameTimeVector" in header else "Z" if depth else UNKNOWN
        return np.array(frames), letter, {"T": Scale(header.get("FrameTime"), "ms"), "Z": Scale(depth, "mm")}, None
    across, down = np.reshape(first.orientation, (2, 3))
    normal = np.cross(across, down)
    frames = sorted(frames, key=lambda frame: frame.position @ normal)
    positions = np.array([frame.position for frame in frames])
    starts = np.flatnonzero(np.diff(positions @ normal, prepend=-np.inf) > _SAME_PLACE)
    ranges = pairwise([*starts, len(frames)])
    places = [sorted(frames[start:end], key=lambda frame: (frame.time, frame.number)) for start, end in ranges]
    if len(set(map(len, places))) > 1:
        raise Refusal("The series is incomplete: some of its slices were taken more often than others.")
    # What else a place is taken several times for, such as echoes, the user must say.
    axes = ("T" if len({frame.time for frame in places[0]}) == len(places[0]) else UNKNOWN) + "Z"
    gaps = np.diff(positions[starts], axis=0)
    gap = gaps.mean(axis=0) if len(gaps) else normal * float(header.get("SliceThickness") or 1)
    is_even = len(gaps) > 0 and np.linalg.norm(gaps - gap, axis=1).max() <= _EVEN * np.linalg.norm(gap)
    affine = (
        affine_of([across * first.spacing[1], down * first.spacing[0], gap], positions[0]) if first.spacing else None
    )
    return np.array(places).T, axes, {"Z": Scale(round(gap @ normal, 6) if is_even else None, "mm")}, affine


def _itk_affine(header: Any, frames: np.ndarray) -> np.ndarray:
    """ITK stacks the slices straight along their normal, at their mean distance, however the gantry was tilted."""
    first, last = frames[0], frames[-1]
    is_radiograph = _RADIOGRAPHS.search(getattr(header.get("SOPClassUID"), "name", ""))
    stated = header.get("ImagerPixelSpacing") if is_radiograph else _attribute(header, 0, "PixelSpacing")
    steps = np.array(stated or (1, 1), float)[::-1, None]
    if first.position is None:
        holder = (header.get("DetectorInformationSequence") or [header])[0]  # as in nuclear medicine
        directions = np.reshape(holder.get("ImageOrientationPatient") or np.eye(3)[:2], (2, 3))
        origin, depth = holder.get("ImagePositionPatient") or (), _attribute(header, 0, "SpacingBetweenSlices")
    else:
        directions, origin = np.reshape(first.orientation, (2, 3)), first.position
        span = last.position - first.position
        # Between files it measures from corner to corner, and within one file along the normal.
        length = span @ np.cross(*directions) if first.pixels is last.pixels else np.linalg.norm(span)
        depth = length / max(len(frames) - 1, 1)
    return affine_of([*directions * steps, np.cross(*directions) * float(depth or 1)], origin)


def _values(is_rescaled: bool, frame: _Frame) -> np.ndarray:
    """(Y, X) or (Y, X, 3). Padding is NaN among rescaled values, and is otherwise the first number of its range."""
    with _unheard():
        header, numbers = frame.pixels.description, frame.pixels.frame(frame.index)[frame.region]
        if header.PhotometricInterpretation == "PALETTE COLOR":
            return apply_color_lut(numbers, header)[..., :3]
        padding = _padding(header) if numbers.ndim == 2 else None
        if header.get("ModalityLUTSequence"):
            values = apply_modality_lut(numbers, header)
        else:
            values = numbers * frame.slope + frame.intercept if is_rescaled else numbers
    values = values.astype(np.float32 if is_rescaled else values.dtype.newbyteorder("="))
    if padding is not None:
        is_padding = (padding[0] <= numbers) & (numbers <= padding[1])
        if is_padding.any():  # Otherwise the padding's number may not fit the data type.
            values[is_padding] = np.nan if is_rescaled else padding[0]
    return values


def _padding(header: Any) -> tuple[int, int] | None:
    """Return the range of stored numbers outside a scanner's field of view. Files often give signed ones unsigned."""
    ends = [header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit")]
    if not isinstance(ends[0], int) or "PixelRepresentation" not in header:
        return None
    signed = [end - 2**16 * (header.PixelRepresentation and end >= 2**15) for end in ends if isinstance(end, int)]
    return min(signed), max(signed)
