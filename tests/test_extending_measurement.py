"""The example of "Add a measurement" in docs/development.md."""

import numpy as np
import pytest

from napari_mmseg.analysis import measurements
from napari_mmseg.analysis.measurements import Measurement, measure_objects
from napari_mmseg.analysis.regions import Regions
from napari_mmseg.batch import Range
from napari_mmseg.core.image import check_image


def _elongation(regions: Regions) -> np.ndarray:
    return regions.principal_diameters[:, -1] / regions.principal_diameters[:, 0]


def test_a_measurement_is_one_function_and_one_line(monkeypatch):
    added = [*measurements.MEASUREMENTS, Measurement("elongation", _elongation)]
    monkeypatch.setattr(measurements, "MEASUREMENTS", added)
    objects = np.zeros((20, 20), int)
    objects[1:4, 1:13], objects[10:15, 10:15] = 1, 2
    table = measure_objects(check_image(objects), objects)
    assert table["elongation"] == pytest.approx([4, 1])
    assert Range("elongation", low=2).holds(table).tolist() == [True, False]
