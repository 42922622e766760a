"""The settings of one step."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from qtpy.QtWidgets import QLabel, QLayout

from napari_mmseg.analysis.units import heading_of, without_pixels
from napari_mmseg.batch.selection import MeasuredObjects
from napari_mmseg.cells.editing import is_column_of
from napari_mmseg.cells.steps import Cells, Ratio, Ring, SetStep, Spots, Step
from napari_mmseg.document.assay_defaults import channels_to_offer
from napari_mmseg.document.commands.assay import assay_of, change_step
from napari_mmseg.gui.panels.objects.assay.fields import Choice, Number
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel, column, row, tick

S = TypeVar("S", bound=Step)

_WITHIN_TIP = "Use only the pixels of a class, or those where a channel is brighter than an automatic threshold."
_CONTRAST_TIP = (
    "How far a spot must rise above its surroundings. Left empty, it follows each object's noise and diffuse stain. "
    "To compare conditions, type one value for all."
)


class Editor(Panel, Generic[S]):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.place = 0  # of the step in the assay
        self._lengths: dict[QLabel, str] = {}

    def show_step(self, place: int, step: S) -> None:
        self.place, unit = place, self.work.own.require_result().source.table_unit
        for label, caption in self._lengths.items():
            label.setText(heading_of(caption, unit))

    def change(self, **fields: Any) -> None:
        change_step(self.document, self.place, **fields)

    def bind(self, signal: Any, name: str, read: Callable[[], object]) -> None:
        signal.connect(self.guarded(lambda: self.change(**{name: read()})))

    def length(self, caption: str, field: Number) -> QLayout:
        """Return a field that edits the length of this name, beside a caption that gets the unit."""
        self._lengths[label := QLabel()] = caption
        self.bind(field.edited, caption.lower(), field.value)
        return row(label, field)

    def columns(self) -> list[tuple[str, str]]:
        """Return the columns that the step can use, each as its heading and as a recipe names it."""
        measured: MeasuredObjects | None = self.session.objects.measured
        later = [step for step in assay_of(self.work).steps[self.place :] if not isinstance(step, SetStep)]
        headings = [each for each in (measured.table if measured else ()) if each not in ("object", "frame")]
        usable = [each for each in headings if not any(is_column_of(step, each) for step in later)]
        return [(heading, without_pixels(heading)) for heading in usable]


class _GrownEditor(Editor[S]):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.within = Choice(_WITHIN_TIP)
        self.within.activated.connect(self.guarded(lambda: self.change(**self.within.value())))

    def show_limit(self, step: Ring | Cells) -> None:
        classes, channels = self.work.own.require_result().state.model.names, channels_to_offer(self.work)
        entries: list[tuple[str, tuple]] = [("anywhere", ((), None))]
        entries += [(f"where {name} is stained", ((), channel)) for name, channel in channels]
        entries += [(f"in the class {name}", ((label,), None)) for label, name in enumerate(classes, 1)]
        limits = [(text, {"classes": labels, "channel": channel}) for text, (labels, channel) in entries]
        otherwise = "in a class that is gone" if step.classes == (0,) else "as in the recipe"
        self.within.offer(limits, {"classes": step.classes, "channel": step.channel}, otherwise)


class RingEditor(_GrownEditor[Ring]):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.band, self.gap = Number("The width of the ring."), Number("The distance from the object to its ring.")
        column(row(self.length("Width", self.band), self.length("Gap", self.gap)), self.within, parent=self)

    def show_step(self, place: int, step: Ring) -> None:
        super().show_step(place, step)
        self.band.show_value(step.width)
        self.gap.show_value(step.gap)
        self.show_limit(step)


class CellsEditor(_GrownEditor[Cells]):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.reach = Number("The furthest that a cell extends from an object.", "any")
        self.cytoplasm = tick("Cytoplasm only", "Leave the object itself out of its cell.")
        self.bind(self.cytoplasm.clicked, "cytoplasm_only", self.cytoplasm.isChecked)
        column(row(self.length("Reach", self.reach), self.cytoplasm), self.within, parent=self)

    def show_step(self, place: int, step: Cells) -> None:
        super().show_step(place, step)
        self.reach.show_value(step.reach)
        self.cytoplasm.setChecked(step.cytoplasm_only)
        self.show_limit(step)


class SpotsEditor(Editor[Spots]):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.diameter, self.contrast = Number("The width of a typical spot."), Number(_CONTRAST_TIP, "auto")
        self.channel, self.within = Choice("The channel that shows the spots."), Choice("Where to look for spots.")
        self.bind(self.contrast.edited, "min_contrast", self.contrast.value)
        self.bind(self.channel.activated, "channel", self.channel.value)
        self.bind(self.within.activated, "within", self.within.value)
        sizes = row(self.length("Diameter", self.diameter), QLabel("Contrast"), self.contrast)
        column(row(self.channel, QLabel("in"), self.within), sizes, parent=self)

    def show_step(self, place: int, step: Spots) -> None:
        super().show_step(place, step)
        self.diameter.show_value(step.diameter)
        self.contrast.show_value(step.min_contrast)
        self.channel.offer(channels_to_offer(self.work), step.channel, f"channel {step.channel}")
        regions = [each.name for each in assay_of(self.work).steps[:place] if isinstance(each, Ring | Cells)]
        self.within.offer([("the objects", None), *((name, name) for name in regions)], step.within)


class RatioEditor(Editor[Ratio]):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.numerator, self.denominator = Choice("The column to divide."), Choice("The column to divide it by.")
        self.bind(self.numerator.activated, "numerator", self.numerator.value)
        self.bind(self.denominator.activated, "denominator", self.denominator.value)
        column(row(self.numerator, QLabel("÷"), self.denominator), parent=self)

    def show_step(self, place: int, step: Ratio) -> None:
        super().show_step(place, step)
        self.numerator.offer(self.columns(), step.numerator)
        self.denominator.offer(self.columns(), step.denominator)
