"""The pattern of file names that says which files are the channels of the chosen image."""

from pathlib import Path

from qtpy.QtWidgets import QLabel, QLineEdit

from napari_mmseg.document.layers import Origin
from napari_mmseg.document.opening import open_layers
from napari_mmseg.files.names import AUTO
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Panel, column, row, wrapped

PATTERN_TIP = (
    "Files whose names differ only in the channel are one image. If they are not joined as they should be, describe "
    "the names, such as {well}_*_{channel}. With * alone, each file is an image by itself."
)


class FileNamesPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.field = QLineEdit(placeholderText="As microscopes write them", toolTip=wrapped(PATTERN_TIP))
        column(row(QLabel("File names"), self.field), parent=self)
        self.field.returnPressed.connect(self.guarded(self._open_again))

    @property
    def _origin(self) -> Origin | None:
        layer = self.work.layers.get(self.work.chosen)
        return layer.origin if layer and isinstance(layer.origin, Origin) else None

    def why_not(self) -> str:
        return (
            "The image was not opened with the reader mmseg." if not self._origin else WAIT if self.session.job else ""
        )

    def refresh(self) -> None:
        if self.differs_from_last_call(origin := self._origin):
            pattern = origin.options.get("pattern", AUTO) if origin else AUTO
            self.field.setText("" if pattern == AUTO else pattern)

    def _open_again(self) -> None:
        """The earlier layers are only hidden, since there may be work on them."""
        origin, session, notices = self._origin, self.session, list[str]()
        pattern, earlier = self.field.text().strip() or AUTO, self.work.inputs.recorded
        if origin is None or pattern == origin.options.get("pattern", AUTO):
            return
        layers = open_layers(
            Path(origin.path), origin.options["axes"], origin.options["series"], pattern, notices.append
        )
        for channel in earlier:
            if (layer := session.mirror.layer(channel.layer.id)) is not None:
                layer.visible = False
                layer.name = f"{layer.name} (before)"  # The new layers need their own names, which name the channels.
        for data, style, kind in layers:
            getattr(session.viewer, f"add_{kind}")(data, **style)
        session.say(" ".join(notices) or f"Opened {Path(origin.path).name} by itself.")
