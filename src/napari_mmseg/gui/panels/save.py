"""Results out, and models in and out."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtWidgets import QApplication, QFileDialog, QPushButton

from napari_mmseg.analysis.classes import class_table, frame_table
from napari_mmseg.analysis.script import Script, call
from napari_mmseg.api import load_model
from napari_mmseg.batch.recipe_file import save_recipe
from napari_mmseg.files.models import write_model
from napari_mmseg.files.tables import write_csv
from napari_mmseg.files.write import write_labels, write_overlay, write_posterior
from napari_mmseg.gui import commands
from napari_mmseg.gui.project.commands import Project
from napari_mmseg.gui.recipes import named_model, source_for, source_like
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.saving import LABEL_FORMATS, TABLE_FORMATS, calibration_of, folder_of, save
from napari_mmseg.gui.study import Study
from napari_mmseg.gui.widgets import Note, Panel, column, row
from napari_mmseg.scale.export import export_labels

_APPLY_TIP = (
    "Label the image that is chosen at the top with the classes of this result, keeping their numbers and names."
)
_RECIPE_TIP = "The channels, mask steps, classes, object options and measurements, to run on other images."
_PROJECT_TIP = "The layers, strokes, masks, result and edits, to go on with another day. Keep it with its images."


class SavePanel(Panel):
    def __init__(self, study: Study, project: Project) -> None:
        super().__init__(session := study.session)
        self._inputs, self._settings, self._objects = study.inputs, study.settings, study.objects
        self._study, self._project = study, project
        self.labels = self.button("Labels…", "With the pixel size, and with colours for Fiji.", self._save_labels)
        self.table = self.button("Class table…", "A CSV file; for a time-lapse, with rows per frame.", self._save_table)
        self.posterior = self.button(
            "Posteriors…", "A TIFF with each class's probability as a channel.", self._save_posterior
        )
        self.overlay = self.button(
            "Overlay…", "The classes in colour over the image, for a figure.", self._save_overlay
        )
        self.model = self.button("Save model…", "The classes with their names, colours and settings.", self._save_model)
        self.apply = self.button("Apply to the chosen image", _APPLY_TIP, self._apply)
        self.batch = self.button("A whole folder…", "Open the Batch dock.", self._open_batch)
        self.script = self.button("Copy as Python", "A script that gives this result again.", self._copy_script)
        self.recipe = self.button("Save recipe…", _RECIPE_TIP, self._save_recipe)
        model, recipe, open_project, save_project = self.new_file_buttons()
        column(
            Note("Save this result", faint=True),
            row(self.labels, self.table),
            row(self.posterior, self.overlay),
            Note("Use these classes on other images", faint=True),
            row(self.apply, self.batch),
            row(self.model, model),
            row(self.recipe, recipe),
            Note("Come back to it", faint=True),
            row(save_project, open_project),
            self.script,
            None,
            parent=self,
            margin=4,
        )
        self._task = session.new_task()
        session.changed.connect(lambda: self.setEnabled(session.settled is not None))

    def new_file_buttons(self) -> list[QPushButton]:
        """The dock also has these among the settings, since they are of use before there is a result."""
        return [
            self.button("Apply a saved model…", "Label the chosen image with the classes in a model file.", self._load),
            self.button("Run a recipe…", "Do to the chosen image all that a saved recipe holds.", self._load_recipe),
            self.button("Open project…", "Bring back the window as it was saved.", self._project.ask_to_open),
            self.button("Save project…", _PROJECT_TIP, self._project.ask_to_save),
        ]

    @property
    def _result(self) -> Result:
        if self.session.settled is None:
            raise ValueError("There is no result yet.")
        return self.session.settled

    def _save_labels(self) -> None:
        result = self.session.as_painted()
        calibration, model, tiles = calibration_of(result), result.state.model, result.tiles

        def write(path: Path) -> Iterable[float] | None:
            if tiles is None or tiles.moments is None:
                return export_labels(path, result.state, calibration)
            write_labels(path, tiles.levels[0], calibration, model.colours, model.names)
            return None

        save(self, result, "labels", LABEL_FORMATS, write)

    def _save_table(self) -> None:
        result = self.session.as_painted()
        state, source, moments = result.state, result.source, result.tiles.moments if result.tiles else None
        table = class_table if state.image.time_axis is None else frame_table

        def write(path: Path) -> None:
            measured, names = source.measured(state)
            write_csv(path, table(measured, source.table_unit, names, moments))

        save(self, result, "classes", TABLE_FORMATS, write)

    def _save_posterior(self) -> None:
        result, calibration = self._result, calibration_of(self._result)
        state = result.state_in_memory("to save posteriors of")
        save(self, result, "posterior", {"TIFF": ".tif"}, lambda path: write_posterior(path, state, calibration))

    def _save_overlay(self) -> None:
        result, calibration = self.session.as_painted(), calibration_of(self._result)
        state, formats = result.state_in_memory("for an overlay"), {"TIFF": ".tif", "PNG": ".png"}
        save(self, result, "overlay", formats, lambda path: write_overlay(path, state, calibration))

    def _save_model(self) -> None:
        model = named_model(self._result.source, self._result.state.model)
        model.feature_set()  # refuses, before the dialog, a result that has no model
        save(self, self._result, "model", {"Model": ".json"}, lambda path: write_model(model, path))

    def _save_recipe(self) -> None:
        recipe = self._study.recipe()
        save(self, self._result, "recipe", {"Recipe": ".json"}, lambda path: save_recipe(recipe, path))

    def _load_recipe(self) -> None:
        self._inputs.source()  # refuses, before the dialog, when there is no image
        path, _ = QFileDialog.getOpenFileName(
            self, "Run a recipe", str(folder_of(self.session.result)), "Recipe (*.json)"
        )
        if path:
            self._study.run_file(path)

    def _apply(self) -> None:
        source = source_like(self._inputs, self._result.source, self._result.state.model)
        commands.carry(self.session, self._result, source, self._settings.cluster.text().strip())

    def _load(self) -> None:
        self._inputs.source()  # refuses, before the dialog, when there is no image
        path, _ = QFileDialog.getOpenFileName(
            self, "Apply a model", str(folder_of(self.session.result)), "Model (*.json)"
        )
        if path:
            origin = Script().then(f"model = {call('load_model', path)}", "from napari_mmseg import load_model")
            source = source_for(self._inputs, model := load_model(path))
            commands.apply_model(self.session, source, model, origin, self._settings.cluster.text().strip())

    def _open_batch(self) -> None:
        dock, batch = self.session.viewer.window.add_plugin_dock_widget("napari-mmseg", "Batch", tabify=True)
        batch.panel.start_from(self._result)
        dock.show()
        dock.raise_()

    def _copy_script(self) -> None:
        def deliver(text: str) -> None:
            QApplication.clipboard().setText(text)
            self.session.say("The script is on the clipboard.")

        self._task.call(self._objects.with_objects(self.session.as_painted().script).text, deliver)
