"""What strokes and examples have in common: a layer to paint on, and a result that follows it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, QTimer

from napari_mmseg.document.work import ImageWork
from napari_mmseg.gui.task import are_same

if TYPE_CHECKING:
    from napari_mmseg.gui.session import Session


class Follower(QObject):
    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self._drawn: dict[str, tuple] = {}  # by image, what its layer was made from
        self._tried: tuple = ()  # what the last job started from, so that one which fails is not started again
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(partial(session.attempt, self._follow))

    @property
    def busy(self) -> bool:
        return self._soon.isActive()

    def try_again(self) -> None:
        """The last job was cancelled, and did not fail."""
        self._tried = ()

    def _keep_layers(self, key: str, marks_of: Callable[[ImageWork], object | None]) -> None:
        """Keep a layer up to date for each image. `marks_of` gives None where there should be no layer."""
        work = self._session.document.work
        shown = {image: own for image, own in work.images.items() if marks_of(own) is not None}
        self._session.outputs.keep_images(key, shown)
        self._drawn = {image: parts for image, parts in self._drawn.items() if image in shown}
        for image, own in shown.items():
            parts = marks_of(own), own.result or own.choices, work.layers[image].transform
            if not are_same(parts, self._drawn.get(image, ())):
                self._drawn[image] = parts
                with suppress(ValueError):  # The axes may be halfway through a change.
                    self._put(image)

    def _put(self, image: str) -> None:
        """Give an image's layer its content."""
        raise NotImplementedError

    def _follow(self) -> None:
        """Start the job that brings the result up to date, if one is due."""
        raise NotImplementedError
