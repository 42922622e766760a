"""`mmseg segment`."""

import atexit
import gc
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_mmseg.batch.job import Job, LabelFormat
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import load_recipe
from napari_mmseg.batch.run import BatchProgress, segment_files
from napari_mmseg.batch.selection import Objects
from napari_mmseg.cli.options import settings_of, with_settings
from napari_mmseg.core.limits import MEMORY_VARIABLE, memory_limit
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.workers import connected


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


@with_settings
def segment(
    images: Annotated[
        list[Path], typer.Argument(help="Images, as the instrument or a program wrote them, or folders of them.")
    ],
    output: Annotated[Path, _option("The folder for the results.", "--output", "-o", metavar="FOLDER")],
    axes: Annotated[
        str | None, _option("What each axis is, such as ZYX, TYX or YXC, where the file does not say or is wrong.")
    ] = None,
    series: Annotated[int | None, _option("Which image, from 0, of a file that holds several.")] = None,
    stack: Annotated[bool, _option("Read each folder of numbered slices as one volume.", "--stack")] = False,
    spacing: Annotated[
        str | None,
        _option("The pixel size, in place of the file's: one number, or one per axis, as 2,0.5,0.5 for ZYX."),
    ] = None,
    unit: Annotated[
        str | None, _option("The unit of --spacing, such as um. Alone, it converts the file's pixel size.")
    ] = None,
    mask: Annotated[
        Path | None,
        _option("An image that is 0 wherever pixels are to be left out, or a folder of them, named as the images are."),
    ] = None,
    channels: Annotated[
        str | None, _option("The channels to segment, by name or from 1, such as DAPI or 1,3. All are measured.")
    ] = None,
    objects: Annotated[
        str | None,
        _option(
            "Count and measure the objects of a class: its label or name, bright or dark. 2,3 joins two.",
            metavar="CLASS",
        ),
    ] = None,
    splitting: Annotated[
        float | None, _option("How readily touching objects are split, from 0 for never to 1. [default: 0.5]")
    ] = None,
    min_size: Annotated[float | None, _option("Leave out objects below this area or volume.")] = None,
    max_size: Annotated[float | None, _option("Leave out objects above this area or volume.")] = None,
    drop_border: Annotated[
        bool, _option("Leave out objects at the edge of the image or mask.", "--drop-border")
    ] = False,
    drop_sides: Annotated[
        bool, _option("As --drop-border, but keep objects in the first and last slice of a stack.", "--drop-sides")
    ] = False,
    thickness: Annotated[bool, _option("Also measure each class's thickness or pore size.", "--thickness")] = False,
    recipe: Annotated[Path | None, _option("Do what this saved recipe holds. Other options replace its own.")] = None,
    format: Annotated[
        LabelFormat | None, _option("Of the labels. NIfTI and Zarr stay so if unset; the rest become TIFF.")
    ] = None,
    posterior: Annotated[bool, _option("Also write each class's probability.", "--posterior")] = False,
    overlay: Annotated[bool, _option("Also write the classes in colour over the image.", "--overlay")] = False,
    overwrite: Annotated[
        bool, _option("Replace results that were made from other data or with other settings.", "--overwrite")
    ] = False,
    shared: Annotated[
        bool, _option("Fit one model to all the images, so that a label means the same in each.", "--shared")
    ] = False,
    model: Annotated[Path | None, _option("Apply this saved model, and fit nothing.")] = None,
    save_model: Annotated[Path | None, _option("Save the model of one image, or the shared one.")] = None,
    memory: Annotated[
        str | None, _option("The memory to stay within, such as 8GiB. Half of the machine's if unset.")
    ] = None,
    tiled: Annotated[bool, _option("Work in tiles even if the image fits in memory.", "--tiled")] = False,
    scheduler: Annotated[
        str | None, _option("Label the tiles on the dask cluster at this address.", metavar="ADDRESS")
    ] = None,
    **settings: Any,
) -> None:
    """Write NAME.labels.tif and NAME.classes.csv for each image, and summary.csv and report.html for several.

    Run the same command again to go on after an interruption.
    """
    base = Recipe() if recipe is None else load_recipe(recipe)
    has_model = (model or base.model) is not None
    border = "sides" if drop_sides else drop_border or None
    given = {
        "settings": settings_of(({} if has_model else _stated(base.settings)) | _given(settings)),
        "axes": axes,
        "series": series,
        "spacing": None if spacing is None else _numbers(spacing),
        "unit": unit,
        "channels": None if channels is None else tuple(map(_number_or_name, channels.split(","))),
        "model": model,
        "corrections": None if model is None else (),
        "objects": _objects(base.objects, objects, splitting, min_size=min_size, max_size=max_size, drop_border=border),
        "thickness": thickness or None,
    }
    job = Job.of(
        base,
        **_given(given),
        stack=stack,
        mask=mask,
        shared=shared,
        save_model=save_model,
        format=format,
        posterior=posterior,
        overlay=overlay,
        tiled=tiled or scheduler is not None,
        overwrite=overwrite,
    )
    if memory is not None:
        os.environ[MEMORY_VARIABLE] = memory
    memory_limit()  # a bad value is one error, not one per file
    atexit.register(gc.freeze)  # collecting numba's objects on the way out would take a sixth of a short run
    counts: Counter[str] = Counter()
    with ExitStack() as contexts:
        if scheduler is not None:
            contexts.enter_context(connected(scheduler))
        for outcome in segment_files(images, output, job, contexts.enter_context(_progress_bar())):
            counts[outcome.status] += 1
            failed = outcome.status == "failed"
            line = f"{'mmseg: ' * failed}{outcome.path}: {outcome.message}"
            print(_printable(line), file=sys.stderr if failed else sys.stdout, flush=True)
    if counts.total() > 1:
        print(", ".join(f"{count} {status}" for status, count in sorted(counts.items())))
    raise typer.Exit(1 if counts["failed"] else 0)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _stated(settings: Settings) -> dict[str, Any]:
    stated = {name: value for name, value in settings.overrides().items() if name in PRESETS[settings.preset].settings}
    return stated | {"preset": settings.preset}


