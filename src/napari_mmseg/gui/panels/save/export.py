"""A figure, and the objects for QuPath and Fiji."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari_mmseg.core.state import Steps
from napari_mmseg.document.exports import axes_of, export_calibration, group_steps, picture_of
from napari_mmseg.exports.figure import draw_figure
from napari_mmseg.exports.shapes import geojson_steps, roi_steps
from napari_mmseg.gui.channel_display import display_of
from napari_mmseg.gui.saving import save
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import WAIT, Panel, column, enable, row

_FIGURE_TIP = (
    "The plane on screen in the image's own colours, with a legend and a scale bar. It outlines the objects, or the "
    "classes if you have found no objects."
)
_QUPATH_TIP = "The objects and their measurements as GeoJSON. Drop the file on the image in QuPath."
_FIJI_TIP = "The objects as a ROI set. Drop the file on Fiji."


class ExportPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.figure = self.button("Figure…", _FIGURE_TIP, self._save_figure)
        qupath = partial(self._save_shapes, "objects", {"GeoJSON": ".geojson"}, geojson_steps)
        self.qupath = self.button("For QuPath…", _QUPATH_TIP, qupath)
        self.fiji = self.button(
            "For Fiji…", _FIJI_TIP, partial(self._save_shapes, "rois", {"ROI set": ".zip"}, roi_steps)
        )
        column(row(self.figure, self.qupath, self.fiji), parent=self)

    def why_not(self) -> str:
        return WAIT if self.session.job else ""

    def refresh(self) -> None:
        if (result := self.session.settled) is None:
            return
        why_not = "" if self.work.own.objects.is_wanted else "Find objects first, in the Objects tab."
        # The outlines of a preview would not lie on the whole image in the other program.
        for button in (self.qupath, self.fiji):
            enable(button, "This is a preview. Run on the whole image first." if result.source.is_part else why_not)

    def _save_figure(self) -> None:
        own, source = self.work.own, self.work.own.require_result().source
        display, axes = display_of(self.session), axes_of(own.require_result())
        here = source.nearest_pixel(self.session.viewer.dims.point)
        places = {letter.lower(): at for letter, at in zip(axes, here, strict=True) if letter in "ZT"}

        def write(path: Path) -> Steps[None]:
            picture = picture_of(own.require_result())
            draw_figure(path, picture, (yield from group_steps(own)), picture.plane(**places), display)

        save(self, "figure", {"PNG": ".png", "TIFF": ".tif"}, write)

    def _save_shapes(self, what: str, formats: dict[str, str], steps: Callable[..., Steps[None]]) -> None:
        own = self.work.own

        def write(path: Path) -> Steps[None]:
            yield from steps(path, (yield from group_steps(own)), export_calibration(own.require_result()))

        save(self, what, formats, write)
