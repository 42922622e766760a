import json
import zipfile

import dask.array
import numpy as np
import pytest
import roifile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import points_in_poly

from napari_mmseg import write_geojson, write_rois
from napari_mmseg.exports import polygons


def filled(ring, shape):
    centres = np.indices(shape).reshape(2, -1).T[:, ::-1] + 0.5
    return points_in_poly(centres, np.asarray(ring, float)).reshape(shape)


def area(ring):
    x, y = np.array(ring).T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def from_geojson(path, shape):
    """Fill the polygons into (T, Z, Y, X), and check that they are valid as QuPath's geometry library asks."""
    labels = np.zeros(shape, np.int64)
    for feature in json.loads(path.read_text())["features"]:
        geometry = feature["geometry"]
        plane = labels[geometry.get("plane", {}).get("t", 0), geometry.get("plane", {}).get("z", 0)]
        for outer, *holes in [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]:
            for ring in (outer, *holes):
                assert ring[0] == ring[-1]
                assert len(set(map(tuple, ring))) == len(ring) - 1
                assert (area(ring) > 0) == (ring is outer)
            inside = filled(outer, plane.shape).astype(int) - sum(filled(hole, plane.shape) for hole in holes)
            plane += inside * int(feature["properties"]["name"])
    return labels


def from_rois(path, shape):
    labels = np.zeros(shape, np.int64)
    for roi in roifile.roiread(path):
        inside = sum(filled(ring, shape[-2:]) for ring in roi.coordinates(multi=True)) % 2
        labels[max(roi.t_position - 1, 0), max(roi.z_position - 1, 0)] += inside * int(roi.name.split()[1])
    return labels


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    arrays(
        np.int64,
        array_shapes(min_dims=2, max_dims=2, max_side=12),
        elements=st.sampled_from([0, 1, 1, 1, 2, 2**40]),
        fill=st.nothing(),
    ),
    st.sampled_from([4, 2048]),
)
def test_any_plane_is_read_back_pixel_for_pixel(tmp_path_factory, labels, tile):
    folder = tmp_path_factory.mktemp("shapes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(polygons, "_TILE", tile)
        write_geojson(folder / "a.geojson", labels)
        write_rois(folder / "a.zip", labels)
    np.testing.assert_array_equal(from_geojson(folder / "a.geojson", (1, 1, *labels.shape))[0, 0], labels)
    np.testing.assert_array_equal(from_rois(folder / "a.zip", (1, 1, *labels.shape))[0, 0], labels)


def test_an_island_in_a_hole_survives_in_its_slice_and_frame_whatever_the_order_of_the_axes(tmp_path):
    labels = np.zeros((2, 3, 9, 12), np.uint16)
    labels[1, 2, 1:8, 1:8], labels[1, 2, 2:7, 2:7], labels[1, 2, 4, 4], labels[0, 1:, 0, 9:] = 5, 0, 5, 7
    lazy = dask.array.from_array(labels.T, 4)
    write_geojson(tmp_path / "a.geojson", lazy, axes="XYZT")
    write_rois(tmp_path / "a.zip", lazy, axes="XYZT")
    np.testing.assert_array_equal(from_geojson(tmp_path / "a.geojson", labels.shape), labels)
    np.testing.assert_array_equal(from_rois(tmp_path / "a.zip", labels.shape), labels)


def test_names_stay_text_and_measurements_go_along(tmp_path):
    labels, name = np.array([[1, 0, 2, 3]]), '../"µ\n</script>'
    write_geojson(tmp_path / "a.geojson", labels, {"object": [1, 2], name: [np.nan, 2.5]}, name=name)
    first, second = (each["properties"] for each in json.loads((tmp_path / "a.geojson").read_text())["features"])
    assert (first["measurements"], second["measurements"]) == ({"object": 1}, {"object": 2, name: 2.5})
    assert first["classification"]["name"] == name
    write_rois(tmp_path / "a.zip", labels, name=name)
    assert zipfile.ZipFile(tmp_path / "a.zip").namelist()[0] == "____µ___script_ 1.roi"


def test_a_roi_far_from_the_origin_keeps_its_place_and_one_too_far_is_refused(tmp_path):
    labels = np.zeros((2, 60000), np.uint8)
    labels[0, 50000:50002], labels[1, 10:] = 1, 2
    write_rois(tmp_path / "a.zip", labels)
    spans = {roi.name: np.concatenate(roi.coordinates(multi=True))[:, 0] for roi in roifile.roiread(tmp_path / "a.zip")}
    assert {name: (x.min(), x.max()) for name, x in spans.items()} == {
        "objects 1": (50000, 50002),
        "objects 2": (10, 60000),
    }
    for bad, words in (
        (np.ones((1, 70000), int), "no further"),
        (np.ones((2, 2, 2), int), "Give axes"),
        (np.eye(2), "integers"),
    ):
        with pytest.raises(ValueError, match=words):
            write_rois(tmp_path / "a.zip", bad)
