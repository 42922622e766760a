"""Meshes out, as binary STL or PLY. Each format is a header and one array of records, so it is written directly."""

from os import PathLike
from typing import BinaryIO

import numpy as np

from napari_mmseg.core.mesh import Mesh, triangles
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.calibration import LENGTHS, Calibration
from napari_mmseg.files.place import LPS
from napari_mmseg.files.write import ending_of

_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_STL_HEADER_BYTES = 80
_PLY_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])


def write_mesh(path: str | PathLike[str], mesh: Mesh, calibration: Calibration) -> None:
    """Write a mesh as binary STL or PLY, in the image file's x, y and z. A file that is there is replaced atomically.

    If the image has a place in the world, as NIfTI and DICOM volumes do, the mesh is in NIfTI's RAS coordinates. The
    header of the file names the unit and the step.

    Parameters
    ----------
    path : str or path-like
        The file to write. Its ending chooses the format: .stl or .ply.
    mesh : Mesh
        From `class_mesh` or `object_mesh`.
    calibration : Calibration
        The axes, pixel size and origin, as `ImageFile.calibration` has them.

    Raises
    ------
    ValueError
        If the ending is unknown, or the calibration does not have the mesh's three axes.

    Examples
    --------
    >>> write_mesh("pores.ply", class_mesh(result, 1), file.calibration)
    """
    write = _write_stl if ending_of(path, (".stl", ".ply")) == ".stl" else _write_ply
    affine = _to_world(mesh, calibration)
    vertices = mesh.vertices @ affine[:, :3].T + affine[:, 3]
    # A mirror image, such as ZYX is of XYZ, would be inside out.
    faces = mesh.faces if np.linalg.det(affine[:, :3]) > 0 else mesh.faces[:, ::-1]
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        write(file, vertices, faces, _remark(mesh, calibration))


def _to_world(mesh: Mesh, calibration: Calibration) -> np.ndarray:
    """Return the (3, 4) affine transform from the mesh's vertices to x, y and z."""
    letters = [calibration.axes[axis : axis + 1] for axis in mesh.axes]
    if sorted(letters) != ["X", "Y", "Z"]:
        raise ValueError(f"A mesh needs the axes X, Y and Z, but the calibration has {calibration.axes}.")
    order = [letters.index(letter) for letter in "XYZ"]
    to_indices = np.diag([*(1 / np.array(mesh.spacing)), 1])[[*order, 3]]
    if calibration.affine is not None:
        return calibration.to_world[:3] @ to_indices
    if calibration.spacing is None:
        return np.eye(4)[order]
    # The image's own x, y and z are ITK's LPS, which Slicer assumes for a mesh that names no space.
    return np.diag(LPS) @ calibration.to_world[:3] @ to_indices


def _remark(mesh: Mesh, calibration: Calibration) -> str:
    """Return a line of ASCII for the header. 3D Slicer reads SPACE=RAS, and would otherwise assume LPS."""
    unit = calibration.unit if calibration.spacing is not None else None
    spelt = LENGTHS[unit][1][0] if unit in LENGTHS else "unknown"
    return f"napari-mmseg unit={spelt} step={mesh.step}" + " SPACE=RAS" * (calibration.affine is not None)


def _write_stl(file: BinaryIO, vertices: np.ndarray, faces: np.ndarray, remark: str) -> None:
    file.write(remark.encode().ljust(_STL_HEADER_BYTES) + len(faces).to_bytes(4, "little"))
    for corners, normals in triangles(vertices, faces):
        records = np.zeros(len(corners), _STL_TRIANGLE)
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        records["normal"], records["corners"] = normals / np.where(lengths > 0, lengths, 1), corners
        file.write(records.tobytes())


def _write_ply(file: BinaryIO, vertices: np.ndarray, faces: np.ndarray, remark: str) -> None:
    header = [
        *("ply", "format binary_little_endian 1.0", f"comment {remark}"),
        *(f"element vertex {len(vertices)}", *(f"property float {name}" for name in "xyz")),
        *(f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    records = np.empty(len(faces), _PLY_FACE)
    records["count"], records["corners"] = 3, faces
    file.writelines(["\n".join(header).encode(), vertices.astype("<f4").tobytes(), records.tobytes()])
