"""Segment files one after another, going on past those that fail and those that are done."""

import errno
import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_mmseg.analysis.classes import pixel_measure
from napari_mmseg.analysis.tracks import track_figures
from napari_mmseg.batch.conditions import image_columns, plate_map_path
from napari_mmseg.batch.exporting import check_exports, export_paths, export_steps
from napari_mmseg.batch.inputs import Protected, find_images, image_sets, result_names
from napari_mmseg.batch.job import Job
from napari_mmseg.batch.ledger import Claim, Record, picture_path
from napari_mmseg.batch.recipe import Measured, channel_names_of, with_channels
from napari_mmseg.batch.report import size_counts, thickness_counts
from napari_mmseg.batch.review import evidence, write_picture
from napari_mmseg.batch.shared import fit_shared
from napari_mmseg.batch.size_units import size_units
from napari_mmseg.batch.summary import Summary
from napari_mmseg.core.pixel_size import PixelSize
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.source import open_source
from napari_mmseg.core.state import Progress, State
from napari_mmseg.files.formats import files_of, is_folder
from napari_mmseg.files.joining import NotOneImage
from napari_mmseg.files.models import write_model
from napari_mmseg.files.read import ImageFile
from napari_mmseg.files.records import to_plain
from napari_mmseg.files.tables import write_csv
from napari_mmseg.files.zarr_write import holds_labels, holds_maps
from napari_mmseg.scale.export import label_steps, object_steps
from napari_mmseg.scale.state import TiledState

SHARED_MODEL = "shared.model.json"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

Report = Callable[[str, float | None], None]


@dataclass(frozen=True)
class Outcome:
    path: Path
    status: Literal["done", "skipped", "failed"]
    message: str
    name: str = ""  # that its results start with


@dataclass(frozen=True)
class BatchProgress:
    name: str
    files_done: int
    n_files: int
    activity: str
    fraction: float | None  # of the activity, where its end is known


def segment_files(
    paths: Sequence[str | PathLike[str]],
    folder: str | PathLike[str],
    job: Job | None = None,
    on_progress: Callable[[BatchProgress], None] = lambda progress: None,
) -> Generator[Outcome, None, Callable[[], None]]:
    """Yield an outcome per image, as it is done. What would fail for all of them, a full disk included, is raised.

    The generator returns a function that writes the folder's tables and report again, as is due after a spot check.
    """
    job, folder, given = job or Job(), Path(folder), [Path(path) for path in paths]
    sets, remarks = image_sets(find_images(given, job.mask, job.series, job.stack), folder, job)
    images, job = list(sets), replace(job, sets=sets)
    if job.save_model is not None and len(images) > 1 and not job.shared:
        raise ValueError("--save-model saves one model, so with several images it needs --shared.")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"The output {folder} must be a folder, but it is a file.")
    files = [file for each in sets.values() for file in (*each.files, *each.previews)]
    parts = [part for file in (*files, *job.masks) for part in files_of(file, job.series)]
    plate_map, names = plate_map_path(job, sets.values()), result_names(sets, folder, job.series)
    columns, unmapped = image_columns(dict(zip(names, sets.values(), strict=True)), job.pattern, plate_map)
    protected = Protected(path for path in (*parts, job.model, plate_map) if isinstance(path, Path))
    protected.check([folder])
    is_of_many = len(images) > 1 or (not job.stack and any(map(is_folder, given)))
    summary = Summary(folder, job, is_of_many)
    summary.check(job.overwrite)
    protected.check(folder / name for name in summary.claims)

    def report(name: str, files_done: int, activity: str, fraction: float | None) -> None:
        on_progress(BatchProgress(name, files_done, len(images), activity, fraction))

    units = size_units(images, job, partial(report, "pixel sizes", 0))
    size_unit = next(iter(units.values()), job.size_unit)
    if job.shared:
        fitting = replace(job, size_unit=size_unit)
        shared = _with_shared_model(images, folder, fitting, protected, partial(report, "shared model", 0))
        job = replace(shared, size_unit=job.size_unit)
    # Images in the unit of the sizes keep the job as it is, so their results stay valid when others join the folder.
    worker = _Worker(folder, job, protected)
    converting = _Worker(folder, replace(job, size_unit=size_unit), protected) if units else worker
    failures = {}
    yield from (Outcome(path, "skipped", remark) for path, remark in remarks.items() if path not in sets)
    for index, (path, name) in enumerate(zip(images, names, strict=True)):
        try:
            outcome = (converting if path in units else worker).process(path, name, partial(report, path.name, index))
        except Exception as error:  # whatever a decoder raises halfway through one file must not end the batch
            if isinstance(error, OSError) and error.errno in _DISK_FULL:
                raise OSError(f"The disk of {folder} is full. Make room and run again to go on from here.") from error
            outcome = Outcome(path, "failed", describe(error))
            failures[name] = path.name, outcome.message
        notes = outcome.message, remarks.get(path), "the plate map has no row for it" * (name in unmapped)
        yield replace(outcome, name=name, message="; ".join(filter(None, notes)))
    summary.write(failures, converting.job, columns)

    def write_again() -> None:
        later = Summary(folder, converting.job, is_of_many)
        later.check(overwrite=False)
        later.write(failures, converting.job, columns)

    return write_again


