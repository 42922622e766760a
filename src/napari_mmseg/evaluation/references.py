"""The segmentations in one file: a label image, a stack with a page per person, or either Berkeley format."""

from pathlib import Path

import numpy as np

from napari_mmseg.files.read import read_labels
from napari_mmseg.files.text import decoded

BERKELEY_SUFFIXES = (".mat", ".seg")
AXES = "TZCYX"  # all labels are compared in this order, whichever their file stores them in


def read_references(path: Path, shape: tuple[int, ...], zero_is_label: bool) -> list[np.ndarray]:
    """Label images of this shape, in which 0 is unlabelled.

    In a mask, which has one value beside 0, the 0 is the background and so a label.
    """
    stack = _read_seg(path, shape) if path.suffix.lower() == ".seg" else read_segmentation(path)
    if stack.shape != shape and stack.shape[1:] != shape:
        raise ValueError(f"The reference {path} has shape {stack.shape}, but the labels have {shape}.")
    references = []
    for page in stack.reshape(-1, *shape):
        values, ranks = np.unique(page, return_inverse=True)
        all_count = zero_is_label or np.count_nonzero(values) <= 1
        references.append(ranks + 1 if all_count else page)
    return references


def read_segmentation(path: Path) -> np.ndarray:
    try:
        labels = _read_mat(path) if path.suffix.lower() == ".mat" else np.asarray(read_labels(path, AXES))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if labels.dtype.kind == "f" and not (labels == np.round(labels)).all():
        raise ValueError(f"{path} is not a label image: it has values that are not whole numbers.")
    return labels


def _read_mat(path: Path) -> np.ndarray:
    """BSDS500: a cell per person, in a variable named groundTruth."""
    from scipy.io import loadmat

    with path.open("rb") as file:
        try:
            return np.array([person["Segmentation"][0, 0] for person in loadmat(file)["groundTruth"].ravel()])
        except Exception as error:  # a damaged file, or another layout, fails in many ways
            raise ValueError("It is not a BSDS500 file with groundTruth{n}.Segmentation.") from error


def _read_seg(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """BSDS300: a header, the line `data`, then runs as: segment, row, first column, last column, all from 0."""
    lines = [line.partition("#")[0].split() for line in decoded(path.read_bytes()).splitlines()]
    try:
        start = lines.index(["data"])
        header = {words[0]: words[1] for words in lines[:start] if len(words) > 1}
        size = int(header["height"]), int(header["width"])
        runs = [(int(s), int(row), int(first), int(last)) for s, row, first, last in filter(None, lines[start + 1 :])]
    except (KeyError, ValueError) as error:
        raise ValueError(f"{path} is not a BSDS300 segmentation in the format `ascii cr`.") from error
    if size != shape:
        raise ValueError(f"The reference {path} has shape {size}, but the labels have {shape}.")
    labels = np.zeros(size, int)
    for segment, row, first, last in runs:
        if not (0 <= segment < labels.size and 0 <= row < size[0] and 0 <= first <= last < size[1]):
            raise ValueError(f"{path} is damaged: a run lies outside the image.")
        labels[row, first : last + 1] = segment + 1
    if not labels.all():
        raise ValueError(f"{path} is damaged: it does not cover the image.")
    return labels
