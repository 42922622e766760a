"""Other ways to segment the image, as thumbnails that fill in."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QImage, QPixmap, QResizeEvent, QShowEvent
from qtpy.QtWidgets import QGridLayout, QSizePolicy, QToolButton, QWidget

from napari_mmseg.analysis.thumbnails import thumbnail
from napari_mmseg.api import run_suggestions
from napari_mmseg.core.presets import MOST_SUGGESTIONS, PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.gui import commands
from napari_mmseg.gui.axes import counted
from napari_mmseg.gui.geometry import visible_region
from napari_mmseg.gui.panels.settings import SettingsPanel
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.widgets import Note, Panel, column, wrapped

_COLUMNS = 3
_SIDE = 128  # pixels of a thumbnail, which is drawn smaller
_HINT = "Click the closest, then paint on it if need be."


class Thumbnail(QToolButton):
    def __init__(self) -> None:
        super().__init__(checkable=True, objectName="thumbnail", minimumHeight=72)
        self.settings: Settings | None = None
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def fill(self, settings: Settings, n_classes: int, picture: np.ndarray) -> None:
        """`picture` is (height, width, 3) uint8."""
        height, width, _ = picture.shape
        self.setIcon(QIcon(QPixmap(QImage(picture.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888))))
        self.settings = settings
        self.setText(settings.preset.replace("-", " "))
        self.setToolTip(wrapped(f"{counted(n_classes, 'class')}. {PRESETS[settings.preset].description}"))
        self.setEnabled(True)

    def empty(self) -> None:
        self.settings = None
        self.setIcon(QIcon())
        self.setText("")
        self.setToolTip("")
        self.setEnabled(False)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.setIconSize(self.size() - QSize(6, 10 + self.fontMetrics().height()))


class SuggestionsPanel(Panel):
    """It starts when it comes into sight, and keeps pictures alone: a click fits that suggestion again."""

    def __init__(self, session: Session, settings: SettingsPanel) -> None:
        super().__init__(session)
        self._settings, self.hint, sheet = settings, Note(), QWidget()
        self.thumbnails, grid = [Thumbnail() for _ in range(MOST_SUGGESTIONS)], QGridLayout(sheet)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for number, button in enumerate(self.thumbnails):
            grid.addWidget(button, *divmod(number, _COLUMNS))
            button.clicked.connect(self.guarded(partial(self._pick, button)))
        column(self.hint, sheet, parent=self, margin=2).setStretchFactor(sheet, 1)
        self._source: LayerSource | None = None
        self._task = session.new_task()
        self._task.toggled.connect(self._explain)
        session.changed.connect(self._update)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._update()

    def _update(self) -> None:
        if (result := self.session.settled) is None:
            return
        settings, source = result.state.settings, result.source
        if source is not self._source:
            self._task.cancel()
            self._source = None
            for button in self.thumbnails:
                button.empty()
            if result.tiles is not None:
                self.hint.setText("This image is too large for suggestions. Use “Preview here” on a part of it.")
            elif self.isVisible():
                self._start(source, settings)
        for button in self.thumbnails:
            button.setChecked(button.settings is not None and button.settings.preset == settings.preset)

    def _start(self, source: LayerSource, settings: Settings) -> None:
        self._source, common = source, settings.overrides()
        region = source.part_of_labels(visible_region(source.layer, self.session.viewer))

        def work() -> Iterator[tuple[Settings, int, np.ndarray] | None]:
            for state in run_suggestions(source.image(), mask=source.mask(), **source.axes, **common):
                yield None if state is None else (state.settings, state.n_classes, thumbnail(state, region, _SIDE))

        self._task.stream(work, self._add)

    def _add(self, found: tuple[Settings, int, np.ndarray]) -> None:
        next(button for button in self.thumbnails if button.settings is None).fill(*found)
        self._update()

    def _explain(self, is_busy: bool) -> None:
        self.hint.setText("Trying other ways to tell the classes apart…" if is_busy else _HINT)

    def _pick(self, button: Thumbnail) -> None:
        if self._source is not None and button.settings is not None:
            for other in self.thumbnails:
                other.setChecked(other is button)
            self._settings.choose(button.settings)
            commands.run(self.session, self._source, button.settings)
