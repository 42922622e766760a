from collections import Counter

import dask.array
import nibabel
import numpy as np
import pytest
from analysis.made_up import balls, state_with
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from small_blocks import blocks_of

from napari_mmseg import class_mesh, object_mesh, read_image, write_mesh
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.volumes import mesh as meshing

SPACING = (2.0, 1.0, 0.5)
BALL = balls((24, 44, 90), [(24, 20, 22)], 15, SPACING)


def is_closed(faces):
    """Every edge is run along as often in one direction as in the other."""
    edges = Counter(map(tuple, np.stack([faces, np.roll(faces, 1, axis=1)], -1).reshape(-1, 2).tolist()))
    return all(edges[second, first] == count for (first, second), count in edges.items())


def volume_of(corners):
    return np.linalg.det(corners.astype(float)).sum() / 6


def read_triangles(path):
    data = path.read_bytes()
    if path.suffix == ".stl":
        records = np.frombuffer(data[84:], [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
        assert len(records) == int.from_bytes(data[80:84], "little")
        outwards = records["corners"].mean(axis=1) - records["corners"].mean(axis=(0, 1))
        assert ((records["normal"] * outwards).sum(axis=1) > 0).all()
        return records["corners"]
    header, _, body = data.partition(b"end_header\n")
    n_vertices = int(header.split(b"element vertex ")[1].split()[0])
    faces = np.frombuffer(body[12 * n_vertices :], [("count", "u1"), ("corners", "<i4", 3)])
    return np.frombuffer(body[: 12 * n_vertices], "<f4").reshape(-1, 3)[faces["corners"]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(2, 13)] * 3), st.integers(0, 999), st.floats(0.1, 0.9), st.integers(1, 3))
def test_any_class_gives_one_closed_mesh_whatever_the_blocks(shape, seed, share, step):
    labels = 1 + (np.random.default_rng(seed).random(shape) < share)
    labels.flat[0] = 2
    state = state_with(labels)
    whole = class_mesh(state, 2, step)
    with blocks_of(64):
        mesh = class_mesh(state, 2, step)
    assert is_closed(mesh.faces)
    assert mesh.volume > 0
    assert (mesh.vertices >= -0.5).all()
    assert (mesh.vertices <= np.array(shape) - 0.5).all()
    assert len(mesh.faces) == len(whole.faces)
    assert mesh.vertices == pytest.approx(whole.vertices, abs=1e-4)


@pytest.mark.parametrize("step", [1, 2, 5])
def test_a_ball_has_its_volume_and_place(step):
    mesh = class_mesh(state_with(BALL, spacing=SPACING), 2, step)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * 15**3, rel=0.03)
    assert np.linalg.norm(mesh.vertices - (24, 20, 22), axis=1) == pytest.approx(15, abs=1.1)
    assert len(mesh.vertices) - len(mesh.faces) / 2 == 2  # Euler's formula for a sphere


def test_the_default_step_keeps_the_mesh_usable_and_thin_pores_in_it(monkeypatch):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 64, 64)), 1.5)
    state = state_with(1 + (field > np.quantile(field, 0.15)))
    assert class_mesh(state, 1).step == 1
    monkeypatch.setattr(meshing, "USABLE_TRIANGLES", 5000)
    mesh = class_mesh(state, 1)
    assert mesh.step > 1
    assert 500 < len(mesh.faces) <= 5000
    monkeypatch.setenv("MMSEG_MEMORY", "2MB")
    with pytest.raises(ValueError, match=r"Use a step of \d or more"):
        class_mesh(state, 1, step=1)


def test_a_grid_of_cells_that_is_kept_on_disk_gives_the_same_mesh(monkeypatch):
    labels = np.ones((60, 60, 60), np.uint8)
    labels[:3, :3, :3] = labels[-4:, -4:, -4:] = 2
    expected = class_mesh(state_with(labels), 2)
    monkeypatch.setenv("MMSEG_MEMORY", "2MB")
    assert class_mesh(state_with(labels), 2).vertices == pytest.approx(expected.vertices, abs=1e-4)


def test_one_object_of_lazy_labels_in_one_frame():
    objects = np.zeros((2, 10, 12, 14), np.uint32)
    objects[0, 1:3, 1:3, 1:3] = objects[1, 4:9, 5:11, 6:14] = 70000
    state = state_with(np.ones(objects.shape), time_axis=0)
    mesh = object_mesh(state, dask.array.from_array(objects, 5), 70000, frame=1)
    assert mesh.vertices.min(axis=0) == pytest.approx((3.5, 4.5, 5.5), abs=0.01)
    assert mesh.vertices.max(axis=0) == pytest.approx((8.5, 10.5, 13.5), abs=0.01)
    with pytest.raises(ValueError, match="no object 5"):
        object_mesh(state, objects, 5)


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        (BALL[12], (2,), "2-D"),
        (BALL, (4,), "labels 1 to 3"),
        (BALL, (3,), "No voxel"),
        (BALL, (2, 0), "whole number"),
        (BALL, (2, 1, 1), "no frame 1"),
    ],
)
def test_what_has_no_mesh_is_refused(labels, arguments, message):
    with pytest.raises(ValueError, match=message):
        class_mesh(state_with(labels, n_classes=3), *arguments)


@pytest.mark.parametrize("name", ["ball.stl", "ball.ply"])
@pytest.mark.parametrize(("axes", "centre"), [("ZYX", (122, 20, 24)), ("XYZ", (124, 20, 22)), ("YZX", (122, 24, 20))])
def test_a_file_has_the_images_own_x_y_and_z(tmp_path, name, axes, centre):
    mesh = class_mesh(state_with(BALL, spacing=SPACING), 2, 2)
    calibration = Calibration(axes, dict(zip(axes, SPACING, strict=True)), "µm", origin={"X": 100})
    write_mesh(tmp_path / name, mesh, calibration)
    corners = read_triangles(tmp_path / name)
    assert corners.mean(axis=(0, 1)) == pytest.approx(centre, abs=0.1)
    assert volume_of(corners) == pytest.approx(mesh.volume, rel=1e-4)
    assert b"unit=micrometer step=2" in (tmp_path / name).read_bytes()[:120]


def test_the_mesh_of_a_mirrored_nifti_lies_in_its_world(tmp_path):
    affine = np.diag([-2, 1, 0.5, 1])
    affine[:3, 3] = 50, -7, 3
    nibabel.Nifti1Image(BALL.astype(np.uint8), affine).to_filename(tmp_path / "ball.nii")
    file = read_image(tmp_path / "ball.nii")
    write_mesh(tmp_path / "ball.stl", class_mesh(state_with(BALL, spacing=file.spacing), 2, 2), file.calibration)
    corners = read_triangles(tmp_path / "ball.stl")
    assert corners.mean(axis=(0, 1)) == pytest.approx((26, 13, 25), abs=0.1)
    assert volume_of(corners) > 0
