"""The tables and the page that cover a whole folder of results."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from napari_mmseg.analysis.units import common_unit, converted, heading_in, heading_of, split_heading
from napari_mmseg.batch.condition_plots import condition_plots
from napari_mmseg.batch.conditions import renamed
from napari_mmseg.batch.job import Job
from napari_mmseg.batch.ledger import Claim, Record, fingerprint, locked, read_records
from napari_mmseg.batch.report import write_report
from napari_mmseg.batch.stored_answers import has_answers, stored_table
from napari_mmseg.files.calibration import unit_symbol
from napari_mmseg.files.paths import respelt
from napari_mmseg.files.plate_map import Row
from napari_mmseg.files.tables import as_cell, write_csv

SUMMARY, IMAGES, REPORT, SPOT_CHECK = "summary.csv", "images.csv", "report.html", "spot-check.csv"
_OTHER_LABELS = "These results have no spot check. Any earlier answers were for other results."
_OTHER_MODEL = "Left out: its classes are those of another model. Run it again with --overwrite."

Failures = dict[str, tuple[str, str]]  # the file's name and the message, by the name of the result


class Summary:
    """It covers every result in the folder, so that a later batch does not drop the rows of an earlier one."""

    def __init__(self, folder: Path, job: Job, is_of_many: bool) -> None:
        self.folder = folder
        wanted = {SUMMARY: is_of_many, REPORT: is_of_many, "objects.csv": job.objects, "thickness.csv": job.thickness}
        wanted[IMAGES] = is_of_many or job.plate_map is not None
        wanted[SPOT_CHECK] = has_answers(folder)
        wanted |= {path.name: False for path in folder.glob("objects-*.csv")}  # of sets that an earlier recipe had
        wanted |= {respelt(folder / f"{kind}.csv").name: True for kind in job.set_kinds}
        claims = {name: Claim(folder, name, None, "", {}) for name in wanted}
        self.claims = {name: claim for name, claim in claims.items() if wanted[name] or claim.is_done([folder / name])}

    def check(self, overwrite: bool) -> None:
        for name, claim in self.claims.items():
            claim.check([self.folder / name], overwrite)

    def write(self, failures: Failures, job: Job, columns: dict[str, Row]) -> None:
        """`columns` are the wells and conditions of this batch's images. Other results keep those that they had."""
        if not self.claims:
            return
        with locked(self.folder):
            records, others = comparable(self.folder, job.terms.get("model"))
            failures = {name: (Path(record.source).name, _OTHER_MODEL) for name, record in others.items()} | failures
            unit = _table_unit(records, job)
            earlier = Claim(self.folder, IMAGES, None, "", {}).old or Record()
            known = earlier.review.get("columns", {}) | columns
            columns = {name: known.get(name, {}) for name in (*records, *failures)}
            # An image that failed this time has no figures, even if an earlier result of it is still in the folder.
            figures = _figures({name: record for name, record in records.items() if name not in failures}, unit)
            spot_check = stored_table(self.folder, records)
            for name, claim in self.claims.items():
                if not (records or name in (SUMMARY, IMAGES, REPORT) or (self.folder / name).exists()):
                    continue
                with claim.publishing([self.folder / name]) as (temporary,):
                    if name == SUMMARY:
                        write_csv(temporary, _class_rows(records, failures, unit, columns))
                    elif name == IMAGES:
                        write_csv(temporary, _image_rows(records, failures, figures, columns))
                        claim.new.review = {"columns": columns}
                    elif name == REPORT:
                        plots = condition_plots(figures, columns)
                        write_report(temporary, self.folder, records, failures, job, plots, spot_check)
                    elif name == SPOT_CHECK:
                        write_csv(temporary, spot_check or {"error": [_OTHER_LABELS]})
                    else:
                        self._join(temporary, Path(name).stem, records, unit, columns)

    def _join(
        self, path: Path, kind: str, records: dict[str, Record], unit: str | None, columns: dict[str, Row]
    ) -> None:
        """The results' own tables, one below the other and in one unit. Only one row is in memory at a time."""
        parts = {name: respelt(self.folder / f"{name}.{kind}.csv") for name in records}
        # A table that someone has changed may no longer have these columns.
        parts = {
            name: part
            for name, part in parts.items()
            if part.exists() and fingerprint(part) == records[name].outputs.get(part.name)
        }
        headings = dict.fromkeys(["file", "result"])
        for part in parts.values():
            headings |= dict.fromkeys(heading_in(heading, unit)[0] for heading in next(_rows(part), []))
        added, columns = renamed(columns, headings)
        with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.DictWriter(file, [*headings, *added])
            writer.writerow({heading: as_cell(heading) for heading in writer.fieldnames})
            for name, part in parts.items():
                whose, rows = {"file": as_cell(Path(records[name].source).name), "result": as_cell(name)}, _rows(part)
                whose |= {heading: as_cell(cell) for heading, cell in columns[name].items()}
                own = next(rows, [])
                writer.writerows(whose | row for row in _in_unit(own, rows, unit))


