"""The example in docs/development.md: a panel with a saved, undoable setting."""

import sys

import pytest
from gui.driving import User

from napari_mmseg.gui import panels, registry

FILE = """
from napari_mmseg.document.commands.inputs import set_option
from napari_mmseg.document.work import Option
from napari_mmseg.gui.widgets import Panel, column, tick

REVIEWED = Option("reviewed", False, "whether the work is reviewed")


class ReviewPanel(Panel):
    def __init__(self, session):
        super().__init__(session)
        self.box = tick("Reviewed", "A second person has looked at this.")
        self.box.toggled.connect(self.guarded(lambda: set_option(self.document, REVIEWED, self.box.isChecked())))
        column(self.box, parent=self)

    def refresh(self):
        self.box.setChecked(REVIEWED.of(self.work))
"""


@pytest.fixture
def registered(tmp_path, monkeypatch):
    (tmp_path / "review.py").write_text(FILE)
    monkeypatch.setattr(panels, "__path__", [*panels.__path__, str(tmp_path)])
    before = list(registry.PANELS)
    registry.register_panel("Save", "review:ReviewPanel")
    yield
    registry.PANELS[:] = before
    del sys.modules["napari_mmseg.gui.panels.review"]


def test_its_setting_is_undone_saved_and_opened(registered, done, tmp_path, make_napari_viewer):
    done.open_tab("Save")
    done.press("Reviewed")
    assert done.document.is_unsaved
    done.press("Undo")
    assert not done.panels.review.box.isChecked()
    done.press("Redo")
    done.press_and_name_file("Save project…", tmp_path / "a.mmseg")
    again = User(make_napari_viewer(show=True))
    again.session.project.open(tmp_path / "a.mmseg")
    again.settle()
    assert again.panels.review.box.isChecked()
