"""A folder of images, with the settings or the classes of the Segment dock."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QComboBox, QFileDialog, QLineEdit, QProgressBar, QSpinBox

from napari_mmseg.batch import Job, Outcome, segment_files
from napari_mmseg.batch.run import Progress
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.workers import connected
from napari_mmseg.files.models import write_model
from napari_mmseg.gui.dock import Dock, SegmentDock
from napari_mmseg.gui.recipes import drawn_mask
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table
from napari_mmseg.gui.widgets import Panel, Status, cluster_field, column, form, narrowable, row, tick, wrapped

_EACH, _SHARED, _CURRENT = "Find them in each image", "Find one set for all images", "Those of the current result"
_CLASSES_TIP = (
    "The preset and settings are those of the Segment dock. "
    "With one set, or the current result's, a label means the same in every image."
)
_AXES_TIP = "Only for files that do not say what their axes are: letters of TZCYX, such as ZYX or CYX."


class _Stopped(BaseException):
    """Not an `Exception`, which the batch would put down to one file before going on."""


class BatchDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.panel = BatchPanel(self.session)
        column(self.panel, parent=self.widget(), margin=6)


class BatchPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.images, self.results = QLineEdit(placeholderText="A folder"), QLineEdit(placeholderText="A folder")
        self.classes = narrowable(QComboBox(toolTip=wrapped(_CLASSES_TIP)))
        self.classes.addItems([_EACH, _SHARED, _CURRENT])
        self.axes = QLineEdit(placeholderText="As the files say", toolTip=wrapped(_AXES_TIP))
        self.series = QSpinBox(minimum=-1, maximum=9999, value=-1, specialValueText="The only one")
        self.series.setToolTip("Which image, from 0, of files that hold several.")
        self.stack = tick("The files are slices of one volume", "Stack the folder's numbered files in their order.")
        self.cluster = cluster_field()
        self.overlay = tick("Overlays", "Also write the classes in colour over each image.")
        self.posterior = tick("Posteriors", "Also write each class's probability.")
        self.overwrite = tick("Overwrite", "Replace results that were made from other data or with other settings.")
        self.run = self.button(
            "Run batch", "Files that are done already are skipped, so a stopped batch goes on.", self._run
        )
        self.run.setObjectName("main")
        self.progress = QProgressBar(textVisible=False, maximumHeight=4)
        self.status = Status(session)
        self.table = Table()
        self.table.clicked.connect(lambda index: self._explain(self.outcomes[index.row()]))
        choices = form(
            ("Images", row(self.images, self.button("Choose…", "The folder of images.", self._choose_images))),
            ("Results", row(self.results, self.button("Choose…", "Where results go.", self._choose_results))),
            ("", self.stack),
            ("Classes", self.classes),
            ("Axes", self.axes),
            ("Series", self.series),
            ("Cluster", self.cluster),
        )
        options = row(self.overlay, self.posterior, self.overwrite)
        column(choices, options, self.run, self.progress, self.status, self.table, parent=self)

        self.outcomes: list[Outcome] = []
        self._latest: Progress | None = None
        self._attempt: object = None  # the batch that may go on
        self._task = session.new_task()
        self._task.toggled.connect(self._on_toggled)
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._show_progress)

    def _choose_images(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder of images", self.images.text()):
            self.images.setText(folder)
            self.results.setText(self.results.text() or str(Path(folder) / "segmented"))

    def _choose_results(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder for the results", self.results.text()):
            self.results.setText(folder)

    def _job(self) -> tuple[Job, Model | None]:
        main = next(
            (dock for dock in self.session.viewer.window.dock_widgets.values() if isinstance(dock, SegmentDock)), None
        )
        job = Job(
            axes=self.axes.text().strip() or None,
            series=None if self.series.value() < 0 else self.series.value(),
            stack=self.stack.isChecked(),
            overlay=self.overlay.isChecked(),
            posterior=self.posterior.isChecked(),
            overwrite=self.overwrite.isChecked(),
        )
        result = main and main.session.settled
        if main is not None and self.classes.currentText() == _CURRENT and result is not None:
            job = replace(job, drawn=drawn_mask(result.source))
        elif main is not None and main.inputs.picker.layer is not None:
            job = replace(job, drawn=drawn_mask(main.inputs.source()))
        if self.classes.currentText() != _CURRENT:
            settings = Settings() if main is None else main.settings.settings()
            return replace(job, settings=settings, shared=self.classes.currentText() == _SHARED), None
        if main is None or main.session.settled is None:
            raise ValueError("There is no current result. Segment one image in the Segment dock first.")
        return job, main.session.settled.state.model

    def _run(self) -> None:
        if self._task.busy:
            self._task.cancel()
            return
        if not (self.images.text().strip() and self.results.text().strip()):
            raise ValueError("Choose a folder of images, and one for the results.")
        images, results = (Path(field.text().strip()).expanduser() for field in (self.images, self.results))
        (job, model), cluster = self._job(), self.cluster.text().strip()
        attempt = self._attempt = object()

        def note_progress(progress: Progress) -> None:
            if self._attempt is not attempt:
                raise _Stopped
            self._latest = progress

        def work() -> Iterator[Outcome]:
            connection = connected(cluster) if cluster else nullcontext()
            with connection, tempfile.TemporaryDirectory() as folder, suppress(_Stopped):
                if model is not None:
                    write_model(model, Path(folder) / "model.json")
                chosen = job if model is None else replace(job, model=Path(folder) / "model.json")
                yield from segment_files([images], results, chosen, note_progress)

        self.outcomes, self._latest = [], None
        self.table.set_columns({})
        self._task.stream(work, self._add)

    def _add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.table.set_columns(
            {
                "file": [each.path.name for each in self.outcomes],
                "status": [each.status for each in self.outcomes],
                "message": [each.message for each in self.outcomes],
            }
        )
        self.table.resizeColumnToContents(2)
        self.table.scrollToBottom()

    def _explain(self, outcome: Outcome) -> None:
        self.status.say(f"{outcome.path.name}: {outcome.message}", outcome.status == "failed")

    def _show_progress(self) -> None:
        if (now := self._latest) is not None:
            self.progress.setRange(0, 100 * now.n_files)
            self.progress.setValue(round(100 * (now.files_done + (now.fraction or 0))))
            self.status.say(f"{now.files_done + 1} of {now.n_files}: {now.name}, {now.activity}")

    def _on_toggled(self, busy: bool) -> None:
        self.run.setText("Stop" if busy else "Run batch")
        if busy:
            self.status.say("Starting…")
            self._timer.start()
            return
        self._timer.stop()
        self._attempt = None
        total = self._latest.n_files if self._latest else 0
        self.progress.setRange(0, max(total, 1))
        self.progress.setValue(len(self.outcomes))
        counts = Counter(outcome.status for outcome in self.outcomes)
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items())) or "None done"
        ending = (
            "The table of all classes is summary.csv." if len(self.outcomes) == total > 0 else "Run again to go on."
        )
        ending += " Click a row that failed to read why." * (counts["failed"] > 0)
        self.status.say(f"{tally}. {ending}", counts["failed"] > 0)
