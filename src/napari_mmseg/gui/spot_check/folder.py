"""The Batch dock's spot check, of all the results in its folder."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from napari_mmseg.batch.job import Job
from napari_mmseg.batch.spot_check import FolderSpotCheck
from napari_mmseg.batch.summary import SPOT_CHECK
from napari_mmseg.core.state import Progress
from napari_mmseg.exports.picture import Picture
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.spot_check.close_up import Scene
from napari_mmseg.gui.spot_check.dialog import TIP, Questions, SpotCheckDialog, count_field
from napari_mmseg.gui.widgets import Panel, Status, column, enable, row


class FinishedBatch(NamedTuple):
    job: Job
    folder: Path
    write_summary: Callable[[], None]


class FolderSpotCheckPanel(Panel):
    def __init__(self, session: Session, status: Status) -> None:
        super().__init__(session)
        self._status, self.count = status, count_field()
        column(row(self.button("Spot check…", TIP, self._start), self.count, None), parent=self)
        self.dialog = SpotCheckDialog(self, session)
        self.dialog.finished.connect(self.guarded(self._write_summary))
        self._task = session.new_task(self)
        self._task.failed.connect(self.complain)
        self._batch: FinishedBatch | None = None

    def why_not(self) -> str:
        return "Run the batch to its end first." if self._batch is None else ""

    def set_batch(self, batch: FinishedBatch | None) -> None:
        self._task.cancel()
        self._batch = batch
        enable(self, self.why_not())

    def complain(self, message: str) -> None:
        self._status.say(message, True)

    def _start(self) -> None:
        batch, n_points = self._batch, self.count.value()
        assert batch is not None

        def draw() -> Iterator[Progress | FolderSpotCheck]:
            check = yield from FolderSpotCheck.steps(batch.folder, n_points)
            yield check

        self._task.stream(draw, partial(self._receive, batch), newest_only=True)

    def _receive(self, batch: FinishedBatch, news: Progress | FolderSpotCheck) -> None:
        if isinstance(news, Progress):
            self._status.say(f"{news.activity.capitalize()}: {news.fraction:.0%}")
            return
        self._status.say("Your answers are kept in the results folder as you give them.")
        scene_of = lru_cache(maxsize=1)(partial(_scene, batch.job, news))

        def locate(number: int) -> tuple[Scene, dict[str, int]]:
            name, file, *indices = news.points[number]
            return scene_of(name, file), dict(zip("TZYX", indices, strict=True))

        colours = max((record.table["colour"] for record in news.records.values()), key=len)
        title = batch.folder.name
        self.dialog.ask(
            Questions(title, news.sample, news.names, colours, locate, news.save, batch.folder), news.answers
        )

    def _write_summary(self) -> None:
        if (batch := self._batch) is None or not self.dialog.answers:
            return

        def write() -> str:
            batch.write_summary()
            return f"The figures of the spot check are in {SPOT_CHECK} and in the report."

        self._task.call(write, self._status.say)


def _scene(job: Job, check: FolderSpotCheck, name: str, file: Path) -> Scene:
    if job.content(file) != check.records[name].content:
        raise ValueError(f"{file.name} has changed since it was segmented. Run the batch again.")
    return Scene(file.name, Picture.of(job.open(file)), job.display)