def describe(error: BaseException) -> str:
    """One line for users."""
    if isinstance(error, MemoryError):
        text = "The memory ran out. Give a lower --memory, so that the image is done in tiles."
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    else:
        text = str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())


class _Worker:
    def __init__(self, folder: Path, job: Job, protected: Protected) -> None:
        self.folder, self.job, self.protected = folder, job, protected
        if (model := job.fitted) is not None and job.objects is not None:
            job.objects.fixed_labels(model)  # a class that the model lacks is one error, not one per file

    def process(self, path: Path, name: str, report: Report) -> Outcome:
        report("reading", None)
        if not path.exists():
            raise ValueError("There is no such file.")
        job, folder, files = self.job, self.folder, self.job.files(path)
        if files.problem:
            raise NotOneImage(files.problem)
        outputs = {
            "labels": folder / f"{name}.labels{job.label_ending(path)}",
            "classes": folder / f"{name}.classes.csv",
        }
        csvs = {"objects": job.objects, "thickness": job.thickness}
        outputs |= job.extra_paths(folder, name, job.map_ending)
        outputs |= {kind: folder / f"{name}.{kind}.csv" for kind, is_wanted in csvs.items() if is_wanted}
        outputs |= {"object labels": folder / f"{name}.objects.tif"} if job.objects else {}
        for kind in job.set_kinds:
            outputs |= {kind: folder / f"{name}.{kind}.csv", f"{kind} labels": folder / f"{name}.{kind}.tif"}
        outputs |= export_paths(job, folder, name)
        outputs |= {} if job.save_model is None else {"model": job.save_model}
        frames = folder / f"{name}.frames.csv"
        claim = Claim(folder, name, path, job.content(path), job.terms_for(path))
        if claim.matches and claim.old is not None and not claim.old.review:
            claim.is_misread = _is_misread(claim.old.table, job.open(path))
        # Another display changes no number, so it only has the figure drawn again, and needs no leave to overwrite.
        is_drawn = "figure" not in job.exports or (claim.old or Record()).review.get("display") == to_plain(job.display)
        if is_drawn and claim.is_done([*outputs.values(), *([frames] if claim.has(frames) else [])]):
            return Outcome(path, "skipped", "done already, from the same data with the same settings")
        image = job.open(path)
        layout = job.framed(open_source(image.data, **image.arguments)).layout
        outputs |= {} if layout.time_axis is None else {"frames": frames}
        job.check_extras_for(layout)
        check_exports(job, layout, image)
        _prepare(claim, list(outputs.values()), job, self.protected)
        for step in job.states(image, job.tiled):
            if isinstance(step, State):
                state = step
                report(f"iteration {state.iteration}", None)
            else:
                report(step.activity, step.fraction)
        if isinstance(state.image.inside, np.ndarray):
            outputs["picture"] = picture_path(folder, name)
            outputs["picture"].parent.mkdir(exist_ok=True)
        with claim.publishing(list(outputs.values())) as temporaries:
            measured = _write(dict(zip(outputs, temporaries, strict=True)), state, image, job, claim, report)
        tables, remarks = measured.tables, "".join(f", with {remark}" for remark in measured.remarks)
        count = f"{state.n_classes} class{'es' * (state.n_classes != 1)}"
        if job.objects is not None:
            count += f" and {len(tables['objects']['object'])} object{'s' * (len(tables['objects']['object']) != 1)}"
        count += "".join(
            f", {n} {noun[:-1] if n == 1 else noun}" for noun, n in track_figures(tables.get("objects", {})).items()
        )
        matched = f", at {state.image.gain:.3g} times the model's scale" * (state.image.gain != 1)
        joined = f" from {files.description}" * (len(files.files) > 1)
        return Outcome(
            path, "done", f"{count} in {image.outline}{joined}{matched}{remarks}, saved as {outputs['labels']}"
        )


