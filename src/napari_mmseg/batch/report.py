"""One HTML page for a folder of results. It holds its pictures, has no script, and needs no network."""

import base64
import json
import math
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.batch.job import Job
from napari_mmseg.batch.ledger import Record, picture_path
from napari_mmseg.batch.review import ranked
from napari_mmseg.batch.selection import Channels, Objects
from napari_mmseg.cells.wording import in_sentences
from napari_mmseg.core.model import Model
from napari_mmseg.learning.pixel_classifier import PixelClassifier
from napari_mmseg.spot_check.estimation import in_words

_MOST_PICTURES = 300
_BINS_PER_OCTAVE = 6
_MM = (
    "Sfikas, Nikou, Galatsanos and Heinrich. Majorization-Minimization mixture model determination in image "
    "segmentation. CVPR 2011."
)
_LIBRARIES = (
    "van der Walt et al. scikit-image: image processing in Python. PeerJ 2:e453, 2014.",
    "Virtanen et al. SciPy 1.0: fundamental algorithms for scientific computing in Python. Nature Methods 17, 2020.",
)
_METHODS = {
    "photo": "merging of superpixels into regions",
    "byy": "Bayesian Ying-Yang harmony learning of a Gaussian mixture",
}
_MASKS = {"class": "", "filled": "the filled outline of ", "hull": "the convex hull of ", "objects": "the objects of "}
_MIXTURE = "a Gaussian mixture with edge-preserving local weights, after Sfikas et al. (2011)"


def size_counts(table: dict[str, list]) -> dict[str, Any]:
    """For a result's record: its objects counted in bins of diameter that are the same for every image."""
    heading = next(name for name in table if name.startswith("diameter"))
    bins = Counter(np.floor(_BINS_PER_OCTAVE * np.log2(table[heading])).astype(int).tolist())
    return {"heading": heading, "bins": sorted(bins.items())}


def thickness_counts(table: dict[str, list]) -> dict[str, Any]:
    """For a result's record: per class, its pixels by the start of their range of thickness."""
    heading = next(name for name in table if name.startswith("thickness from"))
    counts: Counter[tuple[str, float]] = Counter()
    for name, start, pixels in zip(table["name"], table[heading], table["pixels"], strict=True):
        counts[name, start] += pixels
    return {"heading": heading.replace(" from", ""), "bins": [[*key, count] for key, count in counts.items()]}


def write_report(
    path: Path,
    folder: Path,
    records: dict[str, Record],
    failures: dict[str, tuple[str, str]],
    job: Job,
    by_condition: dict[str, Any] | None,
    spot_check: dict[str, list] | None,
) -> None:
    """The methods are those of `job`, so results of other recipes are marked."""
    import jinja2

    terms = json.loads(json.dumps(job.terms))
    per_image = {"mask": None, "size_unit": None}
    own = [name for name, record in records.items() if record.recipe | per_image == terms | per_image]
    verdicts, model, is_own = ranked(records), job.fitted, set(own)
    settings = (job.settings if model is None else model.settings).model_dump(exclude={"threads"})
    versions: dict[str, set[str]] = {}
    for record in records.values():
        for library, number in record.review.get("versions", {}).items():
            versions.setdefault(library, set()).add(number)

    def cards() -> Iterator[dict[str, Any]]:
        for rank, verdict in enumerate(verdicts):
            record, picture = records[verdict.name], picture_path(folder, verdict.name)
            is_shown = rank < _MOST_PICTURES and picture.exists()
            yield {
                "file": Path(record.source).name,
                "verdict": verdict,
                "is_own": verdict.name in is_own,
                "review": record.review,
                "classes": _classes(record),
                "picture": base64.b64encode(picture.read_bytes()).decode() if is_shown else None,
            }

    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(
        source
    )
    page = template.generate(
        n_images=len(records),
        n_flagged=sum(bool(verdict.reasons) for verdict in verdicts),
        n_objects=sum(count or 0 for record in records.values() for count in record.table.get("objects", ())),
        failures=sorted(failures.values()),
        cards=cards(),
        by_condition=by_condition,
        spot_check=spot_check,
        accuracy=spot_check and in_words(spot_check),
        shares=[(name, _classes(record)) for name, record in records.items()],
        is_one_model=model is not None,
        has_objects=job.objects is not None,
        histograms=list(_histograms([records[name] for name in own], model is not None)),
        methods=_methods(job, [records[name] for name in own], ", ".join(sorted(versions.get("napari-mmseg", ())))),
        settings={name: value for name, value in settings.items() if value is not None}
        | {name: value for name, value in terms.items() if name not in settings},
        versions={library: ", ".join(sorted(numbers)) for library, numbers in sorted(versions.items())},
        citations=[_MM] * (settings["preset"] not in _METHODS) + list(_LIBRARIES),
    )
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


