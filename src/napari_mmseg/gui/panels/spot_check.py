"""The spot check of the current result."""

from functools import partial

from napari_mmseg.document.commands.spot_check import answer, begin, drawing_steps
from napari_mmseg.document.exports import picture_of
from napari_mmseg.document.spot_check import Answers
from napari_mmseg.gui.channel_display import display_of
from napari_mmseg.gui.saving import folder_of
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.spot_check.close_up import Scene
from napari_mmseg.gui.spot_check.dialog import TIP, Questions, SpotCheckDialog, count_field
from napari_mmseg.gui.widgets import WAIT, Note, Panel, column, row
from napari_mmseg.spot_check.estimation import in_words

_HINT = "A spot check gives the shares error bars, and measures the accuracy. Name the classes first."
_OUTDATED = "The labels have changed since the spot check. Undo that change, or start another check."


class SpotCheckPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.count, self.note = count_field(), Note(faint=True)
        self.open = self.button("Spot check…", TIP, self._open)
        self.again = self.button("Start again", "Drop the answers, and draw other points.", self._draw)
        column(row(self.open, self.again, self.count, None), self.note, parent=self, margin=4)
        self.dialog = SpotCheckDialog(self, session)

    def why_not(self) -> str:
        return WAIT if self.session.settled is None else ""

    def refresh(self) -> None:
        own = self.work.own
        if not self.differs_from_last_call(own.spot_check, own.result, own.label_edits):
            return
        check, table = own.valid_spot_check, own.spot_check_table()
        if check is None:
            self.dialog.close()
        self.again.setVisible(check is not None)
        is_outdated = check is None and own.spot_check is not None
        self.note.setText(_OUTDATED if is_outdated else _HINT if table is None else in_words(table))

    def _open(self) -> None:
        if (check := self.work.own.valid_spot_check) is None:
            self._draw()
            return
        result = self.work.own.painted()
        source, model, points = result.source, result.state.model, check.sample.points.tolist()
        scene = Scene(source.name, picture_of(result), display_of(self.session))

        def locate(number: int) -> tuple[Scene, dict[str, int]]:
            return scene, dict(zip(scene.picture.axes, points[number], strict=True))

        keep, folder = partial(answer, self.document), folder_of(self.work)
        self.dialog.ask(
            Questions(source.name, check.sample, model.names, model.colours, locate, keep, folder), check.labels
        )

    def _draw(self) -> None:
        def deliver(check: Answers) -> None:
            begin(self.document, check)
            self.session.say(f"Drew {len(check.sample.points)} points for the spot check.")
            self._open()

        self.session.chores.start(
            self, "drawing points", partial(drawing_steps, self.work.own, self.count.value()), deliver
        )
