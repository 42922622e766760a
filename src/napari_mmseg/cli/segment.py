"""`mmseg segment`."""

import atexit
import gc
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_mmseg.batch.job import Job, LabelFormat
from napari_mmseg.batch.run import Progress, segment_files
from napari_mmseg.cli.options import settings_of, with_settings
from napari_mmseg.core.limits import MEMORY_VARIABLE, memory_limit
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
    """Write NAME.labels.tif and NAME.classes.csv for each image, and summary.csv for several.

    Run the same command again to go on after an interruption.
    """
    job = Job(
        settings_of(settings),
        axes=axes,
        series=series,
        stack=stack,
        spacing=None if spacing is None else _numbers(spacing),
        unit=unit,
        mask=mask,
        shared=shared,
        model=model,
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
def _progress_bar() -> Iterator[Callable[[Progress], None]]:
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

        def show(now: Progress) -> None:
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
