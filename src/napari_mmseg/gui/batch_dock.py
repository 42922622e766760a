"""A folder of images, done as one was in the Segment dock, and then reviewed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QComboBox, QFileDialog, QLineEdit, QProgressBar, QSpinBox, QWidget

from napari_mmseg.analysis.script import Script, call
from napari_mmseg.api import load_model
from napari_mmseg.batch import Job, Outcome, Recipe, load_recipe, segment_files
from napari_mmseg.batch.ledger import read_records
from napari_mmseg.batch.review import Verdict, ranked
from napari_mmseg.batch.run import SHARED_MODEL, BatchProgress
from napari_mmseg.batch.summary import REPORT
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.workers import connected
from napari_mmseg.gui.axes import counted
from napari_mmseg.gui.dock import Dock, SegmentDock
from napari_mmseg.gui.reader import ORIGIN, Origin
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.table import Table
from napari_mmseg.gui.widgets import Note, Panel, Status, cluster_field, column, form, narrowable, row, tick, wrapped

_EACH, _SHARED, _CURRENT = "Find them in each image", "Find one set for all images", "Those of the current result"
_SAVED = "Those of a saved recipe…"
_AGAIN_TIP = (
    "Run the folder with the current result's classes. This replaces the earlier results, except files that have been "
    "changed since they were written."
)
_CLASSES_TIP = (
    "The channels, mask, settings and objects are those of the Segment dock. "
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
        self.classes.addItems([_EACH, _SHARED, _CURRENT, _SAVED])
        self.plan = Note(faint=True)
        self.axes = QLineEdit(placeholderText="As the files say", toolTip=wrapped(_AXES_TIP))
        self.series = QSpinBox(minimum=-1, maximum=9999, value=-1, specialValueText="The only one")
        self.series.setToolTip("Which image, from 0, of files that hold several.")
        self.stack = tick("The files are slices of one volume", "Stack the folder's numbered files in their order.")
        self.cluster = cluster_field()
        self.overlay = tick("Overlays", "Also write the classes in colour over each image.")
        self.posterior = tick("Posteriors", "Also write each class's probability.")
        self.thickness = tick("Thickness", "Also measure each class's thickness or pore size.")
        self.overwrite = tick("Overwrite", "Replace results that were made from other data or with other settings.")
        self.run = self.button(
            "Run batch", "Files that are done already are skipped, so a stopped batch goes on.", self._run
        )
        self.run.setObjectName("main")
        self.progress = QProgressBar(textVisible=False, maximumHeight=4)
        self.status = Status(session)
        self.table = Table()
        self.table.clicked.connect(lambda index: self._explain(index.row()))
        self.open = self.button("Open", "Show the selected image in the Segment dock, to correct it.", self._open)
        self.again = self.button("Run again", _AGAIN_TIP, self._run_again)
        self.report = self.button("Report", "Show report.html in a browser.", self._show_report)
        self._review = QWidget(visible=False)
        column(row(self.open, self.again, self.report), parent=self._review)
        self.table.setSelectionMode(Table.SelectionMode.SingleSelection)
        self.table.doubleClicked.connect(self.guarded(self._open))
        choices = form(
            ("Images", row(self.images, self.button("Choose…", "The folder of images.", self._choose_images))),
            ("Results", row(self.results, self.button("Choose…", "Where results go.", self._choose_results))),
            ("", self.stack),
            ("Classes", self.classes),
            ("", self.plan),
            ("Axes", self.axes),
            ("Series", self.series),
            ("Cluster", self.cluster),
        )
        options = row(self.thickness, self.overlay, self.posterior, self.overwrite)
        column(
            choices, options, self.run, self.progress, self.status, self.table, self._review, parent=self
        ).setStretchFactor(self.table, 1)

        self.outcomes: list[Outcome] = []
        self._latest: BatchProgress | None = None
        self._attempt: object = None  # the batch that may go on
        self._task = session.new_task()
        self._task.toggled.connect(self._on_toggled)
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._show_progress)
        self._saved: tuple[str, Recipe] | None = None
        self._last: tuple[Job, Path, object] | None = None  # the job, its folder, and the lineage of its classes
        self._remarks: list[str] = []
        self._marked: set[str] = set()  # the names of the results that deserve a look
        self._is_listed = True
        self.classes.activated.connect(self.guarded(self._on_classes))
        self.classes.currentIndexChanged.connect(self._show_plan)

    def start_from(self, result: Result) -> None:
        if result.state.model.features is not None:
            self.classes.setCurrentText(_CURRENT)
        if isinstance(origin := result.source.layer.metadata.get(ORIGIN), Origin) and not self.images.text():
            self.images.setText(str(Path(origin.path).parent))
            self.results.setText(self.results.text() or str(Path(origin.path).with_name("segmented")))
        self.thickness.setChecked(
            self.thickness.isChecked() or bool(self._main and self._main.profiles.wants_thickness)
        )
        self._show_plan()

    def showEvent(self, event: object) -> None:
        self._show_plan()

    def enterEvent(self, event: object) -> None:
        """The Segment dock may have been used meanwhile."""
        self._show_plan()

    @property
    def _main(self) -> SegmentDock | None:
        docks = self.session.viewer.window.dock_widgets.values()
        return next((dock for dock in docks if isinstance(dock, SegmentDock)), None)

    def _on_classes(self) -> None:
        if self.classes.currentText() == _SAVED:
            path, _ = QFileDialog.getOpenFileName(self, "The recipe", self.images.text(), "Recipe (*.json)")
            if path:
                self._saved = None
                self._saved = path, (recipe := load_recipe(path))
                self.thickness.setChecked(recipe.thickness)
            self._show_plan()

    def _show_plan(self) -> None:
        try:
            self.plan.setText(_in_words(self._recipe()))
        except ValueError as error:
            self.plan.setText(str(error))

    def _choose_images(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder of images", self.images.text()):
            self.images.setText(folder)
            self.results.setText(self.results.text() or str(Path(folder) / "segmented"))

    def _choose_results(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder for the results", self.results.text()):
            self.results.setText(folder)

    def _recipe(self) -> Recipe:
        main, choice = self._main, self.classes.currentText()
        if choice == _SAVED and self._saved is None:
            raise ValueError("No recipe is chosen. Choose it under Classes.")
        if choice == _SAVED and self._saved is not None:
            return self._saved[1]
        if main is None and choice == _CURRENT:
            raise ValueError("There is no current result. Segment one image in the Segment dock first.")
        return Recipe() if main is None else main.study.recipe() if choice == _CURRENT else main.study.recipe_to_fit()

    def _job(self, update: bool) -> Job:
        recipe = self._recipe()
        return Job.of(
            recipe,
            axes=self.axes.text().strip() or recipe.axes,
            series=recipe.series if self.series.value() < 0 else self.series.value(),
            thickness=self.thickness.isChecked(),
            shared=self.classes.currentText() == _SHARED,
            stack=self.stack.isChecked(),
            overlay=self.overlay.isChecked(),
            posterior=self.posterior.isChecked(),
            overwrite=self.overwrite.isChecked(),
            update=update,
        )

    def _run_again(self) -> None:
        self.classes.setCurrentText(_CURRENT)
        self._run(update=True)

    def _run(self, update: bool = False) -> None:
        if self._task.busy:
            self._task.cancel()
            return
        if not (self.images.text().strip() and self.results.text().strip()):
            raise ValueError("Choose a folder of images, and one for the results.")
        images, results = (Path(field.text().strip()).expanduser() for field in (self.images, self.results))
        job, cluster, main = self._job(update), self.cluster.text().strip(), self._main
        attempt = self._attempt = object()

        def note_progress(progress: BatchProgress) -> None:
            if self._attempt is not attempt:
                raise _Stopped
            self._latest = progress

        def work() -> Iterator[Outcome | list[Verdict]]:
            with connected(cluster) if cluster else nullcontext(), suppress(_Stopped):
                names = set()
                for outcome in segment_files([images], results, job, note_progress):
                    names |= set() if outcome.status == "failed" else {outcome.name}
                    yield outcome
                yield ranked({name: record for name, record in read_records(results).items() if name in names})

        result = main and main.session.settled
        self._last = job, results, result and self.classes.currentText() == _CURRENT and result.lineage
        self.outcomes, self._remarks, self._marked, self._latest = [], [], set(), None
        self._show_plan()
        self._list()
        self._task.stream(work, lambda news: self._add(news) if isinstance(news, Outcome) else self._rank(news))

    def _add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self._remarks.append(outcome.message)
        self._is_listed = False

    def _rank(self, verdicts: list[Verdict]) -> None:
        """Failures first, and then the least trustworthy."""
        places = {verdict.name: place for place, verdict in enumerate(verdicts)}
        reasons = {verdict.name: "; ".join(verdict.reasons) for verdict in verdicts}
        self.outcomes.sort(key=lambda outcome: places.get(outcome.name, -1))
        self._remarks = [reasons.get(outcome.name) or outcome.message for outcome in self.outcomes]
        self._marked = {name for name, text in reasons.items() if text}
        self._list()
        self.table.scrollToTop()

    def _list(self) -> None:
        self._is_listed = True
        files = [each.path.name for each in self.outcomes]
        statuses = ["look" if each.name in self._marked else each.status for each in self.outcomes]
        self.table.set_columns({"file": files, "status": statuses, "message": list(self._remarks)} if files else {})
        self.table.resizeColumnToContents(2)
        self.table.scrollToBottom()

    def _explain(self, number: int) -> None:
        outcome = self.outcomes[number]
        self.status.say(f"{outcome.path.name}: {self._remarks[number]}", outcome.status == "failed")

    def _open(self) -> None:
        if self._last is None or not self.outcomes or self._task.busy:
            return
        (job, folder, lineage), path = self._last, self.outcomes[next(iter(self.table.selected_rows()), 0)].path
        frame, main = self.session.viewer.window.add_plugin_dock_widget("napari-mmseg", "Segment")
        main = getattr(main, "__wrapped__", main)
        result, recipe, origin = main.session.settled, job, None
        if result is not None and result.lineage is lineage:
            recipe = main.study.recipe()
        elif job.shared:
            model = str(folder / SHARED_MODEL)
            recipe = replace(job, shared=False, settings=Settings(), model=load_model(model))
            origin = Script().then(f"model = {call('load_model', model)}", "from napari_mmseg import load_model")
        elif job.model is not None:
            line = f"model = {call('load_recipe', self._saved[0] if self._saved else 'recipe.json')}.model"
            origin = Script().then(line, "from napari_mmseg.batch import load_recipe")
        main.study.open_image(path, recipe)
        if origin is not None or result is None or main.inputs.picker.layer not in result.source.layers:
            main.study.run(recipe, origin, self._carry_on)
        main.show_strokes()
        frame.show()
        frame.raise_()

    def _carry_on(self, result: Result) -> None:
        """The next image that is opened gets the classes as they have been corrected on this one."""
        if self._last is not None and (self._last[0].model is not None or self._last[0].shared):
            self._last = *self._last[:2], result.lineage

    def _show_report(self) -> None:
        if self._last is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str((self._last[1] / REPORT).resolve())))

    def _show_progress(self) -> None:
        if not self._is_listed:
            self._list()
        if (now := self._latest) is not None:
            self.progress.setRange(0, 100 * now.n_files)
            self.progress.setValue(round(100 * (now.files_done + (now.fraction or 0))))
            self.status.say(f"{now.files_done + 1} of {now.n_files}: {now.name}, {now.activity}")

    def _on_toggled(self, busy: bool) -> None:
        self.run.setText("Stop" if busy else "Run batch")
        self._review.setVisible(not busy and bool(self.outcomes))
        if busy:
            self.status.say("Starting…")
            self._timer.start()
            return
        self._timer.stop()
        self._attempt = None
        if not self._is_listed:
            self._list()
        total = self._latest.n_files if self._latest else 0
        self.progress.setRange(0, max(total, 1))
        self.progress.setValue(len(self.outcomes))
        counts = Counter(outcome.status for outcome in self.outcomes)
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items())) or "None done"
        is_whole = len(self.outcomes) == total > 0
        self.report.setEnabled(is_whole and self._last is not None and (self._last[1] / REPORT).exists())
        ending = "The least trustworthy come first. The tables are in the results folder."
        ending = ending if is_whole else "Press Run batch to go on."
        ending += " Click a row that failed to read why." * (counts["failed"] > 0)
        self.status.say(f"{tally}. {ending}", counts["failed"] > 0)


def _in_words(recipe: Recipe) -> str:
    model, objects = recipe.fitted, recipe.objects
    label = objects and model and objects.label_in(model)
    channels = (f"channel {each}" if isinstance(each, int) else each for each in recipe.channels)
    size = " × ".join(f"{step:g}" for step in recipe.spacing or ())
    parts = {
        f"segment {', '.join(channels)}": recipe.channels,
        f"pixels of {size} {recipe.unit or ''}".rstrip(): recipe.spacing,
        "the same drawn mask on every image": recipe.drawn is not None,
        counted(len(recipe.within), "mask step"): recipe.within,
        f"objects: {model.names[label - 1] if model and label else objects and objects.label}": objects,
        "no objects": objects is None,
        f"{counted(len(recipe.corrections), 'image')} corrected by hand": recipe.corrections,
    }
    text = "; ".join(part for part, applies in parts.items() if applies)
    return f"{text[0].upper()}{text[1:]}."