def _number_or_name(text: str) -> int | str:
    return int(text) if text.strip().isdecimal() else text.strip()


def _objects(base: Objects | None, label: str | None, splitting: float | None, **limits: Any) -> Objects | None:
    changes = _given(limits)
    if splitting is not None:
        changes |= {"splitting": splitting, "split_touching": splitting > 0}
    if label is not None and "," in label and all(part.strip().isdecimal() for part in label.split(",")):
        return replace(base or Objects(1), label=tuple(map(int, label.split(","))), **changes)
    if label is not None:
        return replace(base or Objects(1), label=_number_or_name(label), **changes)
    if base is None and changes:
        option = "drop_sides" if changes.get("drop_border") == "sides" else next(iter(changes))
        raise ValueError(f"--{option.replace('_', '-')} applies to objects. Add --objects CLASS.")
    return base and replace(base, **changes)


def _numbers(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(part) for part in text.split(","))
    except ValueError:
        numbers = ()
    # "0,5" is a decimal comma, and no pixel has a size of 0.
    if not numbers or 0 in numbers:
        raise ValueError(
            f"--spacing takes positive numbers with a decimal point, such as 0.5 or 2,0.5,0.5, not {text}."
        )
    return numbers


def _printable(line: str) -> str:
    """A file's name may hold characters that the terminal cannot show, or would obey."""
    shown = "".join(character if character.isprintable() else "?" for character in line)
    return shown.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8")


@contextmanager
def _progress_bar() -> Iterator[Callable[[BatchProgress], None]]:
    """On a terminal alone, so that logs hold one line per file."""
    if not sys.stderr.isatty():
        yield lambda progress: None
        return
    from rich import progress as bars
    from rich.console import Console

    text = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(), text)
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        files, step = bar.add_task("", visible=False), bar.add_task("", total=None)
        stage: tuple[int, str | None] = (0, None)

        def show(now: BatchProgress) -> None:
            nonlocal step, stage
            count = f"{now.files_done} of {now.n_files} files"
            bar.update(files, total=now.n_files, completed=now.files_done, description=count, visible=now.n_files > 1)
            doing = _printable(f"{now.name}: {now.activity}")
            # rich cannot take a task's total away again, nor forget its speed.
            if stage != (stage := (now.files_done, None if now.fraction is None else now.activity)):
                bar.remove_task(step)
                step = bar.add_task(doing, total=None if now.fraction is None else 1)
            bar.update(step, completed=now.fraction or 0, description=doing)

        yield show
