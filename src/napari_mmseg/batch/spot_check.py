"""One spot check for all the results of a batch, which are read from their label images."""

from collections.abc import Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_mmseg.batch.ledger import Record, fingerprint
from napari_mmseg.batch.stored_answers import answers_path, class_names, label_file, read_answers, write_answers
from napari_mmseg.batch.summary import comparable
from napari_mmseg.core.regions import Region, cover, grown
from napari_mmseg.core.source import load_region
from napari_mmseg.core.state import Progress, Steps
from napari_mmseg.files.formats import read_stored
from napari_mmseg.methods.base import outcome
from napari_mmseg.spot_check.drawing import check_count, drawn, strata_in, stratum_sizes
from napari_mmseg.spot_check.estimation import PointSample
from napari_mmseg.volumes.blocks import BLOCK_PIXELS

_AXES = "TZYX"


class Point(NamedTuple):
    """A pixel of one image of a batch. Along an axis that the image lacks, its index is 0."""

    result: str  # the name that the image's results start with
    file: Path
    t: int
    z: int
    y: int
    x: int


class FolderSpotCheck:
    """A `SpotCheck` of all the results in a batch's folder together.

    If answers were saved for the same labels, the check goes on with their points, whatever `n_points` and `seed` are.

    Parameters
    ----------
    folder : str or path-like
        The folder of results.
    n_points : int
        How many points to draw.
    seed : int
        The seed that decides the points.

    Attributes
    ----------
    points : list of Point
        The points in random order. Each has the `result`'s name, the image's `file`, and `t`, `z`, `y` and `x`.
    answers : list of int
        The answers that have been saved.

    Raises
    ------
    ValueError
        If the folder has no results, their classes differ, or a label image has been edited.

    Examples
    --------
    >>> check = FolderSpotCheck("results")
    >>> check.save([true_label_at(point) for point in check.points])
    >>> table = check.table()
    """

    sample: PointSample

    def __init__(self, folder: str | PathLike[str], n_points: int = 100, seed: int = 0) -> None:
        outcome(self._start(Path(folder), n_points, seed))

    @classmethod
    def steps(cls, folder: Path, n_points: int) -> Steps[Self]:
        """Yield the progress of drawing the points, and return the check."""
        check = cls.__new__(cls)
        yield from check._start(folder, n_points, 0)
        return check

    def save(self, answers: ArrayLike) -> None:
        """Keep these answers in the folder. The next batch there puts their figures into its tables and its report.

        Parameters
        ----------
        answers : array_like of int
            The true labels at the first of `points`, as for `SpotCheck.table`. They replace any earlier answers.
        """
        checked = self.sample.checked(answers)
        write_answers(self._path, self.sample, checked)
        self.answers = checked

    def table(self) -> dict[str, list]:
        """Return the columns of `SpotCheck.table` for the saved answers. The shares are of all the labelled pixels."""
        return self.sample.table(self.answers, self.names)

    def _start(self, folder: Path, n_points: int, seed: int) -> Steps[None]:
        check_count(n_points)
        self.records = dict(sorted(comparable(folder, None)[0].items()))
        if not self.records:
            raise ValueError(f"{folder} has no results to check, or has those of several models.")
        self.names, self._path = class_names(self.records), answers_path(folder, self.records)
        if self._path.exists():
            self.sample, self.answers = read_answers(self._path)
        else:
            self.sample = yield from _sample_steps(folder, self.records, len(self.names), n_points, seed)
            self.answers = []
        images = [(name, (folder / record.source).resolve()) for name, record in self.records.items()]
        self.points = [Point(*images[number], *index) for number, *index in self.sample.points.tolist()]


class _LabelImage(NamedTuple):
    labels: Any  # Its axes are one of length 1, which stands for the image, and then TZYX.
    couplings: tuple[float, ...]

    @classmethod
    def read(cls, path: Path) -> "_LabelImage":
        stored = read_stored(path, None)
        letters = [letter for letter, size in zip(stored.axes, stored.data.shape, strict=True) if size > 1]
        labels = stored.data.squeeze().transpose([letters.index(letter) for letter in _AXES if letter in letters])
        steps = {letter: stored.calibration.steps.get(letter, 1.0) for letter in letters if letter != "T"}
        couplings = (min(steps.values()) / steps[letter] if letter in steps else 0.0 for letter in _AXES)
        return cls(labels[None, *(slice(None) if letter in letters else None for letter in _AXES)], (0.0, *couplings))

    def strata(self, region: Region) -> np.ndarray:
        return strata_in(region, lambda part: load_region(self.labels, part), self.labels.shape, self.couplings)


def _sample_steps(
    folder: Path, records: Mapping[str, Record], n_classes: int, n_points: int, seed: int
) -> Steps[PointSample]:
    """Return a sample whose points are the number of an image and an index along each of TZYX."""
    paths = [folder / label_file(name, record) for name, record in records.items()]
    read = lru_cache(maxsize=1)(_LabelImage.read)
    regions: list[Region] = []
    per_block = []
    for number, (path, record) in enumerate(zip(paths, records.values(), strict=True)):
        if not path.exists() or fingerprint(path) != record.outputs[path.name]:
            raise ValueError(f"{path} has been changed since it was written, so the tables are not of its labels.")
        shape = read(path).labels.shape
        blocks = cover(shape, grown((1,) * len(shape), shape, BLOCK_PIXELS))
        for done, block in enumerate(blocks):
            yield Progress("finding the borders", (number + done / len(blocks)) / len(paths))
            per_block.append(stratum_sizes(read(path).strata(block), n_classes))
            regions.append((slice(number, number + 1), *block[1:]))

    def strata_of_block(number: int) -> np.ndarray:
        image, *block = regions[number]
        return read(paths[image.start]).strata((slice(0, 1), *block))

    return (yield from drawn(per_block, regions, strata_of_block, n_points, seed))
