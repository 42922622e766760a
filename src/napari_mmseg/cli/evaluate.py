"""`mmseg evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from napari_mmseg.api import segment
from napari_mmseg.batch.inputs import Protected
from napari_mmseg.cli.options import settings_of, with_settings
from napari_mmseg.core.settings import Settings
from napari_mmseg.evaluation.cases import Case, find_cases
from napari_mmseg.evaluation.references import AXES, read_references, read_segmentation
from napari_mmseg.files.formats import files_of, is_image
from napari_mmseg.files.read import in_order, read_image
from napari_mmseg.files.tables import write_csv
from napari_mmseg.scores import mean_of_known, region_scores


@with_settings
def evaluate(
    source: Annotated[
        Path, typer.Argument(help="A label image or a folder of them. With --preset, the images to segment first.")
    ],
    references: Annotated[
        list[Path] | None,
        typer.Argument(help="Reference files, or folders in which they are found by name.", show_default=False),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write the table to this CSV file.", metavar="FILE")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file if it exists.")] = False,
    zero_is_label: Annotated[
        bool, typer.Option("--zero-is-label", help="Score the pixels that are 0 in a reference, as one more region.")
    ] = False,
    **settings: Any,
) -> None:
    """Score labels against references: PRI, VI in bits, GCE, BDE in pixels, and covering.

    A BSDS300 or BSDS500 folder can be given as it is distributed: mmseg evaluate BSDS500/data --preset photo
    """
    if settings["preset"] is None and any(value is not None for value in settings.values()):
        raise ValueError("Settings apply only when images are segmented first. Add --preset.")
    chosen = settings_of(settings) if settings["preset"] else None
    _check_output(output, overwrite)
    cases = find_cases(source, references or [], "image" if chosen else "labels")
    if output is not None:
        inputs = (part for case in cases for path in (case.path, *case.references) for part in _files_of(path))
        Protected(inputs).check([output])
    width = max(len("mean"), *(len(_shown(case.name)) for case in cases))
    rows: list[dict[str, float]] = []
    partly_labelled = 0
    for case in cases:
        labels = _labels(case, chosen)
        truths = [truth for path in case.references for truth in read_references(path, labels.shape, zero_is_label)]
        partly_labelled += not all(truth.all() for truth in truths)
        rows.append(region_scores(labels, truths) | {"references": len(truths)})
        if len(rows) == 1:
            print("name".ljust(width) + "".join(f"{score:>12}" for score in rows[0]))
        _print_row(_shown(case.name).ljust(width), rows[-1])
    columns = {score: [row[score] for row in rows] for score in rows[0]}
    if len(rows) > 1:
        _print_row("mean".ljust(width), {score: mean_of_known(values) for score, values in columns.items()})
    if partly_labelled:
        print("Pixels that are 0 in a reference were not scored. If 0 is the background, add --zero-is-label.")
    if output is not None:
        write_csv(output, {"name": [case.name for case in cases], **columns})


def _check_output(output: Path | None, overwrite: bool) -> None:
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise ValueError(f"--output must be a file in a folder that exists, not {output}.")
    if is_image(output):
        raise ValueError(f"--output is a CSV table, so it cannot be named as an image: {output}.")
    if output.exists() and not overwrite:
        raise ValueError(f"{output} exists. Add --overwrite to replace it.")


def _files_of(path: Path) -> list[Path]:
    return list(files_of(path, None)) if is_image(path) else [path]


def _labels(case: Case, settings: Settings | None) -> np.ndarray:
    if settings is None:
        return read_segmentation(case.path)
    try:
        image = read_image(case.path)
        labels = np.asarray(segment(image.data, **image.arguments, **settings.model_dump()).labels)
        return in_order(labels, image.calibration.axes, AXES)
    except ValueError as error:
        raise ValueError(f"{case.path}: {error}") from error


def _shown(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name)


def _print_row(name: str, row: dict[str, float]) -> None:
    cells = (f"{value:12d}" if isinstance(value, int) else f"{value:12.3f}" for value in row.values())
    print(name + "".join(cells), flush=True)
