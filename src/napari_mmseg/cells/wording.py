"""An assay in sentences, for the methods paragraph of a report."""

from collections.abc import Sequence

from napari_mmseg.cells.assay import Assay
from napari_mmseg.cells.steps import Cells, Channel, Positive, Ratio, Ring, Spots, Step


def in_sentences(assay: Assay, class_names: Sequence[str] = ()) -> list[str]:
    options = {
        f"The stains ({assay.stains}) were separated by colour deconvolution with standard colours.": assay.stains,
        "Net intensities are less a quadratic background, fitted between the cells.": assay.subtract_background,
    }
    steps = [_sentence(step, class_names) for step in assay.steps]
    return [sentence for sentence, applies in options.items() if applies] + steps


def _sentence(step: Step, class_names: Sequence[str]) -> str:
    match step:
        case Ring():
            band = f"a band of width {step.width:g} around each object, after a gap of {step.gap:g}"
            return f"“{step.name}” was {band}{_limits(step, class_names)}."
        case Cells():
            reach = f" by at most {step.reach:g}" if step.reach else ""
            without = ", without the object itself" * step.cytoplasm_only
            return f"“{step.name}” was grown from each object{reach}{_limits(step, class_names)}{without}."
        case Spots():
            peaks = f"peaks of diameter {step.diameter:g} in {_channel(step.channel)}"
            where = "each object" if step.within is None else f"“{step.within}”"
            least = f"of at least {step.min_contrast:g}" if step.min_contrast else "above the noise and diffuse stain"
            return f"“{step.name}” were the {peaks} within {where}, with a contrast {least}."
        case Ratio():
            return f"“{step.name}” was {step.numerator} divided by {step.denominator}."
        case Positive():
            side = "below" if step.below else "at least"
            return f"An object counted as “{step.name}” if its {step.column} was {side} {step.threshold:g}."


def _limits(step: Ring | Cells, class_names: Sequence[str]) -> str:
    names = (class_names[label - 1] if 0 < label <= len(class_names) else str(label) for label in step.classes)
    classes = f", within the class {' or '.join(names)}" if step.classes else ""
    return classes + ("" if step.channel is None else f", where {_channel(step.channel)} was above Li's threshold")


def _channel(channel: Channel) -> str:
    return channel if isinstance(channel, str) else f"channel {channel}"