def _write(paths: dict[str, Path], state: State, image: ImageFile, job: Job, claim: Claim, report: Report) -> Measured:
    """Write all of one image's results, and return what was measured."""
    names = image.channel_names
    # The classes of tiles are measured as they are written. Objects and thickness need all the labels first.
    measuring = job.measuring(state, image.unit, names, claim.checkpoint)
    measured = _followed(measuring, report) if job.objects or job.thickness or job.corrections else None
    corrected = state if measured is None else measured.result
    if "model" in paths:
        chosen = with_channels(open_source(image.data, **image.arguments), names, job.channels)
        model = state.model.described(channel_names_of(chosen, names), PixelSize.of(state.image, image.unit))
        write_model(model, paths["model"])
    if isinstance(state, TiledState) and job.reads_labels:
        _followed(state.keep_labels(claim.checkpoint), report)
    _followed(label_steps(paths["labels"], corrected, image.calibration, claim.checkpoint), report)
    measured = measured or _followed(measuring, report)
    measured = _followed(job.extra_steps(paths, measured, image), report)
    for kind, table in measured.tables.items():
        write_csv(paths[kind], table)
    claim.new.table, claim.new.review = measured.tables["classes"], evidence(measured, image.outline)
    claim.new.review["figures"] = {key: None if np.isnan(value) else value for key, value in measured.figures.items()}
    if measured.objects is not None:
        _followed(object_steps(paths["object labels"], measured.objects, image.calibration), report)
        claim.new.review["sizes"] = size_counts(measured.tables["objects"])
    for kind, (labels, table) in zip(job.set_kinds, measured.sets.values(), strict=True):
        write_csv(paths[kind], table)
        labels = labels.astype(np.uint16) if labels.max() < 2**16 else labels
        _followed(object_steps(paths[f"{kind} labels"], labels, image.calibration), report)
    if "thickness" in measured.tables:
        claim.new.review["thickness"] = thickness_counts(measured.tables["thickness"])
    _followed(export_steps(job, paths, measured, image), report)
    claim.new.review |= {"display": to_plain(job.display)} if "figure" in job.exports else {}
    if "picture" in paths:
        write_picture(paths["picture"], measured)
    return measured


def _followed(steps: Iterator[Progress], report: Report) -> Any:
    """Report the progress of long work, and return its result."""
    while True:
        try:
            progress = next(steps)
        except StopIteration as stop:
            return stop.value
        report(progress.activity, progress.fraction)


def _is_misread(table: dict[str, list], image: ImageFile) -> bool:
    """Whether an old class table is at odds with the pixel size, the pixels or the mean that the file has now."""
    source = open_source(image.data, **image.arguments)
    heading, pixel = pixel_measure(source.layout, image.unit)
    pixels = np.array(table.get("pixels", ()))
    if heading not in table or not np.allclose(table[heading], pixels * pixel, 1e-6, 0):
        return True
    if not isinstance(image.data, np.ndarray):
        return False
    whole = source.whole()
    means = [np.nan_to_num(np.array(table[name], float)) @ pixels for name in table if name.startswith("mean")]
    now = [plane.sum(dtype=np.float64, where=whole.inside) for plane in whole.channels]
    return pixels.sum() != whole.inside.sum() or len(means) != len(now) or not np.allclose(means, now, 1e-4)


def _with_shared_model(images: Sequence[Path], folder: Path, job: Job, protected: Protected, report: Report) -> Job:
    """The job of applying the shared model. An interrupted run's model is used again."""
    path = job.save_model or folder / SHARED_MODEL
    marks = sorted(job.content(image) for image in images if image.exists())
    claim = Claim(folder, SHARED_MODEL, None, hashlib.sha256("".join(marks).encode()).hexdigest(), job.terms_for())
    if not claim.is_done([path]):
        _prepare(claim, [path], job, protected)
        model = fit_shared(images, job, report)
        with claim.publishing([path]) as (temporary,):
            write_model(model, temporary)
    plain = Settings(threads=job.settings.threads)
    return replace(job, shared=False, save_model=None, model=path, settings=plain)


def _prepare(claim: Claim, outputs: list[Path], job: Job, protected: Protected) -> None:
    """Refuse now whatever would be refused after the fit."""
    protected.check(outputs)
    claim.check(outputs, job.overwrite, job.update)
    claim.folder.mkdir(parents=True, exist_ok=True)
    for output in outputs:
        if not output.parent.is_dir():
            raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
        if output.is_dir() and not claim.has(output) and not (holds_labels(output) or holds_maps(output)):
            raise ValueError(f"Cannot write {output}: a folder has that name.")
