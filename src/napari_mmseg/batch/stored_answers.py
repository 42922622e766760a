"""The answers of a folder's spot check, as they are kept beside its records.

Their file is named after the labels that were checked. So a check of other labels never replaces it, and never uses it.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_mmseg.batch.ledger import LEDGER, Record
from napari_mmseg.batch.recipe_file import as_document, from_document
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.spot_check.estimation import PointSample

VERSION = 1
_KIND = "spot check"


def label_file(name: str, record: Record) -> str:
    """Return the name of a result's label image. Of several formats, it is the one that was written last."""
    return next(key for key in reversed(record.outputs) if key.startswith(f"{name}.labels."))


def class_names(records: Mapping[str, Record]) -> list[str]:
    """Return the names of the classes, if all the results share them. A class may be painted into some of them."""
    names = sorted((record.table["name"] for record in records.values()), key=len)
    of_one_model = all("model" in record.recipe for record in records.values())
    if not of_one_model and any(each != names[0] for each in names):
        raise ValueError("A spot check needs the same classes in every image. Find one set of classes for all images.")
    return names[-1]


def answers_path(folder: Path, records: Mapping[str, Record]) -> Path:
    marks = [(name, record.outputs[label_file(name, record)]) for name, record in sorted(records.items())]
    return folder / LEDGER / "answers" / f"{hashlib.sha256(json.dumps(marks).encode()).hexdigest()[:16]}.json"


def has_answers(folder: Path) -> bool:
    return any((folder / LEDGER / "answers").glob("*.json"))


def write_answers(path: Path, sample: PointSample, answers: Sequence[int]) -> None:
    path.parent.mkdir(exist_ok=True)
    with atomic_path(path) as temporary:
        temporary.write_text(as_document(_KIND, VERSION, sample.to_plain() | {"answers": answers}), encoding="utf-8")


def read_answers(path: Path) -> tuple[PointSample, list[int]]:
    with from_document(path.read_bytes(), _KIND, VERSION, path) as stored:
        sample = PointSample.from_plain(stored)
        return sample, sample.checked(stored["answers"])


def stored_table(folder: Path, records: Mapping[str, Record]) -> dict[str, list] | None:
    """Return the table of the spot check of just these results, if there is one."""
    if not has_answers(folder) or not (path := answers_path(folder, records)).exists():
        return None
    sample, answers = read_answers(path)
    return sample.table(answers, class_names(records)) if any(answers) else None
