"""DICOM: a slice, a file of several frames, or a folder of slices. Only pixels and their geometry are taken from it."""

import math
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from napari_mmseg.files.calibration import Calibration, Scale, affine_of
from napari_mmseg.files.formats import dicom_files
from napari_mmseg.files.readers.dicom_jpeg import register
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
_SETTINGS_LOCK = threading.Lock()  # those of warnings and of pydicom hold for all threads

register()


@dataclass(frozen=True, eq=False)
class _Frame:
    path: Path
    index: int | None  # in a file of several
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
    is_rescaled = any((frame.slope, frame.intercept) != (1, 0) for frame in frames)
    check_piece(header.Rows * header.Columns * 4)
    first = _values(is_rescaled, frames[0])
    axes += "YXS"[: first.ndim]
    scales |= {letter: Scale(step, "mm") for letter, step in zip("YX", frames[0].spacing, strict=False)}
    data = array_of(PlaneArray(grid, partial(_values, is_rescaled), first.shape, first.dtype), axes)
    no_data = None if is_rescaled or "S" in axes else _padding(header)
    return Stored(
        data, axes, Calibration.stated(scales, affine=affine), "rgb" if "S" in axes else "plain", no_data=no_data
    )


def files_of(path: Path, series: int | None) -> list[Path]:
    return dicom_files(path) if path.is_dir() else [path]


def holds_series(files: Sequence[Path]) -> bool:
    """Whether any two of these files are slices of one volume."""
    seen: Counter[Any] = Counter()
    for file in files:
        with _unheard(), suppress(Exception):  # a damaged file is reported when it is read
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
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
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        instance = (header.get("SOPInstanceUID") or file, str(header.get("ImagePositionPatient")))
        if not _has_pixels(header, file) or instance in instances:
            continue
        instances.add(instance)
        for frame in _frames(header, file):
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
    syntax = _syntax(header)
    ratio = _MOST_PIXELS_PER_BYTE if syntax.is_compressed or syntax.is_deflated else 1
    if max(math.prod(shape) * header.BitsAllocated / 8 / ratio, 8 * shape[0]) > room:
        raise Refusal(f"{file.name} is cut short or damaged: it is too small for the shape {shape} in its header.")
    return True


def _syntax(header: Any) -> Any:
    """A file from before there were file headers has the default."""
    return header.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value


def _frames(header: Any, file: Path) -> Iterator[_Frame]:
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
        yield _Frame(
            path=file,
            index=index if n_frames > 1 else None,
            position=position if is_placed else None,
            orientation=orientation,
            spacing=tuple(map(float, stated("PixelSpacing") or ())),
            slope=float(stated("RescaleSlope") or header.get("DoseGridScaling") or 1),
            intercept=float(stated("RescaleIntercept") or 0),
            time=next((float(time) for time in map(stated, _TIMES) if time is not None), 0),
            number=int(header.get("InstanceNumber") or 0),
        )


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
    if len(gaps) and np.linalg.norm(gaps - gap, axis=1).max() > _EVEN * np.linalg.norm(gap):
        return np.array(places).T, axes, {}, None
    affine = (
        affine_of([across * first.spacing[1], down * first.spacing[0], gap], positions[0]) if first.spacing else None
    )
    return np.array(places).T, axes, {"Z": Scale(round(gap @ normal, 6) if len(gaps) else None, "mm")}, affine


def _values(is_rescaled: bool, frame: _Frame) -> np.ndarray:
    """(Y, X) or (Y, X, 3). Rescaled values are floats, with NaN for padding."""
    with _unheard():
        header = pydicom.dcmread(frame.path, force=True, stop_before_pixels=frame.index is not None)
        syntax = _syntax(header)
        if frame.index is None:
            numbers = pixel_array(header)
        else:
            numbers = pixel_array(frame.path, index=frame.index, transfer_syntax_uid=syntax)
        if header.PhotometricInterpretation == "PALETTE COLOR":
            return apply_color_lut(numbers, header)[..., :3]
        if header.get("ModalityLUTSequence"):
            return apply_modality_lut(numbers, header)
    if not is_rescaled:
        return numbers.astype(numbers.dtype.newbyteorder("="), copy=False)
    values = (numbers * frame.slope + frame.intercept).astype(np.float32)
    return np.where(numbers == _padding(header), np.float32(np.nan), values)


def _padding(header: Any) -> int | None:
    """The stored number outside a scanner's round field of view. Files often give a signed one as unsigned."""
    padding = header.get("PixelPaddingValue")
    if not isinstance(padding, int):
        return None
    return padding - 2**16 if header.PixelRepresentation and padding >= 2**15 else padding
