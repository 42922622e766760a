"""Commands on the spot check of the current result."""

from collections.abc import Sequence
from dataclasses import replace

from napari_mmseg.core.state import Steps
from napari_mmseg.document.document import Document
from napari_mmseg.document.spot_check import Answers
from napari_mmseg.document.work import ImageWork
from napari_mmseg.spot_check.check import sample_steps

_ANSWERING = "the answers of the spot check"


def drawing_steps(own: ImageWork, n_points: int) -> Steps[Answers]:
    """Draw the points of a check. Each check gets other points, since the user may have corrected the last ones."""
    seed = 0 if own.spot_check is None else own.spot_check.sample.seed + 1
    sample = yield from sample_steps(own.painted().state, n_points, seed)
    return Answers(sample, own.require_result().labelling, own.label_edits)


def begin(document: Document, check: Answers) -> None:
    work = document.work.changed(document.work.current, spot_check=check)
    if work.own.valid_spot_check is None:
        raise ValueError("The labels changed while the points were drawn. Start the spot check again.")
    document.do("starting a spot check", work, by_hand=False)


def answer(document: Document, labels: Sequence[int]) -> None:
    """Replace all the answers so far. One answer after another makes a single undo step."""
    work, check = document.work, document.work.own.valid_spot_check
    if check is None:
        raise ValueError("These labels have no spot check.")
    work = work.changed(work.current, spot_check=replace(check, labels=tuple(check.sample.checked(labels))))
    document.do(_ANSWERING, work, amends=document.last_title == _ANSWERING)
