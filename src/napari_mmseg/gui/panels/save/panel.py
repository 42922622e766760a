"""Results out, and models in and out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QApplication

from napari_mmseg.analysis.classes import class_table, frame_table
from napari_mmseg.batch.recipe_file import save_recipe
from napari_mmseg.core.state import Progress
from napari_mmseg.document.commands.fits import carry_to_chosen
from napari_mmseg.document.recipes import corrected_recipe, named_model, recipe_of
from napari_mmseg.document.scripts import script_of
from napari_mmseg.files.models import write_model
from napari_mmseg.files.tables import write_csv
from napari_mmseg.files.write import write_labels
from napari_mmseg.gui.channel_display import display_of
from napari_mmseg.gui.file_buttons import file_buttons
from napari_mmseg.gui.panels.save.export import ExportPanel
from napari_mmseg.gui.saving import LABEL_FORMATS, TABLE_FORMATS, calibration_of, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Note, Panel, column, enable, row
from napari_mmseg.scale.export import label_steps
from napari_mmseg.scale.lazy import lazy_map
from napari_mmseg.scale.state import TiledState
from napari_mmseg.spot_check.estimation import with_checked_shares
from napari_mmseg.volumes.blocks import Blocks
from napari_mmseg.volumes.export import map_steps, overlay_steps
from napari_mmseg.volumes.lighting import lighting_of
from napari_mmseg.volumes.maps import MapKind

_APPLY_TIP = (
    "Label the image that is chosen at the top with the classes of this result, keeping their numbers and names."
)
_RECIPE_TIP = "The channels, mask steps, classes, object options and measurements, to run on other images."
_STROKES_TIP = "The strokes as a label image, in which each has the number of its class."
_FRACTIONS_TIP = "The fraction of each voxel that each class fills, from unmixing the values at the borders."
_UNSHADED_TIP = "The image with the uneven light removed that the fit found."
_NO_MODEL = "This result describes the regions of one image, which mean nothing in another."


class SavePanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.labels = self.button("Labels…", "With the pixel size, and with colours for Fiji.", self._save_labels)
        self.table = self.button("Class table…", "A CSV file; for a time-lapse, with rows per frame.", self._save_table)
        self.posterior = self.button(
            "Posteriors…", "Each class's probability as a channel.", partial(self._save_maps, "posterior")
        )
        self.fractions = self.button("Fractions…", _FRACTIONS_TIP, partial(self._save_maps, "fractions"))
        self.unshaded = self.button("Unshaded…", _UNSHADED_TIP, partial(self._save_maps, "unshaded"))
        self.overlay = self.button("Overlay…", "The classes in colour over the image in grey.", self._save_overlay)
        self.model = self.button("Save model…", "The classes with their names, colours and settings.", self._save_model)
        self.apply = self.button("Apply to the chosen image", _APPLY_TIP, self._apply)
        self.batch = self.button("A whole folder…", "Open the Batch dock.", self._open_batch)
        self.script = self.button("Copy as Python", "A script that gives this result again.", self._copy_script)
        self.recipe = self.button("Save recipe…", _RECIPE_TIP, self._save_recipe)
        self.strokes = self.button("Strokes…", _STROKES_TIP, self._save_strokes)
        model, recipe, open_project, save_project = file_buttons(self)
        column(
            Note("Save this result", faint=True),
            row(self.labels, self.table, self.strokes),
            row(self.posterior, self.fractions, self.unshaded, self.overlay),
            ExportPanel(session),
            Note("Use these classes on other images", faint=True),
            row(self.apply, self.batch),
            row(self.model, model),
            row(self.recipe, recipe),
            Note("Come back to it", faint=True),
            row(save_project, open_project, self.script),
            None,
            parent=self,
            margin=4,
        )
        self._task = session.new_task(self)
        session.display.shown.connect(self.refresh)

    def why_not(self) -> str:
        return WAIT if self.session.job else ""

    def refresh(self) -> None:
        if (result := self.session.settled) is None:
            return
        view = self.session.display.view
        no_posterior = "This preset has no posterior." if view is not None and view.lacks_posterior else ""
        enable(self.posterior, no_posterior)
        enable(self.unshaded, "" if lighting_of(result.state) else "The fit found no shading to remove.")
        enable(self.strokes, "" if self.work.own.strokes else "There are none.")
        for button in (self.apply, self.model, self.recipe):
            enable(button, _NO_MODEL if result.state.model.features is None else "")

    def _save_labels(self) -> None:
        result = self.work.own.painted()
        calibration = calibration_of(result)

        def write(path: Path) -> Iterator[Progress]:
            yield from Blocks(result.state).prepare()
            yield from label_steps(path, result.state, calibration)

        save(self, "labels", LABEL_FORMATS, write)

    def _save_table(self) -> None:
        result = self.work.own.painted()
        state, source, moments = result.state, result.source, result.tiles.moments if result.tiles else None
        is_film, spot_check = state.image.time_axis is not None, self.work.own.spot_check_table()

        def write(path: Path) -> Iterator[Progress]:
            if moments is None and isinstance(state, TiledState):
                yield from (Progress("measuring the classes", done) for done in state.label_all(keeps=True))
            measured, names = source.measured(state)
            table = (frame_table if is_film else class_table)(measured, source.table_unit, names, moments)
            # A spot check covers all the frames together, so it has no figures for a row of one frame.
            write_csv(path, table if is_film or spot_check is None else with_checked_shares(table, spot_check))

        save(self, "classes", TABLE_FORMATS, write)

    def _save_maps(self, kind: MapKind) -> None:
        # Labels that were corrected by hand have no posterior of their own.
        result = self.work.own.require_result() if kind == "posterior" else self.work.own.painted()
        calibration = calibration_of(result)
        save(self, kind, LABEL_FORMATS, lambda path: map_steps(path, result.state, calibration, kind))

    def _save_overlay(self) -> None:
        result, formats = self.work.own.painted(), {"TIFF": ".tif", "PNG": ".png"}
        save(self, "overlay", formats, lambda path: overlay_steps(path, result.state, calibration_of(result)))

    def _save_strokes(self) -> None:
        strokes, result = self.work.stroke_labels(), self.work.own.require_result()
        calibration = calibration_of(result)
        if isinstance(result.state, TiledState):
            strokes = lazy_map(strokes.__getitem__, strokes.shape, result.state.maps.tiler.tile, strokes.dtype, None)
        save(self, "strokes", LABEL_FORMATS, lambda path: write_labels(path, strokes, calibration))

    def _save_model(self) -> None:
        result = self.work.own.require_result()
        model = named_model(result.source, result.state.model)
        save(self, "model", {"Model": ".json"}, lambda path: write_model(model, path))

    def _save_recipe(self) -> None:
        work, display = self.work, display_of(self.session)
        recipe_of(work)  # refuses, before the dialog, what cannot be repeated
        save(
            self,
            "recipe",
            {"Recipe": ".json"},
            lambda path: save_recipe(replace(corrected_recipe(work), display=display), path),
        )

    def _apply(self) -> None:
        self.session.start(carry_to_chosen(self.work))

    def _open_batch(self) -> None:
        dock, batch = self.session.viewer.window.add_plugin_dock_widget("napari-mmseg", "Batch", tabify=True)
        batch.start_from_result()
        dock.show()
        dock.raise_()

    def _copy_script(self) -> None:
        def deliver(text: str) -> None:
            QApplication.clipboard().setText(text)
            self.session.say("The script is on the clipboard.")

        own = self.work.own
        self._task.call(lambda: script_of(own).text(), deliver)