def _classes(record: Record) -> list[dict[str, Any]]:
    table = record.table
    counts = table.get("objects", [None] * len(table["name"]))
    rows = zip(table["name"], table["colour"], table["share"], counts, strict=True)
    return [dict(zip(("name", "colour", "share", "objects"), row, strict=True)) for row in rows]


def _histograms(records: list[Record], is_one_model: bool) -> Iterator[dict[str, Any]]:
    """Pooled over the images, with bins of equal width on a log scale. Each unit has its own."""
    pooled: dict[tuple[str, str, int], Counter[int]] = {}
    for review in (record.review for record in records):
        if sizes := review.get("sizes"):
            pooled.setdefault(("Objects", sizes["heading"], _BINS_PER_OCTAVE), Counter()).update(dict(sizes["bins"]))
        if is_one_model and (thickness := review.get("thickness")):
            for name, start, count in thickness["bins"]:
                counts = pooled.setdefault((f"Pixels of {name}", thickness["heading"], 2), Counter())
                counts[math.floor(2 * math.log2(start) + 1e-6)] += count
    for (what, heading, per_octave), counts in pooled.items():
        if counts:
            bars = [(2 ** (at / per_octave), counts[at]) for at in range(min(counts), max(counts) + 1)]
            heading += " (px)" * ("(" not in heading)
            yield {"what": what, "heading": heading, "most": max(counts.values()), "bars": bars}


def _methods(job: Job, records: list[Record], version: str) -> str:
    model = job.fitted
    preset = (job.settings if model is None else model.settings).preset
    count = f"{len(records)} image{'s were' if len(records) != 1 else ' was'}"
    lines = [f"{count} segmented with napari-mmseg {version}, preset {preset}: {_METHODS.get(preset, _MIXTURE)}."]
    if job.mask is not None or job.drawn is not None:
        lines.append("Pixels outside a given mask were left out.")
    if excluded := sum("excluded" in record.review for record in records):
        lines.append(f"In {excluded} of the images, padding, marks or debris were found and left out of all classes.")
    for step in job.within:
        what = f"{_MASKS[step.shape]}the class {_named(step.of, step.model)}"
        lines.append(f"Each image was first restricted to {what} of an earlier model{_on(step.channels)}.")
    if model is None:
        lines.append(f"Classes were found in each image separately{_on(job.channels)}.")
    else:
        taught = ", corrected by a classifier trained on brush strokes," * isinstance(model.features, PixelClassifier)
        classes = f"{len(model.names)} classes ({', '.join(model.names)})"
        lines.append(f"One model of {classes}{taught} was applied to every image{_on(job.channels)}.")
    if rescaled := sum(record.review.get("gain", 1) != 1 for record in records):
        lines.append(f"For {rescaled} of them, a gain and offset were fitted to match the model's intensity scale.")
    if job.objects is not None:
        lines.append(f"Objects were taken from the class {_named(job.objects, model)}{_options(job.objects)}.")
        lines += in_sentences(job.objects.assay, model.names if model else ())
    if job.size_unit is not None:
        lines.append(f"The unit of length for limits on size was {job.size_unit}.")
    if corrected := sum(record.review.get("is_corrected", False) for record in records):
        lines.append(f"In {corrected} of the images, labels or objects were also corrected by hand.")
    if job.objects is not None and job.objects.track:
        limit = f", with steps of at most {job.objects.max_step:g}" if job.objects.max_step else ""
        lines.append(f"Objects were linked over time by linear assignment with laptrack, divisions included{limit}.")
    if job.plate_map is not None:
        lines.append(f"The images' conditions were taken from {Path(job.plate_map).name}.")
    if job.thickness:
        lines.append("Local thickness was taken as the diameter of the largest inscribed disc or ball at each pixel.")
    return " ".join([*lines, "Intensities were measured on the values as recorded, in every channel."])


def _named(objects: Objects, model: Model | None) -> str:
    return f"“{objects.in_words(model)}”"


def _on(channels: Channels) -> str:
    return f", on the channel{'s' * (len(channels) > 1)} {', '.join(map(str, channels))}" if channels else ""


def _options(objects: Objects) -> str:
    parts = {
        "outlines were refined where the class allowed it, and specks removed": not objects.exact,
        "SAM 2.1 outlined each object": objects.sam_size,
        "holes were filled": objects.fill_holes,
        f"touching objects were split at necks and seams (readiness {objects.splitting:g})": objects.split_touching,
        f"objects smaller than {objects.min_size:g} were left out": objects.min_size,
        f"objects larger than {objects.max_size or 0:g} were left out": objects.max_size,
        f"objects at the {'sides' if objects.drop_border == 'sides' else 'border'} were left out": objects.drop_border,
    }
    for kept in objects.keep:
        limits = (
            f"{words} {limit:g}" for words, limit in (("from", kept.low), ("up to", kept.high)) if limit is not None
        )
        parts[f"only those with {kept.column} {' '.join(limits)} were kept"] = True
    return "".join(f"; {part}" for part, applies in parts.items() if applies)
