"""Other ways to segment the image, as thumbnails that fill in."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QIcon, QPixmap, QResizeEvent, QShowEvent
from qtpy.QtWidgets import QFrame, QGridLayout, QScrollArea, QSizePolicy, QToolButton, QWidget

from napari_mmseg.analysis.thumbnails import thumbnail
from napari_mmseg.api import run_suggestions
from napari_mmseg.core.presets import MOST_SUGGESTIONS, PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.document.axes import counted
from napari_mmseg.document.commands.fits import run_with
from napari_mmseg.document.source import LayerSource
from napari_mmseg.gui.legend import picture_of
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Note, Panel, column, wrapped

_COLUMNS = 2
_SIDE = 384  # the most pixels of a thumbnail, which is scaled to the width of its column
_HINT = "Click the closest, then paint on it if need be."


class Thumbnail(QToolButton):
    def __init__(self) -> None:
        super().__init__(checkable=True, objectName="thumbnail")
        self.settings: Settings | None = None
        self._picture = QPixmap()
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def fill(self, settings: Settings, n_classes: int, picture: np.ndarray) -> None:
        """`picture` is (height, width, 3) uint8."""
        self.settings, self._picture, preset = settings, QPixmap(picture_of(picture)), PRESETS[settings.preset]
        self.setText(preset.title)
        self.setToolTip(wrapped(f"{counted(n_classes, 'class')}. {preset.description}"))
        self.show()
        self._fit()

    def empty(self) -> None:
        self.settings = None
        self.hide()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._fit()

    def _fit(self) -> None:
        if not self._picture.isNull():
            size = self._picture.size().scaled(self.width() - 8, self.width() - 8, Qt.AspectRatioMode.KeepAspectRatio)
            self.setIcon(QIcon(self._picture.scaled(size, transformMode=Qt.TransformationMode.SmoothTransformation)))
            self.setIconSize(size)
            self.setFixedHeight(size.height() + self.fontMetrics().height() + 12)


class SuggestionsPanel(Panel):
    """It starts when it comes into sight, and keeps pictures alone: a click fits that suggestion again."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.hint, sheet = Note(), QWidget()
        self.thumbnails, grid = [Thumbnail() for _ in range(MOST_SUGGESTIONS)], QGridLayout(sheet)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for number, button in enumerate(self.thumbnails):
            grid.addWidget(button, *divmod(number, _COLUMNS))
            grid.setColumnStretch(number % _COLUMNS, 1)
            button.empty()
            button.clicked.connect(self.guarded(partial(self._pick, button)))
        grid.setRowStretch(grid.rowCount(), 1)
        self.scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroller.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)  # so that the width holds still
        self.scroller.setWidget(sheet)
        column(self.hint, self.scroller, parent=self).setStretchFactor(self.scroller, 1)
        self._source: LayerSource | None = None
        self._task = session.new_task(self)
        self._task.toggled.connect(self._explain)

    def why_not(self) -> str:
        return WAIT if self.work.result is None else self.work.result.why_not_in_memory("for suggestions")

    def showEvent(self, event: QShowEvent | None) -> None:
        self.refresh()

    def refresh(self) -> None:
        result = self.work.result
        if self.session.job is not None:
            return
        if (result and result.source) is not self._source:
            self._task.cancel()
            self._source = None
            for button in self.thumbnails:
                button.empty()
            if result is not None and not result.is_tiled and self.isVisible():
                self._start(result.source, result.state.settings)
        preset = result and result.state.settings.preset
        for button in self.thumbnails:
            button.setChecked(button.settings is not None and button.settings.preset == preset)

    def _start(self, source: LayerSource, settings: Settings) -> None:
        self._source, common = source, settings.overrides()
        region = source.part_of_labels(self.session.visible_region(source.layer.id))

        def work() -> Iterator[tuple[Settings, int, np.ndarray] | None]:
            for state in run_suggestions(source.image(), mask=source.mask(), **source.axes, **common):
                yield None if state is None else (state.settings, state.n_classes, thumbnail(state, region, _SIDE))

        self._task.stream(work, self._add)

    def _add(self, found: tuple[Settings, int, np.ndarray]) -> None:
        next(button for button in self.thumbnails if button.settings is None).fill(*found)
        self.refresh()

    def _explain(self, is_busy: bool) -> None:
        self.hint.setText("Trying other ways to tell the classes apart…" if is_busy else _HINT)

    def _pick(self, button: Thumbnail) -> None:
        if self._source is not None and button.settings is not None:
            for other in self.thumbnails:
                other.setChecked(other is button)
            self.session.start(run_with(self.work, self._source, button.settings))
