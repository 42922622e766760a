"""The main dock. It starts as a picker, a preset and Run; the rest appears with the first result."""

from collections import defaultdict
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QTabBar, QTabWidget, QWidget

from napari_mmseg.document.work import NO_IMAGE
from napari_mmseg.gui.canvas_guard import guard_canvas, main_window_of
from napari_mmseg.gui.registry import ABOVE_TABS, BELOW_TABS, BESIDE_FOLDS, FOLDS, PANELS, TOP
from napari_mmseg.gui.session import session_of
from napari_mmseg.gui.style import style_sheet
from napari_mmseg.gui.task import Task
from napari_mmseg.gui.widgets import Fold, Note, Panel, column, row

_WIDTH, _MARGIN = 380, 6
_BEFORE_A_RUN = ("Paint", "Objects")  # the tabs that work without a result


class Dock(QScrollArea):
    """Scrolls on a small screen, follows the theme, and ends its work when it is closed."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.session = session_of(napari_viewer)
        self.setWidget(QWidget())
        self._restyle()
        self.session.viewer.events.theme.connect(self._restyle)

    def minimumSizeHint(self) -> QSize:
        """Wide enough never to scroll sideways, whatever the font."""
        # Tabs count while they are still hidden, or the first result would narrow the canvas.
        tabs = (bar.sizeHint().width() + 2 * _MARGIN for bar in self.findChildren(QTabBar))
        content = max(self.widget().minimumSizeHint().width(), _WIDTH, *tabs)
        return QSize(content + self.verticalScrollBar().sizeHint().width() + 2 * self.frameWidth(), 120)

    def sizeHint(self) -> QSize:
        return QSize(self.minimumSizeHint().width(), 640)

    def event(self, event: QEvent) -> bool:
        """The dock's close button only takes the widget out of it, and a closing window only hides it."""
        kind, window = event.type(), main_window_of(self)
        is_removed = kind == QEvent.Type.ParentChange and self.parent() is None
        if is_removed or (kind == QEvent.Type.Hide and not window.isVisible()):
            self.shut_down()
        if is_removed:
            self.deleteLater()
        if kind == QEvent.Type.Show:
            guard_canvas(self.session.viewer, window)
            self.session.project.watch(window)
        if kind == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().event(event)

    def shut_down(self) -> None:
        for task in self.findChildren(Task):
            task.cancel()

    def _restyle(self) -> None:
        self.setStyleSheet(style_sheet(self.session.viewer.theme))


class SegmentDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session, places = self.session, defaultdict[str, list[Panel]](list)
        for place, panel in PANELS:
            places[place].append(panel(session))
        self.panels = [panel for panels in places.values() for panel in panels]
        top, beside, above, below = (places.pop(place, []) for place in (TOP, BESIDE_FOLDS, ABOVE_TABS, BELOW_TABS))
        folded = {title: _Page(places.pop(title, [])) for title in FOLDS}
        self.tabs = QTabWidget(usesScrollButtons=False)
        for title, panels in places.items():
            self.tabs.addTab(_Page(panels), title)
        self._workbench = QWidget(visible=False)
        column(*above, self.tabs, *below, parent=self._workbench)
        folds = row(*(Fold(title, page) for title, page in folded.items()), None, *beside)
        folds.setSpacing(10)
        for page in folded.values():
            page.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        layout = column(*top, folds, *folded.values(), self._workbench, None, parent=self.widget(), margin=_MARGIN)
        layout.setStretchFactor(self._workbench, 1)

        session.changed.connect(self._show_workbench)
        session.display.shown.connect(self._show_workbench)
        session.tab_wanted.connect(self._open_tab)
        session.changed.emit()
        session.display.shown.emit()

    def shut_down(self) -> None:
        super().shut_down()
        self.session.preview.stop()
        self.session.abandon()
        self.session.display.inspect(False)

    def _open_tab(self, title: str) -> None:
        self.tabs.setCurrentIndex([self.tabs.tabText(index) for index in range(self.tabs.count())].index(title))

    def _show_workbench(self) -> None:
        """Until there is something on screen, only painting and giving examples are of use."""
        has_view, is_painting = self.session.display.view is not None, self.session.document.work.current != NO_IMAGE
        job = self.session.job
        if is_painting and not has_view and self.tabs.tabText(self.tabs.currentIndex()) not in _BEFORE_A_RUN:
            self._open_tab(_BEFORE_A_RUN[0])
        for index in range(self.tabs.count() if has_view or is_painting else 0):
            can_work = has_view or self.tabs.tabText(index) in _BEFORE_A_RUN
            self.tabs.setTabEnabled(index, can_work)
            self.tabs.setTabToolTip(index, "" if can_work else "There is no result yet.")
            self.tabs.widget(index).explain(is_correcting=job is not None and job.start is not None)
        self._workbench.setVisible(has_view or is_painting)


class _Page(QWidget):
    """Panels in a column, under the reason why the first of them cannot work."""

    def __init__(self, panels: list[Panel]) -> None:
        super().__init__()
        self._panels, self._reason = panels, Note()
        self._reason.hide()
        layout = column(self._reason, *panels, parent=self, margin=2)
        for panel in panels:
            layout.setStretchFactor(panel, panel.stretch)

    def explain(self, is_correcting: bool) -> None:
        """A correction is over too soon to be worth moving the panels for."""
        if not is_correcting:
            self._reason.setText(self._panels[0].why_not())
            self._reason.setVisible(bool(self._reason.text()))
