"""A folder of images, done as one was in the Segment dock, and then reviewed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from qtpy.QtCore import QTimer, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QComboBox, QFileDialog, QLineEdit, QProgressBar, QSpinBox, QWidget

from napari_mmseg.api import load_model
from napari_mmseg.batch import Job, Outcome, Recipe, load_recipe, segment_files
from napari_mmseg.batch.ledger import Record, read_records
from napari_mmseg.batch.review import Verdict, ranked
from napari_mmseg.batch.run import SHARED_MODEL, BatchProgress
from napari_mmseg.batch.summary import REPORT
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.workers import connected
from napari_mmseg.document.axes import counted
from napari_mmseg.document.commands.inputs import set_option
from napari_mmseg.document.commands.layers import choose_image
from napari_mmseg.document.layers import Layer, Origin
from napari_mmseg.document.opening import open_layers
from napari_mmseg.document.recipes import corrected_recipe, recipe_of, recipe_to_fit
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import EXPORTS, PLATE_MAP, THICKNESS, Work
from napari_mmseg.files.names import AUTO
from napari_mmseg.gui.channel_display import display_of
from napari_mmseg.gui.dock import Dock
from napari_mmseg.gui.file_buttons import model_origin, recipe_origin, start_recipe
from napari_mmseg.gui.panels.file_names import PATTERN_TIP
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.spot_check.folder import FinishedBatch, FolderSpotCheckPanel
from napari_mmseg.gui.table import Table
from napari_mmseg.gui.task import Task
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
_PLATE_MAP_TIP = (
    "A CSV file that gives each well or image its conditions. They go into the tables, and the report plots by them."
)
_AXES_TIP = "Only for files that do not say what their axes are: letters of TZCYX, such as ZYX or CYX."


class _Stopped(BaseException):
    """Not an `Exception`, which the batch would put down to one file before going on."""


class _Ended(NamedTuple):
    records: dict[str, Record]
    batch: FinishedBatch


class BatchDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.panel = BatchPanel(self.session)
        column(self.panel, parent=self.widget(), margin=6)

    def start_from_result(self) -> None:
        self.panel.start_from_result()


class BatchPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.images, self.results = QLineEdit(placeholderText="A folder"), QLineEdit(placeholderText="A folder")
        self.classes = narrowable(QComboBox(toolTip=wrapped(_CLASSES_TIP)))
        self.classes.addItems([_EACH, _SHARED, _CURRENT, _SAVED])
        self.plan = Note(faint=True)
        self.axes = QLineEdit(placeholderText="As the files say", toolTip=wrapped(_AXES_TIP))
        self.pattern = QLineEdit(placeholderText="As microscopes write them", toolTip=wrapped(PATTERN_TIP))
        self.plate_map = QLineEdit(placeholderText="None", toolTip=wrapped(_PLATE_MAP_TIP))
        self.plate_map.editingFinished.connect(self.guarded(self._take_plate_map))
        self.series = QSpinBox(minimum=-1, maximum=9999, value=-1, specialValueText="The only one")
        self.series.setToolTip("Which image, from 0, of files that hold several.")
        self.stack = tick("The files are slices of one volume", "Stack the folder's numbered files in their order.")
        self.cluster = cluster_field()
        self.overlay = tick("Overlays", "Also write the classes in colour over each image.")
        self.posterior = tick("Posteriors", "Also write each class's probability.")
        self.thickness = tick("Thickness", "Also measure each class's thickness or pore size.")
        self.exports = {
            "figure": tick("Figures", "Also write each image as it is shown now, with outlines and a scale bar."),
            "geojson": tick("For QuPath", "Also write the objects as GeoJSON."),
            "rois": tick("For Fiji", "Also write the objects as a ROI set."),
        }
        for box in self.exports.values():
            box.clicked.connect(self.guarded(lambda: set_option(self.document, EXPORTS, list(self._exports()))))
        self.overwrite = tick("Overwrite", "Replace results that were made from other data or with other settings.")
        self.run = self.button(
            "Run batch", "Files that are done already are skipped, so a stopped batch goes on.", self._run
        )
        self.run.setObjectName("main")
        self.progress = QProgressBar(textVisible=False, maximumHeight=4)
        self.status = Status()
        self.table = Table()
        self.table.clicked.connect(lambda index: self._explain(index.row()))
        self.open = self.button("Open", "Show the selected image in the Segment dock, to correct it.", self._open)
        self.again = self.button("Run again", _AGAIN_TIP, self._run_again)
        self.report = self.button("Report", "Show report.html in a browser.", self._show_report)
        self._review = QWidget(visible=False)
        wide = self.button("Open wide", "Show the table in a window of its own.", lambda: self.table.open_wide("Batch"))
        self.spot_check = FolderSpotCheckPanel(session, self.status)
        column(row(self.open, self.again, self.report, wide), self.spot_check, parent=self._review)
        self.table.setSelectionMode(Table.SelectionMode.SingleSelection)
        self.table.doubleClicked.connect(self.guarded(self._open))
        choices = form(
            ("Images", row(self.images, self.button("Choose…", "The folder of images.", self._choose_images))),
            ("Results", row(self.results, self.button("Choose…", "Where results go.", self._choose_results))),
            ("File names", self.pattern),
            ("Plate map", row(self.plate_map, self.button("Choose…", _PLATE_MAP_TIP, self._choose_plate_map))),
            ("", self.stack),
            ("Classes", self.classes),
            ("", self.plan),
            ("Axes", self.axes),
            ("Series", self.series),
            ("Cluster", self.cluster),
        )
        options = column(row(self.thickness, self.overlay, self.posterior, self.overwrite), row(*self.exports.values()))
        column(
            choices, options, self.run, self.progress, self.status, self.table, self._review, parent=self
        ).setStretchFactor(self.table, 1)

        self.outcomes: list[Outcome] = []
        self._latest: BatchProgress | None = None
        self._attempt: object = None  # the batch that may go on
        self._task = Task(self)
        self._task.failed.connect(self.complain)
        self._task.toggled.connect(self._on_toggled)
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._show_progress)
        self._saved: tuple[str, Recipe] | None = None
        self._last: tuple[Job, Path] | None = None  # the job and its folder
        self._lineage: object = None  # of the results in the window that have the last job's classes
        self._opened: LayerSource | None = None  # the image that “Open” is labelling with those classes
        self._remarks: list[str] = []
        self._marked: set[str] = set()  # the names of the results that deserve a look
        self._is_listed = True
        self.classes.activated.connect(self.guarded(self._on_classes))
        self.classes.currentIndexChanged.connect(self._show_plan)

    @property
    def busy(self) -> bool:
        return self._task.busy

    def start_from_result(self) -> None:
        result = self.work.own.require_result()
        if result.state.model.features is not None:
            self.classes.setCurrentText(_CURRENT)
        if isinstance(origin := result.source.layer.origin, Origin) and not self.images.text():
            self.images.setText(str(Path(origin.path).parent))
            self.results.setText(self.results.text() or str(Path(origin.path).with_name("segmented")))
        self.thickness.setChecked(self.thickness.isChecked() or THICKNESS.of(self.work))

    def refresh(self) -> None:
        """The next image that is opened gets the classes as they have been corrected on this one."""
        if (result := self.session.settled) is not None and result.source is self._opened:
            self._lineage, self._opened = result.lineage, None
        if self.differs_from_last_call(self.work.options):
            self._show_options()
        if self.isVisible():
            self._show_plan()

    def showEvent(self, event: object) -> None:
        self._show_options()
        self._show_plan()

    def _show_options(self) -> None:
        self.plate_map.setText(PLATE_MAP.of(self.work))
        for export, box in self.exports.items():
            box.setChecked(export in EXPORTS.of(self.work))

    def _exports(self) -> tuple[str, ...]:
        return tuple(export for export, box in self.exports.items() if box.isChecked())

    def complain(self, message: str) -> None:
        for option, field in (("--pattern", "the file names"), ("--plate-map", "another under Plate map")):
            message = message.replace(option, field)
        self.status.say(message, True)

    def _on_classes(self) -> None:
        if self.classes.currentText() == _SAVED:
            path, _ = QFileDialog.getOpenFileName(self, "The recipe", self.images.text(), "Recipe (*.json)")
            if path:
                self._saved = None
                self._saved = path, (recipe := load_recipe(path))
                self.thickness.setChecked(recipe.thickness)
                set_option(self.document, EXPORTS, list(recipe.exports))
            self._show_plan()

    def _show_plan(self) -> None:
        try:
            self.plan.setText(_in_words(self._recipe(), self.work if self.classes.currentText() == _CURRENT else None))
        except ValueError as error:
            self.plan.setText(str(error))

    def _choose_images(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder of images", self.images.text()):
            self.images.setText(folder)
            self.results.setText(self.results.text() or str(Path(folder) / "segmented"))

    def _choose_plate_map(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "The plate map", self.images.text(), "Table (*.csv *.tsv *.txt)")
        if path:
            # One that lies beside the images goes by its name, so that the next folder gets its own.
            self.plate_map.setText(Path(path).name if Path(path).parent == Path(self.images.text()) else path)
            self._take_plate_map()

    def _take_plate_map(self) -> None:
        if (text := self.plate_map.text().strip()) != PLATE_MAP.of(self.work):
            set_option(self.document, PLATE_MAP, text)

    def _choose_results(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder for the results", self.results.text()):
            self.results.setText(folder)

    def _recipe(self) -> Recipe:
        choice = self.classes.currentText()
        if choice != _SAVED:
            return recipe_of(self.work) if choice == _CURRENT else recipe_to_fit(self.work)
        if self._saved is None:
            raise ValueError("No recipe is chosen. Choose it under Classes.")
        return self._saved[1]

    def _job(self, update: bool) -> Job:
        recipe = self._recipe()
        if recipe.objects is None and set(self._exports()) - {"figure"}:
            raise ValueError("There are no objects to write for QuPath or Fiji. Find them in the Objects tab first.")
        return Job.of(
            recipe,
            axes=self.axes.text().strip() or recipe.axes,
            series=recipe.series if self.series.value() < 0 else self.series.value(),
            pattern=self.pattern.text().strip() or recipe.pattern or AUTO,
            plate_map=self.plate_map.text().strip() or recipe.plate_map,
            exports=self._exports(),
            display=recipe.display if self.classes.currentText() == _SAVED else display_of(self.session),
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
        job, cluster = self._job(update), self.cluster.text().strip()
        current = self.work if self.classes.currentText() == _CURRENT else None
        attempt = self._attempt = object()

        def note_progress(progress: BatchProgress) -> None:
            if self._attempt is not attempt:
                raise _Stopped
            self._latest = progress

        def work() -> Iterator[Outcome | _Ended]:
            with connected(cluster) if cluster else nullcontext(), suppress(_Stopped):
                corrections = job.corrections if current is None else corrected_recipe(current).corrections
                whole_job = replace(job, corrections=corrections)
                write_summary = yield from segment_files([images], results, whole_job, note_progress)
                yield _Ended(read_records(results), FinishedBatch(job, results, write_summary))

        self._last, self._lineage = (job, results), current and current.own.require_result().lineage
        self.outcomes, self._remarks, self._marked, self._latest = [], [], set(), None
        self.spot_check.set_batch(None)
        self._show_plan()
        self._list()
        self._task.stream(work, lambda news: self._add(news) if isinstance(news, Outcome) else self._end(news))

    def _add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self._remarks.append(outcome.message)
        self._is_listed = False

    def _end(self, ended: _Ended) -> None:
        names = {outcome.name for outcome in self.outcomes if outcome.status != "failed"}
        self._rank(ranked({name: record for name, record in ended.records.items() if name in names}))
        self.spot_check.set_batch(ended.batch)

    def _rank(self, verdicts: list[Verdict]) -> None:
        """Failures first, and then the least trustworthy."""
        places = {verdict.name: place for place, verdict in enumerate(verdicts)}
        remarks = {verdict.name: "; ".join(verdict.reasons + verdict.notes) for verdict in verdicts}
        self.outcomes.sort(key=lambda outcome: places.get(outcome.name, -1 if outcome.name else len(places)))
        self._remarks = [remarks.get(outcome.name) or outcome.message for outcome in self.outcomes]
        self._marked = {verdict.name for verdict in verdicts if verdict.reasons}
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
        (job, folder), path = self._last, self.outcomes[next(iter(self.table.selected_rows()), 0)].path
        session, origin = self.session, None
        recipe: Recipe = job
        frame, _ = session.viewer.window.add_plugin_dock_widget("napari-mmseg", "Segment")
        if (result := session.settled) is not None and result.lineage is self._lineage:
            recipe = recipe_of(self.work)
        elif job.shared:
            model = str(folder / SHARED_MODEL)
            recipe, origin = (
                replace(job, shared=False, settings=Settings(), model=load_model(model)),
                model_origin(model),
            )
        elif job.model is not None:
            origin = recipe_origin(self._saved[0] if self._saved else "recipe.json")
        self._show_file(path, job)
        if origin is not None or result is None or not self.work.is_chosen_current:
            start_recipe(session, recipe, origin)
            self._opened = session.job.source if session.job and recipe.model is not None else None
        session.tab_wanted.emit("Paint")
        frame.show()
        frame.raise_()

    def _show_file(self, path: Path, job: Job) -> None:
        """Show the layers of one file alone, and choose it."""

        def is_own(layer: Layer) -> bool:
            return isinstance(layer.origin, Origin) and Path(layer.origin.path).resolve() == path.resolve()

        session = self.session
        if not any(map(is_own, self.work.layers.values())):
            for data, style, kind in open_layers(path, job.axes, job.series, job.pattern or AUTO):
                getattr(session.viewer, f"add_{kind}")(data, **style)
        for record in self.work.layers.values():
            if record.origin is not None and (layer := session.mirror.layer(record.id)) is not None:
                layer.visible = is_own(record)
        # The channel that was chosen for an earlier result is chosen again, since the work on the file belongs to it.
        own = [record.id for record in self.work.layers.values() if is_own(record) and record.kind == "image"]
        choose_image(self.document, max(own, key=lambda image: self.work.of(image).result is not None))
        session.viewer.reset_view()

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
        is_whole = sum(bool(outcome.name) for outcome in self.outcomes) == total > 0
        self.report.setEnabled(is_whole and self._last is not None and (self._last[1] / REPORT).exists())
        ending = "The least trustworthy come first. The tables are in the results folder."
        ending = ending if is_whole else "Press Run batch to go on."
        ending += " Click a row that failed to read why." * (counts["failed"] > 0)
        self.status.say(f"{tally}. {ending}", counts["failed"] > 0)


def _in_words(recipe: Recipe, work: Work | None) -> str:
    """`work` is what the recipe was derived from, if its edits will be added to it."""
    images = work.images.values() if work else ()
    kin = [own for own in images if own.result and work and work.result and own.result.lineage is work.result.lineage]
    n_corrected = len(recipe.corrections) + sum(
        bool(own.strokes or own.label_edits or own.objects.own_edits) for own in kin
    )
    model, objects = recipe.fitted, recipe.objects
    channels = (f"channel {each}" if isinstance(each, int) else each for each in recipe.channels)
    size = " × ".join(f"{step:g}" for step in recipe.spacing or ())
    parts = {
        f"segment {', '.join(channels)}": recipe.channels,
        f"pixels of {size} {recipe.unit or ''}".rstrip(): recipe.spacing,
        "the same drawn mask on every image": recipe.drawn is not None,
        counted(len(recipe.within), "mask step"): recipe.within,
        f"objects: {objects and objects.in_words(model)}": objects,
        "tracks": objects and objects.track,
        "no objects": objects is None,
        f"{counted(n_corrected, 'image')} corrected by hand": n_corrected,
    }
    text = "; ".join(part for part, applies in parts.items() if applies)
    return f"{text[0].upper()}{text[1:]}."
