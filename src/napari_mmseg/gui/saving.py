"""Ask where a file goes, and write it off the main thread."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_mmseg.core.state import Progress
from napari_mmseg.document.layers import Origin
from napari_mmseg.document.result import Result
from napari_mmseg.document.work import Work
from napari_mmseg.files.calibration import Calibration

if TYPE_CHECKING:
    from napari_mmseg.gui.widgets import Panel

LABEL_FORMATS = {"TIFF": ".tif", "NIfTI": ".nii.gz", "OME-Zarr": ".zarr"}
TABLE_FORMATS = {"Table": ".csv"}
_ENDING = re.compile(r"(\.(tif|nii|gz|zarr|png|csv|json|mmseg|stl|ply))+$")


def save(
    panel: "Panel", what: str, formats: dict[str, str], write: Callable[[Path], Iterable[Progress] | None]
) -> None:
    """`write` may be a generator of `Progress`, which can then be stopped. It may return a phrase on what it wrote."""
    session, source = panel.session, panel.work.own.require_result().source
    name = file_stem(source.name) + ".preview" * source.is_part
    path = ask_where(panel, f"Save the {what}", folder_of(panel.work), f"{name}.{what}", formats)
    if path is None:
        return

    def deliver(remark: object) -> None:
        session.say(f"Saved {path}, with {remark}." if remark else f"Saved {path}")

    session.say(f"Saving {path.name}…")
    session.chores.start(session.project, "saving", lambda: write(path), deliver)  # Closing the window waits for it.


def file_stem(name: str) -> str:
    return "".join(character if character.isalnum() or character in " ._-" else "_" for character in name)


def ask_where(parent: QWidget | None, title: str, folder: Path, name: str, formats: dict[str, str]) -> Path | None:
    """`formats` maps a description to its ending. The dialog adds the ending before it asks about replacing a file."""
    filters = {f"{kind} (*{ending})": ending for kind, ending in formats.items()}
    dialog = QFileDialog(parent, title, str(folder))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(list(filters))

    def choose_format(chosen: str) -> None:
        """Qt itself would turn .tif into .gz, where .nii.gz is meant."""
        typed = next((Path(path).name for path in dialog.selectedFiles() if not Path(path).is_dir()), name)
        dialog.setDefaultSuffix(filters[chosen])
        dialog.selectFile(_ENDING.sub("", typed) + filters[chosen])

    choose_format(next(iter(filters)))
    dialog.filterSelected.connect(choose_format)
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return path


def folder_of(work: Work) -> Path:
    """Return the folder of the current image's file, or else of the chosen image's, if it has one."""
    if (layer := work.layers.get(work.current or work.chosen)) is None:
        return Path.cwd()
    path = layer.origin.path if isinstance(layer.origin, Origin) else layer.path
    return Path(path).parent if path else Path.cwd()


def calibration_of(result: Result) -> Calibration:
    """The file's own, with its place in the world, as long as the labels still cover its pixels."""
    source, ours = result.source, Calibration.of_state(result.state, result.source.unit)
    origin = source.layer.origin
    if not isinstance(origin, Origin) or source.is_part:
        return ours
    stated = origin.calibration
    is_alike = len(stated.axes) == len(ours.axes) and stated.axes.find("T") == ours.axes.find("T")
    steps = zip(stated.spacing or [1.0] * len(stated.spatial_axes), ours.spacing or (), strict=False)
    if not is_alike:
        return ours
    if all(abs(theirs / mine - 1) < 1e-6 for theirs, mine in steps):
        return stated if source.unit is None else replace(stated, unit=ours.unit)
    return replace(stated.with_spacing(ours.spacing, ours.unit), unit=ours.unit)
