"""One table for a folder of results: a row per file and class, and one per file that failed."""

from pathlib import Path
from typing import Any

from napari_mmseg.batch.ledger import Claim, locked, read_records
from napari_mmseg.files.tables import write_csv

SUMMARY = "summary.csv"
_OTHER_MODEL = "Left out: its classes are those of another model. Run it again with --overwrite."


class Summary:
    """It covers every result in the folder, so that a later batch does not drop the rows of an earlier one."""

    def __init__(self, folder: Path, wanted: bool) -> None:
        self.folder, self.path = folder, folder / SUMMARY
        self.claim = Claim(folder, SUMMARY, None, "", {})
        self.wanted = wanted or self.claim.is_done([self.path])

    def check(self, overwrite: bool) -> None:
        if self.wanted:
            self.claim.check([self.path], overwrite)

    def write(self, failures: dict[str, tuple[str, str]], model: str | None) -> None:
        """`failures` has the file's name and the message, by the name of the result. `model` is the batch's."""
        if self.wanted:
            with locked(self.folder):
                self._write(failures, model)

    def _write(self, failures: dict[str, tuple[str, str]], model: str | None) -> None:
        rows: list[dict[str, Any]] = []
        records = {name: record for name, record in read_records(self.folder).items() if record.table}
        models = {record.recipe.get("model") for record in records.values()} - {None}
        for name, record in records.items():
            # Label 2 of one model is not label 2 of another.
            if record.recipe.get("model") != model and (model is not None or len(models) > 1):
                failures = {name: (Path(record.source).name, _OTHER_MODEL)} | failures
            elif all((self.folder / output).exists() for output in record.outputs if output.endswith(".classes.csv")):
                whose = {"file": Path(record.source).name, "result": name}
                rows += (
                    whose | dict(zip(record.table, row, strict=True))
                    for row in zip(*record.table.values(), strict=True)
                )
        headings = dict.fromkeys(["file", "result", *(heading for row in rows for heading in row), "error"])
        rows += ({"file": file, "result": name, "error": message} for name, (file, message) in failures.items())
        with self.claim.publishing([self.path]) as (temporary,):
            write_csv(temporary, {heading: [row.get(heading) for row in rows] for heading in headings})
