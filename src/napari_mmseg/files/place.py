"""Places in the world, as (4, 4) affines from the indices along X, Y and Z to NIfTI's RAS coordinates."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

LPS = (-1, -1, 1)  # The signs that turn DICOM's and ITK's world, which runs to the left and the back, into NIfTI's.


class ItkGrid(NamedTuple):
    """Where ITK, and so 3D Slicer and ITK-SNAP, puts the pixels of a file, in what it takes for millimetres.

    That is not always where they are. ITK ignores most units and TIFF calibrations, and straightens a tilted scan.
    """

    shape: tuple[int, ...]  # along X, Y and, unless ITK reads the file as 2-D, Z
    affine: np.ndarray

    @classmethod
    def along_axes(cls, shape: Sequence[int], steps: Sequence[float] = (), origin: Sequence[float] = ()) -> Self:
        """Return the grid of a file that states no directions. Steps that are left out are 1."""
        return cls(tuple(shape), affine_of(np.diag([*steps, 1, 1, 1][:3]), origin))

    def turned(self, turn: Callable[[np.ndarray], np.ndarray]) -> "ItkGrid":
        """Return the grid of the array that `turn` makes of ITK's (Y, X) planes, by flips and quarter turns."""
        corners = turn(np.array([[(0, 0), (1, 0)], [(0, 1), (1, 1)]]))
        to_itk = np.eye(4)
        to_itk[:2, 0], to_itk[:2, 1] = corners[0, 1] - corners[0, 0], corners[1, 0] - corners[0, 0]
        to_itk[:2, 3] = corners[0, 0] * (np.array(self.shape[:2]) - 1)
        sides = self.shape[:2] if to_itk[0, 0] else self.shape[1::-1]
        return ItkGrid((*sides, *self.shape[2:]), self.affine @ to_itk)


def affine_of(directions: Any, origin: Any, signs: Sequence[int] = LPS) -> np.ndarray:
    """Make an affine from a step along each of X, Y and Z as rows, and the first pixel's place. Z may be left out.

    `signs` turn the file's world into NIfTI's.
    """
    affine, directions = np.eye(4), np.asarray(directions, float)[:3, :3]
    affine[: directions.shape[1], : len(directions)] = directions.T
    affine[: len(origin[:3]), 3] = origin[:3]
    if len(directions) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1]) if directions.shape[1] == 3 else np.array([0, 0, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    return np.diag([*signs, 1]) @ affine


def in_other_unit(affine: np.ndarray, factor: float) -> np.ndarray:
    return np.diag([factor, factor, factor, 1]) @ affine


def steps_of(affine: np.ndarray) -> np.ndarray:
    """Return the length of a step along X, Y and Z."""
    return np.linalg.norm(affine[:3, :3], axis=0)


def is_default_grid(directions: np.ndarray, origin: np.ndarray) -> bool:
    """Steps of 1 along the world's axes from its origin, which ITK writes for an image that was given no place."""
    return np.array_equal(directions, np.eye(len(origin))) and not origin.any()
