import csv

import numpy as np
import pytest

from napari_mmseg.files.tables import write_csv


def written(tmp_path, columns):
    write_csv(tmp_path / "table.csv", columns)
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "  =1", "\t=1"])
def test_formulas_stay_text_in_cells_and_headings(tmp_path, text):
    assert written(tmp_path, {text: [text]}) == [["'" + text]] * 2


def test_numbers_and_ordinary_text_are_unchanged(tmp_path):
    columns = {"area (µm²)": [-1.5, np.float32(0.25), np.nan], "name": ['a,"b"', "<b>x</b>\nmore", None]}
    assert written(tmp_path, columns) == [list(columns), ["-1.5", 'a,"b"'], ["0.25", "<b>x</b>\nmore"], ["", ""]]
