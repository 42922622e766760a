"""Results out, and models in and out."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtWidgets import QApplication, QFileDialog, QPushButton

from napari_mmseg.analysis.classes import class_table, frame_table
from napari_mmseg.analysis.script import Script, call
from napari_mmseg.api import load_model
from napari_mmseg.files.models import write_model
from napari_mmseg.files.tables import write_csv
from napari_mmseg.files.write import write_labels, write_overlay, write_posterior
from napari_mmseg.gui import commands
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.panels.objects import ObjectsPanel
from napari_mmseg.gui.panels.settings import SettingsPanel
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.saving import LABEL_FORMATS, TABLE_FORMATS, calibration_of, folder_of, save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Note, Panel, column, row
from napari_mmseg.scale.export import export_labels

_APPLY_TIP = (
    "Label the image that is chosen at the top with the classes of this result, keeping their numbers and names."
)


class SavePanel(Panel):
    def __init__(self, session: Session, inputs: InputsPanel, settings: SettingsPanel, objects: ObjectsPanel) -> None:
        super().__init__(session)
        self._inputs, self._settings, self._objects = inputs, settings, objects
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
        column(
            Note("Save this result", faint=True),
            row(self.labels, self.table),
            row(self.posterior, self.overlay),
            Note("Use these classes on other images", faint=True),
            self.apply,
            row(self.model, self.new_load_button()),
            self.batch,
            Note("Repeat it", faint=True),
            self.script,
            None,
            parent=self,
            margin=4,
        )
        self._task = session.new_task()
        session.changed.connect(lambda: self.setEnabled(session.settled is not None))

    def new_load_button(self) -> QPushButton:
        """The dock also has one among the settings, since it is of use before there is a result."""
        return self.button(
            "Apply a saved model…", "Label the chosen image with the classes in a model file.", self._load
        )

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
            write_csv(path, table(state, source.table_unit, source.channel_names, moments))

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
        model = self._result.state.model
        model.feature_set()  # refuses, before the dialog, a result that has no model
        save(self, self._result, "model", {"Model": ".json"}, lambda path: write_model(model, path))

    def _apply(self) -> None:
        commands.carry(self.session, self._result, self._inputs.source(), self._settings.cluster.text().strip())

    def _load(self) -> None:
        source = self._inputs.source()
        path, _ = QFileDialog.getOpenFileName(
            self, "Apply a model", str(folder_of(self.session.result)), "Model (*.json)"
        )
        if path:
            origin = Script().then(f"model = {call('load_model', path)}", "from napari_mmseg import load_model")
            commands.apply_model(self.session, source, load_model(path), origin, self._settings.cluster.text().strip())

    def _open_batch(self) -> None:
        dock, _ = self.session.viewer.window.add_plugin_dock_widget("napari-mmseg", "Batch", tabify=True)
        dock.show()
        dock.raise_()

    def _copy_script(self) -> None:
        def deliver(text: str) -> None:
            QApplication.clipboard().setText(text)
            self.session.say("The script is on the clipboard.")

        self._task.call(self._objects.with_objects(self.session.as_painted().script).text, deliver)
