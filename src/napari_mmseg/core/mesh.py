"""A closed surface of triangles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_PIECE = 2**16  # triangles whose corners are in memory at a time


@dataclass(frozen=True, eq=False)
class Mesh:
    """The surface of a class or an object. In napari, `viewer.add_surface((mesh.vertices, mesh.faces))` shows it.

    Attributes
    ----------
    vertices : ndarray of float
        (N, 3) positions along the image's axes, in their order and in the units of their spacing. The centre of the
        first voxel is at 0.
    faces : ndarray of int
        (M, 3) rows of `vertices`. Seen from outside, each triangle's corners run anticlockwise.
    step : int
        The side of the cells that the mesh was made on, in voxels along the finest axis. At 1 it has every detail.
    """

    vertices: np.ndarray
    faces: np.ndarray
    step: int
    axes: tuple[int, ...]  # the axis of the labels that each column of `vertices` runs along
    spacing: tuple[float, ...]  # along those axes

    @property
    def volume(self) -> float:
        """The volume that the surface encloses."""
        pieces = triangles(self.vertices, self.faces)
        return float(sum(np.vdot(corners[:, 0], normals) for corners, normals in pieces) / 6)

    @property
    def area(self) -> float:
        """The area of the surface."""
        pieces = triangles(self.vertices, self.faces)
        return float(sum(np.linalg.norm(normals, axis=1).sum() for _, normals in pieces) / 2)

    def describe(self) -> str:
        """Return a phrase for users, such as "12,480 triangles at step 2"."""
        return f"{len(self.faces):,} triangles at step {self.step}"


def triangles(vertices: np.ndarray, faces: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the (n, 3, 3) corners of some triangles at a time, and their normals, whose length is twice the area."""
    for start in range(0, len(faces), _PIECE):
        corners = vertices[faces[start : start + _PIECE]]
        yield corners, np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
