"""The convex hull of points with whole coordinates in 3-D, built one point at a time in exact arithmetic.

Qhull takes several times as long over the many coplanar points of a digital object, and must be called from Python.
"""

import numpy as np

from napari_mmseg.kernels.compiled import exact_kernel, inner_kernel

_SCRAMBLE = 2654435761  # Knuth's multiplicative hash


@exact_kernel
def convex_hull(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the triangles of the hull of int64 points that span a volume, their neighbours, and their unit normals.

    A triangle is three indices of points, and its neighbour n lies opposite its corner n. Normals point outwards.
    """
    capacity = 4 * len(points)
    triangles, neighbours = np.empty((capacity, 3), np.int64), np.empty((capacity, 3), np.int64)
    planes = np.zeros((4, capacity), np.int64)  # Each face's normal and offset. No point is above an unused face.
    heights, unused, n_unused = np.zeros(capacity, np.int64), np.empty(capacity, np.int64), 0
    face_from, made = np.empty(len(points), np.int64), np.empty(len(points), np.int64)
    # In a shuffled order the hull soon has nearly its size, and most later points are found to be inside.
    order, n_faces = np.empty(len(points), np.int64), np.int64(4)
    for n in range(len(points)):
        other = (n * _SCRAMBLE >> 7) % (n + 1)
        order[n] = order[other]
        order[other] = n
    _start_with_tetrahedron(points, order, triangles, neighbours, planes)
    for point in order:
        z, y, x, highest = points[point, 0], points[point, 1], points[point, 2], 0
        for face in range(n_faces):
            heights[face] = planes[0, face] * z + planes[1, face] * y + planes[2, face] * x - planes[3, face]
            highest = max(highest, heights[face])
        if highest == 0:
            continue
        # Each edge between a face that the point is above and one that it is not gets a new face up to the point.
        n_old, n_made = n_faces, 0
        for face in range(n_old):
            for n in range(3 if heights[face] > 0 else 0):
                outer = neighbours[face, n]
                if heights[outer] > 0:
                    continue
                if n_unused:
                    new, n_unused = unused[n_unused - 1], n_unused - 1
                else:
                    new, n_faces = n_faces, n_faces + 1
                first = triangles[face, (n + 1) % 3]
                _set_face(points, triangles, planes, new, first, triangles[face, (n + 2) % 3], point)
                neighbours[new, 2], face_from[first], made[n_made], n_made = outer, new, new, n_made + 1
                for side in range(3):
                    if neighbours[outer, side] == face and triangles[outer, (side + 2) % 3] == first:
                        neighbours[outer, side] = new
        for new in made[:n_made]:
            following = face_from[triangles[new, 1]]
            neighbours[new, 0], neighbours[following, 1] = following, new
        for face in range(n_old):
            if heights[face] > 0:
                planes[0, face] = planes[1, face] = planes[2, face] = planes[3, face] = 0
                unused[n_unused], n_unused = face, n_unused + 1
    return _used_faces(triangles, neighbours, planes, n_faces)


@inner_kernel
def _set_face(points: np.ndarray, triangles: np.ndarray, planes: np.ndarray, face: int, a: int, b: int, c: int) -> None:
    triangles[face, 0], triangles[face, 1], triangles[face, 2], planes[3, face] = a, b, c, 0
    for axis in range(3):
        u, v = (axis + 1) % 3, (axis + 2) % 3
        normal = (points[b, u] - points[a, u]) * (points[c, v] - points[a, v])
        normal -= (points[b, v] - points[a, v]) * (points[c, u] - points[a, u])
        planes[axis, face] = normal
        planes[3, face] += normal * points[a, axis]


@inner_kernel
def _start_with_tetrahedron(
    points: np.ndarray, order: np.ndarray, triangles: np.ndarray, neighbours: np.ndarray, planes: np.ndarray
) -> None:
    """Make the first four faces from the earliest points that do not lie in one plane."""
    a, b, c, d, height = order[0], order[0], order[0], order[0], 0
    for place in range(len(order)):
        b = order[place]
        if points[b, 0] != points[a, 0] or points[b, 1] != points[a, 1] or points[b, 2] != points[a, 2]:
            break
    for place in range(len(order)):
        c = order[place]
        _set_face(points, triangles, planes, 0, a, b, c)
        if planes[0, 0] or planes[1, 0] or planes[2, 0]:
            break
    for place in range(len(order)):
        d = order[place]
        height = planes[0, 0] * points[d, 0] + planes[1, 0] * points[d, 1] + planes[2, 0] * points[d, 2] - planes[3, 0]
        if height:
            break
    if height > 0:
        b, c = c, b
    faces = (a, b, c), (b, a, d), (c, b, d), (a, c, d)
    opposite = (2, 3, 1), (3, 2, 0), (1, 3, 0), (2, 1, 0)
    for face in range(4):
        _set_face(points, triangles, planes, face, faces[face][0], faces[face][1], faces[face][2])
        neighbours[face, 0], neighbours[face, 1], neighbours[face, 2] = opposite[face]


@exact_kernel
def _used_faces(
    triangles: np.ndarray, neighbours: np.ndarray, planes: np.ndarray, n_faces: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    places, normals, count = np.empty(n_faces, np.int64), np.empty((n_faces, 3)), 0
    for face in range(n_faces):
        length = np.sqrt(float(planes[0, face]) ** 2 + float(planes[1, face]) ** 2 + float(planes[2, face]) ** 2)
        if length > 0:
            for n in range(3):
                triangles[count, n], neighbours[count, n] = triangles[face, n], neighbours[face, n]
                normals[count, n] = planes[n, face] / length
            places[face], count = count, count + 1
    for face in range(count):
        for n in range(3):
            neighbours[face, n] = places[neighbours[face, n]]
    return triangles[:count], neighbours[:count], normals[:count]
