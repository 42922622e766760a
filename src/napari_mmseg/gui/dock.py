"""The main dock. It starts as a picker, a preset and Run; the rest appears with the first result."""

from typing import Any

from qtpy.QtCore import QEvent, QSize
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QTabBar, QTabWidget, QWidget

from napari_mmseg.gui import commands
from napari_mmseg.gui.canvas_guard import guard_canvas
from napari_mmseg.gui.panels.classes import ClassesPanel
from napari_mmseg.gui.panels.compare import ComparePanel
from napari_mmseg.gui.panels.count import CountPanel
from napari_mmseg.gui.panels.densities import DensitiesPanel
from napari_mmseg.gui.panels.excluded import ExcludedPanel
from napari_mmseg.gui.panels.extra_layers import ExtraLayersPanel
from napari_mmseg.gui.panels.history import HistoryPanel
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.panels.layers import LayerSwitches, OutlineSwitch, Readout
from napari_mmseg.gui.panels.objects import ObjectsPanel
from napari_mmseg.gui.panels.pixel_size import PixelSizePanel
from napari_mmseg.gui.panels.profiles import ProfilesPanel
from napari_mmseg.gui.panels.run import RunPanel
from napari_mmseg.gui.panels.save import SavePanel
from napari_mmseg.gui.panels.settings import SettingsPanel
from napari_mmseg.gui.panels.strokes import StrokesPanel
from napari_mmseg.gui.panels.suggestions import SuggestionsPanel
from napari_mmseg.gui.panels.sweep import SweepPanel
from napari_mmseg.gui.project.commands import Project
from napari_mmseg.gui.reader import ORIGIN
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.study import Study
from napari_mmseg.gui.style import style_sheet
from napari_mmseg.gui.widgets import Fold, column, form, row
from napari_mmseg.samples import SAMPLES

_WIDTH, _MARGIN = 380, 6


class Dock(QScrollArea):
    """Scrolls on a small screen, follows the theme, and ends its work when it is closed."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        # napari's proxy is slow, breaks `is`, and is not safe to read from a worker.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.session = Session(self.viewer, self)
        self.setWidget(QWidget())
        self._restyle()
        self.viewer.events.theme.connect(self._restyle)

    def minimumSizeHint(self) -> QSize:
        """Wide enough never to scroll sideways, whatever the font."""
        # Tabs count while they are still hidden, or the first result would narrow the canvas.
        tabs = (bar.sizeHint().width() + 2 * _MARGIN for bar in self.findChildren(QTabBar))
        content = max(self.widget().minimumSizeHint().width(), _WIDTH, *tabs)
        return QSize(content + self.verticalScrollBar().sizeHint().width(), 120)

    def sizeHint(self) -> QSize:
        return QSize(self.minimumSizeHint().width(), 640)

    def event(self, event: QEvent) -> bool:
        """The dock's close button only takes the widget out of it, and a closing window only hides it."""
        kind = event.type()
        is_removed = kind == QEvent.Type.ParentChange and self.parent() is None
        if is_removed or (kind == QEvent.Type.Hide and not _outermost(self).isVisible()):
            self.session.shut_down()
        if kind == QEvent.Type.Show:
            guard_canvas(self.viewer, _outermost(self))
        if kind == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().event(event)

    def _restyle(self) -> None:
        self.setStyleSheet(style_sheet(self.viewer.theme))