def comparable(folder: Path, model: str | None) -> tuple[dict[str, Record], dict[str, Record]]:
    """The results that may share a table with those of this model, and the others, whose label 2 is another class."""
    records = {
        name: record
        for name, record in read_records(folder).items()
        if record.table and all((folder / key).exists() for key in record.outputs if key.endswith(".classes.csv"))
    }
    if model is None and len({record.recipe.get("model") for record in records.values()} - {None}) < 2:
        return records, {}
    others = {name: record for name, record in records.items() if record.recipe.get("model") != model}
    return {name: record for name, record in records.items() if name not in others}, others


def _table_unit(records: dict[str, Record], job: Job) -> str | None:
    """Return the unit of length for the folder's tables. Results that agree in their unit keep it."""
    units = [unit for record in records.values() for heading in record.table if (unit := split_heading(heading)[1])]
    asked = unit_symbol(job.unit or job.size_unit)
    return asked if asked and len(set(units)) > 1 else common_unit(units)


def _in_unit(headings: list[str], rows: Iterable[Iterable[Any]], unit: str | None) -> Iterator[dict[str, Any]]:
    """Yield each row by its headings, with its sizes converted. Its cells may be numbers or the text of a CSV file."""
    columns = [heading_in(heading, unit) for heading in headings]
    for row in rows:
        yield {
            heading: cell if factor == 1 or cell in (None, "") else converted(float(cell), factor)
            for (heading, factor), cell in zip(columns, row, strict=False)
        }


def _class_rows(
    records: dict[str, Record], failures: Failures, unit: str | None, columns: dict[str, Row]
) -> dict[str, list]:
    rows: list[dict[str, Any]] = [
        {"file": Path(record.source).name, "result": name} | row
        for name, record in records.items()
        for row in _in_unit(list(record.table), zip(*record.table.values(), strict=True), unit)
    ]
    headings = dict.fromkeys(["file", "result", *(heading for row in rows for heading in row), "error"])
    rows += ({"file": file, "result": name, "error": message} for name, (file, message) in failures.items())
    added, columns = renamed(columns, headings)
    return _as_table([row | columns[row["result"]] for row in rows], [*headings, *added])


def _figures(records: dict[str, Record], unit: str | None) -> dict[str, dict[str, Any]]:
    """Return each image's numbers. Those of the classes are among them if all the images have the same classes."""
    of_one_model = all("model" in record.recipe for record in records.values())
    has_classes = of_one_model or len({tuple(record.table["name"]) for record in records.values()}) == 1
    figures = {}
    for name, record in records.items():
        # A result of an earlier release has only the count in its class table.
        table, counts = record.table, [count for count in record.table.get("objects", ()) if count is not None]
        row = ({"objects": sum(counts)} if counts else {}) | record.review.get("figures", {})
        for heading in (each for each in table if has_classes and each.startswith(("share", "mean thickness"))):
            quantity, own_unit, power = split_heading(heading)
            for label, title, value in zip(table["label"], table["name"], table[heading], strict=True):
                title = title if table["name"].count(title) == 1 else f"{title} {label}"
                row[heading_of(f"{quantity} of {title}", own_unit, power)] = value if value == value else None
        figures[name] = next(_in_unit(list(row), [row.values()], unit))
    return figures


def _image_rows(
    records: dict[str, Record], failures: Failures, figures: dict[str, dict[str, Any]], columns: dict[str, Row]
) -> dict[str, list]:
    headings = [*dict.fromkeys(heading for row in figures.values() for heading in row), "error"]
    rows = [{"file": Path(records[name].source).name, "result": name} | row for name, row in figures.items()]
    rows += ({"file": file, "result": name, "error": message} for name, (file, message) in failures.items())
    added, columns = renamed(columns, ["file", "result", *headings])
    return _as_table([row | columns[row["result"]] for row in rows], ["file", "result", *added, *headings])


def _as_table(rows: list[dict[str, Any]], headings: list[str]) -> dict[str, list]:
    return {heading: [row.get(heading) for row in rows] for heading in headings}


def _rows(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        yield from csv.reader(file)
