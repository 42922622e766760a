"""Shows the points one after another, takes one key for each, and then shows the figures."""

import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QDialog, QListWidget, QListWidgetItem, QPushButton, QSpinBox, QWidget

from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.files.tables import write_csv
from napari_mmseg.gui.saving import TABLE_FORMATS, ask_where, file_stem
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.spot_check.close_up import REACH, CloseUp, Patch, Scene
from napari_mmseg.gui.table import Table
from napari_mmseg.gui.task import Task
from napari_mmseg.gui.widgets import Note, Status, column, row, swatch, wrapped
from napari_mmseg.spot_check.estimation import PointSample, in_words

TIP = "Name the true class at some random points, with one key each. You get every share with a 95% interval."
_CLASS_KEYS = "123456789" + string.ascii_uppercase
_HINT = "Backspace goes back, + and − zoom, and ↑ and ↓ show the neighbouring slices of a volume."
_ABOUT = "The intervals cover the error of sampling the points. They take your answers as true."
_NEAR_SPAN, _WIDE_SPAN = 48, 320  # pixels across each view, before any zoom
_PERCENTAGES = ("share", "low", "high", "labelled share")


@dataclass(frozen=True, eq=False)
class Questions:
    title: str
    sample: PointSample
    names: Sequence[str]
    colours: Sequence[str]
    locate: Callable[[int], tuple[Scene, dict[str, int]]]  # gives a point's image and indices, on a worker thread
    keep: Callable[[list[int]], None]  # stores all the answers so far
    folder: Path  # where the table is offered to be saved


def count_field() -> QSpinBox:
    tip = "Four times as many points make the intervals about half as wide."
    return QSpinBox(minimum=10, maximum=5000, value=100, singleStep=50, suffix=" points", toolTip=wrapped(tip))


class SpotCheckDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self.setWindowModality(Qt.WindowModality.WindowModal)  # The labels must not change under the questions.
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self._session = session
        self.near, self.wide = CloseUp(_NEAR_SPAN), CloseUp(_WIDE_SPAN)
        self.heading, self.summary, self.status, self.table = Note(), Note(), Status(), Table()
        self.choices = QListWidget(maximumWidth=200)
        self.choices.itemClicked.connect(lambda item: self._answer(item.data(Qt.ItemDataRole.UserRole)))
        self.stop = self._button("Show the figures", lambda: self._show(is_asking=False))
        self.resume = self._button("Go on", lambda: self._show(is_asking=True))
        self._asking, self._figures = QWidget(), QWidget()
        views = row(self.near, self.wide, self.choices)
        footer = row(Note(_HINT, faint=True), self.stop)
        footer.setStretch(0, 1)
        column(self.heading, views, footer, parent=self._asking).setStretch(1, 1)
        buttons = row(self.resume, None, self._button("Save table…", self._save), self._button("Close", self.close))
        column(self.summary, self.table, Note(_ABOUT, faint=True), buttons, parent=self._figures)
        column(self._asking, self._figures, self.status, parent=self, margin=8)
        for child in self.findChildren(QWidget):  # Every key must reach the dialog itself.
            child.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.answers: list[int] = []
        self._offset = 0
        self._patches: dict[tuple[int, int], tuple[str, Patch]] = {}  # by the point's number and the slice's offset
        self._task = Task(self)
        self._task.failed.connect(self._complain)
        self.finished.connect(self._task.cancel)

    @property
    def is_ready(self) -> bool:
        """Whether the next point is on screen. Until then a key is no answer to it."""
        return self._asking.isVisible() and self.near.patch is not None

    def ask(self, questions: Questions, answers: Sequence[int]) -> None:
        self._questions, self.answers, self._patches = questions, list(answers), {}
        self.setWindowTitle(f"Spot check: {questions.title}")
        self._keys = dict(zip(_CLASS_KEYS, range(1, len(questions.names) + 1), strict=False))
        entries = [(label, name) for label, name in enumerate(questions.names, 1)]
        if len(entries) < MAX_CLASSES:
            self._keys["0"] = len(entries) + 1
            entries.append((len(entries) + 1, "None of these"))
        key_of = {label: key for key, label in self._keys.items()} | {0: "Space"}
        self._keys[" "] = 0
        self.choices.clear()
        for label, name in (*entries, (0, "Cannot tell")):
            item = QListWidgetItem(f"{key_of.get(label, '')}   {name}", self.choices)
            item.setData(Qt.ItemDataRole.UserRole, label)
            if 0 < label <= len(questions.colours):
                item.setIcon(swatch(questions.colours[label - 1]))
        self.show()
        self._show(is_asking=len(answers) < len(questions.sample.points))
        self.activateWindow()
        self.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        text, key = event.text().upper(), event.key()
        if key == Qt.Key.Key_Backspace:
            self._keep(self.answers[:-1])
        elif text in self._keys:
            if not event.isAutoRepeat():  # A key that is held down would answer points that nobody has seen.
                self._answer(self._keys[text])
        elif text in ("+", "=", "-"):
            factor = 1.5 if text == "-" else 1 / 1.5
            self.near.span = min(max(self.near.span * factor, 8), 2 * REACH)
            self.wide.span = min(self.near.span * _WIDE_SPAN / _NEAR_SPAN, 2 * REACH)
            self.update()
        elif key in (Qt.Key.Key_Up, Qt.Key.Key_Down) and (patch := self.near.patch) is not None:
            self._offset = patch.offset + (1 if key == Qt.Key.Key_Up else -1)
            self._fetch()
        else:
            super().keyPressEvent(event)

    def _answer(self, label: int) -> None:
        self.choices.clearSelection()
        if self.is_ready:
            self._keep([*self.answers, label])

    def _keep(self, answers: list[int]) -> None:
        def keep() -> None:
            self._questions.keep(answers)
            self.answers = answers
            self._show(is_asking=len(answers) < len(self._questions.sample.points))

        self._session.attempt(keep, self._complain)

    def _show(self, is_asking: bool) -> None:
        """The figures stay hidden while the user answers, since they would tell which answers the labels expect."""
        self.status.say("")
        self._asking.setVisible(is_asking)
        self._figures.setVisible(not is_asking)
        self.stop.setEnabled(any(self.answers))
        self.resume.setVisible(len(self.answers) < len(self._questions.sample.points))
        if is_asking:
            self._offset = 0
            self._fetch()
        elif any(self.answers):
            table = self._table()
            shown = {heading: table[heading] for heading in ("name", *_PERCENTAGES, "answers")}
            self.table.set_columns(shown | {key: [f"{value:.1%}" for value in table[key]] for key in _PERCENTAGES})
            self.summary.setText(in_words(table))
        else:
            self.table.set_columns({})
            self.summary.setText("No point has an answer. Backspace goes back.")

    def _table(self) -> dict[str, list]:
        return self._questions.sample.table(self.answers, self._questions.names)

    def _fetch(self) -> None:
        """Show the present point, and read the next one meanwhile."""
        number, questions = len(self.answers), self._questions
        wanted = [(number, self._offset)] + [(number + 1, 0)] * (number + 1 < len(questions.sample.points))
        self._patches = {key: self._patches[key] for key in wanted if key in self._patches}
        missing = [key for key in wanted if key not in self._patches]

        def read() -> Iterator[dict[tuple[int, int], tuple[str, Patch]]]:
            for point, offset in missing:
                scene, indices = questions.locate(point)
                yield {(point, offset): (scene.name, scene.around(indices, offset))}

        self._draw({})
        self._task.stream(read, self._draw)

    def _draw(self, patches: dict[tuple[int, int], tuple[str, Patch]]) -> None:
        self._patches |= patches
        name, patch = self._patches.get((len(self.answers), self._offset), ("", None))
        words = f"Point {len(self.answers) + 1} of {len(self._questions.sample.points)}"
        if patch is None:
            self.heading.setText(f"{words}. Reading…")
        elif patch.offset:
            self.heading.setText(f"{words}, in {name}. This slice is {patch.offset:+d} from the point's own.")
        else:
            self.heading.setText(f"{words}, in {name}. Which class is the pixel in the middle of the cross?")
        self.near.patch = self.wide.patch = patch
        self.update()

    def _save(self) -> None:
        table, name = self._table(), f"{file_stem(self._questions.title)}.spot-check"
        if path := ask_where(self, "Save the spot check", self._questions.folder, name, TABLE_FORMATS):
            write_csv(path, table)
            self.status.say(f"Saved {path}")

    def _button(self, text: str, action: Callable[[], object]) -> QPushButton:
        button = QPushButton(text, autoDefault=False)
        button.clicked.connect(lambda: self._session.attempt(action, self._complain))
        return button

    def _complain(self, message: str) -> None:
        self.status.say(message, True)
