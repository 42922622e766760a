"""The real window, used the way a person would: by mouse and keyboard."""

import re
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt, QTimer
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLineEdit, QStyle, QStyleOptionSlider

from napari_mmseg.core.presets import PRESETS

LEFT, NO_BUTTON, NO_KEY = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


class User:
    patience = 60  # seconds, since the first fit may have to compile

    def __init__(self, viewer):
        self.viewer = viewer
        self.frame, self.dock = viewer.window.add_plugin_dock_widget("napari-mmseg", "Segment")
        self.session = self.dock.session
        self.document, self.display = self.session.document, self.session.display
        # `ClassesPanel` is `panels.classes`, and so on.
        names = (
            re.sub(r"(?<!^)([A-Z])", r"_\1", type(each).__name__.removesuffix("Panel")) for each in self.dock.panels
        )
        self.panels = SimpleNamespace(**dict(zip(map(str.lower, names), self.dock.panels, strict=True)))

    @property
    def status(self):
        return self.panels.run.status.text()

    @property
    def work(self):
        return self.document.work

    @property
    def state(self):
        return self.work.result.state

    def layer(self, key):
        return self.session.outputs.layer(key)

    def wait_until(self, condition, seconds=None):
        deadline = time.monotonic() + (seconds or self.patience)
        while not condition():
            assert time.monotonic() < deadline, f"Gave up waiting. The dock says: {self.status}"
            QApplication.processEvents()
            time.sleep(0.003)

    def pause_for(self, seconds):
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > end)

    def settle(self):
        QApplication.processEvents()
        self.wait_until(lambda: not self.session.busy)

    def button(self, text, within=None):
        QApplication.processEvents()
        buttons = (within or self.dock).findChildren(QAbstractButton)
        (button,) = (each for each in buttons if each.isVisible() and each.text().lstrip("▸▾ ") == text)
        return button

    def press(self, text, settle=True, within=None):
        button = self.button(text, within)
        assert button.isEnabled(), f"{text} is greyed out"
        QTest.mouseClick(button, LEFT, NO_KEY, QPoint(8, button.height() // 2))
        if settle:
            self.settle()

    def run(self):
        self.press("Run")
        assert not self.panels.run.status.is_problem, self.status

    def add_maps(self):
        """A map becomes a layer when it is first switched on."""
        for key, switch in self.panels.maps.switches.items():
            if self.session.outputs.has(key) and self.layer(key) is None:
                self.press(switch.text(), settle=False)
                self.press(switch.text(), settle=False)
        if not self.layer("labels").visible:
            self.press("Labels", settle=False)

    def open_tab(self, title):
        bar = self.dock.tabs.tabBar()
        index = [bar.tabText(n) for n in range(bar.count())].index(title)
        QTest.mouseClick(bar, LEFT, NO_KEY, bar.tabRect(index).center())
        self.settle()

    def choose(self, box, text):
        target = box.findText(text)
        assert target >= 0, f"{text} is not offered"
        while (now := box.currentIndex()) != target:
            QTest.keyClick(box, Qt.Key.Key_Down if now < target else Qt.Key.Key_Up)
            assert box.currentIndex() != now

    def choose_classes(self, *labels):
        """In the menu of the Objects tab."""
        ticks = self.panels.objects.which.ticks
        for label in [*labels, *range(1, len(ticks) + 1)]:
            if ticks[label - 1].isChecked() != (label in labels):
                QTest.mouseClick(ticks[label - 1], LEFT, NO_KEY, QPoint(8, ticks[label - 1].height() // 2))
        self.settle()

    def choose_preset(self, name):
        self.choose(self.panels.image.preset, PRESETS[name].title)

    def field(self, setting):
        fields = {"smoothness": self.panels.image.smoothness, "features": self.panels.strokes.features}
        return (fields | self.panels.settings.fields)[setting].control

    def type_into(self, field, text):
        field.selectAll()
        QTest.keyClicks(field, str(text))
        QTest.keyClick(field, Qt.Key.Key_Return)

    def set(self, **settings):
        for name, value in settings.items():
            self.type_into(self.field(name), value)

    def click_cell(self, view, row, column=0, twice=False, x=None):
        index = view.model().index(row, column)
        view.scrollTo(index)
        point = view.visualRect(index).center()
        point.setX(point.x() if x is None else x)
        QTest.mouseClick(view.viewport(), LEFT, NO_KEY, point)
        if twice:
            QTest.mouseDClick(view.viewport(), LEFT, NO_KEY, point)
        self.settle()

    def rename(self, label, name):
        table = self.panels.classes.table
        self.click_cell(table, label - 1, 1, twice=True)
        (editor,) = (field for field in table.findChildren(QLineEdit) if field.isVisible())
        self.type_into(editor, name)
        self.wait_until(lambda: self.state.model.names[label - 1] == name, 5)
        self.settle()

    def drag(self, slider, value, release=True):
        def handle(at):
            option = QStyleOptionSlider()
            slider.initStyleOption(option)
            option.sliderPosition = at
            control = QStyle.ComplexControl.CC_Slider
            return slider.style().subControlRect(control, option, QStyle.SubControl.SC_SliderHandle, slider).center()

        QApplication.processEvents()
        if not slider.isSliderDown():
            _mouse(slider, QEvent.Type.MouseButtonPress, handle(slider.value()))
        _mouse(slider, QEvent.Type.MouseMove, handle(value))
        assert slider.value() == value
        if release:
            _mouse(slider, QEvent.Type.MouseButtonRelease, handle(value))
            self.settle()

    def click_plot(self, plot, x, y):
        self.pause_for(0.1)
        QTest.mouseClick(
            plot.viewport(), LEFT, NO_KEY, plot.mapFromScene(plot.plotItem.vb.mapViewToScene(QPointF(x, y)))
        )
        self.settle()

    def drag_on_plot(self, plot, start, end, y):
        def at(x):
            return plot.mapFromScene(plot.plotItem.vb.mapViewToScene(QPointF(x, y)))

        self.pause_for(0.1)
        _mouse(plot.viewport(), QEvent.Type.MouseMove, at(start), NO_BUTTON)
        _mouse(plot.viewport(), QEvent.Type.MouseButtonPress, at(start))
        for x in np.linspace(start, end, 4):
            self.pause_for(0.05)
            _mouse(plot.viewport(), QEvent.Type.MouseMove, at(x))
        _mouse(plot.viewport(), QEvent.Type.MouseButtonRelease, at(end))
        self.settle()

    def point_at(self, pixel):
        """Pixels are those of the chosen image, which is a plain one."""
        _mouse(self.canvas, QEvent.Type.MouseMove, self._on_canvas(pixel), NO_BUTTON)
        self.pause_for(0.05)

    def stroke(self, start, end):
        _mouse(self.canvas, QEvent.Type.MouseButtonPress, self._on_canvas(start))
        for pixel in np.linspace(start, end, 5):
            _mouse(self.canvas, QEvent.Type.MouseMove, self._on_canvas(pixel))
            self.pause_for(0.02)
        _mouse(self.canvas, QEvent.Type.MouseButtonRelease, self._on_canvas(end))

    def click(self, pixel, with_shift=False):
        keys = Qt.KeyboardModifier.ShiftModifier if with_shift else NO_KEY
        for kind in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonRelease):
            _mouse(self.canvas, kind, self._on_canvas(pixel), keys=keys)
        self.follow()

    def press_undo_key(self):
        QTest.keyClick(self.canvas, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
        self.follow()

    def follow(self):
        """Wait for the result to follow the strokes."""
        for _ in range(2):
            self.pause_for(0.08)
            self.settle()

    def paint(self, label, start, end):
        self.click_cell(self.panels.strokes.brushes, label - 1)
        self.stroke(start, end)
        self.follow()

    def pick(self, name):
        button = self.button(PRESETS[name].title)
        self.panels.suggestions.scroller.ensureWidgetVisible(button)
        QTest.mouseClick(button, LEFT)
        self.settle()

    def press_and_name_file(self, text, path):
        button = self.button(text)
        with self.answering(path):
            QTest.mouseClick(button, LEFT)
        self.settle()

    @contextmanager
    def answering(self, *answers):
        """Each dialog that opens gets the next answer: a path, or the text of a button."""
        left, timer, open_already = list(answers), QTimer(interval=10), QApplication.activeModalWidget()

        def answer():
            dialog = QApplication.activeModalWidget()
            if dialog in (None, open_already):
                return
            given = left.pop(0) if left else None
            if isinstance(dialog, QFileDialog) and given != "Cancel":
                field = dialog.findChild(QLineEdit, "fileNameEdit")
                field.setText(str(given))
                QTest.keyClick(field, Qt.Key.Key_Return)
            else:
                for button in dialog.findChildren(QAbstractButton):
                    if str(given) in button.text().replace("&", ""):
                        QTest.mouseClick(button, LEFT)
            if dialog.isVisible():  # or the test would hang
                dialog.close()

        timer.timeout.connect(answer)
        timer.start()
        try:
            yield
        finally:
            timer.stop()
        assert not left, f"Nothing asked for {left}"

    def open(self, path):
        self.viewer.open(str(path), plugin="napari-mmseg")
        self.settle()

    def untick(self, channel):
        box = self.panels.inputs.channel_list
        (row,) = (n for n in range(box.count()) if box.item(n).text().endswith(channel))
        self.click_cell(box, row, x=10)

    def run_folder(self, images, results, classes=None, may_fail=False):
        """Returns the Batch dock's panel."""
        self.open_tab("Save")
        self.press("A whole folder…")
        dock = next(dock for name, dock in self.viewer.window.dock_widgets.items() if name.startswith("Batch"))
        self.type_into(dock.panel.images, images)
        self.type_into(dock.panel.results, results)
        self.choose(dock.panel.classes, classes or dock.panel.classes.currentText())
        self.press("Run batch", within=dock)
        self.wait_until(lambda: not dock.panel.busy, 600)
        assert may_fail or not dock.panel.status.is_problem, [dock.panel.status.text(), *dock.panel.outcomes]
        return dock.panel

    @property
    def canvas(self):
        return self.viewer.window._qt_viewer.canvas.native

    def _on_canvas(self, pixel):
        camera, canvas = self.viewer.scene.camera, self.canvas
        world, dims = np.array(self.session.mirror.layer(self.work.chosen).data_to_world(pixel)), self.viewer.dims
        y, x = (world[np.subtract(dims.displayed[-2:], dims.ndim)] - camera.center[-2:]) * camera.zoom
        return QPoint(round(x + canvas.width() / 2), round(y + canvas.height() / 2))


def _mouse(widget, kind, point, held=LEFT, keys=NO_KEY):
    """QTest's own mouse moves carry no button on Qt 5."""
    button = NO_BUTTON if kind == QEvent.Type.MouseMove else LEFT
    held = NO_BUTTON if kind == QEvent.Type.MouseButtonRelease else held
    QApplication.sendEvent(
        widget, QMouseEvent(kind, QPointF(point), QPointF(widget.mapToGlobal(point)), button, held, keys)
    )
