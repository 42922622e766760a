"""One unit for the size limits of a batch whose images state their pixel sizes in different units."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_mmseg.analysis.units import common_unit
from napari_mmseg.batch.job import Job
from napari_mmseg.batch.recipe import Recipe


def size_units(images: Sequence[Path], job: Job, report: Callable[[str, float | None], None]) -> dict[Path, str]:
    """Return the unit of the job's sizes for each image that has another unit itself.

    It is empty if the job has no sizes or states their unit, and the images are then not read.
    """
    if len(images) < 2 or not job.has_sizes or job.unit or job.size_unit:
        return {}
    units: dict[Path, str | None] = {}
    for index, path in enumerate(images):
        report("reading", index / len(images))
        with suppress(Exception):  # A file that cannot be read is reported when its turn comes.
            units[path] = Recipe.open(job, job.files(path)).unit
    common = common_unit(units.values())
    return {} if common is None else {path: common for path, unit in units.items() if unit != common}