class SegmentDock(Dock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self.inputs, self.settings = InputsPanel(session), SettingsPanel(session)
        self.running = RunPanel(session, self.inputs, self.settings)
        self.switches, self.readout = LayerSwitches(session), Readout(session)
        self.history, self.count, self.classes = HistoryPanel(session), CountPanel(session), ClassesPanel(session)
        self.excluded = ExcludedPanel(session, self._take_back_artefacts)
        self.strokes = StrokesPanel(session, self.inputs, self.settings)
        self.objects, self.compare = ObjectsPanel(session, self.inputs), ComparePanel(session)
        self.densities, self.sweep = DensitiesPanel(session), SweepPanel(session, self.settings)
        self.extras, self.suggestions = ExtraLayersPanel(session), SuggestionsPanel(session, self.settings)
        self.profiles, self.pixel_size = ProfilesPanel(session, self.densities), PixelSizePanel(self.inputs)
        self.inputs.layout().addWidget(self.pixel_size)
        self.inputs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.study = Study(self.inputs, self.settings, self.objects, self.profiles)
        self.project = Project(self.study, self)
        self.save = SavePanel(self.study, self.project)
        buttons = self.save.new_file_buttons()
        self.settings.layout().addLayout(column(row(*buttons[:2]), row(*buttons[2:])))

        self.tabs = QTabWidget(usesScrollButtons=False)
        self.tabs.addTab(_page(self.history, self.count, self.classes, self.excluded), "Classes")
        self.tabs.addTab(self.suggestions, "Pick")
        self.tabs.addTab(self.strokes, "Paint")
        self.tabs.addTab(self.objects, "Objects")
        self.tabs.addTab(_page(self.profiles, self.sweep, self.extras), "Explore")
        self.tabs.addTab(self.compare, "Compare")
        self.tabs.addTab(self.save, "Save")
        self._workbench = QWidget(visible=False)
        footer = row(self.readout, OutlineSwitch(session))
        footer.setStretchFactor(self.readout, 1)
        column(self.switches, self.tabs, footer, parent=self._workbench)

        choices = form(
            ("Image", self.inputs.picker),
            ("", self.inputs.summary),
            ("Preset", self.settings.preset.native),
            self.settings.smoothness,
        )
        folds = row(Fold("Channels, axes and mask", self.inputs), None, Fold("Settings", self.settings))
        parts = choices, self.running, folds, self.inputs, self.settings, self._workbench, None
        layout = column(*parts, parent=self.widget(), margin=_MARGIN)
        layout.setStretchFactor(self._workbench, 1)

        session.shown.connect(self._show_workbench)
        self.running.painting.connect(self.running.guarded(self._paint_first))
        self.project.painting.connect(self.show_strokes)
        self.inputs.picker.picked.connect(self._suggest_preset)
        self._is_preset_suggested = False
        self._suggest_preset()

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self.project.watch(_outermost(self))

    def _take_back_artefacts(self) -> None:
        """Repeat the result's run on the same pixels, with nothing left out."""
        if (result := self.session.settled) is not None:
            settings = result.state.settings.changed(exclude_artefacts=False)
            self.settings.choose(settings)
            commands.run(self.session, result.source, settings, cluster=self.settings.cluster.text().strip())

    def _paint_first(self) -> None:
        self.strokes.begin()
        self.show_strokes()

    def show_strokes(self) -> None:
        self.tabs.setCurrentWidget(self.strokes)
        self._show_workbench()

    def _show_workbench(self) -> None:
        """Until there is something on screen, only painting is of use."""
        has_view = self.session.view is not None
        for index in range(self.tabs.count()):
            self.tabs.setTabEnabled(index, has_view or self.tabs.widget(index) is self.strokes)
        self.switches.setVisible(has_view)
        self._workbench.show()

    def _suggest_preset(self) -> None:
        """A sample comes with the preset that suits it, and takes it away again."""
        layer = self.inputs.picker.layer
        name = None if layer is None else layer.metadata.get(ORIGIN)
        suggestion = SAMPLES[name].preset if name in SAMPLES else "default"
        if suggestion != "default" or self._is_preset_suggested:
            self.settings.preset.value = suggestion
        self._is_preset_suggested = suggestion != "default"


def _outermost(widget: QWidget) -> QWidget:
    """Not `window()`, which for a floating dock is the dock."""
    parent = widget.parentWidget()
    return widget if parent is None else _outermost(parent)


def _page(*panels: QWidget) -> QWidget:
    page = QWidget()
    column(*panels, parent=page, margin=2)
    return page
