"""A project as a script sees it."""

from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.selection import MeasuredObjects
from napari_mmseg.cells.columns import ObjectSet
from napari_mmseg.core.model import Model
from napari_mmseg.core.sparse_labels import SparseLabels
from napari_mmseg.core.state import State
from napari_mmseg.document.project.file import Opened, read_project
from napari_mmseg.document.recipes import corrected_recipe
from napari_mmseg.document.work import ImageWork


class Project:
    """What was saved in the window. All but `results` describe the image whose result was on screen.

    If that image has changed since the project was saved, reading any of them raises a `ValueError`.
    """

    def __init__(self, opened: Opened) -> None:
        self._work, self._problems = opened.work, opened.problems

    @cached_property
    def result(self) -> State | None:
        """The result, with any labels that were edited by hand. It is None if nothing had been run."""
        return None if self._own.result is None else _result_of(self._own)

    @cached_property
    def results(self) -> dict[str, State]:
        """The result of every image that has one and is unchanged, by the name of its layer."""
        images = self._work.images.items()
        return {self._work.layers[image].name: _result_of(own) for image, own in images if own.result is not None}

    @property
    def model(self) -> Model | None:
        """The classes, to label other images with. Edits by hand are not part of them."""
        return self._own.model

    @property
    def strokes(self) -> np.ndarray | SparseLabels | None:
        """The strokes as a label image for `segment` or `refine`, or None. A large image has `SparseLabels`."""
        return self._work.stroke_labels() if self._own.strokes else None

    @property
    def objects(self) -> np.ndarray | None:
        """The objects as a label image, with their edits and filters, or None if none were asked for."""
        return None if self._measured is None else self._measured.objects

    @property
    def object_table(self) -> dict[str, list] | None:
        """The measurements of those objects."""
        return None if self._measured is None else self._measured.table

    @property
    def object_sets(self) -> dict[str, ObjectSet]:
        """The rings, cells and spots of those objects by name, each as its label image and its table."""
        return {} if self._measured is None else dict(self._measured.sets)

    @property
    def spot_check(self) -> dict[str, list] | None:
        """The table of the spot check, as `SpotCheck.table` gives it, or None if these labels have none."""
        return self._own.spot_check_table()

    @property
    def recipe(self) -> Recipe:
        """The recipe that repeats the work on other images."""
        self._own.require_result()
        return corrected_recipe(self._work)

    @property
    def _own(self) -> ImageWork:
        if problem := self._problems.get(self._work.current or self._work.chosen):
            raise ValueError(f"{problem}, so its result is out of date.")
        return self._work.own

    @cached_property
    def _measured(self) -> MeasuredObjects | None:
        own = self._own
        return own.objects.measure(own.painted()) if own.objects.is_wanted else None


def _result_of(own: ImageWork) -> State:
    result = own.painted()
    return result.state.with_axis_names(result.source.axis_names)


def load_project(path: str | PathLike[str]) -> Project:
    """Read a project that was saved in the window. This needs neither Qt nor a screen.

    Parameters
    ----------
    path : str or path-like
        The `.mmseg` file. Files from earlier versions open too.

    Returns
    -------
    Project
        Its results, strokes, objects and recipe.

    Raises
    ------
    ValueError
        If the file is not a project, is damaged, or comes from a newer version.
    OSError
        If an image that the project refers to is missing.

    Examples
    --------
    >>> table = class_table(load_project("study.mmseg").result)
    """
    return Project(read_project(Path(path)))
