"""`mmseg segment`."""

import atexit
import gc
import os
import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_mmseg.batch.extras import MeshFormat, SliceAxis
from napari_mmseg.batch.job import Job, LabelFormat
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import load_recipe
from napari_mmseg.batch.run import segment_files
from napari_mmseg.batch.selection import Objects
from napari_mmseg.cli.options import settings_of, with_settings
from napari_mmseg.cli.progress import printable, progress_display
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
    pattern: Annotated[
        str | None,
        _option('How the files are named, such as "{well}_{channel}". With "*", each file is an image by itself.'),
    ] = None,
    plate_map: Annotated[
        Path | None, _option("A CSV file that gives each well or image its conditions, for the tables and the report.")
    ] = None,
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
    track: Annotated[bool, _option("Link the objects of a time-lapse, divisions included.", "--track")] = False,
    max_step: Annotated[
        float | None, _option("How far a tracked object may move in a frame, beyond what its motion suggests.")
    ] = None,
    figure: Annotated[
        bool, _option("Also write the image with outlines, a legend and a scale bar.", "--figure")
    ] = False,
    geojson: Annotated[bool, _option("Also write the objects as GeoJSON, for QuPath.", "--geojson")] = False,
    rois: Annotated[bool, _option("Also write the objects as a ROI set, for Fiji.", "--rois")] = False,
    thickness: Annotated[bool, _option("Also measure each class's thickness or pore size.", "--thickness")] = False,
    recipe: Annotated[Path | None, _option("Do what this saved recipe holds. Other options replace its own.")] = None,
    format: Annotated[
        LabelFormat | None, _option("Of the labels. NIfTI and Zarr stay so if unset; the rest become TIFF.")
    ] = None,
    posterior: Annotated[bool, _option("Also write each class's probability.", "--posterior")] = False,
    overlay: Annotated[bool, _option("Also write the classes in colour over the image.", "--overlay")] = False,
    partial_volumes: Annotated[
        bool,
        _option("Add each class's share with the mixed voxels at its borders counted in part.", "--partial-volumes"),
    ] = False,
    fractions: Annotated[
        bool, _option("Also write the fraction of each voxel that each class fills.", "--fractions")
    ] = False,
    unshaded: Annotated[bool, _option("Also write the image with its shading removed.", "--unshaded")] = False,
    map_format: Annotated[
        LabelFormat | None, _option("Of the posterior, the fractions and the unshaded image. [default: tif]")
    ] = None,
    connectivity: Annotated[
        bool, _option("Add the share of each class that connects opposite faces.", "--connectivity")
    ] = False,
    slice_shares: Annotated[
        SliceAxis | None, _option("Also write each class's share slice by slice along this axis.")
    ] = None,
    mesh: Annotated[
        str | None, _option("Also write the surface of a class, given as for --objects.", metavar="CLASS")
    ] = None,
    mesh_object: Annotated[
        int | None, _option("Also write the surface of this one of the objects.", metavar="NUMBER")
    ] = None,
    mesh_step: Annotated[
        int | None, _option("The mesh's coarseness in voxels. If unset, it gets at most about a million triangles.")
    ] = None,
    mesh_frame: Annotated[int | None, _option("The frame of a time-lapse, from 0, that the mesh is of.")] = None,
    mesh_format: Annotated[MeshFormat | None, _option("Of the mesh. [default: stl]")] = None,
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
        str | None, _option("Label and measure the tiles on the dask cluster at this address.", metavar="ADDRESS")
    ] = None,
    **settings: Any,
) -> None:
    """Write NAME.labels.tif and NAME.classes.csv for each image, and tables and report.html for several.

    Run the same command again to go on after an interruption.
    """
    base = Recipe() if recipe is None else load_recipe(recipe)
    has_model = (model or base.model) is not None
    border = "sides" if drop_sides else drop_border or None
    limits = {"min_size": min_size, "max_size": max_size, "drop_border": border}
    exports = [name for name, is_wanted in (("figure", figure), ("geojson", geojson), ("rois", rois)) if is_wanted]
    given = {
        "settings": settings_of(({} if has_model else _stated(base.settings)) | _given(settings)),
        "axes": axes,
        "series": series,
        "pattern": pattern,
        "plate_map": plate_map and (plate_map.absolute() if plate_map.exists() else plate_map),
        "spacing": None if spacing is None else _numbers(spacing),
        "unit": unit,
        "channels": None if channels is None else tuple(map(_number_or_name, channels.split(","))),
        "model": model,
        "corrections": None if model is None else (),
        "objects": _objects(base.objects, objects, splitting, **limits, track=track or None, max_step=max_step),
        "exports": tuple(dict.fromkeys([*base.exports, *exports])),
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
        partial_volumes=partial_volumes,
        fractions=fractions,
        unshaded=unshaded,
        map_format=map_format,
        connectivity=connectivity,
        slice_shares=slice_shares,
        mesh=None if mesh is None else _classes(mesh),
        mesh_object=mesh_object,
        mesh_step=mesh_step,
        mesh_frame=mesh_frame,
        mesh_format=mesh_format,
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
        for outcome in segment_files(images, output, job, contexts.enter_context(progress_display())):
            counts[outcome.status] += 1
            failed = outcome.status == "failed"
            line = f"{'mmseg: ' * failed}{outcome.path}: {outcome.message}"
            print(printable(line), file=sys.stderr if failed else sys.stdout, flush=True)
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


def _classes(text: str) -> int | str | tuple[int, ...]:
    is_list = "," in text and all(part.strip().isdecimal() for part in text.split(","))
    return tuple(map(int, text.split(","))) if is_list else _number_or_name(text)


def _objects(base: Objects | None, label: str | None, splitting: float | None, **limits: Any) -> Objects | None:
    changes = _given(limits)
    if splitting is not None:
        changes |= {"splitting": splitting, "split_touching": splitting > 0}
    if label is not None:
        return replace(base or Objects(1), label=_classes(label), **changes)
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
